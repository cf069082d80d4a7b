"""Whether the classes have moved, and the problem that is left once they have been moved to where they are."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from osls_dask.maths.blocks import FourierBlock
from osls_dask.maths.folds import Problem
from osls_dask.maths.movement import Movement, MovementSearch, moved
from osls_dask.maths.robust import FLOOR, RobustWeighting
from osls_dask.maths.summary import mixed_covariance, mixed_second_moment

# Movement must remove this much of the misfit, or this part of it. Unknown rows alone draw the classes a little.
LEAST_REMOVED, LEAST_PART = 0.04, 0.15
EVIDENCE = 150.0  # what it removes, times the rows. Chance gives about 20
RECOVERED = 0.4  # the part of what it removes by which the unknown share must fall
BLINDNESS = 1000.0  # the weight of a further movement against the variance of one row
FULL_ROUGHNESS = 0.005  # the shortfall of rows at which the features are smoothed the most


class Aligned(NamedTuple):
    problem: Problem
    shifts: np.ndarray  # (c, d), in spreads


def can_align(problem: Problem) -> bool:
    return isinstance(problem.blocks[0], FourierBlock)


def align_classes(problem: Problem, spread: np.ndarray, unknown: float | None) -> Aligned | None:
    """With the Fourier features alone, since no others can be moved.

    `unknown` is the share that was found without alignment. Unless it is None, movement has to earn its use.
    """
    block = problem.blocks[0]
    assert isinstance(block, FourierBlock)
    if len(problem.blocks) > 1:
        classes, target = [s.leading(block.width) for s in problem.classes], problem.target.leading(block.width)
        problem = Problem(classes, target, [block])
    rates = block.frequencies * spread[: block.bases.shape[2]]
    search = MovementSearch(problem, rates)
    movement = search.find()
    if unknown is not None and not _could_explain(problem, movement, unknown):
        return None
    classes = [moved(*pair) for pair in zip(problem.classes, movement.shifts @ rates.T, strict=True)]
    shifted = Problem(classes, problem.target, [block])
    if unknown is not None:
        # A class that was only drawn towards new rows has left some of its own behind, so more is unknown, not less.
        recovered = unknown - RobustWeighting(shifted).open_set().fit.unknown
        if recovered < RECOVERED * min(movement.removed, unknown) - _rows(problem, movement) ** -0.5 * (unknown < 0.01):
            return None
        if not _beyond_chance(problem, movement, recovered):
            return None
    slack, roughness = BLINDNESS * search.slack(movement), _shortfall(shifted, movement.shares) / FULL_ROUGHNESS
    return Aligned(Problem(classes, problem.target, [block], slack, min(roughness, 1)), movement.shifts)


def _rows(problem: Problem, movement: Movement) -> float:
    """So many rows would be as noisy as the source and the target together."""
    return float(1 / (1 / problem.target.count + (movement.shares**2 / problem.class_rows).sum()))


def _beyond_chance(problem: Problem, movement: Movement, recovered: float) -> bool:
    """The more of the target that it wins back from the unknown, the less evidence it needs."""
    return movement.removed * _rows(problem, movement) > EVIDENCE * (1 - min(recovered, 0.6)) ** 2


def _could_explain(problem: Problem, movement: Movement, unknown: float) -> bool:
    least = min(LEAST_REMOVED, LEAST_PART * movement.misfit)
    return movement.removed > least and _beyond_chance(problem, movement, unknown)


def _shortfall(problem: Problem, shares: np.ndarray) -> float:
    """The misfit, beyond chance, in the directions where the target has less than the classes' mixture.

    Unknown rows only add, so this measures the change of shape that the shifts have left.
    """
    found = []
    for fold in problem.folds:
        known = mixed_second_moment(fold.fitting, shares)
        smooth = known + FLOOR * fold.even_second_moment + np.eye(problem.width) / problem.width
        values, vectors = linalg.eigh(fold.target_second_moment - known, smooth)
        short = vectors[:, values < 0]
        means, goal = short.T @ fold.means, short.T @ fold.target.mean
        residual = goal - means @ np.linalg.lstsq(means, goal)[0]
        weights = np.append(shares**2, 1) / [side.rows for side in (*fold.classes, fold.target)]
        noise = mixed_covariance([*fold.checking, fold.target.checking], weights)
        found.append(residual @ residual - ((noise @ short) * short).sum())
    return max(float(np.mean(found)), 0.0)
