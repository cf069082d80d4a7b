"""Parquet files, whose row groups are streamed in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.names import stored_name
from osls_dask.lake.identity import FileInput
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.empty import refuse_as_empty
from osls_dask.lake.readers.file_piece import FilePiece
from osls_dask.lake.readers.footers import Footer, read_footers, runs_of
from osls_dask.lake.readers.parquet_files import changed_error, open_parquet, with_footer
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.readers.statistics import row_group_bounds
from osls_dask.lake.selection.bounds import Bounds
from osls_dask.lake.storage.listing import DataFile, Paths, partition_keys
from osls_dask.lake.storage.location import Location

PRE_BUFFER_BYTES = 128 << 20  # remote row groups up to this size are fetched whole
TEXT_TYPES = (pa.string().id, pa.large_string().id)
PLAIN_TEXT_BYTES = 4  # a row, which text takes at least before compression, unless it is stored in a dictionary


class ParquetReader:
    """Reads every file's footer, and passes over the row groups that `where` rules out."""

    def accepts(self, data: object) -> bool:
        return isinstance(data, Paths)

    def open(self, data: Paths, request: Request) -> Dataset:
        files = data.files
        where = request.selection.where
        footers = read_footers(files, request.run_tasks, partial(_bounds, where.names if where else ()))
        pieces = []
        first_row = 0
        for file, runs in zip(files, runs_of(footers, where), strict=True):
            for run in runs:
                pieces.append(ParquetPiece(first_row, run.rows, file, run.row_groups, run.rows_before))
                first_row += run.rows
        schemas, keys = _layouts(files, footers)
        if not pieces:
            refuse_as_empty(request, schemas, keys)
        inputs = [FileInput(str(file.location), file.size, file.modified_ns) for file in files]
        return Dataset(request.role, pieces, schemas, keys, inputs, files)


@dataclass(frozen=True)
class ParquetPiece(FilePiece):
    """Some consecutive row groups of one file."""

    int96_unit: ClassVar[str] = "ns"  # of the timestamps that Spark and Impala write

    file: DataFile
    row_groups: range
    rows_before: int  # in its file

    @property
    def location(self) -> Location:
        return self.file.location

    @property
    def place_in_file(self) -> int:
        return self.rows_before

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        return self.file.location.resuming(lambda: self._read_once(features, others, batch_rows))

    def _read_once(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        rows = 0
        with open_parquet(self.file) as stream:
            footer = with_footer(self.file, stream)
            schema = footer.schema_arrow
            if self.row_groups.stop > footer.num_row_groups:
                raise changed_error(self.file.location)
            try:
                places, take_arrays = self._find(schema, features, others)
            except KeyError:
                raise changed_error(self.file.location) from None
            names = [".".join(path) for path in places.paths]
            only_features = {path[0] for path in places.features if path not in places.others.values()}
            texts = {name for name, kind in zip(schema.names, schema.types, strict=True) if kind.id in TEXT_TYPES}
            texts -= self._plain_texts(footer.metadata, texts & only_features)
            parquet = self._for_streaming(stream, footer.metadata, len(names), sorted(texts.intersection(names)))
            for batch in parquet.iter_batches(batch_rows, self.row_groups, names, use_threads=False):
                if batch.num_rows:
                    rows += batch.num_rows
                    yield take_arrays(batch)
        if rows != self.rows:
            raise changed_error(self.file.location)

    def _find(
        self, schema: pa.Schema, features: Sequence[str], others: Sequence[str]
    ) -> tuple[Places, Callable[[pa.RecordBatch], Arrays]]:
        """What to read of a file with this schema, and how to take the arrays out of that."""
        places = Places.find(schema, features, others, self.partition_values)
        return places, places.arrays

    def _plain_texts(self, metadata: pq.FileMetaData, texts: set[str]) -> set[str]:
        """Those that the file mostly stores row by row. Hashing such rows is cheaper than making a dictionary."""
        if not texts:
            return set()
        groups = [metadata.row_group(group) for group in self.row_groups]
        plain = set()
        for index in range(metadata.num_columns):
            name = metadata.schema.column(index).path
            if name in texts:
                stored_bytes = sum(group.column(index).total_uncompressed_size for group in groups)
                if stored_bytes >= PLAIN_TEXT_BYTES * self.rows:
                    plain.add(name)
        return plain

    def _for_streaming(
        self, stream: pa.NativeFile, metadata: pq.FileMetaData, n_columns: int, texts: list[str]
    ) -> pq.ParquetFile:
        is_remote = self.file.location.is_remote
        stored_bytes = sum(metadata.row_group(group).total_byte_size for group in self.row_groups)
        return pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=texts,
            # By default pyarrow holds whole row groups. An object store is worth that when they are small.
            pre_buffer=is_remote and stored_bytes < PRE_BUFFER_BYTES,
            # Each column has a buffer, which whole pages bypass.
            buffer_size=1 << 20 if is_remote and n_columns <= 64 else 1 << 14,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=self.int96_unit,
        )


def _layouts(files: Sequence[DataFile], footers: Sequence[Footer]) -> tuple[dict[str, pa.Schema], dict[str, set[str]]]:
    """The schema and the partition keys of the first file of each layout that has rows."""
    examples: dict[object, tuple[DataFile, pa.Schema]] = {}
    for file, footer in zip(files, footers, strict=True):
        if sum(footer.sizes):
            examples.setdefault((id(footer.schema), *partition_keys(file.location.path)), (file, footer.schema))
    schemas = {str(file.location): schema for file, schema in examples.values()}
    return schemas, {str(file.location): set(partition_keys(file.location.path)) for file, _ in examples.values()}


def _bounds(names: Sequence[str], file: DataFile, parquet: pq.ParquetFile) -> dict[str, Bounds]:
    """What a file's footer and its path say of these names, in each row group."""
    if not names:
        return {}
    keys = partition_keys(file.location.path)
    columns = Places.find(parquet.schema_arrow, (), names, keys).others
    bounds = {}
    for name in names:
        key = stored_name(name, (), keys)
        if name in columns:
            bounds[name] = row_group_bounds(parquet, columns[name])
        elif key in keys:
            bounds[name] = Bounds.exactly(pa.array([keys[key]] * parquet.num_row_groups, pa.string()))
    return bounds
