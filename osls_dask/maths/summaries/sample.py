"""Samples of rows, the hash that draws them, and the effective size and counting error of weighted rows.

A row's *square* is (w / Σ w)², its squared fraction of the weight. The squares of n equal rows add up to 1/n.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np


def scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64 of each of some integers, as uint64."""
    state = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def effective_rows(weights: Sequence[float] | np.ndarray, rows: Sequence[float] | np.ndarray | float = 1) -> float:
    """Kish's effective sample size, (Σ w)² / Σ (w² / n), of sets with total `weights` w and effective `rows` n."""
    parts = np.asarray(weights, float) / np.sum(weights)
    return float(1 / (parts**2 / rows).sum())


def counting_covariance(shares: np.ndarray, squares: np.ndarray, all_squares: float) -> np.ndarray:
    """The (k, k) covariance of the shares of k sets of rows, from the sum of squares of each set and of all rows.

    With n equal rows it is the multinomial's. A share that rests on a few heavy rows has a far larger variance.
    """
    crossed = np.outer(squares, shares)
    return np.diag(squares) - crossed - crossed.T + max(all_squares, squares.sum()) * np.outer(shares, shares)


def rows_behind_share(share: float, squares: float, all_squares: float) -> float:
    """The n at which share (1 − share) / n is the share's variance, but at most the effective size of all rows."""
    if not 0 < share < 1:
        return 1 / all_squares
    variance = squares * (1 - share) ** 2 + (all_squares - squares) * share**2
    return 1 / max(variance / (share * (1 - share)), all_squares)


class Sample(NamedTuple):
    """Standardised rows and their weights."""

    rows: np.ndarray  # (n, d) float32
    parts: np.ndarray  # (n,): the fraction of the key's weight that each row stands for. They sum to 1

    @property
    def effective_rows(self) -> float:
        return effective_rows(self.parts)

    def thinned(self, most: int) -> Self:
        """Keep at most `most` rows, by systematic sampling on the weights. Thinning again changes nothing."""
        if len(self.parts) <= most:
            return self
        chosen, times = np.unique(self._at_even_steps(most), return_counts=True)
        return type(self)(self.rows[chosen], times / most)

    def evenly(self, most: int) -> np.ndarray:
        """Resample to at most `most` rows of equal weight, in random order. A heavy row may come several times."""
        chosen = self._at_even_steps(min(most, max(len(self.parts), round(1 / np.median(self.parts)))))
        return self.rows[np.random.default_rng(0).permutation(chosen)]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The same rows in random order, so that the first few are a fair sample too."""
        order = rng.permutation(len(self.parts))
        return type(self)(self.rows[order], self.parts[order])

    def first(self, count: int) -> Self:
        """The first `count` rows, with their weights scaled to sum to 1."""
        parts = self.parts[:count]
        return type(self)(self.rows[:count], parts / parts.sum())

    def _at_even_steps(self, count: int) -> np.ndarray:
        return np.searchsorted(np.cumsum(self.parts), (np.arange(count) + 0.5) / count)
