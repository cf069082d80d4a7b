"""Which metadata file of an Iceberg table is current, and where the paths in it lead.

Only a table's catalog knows the first for certain. In a folder, the file with the highest version is taken unless
anything there speaks against it.
"""

import io
import re
from collections import Counter
from typing import NamedTuple, NoReturn

import pyarrow as pa
from pyiceberg.exceptions import ValidationError
from pyiceberg.serializers import FromByteStream
from pyiceberg.table.metadata import TableMetadata

from osls_dask.errors import InputError
from osls_dask.lake.readers.snapshots.snapshot import logged_location
from osls_dask.lake.storage.location import Location, PathInfo
from osls_dask.lake.storage.table_formats import ICEBERG_FOLDER, ICEBERG_VERSION, metadata_files

NEWER_TYPE = re.compile(rb'"(?:type|element|value)"\s*:\s*"(variant|geometry|geography)\b')
HINT_FILE = "version-hint.text"
MOST_RIVALS = 8  # of the files that share a version with another, the newest that are read


class Home(NamedTuple):
    """Paths in the metadata are absolute, so those of a table that was copied or moved lead to where it was."""

    folder: Location
    recorded: str | None  # the folder as the metadata has it, if the paths below that now lie below `folder`

    @classmethod
    def find(cls, file: Location, metadata: TableMetadata) -> "Home":
        """From where its metadata file is."""
        recorded = metadata.location.rstrip("/")
        snapshot = metadata.current_snapshot()
        is_usual = snapshot is None or snapshot.manifest_list.startswith(f"{recorded}/{ICEBERG_FOLDER}/")
        if is_usual and file.parent.path.endswith(f"/{ICEBERG_FOLDER}"):
            return cls(file.parent.parent, recorded)
        return cls(logged_location(recorded, file), None)

    def locate(self, uri: str) -> Location:
        """Where a path in the metadata leads."""
        if self.recorded and uri.startswith(f"{self.recorded}/"):
            return self.folder / uri.removeprefix(self.recorded).lstrip("/")
        return logged_location(uri, self.folder)


def read_whole(file: Location) -> bytes:
    """A small file's content."""

    def read() -> bytes:
        with file.open() as stream:
            return bytes(stream.read())

    return file.retrying(read)


def read_metadata(file: Location) -> TableMetadata:
    """Its name says whether it is compressed."""
    is_compressed = file.path.endswith((".gz", ".gz.metadata.json"))
    content = pa.input_stream(pa.py_buffer(read_whole(file)), compression="gzip" if is_compressed else None)
    text = content.read()
    try:
        return FromByteStream.table_metadata(io.BytesIO(text))
    except (ValueError, ValidationError):
        if newer := NEWER_TYPE.search(text):
            raise InputError(
                f"The Iceberg table of {file} has, or has had, a {newer[1].decode()} column, and pyiceberg cannot read "
                "such a table. Export the other columns to Parquet."
            ) from None
        raise


def current_metadata(folder: Location) -> tuple[Location, TableMetadata]:
    """Refuses a folder in which more than one file could be current."""
    entries = metadata_files(folder)
    versions = _versions(folder, entries)
    highest = max(versions.values())
    newest = [entry for entry in entries if versions[entry] == highest]
    if len(newest) > 1:
        _refuse(folder, f"{_name(newest[0].path)} and {_name(newest[1].path)} have the same version")
    file = folder.at(newest[0].path)
    metadata = read_metadata(file)
    _check_hint(folder, _name(file.path))
    for rival in _rivals(versions, file, metadata):
        other = read_metadata(folder.at(rival.path))
        # Each call of a catalog's create_table_if_not_exists leaves the first file of a table that never came to be.
        was_never_used = not other.snapshots and other.last_updated_ms < metadata.last_updated_ms
        if other.table_uuid != metadata.table_uuid and not was_never_used:
            _refuse(folder, f"{_name(rival.path)} and {_name(file.path)} are of two tables")
        if other.last_updated_ms > metadata.last_updated_ms:
            _refuse(folder, f"{_name(rival.path)} was written after {_name(file.path)}, whose version is higher")
    return file, metadata


def _versions(folder: Location, entries: list[PathInfo]) -> dict[PathInfo, int]:
    if len(entries) == 1:
        return {entries[0]: 0}
    versions = {}
    is_plain = set()
    for entry in entries:
        match = ICEBERG_VERSION.search(entry.path)
        if not match:
            _refuse(folder, f"the name {_name(entry.path)} has no version")
        versions[entry] = int(match["plain"] or match["catalog"])
        is_plain.add(bool(match["plain"]))
    if len(is_plain) > 1:
        _refuse(folder, "some are numbered by a catalog and some without one")
    return versions


def _check_hint(folder: Location, name: str) -> None:
    """Without a catalog, v3.metadata.json is committed by its existence, and the hint may lag behind."""
    hint_file = folder / ICEBERG_FOLDER / HINT_FILE
    if not hint_file.find():
        return
    hint = read_whole(hint_file).decode().strip()
    match = ICEBERG_VERSION.search(f"/{name}")
    if match and hint.isdigit():
        agrees = int(hint) <= int(match["plain"]) if match["plain"] else int(hint) == int(match["catalog"])
    else:
        agrees = name == hint or name.startswith(f"{hint}.")
    if not agrees:
        _refuse(folder, f"{HINT_FILE} says {hint!r}, but the newest is {name}")


def _rivals(versions: dict[PathInfo, int], file: Location, metadata: TableMetadata) -> list[PathInfo]:
    """Files that would show a table made anew in the same folder, or one that went on from an earlier version."""
    ancestors = {_name(entry.metadata_file) for entry in metadata.metadata_log} | {_name(file.path)}
    strays = sorted((entry for entry in versions if _name(entry.path) not in ancestors), key=versions.__getitem__)
    if not strays:
        return []
    counts = Counter(versions.values())
    shared = [entry for entry in strays if counts[versions[entry]] > 1]
    last_written = max(strays, key=lambda entry: entry.modified_ns or 0)
    return list(dict.fromkeys([strays[0], strays[-1], last_written, *shared[-MOST_RIVALS:]]))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _refuse(folder: Location, cause: str) -> NoReturn:
    raise InputError(
        f"The Iceberg table {folder} does not show which metadata file is current: {cause}. Give the path of the one "
        "that its catalog names, or in Python the table that pyiceberg's catalog.load_table returns."
    )
