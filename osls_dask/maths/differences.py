"""Test whether shares differ between two conditions, each of which has several groups as replicates.

The variance between the groups already includes each group's own estimation error. So that error is only a lower bound
on the variance, and only the errors that groups share are added.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.estimate import normal_quantile

LEAST_REPLICATES = 2  # per condition; a variance needs at least two
LEAST_PAIRED = 0.5  # the fraction of the replicates that must occur in both conditions for a paired test
ALIKE = 2.0  # standard errors of correlation needed for pairing, since equal names may be a coincidence
ROUNDING = 1e-12  # smaller differences and errors count as 0


class Replicates(NamedTuple):
    """The n groups of a condition, with k shares each."""

    shares: np.ndarray  # (n, k)
    errors: np.ndarray  # (n, k): each estimate's own standard error
    is_disputed: np.ndarray  # (n,): whether drift and new rows could not be told apart in the group

    @classmethod
    def from_figures(cls, figures: np.ndarray, is_disputed: np.ndarray, confidence: float) -> Self:
        """Take (n, k, 3) shares with the ends of their intervals."""
        margins = figures[..., 1:] - figures[..., :1]
        errors = np.sqrt(np.mean(margins**2, axis=-1)) / normal_quantile(confidence)
        return cls(figures[..., 0], errors, is_disputed)

    def take(self, groups: list[int]) -> "Replicates":
        """Select groups by index."""
        return Replicates(self.shares[groups], self.errors[groups], self.is_disputed[groups])

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def own_variance(self) -> np.ndarray:
        return np.asarray(np.mean(self.errors**2, axis=0))

    @property
    def means(self) -> np.ndarray:
        return np.asarray(self.shares.mean(axis=0))

    @property
    def between_variance(self) -> np.ndarray:
        """The variance between the groups' estimates."""
        return np.asarray(self.shares.var(axis=0, ddof=1))

    @property
    def precision(self) -> np.ndarray:
        """The inverse variance of the mean share's log odds."""
        variance = np.maximum(self.between_variance, self.own_variance) + ROUNDING**2
        return np.asarray(self.size * _max_variance(self.means) ** 2 / variance)

    def variance_at(self, means: np.ndarray) -> np.ndarray:
        """The variance of one group's shares, if the true mean shares were `means`.

        The observed variance is scaled by the ratio of p (1 − p) at `means` to p (1 − p) at the observed means. An
        upward scaling grows to the square of that ratio as the standard deviation approaches the mean, since a few
        large groups then dominate both. The result is at least the groups' own estimation variance.
        """
        resolution = np.sqrt(self.own_variance)  # a mean below this is estimation noise, which does not scale
        growth = np.maximum(_max_variance(means), resolution) / np.maximum(_max_variance(self.means), resolution)
        squared_variation = np.minimum(self.between_variance / _max_variance(self.means) ** 2, 1)
        growth *= np.maximum(growth, 1) ** squared_variation
        return np.asarray(np.maximum(growth * self.between_variance, self.own_variance) + ROUNDING**2)

    @property
    def disputed_error(self) -> np.ndarray:
        """The error of the mean if every disputed group is misread in the same way."""
        return np.asarray(self.is_disputed @ self.errors / self.size)


class Differences(NamedTuple):
    """Each array is (k,). A p-value is under 1 − confidence exactly when its interval excludes 0."""

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray


def are_paired(baseline: Replicates, other: Replicates, n_replicates: int) -> bool:
    """Whether enough of all `n_replicates` are in these pairs, and are correlated enough, for a paired test."""
    if baseline.size < max(LEAST_REPLICATES, LEAST_PAIRED * n_replicates):
        return False
    floor = baseline.own_variance + other.own_variance + ROUNDING**2
    of_sums = np.maximum((other.shares + baseline.shares).var(axis=0, ddof=1), floor)
    of_changes = np.maximum((other.shares - baseline.shares).var(axis=0, ddof=1), floor)
    # Between unrelated groups, each ratio follows an F distribution, whose logarithm has this variance.
    by_chance = 2 * special.polygamma(1, (baseline.size - 1) / 2)
    log_ratios = np.log(of_sums / of_changes)
    return bool(abs(log_ratios.sum()) > ALIKE * np.sqrt(by_chance * np.count_nonzero(log_ratios)))


def find_differences(
    baseline: Replicates, other: Replicates, *, paired: bool, n_classes: int, n_tests: int, confidence: float
) -> Differences:
    """Test each mean share by Student's t, with Bonferroni's adjustment. The classes' shares come first."""
    before = baseline.means
    after = other.means
    difference = np.where(np.abs(after - before) > ROUNDING, after - before, 0)
    if min(baseline.size, other.size) < LEAST_REPLICATES:
        return Differences(difference, *np.full((3, len(difference)), np.nan))
    variance, freedom = _of_pairs(baseline, other) if paired else _of_two_samples(baseline, other)
    # The source's sampling error is common to all groups and linear in the shares, so it cancels where the two
    # conditions have equal shares.
    changed = np.sum(difference[:n_classes] ** 2) / (np.sum(np.maximum(before, after)[:n_classes] ** 2) + ROUNDING)
    of_source = changed * np.minimum(baseline.own_variance, other.own_variance)
    # Drift that comes with one condition misleads all of its groups alike.
    of_dispute = (other.disputed_error - baseline.disputed_error) ** 2
    error = np.sqrt(variance + of_source + of_dispute)
    margin = np.where(error > 2 * ROUNDING, -special.stdtrit(freedom, (1 - confidence) / (2 * n_tests)) * error, 0)
    p_value = np.minimum(2 * n_tests * special.stdtr(freedom, -np.abs(difference) / error), 1)
    return Differences(difference, np.maximum(difference - margin, -1), np.minimum(difference + margin, 1), p_value)


def _max_variance(means: np.ndarray) -> np.ndarray:
    """p (1 − p), the largest variance of a share with mean p."""
    return np.asarray(np.abs(means * (1 - means)) + ROUNDING)


def _of_pairs(baseline: Replicates, other: Replicates) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the mean change, and its degrees of freedom."""
    between_variance = (other.shares - baseline.shares).var(axis=0, ddof=1)
    variance = np.maximum(between_variance, baseline.own_variance + other.own_variance) + ROUNDING**2
    return variance / baseline.size, np.full(len(variance), baseline.size - 1)


def _of_two_samples(baseline: Replicates, other: Replicates) -> tuple[np.ndarray, np.ndarray]:
    """Welch's variance and degrees of freedom, made more cautious where the sides differ in size.

    A small sample of a skewed share often clusters below its mean, and Welch's test then underestimates the variance.
    """
    sizes = np.array([[baseline.size], [other.size]])
    # Estimate the common mean under the null hypothesis, weighting each side by its precision.
    means = np.average([baseline.means, other.means], axis=0, weights=[baseline.precision, other.precision])
    variances = np.stack([baseline.variance_at(means), other.variance_at(means)])
    of_means = variances / sizes
    freedom = of_means.sum(axis=0) ** 2 / np.sum(of_means**2 / (sizes - 1), axis=0)
    pooled = np.sum((sizes - 1) * variances, axis=0) / np.sum(sizes - 1)
    return np.maximum(of_means.sum(axis=0), pooled * np.sum(1 / sizes)), np.minimum(freedom, 2 * (sizes.min() - 1))
