"""Cross-fitting: a weighting matrix M that is built from one sample is applied to every row outside it.

Applied to its own rows, M would be biased by about D/n_i, which reads as an unknown share that is not there. A *fold*
is one of the two ways round: M from sample A, or M from sample B.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.moments import Moments, mixed_covariance, mixed_second_moment
from osls_dask.maths.summaries.symmetric import Symmetric, pack


class KeyFold(NamedTuple):
    """One key (a class, a target or a group) in one fold."""

    fitting: Moments  # builds M
    checking: Moments  # measures M's noise
    mean: np.ndarray  # (D,): what M is applied to
    rows: float  # the number of rows that the mean is over


@dataclass(frozen=True, eq=False)
class SourceFold:
    """The classes, as one fold sees them."""

    classes: Sequence[KeyFold]

    @property
    def fitting(self) -> list[Moments]:
        return [one.fitting for one in self.classes]

    @property
    def checking(self) -> list[Moments]:
        return [one.checking for one in self.classes]

    @cached_property
    def fitting_means(self) -> np.ndarray:
        """V of the sample that builds M, (D, c)."""
        return np.stack([sample.mean for sample in self.fitting], axis=1)

    @cached_property
    def means(self) -> np.ndarray:
        """V of the rows outside that sample, (D, c)."""
        return np.stack([one.mean for one in self.classes], axis=1)

    @property
    def even_covariance(self) -> Symmetric:
        """Σ_α at even shares."""
        return mixed_covariance(self.fitting, self._even_shares)

    @cached_property
    def even_second_moment(self) -> Symmetric:
        """S_even, the classes' uncentred second moment at even shares."""
        return mixed_second_moment(self.fitting, self._even_shares)

    @property
    def _even_shares(self) -> np.ndarray:
        return np.full(len(self.classes), 1 / len(self.classes))


def split(summary: KeySummary, least_rows: int) -> tuple[KeyFold, KeyFold]:
    """The key's two folds. If a sample has too few rows, A and B are pooled, and the key is not cross-fitted."""
    a, b = summary.samples
    if not summary.can_split(least_rows):
        both = a + b
        noise = _about(both.noise, summary.mean, 1) if both.noise else both
        pooled = KeyFold(both, noise, summary.mean, summary.count)
        return pooled, pooled
    outside_a, outside_b = summary.held_out / summary.count
    noise_a, noise_b = noise_samples(summary)
    in_a, in_b = _rows_in_samples(summary)
    return KeyFold(a, noise_b, outside_a, summary.count - in_a), KeyFold(b, noise_a, outside_b, summary.count - in_b)


def noise_samples(summary: KeySummary) -> tuple[Moments, Moments]:
    """For A and for B, moments whose covariance, divided by the key's count, is the covariance of the key's mean.

    A weighted mean has the covariance Σ w² (φ − mean)(φ − mean)ᵀ / (Σ w)². If the heavy rows are unlike the rest, this
    can be many times what the rows' own covariance gives. The two results are scaled to average to the estimate from
    both samples.
    """
    a, b = summary.samples
    if not (a.noise and b.noise):
        return a, b
    part_of_a = a.noise.weight / (a.noise.weight + b.noise.weight)
    return _about(a.noise, summary.mean, 2 * part_of_a), _about(b.noise, summary.mean, 2 * (1 - part_of_a))


def noise_of_means(summaries: Sequence[KeySummary], weights: np.ndarray) -> Symmetric:
    """The sampling covariance of Σ w_i μ_i, which is Σ w_i² Σ_i / n_i."""
    samples = [sample for summary in summaries for sample in noise_samples(summary)]
    parts = np.array([[summary.balance, 1 - summary.balance] for summary in summaries])
    counts = np.array([summary.count for summary in summaries])
    return mixed_covariance(samples, (parts * (weights**2 / counts)[:, None]).ravel())


def _about(sample: Moments, centre: np.ndarray, factor: float) -> Moments:
    offset = sample.mean - centre
    return replace(sample, mean=centre, stored=factor * (sample.covariance + pack(np.outer(offset, offset))))


def _rows_in_samples(summary: KeySummary) -> tuple[float, float]:
    a, b = summary.samples
    if not summary.weighted:
        return a.count, b.count
    return summary.sampled * summary.balance, summary.sampled * (1 - summary.balance)
