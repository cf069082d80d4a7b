"""What all estimators have in common. Arrays of shares are (c + 1,), with the unknown share last."""

from enum import StrEnum
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special


class Hypothesis(StrEnum):
    """What may have happened to the classes. Each hypothesis has its own estimate."""

    UNCHANGED = "unchanged"  # the classes are unchanged; there may also be new rows
    DRIFTED = "drifted"  # the classes have drifted, and nothing is new
    DRIFTED_AND_NEW = "drifted_and_new"


class Interval(NamedTuple):
    """The lower and the upper end for each share."""

    low: np.ndarray
    high: np.ndarray


class Estimate(NamedTuple):
    """Shares, with the standard deviations of their errors downwards and upwards."""

    shares: np.ndarray
    covariance: np.ndarray  # (c + 1, c + 1): of the sampling error alone
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def unbiased(cls, shares: np.ndarray, covariance: np.ndarray) -> "Estimate":
        """Make an estimate whose only error is sampling error."""
        deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
        return cls(shares, covariance, deviations, deviations)

    def interval(self, confidence: float) -> Interval:
        """The normal interval, cut to the range from 0 to 1."""
        z = normal_quantile(confidence)
        return Interval(np.maximum(self.shares - z * self.below, 0), np.minimum(self.shares + z * self.above, 1))

    def blended(self, other: "Estimate", weight: float) -> "Estimate":
        """Interpolate towards another estimate by `weight`. The errors are interpolated too, as if fully correlated."""
        return Estimate(*(ours + weight * (theirs - ours) for ours, theirs in zip(self, other, strict=True)))

    def widened_to(self, interval: Interval, confidence: float) -> "Estimate":
        """Widen the deviations until the interval at this confidence contains `interval`."""
        z = normal_quantile(confidence)
        below = np.maximum(self.below, (self.shares - interval.low) / z)
        return self._replace(below=below, above=np.maximum(self.above, (interval.high - self.shares) / z))


class Fit(Protocol):
    """What an estimator found in one target. Each estimator is prepared once for a model, and has `fit(target)`."""

    def estimates(self, closed_set: bool) -> dict[Hypothesis, Estimate]:
        """Give the shares under the hypotheses that the estimator answers for."""


def normal_quantile(confidence: float) -> float:
    """The half-width of a standard normal's central interval."""
    return float(special.ndtri((1 + confidence) / 2))
