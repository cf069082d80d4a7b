"""The pilot sample of a source, which fixes the encoding and the feature map, and the rows that are set aside.

The sample depends on the files and the seed alone.

Rows that train the feature map are *set aside*: the summaries leave them out. Where the data keeps its order, row
numbers identify these rows. Elsewhere they are found by a *mark*: a hash of the row's values and class.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from osls_dask.execution.executor import Executor
from osls_dask.lake.batch import Key, Wanted
from osls_dask.lake.encoding.column import Column, count_inputs
from osls_dask.lake.piece import Piece
from osls_dask.options import KernelOptions
from osls_dask.passes.row_counts import RowCounts
from osls_dask.passes.sample import DrawnRows, Sampler, draw_sample, stable_hash

CLASS_ROWS = 4000  # the most rows of one class; fewer if either total below would be exceeded
TOTAL_ROWS = 60_000
TOTAL_VALUES = 6_000_000
LEAST_CLASS_ROWS = 25  # enough that the chance of drawing none is nil
# The pieces that are read for each class.
LEAST_PIECES = 4
MOST_PIECES = 256
WHOLE_ROWS = 1_000_000  # a source this small is read whole, so that how it is cut into files makes no difference
SET_ASIDE = 0.2  # the largest fraction of a class that is set aside
LEAST_TO_SET_ASIDE = 50  # a class with fewer rows sets none aside
SURE_ERRORS = 5  # standard errors by which the pilot's fraction of dropped rows must exceed max_missing


def draw_pilot(
    executor: Executor,
    row_counts: RowCounts,
    columns: tuple[Column, ...],
    options: KernelOptions,
    set_aside: bool = False,
) -> DrawnRows:
    """Draw about as many rows of each key. With `set_aside`, the subsample is the rows to keep out of the summaries."""
    total_rows = min(TOTAL_ROWS, TOTAL_VALUES // count_inputs(columns))
    quota = int(np.clip(total_rows // len(row_counts.keys), LEAST_CLASS_ROWS, CLASS_ROWS))
    chosen = _choose_pieces(row_counts, quota, options.seed)
    rates = quota / row_counts.masses[chosen].sum(axis=0)
    can_spare = row_counts.totals >= LEAST_TO_SET_ASIDE
    lower_rates = None
    if set_aside and can_spare.sum() > 1:
        lower_rates = np.minimum(quota / row_counts.counts[chosen].sum(axis=0), SET_ASIDE * can_spare)
    pieces = [row_counts.data.pieces[index] for index in chosen]
    pilot = draw_sample(
        executor, "pilot", row_counts, pieces, columns, Sampler(options.seed, "pilot", rates), lower_rates
    )
    # Whether too many rows are missing is judged later, on all of them. With none left, the job cannot go on.
    if not len(pilot.values):
        pilot.losses.check(row_counts.data.role, columns, options.max_missing)
    return pilot


def surely_loses_too_many(pilot: DrawnRows, row_counts: RowCounts, max_missing: float) -> bool:
    """Whether the pilot already shows that a larger fraction of all the rows than `max_missing` would be dropped.

    Most pieces must show it, since missing values often come a file at a time and the pilot may have met few files.
    """
    keys, row_numbers = np.hstack([[pilot.keys, pilot.row_numbers], pilot.dropped])
    is_dropped = np.arange(len(keys)) >= len(pilot.keys)
    weights = row_counts.totals[keys] / np.bincount(keys)[keys]  # the rows that each stands for
    part = weights @ is_dropped / weights.sum()
    error = np.linalg.norm(weights * (is_dropped - part)) / weights.sum()
    _, pieces = np.unique(row_counts.data.pieces_of(row_numbers), return_inverse=True)
    piece_parts = np.bincount(pieces, weights * is_dropped) / np.bincount(pieces, weights)
    return bool(min(part - SURE_ERRORS * error, np.quantile(piece_parts, 0.25, method="lower")) > max_missing)


def _choose_pieces(row_counts: RowCounts, quota: int, seed: int) -> np.ndarray:
    """Choose the pieces to read: for each class, pieces in a seeded random order until the class has its quota."""
    pieces = row_counts.data.pieces
    if len(pieces) <= MOST_PIECES and row_counts.totals.sum() <= WHOLE_ROWS:
        return np.arange(len(pieces))
    order = np.argsort([stable_hash(seed, "pilot", piece.first_row) for piece in pieces])
    by_class = row_counts.counts.T.tocsr()
    chosen = np.zeros(len(pieces), bool)
    for number in range(len(row_counts.keys)):
        counts = by_class[[number]].toarray()[0]
        holders = order[counts[order] > 0][:MOST_PIECES]
        needed = int(np.searchsorted(np.cumsum(counts[holders]), quota)) + 1
        chosen[holders[: max(needed, LEAST_PIECES)]] = True
    return np.flatnonzero(chosen)


class RowsToSetAside(NamedTuple):
    """The rows to leave out of some pieces, as many as the pilot set aside from those pieces."""

    row_numbers: np.ndarray  # sorted
    guessed: int  # how many are guesses: the old position of a row that was not found again


@dataclass(frozen=True, eq=False)
class SetAside:
    """What identifies the rows that were set aside."""

    row_numbers: np.ndarray  # (n,), sorted: where the pilot found them
    marks: np.ndarray | None  # (n,); None if the data keeps its order
    number_of_class: Mapping[Key, int]

    @classmethod
    def from_pilot(cls, pilot: DrawnRows, row_counts: RowCounts) -> Self | None:
        """Set the pilot's subsample aside. Returns None if that is empty."""
        chosen = pilot.in_subsample
        if not chosen.any():
            return None
        marks = None if row_counts.data.keeps_order else _marks(pilot.values[chosen], pilot.keys[chosen])
        return cls(pilot.row_numbers[chosen], marks, row_counts.number_of_key)

    def find(self, pieces: Sequence[Piece], wanted: Wanted) -> RowsToSetAside:
        """Find where the rows are now, within these pieces."""
        parts = [self._find_in(piece, wanted) for piece in pieces]
        return RowsToSetAside(np.concatenate([part.row_numbers for part in parts]), sum(part.guessed for part in parts))

    def _find_in(self, piece: Piece, wanted: Wanted) -> RowsToSetAside:
        own = slice(*np.searchsorted(self.row_numbers, [piece.first_row, piece.first_row + piece.rows]))
        old_places = self.row_numbers[own] - piece.first_row
        if self.marks is None or not len(old_places):
            return RowsToSetAside(self.row_numbers[own], 0)
        marks = self._marks_of(piece, wanted)
        if np.array_equal(marks[old_places], self.marks[own]):  # they have not moved
            return RowsToSetAside(self.row_numbers[own], 0)
        places = _first_matches(marks, self.marks[own])
        # Set-aside rows that moved to other pieces are replaced by ones that moved here. The count stays the same, or
        # else every piece would leave out its copies of a repeated row.
        arrivals = np.setdiff1d(_first_matches(marks, self.marks), places)
        places = np.append(places, arrivals[: len(old_places) - len(places)])
        # The rest may have changed their values and kept their places.
        guesses = np.setdiff1d(old_places, places)[: len(old_places) - len(places)]
        return RowsToSetAside(piece.first_row + np.sort(np.append(places, guesses)), len(guesses))

    def _marks_of(self, piece: Piece, wanted: Wanted) -> np.ndarray:
        by_batch = []
        for batch in piece.read(wanted):
            by_batch.append(_marks(batch.decoded(slice(None)), batch.key_numbers(self.number_of_class)))
        return np.concatenate(by_batch)


def _marks(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    from pandas import DataFrame, util

    # In float32, so that a float64 column that is summed in another order each time still gives the same marks.
    with np.errstate(over="ignore"):
        rows = np.column_stack([values, classes]).astype(np.float32)
    return util.hash_pandas_object(DataFrame(rows), index=False).to_numpy()


def _first_matches(marks: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """The index of a row for each sought mark that is there. A mark that is sought twice gets two rows at most."""
    order = np.argsort(marks, kind="stable")
    ordered = marks[order]
    sought = np.sort(sought)
    repeats = np.arange(len(sought)) - np.searchsorted(sought, sought)
    places = np.searchsorted(ordered, sought) + repeats
    is_there = places < np.searchsorted(ordered, sought, side="right")
    return order[places[is_there]]
