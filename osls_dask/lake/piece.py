"""A piece is the least that a task reads: some row groups of one file, or a slice of a table in memory.

Pieces, and the batches within them, depend on the data alone. Tasks only bundle pieces, so no float32 sum ever
depends on the size of a task.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.lake.columns import Column, is_list, to_numbers
from osls_dask.lake.labels import Label, factorise

PIECE_ROWS = 250_000  # smaller row groups are joined up to this size


class Batch(NamedTuple):
    first_row: int  # within the file
    rows: int
    values: list[np.ndarray]  # one entry a column, as `to_numbers` gives it
    codes: np.ndarray  # row i has the label labels[codes[i]]
    labels: list[Label | None]


def batch_rows(columns: Sequence[Column]) -> int:
    """A power of two that makes a batch up to 16 MB of float32, or up to 32 MB when there are many columns to visit."""
    width = max(1, sum(column.width for column in columns))
    return 1 << int(math.log2(min(max(4.2e6 / width, min(8e6 / width, 8192)), 262_144)))


@dataclass(frozen=True)
class Piece(ABC):
    name: str  # with a row's number, it fixes whether the row is sampled
    first_row: int
    rows: int

    @property
    @abstractmethod
    def origin(self) -> str:
        """What a message calls the file or table."""

    @abstractmethod
    def _record_batches(self, names: list[str], label: str | None, size: int) -> Iterator[pa.RecordBatch]:
        """The named columns, and the label if it is a column."""

    def partition(self, key: str) -> str | None:
        """The value of a hive partition key."""
        return None

    def read(self, columns: Sequence[Column], label: str | None = None) -> Iterator[Batch]:
        """Stream the piece. With no label asked for, every row's label is None."""
        first_row, size = self.first_row, batch_rows(columns)
        zeros = np.zeros(size, np.int64)
        for batch in self._record_batches([column.name for column in columns], label, size):
            if not batch.num_rows:
                continue
            values = [to_numbers(batch.column(column.name), column, self.origin) for column in columns]
            if label is not None and batch.schema.get_field_index(label) >= 0:
                codes, labels = factorise(batch.column(label), label, self.origin)
            else:
                codes, labels = zeros[: batch.num_rows], [None if label is None else self.partition(label)]
            yield Batch(first_row, batch.num_rows, values, codes, labels)
            first_row += batch.num_rows

    def list_length(self, name: str) -> int | None:
        """The length of the first list in a column that is not null or empty."""
        for batch in self._record_batches([name], None, 256):
            if is_list(batch.column(name).type):
                for entry in batch.column(name):
                    if entry.is_valid and len(entry):
                        return len(entry)
        return None


@dataclass(frozen=True)
class TablePiece(Piece):
    table: pa.Table
    role: str

    @property
    def origin(self) -> str:
        return f"the {self.role} table"

    def _record_batches(self, names: list[str], label: str | None, size: int) -> Iterator[pa.RecordBatch]:
        table = self.table.select(names if label is None else [*names, label])
        for start in range(0, self.rows, size):
            yield from table.slice(start, size).combine_chunks().to_batches()

    def __reduce__(self) -> tuple[object, ...]:
        # A pickled slice would carry the whole table's buffers; a copy carries its own rows only.
        return TablePiece, (self.name, self.first_row, self.rows, self.table.take(np.arange(self.rows)), self.role)
