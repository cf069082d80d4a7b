"""The published guarantees, up to their constants. docs/results.md defines each."""

import math

import numpy as np

from osls_dask.maths.kernel.misfit import Misfit
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.projection import Projection
from osls_dask.maths.summaries.moments import mixed_covariance

_NAMES = (
    *("delta_min", "criterion", "bound_closed_set", "bound_open_set_sampling_term", "bound_weighted", "mmd"),
    *("mmd_outside_span", "misfit_p_value", "ridge", "threshold", "gain"),
)
# What stands for the kernel estimator's diagnostics where there are too many classes for it.
UNMEASURED: dict[str, float | bool] = {**dict.fromkeys(_NAMES, math.nan), "misfit_significant": False}


def diagnose(problem: Problem, projection: Projection, weighting: str, misfit: Misfit) -> dict[str, float | bool]:
    """The bounds for this weighting's projection, and how well its shares explain the target."""
    source = problem.source
    criterion = _criterion(problem, projection, weighting)
    fewest_rows = float(source.class_rows.min())
    target_rows = problem.target.count
    rate = fewest_rows**-0.5 + target_rows**-0.5
    amplification = source.delta_min**-0.5 if source.delta_min else math.inf
    return {
        "delta_min": source.delta_min,
        "criterion": criterion,
        "bound_closed_set": amplification * rate,
        # Of Δ_min^(−1/2) (‖Φ(N)‖ n^(−1/4) + ‖Π Φ(N)‖), the first term with ‖Φ(N)‖ ≤ 1; the second is not observable.
        "bound_open_set_sampling_term": amplification * fewest_rows**-0.25,
        "bound_weighted": math.sqrt(criterion) * rate + 1 / fewest_rows + 1 / target_rows,
        "mmd": float(np.linalg.norm(problem.target.mean - source.means @ projection.shares)),
        "mmd_outside_span": misfit.distance,
        "misfit_p_value": misfit.p_value,
        "misfit_significant": misfit.significant,
    }


def _criterion(problem: Problem, projection: Projection, weighting: str) -> float:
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
    smallest = np.linalg.eigvalsh(gram)[0]
    if smallest <= 1e-12 * np.trace(gram):
        return math.inf
    return max(float(variance / smallest), 0.0)
