"""Hints: rough probabilities (soft labels) for a target's sampled rows, from the estimator that gave its shares."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.features.prototypes import PrototypeBlock
from osls_dask.maths.kernel.problem import Problem

# The classifier's responsibilities are more accurate than shifted synthetic rows, but too confident to follow alone.
CLASSIFIER_WEIGHT = 0.3
POWERS = np.geomspace(1, 4, 13)  # the candidates in `_sharpened`. Higher powers hardly change the agreement


class Hints(NamedTuple):
    """Soft labels that a scorer is trained to follow."""

    probabilities: np.ndarray  # (n, c + 1) float32; or (n, 1), the probability of being unknown alone
    weight: float  # of a row's hint in the loss, where a synthetic row's label has the weight 1

    def take(self, indices: np.ndarray, n_wild: int) -> Self:
        """The hints of some rows. The last `n_wild` rows were turned into outliers, and are labelled unknown."""
        probabilities = self.probabilities[indices]
        probabilities[len(indices) - n_wild :] = 0
        probabilities[len(indices) - n_wild :, -1] = 1
        return type(self)(probabilities, self.weight)

    def beside(self, found: np.ndarray) -> np.ndarray:
        """All (n, c + 1) probabilities. If only the unknown is hinted, classes keep their proportions in `found`."""
        if self.probabilities.shape[1] > 1:
            return self.probabilities
        known = found[:, :-1]
        return np.hstack([known * (1 - self.probabilities) / known.sum(axis=1, keepdims=True), self.probabilities])


def by_neighbours(prototypes: PrototypeBlock, newness: np.ndarray, rows: np.ndarray) -> Hints:
    """Hint that each of (n, d) rows is unknown with the `newness` of its nearest class and distance band.

    Distances show scattered outliers, which a network hardly sees.
    """
    (classes,), distances, _ = prototypes.measure(rows)
    return Hints(newness[classes, prototypes.bands(distances), None].astype(np.float32), 1.0)


def by_classifier(responsibilities: np.ndarray) -> Hints:
    """Hint the classifier estimator's responsibilities, which reflect more of the drift than a shift per class does."""
    return Hints(responsibilities.astype(np.float32), CLASSIFIER_WEIGHT)


def by_features(
    problem: Problem, shares: np.ndarray, parts: np.ndarray, project: Callable[[np.ndarray], np.ndarray]
) -> Hints:
    """Hints for a model with no sketches. `project` takes (c, D) weights to their (c, n) products with the rows' φ.

    The probability p_k = α_k dP_k/dQ has E_Q[p_k φ] = α_k V_k, so its least-squares fit on φ needs no labels.
    """
    weights = (problem.floored_target_moment + problem.ridge).factor().solve(problem.source.means * shares).T
    width = problem.source.row_features.width  # a closed set may add a constant feature after these
    fitted = project(weights[:, :width]).T + weights[:, width:].sum(axis=1)
    agreement = float(np.trace(weights @ problem.source.means * shares))
    return Hints(_sharpened(fitted, parts, agreement).astype(np.float32), 1.0)


def _sharpened(fitted: np.ndarray, parts: np.ndarray, agreement: float) -> np.ndarray:
    """Raise the (n, c) least-squares probabilities g to a power and normalise, since they are too flat.

    True probabilities p have Σ_k E_Q[p_k g_k] = Σ_k α_k E_{P_k}[g_k], the known `agreement`. The power that comes
    nearest to this equation is chosen.
    """
    rough = np.column_stack([fitted, 1 - fitted.sum(axis=1)])
    logarithms = np.log(np.maximum(rough, 1e-6))
    trials = (special.softmax(power * logarithms, axis=1) for power in POWERS)
    return min(trials, key=lambda probabilities: abs(parts @ (probabilities[:, :-1] * fitted).sum(axis=1) - agreement))
