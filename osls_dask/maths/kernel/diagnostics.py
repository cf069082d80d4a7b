"""Whether the target is a mixture of the known classes, and the published guarantees for a fit."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from osls_dask.maths.kernel.equations import Projection
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.published import bounds, criterion
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Symmetric

MISFIT_LEVEL = 0.001  # the significance level of the misfit test, and of every other finding stated as sure
ROUNDING = 1e-6  # a distance between feature means that float32 alone can cause

_NAMES = (
    *("delta_min", "criterion", "bound_closed_set", "bound_open_set_sampling_term", "bound_weighted", "mmd"),
    *("mmd_outside_span", "misfit_p_value", "ridge", "threshold", "gain"),
)
# Placeholder diagnostics, for when there are too many classes to run the kernel estimator.
UNMEASURED: dict[str, float | bool] = {**dict.fromkeys(_NAMES, math.nan), "misfit_significant": False}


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
    third = noise.trace_of_cube()  # this only sets the skewness of the null distribution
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


def diagnose(
    problem: Problem, shares: np.ndarray, of_weighting: float, ridge: float, misfit: Misfit
) -> dict[str, float | bool]:
    """Give the published bounds and the fit of the (c,) shares. `of_weighting` is the weighting's criterion."""
    source = problem.source
    return {
        **bounds(source.delta_min, of_weighting, float(source.class_rows.min()), problem.target.count),
        "mmd": float(np.linalg.norm(problem.target.mean - source.means @ shares)),
        "mmd_outside_span": misfit.distance,
        "misfit_p_value": misfit.p_value,
        "misfit_significant": misfit.significant,
        "ridge": float(ridge),
    }


def cross_fitted_criterion(problem: Problem, projection: Projection, weighting: str) -> float:
    """Tr(M Σ_α Mᵀ) / λ_min((M V)ᵀ M V) for the weighting's M, with Σ_α from the sample that M did not see."""
    folds = problem.source.folds
    equations = projection.equations
    mixture = problem.source.mixture(projection.shares)
    covariances = [mixed_covariance(fold.checking, mixture) for fold in folds]
    if weighting == "identity":
        variance = np.mean([covariance.trace for covariance in covariances])
        gram = equations.gram
    elif weighting == "whitened":
        fitted = [mixed_covariance(fold.fitting, mixture) + problem.ridge for fold in folds]
        pairs = zip(fitted, covariances, strict=True)
        variance = np.mean([np.trace(one.factor().solve(np.asarray(other))) for one, other in pairs])
        gram = equations.gram
    else:
        variance = np.trace(equations.sandwich(covariances))
        gram = equations.response.T @ equations.response
    return criterion(float(variance), gram)
