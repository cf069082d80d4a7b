"""Least squares for the shares: with no constraint, and exactly over their constraint set."""

import numpy as np
from scipy import optimize

TIE_BREAK = 1e-10  # the weight of even shares, against that of the weakest class
RANK_FLOOR = 1e-12  # times the trace of G; it stands in for the pseudo-inverse when classes coincide


def optimal_m(means: np.ndarray, weighted_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M = G⁻¹ Vᵀ Σ⁻¹, (c, D), and G = Vᵀ Σ⁻¹ V, (c, c), from the means V and Σ⁻¹ V, which are both (D, c).

    M V = I, and MᵀM is the published Σ^(−1/2) (Σ^(−1/2) V Vᵀ Σ^(−1/2))⁺ Σ^(−1/2), with no D × D root.
    """
    gram = (means.T @ weighted_means + weighted_means.T @ means) / 2
    return np.linalg.solve(invertible(gram), weighted_means.T), gram


def invertible(gram: np.ndarray) -> np.ndarray:
    """The (c, c) G, with just enough on its diagonal for classes that coincide."""
    return gram + RANK_FLOOR * np.trace(gram) * np.eye(len(gram))


def solve_shares(design: np.ndarray, goal: np.ndarray, closed_set: bool) -> np.ndarray:
    """The (c,) α that minimises ‖design α − goal‖ with α ≥ 0 and Σ α ≤ 1, or Σ α = 1 in the closed set.

    `design` is (k, c) and `goal` is (k,). The unknown share is one more class, whose column is 0. With shares that sum
    to 1 the residual is B α, where B = design − goal 1ᵀ. Non-negative least squares on ‖B x‖² + (Σ x − 1)² gives an
    exact multiple of the α that minimises ‖B α‖, so no penalty weight is involved.
    """
    n_classes = design.shape[1]
    columns = design if closed_set else np.column_stack([design, np.zeros(len(design))])
    offsets = columns - goal[:, None]
    # Classes that coincide leave the minimum flat. Of the equal answers, take the most even one.
    weakest = np.linalg.norm(design, axis=0).min()
    evenness = np.sqrt(TIE_BREAK) * weakest * np.eye(n_classes, columns.shape[1])
    scale = max(np.linalg.norm(offsets, axis=0).min(), weakest, 1e-300)
    system = np.vstack([offsets / scale, evenness / scale, np.ones(columns.shape[1])])
    right_side = np.append(np.zeros(len(system) - 1), 1)
    multiple, _ = optimize.nnls(system, right_side, maxiter=100 * (n_classes + 1))
    return multiple[:n_classes] / multiple.sum()


def matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    """A power of a symmetric positive semi-definite matrix, with eigenvalues lost to rounding raised a little."""
    values, vectors = np.linalg.eigh(matrix)
    floor = max(1e-14 * values[-1], 1e-150)
    return (vectors * np.maximum(values, floor) ** power) @ vectors.T
