"""How much of a target's misfit is left if each class may shift. Next to none is left only if they did.

Moving every row by t rotates each (cos, sin) pair of the Fourier features by the angle ω·t, so a moved class's moments
are known exactly. Shifts are in spreads: each column's standard deviation within a class.
"""

from typing import NamedTuple

import numpy as np

from osls_dask.maths.kernel.class_misfit import mean_square, misfit_metric
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.published import solve_shares
from osls_dask.maths.summaries.symmetric import Symmetric

MOST_INPUTS = 64  # with more, shifts could fit any misfit of a few hundred features
PRIOR = 500.0  # the variance of a shift, against the misfit
STEPS = 8
SETTLED = 0.02  # the mean step of the rows, in spreads, at which the search ends


class Shifted(NamedTuple):
    """The least-squares fit with the classes moved."""

    misfit: float  # the classes' mean misfit (class_misfit.py), with what chance gives
    unknown: float


def fit_shifted(problem: Problem) -> Shifted | None:
    """Search by Gauss-Newton from no shifts. None unless the features are Fourier's alone, of few inputs."""
    source = problem.source
    block = source.feature_map.fourier
    if block is None or block.width != source.width or block.bases.shape[2] > MOST_INPUTS:
        return None
    rates = np.tile(block.frequencies * source.spread[: block.bases.shape[2]], (2, 1))  # (D, d), in radians per spread
    gram, metric = Symmetric.of(rates @ rates.T), misfit_metric(problem)
    factor = metric.factor()
    shifts = np.zeros((rates.shape[1], source.n_classes))
    shares, _ = _fit(factor.whiten(np.column_stack([source.means, problem.target.mean])))
    for _ in range(STEPS):
        # To first order the shifts add to the target's mean, with this covariance. So a step is a weighted fit.
        angles = rates @ shifts
        means = _rotated(source.means, angles)
        slopes = _quarter_turn(means) * shares
        allowing = (metric + Symmetric(PRIOR * Symmetric.of_products(slopes, slopes).packed * gram.packed)).factor()
        goal = problem.target.mean + (slopes * angles).sum(axis=1)
        shares, residual = _fit(allowing.whiten(np.column_stack([means, goal])))
        before, shifts = shifts, PRIOR * rates.T @ (slopes * allowing.weigh(residual)[:, None])
        if np.linalg.norm(shifts - before, axis=0) @ shares < SETTLED:
            break
    angles = rates @ shifts
    shares, residual = _fit(factor.whiten(np.column_stack([_rotated(source.means, angles), problem.target.mean])))
    turned_back = _rotated(factor.weigh(residual)[:, None], -angles).T
    squares = [mean_square(one, w) for one, w in zip(source.classes, turned_back, strict=True)]
    return Shifted(float(np.average(squares, weights=shares + 1e-6)), float(1 - shares.sum()))


def _fit(whitened: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares by which the other columns come nearest to the last, and the residual."""
    shares = solve_shares(whitened[:, :-1], whitened[:, -1], closed_set=False)
    return shares, whitened[:, -1] - whitened[:, :-1] @ shares


def _rotated(features: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.asarray(np.cos(angles) * features + np.sin(angles) * _quarter_turn(features))


def _quarter_turn(features: np.ndarray) -> np.ndarray:
    """The first axis holds the cosines and then the sines."""
    cosines, sines = np.split(features, 2)
    return np.concatenate([-sines, cosines])
