"""Intervals for the c shares and the unknown share: sampling error of source and target, and terms for bias.

Every array here has c + 1 entries, of which the unknown share's is the last.
"""

import numpy as np

from osls_dask.maths.estimate import Estimate
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.projection import Noise, Projection
from osls_dask.maths.kernel.robust import RobustShares

LEAK = 0.25  # the part of its bound that the bias from undetected excess typically reaches, in simulations
OVERCOUNT = 0.1  # bias hides unknown rows far more than it invents them: at most this part of the share is invented


def sampling_estimate(projection: Projection, noise: Noise) -> Estimate:
    """Measure the shares' errors with no allowance for bias."""
    return Estimate.unbiased(np.append(projection.shares, projection.unknown), projection.covariance(noise))


def robust_estimate(problem: Problem, robust: RobustShares) -> Estimate:
    """Measure the shares' errors, allowing for bias from unknown rows."""
    sampling = sampling_estimate(robust.projection, robust.noise)
    deviations = sampling.above
    bias_above = np.hypot(_leak(robust), _misfit_bias(problem, robust))
    bias_below = bias_above.copy()
    bias_below[-1] = min(bias_above[-1], OVERCOUNT * robust.projection.unknown)
    return sampling._replace(below=np.hypot(deviations, bias_below), above=np.hypot(deviations, bias_above))


def _leak(robust: RobustShares) -> np.ndarray:
    """The squared bias is at most α_0 times the excess left along M, and an excess of about 1/gain goes unnoticed."""
    n_classes = len(robust.projection.shares)
    # What the unknown share loses is spread over the classes.
    spread_over = np.append(np.full(n_classes, n_classes), 1)
    return LEAK * np.sqrt(robust.projection.unknown / robust.gain / spread_over)


def _misfit_bias(problem: Problem, robust: RobustShares) -> np.ndarray:
    """The bias is the part of the target's misfit that M mistakes for the classes, so it cannot be observed.

    The rest can: it is the residual. Suppose that along each eigenvector the hidden part is about as large as the
    residual, and of random sign. That is a regression's sandwich estimate, and unlike sampling error it stays as rows
    are added.
    """
    projection = robust.projection
    squared_biases = []
    for fold, excess, m in zip(problem.folds, robust.excesses, projection.equations.matrices, strict=True):
        directions = excess.spectrum.vectors
        loadings = ((excess.base @ (projection.sensitivity @ m).T).T @ directions) ** 2
        residual = directions.T @ (fold.target.mean - fold.source.means @ projection.shares)
        chance = fold.residual_covariance(projection.shares).forms(directions)
        # Sampling error is counted elsewhere, so keep only what lies two standard errors above it.
        standard_error = np.sqrt(2 * loadings**2 @ chance**2)
        squared_biases.append(loadings @ (residual**2 - chance) - 2 * standard_error)
    return np.sqrt(np.maximum(np.mean(squared_biases, axis=0), 0))
