"""A *profile* is POINTS quantiles of each standardised column, (d, POINTS). It shows which columns have changed.

An exact quantile would reveal one row's value. So the sorted values are averaged in disjoint runs of LEAST_ROWS, and
the quantiles are interpolated between those means. Fewer than LEAST_ROWS rows have no profile.
"""

from collections.abc import Sequence

import numpy as np

from osls_dask.maths.summaries.sketch import LEAST_ROWS

POINTS = 32  # quantiles, at evenly spaced levels
LEVELS = (np.arange(POINTS) + 0.5) / POINTS
PROFILE_ROWS = 2000  # the most rows that are sorted
NO_PROFILE = np.zeros((0, POINTS))


def profile_of(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The profile of (d, n) rows, with any (n,) weights."""
    weights = np.ones(rows.shape[1]) if weights is None else weights
    if len(weights) > PROFILE_ROWS:  # systematic sampling by weight; a row's new weight is its number of draws
        steps = (np.arange(PROFILE_ROWS) + 0.5) / PROFILE_ROWS * weights.sum()
        chosen, weights = np.unique(np.searchsorted(np.cumsum(weights), steps), return_counts=True)
        rows = rows[:, chosen]
    if len(weights) < LEAST_ROWS:
        return NO_PROFILE
    starts = np.arange(len(weights) // LEAST_ROWS) * LEAST_ROWS
    order = np.argsort(rows, axis=1)
    sums = np.add.reduceat(np.take_along_axis(rows, order, axis=1), starts, axis=1, dtype=float)
    return _quantiles(sums / np.diff(starts, append=len(weights)), np.add.reduceat(weights[order], starts, axis=1))


def mixed_profile(profiles: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """The profile of a mixture of the profiles, with these weights. Empty profiles are left out."""
    present = [index for index, profile in enumerate(profiles) if len(profile) and weights[index] > 0]
    if not present:
        return NO_PROFILE
    values = np.hstack([profiles[index] for index in present])
    order = np.argsort(values, axis=1)
    return _quantiles(np.take_along_axis(values, order, axis=1), np.repeat(np.asarray(weights)[present], POINTS)[order])


def _quantiles(ordered: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Interpolate between each column's sorted values, which have these masses. Both are (d, any)."""
    levels = (np.cumsum(masses, axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
    columns = [np.interp(LEVELS, *column) for column in zip(levels, ordered, strict=True)]
    return np.array(columns).reshape(-1, POINTS)
