"""A profile is a few quantiles of each standardised column, (d, POINTS). It names columns; no share depends on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

POINTS = 32  # each stands for as many rows
LEVELS = (np.arange(POINTS) + 0.5) / POINTS
PROFILE_ROWS = 2000
NO_PROFILE = np.zeros((0, POINTS))

STRETCH, SLIDE = 1.4, 3.0  # the least factor, and offset in the column's deviations, that count as another unit
SAME_SHAPE = 0.15  # what a straight line may leave unexplained, of the column's deviation
PLAIN_STRETCH = 8.0  # a factor that counts whatever the shape, since unknown rows may spoil that
MIX_COLUMNS = 64


class Rescaling(NamedTuple):
    """The target's values are about `factor` times the source's, plus `offset`."""

    column: int
    factor: float
    offset: float


def profile_of(rows: np.ndarray) -> np.ndarray:
    """From (d, n) rows."""
    ordered = np.sort(rows[:, :: -(-rows.shape[1] // PROFILE_ROWS)], axis=1)
    return ordered[:, (LEVELS * ordered.shape[1]).astype(int)].astype(float)


def mixed_profile(profiles: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """Of the rows of all of them, in these proportions."""
    parts = [(profile, weight) for profile, weight in zip(profiles, weights, strict=True) if weight > 0]
    values, masses = np.hstack([profile for profile, _ in parts]), np.repeat([weight for _, weight in parts], POINTS)
    order, masses = np.argsort(values, axis=1), masses / masses.sum()
    middles = np.cumsum(masses[order], axis=1) - masses[order] / 2
    ordered = np.take_along_axis(values, order, axis=1)
    return np.array([np.interp(LEVELS, *pair) for pair in zip(middles, ordered, strict=True)]).reshape(-1, POINTS)


def find_rescalings(classes: Sequence[np.ndarray], target: np.ndarray) -> list[Rescaling]:
    """The columns that look like a mixture of the classes in other units."""
    # The outer quantiles are noisy, and are where a few unknown rows would be.
    ours, theirs = (profile[:, 2:-2] for profile in (mixed_profile(classes, _mix(classes, target)), target))
    x, y = ours - ours.mean(axis=1, keepdims=True), theirs - theirs.mean(axis=1, keepdims=True)
    x_size, y_size = x.std(axis=1), y.std(axis=1)
    varying = (x_size > 1e-6) & (y_size > 0)
    x_size, y_size = np.where(varying, x_size, 1), np.where(varying, y_size, 1)
    stretch, slide = np.abs(np.log(y_size / x_size)), np.abs(theirs.mean(axis=1) - ours.mean(axis=1)) / x_size
    same_shape = (x * y).mean(axis=1) / (x_size * y_size) > (1 - SAME_SHAPE**2) ** 0.5
    differs = varying & ((stretch > np.log(STRETCH)) | (slide > SLIDE))
    # The typical step between quantiles is the same when new rows lie far away, though the deviation is not.
    steps = [np.median(np.diff(profile), axis=1) for profile in (theirs, ours)]
    ratios = np.divide(*steps, out=np.ones(len(x)), where=(steps[0] > 0) & (steps[1] > 0))
    plain = np.abs(np.log(ratios)) / np.log(PLAIN_STRETCH)
    # Where most columns differ, new rows are the likelier cause, unless the factor is out of all proportion.
    named = differs & ((same_shape | (plain > 1)) if differs.sum() <= varying.sum() / 2 else plain > 2)
    factors = np.where(same_shape, y_size / x_size, ratios)
    offsets = theirs.mean(axis=1) - factors * ours.mean(axis=1)
    return [Rescaling(j, float(factors[j]), float(offsets[j])) for j in np.flatnonzero(named).tolist()]


def _mix(classes: Sequence[np.ndarray], target: np.ndarray) -> np.ndarray:
    """The shares that match the columns' distributions, without the third of the columns that they match worst."""
    step = -(-len(target) // MIX_COLUMNS)
    points = target[::step, :, None]
    design = np.stack([(profile[::step, None, :] <= points).mean(axis=2) for profile in classes], axis=2)
    goal, kept = (target[::step, None, :] <= points).mean(axis=2), np.arange(len(points))
    for _ in range(2):
        shares = optimize.nnls(design[kept].reshape(-1, len(classes)), goal[kept].ravel(), maxiter=10_000)[0]
        kept = np.argsort(((design @ shares - goal) ** 2).sum(axis=1))[: len(goal) - (len(goal) + 1) // 3]
    return shares + 1e-9
