"""Whether a class is unchanged: if it is, none of the source's own rows of it look unknown in the target.

The least-squares chance that a row x is unknown is w·φ(x), with w = S_Q⁻¹ (q − V α). A class's *misfit* is the mean
square of that chance over its rows in the source. New rows elsewhere leave it at 0. Any change of the class raises it,
and so do new rows within the class.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask.maths.kernel.probes import probes
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.robust import floored_target_moment
from osls_dask.maths.summaries.folds import noise_samples
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.symmetric import Symmetric

PROBES = 32  # that measure what chance gives in a small target


class ClassMisfit(NamedTuple):
    """Each array is (c,)."""

    excess: np.ndarray  # the mean square, less what chance gives; at least 0
    chance: np.ndarray


def misfit_metric(problem: Problem) -> Symmetric:
    """S_Q, with a ridge of a whole mean eigenvalue, so that w ignores the directions that the samples know least of."""
    return floored_target_moment(problem) + problem.ridge_of_one_eigenvalue


def measure_class_misfit(problem: Problem, shares: np.ndarray) -> ClassMisfit:
    """Measure it at the (c,) known shares."""
    source = problem.source
    moment = misfit_metric(problem).factor()
    w = moment.solve(problem.target.mean - source.means @ shares)
    weights = np.append(shares**2 / source.class_rows, 1 / problem.target.count) / 2
    a, b = (fold.checking_covariance(weights) for fold in problem.folds)
    # The covariance of w is K N K, for the noise N and the moment's inverse K, which is about `root` rootᵀ.
    root = moment.weigh(probes(problem.width, PROBES if problem.takes_short_cuts else problem.width))
    covariance = Symmetric.of_products(moment.solve((a + b) @ root), root)
    chance = np.array([_mean_over(one, covariance.trace_with) + covariance.form(one.mean) for one in source.classes])
    chance = np.maximum(chance, 0)  # few probes can miss a small one
    squares = [mean_square(one, w) for one in source.classes]
    return ClassMisfit(np.maximum(squares - chance, 0), chance)


def mean_square(summary: KeySummary, w: np.ndarray) -> float:
    """The mean of (w·φ)² over a class's rows."""
    return float(_mean_over(summary, partial(Symmetric.form, vector=w)) + (summary.mean @ w) ** 2)


def _mean_over(summary: KeySummary, measure: Callable[[Symmetric], float]) -> float:
    """Average a linear measure of the covariances of a class's two samples."""
    values = [measure(Symmetric(sample.covariance)) for sample in noise_samples(summary)]
    return float(np.average(values, weights=[sample.weight for sample in summary.samples]))
