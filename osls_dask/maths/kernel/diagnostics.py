"""The published guarantees, up to their constants. docs/results.md defines each."""

import math

import numpy as np

from osls_dask.maths.kernel.misfit import Misfit
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.projection import Projection
from osls_dask.maths.published import bounds, criterion
from osls_dask.maths.summaries.moments import mixed_covariance

_NAMES = (
    *("delta_min", "criterion", "bound_closed_set", "bound_open_set_sampling_term", "bound_weighted", "mmd"),
    *("mmd_outside_span", "misfit_p_value", "ridge", "threshold", "gain"),
)
# What stands for the kernel estimator's diagnostics where there are too many classes for it.
UNMEASURED: dict[str, float | bool] = {**dict.fromkeys(_NAMES, math.nan), "misfit_significant": False}


def diagnose(
    problem: Problem, shares: np.ndarray, of_weighting: float, ridge: float, misfit: Misfit
) -> dict[str, float | bool]:
    """The bounds for a weighting with this criterion, and how well its (c,) shares explain the target."""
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
