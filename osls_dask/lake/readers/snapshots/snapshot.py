"""What a table's log says of one snapshot, in either format, and the data set that is made of that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.schemas import Path
from osls_dask.lake.identity import FileInput, Input, SnapshotInput
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.empty import refuse_as_empty
from osls_dask.lake.readers.footers import read_footers, runs_of
from osls_dask.lake.readers.parquet import ParquetPiece
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.readers.snapshots.columns import ColumnMap, StoredFields, TableColumn, columns_along
from osls_dask.lake.readers.snapshots.deletions import Deletions
from osls_dask.lake.readers.statistics import row_group_bounds
from osls_dask.lake.selection.bounds import Bounds
from osls_dask.lake.selection.condition import Condition
from osls_dask.lake.storage.listing import DataFile, partition_keys
from osls_dask.lake.storage.location import Location

# Given the `columns_along` a path, it says what the log knows of the last one in each of some files, if anything.
LoggedBounds = Callable[[list[TableColumn]], Bounds | None]


@dataclass(frozen=True)
class Table:
    """A table's place and its columns. All of its pieces share one."""

    folder: Location
    columns: tuple[TableColumn, ...]
    partition_columns: frozenset[str]

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    @cached_property
    def keys_above(self) -> dict[str, str | None]:
        """The hive keys in its folder's path. Those in the paths of its files mean nothing."""
        taken = {folded(column.name) for column in self.columns}
        return {key: value for key, value in partition_keys(f"{self.folder.path}/").items() if folded(key) not in taken}

    def paths_of(self, names: Sequence[str]) -> dict[str, Path]:
        """Those of the names that are columns or members."""
        return Places.find(self.schema, (), names, self.keys_above).others

    def may_hold(self, where: Condition | None, count: int, bounds_of: LoggedBounds) -> np.ndarray:
        """(count,): False for each of some files, or groups of files, in which `where` is surely true of no row."""
        if where is None:
            return np.ones(count, bool)
        found = {
            name: bounds_of(columns_along(self.columns, path)) for name, path in self.paths_of(where.names).items()
        }
        return where.may_hold({name: bounds for name, bounds in found.items() if bounds}, count)


class LiveFile(NamedTuple):
    """A data file of a snapshot."""

    file: DataFile  # with no time, since a table never changes a file
    constants: Mapping[str, pa.Scalar]  # its partition's values, by column
    deletions: Deletions | None


class Snapshot(NamedTuple):
    """A table at one moment."""

    table: Table
    name: str  # which differs if the rows or the columns do
    files: Sequence[LiveFile]  # in the order in which they were written, less those that `where` rules out


@dataclass(frozen=True)
class SnapshotPiece(ParquetPiece):
    """Some row groups of a data file, as the table shows them."""

    int96_unit: ClassVar[str] = "us"  # as the table has them; in nanoseconds the year 9999 would overflow

    table: Table = field(repr=False, compare=False)
    constants: Mapping[str, pa.Scalar] = field(compare=False)
    deletions: Deletions | None = field(repr=False)

    @property
    def partition_values(self) -> Mapping[str, str | None]:
        return self.table.keys_above

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        kept = self.deletions.kept(self.rows) if self.deletions else None
        start = 0
        for arrays in super().read_arrays(features, others, batch_rows):
            yield arrays if kept is None else arrays._replace(selected=kept[start : start + arrays.rows])
            start += arrays.rows

    def _find(
        self, schema: pa.Schema, features: Sequence[str], others: Sequence[str]
    ) -> tuple[Places, Callable[[pa.RecordBatch], Arrays]]:
        wanted = Places.find(self.table.schema, features, others, self.partition_values)
        column_map = ColumnMap(self.table.columns, wanted, schema, self.constants)
        return column_map.places, column_map.arrays


def open_snapshot(snapshot: Snapshot, request: Request) -> Dataset:
    """Read the footers of its files, and cut those into pieces."""
    table = snapshot.table
    where = request.selection.where
    files = [live.file for live in snapshot.files]
    paths = table.paths_of(where.names) if where else {}
    footers = read_footers(files, request.run_tasks, partial(_check_and_bound, table, paths))
    pieces = []
    first_row = 0
    for (file, constants, deletions), runs in zip(snapshot.files, runs_of(footers, where), strict=True):
        for row_groups, rows_before, rows in runs:
            own = deletions.from_row(rows_before, rows) if deletions else None
            pieces.append(SnapshotPiece(first_row, rows, file, row_groups, rows_before, table, constants, own))
            first_row += rows
    origin = str(table.folder)
    schemas = {origin: table.schema}
    keys = {origin: {*table.partition_columns, *table.keys_above}}
    if not pieces:
        refuse_as_empty(request, schemas, keys)
    inputs: list[Input] = [SnapshotInput(origin, snapshot.name)]
    inputs += [FileInput(str(file.location), file.size, None) for file in files]
    selects_rows = any(piece.deletions for piece in pieces)
    return Dataset(request.role, pieces, schemas, keys, inputs, files, selects_rows=selects_rows)


def logged_location(uri: str, table: Location) -> Location:
    """Where an absolute path in a log leads. That may be another bucket, but no other kind of store."""
    location = Location.parse(uri)
    if location.store.partition("://")[0] != table.store.partition("://")[0]:
        raise InputError(
            f"The table {table} has files in another kind of store, such as {location}. Give the table where those are."
        )
    return location


def _check_and_bound(
    table: Table, paths: Mapping[str, Path], file: DataFile, parquet: pq.ParquetFile
) -> dict[str, Bounds]:
    """The bounds of those columns that the file stores, in the types that they have now."""
    fields = StoredFields(parquet.schema_arrow)
    if not fields.can_map(table.columns):
        raise InputError(
            f"{file.location} has no field ids, and the table {table.folder} has no name mapping, so its columns "
            "cannot be told. Write the file again through the table."
        )
    bounds = {}
    for name, path in paths.items():
        along = columns_along(table.columns, path)
        stored = None if path[0] in table.partition_columns else fields.path_of(along)
        if stored:
            bounds[name] = row_group_bounds(parquet, stored).cast(along[-1].type)
    return bounds
