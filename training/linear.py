"""Linear functions are fitted to standardised statistics, and written down in the statistics' own units."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

TAIL = 0.001  # of each statistic's values lie beyond either end of its range
DIGITS = 4


class Standardised(NamedTuple):
    """Some statistics by name, each cut off at the ends of its range."""

    values: dict[str, np.ndarray]
    ranges: dict[str, list[float]]

    @classmethod
    def collect(cls, statistics: Mapping[str, np.ndarray]) -> Self:
        """Find their ranges."""
        ranges = {
            name: np.quantile(values.astype(float), [TAIL, 1 - TAIL]).round(DIGITS).tolist()
            for name, values in statistics.items()
        }
        return cls({name: values.astype(float).clip(*ranges[name]) for name, values in statistics.items()}, ranges)

    def design(self, names: Sequence[str]) -> np.ndarray:
        """A column of ones, and then each of these statistics with a mean of 0 and a deviation of 1."""
        means, deviations = self._moments(names)
        columns = (np.column_stack([self.values[name] for name in names]) - means) / deviations
        return np.column_stack([np.ones(len(columns)), columns])

    def function(self, names: Sequence[str], weights: np.ndarray) -> dict[str, float]:
        """Name the function that gives `design(names) @ weights`."""
        means, deviations = self._moments(names)
        slopes = (weights[1:] / deviations).round(DIGITS)
        return {
            "intercept": round(float(weights[0] - slopes @ means), DIGITS),
            **dict(zip(names, slopes.tolist(), strict=True)),
        }

    def _moments(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.values[name].mean() for name in names]), np.array(
            [self.values[name].std() or 1 for name in names]
        )
