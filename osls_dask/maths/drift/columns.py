"""Find columns that can make known rows look new, by comparing quantiles.

A column may be stuck at one value, be in another unit, encode the label, or be the only one that fits no mixture of the
classes. A *profile* is a column's 32 quantiles, and a *heap* is a point mass: many rows with one value.
"""

from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import optimize

from osls_dask.maths.summaries.profiles import LEVELS, mixed_profile

LEAST_HEAP = 0.2  # the least fraction of the target in a heap; 32 quantiles cannot resolve much smaller ones
RARE = 0.25  # a heap is odd if no class has more than this multiple of its fraction at that value
USUAL_CONSTANT = 0.9  # a constant column is odd unless some class has over this fraction of its rows at that value
FAR = 0.5  # a quantile this far outside the classes' range, as a fraction of that range, is odd even with no heap
ROUNDING = 1e-6  # of standardised float32 values

STRETCH, SLIDE = 1.6, 3.0  # the least factor, and offset in the column's deviations, that count as another unit
MATCH, MISMATCH = 0.02, 0.04  # root mean square gaps between two distribution functions
PLAIN_STRETCH = 8.0  # a factor this large counts even if the match is poor, as unknown rows may spoil the match
OTHERS = 1 / 8  # the fraction of the columns that may differ by chance, besides the rescaled ones
MOSTLY = 0.75  # the fraction of the examined columns that must be rescaled for factors under 1 to count
MOST_COLUMNS = 16  # the most columns that are examined for a change of unit
# The factors to try for an asinh-transformed column, as powers of ten: a coarse grid, then a fine one near the best.
COARSE_POWERS = np.linspace(-9, 9, 181)
FINE_POWERS = np.linspace(-0.1, 0.1, 41)
LEAST_VALUES = 4  # distinct quantiles needed; with fewer, some factor would match by coincidence
TIE = 0.005  # gaps that differ by no more than this match equally well
INNER = slice(2, -2)  # the outer quantiles are noisy, and are where a few unknown rows would be

MOST_LEFT_OUT = 100  # the most columns for `find_lone_misfit`; one element of an embedding decides nothing


class OddColumn(NamedTuple):
    """An input, and a standardised value that is oddly frequent in the target or far outside the source's range."""

    column: int
    value: float
    part: float  # of the target's rows
    former_constant: float | None  # the one value that it had in the source, if it had only one


def find_odd_columns(classes: Sequence[np.ndarray], target: np.ndarray) -> list[OddColumn]:
    """Compare the target's (d, 32) profile with each class's. The largest heaps come first."""
    found = []
    for column, (ours, theirs) in enumerate(zip(np.stack(classes, axis=1), target, strict=True)):
        parts = _are_equal(theirs[:, None], theirs).mean(axis=1)
        is_far = np.maximum(ours.min() - theirs, theirs - ours.max()) > FAR * np.ptp(ours)
        if parts.max() < LEAST_HEAP and not is_far.any():
            continue
        usual_parts = _are_equal(ours[:, :, None], theirs).mean(axis=1).max(axis=0)
        is_odd = (parts >= LEAST_HEAP) & (usual_parts <= np.where(parts == 1, USUAL_CONSTANT, RARE * parts))
        if is_odd.any() or is_far.any():
            place = np.lexsort((np.abs(theirs), parts * (is_odd | is_far)))[-1]
            former_constant = None if np.ptp(ours) else float(ours[0, 0])
            found.append(OddColumn(column, float(theirs[place]), float(parts[place]), former_constant))
    return sorted(found, key=lambda odd: -odd.part)


