"""Which columns are features, and their values as floats."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError, listing

INDEX_PREFIXES = ("__index_level_", "__null_dask_index__")


class Column(NamedTuple):
    name: str
    length: int | None = None  # of a list column's lists; None for a plain column

    @property
    def width(self) -> int:
        return self.length or 1


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_number(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def is_numeric(kind: pa.DataType) -> bool:
    return _is_number(kind.value_type if is_list(kind) else kind)


def default_columns(schemas: Mapping[str, pa.Schema], left_out: Collection[str]) -> list[str]:
    """The columns that are numeric in any file, so that a file which lacks one is refused and not overlooked."""
    names: dict[str, None] = {}
    skipped = set(left_out)
    for schema in schemas.values():
        skipped.update(n for n in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(n, str))
        names.update((field.name, None) for field in schema if is_numeric(field.type))
    chosen = [name for name in names if name not in skipped and not name.startswith(INDEX_PREFIXES)]
    if not chosen:
        raise InputError("The source has no numeric column besides its label. Store the features as numbers.")
    return chosen


def check_columns(schemas: Mapping[str, pa.Schema], names: Collection[str]) -> None:
    """Every file must have every feature, once and numeric: pyarrow would silently skip a missing one."""
    for origin, schema in schemas.items():
        for name in names:
            found = schema.get_all_field_indices(name)
            if not found:
                raise InputError(
                    f"{origin} has no column {name!r}; it has {listing(schema.names)}. "
                    "Add the column, or fit with columns that every file has."
                )
            if len(found) > 1:
                raise InputError(f"{origin} has {len(found)} columns called {name!r}. Rename all but one.")
            kind = schema.field(name).type
            if not (is_numeric(kind) or pa.types.is_null(kind)):
                raise InputError(
                    f"Column {name!r} of {origin} holds {kind}, not numbers. Convert it, or fit with other columns."
                )


def to_numbers(array: pa.Array, column: Column, origin: str) -> np.ndarray:
    """Float32 or float64 values with NaN for null: (n,) for a plain column, (n, length) for a list column."""
    if pa.types.is_null(array.type):
        return np.full((len(array), column.length) if column.length else len(array), np.nan)
    if is_list(array.type) != bool(column.length):
        wanted = f"a list of {column.length} numbers" if column.length else "one number"
        raise InputError(f"Column {column.name!r} of {origin} holds {array.type}. Convert it to {wanted} a row.")
    if not column.length:
        return _floats(array)
    lengths = pc.min_max(pc.list_value_length(array)).as_py()
    if other := {lengths["min"], lengths["max"]} - {column.length, None}:
        raise InputError(
            f"Column {column.name!r} of {origin} holds a list of {min(other)} numbers where {column.length} are "
            "expected. Give every row the same length."
        )
    values = _floats(array.flatten()).reshape(-1, column.length)
    if not array.null_count:
        return values
    padded = np.full((len(array), column.length), np.nan, values.dtype)  # flatten() drops null rows
    padded[array.is_valid().to_numpy(zero_copy_only=False)] = values
    return padded


def _floats(array: pa.Array) -> np.ndarray:
    if array.type not in (pa.float32(), pa.float64()):
        array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)
