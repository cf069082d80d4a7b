"""What a pass asks of the data, and the batches of rows that it gets.

A row's *key* is what its features are summed under: its class in a source, and its group in a target.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.encoding.categories import CategoryColumn
from osls_dask.lake.encoding.column import Column, count_inputs, count_values
from osls_dask.lake.encoding.groups import Group, GroupValue, meaning_of
from osls_dask.lake.encoding.times import Period

# What gives rows their keys: the label column's name, or the tuple of names in `by`. With no names, the key is ().
Keying = str | tuple[str, ...]
Key = GroupValue | Group

MOST_BATCH_ROWS = 262_144
BATCH_VALUES = 4.2e6  # 16 MB of float32
# Each column has an overhead per batch, so a wide batch may grow to WIDE_BATCH_VALUES to reach WIDE_BATCH_ROWS.
WIDE_BATCH_VALUES = 8e6
WIDE_BATCH_ROWS = 8192
# Wide data is read several batches at a time: READ_ROWS_EACH rows per column, up to the two limits below.
READ_ROWS_EACH = 1024
READ_VALUES = 2.6e7
WIDE_READ_ROWS = 65_536
PLACED_GROWTH = 3  # a batch may grow by this factor when its categories are expanded into inputs


def key_names(keying: Keying) -> tuple[str, ...]:
    """The columns or partition keys that give the rows their keys."""
    return (keying,) if isinstance(keying, str) else keying


def with_period_columns(names: Sequence[str]) -> list[str]:
    """Add the column behind each period, as `at` for day(at). The period's name stays, since a column may have it."""
    return [*names, *(period.column for period in map(Period.parse, names) if period)]


