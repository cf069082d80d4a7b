"""Whether the target is a mixture of the known classes."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Symmetric

MISFIT_LEVEL = 0.001  # of the test, and of every other finding that is stated as sure
ROUNDING = 1e-6  # a distance between feature means that float32 alone can cause


class Misfit(NamedTuple):
    """The distance from the target's mean to the nearest combination of the classes' means, and its p-value."""

    distance: float
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value < MISFIT_LEVEL


def measure_misfit(problem: Problem, shares: np.ndarray) -> Misfit:
    """Test the part of q outside the span of V, which no weighting or constraint affects. `shares` is (c,).

    If the target is a mixture of the classes, that part is normal with a covariance N, so its squared norm is a
    weighted sum of χ² variables. Its tail is that of the χ² with the same first three cumulants.
    """
    span = problem.source.span
    if span.shape[1] == problem.width:  # the classes span everything
        return Misfit(0.0, 1.0)
    residual = problem.target.mean - span @ (span.T @ problem.target.mean)
    noise = _noise_outside_span(problem, shares)
    # The traces of N, N² and N³.
    first = noise.trace
    second = noise.trace_with(noise)
    third = noise.trace_of_cube()  # which only sets the skew of a tail
    if third <= 0:
        return Misfit(0.0, 1.0)
    freedom = second**3 / third**2
    statistic = freedom + (residual @ residual - first) * math.sqrt(freedom / second)
    return Misfit(float(np.linalg.norm(residual)), float(special.chdtrc(freedom, max(statistic, 0))))


def _noise_outside_span(problem: Problem, shares: np.ndarray) -> Symmetric:
    source = problem.source
    mixture = source.mixture(shares)
    weights = mixture * (1 / problem.target.count + mixture / source.class_rows)
    samples = [sample for fold in source.folds for sample in fold.checking]
    rounding = Symmetric.diagonal_of(np.full(problem.width, ROUNDING**2 / problem.width))
    noise = mixed_covariance(samples, np.tile(weights / 2, 2)) + rounding
    # With P = span spanᵀ, (I − P) N (I − P) is N less the symmetric part of (2 N − P N) P.
    along = noise @ source.span
    return noise - Symmetric.of_products(2 * along - source.span @ (source.span.T @ along), source.span)
