"""The `robust` weighting: the optimal M, made blind to the directions in which the target has more than the source.

For a row f of M, unknown rows add a bias α_0 E_N f, whose square is at most α_0 fᵀ (S_Q − S_P) f. So the target's
excess second moment is added to the covariance that M is optimal for.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from osls_dask.maths.equations import Equations, Fit, Noise
from osls_dask.maths.folds import Fold, Problem, is_split
from osls_dask.maths.solver import root
from osls_dask.maths.summary import mixed_second_moment

FLOOR = 0.1  # of even shares, so that a class that seems absent still has a covariance
# Thresholds, in units of the excess that chance alone gives. A lower one removes more bias and adds more noise.
LADDER = (6.0, 3.5, 2.0, 1.0, 0.5)
FREE_RUNGS = 3  # down to here, a rung is taken if its noise is small beside the unknown share
NOISE_BUDGET = 0.1  # how small
EVIDENCE = 3.0  # standard errors: of an unknown share to leave the top rung, and of a gain in it to go on down


class _Excess(NamedTuple):
    """The solutions of (S_Q − S_P) u = w B u with uᵀ B u = 1, where B = S_P + FLOOR S_even + ridge."""

    values: np.ndarray
    vectors: np.ndarray
    means: np.ndarray  # Uᵀ V

    @classmethod
    def of(cls, problem: Problem, fold: Fold, shares: np.ndarray) -> "_Excess":
        known = mixed_second_moment(fold.fitting, shares)
        # A target too small to split would be applied to its own excess, and would cancel itself.
        excess = fold.target_second_moment - known if is_split(problem.target, 1) else np.zeros_like(known)
        values, vectors = linalg.eigh(excess, known + FLOOR * fold.even_second_moment + problem.ridge)
        return cls(values, vectors, vectors.T @ fold.fitting_means)

    def weighted(self, threshold: float, gain: float) -> np.ndarray:
        """Σ⁻¹ V for Σ = B + gain Σ (w − t)₊ (B u)(B u)ᵀ, which is diagonal in this basis."""
        return self.vectors @ (self.means / (1 + gain * np.maximum(self.values - threshold, 0))[:, None])


class _Rung(NamedTuple):
    threshold: float
    fit: Fit
    unknown: float  # before projection, so it can be negative
    deviation: float


@dataclass(frozen=True, eq=False)
class Robust:
    fit: Fit
    directions: list[np.ndarray]  # each fold's eigenvectors, (D, D)
    threshold: float
    gain: float


class RobustWeighting:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        first = _first_estimate(problem)
        # That estimate overstates the unknown share, if anything, so go half of the way to none.
        shares = problem.mixture(first) * (1 + first.sum()) / 2
        self._excess = [_Excess.of(problem, fold, shares) for fold in problem.folds]
        # One fold's second moments are as noisy as those of this many rows, which is also the gain: the more rows,
        # the less variance there is to set against the bias.
        self._gain = 0.5 / (1 / problem.target.sampled + (shares**2 / problem.class_samples).sum())
        directions = problem.width - problem.ridge[0, 0] * np.mean([(e.vectors**2).sum() for e in self._excess])
        chance, noise = (max(directions, 1) / self._gain) ** 0.5, Noise(problem, first)
        self._rungs = [self._rung(multiple * chance, noise) for multiple in LADDER]

    def open_set(self) -> Robust:
        return self._finish(self._rungs[_choose(self._rungs)], closed_set=False)

    def closed_set(self) -> Robust:
        """With nothing unknown there is no bias to remove, so the top rung serves."""
        return self._finish(self._rungs[0], closed_set=True)

    def _rung(self, threshold: float, noise: Noise) -> _Rung:
        equations = Equations.cross_fitted(self._problem, [e.weighted(threshold, self._gain) for e in self._excess])
        fit = _fit_in_own_metric(equations, noise, closed_set=False)
        return _Rung(threshold, fit, 1 + fit.sensitivity[-1] @ equations.reading, fit.deviations(noise)[-1])

    def _finish(self, rung: _Rung, closed_set: bool) -> Robust:
        noise = Noise(self._problem, rung.fit.shares)
        fit = _fit_in_own_metric(rung.fit.equations, noise, closed_set)
        return Robust(fit, [excess.vectors for excess in self._excess], rung.threshold, self._gain)


def _first_estimate(problem: Problem) -> np.ndarray:
    """With S_Q in the place of Σ_α, which needs no shares."""
    trusted = float(is_split(problem.target, 1))
    covariances = [trusted * fold.target_second_moment + FLOOR * fold.even_second_moment for fold in problem.folds]
    equations = Equations.from_covariances(problem, covariances)
    return _fit_in_own_metric(equations, Noise(problem, problem.even), closed_set=False).shares


def _fit_in_own_metric(equations: Equations, noise: Noise, closed_set: bool) -> Fit:
    """Project in the estimate's own covariance, so that an uncertain share gives way to the certain ones."""
    return Fit.solve(equations, root(noise.of(equations), -0.5), closed_set)


def _choose(rungs: list[_Rung]) -> int:
    # Low rungs read a slight change in a class's shape as unknown rows, so they may sharpen a finding but not make one.
    if rungs[0].unknown < EVIDENCE * rungs[0].deviation:
        return 0
    chosen = 0
    while chosen + 1 < FREE_RUNGS and rungs[chosen + 1].deviation < NOISE_BUDGET * rungs[chosen].unknown:
        chosen += 1
    while any(_reveals_more(lower, rungs[chosen]) for lower in rungs[chosen + 1 :]):  # Lepski's rule
        chosen += 1
    return chosen


def _reveals_more(lower: _Rung, upper: _Rung) -> bool:
    variance = max(lower.deviation**2 - upper.deviation**2, lower.deviation**2 / 4)  # of the difference
    return bool(lower.unknown - upper.unknown > EVIDENCE * variance**0.5)
