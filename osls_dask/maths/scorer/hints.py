"""Rough chances for a target's sampled rows, from the estimator that gave its shares."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.features.prototypes import PrototypeBlock
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.robust import floored_target_moment

# The classifier's responsibilities are right more often than shifted stand-ins, but are too sure to follow alone.
CLASSIFIER_WEIGHT = 0.3
POWERS = np.geomspace(1, 4, 13)  # to choose among. Past these, the agreement hardly changes


class Hints(NamedTuple):
    """Chances for a scorer to follow."""

    probabilities: np.ndarray  # (n, c + 1) float32; or (n, 1), the unknown's alone
    weight: float  # of a row's hint, where a stand-in's label has 1

    def take(self, indices: np.ndarray, n_wild: int) -> Self:
        """Those of some rows, of which the last few have been made wild."""
        probabilities = self.probabilities[indices]
        probabilities[len(indices) - n_wild :] = 0
        probabilities[len(indices) - n_wild :, -1] = 1
        return type(self)(probabilities, self.weight)

    def beside(self, found: np.ndarray) -> np.ndarray:
        """All (n, c + 1) chances. Where there is no hint of the classes, they keep the proportions of those found."""
        if self.probabilities.shape[1] > 1:
            return self.probabilities
        known = found[:, :-1]
        return np.hstack([known * (1 - self.probabilities) / known.sum(axis=1, keepdims=True), self.probabilities])


def by_neighbours(prototypes: PrototypeBlock, newness: np.ndarray, rows: np.ndarray) -> Hints:
    """Each of (n, d) rows gets the `newness` of its cell. Distance sees scattered strays; a network hardly does."""
    (classes,), distances, _ = prototypes.measure(rows)
    return Hints(newness[classes, prototypes.bands(distances), None].astype(np.float32), 1.0)


def by_classifier(responsibilities: np.ndarray) -> Hints:
    """The classifier estimator knows more of drift than a class's shift says."""
    return Hints(responsibilities.astype(np.float32), CLASSIFIER_WEIGHT)


def by_features(
    problem: Problem, shares: np.ndarray, parts: np.ndarray, project: Callable[[np.ndarray], np.ndarray]
) -> Hints:
    """For a model with no sketches. `project` takes (c, D) weights to their (c, n) products with the rows' features.

    The chance α_k dP_k/dQ times φ has the mean α_k V_k over the target. So its least squares need no labels.
    """
    weights = (floored_target_moment(problem) + problem.ridge).factor().solve(problem.source.means * shares).T
    width = problem.source.row_features.width  # a closed set may add a constant feature after these
    fitted = project(weights[:, :width]).T + weights[:, width:].sum(axis=1)
    agreement = float(np.trace(weights @ problem.source.means * shares))
    return Hints(_sharpened(fitted, parts, agreement).astype(np.float32), 1.0)


def _sharpened(fitted: np.ndarray, parts: np.ndarray, agreement: float) -> np.ndarray:
    """Least squares leave chances too even. So the (n, c) fitted ones, g, are raised to a power.

    True chances p have Σ_k E_Q[p_k g_k] = Σ_k α_k E_{P_k}[g_k], which is the known `agreement`. That fixes the power.
    """
    rough = np.column_stack([fitted, 1 - fitted.sum(axis=1)])
    logarithms = np.log(np.maximum(rough, 1e-6))
    trials = (special.softmax(power * logarithms, axis=1) for power in POWERS)
    return min(trials, key=lambda probabilities: abs(parts @ (probabilities[:, :-1] * fitted).sum(axis=1) - agreement))
