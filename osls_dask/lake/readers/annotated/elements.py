"""The elements of an open .h5ad file, a slice of rows at a time. anndata decodes them."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from osls_dask.lake.readers.annotated.columns import NUMBER_KINDS, Address, Values, matrix_type, numbers_of, width_of
from osls_dask.lake.readers.sliced_files import FileFormat
from osls_dask.lake.storage.listing import DataFile
from osls_dask.maths.features.classifiers import ignoring_warnings

Value = TypeVar("Value")

H5AD = FileFormat("AnnData", ".h5ad", module="anndata", extra="anndata")
SPARSE = ("csr_matrix", "csc_matrix")
CONVERTED = "converted"  # the attribute of a root that is a copy in memory
SCANNED_VALUES = 1 << 22  # stored values of a CSC matrix that are held at a time, while its rows are picked out


def with_root(file: DataFile, read: Callable[[Any], Value]) -> Value:
    """Call a function on the file's root group. Through a stream, HDF5 takes no lock that another process may hold."""

    def read_stream(stream: BinaryIO) -> Value:
        import h5py

        with h5py.File(stream, "r") as root:
            if not needs_converting(root):
                return read(root)
        with h5py.File(io.BytesIO(), "w") as root:
            _convert(stream, root)
            return read(root)

    return H5AD.read(file, read_stream)


def needs_converting(root: Any) -> bool:
    """Whether it was written before anndata 0.8, or by a library whose attributes are bytes and not text."""
    used = [root[name] for name in ("X", "obs", "var") if name in root] + list(root.get("obsm", {}).values())
    groups = [root[name] for name in ("obs", "var") if hasattr(root.get(name), "values")]
    used += [member for group in groups for member in group.values()]
    return "obs" in root and not all(isinstance(encoding_of(element), str) for element in [root, *used])


def _convert(stream: BinaryIO, root: Any) -> None:
    """Have anndata read all of a file, and write what may be used of it to a group in today's layout."""
    anndata = H5AD.library()
    with ignoring_warnings(""):
        whole = anndata.read_h5ad(stream)
    for name in ("X", "obs", "var", "obsm"):
        if (element := getattr(whole, name)) is not None:
            anndata.io.write_elem(root, name, dict(element) if name == "obsm" else element)
    root.attrs[CONVERTED] = True


def encoding_of(element: Any) -> str | None:
    """What kind of element it is, in the words of AnnData's format."""
    return element.attrs.get("encoding-type")


def element_at(root: Any, address: Address) -> Any:
    """The dataset or group that holds a column."""
    group = root[address.group]
    if address.group == "obs" and address.key is None:
        return index_of(group)
    return group if address.key is None else group[address.key]


def index_of(frame: Any) -> Any:
    """The element that names a data frame's rows."""
    return frame[frame.attrs["_index"]]


def shape_of(element: Any) -> tuple[int, ...]:
    """That of an array, a sparse matrix or a column."""
    if encoding_of(element) in SPARSE:
        return tuple(map(int, element.attrs["shape"]))
    if hasattr(element, "shape"):
        return element.shape
    return element["codes" if "codes" in element else "values"].shape


def entry_type(element: Any) -> pa.DataType | None:
    """The type of a matrix's column. None for whatever is no matrix of numbers."""
    encoding = encoding_of(element)
    if encoding == "dataframe":
        frame = _read_slice(element, 0, 0)
        is_numbers = len(frame.columns) and all(dtype.kind in NUMBER_KINDS for dtype in frame.dtypes)
        return matrix_type(len(frame.columns), frame.columns) if is_numbers else None
    is_numbers = encoding in SPARSE or (encoding == "array" and element.dtype.kind in NUMBER_KINDS)
    width = width_of(shape_of(element)) if is_numbers else 0
    return matrix_type(width, None) if width else None


def read_rows(root: Any, address: Address, start: int, stop: int) -> Values:
    """Some rows of a column."""
    element = element_at(root, address)
    if address.group == "obs":
        values = pa.array(_read_slice(element, start, stop), from_pandas=True)
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if encoding_of(element) == "csc_matrix":
        return _rows_of_csc(element, start, stop)
    if encoding_of(element) == "csr_matrix":
        return _checked(H5AD.library().io.sparse_dataset(element, should_cache_indptr=False)[start:stop])
    return numbers_of(_read_slice(element, start, stop))


def _read_slice(element: Any, start: int, stop: int) -> Any:
    return H5AD.library().experimental.read_dispatched(element, partial(_read_part, slice(start, stop)))


def _read_part(rows: slice, read: Callable[[Any], Any], name: str, element: Any, **_: Any) -> Any:
    """Every dataset within a column or a frame has an entry for each row, but for a categorical's list of levels."""
    if name.endswith("/categories") and encoding_of(element.parent) == "categorical":
        return H5AD.library().io.read_elem(element)
    if not hasattr(element, "shape"):
        return read(element)
    return element.asstr()[rows] if encoding_of(element) == "string-array" else element[rows]


def _rows_of_csc(element: Any, start: int, stop: int) -> Any:
    """A row's values lie all over such a matrix, so all of it is scanned, some columns at a time."""
    matrix = H5AD.library().io.sparse_dataset(element)
    ends = element["indptr"][1:]
    firsts = [0, *(np.flatnonzero(np.diff(ends // SCANNED_VALUES)) + 1).tolist()]
    blocks = [
        _checked(matrix[:, first:end])[start:stop] for first, end in zip(firsts, [*firsts[1:], len(ends)], strict=True)
    ]
    return sparse.hstack(blocks, "csr")


def _checked(matrix: Any) -> Any:
    """SciPy trusts the indices, and would write outside its arrays for damaged ones."""
    matrix.check_format(full_check=True)
    return matrix
