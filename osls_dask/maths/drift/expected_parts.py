"""Whether a part of a target's rows, such as those with one level, differs from what the source's classes give."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.estimate import Interval

# A difference is clear if it is this many standard errors, which chance seldom gives even among hundreds of levels,
ERRORS = 4.5
LEAST_ODDS = 1.5  # and if the odds differ by this factor
SHARE_DOUBT = 2.0  # half-widths of their intervals, by which the classes' shares may be off
LEAST_KNOWN = 0.1  # of the target. With less, its mix of classes cannot be told, and may be any


class Expected(NamedTuple):
    """For k kinds of row. Each is (k,)."""

    parts: np.ndarray
    low: np.ndarray  # these two allow for doubt about the shares
    high: np.ndarray
    rows: np.ndarray  # of one sample, whose parts would be as precise

    def sides(self, found: np.ndarray, found_rows: float, least: float | np.ndarray) -> np.ndarray:
        """1 where the (k,) parts of a sample are clearly larger, and by `least` or more; -1 where smaller; else 0."""
        found = np.clip(found, 0, 1)
        nearest = np.clip(np.clip(found, self.low, self.high), 0, 1)
        larger = np.maximum(found, nearest)
        smaller = np.minimum(found, nearest)
        is_large = (larger - smaller >= least) & (larger * (1 - smaller) >= LEAST_ODDS * smaller * (1 - larger))
        pooled = (found * found_rows + nearest * self.rows) / (found_rows + self.rows)
        deviance = 2 * (found_rows * _divergence(found, pooled) + self.rows * _divergence(nearest, pooled))
        return np.sign(found - nearest) * (is_large & (deviance > ERRORS**2))


@dataclass(frozen=True, eq=False)
class Mix:
    """The classes among a target's known rows. Each is (c,)."""

    weights: np.ndarray  # which add up to 1
    doubts: np.ndarray | None  # by which each may be off; None if the mix may be any
    counted: np.ndarray  # the source's rows on which each class's parts rest

    @classmethod
    def of(
        cls, shares: np.ndarray, interval: Interval, source_shares: np.ndarray, counted: np.ndarray, unchanged: float
    ) -> Self:
        """From the (c + 1,) shares. If hardly any row is known, the source's own mix stands in.

        If hardly any is `unchanged`, which is the known share among still classes, the shares are too rough to go by.
        """
        known = shares[:-1].sum()
        if known < LEAST_KNOWN:
            return cls(source_shares, None, counted)
        if unchanged < LEAST_KNOWN:
            return cls(shares[:-1] / known, None, counted)
        half_widths = (interval.high - interval.low)[:-1] / 2
        return cls(shares[:-1] / known, SHARE_DOUBT * half_widths / known, counted)

    def expect(self, class_parts: np.ndarray) -> Expected:
        """Mix the (c, k) parts that the kinds of row have in each class."""
        parts = self.weights @ class_parts
        doubt = np.inf if self.doubts is None else np.sqrt(self.doubts**2 @ (class_parts - parts) ** 2)
        low = np.maximum(parts - doubt, class_parts.min(axis=0))
        high = np.minimum(parts + doubt, class_parts.max(axis=0))
        # A part is less precise than most if it comes from a class of which few rows were counted.
        noise = self.weights**2 / self.counted
        variances = noise @ (class_parts * (1 - class_parts))
        of_one_row = parts * (1 - parts)
        own_noise = np.divide(variances, of_one_row, out=np.zeros_like(parts), where=of_one_row > 0)
        return Expected(parts, low, high, 1 / np.maximum(own_noise, noise.sum()))


def _divergence(part: np.ndarray, other: np.ndarray) -> np.ndarray:
    """That of Kullback and Leibler, between two chances."""
    return special.rel_entr(part, other) + special.rel_entr(1 - part, 1 - other)
