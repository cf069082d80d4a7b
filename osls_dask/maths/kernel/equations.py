"""A weighting M turns the D feature means into c equations for the shares: M V α = M q, plus noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.published import optimal_m
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Symmetric

LEAST_RESPONSE = 0.1  # M V is I on the rows that built M; this much must be left of it on the others


@dataclass(frozen=True, eq=False)
class Equations:
    """response α = observed."""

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
        # About a half each, but exactly so that every row of the target counts the same.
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
        """Each class's equation is the mean of that class's in the parts, by its column of the (parts, c) weights."""

        def mean(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.einsum("pc,pc...->c...", weights, np.array(arrays))

        return cls(
            matrices=[mean([part.matrices[fold] for part in parts]) for fold in (0, 1)],
            gram=parts[0].gram,
            response=mean([part.response for part in parts]),
            observed=mean([part.observed for part in parts]),
        )

    def normalised(self) -> Self:
        """Solved for the shares, so that equation i speaks of class i alone; unless some classes cannot be divided."""
        if np.linalg.svd(self.response, compute_uv=False)[-1] < LEAST_RESPONSE:
            return self
        inverse = np.linalg.inv(self.response)
        matrices = [inverse @ m for m in self.matrices]
        return type(self)(matrices, self.gram, np.eye(len(inverse)), inverse @ self.observed)

    def sandwich(self, covariances: Sequence[Symmetric]) -> np.ndarray:
        """M Σ Mᵀ, (c, c), averaged over each fold's Σ."""
        pairs = zip(self.matrices, covariances, strict=True)
        return np.mean([m @ (covariance @ m.T) for m, covariance in pairs], axis=0)
