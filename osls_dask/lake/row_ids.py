"""A small sample of the ids of the rows that a pass used, by which `merge` detects that two passes share rows.

A row's id is a hash of its file's path and its position in that file. Every pass draws rows in the same pseudo-random
order, so two samples share ids if the passes overlap by more than about one row in SAMPLED. A file may have been
rewritten under its old path, and tables in memory have no path. So each id carries one *bit* of a hash of the row's
values.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.summaries.sample import scramble

SAMPLED = 2048  # rows of a pass
MOST_KEPT = 32 * SAMPLED  # of all the passes in a merged file
ID_BITS = 51  # so that an identity and its bit fit in a float64
MOST_DIFFERING = 0.2  # times the bits that would differ by chance. A file that has grown may have a few corrected rows
RISK = 1e-9  # the probability that different rows agree so well by chance


class Meeting(NamedTuple):
    """The row ids that two samples have in common."""

    shared: int
    are_same_rows: bool  # as far as their bits prove it


class RowIds(NamedTuple):
    """The sampled row ids of one pass."""

    codes: np.ndarray  # sorted int64: twice each identity, plus its bit

    @classmethod
    def of_rows(cls, file_hash: np.uint64, places: np.ndarray, rows: np.ndarray) -> Self:
        """Identify (d, n) standardised float32 rows, which stand at these (n,) places of one file."""
        values = scramble(rows.view(np.uint32).astype(np.uint64) + scramble(np.arange(len(rows)))[:, None])
        bits = scramble(values.sum(axis=0, dtype=np.uint64)) >> np.uint64(63)
        ids = scramble(scramble(places) ^ file_hash) >> np.uint64(64 - ID_BITS)
        return cls(np.sort((ids << np.uint64(1) | bits).astype(np.int64)))

    @classmethod
    def join(cls, parts: Sequence["RowIds"]) -> Self:
        """Put together the parts of one pass."""
        return cls(np.sort(np.concatenate([np.zeros(0, np.int64), *(part.codes for part in parts)])))

    def meet(self, other: "RowIds") -> Meeting:
        """Compare two samples."""
        _, ours, theirs = np.intersect1d(self.codes >> 1, other.codes >> 1, return_indices=True)
        if not len(ours):
            return Meeting(0, False)
        bits = np.stack([self.codes[ours], other.codes[theirs]]) & 1
        differing = int((bits[0] != bits[1]).sum())
        one, two = bits.mean(axis=1)
        by_chance = one * (1 - two) + (1 - one) * two  # the rate of differing bits; under ½ if most rows are equal
        is_few = differing <= MOST_DIFFERING * by_chance * len(ours)
        return Meeting(len(ours), bool(is_few and special.bdtr(differing, len(ours), by_chance) < RISK))


def thinned(samples: Sequence[RowIds]) -> list[RowIds]:
    """Keep the MOST_KEPT smallest ids of some passes, so that a merged file does not grow without end."""
    codes = RowIds.join(samples).codes
    if len(codes) <= MOST_KEPT:
        return list(samples)
    return [RowIds(sample.codes[sample.codes < codes[MOST_KEPT]]) for sample in samples]
