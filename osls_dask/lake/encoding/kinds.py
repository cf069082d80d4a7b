"""Which kind of column a stored type becomes, and how a file records that. Every kind is named here."""

from collections.abc import Callable, Sequence
from typing import Annotated

import msgspec
import pyarrow as pa

from osls_dask.lake.encoding.categories import CategoryColumn
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.levels import SPHERE_INPUTS
from osls_dask.lake.encoding.lists import ListColumn, is_list_of_numbers
from osls_dask.lake.encoding.marks import element_names_of, elements_of
from osls_dask.lake.encoding.numbers import NumberColumn, is_number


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
