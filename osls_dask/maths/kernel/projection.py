"""The equations' answer, projected onto the shares that are possible, and its sampling error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from osls_dask.maths.kernel.equations import Equations
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.published import sensitivity, solve_shares


class Noise:
    """The sampling error of q − V α near the given (c,) shares: Σ_Q / m + Σ α_i² Σ_i / n_i.

    Each fold takes the covariances from the sample that its M did not see.
    """

    def __init__(self, problem: Problem, shares: np.ndarray) -> None:
        class_weights = shares**2 / problem.source.class_rows
        target_weight = 1 / problem.target.count
        weights = np.append(class_weights, target_weight)
        self._covariances = [fold.checking_covariance(weights) for fold in problem.folds]
        # A sample's variance misses the rare rows that the sample lacks, and near a share of 0 it can be 0. So allow
        # for one more row in each sample that is wholly misread, much as Agresti and Coull do for a proportion.
        self._unseen = np.diag(class_weights / problem.source.class_samples + target_weight / problem.target.sampled)
        self._of_equations: dict[Equations, np.ndarray] = {}

    def of(self, equations: Equations) -> np.ndarray:
        """The (c, c) covariance of observed − response α."""
        if equations not in self._of_equations:
            self._of_equations[equations] = equations.sandwich(self._covariances) + self._unseen
        return self._of_equations[equations]

    def of_difference(self, one: Equations, other: Equations) -> np.ndarray:
        """The (c,) standard errors of the difference between what two sets of equations observe."""
        variances = []
        for fold, covariance in enumerate(self._covariances):
            gap = one.matrices[fold] - other.matrices[fold]
            variances.append(covariance.forms(gap.T))
        return np.sqrt(np.maximum(np.mean(variances, axis=0), 0))


@dataclass(frozen=True, eq=False)
class Projection:
    """The shares that minimise ‖metric (response α − observed)‖ over the constraint set."""

    equations: Equations
    metric: np.ndarray  # (c, c)
    closed_set: bool
    shares: np.ndarray  # (c,)

    @classmethod
    def solve(cls, equations: Equations, metric: np.ndarray, closed_set: bool) -> Self:
        """Project in this (c, c) metric."""
        shares = solve_shares(metric @ equations.response, metric @ equations.observed, closed_set)
        return cls(equations, metric, closed_set, shares)

    @property
    def unknown(self) -> float:
        return 0.0 if self.closed_set else max(1 - float(self.shares.sum()), 0.0)

    @cached_property
    def sensitivity(self) -> np.ndarray:
        """(c + 1, c): how the c shares and the unknown share move with what is observed, away from the bounds."""
        return sensitivity(self.metric @ self.equations.response, self.closed_set) @ self.metric

    def covariance(self, noise: Noise) -> np.ndarray:
        """The (c + 1, c + 1) sampling covariance of the c shares and the unknown share."""
        return self.sensitivity @ noise.of(self.equations) @ self.sensitivity.T

    def target_covariance(self, problem: Problem) -> np.ndarray:
        """The part of that covariance which is due to the target: M Σ_Q Mᵀ / m."""
        weights = np.append(np.zeros(len(self.shares)), 1 / problem.target.count)
        noise = self.equations.sandwich([fold.checking_covariance(weights) for fold in problem.folds])
        return np.asarray(self.sensitivity @ noise @ self.sensitivity.T)

    def deviations(self, noise: Noise) -> np.ndarray:
        """Their (c + 1,) standard errors."""
        return np.sqrt(np.maximum(np.diag(self.covariance(noise)), 0))
