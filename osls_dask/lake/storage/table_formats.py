"""Recognise Delta, Iceberg and other logged tables. Read as plain Parquet, they would count deleted rows too."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from osls_dask.errors import InputError
from osls_dask.lake.storage.location import Location, PathInfo

DELTA_FOLDER = "_delta_log"
ICEBERG_FOLDER = "metadata"
UNREAD_FOLDERS = (".hoodie", "_spark_metadata")
ICEBERG_METADATA = re.compile(r"/[^./][^/]*\.metadata\.json(\.gz)?$")
# The names of an Iceberg metadata file: v3.metadata.json without a catalog, and 00003-UUID.metadata.json with one.
ICEBERG_VERSION = re.compile(r"/(?:v(?P<plain>\d+)|(?P<catalog>\d+)-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?$")
GIVE_IT_ALONE = "Give the table's own folder, alone and with no wildcard, and choose among its rows with where."
GIVE_ITS_FILES = (
    "Get its current files, as from Spark's DataFrame.inputFiles(), and pass them as a list: in Python, or on the "
    "command line as @FILE with one path a line. Compact the table first if it deletes rows in files."
)
FORMATS = {  # each format's marker path, and the remedy
    "Hudi": (re.compile(r"/\.hoodie(/|$)"), GIVE_ITS_FILES),
    "Spark streaming": (re.compile(r"/_spark_metadata(/|$)"), GIVE_ITS_FILES),
    "Delta": (re.compile(rf"/{DELTA_FOLDER}(/|$)"), GIVE_IT_ALONE),
    "Iceberg": (re.compile(rf"/{ICEBERG_FOLDER}/[^/]*\.metadata\.json"), GIVE_IT_ALONE),
}


class LoggedTable(NamedTuple):
    """A Delta or Iceberg table."""

    format: str  # Delta or Iceberg
    location: Location  # its folder, or an Iceberg table's metadata file


def find_table(location: Location) -> LoggedTable | None:
    """Find the table at a location. Delta wins over Iceberg, whose metadata it may copy. A Hudi table is neither."""
    try:
        entry = location.find()
        if entry is None:
            return None
        if entry.size is not None:
            return LoggedTable("Iceberg", location) if ICEBERG_METADATA.search(location.path) else None
        name = "Delta" if (location / DELTA_FOLDER).find() else "Iceberg" if metadata_files(location) else None
        if name and not (location / ".hoodie").find():
            return LoggedTable(name, location)
    except ConnectionError:
        raise
    except OSError:  # the listing will say what is wrong
        pass
    return None


def metadata_files(folder: Location) -> list[PathInfo]:
    """Every version of the metadata of the Iceberg table that is in this folder, if one is."""
    entries = (folder / ICEBERG_FOLDER).entries()
    return [entry for entry in entries if ICEBERG_METADATA.search(entry.path)]


def refuse_table_formats(root: Location, entries: Sequence[PathInfo], files: Sequence[PathInfo]) -> None:
    """Refuse data files that lie inside a table of one of the FORMATS. `entries` is the whole listing of the root."""
    paths = [entry.path for entry in (*entries, *_markers_above(root))]
    for name, (marker, remedy) in FORMATS.items():
        matches = filter(None, map(marker.search, paths))
        for table in {match.string[: match.start()] for match in matches}:
            if any(file.path.startswith(f"{table}/") for file in files):
                raise InputError(
                    f"{root.at(table)} is a table in the {name} format, whose folder keeps deleted or uncommitted rows "
                    f"too. {remedy}"
                )


def _markers_above(folder: Location) -> list[PathInfo]:
    """Find table markers above a folder, which may be one partition of a table, or its data folder."""
    markers: list[PathInfo] = []
    with suppress(InputError, PermissionError):  # access may end at the root
        while folder.parent != folder:
            is_data = folder.path.endswith("/data")
            folder = folder.parent
            markers.extend(filter(None, ((folder / name).find() for name in (DELTA_FOLDER, *UNREAD_FOLDERS))))
            with suppress(InputError, PermissionError):  # a folder of that name may be anyone's
                markers.extend(
                    entry for entry in metadata_files(folder) if is_data or ICEBERG_VERSION.search(entry.path)
                )
    return markers
