"""From a file's schema to feature columns: struct members, column kinds, type checks, and entries in a manifest."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.categories import SPHERE_INPUTS, CategoryColumn, can_be_category
from osls_dask.lake.encoding.column import Column, aliases_of, element_names_of, elements_of, is_on_request
from osls_dask.lake.encoding.lists import ListColumn, is_list_of_numbers, stored_type
from osls_dask.lake.encoding.names import folded, stored_names
from osls_dask.lake.encoding.numbers import NumberColumn, is_number
from osls_dask.lake.encoding.text import without_views

Path = tuple[str, ...]  # a column's name, followed by the names of the nested struct members

INDEX_PREFIXES = ("__index_level_", "__null_dask_index__")


def with_members(schema: pa.Schema) -> pa.Schema:
    """Append struct members and aliases to a schema as columns. If names clash, the real column wins."""
    taken = set(schema.names)
    members = [pa.field(".".join(path), data_type) for path, data_type in _members(schema, ())]
    members += [pa.field(alias, field.type) for field in schema for alias in aliases_of(field)]
    return pa.schema([*schema, *(member for member in members if member.name not in taken)])


def paths_of(schema: pa.Schema) -> dict[str, Path]:
    """Where each name of `with_members` is found."""
    members = {".".join(path): path for path, _ in _members(schema, ())}
    members |= {alias: (field.name,) for field in schema for alias in aliases_of(field)}
    return members | {name: (name,) for name in schema.names}


def array_at(batch: pa.RecordBatch, path: Path) -> pa.Array:
    """A column, or a member of one, which is null wherever a struct above it is."""
    array = batch.column(path[0])
    for name in path[1:]:
        array = pc.struct_field(array, [array.type.get_field_index(name)])
    return array if pa.types.is_primitive(array.type) else without_views(array)


def has_members(data_type: pa.DataType) -> bool:
    """Whether the type is a struct other than a Spark vector."""
    return pa.types.is_struct(data_type) and not is_list_of_numbers(data_type)


def _members(fields: Iterable[pa.Field], above: Path) -> Iterator[tuple[Path, pa.DataType]]:
    for field in fields:
        path = (*above, field.name)
        if above:
            yield path, field.type
        if has_members(field.type):
            yield from _members(field.type, path)


class ColumnEntry(msgspec.Struct, omit_defaults=True):
    """A column in the manifest of a model or a summary."""

    name: str
    length: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] | None  # of a list
    # From format 2 on.
    is_category: bool = False
    keeps_missing: bool = False
    added_inputs: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    elements: str | None = None  # a hash of the names of a list's elements
    element_names: tuple[str, ...] | None = None  # from format 3 on

    def __post_init__(self) -> None:
        if self.element_names is not None and len(self.element_names) != self.length:
            raise ValueError("a list does not have a name for each element")


def is_numeric(data_type: pa.DataType) -> bool:
    """Whether a column of this type is a feature by default."""
    return is_number(data_type) or is_list_of_numbers(data_type)


def numeric_column(
    name: str, data_types: Sequence[pa.DataType], measure_length: Callable[[str], int], is_vector: bool
) -> Column:
    """Make the column from its type in each schema. A list's length is measured only if no type states it."""
    for data_type in data_types:
        if pa.types.is_fixed_size_list(data_type) and data_type.list_size:
            return ListColumn(
                name, int(data_type.list_size), elements_of(data_type), element_names_of(data_type) or None
            )
    if is_vector or any(pa.types.is_nested(data_type) for data_type in data_types):
        return ListColumn(name, measure_length(name))
    return NumberColumn(name)


def category_column(name: str, null_is_level: bool) -> Column:
    """Make a category, which is taken to have many levels until the pilot has been seen."""
    return CategoryColumn(name, keeps_missing=null_is_level, added_inputs=SPHERE_INPUTS - 1)


