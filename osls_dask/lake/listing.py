"""From a file, a folder, a glob or a list of them to the data files, in one listing."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow import fs

from osls_dask.errors import InputError
from osls_dask.lake.location import Location, PathLike

# Read as plain Parquet, these tables would count their overwritten and deleted rows too.
TABLE_FORMATS = {
    "Delta": re.compile(r"/_delta_log(/|$)"),
    "Hudi": re.compile(r"/\.hoodie(/|$)"),
    "Iceberg": re.compile(r"/metadata/[^/]*\.metadata\.json"),
}


class DataFile(NamedTuple):
    location: Location
    name: str  # the path below the root; it seeds the file's sample, so a lake can move without changing its answer
    size: int
    modified_ns: int | None


def partition_keys(path: str) -> dict[str, str | None]:
    """The hive keys among a file's folders. They stay text, since 01 and 1 may be different things."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def list_files(paths: Sequence[PathLike], role: str) -> list[DataFile]:
    """The data files, sorted by name. A file that is named twice is listed once."""
    locations = [Location.parse(path) for path in paths]
    if len({location.store for location in locations}) != 1:
        raise InputError(f"The {role} must be one or more paths in a single store (the local disk, or one bucket).")
    roots, found = [], {}
    for location in locations:
        try:
            root, infos = _expand(location, role)
        except OSError as error:
            raise InputError(f"Cannot list the {role} {location}: {error}. Check the path and its access.") from None
        roots.append(root)
        found.update({info.path: info for info in infos})
    skip = len(posixpath.commonpath(roots).rstrip("/")) + 1
    return [DataFile(locations[0].at(path), path[skip:], i.size, i.mtime_ns) for path, i in sorted(found.items())]


def _expand(location: Location, role: str) -> tuple[str, list[fs.FileInfo]]:
    """The root folder of a location, and its data files."""
    info = location.filesystem.get_file_info(location.path)
    if info.type == fs.FileType.File:
        return posixpath.dirname(location.path), [info]
    parts = location.path.split("/")
    is_glob = [info.type == fs.FileType.NotFound and bool(re.search(r"[*?\[]", part)) for part in parts]
    if info.type == fs.FileType.NotFound and not any(is_glob):
        raise InputError(f"The {role} {location} does not exist. Check the path.")
    fixed = is_glob.index(True) if any(is_glob) else len(parts)
    root, pattern = "/".join(parts[:fixed]) or "/", parts[fixed:]
    skip = len(root.rstrip("/")) + 1
    entries = location.filesystem.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    files = [
        entry
        for entry in entries
        if entry.is_file
        and entry.size
        and _is_data(entry.path[skip:])
        and _matches(entry.path[skip:].split("/"), pattern)
    ]
    _refuse_table_formats(entries, files)
    if not files:
        raise InputError(f"The {role} {location} holds no data files. Check the path, and that the data is written.")
    return root, files


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether the pattern names this path, or a folder above it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_data(path: str) -> bool:
    """False for markers and drafts such as _SUCCESS, .crc files and _temporary/, but not for a key such as _day=1."""
    *folders, name = path.split("/")
    hidden = any(folder.startswith(("_", ".")) and "=" not in folder for folder in folders)
    return not (hidden or name.startswith(("_", ".")) or name.endswith(("_$folder$", ".crc")))


def _refuse_table_formats(entries: Sequence[fs.FileInfo], files: Sequence[fs.FileInfo]) -> None:
    for name, marker in TABLE_FORMATS.items():
        for table in {entry.path[: found.start()] for entry in entries if (found := marker.search(entry.path))}:
            if any(file.path.startswith(f"{table}/") for file in files):
                raise InputError(
                    f"{table} is a table in the {name} format, whose folder keeps deleted rows too. "
                    "Ask the table's own library for its current files, and pass those as a list of paths in Python."
                )
