"""From a file, a folder, a glob or a list of them to the data files, in one listing."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import unquote

from osls_dask.errors import InputError
from osls_dask.lake.storage.location import Location, PathInfo, PathLike, look_up_each
from osls_dask.lake.storage.table_formats import ICEBERG_FOLDER, LoggedTable, find_table, refuse_table_formats

WILDCARD = re.compile(r"[*?\[]")

# Marker files, and the temporary names that writers and copiers give to unfinished files.
NOT_DATA = re.compile(
    r"^[_.]|^(Thumbs\.db|desktop\.ini)$|(_\$folder\$|~|\.(crc|tmp|temp|inprogress|partial|crdownload|_COPYING_))$"
)
# A store lists a thousand files a request. If one depth has more folders than this, and no folder has been left out or
# ruled out so far, one recursive listing replaces the listings of each folder.
MOST_LISTINGS = 64

# Given folders' paths, says of each whether its hive partition keys allow any wanted row.
FolderTest = Callable[[Sequence[str]], Sequence[bool]]


def split_glob(location: Location) -> tuple[Location, list[str]]:
    """The folder above the first wildcard, and the parts of the pattern below it, of which there may be none."""
    parts = location.path.split("/")
    for index, part in enumerate(parts):
        if WILDCARD.search(part) and not location.at("/".join(parts[: index + 1])).find():
            return location.at("/".join(parts[:index]) or "/"), parts[index:]
    return location, []


def with_names_escaped(pattern: list[str], paths: Iterable[list[str]]) -> list[str]:
    """Escape a part of a glob, such as run[1] in */run[1]/*, if a file or folder has literally that name."""
    if not any("[" in part for part in pattern):
        return pattern
    names = {name for parts in paths for name in parts}
    return [glob.escape(part) if part in names else part for part in pattern]


def matches(parts: list[str], pattern: list[str], folder: bool = False) -> bool:
    """Whether the pattern names this path or a folder above it; or, for a folder, might name something below."""
    if not pattern or not parts:
        return folder or not pattern
    if pattern[0] == "**":
        return matches(parts, pattern[1:], folder) or matches(parts[1:], pattern, folder)
    is_match = parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])
    return is_match and matches(parts[1:], pattern[1:], folder)


class Found(NamedTuple):
    """What one path names."""

    folder: str  # the deepest folder that the path names without a wildcard
    files: list[PathInfo]
    passed_over: Sequence[PathInfo] = ()  # the folders that the test ruled out, and that were not listed


def find_files(location: Location, role: str, test: FolderTest | None) -> Found:
    """List the data files that a file, a folder or a glob names. Refuse a path that names no data."""
    try:
        entry = location.find()
        if entry and entry.size is not None:
            return Found(location.parent.path, [entry])
        root, pattern = (location, []) if entry else split_glob(location)
        if not (entry or pattern):
            raise InputError(f"The {role} {location} does not exist. Check the path.")
        found = _search(root, pattern, test)
    except ConnectionError:
        raise
    except OSError as error:
        raise InputError(f"Cannot list the {role} {location}: {error}. Check the path and its access.") from None
    if not (found.files or found.passed_over):
        raise InputError(f"The {role} {location} holds no data files. Check the path, and that the data is written.")
    return found


def _search(root: Location, pattern: list[str], test: FolderTest | None) -> Found:
    """The data files below a folder that match the pattern, or all of them if it has no parts."""
    skip = len(root.path.rstrip("/")) + 1

    def enter(path: str) -> bool:
        parts = path[skip:].split("/")
        return parts[-1] == ICEBERG_FOLDER or (not is_hidden(parts[-1]) and matches(parts, pattern, folder=True))

    if test or (pattern and root.is_remote):  # a recursive listing would include what the pattern leaves out
        entries, passed_over = _list_by_depth(root, enter, test or _want_all)
    else:
        entries, passed_over = root.entries(enter), []
    escaped = with_names_escaped(pattern, (entry.path[skip:].split("/") for entry in entries))
    files = [entry for entry in entries if entry.size and _is_data(entry.path[skip:].split("/"), escaped)]
    refuse_table_formats(root, entries, files)
    broken = [file.path for file in files if file.size == -1]
    if broken:
        raise InputError(f"{broken[0]} is a link to nothing. Fetch its data, or remove it.")
    return Found(root.path, files, passed_over)


def _list_by_depth(
    root: Location, enter: Callable[[str], bool], test: FolderTest
) -> tuple[list[PathInfo], list[PathInfo]]:
    """The entries below the root, and the folders that were ruled out. Keys above the root may recur below it."""
    entries: list[PathInfo] = []
    passed_over: list[PathInfo] = []
    folders = [PathInfo(root.path, None)]
    while folders:
        children = _entries_of(root, folders)
        visible = [child for child in children if child.size is None and not is_hidden(posixpath.basename(child.path))]
        entered = [child for child in visible if enter(child.path)]
        verdicts = list(zip(entered, test([child.path.removeprefix(root.path) for child in entered]), strict=True))
        wanted = [child for child, is_wanted in verdicts if is_wanted]
        passed_over += [child for child, is_wanted in verdicts if not is_wanted]
        if root.is_remote and not passed_over and len(wanted) == len(visible) > MOST_LISTINGS:
            return entries + _entries_of(root, folders, enter), []
        entries += children
        folders = wanted
    return entries, passed_over


def _entries_of(root: Location, folders: list[PathInfo], enter: Callable[[str], bool] | None = None) -> list[PathInfo]:
    listings = look_up_each(lambda folder: folder.entries(enter), [root.at(folder.path) for folder in folders])
    return [
        child._replace(linked=True) if folder.linked else child
        for folder, listing in zip(folders, listings, strict=True)
        for child in listing
        if child.path.rstrip("/") != folder.path
    ]


def _want_all(folders: Sequence[str]) -> list[bool]:
    return [True] * len(folders)


def _is_data(parts: list[str], pattern: list[str]) -> bool:
    return not (NOT_DATA.search(parts[-1]) or any(map(is_hidden, parts[:-1]))) and matches(parts, pattern)


def is_hidden(folder: str) -> bool:
    """True for _temporary and out.tmp, but not for a partition such as _day=1."""
    if "=" in folder:
        return folder.startswith((".", "_tmp.", "_temp."))
    return bool(NOT_DATA.search(folder))


class DataFile(NamedTuple):
    """A file as it was when it was listed."""

    location: Location
    size: int
    modified_ns: int | None


@dataclass(frozen=True)
class Paths:
    """The files, folders, globs or URLs that the user gave. They are listed once, however many readers ask."""

    given: Sequence[PathLike]
    role: str
    test: FolderTest | None = None  # folders that fail the test are left out, and mostly not even listed

    @staticmethod
    def from_argument(data: object, role: str) -> "Paths | None":
        """Wrap a path or a list of paths. Returns None for any other data."""
        if isinstance(data, Paths):
            return data
        items: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
        return Paths(items, role) if all(map(is_path, items)) else None

    @cached_property
    def files(self) -> list[DataFile]:
        """The data files, sorted by path with part-2 before part-10. A file that is named twice counts once."""
        store = self._locations[0]
        entries = self._entries
        if self._folders_ruled_out:
            entries = [entry for entry in entries if posixpath.dirname(entry.path) not in self._folders_ruled_out]
        return [DataFile(store.at(entry.path), entry.size or 0, entry.modified_ns) for entry in entries]

    @property
    def first_file(self) -> DataFile | None:
        """The first data file. None for a Delta or Iceberg table, and if the test leaves no file."""
        return None if self.table or not self.files else self.files[0]

    @cached_property
    def table(self) -> LoggedTable | None:
        """The Delta or Iceberg table, if the one path names one. Then there are no `files` to list."""
        return find_table(self._locations[0]) if len(set(self._locations)) == 1 else None

    @property
    def keys_ruled_out(self) -> set[str]:
        """The hive keys of the folders that the test has ruled out."""
        return {key for folder in self._folders_ruled_out for key in partition_keys(f"{folder}/")}

    @property
    def keys_above(self) -> set[str]:
        """The hive keys that the paths themselves spell out, and that no listing found."""
        folders = {found.folder for found in self._found}
        return {key for folder in folders for key in partition_keys(f"{folder}/")}

    @cached_property
    def _locations(self) -> list[Location]:
        locations = [Location.parse(path) for path in self.given]
        if len({location.store for location in locations}) != 1:
            raise InputError(
                f"The {self.role} must be one or more paths in a single store (the local disk, or one bucket)."
            )
        return locations

    @cached_property
    def _found(self) -> list[Found]:
        return look_up_each(partial(find_files, role=self.role, test=self.test), self._locations)

    @cached_property
    def _entries(self) -> list[PathInfo]:
        by_path = {entry.path: entry for found in self._found for entry in found.files}
        passed_over = [folder for found in self._found for folder in found.passed_over]
        entries = _without_aliases(sorted(by_path.values(), key=_natural_order), passed_over)
        return [entry for entry in entries if entry.size] or entries  # a list may name a marker such as _SUCCESS

    @cached_property
    def _folders_ruled_out(self) -> set[str]:
        if not self.test:
            return set()
        folders = list({posixpath.dirname(entry.path) for entry in self._entries})
        listed = {folder for folder, is_wanted in zip(folders, self.test(folders), strict=True) if not is_wanted}
        return listed | {folder.path for found in self._found for folder in found.passed_over}


def partition_keys(path: str) -> dict[str, str | None]:
    """The hive keys among a file's folders. They stay text, since 01 and 1 may be different things."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def is_path(item: object) -> TypeGuard[PathLike]:
    """Whether the item is a string or an os.PathLike."""
    return isinstance(item, str | os.PathLike)


def _without_aliases(entries: list[PathInfo], passed_over: list[PathInfo]) -> list[PathInfo]:
    """Drop files that a link such as latest/ would list twice. Links to files elsewhere are kept."""
    if not any(entry.linked for entry in entries):
        return entries
    direct = {os.path.realpath(entry.path) for entry in entries if not entry.linked}
    unlisted = tuple(os.path.realpath(folder.path) + os.sep for folder in passed_over if not folder.linked)

    def is_alias(entry: PathInfo) -> bool:
        real = os.path.realpath(entry.path)
        return real in direct or real.startswith(unlisted)

    return [entry for entry in entries if not (entry.linked and is_alias(entry))]


def _natural_order(entry: PathInfo) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), entry.path), entry.path