def entry_of(column: Column) -> ColumnEntry:
    """What a file records of a column."""
    entry = ColumnEntry(
        column.name, None, isinstance(column, CategoryColumn), column.keeps_missing, column.added_inputs
    )
    if not isinstance(column, ListColumn):
        return entry
    return msgspec.structs.replace(
        entry, length=column.length, elements=column.elements, element_names=column.element_names
    )


def column_of(entry: ColumnEntry) -> Column:
    """The column that a file recorded."""
    if entry.length is not None:
        return ListColumn(
            entry.name,
            entry.length,
            entry.elements,
            entry.element_names,
            keeps_missing=entry.keeps_missing,
            added_inputs=entry.added_inputs,
        )
    kind = CategoryColumn if entry.is_category else NumberColumn
    return kind(entry.name, keeps_missing=entry.keeps_missing, added_inputs=entry.added_inputs)


def columns_that_are(
    is_wanted: Callable[[pa.DataType], bool], schemas: Mapping[str, pa.Schema], left_out: Collection[str]
) -> list[str]:
    """The columns of a wanted type in any file, so that a file which lacks one is refused and not overlooked."""
    never = {*left_out, *_index_columns(schemas)}
    chosen: list[str] = []
    for schema in schemas.values():
        settled = never.union(stored_names(chosen, schema.names), stored_names(list(left_out), schema.names))
        wanted = dict.fromkeys(field.name for field in schema if is_wanted(field.type) and not is_on_request(field))
        chosen.extend(name for name in wanted if name not in settled and not name.startswith(INDEX_PREFIXES))
    return chosen


def feature_types(origin: str, schema: pa.Schema, names: Sequence[str], label: str) -> list[pa.DataType]:
    """Each feature's type in one file. A feature must be there exactly once: pyarrow would skip a missing column."""
    fields = with_members(schema)
    stored = stored_names(names, fields.names, [label])
    types = [_feature_type(origin, fields, name) for name in stored]
    if len(fields) > len(schema):
        _check_named_once(origin, paths_of(schema), stored)
    return types


def check_columns(schemas: Mapping[str, pa.Schema], columns: Sequence[Column], label: str) -> None:
    """Refuse a file from which these columns cannot be decoded."""
    names = [column.name for column in columns]
    for origin, schema in schemas.items():
        for column, data_type in zip(columns, feature_types(origin, schema, names, label), strict=True):
            column.check_type(data_type, origin)


def _index_columns(schemas: Mapping[str, pa.Schema]) -> set[str]:
    """The columns that hold a pandas index. A range index is described by a dict, and has no column."""
    metadata = [schema.pandas_metadata or {} for schema in schemas.values()]
    return {name for entry in metadata for name in entry.get("index_columns", []) if isinstance(name, str)}


def _check_named_once(origin: str, paths: Mapping[str, Path], names: Sequence[str]) -> None:
    firsts: dict[Path, str] = {}
    for name in names:
        first = firsts.setdefault(paths[name], name)
        if first != name:
            raise InputError(
                f"{first!r} and {name!r} are one column of {origin}, which would count twice. Name it once."
            )


def _feature_type(origin: str, schema: pa.Schema, name: str) -> pa.DataType:
    count = len(schema.get_all_field_indices(name))
    if not count:
        similar = [other for other in schema.names if folded(other) == folded(name)]
        raise InputError(
            f"{origin} has no column {name!r}; it has {listing(similar or schema.names)}. Add or rename the column, "
            "or fit with columns that every file has. A partition key cannot be a feature."
        )
    if count > 1:
        raise InputError(f"{origin} has {count} columns called {name!r}. Rename all but one.")
    data_type = schema.field(name).type
    if has_members(data_type):
        members = [f"{name}.{member.name}" for member in data_type]
        raise InputError(f"Column {name!r} of {origin} is a struct. Name its members instead: {listing(members)}.")
    if not (is_numeric(data_type) or can_be_category(data_type) or pa.types.is_null(data_type)):
        raise InputError(
            f"Column {name!r} of {origin} holds {data_type}, not numbers or text. "
            "Convert it, or fit with other columns."
        )
    return stored_type(data_type)
