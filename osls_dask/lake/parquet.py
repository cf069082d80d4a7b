"""Parquet files: their footers, and their row groups streamed in bounded memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.lake.listing import DataFile, partition_keys
from osls_dask.lake.location import Location
from osls_dask.lake.piece import PIECE_ROWS, Piece

PRE_BUFFER_BYTES = 128 << 20
TEXT = (pa.string(), pa.large_string())


@contextmanager
def _reading(location: Location) -> Iterator[pa.NativeFile]:
    try:
        with location.open() as stream:
            yield stream
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot open {location}: {error}. Every worker needs to read it at this path.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        if isinstance(error, OSError) and (location.store or error.errno):
            raise  # the network or the disk, not the file
        raise InputError(
            f"{location} is damaged or is not Parquet ({str(error).strip()}). "
            "Write it again as Parquet, or leave it out with a glob such as '*.parquet'."
        ) from None


@dataclass(frozen=True)
class ParquetPiece(Piece):
    location: Location
    row_groups: range

    @property
    def origin(self) -> str:
        return str(self.location)

    def partition(self, key: str) -> str | None:
        return partition_keys(self.location.path)[key]

    def _record_batches(self, names: list[str], label: str | None, size: int) -> Iterator[pa.RecordBatch]:
        with _reading(self.location) as stream:
            file = pq.ParquetFile(stream)
            labels = [field for field in file.schema_arrow if field.name == label]  # none for a partition key
            names = [*names, *(field.name for field in labels)]
            stored = sum(file.metadata.row_group(group).total_byte_size for group in self.row_groups)
            file = pq.ParquetFile(
                stream,
                metadata=file.metadata,
                read_dictionary=[field.name for field in labels if field.type in TEXT],
                # By default pyarrow holds whole row groups. An object store is worth that when they are small.
                pre_buffer=bool(self.location.store) and stored < PRE_BUFFER_BYTES,
                buffer_size=1 << 20 if self.location.store and len(names) <= 64 else 1 << 14,  # pages bypass it
                page_checksum_verification=True,
            )
            rows = 0
            for batch in file.iter_batches(size, self.row_groups, names, use_threads=False):
                rows += batch.num_rows
                yield batch
        if rows != self.rows:
            raise InputError(f"{self.location} changed during the run, or is damaged. Run again when it is complete.")


class Footers(NamedTuple):
    pieces: list[ParquetPiece]
    schemas: list[tuple[DataFile, pa.Schema]]  # the first file of each layout that has rows


def read_footers(files: Sequence[DataFile]) -> Footers:
    pieces: list[ParquetPiece] = []
    layouts: dict[object, tuple[DataFile, pa.Schema]] = {}
    for file in files:
        with _reading(file.location) as stream:
            parquet = pq.ParquetFile(stream)
            schema, metadata = parquet.schema_arrow, parquet.metadata
            sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if sum(sizes):
            layout = (tuple(schema.names), tuple(schema.types), tuple(partition_keys(file.location.path)))
            layouts.setdefault(layout, (file, schema))
        first_group = first_row = rows = 0
        for end, size in enumerate(sizes, 1):
            rows += size
            if rows and (rows >= PIECE_ROWS or end == len(sizes)):
                pieces.append(ParquetPiece(file.name, first_row, rows, file.location, range(first_group, end)))
                first_group, first_row, rows = end, first_row + rows, 0
    return Footers(pieces, list(layouts.values()))
