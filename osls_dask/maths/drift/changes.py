"""What has changed since the source: the class mix, new rows, shifted classes, or the columns themselves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osls_dask.maths.drift.columns import PLAIN_STRETCH, STRETCH, OddColumn, Rescaling, find_rescalings
from osls_dask.maths.estimate import Interval
from osls_dask.maths.kernel.estimator import KernelSigns
from osls_dask.maths.kernel.problem import Problem

LEAST_UNKNOWN = 0.25  # a change of unit makes at least this share of the target look unknown
MOST_QUIET = 0.05  # a change of unit leaves at most this share in classes that look unchanged
LEAST_MIX_CHANGE = 0.01  # the fraction of the known rows that must have moved to another class
# A shift is reported if it exceeds both this many within-class standard deviations and this many standard errors.
LEAST_SHIFT = 0.15
SHIFT_ERRORS = 4.0


class Changes(NamedTuple):
    """What has changed, in standardised units and with classes and columns by their indices."""

    mix_changed: bool
    something_new: bool
    shifts: np.ndarray | None = None  # (c, d), in units of class_std; 0 if too small to tell; None without drift
    has_only_moved: bool = False  # whether the classes shifted and kept their variance
    rescalings: Sequence[Rescaling] = ()
    odd_columns: Sequence[OddColumn] = ()
    label_codes: Sequence[int] = ()  # label_codes and lone_misfits are sought only if much looks new
    lone_misfits: Sequence[int] = ()


def has_mix_changed(problem: Problem, shares: np.ndarray, sure: Interval) -> bool:
    """Compare the source's mix with the (c + 1,) shares, given an interval that seldom misses."""
    before = problem.source.own_shares
    known = shares[:-1].sum()
    is_outside = (before * (1 - sure.low[-1]) < sure.low[:-1]) | (before * (1 - sure.high[-1]) > sure.high[:-1])
    return bool(is_outside.any() and np.abs(shares[:-1] - before * known).sum() / 2 > LEAST_MIX_CHANGE * known)


def clear_shifts(problem: Problem, shifts: np.ndarray, shares: np.ndarray, rows: float, sure: Interval) -> np.ndarray:
    """Zero the (c, d) shifts that are small or not significant, and those of classes that may be absent."""
    errors = np.sqrt(1 / np.maximum(shares[:-1] * rows, 1) + 1 / problem.source.class_rows)
    least = np.where(sure.low[:-1] > 0, np.maximum(LEAST_SHIFT, SHIFT_ERRORS * errors), np.inf)
    return shifts * (np.abs(shifts) > least[:, None])


def find_rescaled_columns(problem: Problem, kernel: KernelSigns, unknown: float) -> list[Rescaling]:
    """Find the columns in another unit, given the unknown share after drift was allowed for."""
    unaligned = kernel.estimate.shares[-1]
    if unaligned <= LEAST_UNKNOWN or kernel.quiet_share > MOST_QUIET:
        return []
    source = problem.source
    can_move = np.flatnonzero(source.class_std[: len(problem.target.profile)] > 0)  # levels and flags have no unit
    if not len(can_move):
        return []
    profiles = [profile[can_move] for profile in source.distinct_profiles]
    found = find_rescalings(profiles, problem.target.profile[can_move], unaligned)
    found = [one._replace(column=int(can_move[one.column])) for one in found]
    if unknown > LEAST_UNKNOWN:
        return found
    # The rest was allowed for as drift. An offset is no more than that, and nor is a rise to values that the source has
    # often had, as with the prices of a season.
    seen = np.hstack(source.distinct_profiles)
    lower, upper = np.quantile(problem.target.profile, [0.25, 0.75], axis=1)
    is_familiar = (seen.min(axis=1) <= lower) & (upper <= seen.max(axis=1))
    return [one for one in found if one.stretch > (PLAIN_STRETCH if is_familiar[one.column] else STRETCH)]
