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

from osls_dask.lake.columns import Column
from osls_dask.lake.labels import Label, factorise
from osls_dask.lake.values import row_lengths, to_numbers

PIECE_ROWS = 250_000  # smaller row groups are joined up to this size


class Batch(NamedTuple):
    first_row: int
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
    first_row: int  # rows are numbered through the whole data set, and a row's number fixes whether it is sampled
    rows: int

    @property
    @abstractmethod
    def origin(self) -> str:
        """What a message calls the file or table."""

    @abstractmethod
    def _arrays(self, names: list[str], label: str | None, size: int) -> Iterator[list[pa.Array]]:
        """Batch by batch, the named columns, and then the label if it is a column."""

    def partition(self, key: str) -> str | None:
        """The value of a hive partition key."""
        return None

    def read(self, columns: Sequence[Column], label: str | None = None) -> Iterator[Batch]:
        """Stream the piece. With no label asked for, every row's label is None."""
        first_row, size = self.first_row, batch_rows(columns)
        zeros = np.zeros(size, np.int64)
        for arrays in self._arrays([column.name for column in columns], label, size):
            rows = len(arrays[0])
            values = [to_numbers(array, column, self.origin) for column, array in zip(columns, arrays, strict=False)]
            if label is not None and len(arrays) > len(columns):
                codes, labels = factorise(arrays[-1], label, self.origin)
            else:
                codes, labels = zeros[:rows], [None if label is None else self.partition(label)]
            yield Batch(first_row, rows, values, codes, labels)
            first_row += rows

    def list_length(self, name: str) -> int | None:
        """The length of the first list in a column that is not null or empty."""
        batches = self._arrays([name], None, 256)
        return next(filter(None, (length for (array,) in batches for length in row_lengths(array).to_pylist())), None)
