"""A Delta table's snapshot, from deltalake."""

import datetime
import re
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.text import is_text
from osls_dask.lake.readers.snapshots.columns import TableColumn
from osls_dask.lake.readers.snapshots.deletions import DeletionVector
from osls_dask.lake.readers.snapshots.snapshot import LiveFile, Snapshot, Table, logged_location
from osls_dask.lake.selection.bounds import Bounds
from osls_dask.lake.selection.condition import Condition
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location
from osls_dask.lake.storage.stores import requester_pays

MOST_READER_VERSION = 3
WIDENING = {"typeWidening", "typeWidening-preview"}
READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", *WIDENING),
    # A variant column is no feature, and leaves the others as they are.
    *("variantType", "variantType-preview", "variantShredding", "variantShredding-preview"),
}
LAST_LETTER = "\U0010ffff"


def read_delta(given: Any, where: Condition | None) -> Snapshot:
    """Takes the table's Location, or a DeltaTable, which stays at the version that it has loaded."""
    folder = given if isinstance(given, Location) else Location.parse(unquote(given.table_uri))
    try:
        return _snapshot(_load(folder) if isinstance(given, Location) else given, folder, where)
    except (DeltaError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]  # a Rust backtrace may follow
        raise InputError(
            f"deltalake cannot read the table {folder} ({cause}). If its log is whole and can be read, "
            "drop what is unsupported from the table, or export its rows to Parquet."
        ) from None


def _load(folder: Location) -> DeltaTable:
    if re.search(r"%[0-9A-Fa-f]{2}", folder.path):
        raise InputError(f"deltalake would take the % in {folder} for an escape, and look elsewhere. Rename it.")
    return DeltaTable((folder.store or "file://") + quote(folder.path), storage_options=_storage_options(folder))


def _storage_options(folder: Location) -> dict[str, str]:
    """Our own endpoint and region. deltalake takes the credentials from the same environment as pyarrow does."""
    if not folder.store.startswith("s3://"):
        return {}
    options = {"AWS_REGION": folder.region}
    if requester_pays():
        options["AWS_REQUEST_PAYER"] = "true"
    if folder.endpoint:
        url = folder.endpoint if "://" in folder.endpoint else f"https://{folder.endpoint}"
        options |= {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http://")).lower()}
    return options


def _snapshot(delta: DeltaTable, folder: Location, where: Condition | None) -> Snapshot:
    features = _reader_features(delta, folder)
    metadata = delta.metadata()
    is_mapped = "columnMapping" in features or delta.protocol().min_reader_version == 2
    mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower() if is_mapped else "none"
    columns = tuple(_column(field, mode) for field in pa.schema(delta.schema().to_arrow()))
    table = Table(folder, columns, frozenset(metadata.partition_columns))
    actions = pa.table(delta.get_add_actions())
    bounds_of = partial(_bounds, actions, table, bool(features & WIDENING))
    actions = actions.filter(table.may_hold(where, len(actions), bounds_of))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    return Snapshot(table, f"version {delta.version()} of {metadata.id}", _live_files(delta, table, actions))


def _reader_features(delta: DeltaTable, folder: Location) -> set[str]:
    protocol = delta.protocol()
    features = set(protocol.reader_features or ())
    unknown = sorted(features - READER_FEATURES)
    if protocol.min_reader_version > MOST_READER_VERSION:
        unknown.append(f"reader version {protocol.min_reader_version}")
    if unknown:
        raise InputError(
            f"The Delta table {folder} needs {listing(unknown)}, which osls-dask cannot honour. "
            "Drop that feature from the table, or export its rows to Parquet."
        )
    return features


def _column(field: pa.Field, mode: str) -> TableColumn:
    metadata = field.metadata or {}
    members = tuple(_column(member, mode) for member in field.type) if pa.types.is_struct(field.type) else ()
    if mode == "none":
        return TableColumn(field.name, field.type, None, (field.name,), members)
    physical = metadata[b"delta.columnMapping.physicalName"].decode()
    field_id = int(metadata[b"delta.columnMapping.id"]) if mode == "id" else None
    return TableColumn(field.name, field.type, field_id, (physical,), members)


def _bounds(actions: pa.Table, table: Table, is_widened: bool, along: list[TableColumn]) -> Bounds | None:
    """The log's statistics are JSON, which loses some of a value."""
    column = along[-1]
    if along[0].name in table.partition_columns:
        return Bounds.exactly(_member(actions, "partition", [column.name]))
    if pa.types.is_nested(column.type) or pa.types.is_decimal(column.type):  # some writers round a decimal to a float
        return None
    if is_widened and pa.types.is_floating(column.type):  # the 0.1 of a float is not that of a double
        return None
    try:
        low, high = (_member(actions, end, [one.stored_names[0] for one in along]) for end in ("min", "max"))
    except (KeyError, pa.ArrowInvalid):
        return None
    if pa.types.is_timestamp(high.type):  # cut to milliseconds
        high = pc.add(high, pa.scalar(datetime.timedelta(milliseconds=1)))
    if is_text(high.type):  # cut to a prefix
        high = pc.binary_join_element_wise(high.cast(pa.string()), LAST_LETTER, "")
    return Bounds(low, high)


def _member(actions: pa.Table, column: str, names: list[str]) -> pa.Array:
    return pc.struct_field(actions[column].combine_chunks(), names)


def _live_files(delta: DeltaTable, table: Table, actions: pa.Table) -> list[LiveFile]:
    if not len(actions):
        return []
    locations = [_location(path, table.folder) for path in actions["path"].to_pylist()]
    values = {name: _member(actions, "partition", [name]) for name in table.partition_columns}
    vectors = _deletion_vectors(delta, table.folder, actions, locations)
    files = []
    for index, (location, size) in enumerate(zip(locations, actions["size_bytes"].to_pylist(), strict=True)):
        constants = {name: column[index] for name, column in values.items()}
        files.append(LiveFile(DataFile(location, size, None), constants, vectors.get(location)))
    return files


def _location(path: str, folder: Location) -> Location:
    """A path in the log is a URL, and mostly one below the table's folder."""
    is_absolute = re.match(r"[a-z][a-z0-9]*:/", path)
    return logged_location(unquote(path), folder) if is_absolute else folder / unquote(path)


def _deletion_vectors(
    delta: DeltaTable, folder: Location, actions: pa.Table, locations: list[Location]
) -> dict[Location, DeletionVector]:
    """Each is checked against the number of rows that the log says it deletes, so that none is overlooked."""
    if "deletion_vector" not in actions.column_names:
        return {}
    counts = _member(actions, "deletion_vector", ["cardinality"]).to_pylist()
    expected = {location: count for location, count in zip(locations, counts, strict=True) if count}
    root = unquote(delta.table_uri).rstrip("/") + "/"  # with any links resolved
    vectors = {}
    for batch in pa.RecordBatchReader.from_stream(delta.deletion_vectors()) if expected else ():
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            path = unquote(uri)
            location = folder / path.removeprefix(root) if path.startswith(root) else logged_location(path, folder)
            is_deleted = ~kept.values.to_numpy(zero_copy_only=False)
            if expected.get(location) == np.count_nonzero(is_deleted):
                vectors[location] = DeletionVector.from_mask(is_deleted)
    lacking = [str(location) for location in expected if location not in vectors]
    if lacking:
        raise InputError(
            f"deltalake does not give the deletion vector that the log has for {lacking[0]}. "
            "Apply the table's deletions to its files, as REORG TABLE ... APPLY (PURGE) does."
        )
    return vectors
