"""A table's columns as they are now, and where each is in a data file that may have been written long before."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.schemas import Path, array_at
from osls_dask.lake.encoding.text import is_text
from osls_dask.lake.places import Arrays, Places

FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class TableColumn:
    """A column, or a member of a struct."""

    name: str
    type: pa.DataType
    field_id: int | None  # if it has one, that alone finds it in a file that has ids
    stored_names: tuple[str, ...]  # which find it otherwise
    members: tuple["TableColumn", ...] = ()
    default: pa.Scalar | None = None  # its value in a file that lacks it, if that is not null


def columns_along(columns: Sequence[TableColumn], path: Path) -> list[TableColumn]:
    """The column of each name in a path."""
    column = next(column for column in columns if column.name == path[0])
    return [column, *(columns_along(column.members, path[1:]) if path[1:] else ())]


class StoredFields:
    """The fields of one data file, or the members of a struct in it."""

    def __init__(self, fields: Iterable[pa.Field]) -> None:
        fields = list(fields)
        self._by_id = {int(one.metadata[FIELD_ID]): one for one in fields if FIELD_ID in (one.metadata or {})}
        self._by_name = {folded(one.name): one for one in fields} | {one.name: one for one in fields}

    def can_map(self, columns: Sequence[TableColumn]) -> bool:
        """False if the table knows its columns by ids alone, and the file has none."""
        return bool(self._by_id) or any(column.stored_names for column in columns)

    def find(self, column: TableColumn) -> pa.Field | None:
        """None if the column was added after the file was written."""
        if self._by_id and column.field_id is not None:
            return self._by_id.get(column.field_id)
        names = [*column.stored_names, *map(folded, column.stored_names)]
        return next((self._by_name[name] for name in names if name in self._by_name), None)

    def path_of(self, columns: Sequence[TableColumn]) -> Path | None:
        """Where the last of the `columns_along` a path is stored."""
        field = self.find(columns[0])
        if field is None or len(columns) == 1:
            return field and (field.name,)
        below = StoredFields(field.type).path_of(columns[1:]) if pa.types.is_struct(field.type) else None
        return below and (field.name, *below)


class _Source(NamedTuple):
    """Where one file's rows get a column from: a path in it, or else one value."""

    column: TableColumn
    path: Path | None
    value: pa.Scalar | None


class ColumnMap:
    """Takes some of the table's columns out of the rows of one file."""

    def __init__(
        self, columns: Sequence[TableColumn], wanted: Places, schema: pa.Schema, constants: Mapping[str, pa.Scalar]
    ) -> None:
        self._wanted = wanted
        self._sources: dict[Path, _Source] = {}
        fields = StoredFields(schema)
        by_name = {column.name: column for column in columns}
        for path in wanted.paths:
            along = columns_along([by_name[path[0]]], path)
            stored = None if path[0] in constants else fields.path_of(along)
            self._sources[path] = _Source(along[-1], stored, constants.get(path[0], along[-1].default))

    @property
    def places(self) -> Places:
        """What must be read of the file."""
        features = [self._sources[path].path for path in self._wanted.features]
        others = {name: self._sources[path].path for name, path in self._wanted.others.items()}
        return Places([path for path in features if path], {name: path for name, path in others.items() if path})

    def arrays(self, batch: pa.RecordBatch) -> Arrays:
        """The wanted columns, with the names and the types that the table gives them."""
        found = {path: _array(source, batch) for path, source in self._sources.items()}
        others = {name: found[path] for name, path in self._wanted.others.items()}
        return Arrays(batch.num_rows, [found[path] for path in self._wanted.features], others)


def _array(source: _Source, batch: pa.RecordBatch) -> pa.Array:
    if source.path:
        return _conformed(array_at(batch, source.path), source.column)
    if source.value is None or not source.value.is_valid:
        return pa.nulls(batch.num_rows, source.column.type)
    if is_text(source.value.type):  # so that no row's text need be hashed
        return pa.DictionaryArray.from_arrays(np.zeros(batch.num_rows, np.int32), pa.repeat(source.value, 1))
    return pa.repeat(source.value, batch.num_rows)


def _conformed(array: pa.Array, column: TableColumn) -> pa.Array:
    if column.members and pa.types.is_struct(array.type):
        return _conformed_struct(array, column)
    if pa.types.is_nested(column.type):
        if not column.members and _holds_structs(column.type):
            raise InputError(
                f"Column {column.name!r} holds structs within a list or a map, which are not read from a Delta or "
                "Iceberg table. Leave it out of the options that name it."
            )
        return array  # lists of any numbers are decoded alike
    if array.type == column.type or (is_text(array.type) and is_text(column.type)):
        return array
    return array.cast(column.type, safe=not pa.types.is_timestamp(column.type))  # a table drops nanoseconds


def _conformed_struct(array: pa.StructArray, column: TableColumn) -> pa.StructArray:
    fields = StoredFields(array.type)
    members = []
    for member in column.members:
        field = fields.find(member)
        members.append(_conformed(array.field(field.name), member) if field else pa.nulls(len(array), member.type))
    return pa.StructArray.from_arrays(members, [member.name for member in column.members], mask=array.is_null())


def _holds_structs(data_type: pa.DataType) -> bool:
    if pa.types.is_map(data_type):
        return _holds_structs(data_type.key_type) or _holds_structs(data_type.item_type)
    if pa.types.is_struct(data_type):
        return True
    return pa.types.is_nested(data_type) and _holds_structs(data_type.value_type)