@dataclass(frozen=True)
class Wanted:
    """What a pass reads of each row."""

    columns: tuple[Column, ...] = ()
    keying: Keying = ()
    keep: tuple[str, ...] = ()  # columns or partition keys to carry along as they are
    most_batch_rows: int = MOST_BATCH_ROWS

    @property
    def other_names(self) -> list[str]:
        """The names that are read besides the feature columns'."""
        return list(dict.fromkeys([*with_period_columns(key_names(self.keying)), *self.keep]))

    @property
    def row_cost(self) -> int:
        """A row's cost, in values. A category's inputs cost less than values that must be decoded."""
        return max(count_values(self.columns), count_inputs(self.columns) // PLACED_GROWTH)

    @cached_property
    def batch_rows(self) -> int:
        """The rows in a batch: a power of two, which depends on the columns alone."""
        return self._rows_of(self.row_cost)

    @cached_property
    def read_rows(self) -> int:
        """The rows to read at once, which make a whole number of batches.

        Each read has an overhead for each column's dictionary. So categories, which are narrow until they are encoded,
        and data with many columns are read in larger runs.
        """
        n_values = max(count_values(self.columns), 1)
        for_columns = min(
            READ_ROWS_EACH * len(self.columns), READ_VALUES / n_values, WIDE_READ_ROWS, self.most_batch_rows
        )
        rows = max(self._rows_of(n_values), 1 << int(math.log2(max(for_columns, 1))))
        return rows // self.batch_rows * self.batch_rows

    def _rows_of(self, width: int) -> int:
        width = max(1, width)
        rows = max(BATCH_VALUES / width, min(WIDE_BATCH_VALUES / width, WIDE_BATCH_ROWS))
        return 1 << int(math.log2(min(rows, self.most_batch_rows)))


class Rows(NamedTuple):
    """A few rows that were taken out of their batches."""

    numbers: np.ndarray  # (n,): in the whole data set
    values: np.ndarray  # float64, as they were decoded
    # Either table has no rows if it has no columns.
    level_texts: pa.Table  # a column for each category
    kept: pa.Table

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> Self:
        """Put all of the parts' rows together, in order."""
        try:
            kept = pa.concat_tables([part.kept for part in parts], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"A column in keep (--keep) has different types in different files ({error}). Leave it out."
            ) from None
        numbers = np.concatenate([part.numbers for part in parts])
        level_texts = pa.concat_tables([part.level_texts for part in parts])
        return cls(numbers, np.vstack([part.values for part in parts]), level_texts, kept)

    def among(self, numbers: np.ndarray) -> Self:
        """Keep the rows whose numbers are among these."""
        indices = np.flatnonzero(np.isin(self.numbers, numbers))
        level_texts, kept = (
            table.take(indices) if table.num_columns else table for table in (self.level_texts, self.kept)
        )
        return type(self)(self.numbers[indices], self.values[indices], level_texts, kept)


class Batch(NamedTuple):
    """Consecutive rows of one piece."""

    origin: str  # what a message calls its file or table
    piece_start: int  # the number of its piece's first row
    first_row: int
    values: list[np.ndarray]  # for each feature column, as it was decoded
    categories: dict[CategoryColumn, pa.Array]  # as they were read
    codes: np.ndarray  # (n,): row i has the key keys[codes[i]]
    keys: Sequence[Key]
    kept: dict[str, pa.Array]
    selected: np.ndarray | None  # (n,): whether the row is part of the data; None if all are
    weights: np.ndarray | None  # (n,); None if the data has none

    @property
    def rows(self) -> int:
        return len(self.codes)

    def cut(self, most_rows: int) -> Iterator["Batch"]:
        """Yield views of this batch, of at most `most_rows` rows each."""
        if self.rows <= most_rows:
            yield self
            return
        for start in range(0, self.rows, most_rows):
            yield self.only(slice(start, start + most_rows))._replace(first_row=self.first_row + start)

    def only(self, rows: np.ndarray | slice) -> "Batch":
        """Keep some of the rows. `first_row` then no longer gives their row numbers."""

        def of_arrow(array: pa.Array) -> pa.Array:
            return array[rows] if isinstance(rows, slice) else _take(array, rows)

        return self._replace(
            values=[values[rows] for values in self.values],
            categories={column: of_arrow(array) for column, array in self.categories.items()},
            codes=self.codes[rows],
            kept={name: of_arrow(array) for name, array in self.kept.items()},
            selected=None if self.selected is None else self.selected[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def key_numbers(self, numbers: Mapping[Key, int]) -> np.ndarray:
        """(n,): the number of each row's key. A row that has another key, or is not selected, gets len(numbers).

        `numbers` is keyed by the `meaning_of` each key.
        """
        unwanted = len(numbers)
        table = np.array([numbers.get(meaning_of(key), unwanted) for key in self.keys], np.uint32)
        found = np.full(self.rows, table[0]) if len(table) == 1 else table.take(self.codes)
        if self.selected is not None:  # a mask's branches would be mispredicted
            np.maximum(found, ~self.selected * np.uint32(unwanted), out=found)
        return found

    def indices_of(self, numbers: np.ndarray) -> np.ndarray:
        """Given sorted row numbers of the whole data set, return the indices of those rows that are in this batch."""
        start, stop = np.searchsorted(numbers, [self.first_row, self.first_row + self.rows])
        return numbers[start:stop] - self.first_row

    def decoded(self, indices: np.ndarray | slice) -> np.ndarray:
        """Return some rows' values side by side, in float64."""
        return np.column_stack([values[indices] for values in self.values]).astype(float)

    def level_texts(self, indices: np.ndarray) -> pa.Table:
        """Return the text of some rows' levels, under the name of each category."""
        return pa.table({column.name: column.level_texts(array, indices) for column, array in self.categories.items()})

    def take(self, indices: np.ndarray) -> Rows:
        """Copy some rows out of the batch, with their kept columns."""
        kept = {name: _take(array, indices) for name, array in self.kept.items()}
        return Rows(self.first_row + indices, self.decoded(indices), self.level_texts(indices), pa.table(kept))


def _take(array: pa.Array, indices: np.ndarray) -> pa.Array:
    try:
        taken = array.take(indices)
    except pa.ArrowNotImplementedError:  # it holds views of text, as Polars makes them
        return pa.array([array[index].as_py() for index in indices.tolist()])
    return taken.dictionary_decode() if pa.types.is_dictionary(taken.type) else taken


def add_up_by(codes: np.ndarray, values: np.ndarray | None, size: int) -> np.ndarray:
    """Add up (n,) values, or count the rows, under each code below `size`. Rows with higher codes are left out."""
    if size > 1:
        return np.bincount(codes, values, size)[:size]
    # A target is often one group, and bincount is slowest when each addition waits for the one before.
    is_counted = codes == 0
    if values is None:
        return np.array([np.count_nonzero(is_counted)])
    return np.array([(values if is_counted.all() else values * is_counted).sum(dtype=float)])
