""".h5ad files, which the workers read in slices of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from osls_dask.lake.dataset import Dataset
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.annotated import columns, elements
from osls_dask.lake.readers.annotated.columns import Address, Values
from osls_dask.lake.readers.annotated.elements import H5AD
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.readers.sliced_files import Described, FileSlice, files_dataset
from osls_dask.lake.storage.listing import DataFile, Paths


class H5adReader:
    """Reads what each file holds, on the workers if there are many."""

    def accepts(self, data: object) -> bool:
        return isinstance(data, Paths) and H5AD.is_among(data.files)

    def open(self, data: Paths, request: Request) -> Dataset:
        descriptions = []
        for file, contents in zip(data.files, H5AD.describe_each(data.files, _contents, request), strict=True):
            columns.check_width(contents.widths.get(columns.X, 0), contents.addresses, request, str(file.location))
            piece_rows = (
                max(contents.rows, 1) if contents.is_read_whole else columns.piece_rows_of(contents.widths.values())
            )
            make_piece = partial(H5adPiece, schema=contents.schema, addresses=contents.addresses)
            descriptions.append(Described(contents.rows, piece_rows, contents.schema, make_piece))
        return files_dataset(request.role, data.files, descriptions)


@dataclass(frozen=True)
class H5adPiece(FileSlice):
    """Some consecutive observations of one file."""

    schema: pa.Schema = field(repr=False, compare=False)
    addresses: Mapping[str, Address] = field(repr=False, compare=False)

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        places = Places.find(self.schema, features, others, self.partition_values)
        addresses = {name: self.addresses[name] for name in places.columns}
        values = read_columns(self.file, addresses, self.start, self.start + self.rows)
        yield from columns.in_batches(places, self.schema, values, self.rows, batch_rows)


def read_columns(file: DataFile, addresses: Mapping[str, Address], start: int, stop: int) -> dict[str, Values]:
    """Some rows of some columns, under their names."""

    def read(root: Any) -> dict[str, Values]:
        found = {name: elements.read_rows(root, address, start, stop) for name, address in addresses.items()}
        for name, values in found.items():
            if (len(values) if isinstance(values, pa.Array) else values.shape[0]) != stop - start:
                raise ValueError(f"{name} does not have a row for each observation")
        return found

    return elements.with_root(file, read) if addresses else {}


class _Contents(NamedTuple):
    rows: int
    addresses: dict[str, Address]
    schema: pa.Schema
    widths: dict[Address, int]  # of its matrices
    is_read_whole: bool


def _contents(file: DataFile) -> _Contents:
    return elements.with_root(file, _describe)


def _describe(root: Any) -> _Contents:
    (rows,) = elements.shape_of(elements.index_of(root["obs"]))
    entries = {key: elements.entry_type(entry) for key, entry in root.get("obsm", {}).items()}
    matrices = {Address("obsm", key): data_type for key, data_type in entries.items() if data_type is not None}
    obsm_keys = [str(address.key) for address in matrices]
    has_x = "X" in root and elements.entry_type(root["X"]) is not None
    if has_x:
        genes = H5AD.library().io.read_elem(elements.index_of(root["var"]))
        if elements.shape_of(root["X"]) != (rows, len(genes)):
            raise ValueError("X does not have a row for each observation and a column for each variable")
        matrices[columns.X] = columns.matrix_type(len(genes), genes)
    addresses = columns.addresses_of(has_x, root["obs"].attrs["column-order"], obsm_keys)
    types = {
        name: matrices[address] if address in matrices else elements.read_rows(root, address, 0, 1).type
        for name, address in addresses.items()
    }
    widths = {address: data_type.list_size for address, data_type in matrices.items()}
    return _Contents(rows, addresses, columns.schema_of(addresses, types), widths, elements.CONVERTED in root.attrs)
