"""`solve`: check the user's own moments, and run the published estimator on them."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from osls_dask.errors import InputError
from osls_dask.maths.published import delta_min, solve_published
from osls_dask.options import EstimateOptions


def solve(
    means: Any, covariances: Any, target_mean: Any, weighting: str, ridge: float | None, closed_set: bool
) -> OptimizeResult:
    """Solve for (c, D) means, (c, D, D) covariances and a (D,) target."""
    options = EstimateOptions(published=True, weighting=weighting, ridge=ridge, closed_set=closed_set)
    means = _as_array("means", means)
    if means.ndim != 2 or not means.any():
        raise InputError(f"means has the shape {means.shape}. Give a row for each class, (c, D), and not all zeros.")
    n_classes, width = means.shape
    covariances = _as_array("covariances", covariances, (n_classes, width, width))
    target_mean = _as_array("target_mean", target_mean, (width,))
    for number, covariance in enumerate(covariances):
        if np.abs(covariance - covariance.T).max() > 1e-5 * np.abs(covariance).max() or covariance.diagonal().min() < 0:
            raise InputError(f"covariances[{number}] is not symmetric, or has a negative variance. Give a covariance.")
    mix = partial(np.tensordot, b=covariances, axes=1)
    try:
        fit = solve_published(means.T, mix, target_mean, options.weighting, options.ridge, options.closed_set)
    except np.linalg.LinAlgError:
        raise InputError(f"The covariances are not positive definite with ridge={ridge}. Give a larger one.") from None
    figures = {"criterion": fit.criterion, "delta_min": delta_min(means.T), "ridge": fit.ridge}
    return OptimizeResult(shares=fit.shares, unknown=fit.unknown, M=fit.m, **figures)


def _as_array(name: str, given: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is no array of numbers: {error}.") from None
    if shape not in (None, array.shape):
        raise InputError(f"{name} has the shape {array.shape}, but these means need {shape}. Give means as (c, D).")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Leave out the rows with missing values before averaging.")
    return array
