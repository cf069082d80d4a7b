"""Whether each class is unchanged, and whether shifting the classes would explain the target.

The least-squares probability that a row x is unknown is w·φ(x), with w = S_Q⁻¹ (q − V α). A class's *misfit* is the
mean of (w·φ(x))² over its source rows. New rows elsewhere leave the misfit at 0. Any change of the class raises the
misfit, and so do new rows within the class.

Moving every row by t rotates each (cos, sin) pair of the Fourier features by the angle ω·t, so a moved class's moments
are known exactly. Shifts are measured in each column's within-class standard deviation.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.spectrum import probes
from osls_dask.maths.published import solve_shares
from osls_dask.maths.summaries.folds import noise_samples
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.symmetric import Symmetric

PROBES = 32  # random vectors that estimate the misfit due to sampling noise, in a small target

MOST_INPUTS = 64  # with more, shifts could fit any misfit of a few hundred features
PRIOR = 500.0  # the prior variance of a shift, in the units of the misfit
STEPS = 8
SETTLED = 0.02  # the search ends when the share-weighted step is under this many within-class standard deviations


class ClassMisfit(NamedTuple):
    """Each array is (c,)."""

    excess: np.ndarray  # the mean square, less `chance`; at least 0
    chance: np.ndarray  # the mean square expected from sampling noise alone


def measure_class_misfit(problem: Problem, shares: np.ndarray) -> ClassMisfit:
    """Measure each class's misfit at the (c,) known shares."""
    source = problem.source
    moment = problem.misfit_factor
    w = moment.solve(problem.target.mean - source.means @ shares)
    weights = np.append(shares**2 / source.class_rows, 1 / problem.target.count) / 2
    a, b = (fold.checking_covariance(weights) for fold in problem.folds)
    # The covariance of w is K N K, for the noise N and the moment's inverse K, which is about `root` rootᵀ.
    root = moment.weigh(probes(problem.width, PROBES if problem.uses_subspace else problem.width))
    covariance = Symmetric.of_products(moment.solve((a + b) @ root), root)
    chance = np.array([_mean_over(one, covariance.trace_with) + covariance.form(one.mean) for one in source.classes])
    chance = np.maximum(chance, 0)  # with few probes, the estimate of a small value can be negative
    squares = [mean_square(one, w) for one in source.classes]
    return ClassMisfit(np.maximum(squares - chance, 0), chance)


def mean_square(summary: KeySummary, w: np.ndarray) -> float:
    """The mean of (w·φ)² over a class's rows."""
    return float(_mean_over(summary, partial(Symmetric.form, vector=w)) + (summary.mean @ w) ** 2)


def _mean_over(summary: KeySummary, measure: Callable[[Symmetric], float]) -> float:
    """Average a linear measure of the covariances of a class's two samples."""
    values = [measure(Symmetric(sample.covariance)) for sample in noise_samples(summary)]
    return float(np.average(values, weights=[sample.weight for sample in summary.samples]))


class Shifted(NamedTuple):
    """The least-squares fit with the classes moved."""

    misfit: float  # the classes' mean misfit, including the part due to sampling noise
    unknown: float


def fit_shifted(problem: Problem) -> Shifted | None:
    """Fit each class's shift by Gauss-Newton from 0. None unless all features are Fourier features of few inputs."""
    source = problem.source
    block = source.feature_map.fourier
    if block is None or block.width != source.width or block.bases.shape[2] > MOST_INPUTS:
        return None
    # (D, d), in radians per within-class standard deviation
    rates = np.tile(block.frequencies * source.class_std[: block.bases.shape[2]], (2, 1))
    gram, metric = Symmetric.from_matrix(rates @ rates.T), problem.misfit_metric
    factor = problem.misfit_factor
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
    """Fit the last column by a mixture of the others. Returns the shares and the residual."""
    shares = solve_shares(whitened[:, :-1], whitened[:, -1], closed_set=False)
    return shares, whitened[:, -1] - whitened[:, :-1] @ shares


def _rotated(features: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.asarray(np.cos(angles) * features + np.sin(angles) * _quarter_turn(features))


def _quarter_turn(features: np.ndarray) -> np.ndarray:
    """Rotate each (cos, sin) pair by 90°. The first axis holds the cosines and then the sines."""
    cosines, sines = np.split(features, 2)
    return np.concatenate([-sines, cosines])
