"""A weighting M gives c equations, M V α = M q. These are cross-fitted, and projected onto the possible shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.published import matrix_power, optimal_m, sensitivity, solve_shares
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Symmetric

LEAST_RESPONSE = 0.1  # the least singular value of the cross-fitted M V that is inverted; in sample, M V = I


@dataclass(frozen=True, eq=False)
class Equations:
    """The c linear equations response @ α = observed."""

    matrices: Sequence[np.ndarray]  # each fold's M, (c, D)
    gram: np.ndarray  # G, averaged over the folds
    response: np.ndarray  # M V, (c, c)
    observed: np.ndarray  # M q, (c,)

    @classmethod
    def cross_fitted(cls, problem: Problem, weighted_means: Sequence[np.ndarray]) -> Self:
        """The averages of M_A V_notA with M_B V_notB, and of M_A q_notA with M_B q_notB, from each fold's Σ⁻¹ V."""
        a, b = problem.folds
        m_a, gram_a = optimal_m(a.source.fitting_means, weighted_means[0])
        m_b, gram_b = optimal_m(b.source.fitting_means, weighted_means[1])
        # Weight the folds by their rows, about a half each, so that every row of the target counts the same.
        part = a.target.rows / (a.target.rows + b.target.rows)
        response = part * m_a @ a.source.means + (1 - part) * m_b @ b.source.means
        observed = part * m_a @ a.target.mean + (1 - part) * m_b @ b.target.mean
        return cls((m_a, m_b), (gram_a + gram_b) / 2, response, observed)

    @classmethod
    def from_covariances(cls, problem: Problem, covariances: Sequence[Symmetric]) -> Self:
        """Use the M that is optimal for each fold's covariance, to which the ridge is added here."""
        weighted_means = []
        for fold, covariance in zip(problem.folds, covariances, strict=True):
            weighted_means.append((covariance + problem.ridge).factor().solve(fold.source.fitting_means))
        return cls.cross_fitted(problem, weighted_means)

    @classmethod
    def at_shares(cls, problem: Problem, shares: np.ndarray) -> Self:
        """Use the published optimal M, for Σ_α = Σ α_i Σ_i at these (c,) shares."""
        mixture = problem.source.mixture(shares)
        return cls.from_covariances(problem, [mixed_covariance(fold.fitting, mixture) for fold in problem.source.folds])

    @classmethod
    def at_even_shares(cls, problem: Problem) -> Self:
        """Use the published optimal M at even shares, before anything is known of the real ones."""
        return cls.cross_fitted(problem, problem.source.even_weighted_means)

    @classmethod
    def unweighted(cls, problem: Problem) -> Self:
        """The normal equations of ‖V α − q‖. No covariance is estimated, so there is nothing to cross-fit."""
        means = problem.source.means
        m, gram = optimal_m(means, means)
        return cls((m, m), gram, m @ means, m @ problem.target.mean)

    @classmethod
    def blend(cls, parts: Sequence["Equations"], weights: np.ndarray) -> Self:
        """Average several sets of equations, class by class, with (parts, c) weights."""

        def mean(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.einsum("pc,pc...->c...", weights, np.array(arrays))

        return cls(
            matrices=[mean([part.matrices[fold] for part in parts]) for fold in (0, 1)],
            gram=parts[0].gram,
            response=mean([part.response for part in parts]),
            observed=mean([part.observed for part in parts]),
        )

    def normalised(self) -> Self:
        """Multiply by (M V)⁻¹, so that equation i involves class i alone. Unchanged if M V is nearly singular."""
        if np.linalg.svd(self.response, compute_uv=False)[-1] < LEAST_RESPONSE:
            return self
        inverse = np.linalg.inv(self.response)
        matrices = [inverse @ m for m in self.matrices]
        return type(self)(matrices, self.gram, np.eye(len(inverse)), inverse @ self.observed)

    def sandwich(self, covariances: Sequence[Symmetric]) -> np.ndarray:
        """M Σ Mᵀ, (c, c), averaged over each fold's Σ."""
        pairs = zip(self.matrices, covariances, strict=True)
        return np.mean([m @ (covariance @ m.T) for m, covariance in pairs], axis=0)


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

    def covariance(self, equations: Equations) -> np.ndarray:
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
        """The (c + 1, c) Jacobian of the c shares and the unknown share in `observed`, away from the bounds."""
        return sensitivity(self.metric @ self.equations.response, self.closed_set) @ self.metric

    def covariance(self, noise: Noise) -> np.ndarray:
        """The (c + 1, c + 1) sampling covariance of the c shares and the unknown share."""
        return self.sensitivity @ noise.covariance(self.equations) @ self.sensitivity.T

    def target_covariance(self, problem: Problem) -> np.ndarray:
        """The part of the shares' covariance that comes from the target's noise, M Σ_Q Mᵀ / m."""
        weights = np.append(np.zeros(len(self.shares)), 1 / problem.target.count)
        noise = self.equations.sandwich([fold.checking_covariance(weights) for fold in problem.folds])
        return np.asarray(self.sensitivity @ noise @ self.sensitivity.T)

    def deviations(self, noise: Noise) -> np.ndarray:
        """The (c + 1,) standard errors of the shares."""
        return np.sqrt(np.maximum(np.diag(self.covariance(noise)), 0))


def project_identity(problem: Problem, closed_set: bool) -> Projection:
    """Find the shares with M = I."""
    return _project(Equations.unweighted(problem), closed_set, euclidean=False)


def project_plug_in(problem: Problem, at_even_shares: Equations, closed_set: bool, euclidean: bool) -> Projection:
    """Find the shares of `optimal` if `euclidean`, else of `whitened`: at even shares first, then at those found."""
    first = _project(at_even_shares, closed_set, euclidean)
    return _project(Equations.at_shares(problem, first.shares), closed_set, euclidean)


def _project(equations: Equations, closed_set: bool, euclidean: bool) -> Projection:
    """The weightings share their unconstrained answer, M q, and differ in how it is projected.

    The optimal M has M V = I, so its projection is Euclidean. For Σ^(−1/2), and for I, the distance
    ‖Σ^(−1/2) (V α − q)‖² is (α − M q)ᵀ G (α − M q), plus a constant.
    """
    metric = np.linalg.pinv(equations.response) if euclidean else matrix_power(equations.gram, 0.5)
    return Projection.solve(equations, metric, closed_set)