def _are_equal(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.abs(values - others) <= ROUNDING * np.abs(others)


class Rescaling(NamedTuple):
    """The target's values are about `factor` times the source's, plus `offset`."""

    column: int
    factor: float
    offset: float

    @property
    def stretch(self) -> float:
        return max(self.factor, 1 / self.factor)

    @property
    def is_stretch(self) -> bool:
        return self.stretch > STRETCH


def find_rescalings(classes: Sequence[np.ndarray], target: np.ndarray, unknown: float) -> list[Rescaling]:
    """Find the columns whose unit has changed, from profiles. `unknown` is the share found without alignment."""
    by_column = np.stack(classes, axis=1)
    gaps = np.array([_gap(ours, theirs) for ours, theirs in zip(by_column, target, strict=True)])
    suspects = [j for j in np.argsort(-gaps).tolist() if gaps[j] > MISMATCH]
    found = [rescaling for j in suspects[:MOST_COLUMNS] if (rescaling := _examine(j, by_column[j], target[j]))]
    # Scaling by f leaves about 1/f of the rows looking known, and an offset almost none. If many more look known, the
    # cause is new rows and no change of unit.
    found = [one for one in found if unknown > (0.6 * (1 - 1 / one.stretch) if one.stretch > STRETCH else 0.8)]
    if len(suspects) - len(found) <= OTHERS * len(target) and len(found) <= max(len(target) / 2, 1):
        return found
    # Where other columns differ too, drift or new rows are the likelier cause, unless a factor is very large. A batch
    # may fill only a sliver of some columns' range, so a factor under 1 counts only if most columns are rescaled.
    plain = [one for one in found if one.stretch > PLAIN_STRETCH]
    return plain if len(plain) >= MOSTLY * len(suspects[:MOST_COLUMNS]) else [one for one in plain if one.factor > 1]


def find_factor(classes: np.ndarray, divided_by: Callable[[float], np.ndarray], shares: np.ndarray) -> float | None:
    """Find a large change of unit in an asinh-transformed column, where it is not linear in standardised values.

    `classes` are the column's (c, 32) profiles, and `divided_by` gives the target's after its raw values are divided.
    Another mix of classes can pass for another factor, so the (c,) shares settle a tie.
    """
    target = divided_by(1)
    if len(np.unique(target)) < LEAST_VALUES or _gap(classes, target) <= MISMATCH:
        return None
    usual = mixed_profile(list(classes[:, None]), shares)[0]

    def best_of(factors: np.ndarray) -> tuple[float, float]:
        profiles = np.array([divided_by(factor) for factor in factors])
        gaps = np.array([_gap(classes, profile) for profile in profiles])
        distances = np.abs(profiles - usual)[:, INNER].mean(axis=1)
        best = np.where(gaps <= gaps.min() + TIE, distances, np.inf).argmin()
        return float(factors[best]), float(gaps[best])

    rough, _ = best_of(10**COARSE_POWERS)
    factor, gap = best_of(rough * 10**FINE_POWERS)
    return factor if gap < MATCH and max(factor, 1 / factor) > PLAIN_STRETCH else None


def others_match(classes: Sequence[np.ndarray], target: np.ndarray, rescaled: Collection[int]) -> bool:
    """Whether the columns that are not among the rescaled ones are as they were, but for a few."""
    by_column = np.stack(classes, axis=1)
    others = [column for column in range(len(target)) if column not in rescaled]
    differing = sum(_gap(by_column[column], target[column]) > MISMATCH for column in others)
    return differing <= OTHERS * len(target)


def _examine(column: int, classes: np.ndarray, target: np.ndarray) -> Rescaling | None:
    if not np.ptp(classes) or not np.ptp(target[INNER]):  # find_odd_columns reports constant columns
        return None
    even = mixed_profile(list(classes[:, None]), np.ones(len(classes)))[0]
    gap, rescaling = _best_line(column, classes, even, target)
    if gap < MATCH:
        middle = np.median(target)
        slide = abs(middle - (middle - rescaling.offset) / rescaling.factor) / (even.std() or 1.0)
        return rescaling if rescaling.stretch > STRETCH or slide > SLIDE else None
    # The typical step between quantiles hardly depends on unknown rows far away.
    steps = np.median(np.diff(target)), np.median(np.diff(even))
    if min(steps) > 0:
        factor = float(steps[0] / steps[1])
        if (rough := Rescaling(column, factor, np.median(target) - factor * np.median(even))).stretch > PLAIN_STRETCH:
            return rough
    return None


def _best_line(column: int, classes: np.ndarray, even: np.ndarray, target: np.ndarray) -> tuple[float, Rescaling]:
    """Find the linear rescaling that best matches the target's column to a mixture of classes, with its `_gap`."""
    middle, size = target[INNER].mean(), target[INNER].std()
    unit = even[INNER].std() or even.std() or 1.0

    def gap(guess: np.ndarray) -> float:
        return _gap(classes, even.mean() + unit * (guess[0] + np.exp(guess[1]) * (target - middle) / size))

    starts = sorted((np.array([mean, log]) for mean in (0, -0.5, 0.5, -1, 1) for log in (0, -0.3, -0.6, -1)), key=gap)
    searches = ({"initial_simplex": start + 0.15 * np.eye(3, 2), "maxfev": 60} for start in starts[:3])
    best = min(
        (optimize.minimize(gap, np.zeros(2), method="Nelder-Mead", options=o) for o in searches), key=itemgetter("fun")
    )
    factor = float(size / (unit * np.exp(best.x[1])))
    return best.fun, Rescaling(column, factor, float(middle - factor * (even.mean() + unit * best.x[0])))


def distribution_functions(classes: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate one column's CDFs at the target's quantiles: the classes' as (32, c), and the target's own."""
    points = target + 1e-6  # past a value that many rows share, whatever the rounding
    design = np.column_stack([np.interp(points, profile, LEVELS, left=0, right=1) for profile in classes])
    return design, np.interp(points, target, LEVELS, right=1)


def mixture_shares(design: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Find the shares, with a sum of about 1, whose mixture of distribution functions is nearest to the goal."""
    weight = 10 * np.sqrt(len(goal) / len(LEVELS))
    summing = np.vstack([design, np.full(design.shape[1], weight)]), np.append(goal, weight)
    return np.asarray(optimize.nnls(*summing, maxiter=10_000)[0])


def _gap(classes: np.ndarray, target: np.ndarray) -> float:
    """The root mean square distance from the target's CDF to the nearest mixture of the classes', in one column."""
    design, goal = distribution_functions(classes, target)
    return float(np.sqrt(np.mean((design @ mixture_shares(design, goal) - goal) ** 2)))


def find_label_codes(classes: Sequence[np.ndarray]) -> list[int]:
    """Find the columns that have one value in each class, and not the same in all. Each profile is (d, 32)."""
    profiles = np.stack(classes)
    return np.flatnonzero(~np.ptp(profiles, axis=2).any(axis=0) & (np.ptp(profiles[..., 0], axis=0) > 0)).tolist()


def find_lone_misfit(classes: Sequence[np.ndarray], target: np.ndarray) -> list[int]:
    """Find the column, if there is just one, that does not fit the mixture of the classes that all the others fit."""
    if not 1 < len(target) <= MOST_LEFT_OUT:
        return []
    designs, goals = map(np.stack, zip(*map(distribution_functions, np.stack(classes, axis=1), target), strict=True))
    found = []
    for column in range(len(target)):
        others = np.arange(len(target)) != column
        shares = mixture_shares(np.vstack(designs[others]), goals[others].ravel())
        gaps = np.sqrt(np.mean((designs @ shares - goals) ** 2, axis=1))
        if gaps[others].max() < MATCH and gaps[column] > MISMATCH:
            found.append(column)
    return found if len(found) == 1 else []
