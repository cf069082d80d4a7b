"""An AnnData that the driver holds. Its slices go to the workers as they are, dense or sparse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.piece import Piece
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.annotated import columns
from osls_dask.lake.readers.annotated.columns import NUMBER_KINDS, Address, Values
from osls_dask.lake.readers.annotated.files import read_columns
from osls_dask.lake.readers.arrays import ARRAY_COLUMN
from osls_dask.lake.readers.reader import Request, is_instance, needed_columns
from osls_dask.lake.readers.tables import from_pandas
from osls_dask.lake.storage.listing import DataFile, Paths

IN_MEMORY_FIRST = "Call to_memory() on it first, or pass the path of an .h5ad file."


class AnnDataReader:
    """Takes the columns that are needed. The X of a backed AnnData stays in its file, unless it is a view."""

    def accepts(self, data: object) -> bool:
        return is_anndata(data)

    def open(self, data: Any, request: Request) -> Dataset:
        origin = f"the {request.role} AnnData"
        if not is_instance(data.obs, "pandas", "DataFrame"):
            raise InputError(f"The obs of {origin} is lazy. {IN_MEMORY_FIRST}")
        has_x = bool(data.n_vars) and ("X" in data.file if data.isbacked else data.X is not None)
        obsm_keys = [key for key, entry in data.obsm.items() if _is_numbers(entry)]
        addresses = columns.addresses_of(has_x, map(str, data.obs.columns), obsm_keys)
        columns.check_width(data.n_vars * has_x, addresses, request, origin)
        widths = [data.n_vars * has_x, *(columns.width_of(data.obsm[key].shape) for key in obsm_keys)]
        piece_rows = columns.piece_rows_of(widths)

        names = list(compress(addresses, needed_columns(list(addresses), request.features, request.others)))
        backing = _backing(data, request.role) if has_x and ARRAY_COLUMN in names else None
        held = [name for name in names if not (backing and name == ARRAY_COLUMN)]
        whole = {name: _column(data, addresses[name], request.role) for name in held}
        types = {name: _type_of(data, addresses[name], whole.get(name)) for name in names}
        schema = columns.schema_of(addresses, types)
        pieces = []
        for start in range(0, data.n_obs, piece_rows):
            rows = min(piece_rows, data.n_obs - start)
            values = {name: _slice_of(column, start, rows) for name, column in whole.items()}
            pieces.append(AnnDataPiece(start, rows, schema, values, backing, request.role))
        files = [backing] if backing else []
        return Dataset(request.role, pieces, {origin: schema}, {origin: set()}, inputs=None, files=files)


def is_anndata(data: object) -> bool:
    """Tell whether it is an AnnData, without importing its library."""
    return is_instance(data, "anndata", "AnnData")


@dataclass(frozen=True)
class AnnDataPiece(Piece):
    """Some consecutive observations."""

    holds_rows: ClassVar[bool] = True

    schema: pa.Schema
    values: Mapping[str, Values]
    backing: DataFile | None  # the file that holds X, if that is not among the values
    role: str

    @property
    def origin(self) -> str:
        return f"the {self.role} AnnData"

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        places = Places.find(self.schema, features, others)
        values = dict(self.values)
        if self.backing and ARRAY_COLUMN in places.columns:
            values |= read_columns(self.backing, {ARRAY_COLUMN: columns.X}, self.first_row, self.first_row + self.rows)
        yield from columns.in_batches(places, self.schema, values, self.rows, batch_rows)

    def narrowed(self, features: Sequence[str], others: Sequence[str]) -> Piece:
        needed = set(compress(self.schema.names, needed_columns(self.schema.names, features, others)))
        return replace(self, values={name: values for name, values in self.values.items() if name in needed})

    def __sizeof__(self) -> int:
        sizes = (
            one.data.nbytes + one.indices.nbytes if sparse.issparse(one) else one.nbytes for one in self.values.values()
        )
        return int(sum(sizes))


def _is_numbers(entry: Any) -> bool:
    """An obsm entry may also hold text, or a ragged array."""
    dtypes = list(entry.dtypes) if is_instance(entry, "pandas", "DataFrame") else [getattr(entry, "dtype", None)]
    return all(getattr(dtype, "kind", "O") in NUMBER_KINDS for dtype in dtypes) and columns.width_of(entry.shape) > 0


def _backing(data: Any, role: str) -> DataFile | None:
    if not data.isbacked or data.is_view:
        return None
    if data.file.is_open:
        data.file["X"].file.flush()  # the workers must see what was changed in the mode r+
    return Paths([data.filename], role).files[0]


def _column(data: Any, address: Address, role: str) -> Values:
    if address.group == "obs":
        keys = {str(key): key for key in data.obs.columns}
        frame = data.obs_names.to_frame() if address.key is None else data.obs[[keys[address.key]]]
        return from_pandas(role, frame).column(0).combine_chunks()
    matrix = data.X if address.key is None else columns.numbers_of(data.obsm[address.key])
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    if not isinstance(matrix, np.ndarray):
        raise InputError(f"{address.key or 'X'} of the {role} AnnData is a {type(matrix).__name__}. {IN_MEMORY_FIRST}")
    return matrix if np.ma.isMaskedArray(matrix) else np.asarray(matrix)  # a view's array refers to its AnnData


def _type_of(data: Any, address: Address, values: Values) -> pa.DataType:
    if address.group == "obs":
        return values.type
    if address.key is None:
        return columns.matrix_type(data.n_vars, data.var_names)
    entry = data.obsm[address.key]
    return columns.matrix_type(columns.width_of(entry.shape), getattr(entry, "columns", None))


def _slice_of(column: Values, start: int, rows: int) -> Values:
    """A pickled slice of an Arrow array would carry all of its buffers."""
    return column.take(np.arange(start, start + rows)) if isinstance(column, pa.Array) else column[start : start + rows]
