"""The columns that an AnnData offers, wherever it is kept, and how some of its rows become Arrow arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.column import list_of_named, marked
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.text import is_text
from osls_dask.lake.piece import PIECE_ROWS
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.arrays import ARRAY_COLUMN, as_matrix
from osls_dask.lake.readers.reader import Request, is_instance
from osls_dask.options import MAX_INPUTS

INDEX_COLUMN = "obs_names"
PIECE_VALUES = 1 << 25  # in the matrices of one piece, which is read at once: 128 MB of float32
NUMBER_KINDS = "biuf"

Values = Any  # one column of some rows: an Arrow array, or a matrix that may be sparse


class Address(NamedTuple):
    """Where a column is kept."""

    group: str  # "X", "obs" or "obsm"
    key: str | None = None  # None for X, and for the index of obs


X = Address("X")
INDEX = Address("obs")


def addresses_of(has_x: bool, obs_keys: Iterable[str], obsm_keys: Iterable[str]) -> dict[str, Address]:
    """Each column under its name. One whose name is taken goes by its place, as in obs.X."""
    addresses = {ARRAY_COLUMN: X} if has_x else {}
    for group, keys in (("obs", obs_keys), ("obsm", obsm_keys)):
        for key in keys:
            addresses[f"{group}.{key}" if key in addresses else key] = Address(group, key)
    return {INDEX_COLUMN: INDEX} | addresses


def matrix_type(width: int, names: Iterable[object] | None) -> pa.DataType:
    """The type of a matrix's column. The names of its genes or variables tell it from another of that width."""
    return pa.list_(pa.float64(), width) if names is None else list_of_named(pa.float64(), names)


def schema_of(addresses: Mapping[str, Address], types: Mapping[str, pa.DataType]) -> pa.Schema:
    """X alone is the default. The other numbers mostly follow from it, or from an analysis of this data set only."""
    has_x = X in addresses.values()
    fields = []
    for name, data_type in types.items():
        is_beside_x = has_x and addresses[name] != X and not is_text(data_type)
        fields.append(marked(pa.field(name, data_type), on_request=is_beside_x or addresses[name] == INDEX))
    return pa.schema(fields)


def check_width(width: int, addresses: Mapping[str, Address], request: Request, origin: str) -> None:
    """Refuse an X that would be a feature and is too wide. Of a target's, only the model's genes are used."""
    asked = [ARRAY_COLUMN] if request.features is None else request.features
    is_feature = any(name == ARRAY_COLUMN or (folded(name) == "x" and name not in addresses) for name in asked)
    if width > MAX_INPUTS and is_feature and request.role != "target":
        entries = [name for name, address in addresses.items() if address.group == "obsm"]
        raise InputError(
            f"X of {origin} has {width:,} genes or variables; the limit is {MAX_INPUTS:,}. Keep the same fewer genes "
            "in the source and the target, such as the highly variable ones; or set columns (--columns) to an obsm "
            f"entry that was computed for both together (it has {listing(entries)})."
        )


def piece_rows_of(widths: Iterable[int]) -> int:
    """The rows of a piece, from the widths of the matrices. One past the limit is mostly sparse, or not read."""
    readable = sum(width for width in widths if width <= MAX_INPUTS)
    return max(1, min(PIECE_ROWS, PIECE_VALUES // max(1, readable)))


def in_batches(
    places: Places, schema: pa.Schema, columns: Mapping[str, Values], rows: int, batch_rows: int
) -> Iterator[Arrays]:
    """A sparse matrix is made dense only a batch at a time. It may have more genes than the batch was sized for."""
    width = sum(getattr(schema.field(name).type, "list_size", 0) for name in places.columns)
    batch_rows = max(1, min(batch_rows, PIECE_VALUES // max(width, 1)))
    for start in range(0, rows, batch_rows):
        arrays = {
            name: _as_array(columns[name][start : start + batch_rows], schema.field(name).type)
            for name in places.columns
        }
        yield places.arrays(pa.record_batch(arrays)) if arrays else Arrays(min(batch_rows, rows - start), [], {})


def numbers_of(entry: Any) -> Any:
    """An obsm entry's rows as a matrix."""
    return entry.to_numpy(float, na_value=np.nan) if is_instance(entry, "pandas", "DataFrame") else entry


def width_of(shape: Sequence[int]) -> int:
    """The numbers in a row of an array, which may have one dimension or more than two."""
    return int(np.prod(shape[1:]))


def _as_array(values: Values, stated: pa.DataType) -> pa.Array:
    """A matrix keeps the names of its genes, and the type of its own numbers."""
    if isinstance(values, pa.Array):
        return values
    dense = values.toarray() if sparse.issparse(values) else values
    matrix = as_matrix(dense.reshape(len(dense), -1))
    numbers = pa.array(matrix.ravel())
    return pa.FixedSizeListArray.from_arrays(
        numbers, type=pa.list_(stated.value_field.with_type(numbers.type), matrix.shape[1])
    )
