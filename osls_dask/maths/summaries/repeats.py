"""Which sampled rows are copies of one *draw*, and which of the samples A and B each draw belongs to.

Cross-fitting needs the noise of sample A to be independent of the other rows, so copies must stay together, and count
as one weighted row. But equal rows may be separate draws: discrete columns coincide by chance, and a default value can
fill a large part of a table. Those must be divided between the samples like any other rows.
"""

from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.sample import scramble

# Equal rows count as separate draws if, with independent columns, at least this many of the distinct rows would be
# expected to have their value.
CHANCE = 0.05
# So do the rows of a default value: one that is over HEAP times as frequent as the HEAP-th most frequent value.
HEAP = 10
SEVERAL = 4  # with more different counts than this, a common divisor of them shows that the whole table was repeated
ECHOES = 128  # the earlier inputs that each input is compared with, to find redundant ones
CELLS = 2**13  # hash cells per standardised unit: wide enough that different rounding seldom changes a row's cell


class Draws(NamedTuple):
    """The k draws behind n rows. Neither they nor their order depend on the order of the rows."""

    numbers: np.ndarray  # (n,): the draw of each row
    firsts: np.ndarray  # (k,): the first row of each draw
    halves: np.ndarray  # (k,): 0 for sample A and 1 for sample B

    @property
    def copied_part(self) -> float:
        """The fraction of the rows that have a copy."""
        return float((np.bincount(self.numbers)[self.numbers] > 1).mean())


class Repeats(NamedTuple):
    """The effect of copies on all of a key's rows, estimated from its sample."""

    design_effect: float  # the factor by which copies raise the variance of the key's mean
    reach: float  # the rows that are sampled or are copies of sampled ones, for each sampled row


def find_draws(rows: np.ndarray, seed: int) -> Draws:
    """Group (d, n) standardised rows into draws."""
    rng = np.random.default_rng(seed)
    projections = np.zeros(rows.shape[1])
    for line, step in zip(rows, rng.normal(size=len(rows)) / len(rows) ** 0.5, strict=True):
        projections += step * line  # BLAS would round equal rows differently
    ordered = np.sort(projections)
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    counts = np.diff(starts, append=len(ordered))
    order = np.argsort(projections, kind="stable" if counts.max() > 1 else None)  # a stable sort is far slower
    sizes = counts if counts.max() == 1 else _rows_to_a_draw(rows[:, order[starts]], counts)
    is_first = _places_in_runs(ordered) % np.repeat(sizes, counts) == 0
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(is_first) - 1
    cells = np.floor(ordered[is_first] * CELLS).astype(np.int64)
    hashes = scramble(scramble(cells + rng.integers(2**62)) + _places_in_runs(cells).astype(np.uint64))
    return Draws(numbers, order[is_first], (hashes >> np.uint64(63)).astype(int))


def distinct_rows(rows: np.ndarray, keys: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the draws of (n, d) standardised rows within each of their (n,) keys.

    Returns the index of each draw's first row, shuffled regardless of the input order; and that index for every row.
    """
    firsts = []
    own_firsts = np.empty(len(rows), int)
    for key in np.unique(keys):
        members = np.flatnonzero(keys == key)
        draws = find_draws(np.ascontiguousarray(rows[members].T), seed)
        firsts.append(members[draws.firsts])
        own_firsts[members] = firsts[-1][draws.numbers]
    return np.random.default_rng(seed).permutation(np.concatenate(firsts)), own_firsts


def measure_repeats(draws: Draws, weights: np.ndarray, all_rows: int) -> Repeats | None:
    """Estimate the effect of copies among `all_rows` rows, from a sample with (n,) weights. None if it has no copies.

    At the sampling rate π, a row is sampled with the probability π, and a pair of copies with π².
    """
    sampled_rows = len(draws.numbers)
    if len(draws.firsts) == sampled_rows:
        return None
    inverse_rate = max(all_rows / sampled_rows, 1)
    in_sample = (np.bincount(draws.numbers, weights) ** 2).sum() / (weights**2).sum()
    return Repeats(float(1 + (in_sample - 1) * inverse_rate), 1 + draws.copied_part * (inverse_rate - 1))


def _rows_to_a_draw(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The rows per draw, for each of (d, k) distinct rows with (k,) counts.

    Copies of one draw get their whole count. Rows that coincide by chance, or hold a default value, get the usual
    number of copies. So a table that was doubled has the same draws as before, whatever its columns are.
    """
    expected = np.full(len(counts), float(len(counts)))
    earlier: list[np.ndarray] = []
    for line in distinct:
        _, places, frequencies = np.unique(line, return_inverse=True, return_counts=True)
        open_rows = np.flatnonzero(expected >= CHANCE)
        if not len(open_rows):
            break
        # An input that repeats an earlier one, as a null's flag and its filled value do, must not count twice. It is
        # recognised by its value having the same frequency.
        sharing = frequencies[places[open_rows]]
        is_echo = np.any([one[open_rows] == sharing for one in earlier], axis=0) & (sharing > 1)
        expected[open_rows] *= np.where(is_echo, 1, sharing / len(counts))
        earlier = [*earlier[-ECHOES:], frequencies[places].astype(np.int32)]
    are_copies = expected < CHANCE
    ranked = np.sort(counts[are_copies] if are_copies.any() else [1])[::-1]
    # Separate draws with several different counts have no common divisor.
    usual = max(ranked[len(ranked) // 2], np.gcd.reduce(counts) if len(np.unique(counts)) > SEVERAL else 1)
    return np.where(are_copies & (counts <= HEAP * ranked[:HEAP][-1]), counts, usual)


def _places_in_runs(ordered: np.ndarray) -> np.ndarray:
    """For each of some sorted values, how many equal ones come before it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
