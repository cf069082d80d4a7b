"""Arrow IPC files, which Feather files are, and IPC streams, as the datasets library saves them."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa

from osls_dask.lake.dataset import Dataset
from osls_dask.lake.piece import PIECE_ROWS
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.file_piece import in_batches
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.readers.sliced_files import Described, FileFormat, FileSlice, files_dataset
from osls_dask.lake.storage.listing import DataFile, Paths

IPC = FileFormat("Arrow IPC", ".arrow", module="pyarrow", extra="")
SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
FILE_MAGIC = b"ARROW1"  # a stream has none, and can only be read from its start


class IpcReader:
    """Counts the rows of each file's batches, on the workers if there are many files."""

    def accepts(self, data: object) -> bool:
        return isinstance(data, Paths) and any(file.location.path.lower().endswith(SUFFIXES) for file in data.files)

    def open(self, data: Paths, request: Request) -> Dataset:
        files = _without_side_files(data.files)
        return files_dataset(request.role, files, IPC.describe_each(files, _describe, request))


@dataclass(frozen=True)
class IpcPiece(FileSlice):
    """Some consecutive rows of a file, or all of a stream."""

    value_seconds = 2e-9

    schema: pa.Schema = field(repr=False, compare=False)
    bounds: Sequence[int] = field(repr=False, compare=False)  # the rows before each batch of a file

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        places = Places.find(self.schema, features, others, self.partition_values)
        fields = sorted(map(self.schema.get_field_index, places.columns)) or [0]
        yield from map(places.arrays, self.location.resuming(lambda: in_batches(self._tables(fields), batch_rows)))

    def _tables(self, fields: list[int]) -> Iterator[pa.Table]:
        first = bisect_right(self.bounds, self.start) - 1
        skipped = self.start - self.bounds[first]
        left = self.rows
        with IPC.opened(self.file) as stream:
            for batch in _batches(stream, fields, first):
                table = pa.table(batch).slice(skipped, left)
                yield table
                skipped = 0
                if not (left := left - len(table)):
                    return


def _without_side_files(files: Sequence[DataFile]) -> list[DataFile]:
    """Beside its state.json, the datasets library keeps other JSON, and the same rows again as caches."""
    parts = [posixpath.split(file.location.path) for file in files]
    saved = {folder for folder, name in parts if name == "state.json"}
    return [
        file
        for file, (folder, name) in zip(files, parts, strict=True)
        if not (name.endswith(".json") or (folder in saved and name.startswith("cache-")))
    ]


def _describe(file: DataFile) -> Described:
    def read(stream: BinaryIO) -> Described:
        is_file = _is_file(stream)
        schema = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream).schema
        sizes = [len(batch) for batch in _batches(stream, [0], 0)]
        bounds = list(accumulate(sizes, initial=0)) if is_file else [0]
        piece_rows = max(PIECE_ROWS, *sizes, 1) if is_file else max(sum(sizes), 1)
        return Described(sum(sizes), piece_rows, schema, partial(IpcPiece, schema=schema, bounds=bounds))

    return IPC.read(file, read)


def _batches(stream: BinaryIO, fields: list[int], first: int) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    if _is_file(stream):
        reader = pa.ipc.open_file(stream, options=options)
        batches = map(reader.get_batch, range(first, reader.num_record_batches))
    else:
        batches = pa.ipc.open_stream(stream, options=options)
    for batch in batches:
        batch.validate(full=True)  # the compiled steps trust its offsets
        yield batch


def _is_file(stream: BinaryIO) -> bool:
    stream.seek(0)
    magic = stream.read(len(FILE_MAGIC))
    stream.seek(0)
    return magic == FILE_MAGIC
