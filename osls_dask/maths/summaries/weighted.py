"""The summary of weighted rows, from the sums and the samples of one pass.

A row of weight w is sampled with a probability π in proportion to w, up to 1. It then *stands for* the weight w/π.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.summaries.key_summary import KeySummary, Weighted
from osls_dask.maths.summaries.moments import Moments
from osls_dask.maths.summaries.repeats import Repeats
from osls_dask.maths.summaries.sketch import Sketch

LEAST_LEFT = 1e-3  # the least fraction of the weight outside a sample. With less, float32's rounding would show


class WeightedSums(NamedTuple):
    """Sums over one key's rows, where w is a row's weight."""

    rows: int
    mass: float  # Σ w
    squares: float  # Σ w²
    total: np.ndarray  # (D,): Σ w φ
    # Σ w and Σ w φ over sample B, less the same over sample A.
    mass_swing: float
    swing: np.ndarray
    are_own: bool = True  # if not, the rows have no weights, and only their copies make them count unevenly

    def with_repeats(self, repeats: Repeats) -> Self:
        """Count the copies of a row as one row of their weight, and the copies of a sampled row as sampled."""
        return self._replace(
            squares=self.squares * repeats.design_effect,
            mass_swing=self.mass_swing * repeats.reach,
            swing=self.swing * repeats.reach,
        )


def summarize_weighted(sums: WeightedSums, samples: tuple[Moments, Moments], sketch: Sketch | None) -> KeySummary:
    """Build a key's summary. The samples' masses, and those of their `noise`, are rescaled to match the sums."""
    count = max(sums.mass**2 / sums.squares, 1)
    mean = sums.total / sums.mass
    held_out = np.stack([_mean_outside(sums, 1), _mean_outside(sums, -1)]) * count
    sampled_mass = sum(sample.weight for sample in samples)
    sampled_squares = sum(sample.noise.weight for sample in samples if sample.noise)

    def standing_for_all(sample: Moments) -> Moments:
        if not sample.count:
            return sample
        noise = sample.noise and replace(sample.noise, mass=sample.noise.weight / sampled_squares * sums.squares)
        return replace(sample, mass=sample.weight / sampled_mass * sums.mass, noise=noise)

    a, b = map(standing_for_all, samples)
    balance = samples[0].weight / sampled_mass if sampled_mass else 0.5
    sketch = sketch and sketch.standing_for(sums.mass)
    return KeySummary(
        count, count * mean, (a, b), held_out, balance, sketch, Weighted(sums.rows, sums.mass, sums.are_own)
    )


def _mean_outside(sums: WeightedSums, sign: int) -> np.ndarray:
    """The weighted mean without sample A (`sign` 1), or without B (−1).

    A sample is rich in heavy rows, so the mean of the remaining rows would be biased. The other sample, which is drawn
    in the same way, is counted twice to make up for it.
    """
    mass = sums.mass + sign * sums.mass_swing
    if mass < LEAST_LEFT * sums.mass:
        return sums.total / sums.mass
    return (sums.total + sign * sums.swing) / mass
