"""A key's sampled rows themselves. A job may keep them until the key is solved, and no file ever holds them."""

from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.summaries.counting import effective_rows


class Sample(NamedTuple):
    """Standardised rows, and what each stands for."""

    rows: np.ndarray  # (n, d) float32
    parts: np.ndarray  # (n,): of the key's rows, or of their weight. They sum to 1

    @property
    def effective_rows(self) -> float:
        return effective_rows(self.parts)

    def thinned(self, most: int) -> Self:
        """Keep at most so many rows, at even steps through the parts. To do so twice changes nothing."""
        if len(self.parts) <= most:
            return self
        chosen, times = np.unique(self._at_even_steps(most), return_counts=True)
        return type(self)(self.rows[chosen], times / most)

    def evenly(self, most: int) -> np.ndarray:
        """Give at most so many rows of equal weight, in random order. A heavy row may come several times."""
        chosen = self._at_even_steps(min(most, max(len(self.parts), round(1 / np.median(self.parts)))))
        return self.rows[np.random.default_rng(0).permutation(chosen)]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The same rows in random order, so that the first few are a fair sample too."""
        order = rng.permutation(len(self.parts))
        return type(self)(self.rows[order], self.parts[order])

    def first(self, count: int) -> Self:
        """At most that many rows, which then stand for the whole."""
        parts = self.parts[:count]
        return type(self)(self.rows[:count], parts / parts.sum())

    def _at_even_steps(self, count: int) -> np.ndarray:
        return np.searchsorted(np.cumsum(self.parts), (np.arange(count) + 0.5) / count)
