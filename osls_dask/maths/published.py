"""The estimator of Dussap's talk (2024), with nothing added. kernel/ builds the robust one on these parts.

Class i has n_i rows, whose D features have the mean μ_i and the covariance Σ_i. V = [μ_1 … μ_c] is (D, c). The target
has m rows, whose features have the mean q. With a weighting M,

    α̂ = argmin ‖M (V α − q)‖   over α ≥ 0 and Σ α ≤ 1   (closed set: Σ α = 1)
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

RIDGE = 1.0  # the automatic λ, in mean eigenvalues of Σ_α at even shares
ROUNDING_RIDGE = 1e-13  # times the trace of a covariance, which is more than its rounding
RANK_FLOOR = 1e-12  # times the trace of G; it stands in for the pseudo-inverse when classes coincide
TIE_BREAK = 1e-10  # the weight of even shares, against that of the weakest class

MixCovariances = Callable[[np.ndarray], np.ndarray]  # from (c,) weights w to the (D, D) Σ w_i Σ_i


class PublishedFit(NamedTuple):
    """The shares, with the weighting M and the ridge that produced them."""

    shares: np.ndarray  # (c,)
    unknown: float
    m: np.ndarray  # (c, D) for `optimal`, and else (D, D)
    criterion: float
    ridge: float


def solve_published(
    means: np.ndarray,
    mix: MixCovariances,
    target_mean: np.ndarray,
    weighting: str,
    ridge: float | None,
    closed_set: bool,
) -> PublishedFit:
    """M depends on Σ_α = Σ α_i Σ_i + λ I. So solve at even shares, rescale the answer to sum to 1, and solve again."""
    width, n_classes = means.shape
    even = np.full(n_classes, 1 / n_classes)
    total_variance = float(np.trace(mix(even))) or 1.0
    ridge = RIDGE * total_variance / width if ridge is None else ridge
    shares = even
    for _ in range(2):
        covariance = mix(shares / shares.sum() if shares.any() else even)
        covariance += max(ridge, ROUNDING_RIDGE * total_variance) * np.eye(width)
        m = weighting_matrix(weighting, means, covariance)
        shares = solve_shares(m @ means, m @ target_mean, closed_set)
    unknown = 0.0 if closed_set else max(1 - float(shares.sum()), 0.0)
    variance = float(((m @ covariance) * m).sum())
    return PublishedFit(shares, unknown, m, criterion(variance, (m @ means).T @ (m @ means)), ridge)


def weighting_matrix(weighting: str, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """M = I for `identity`, Σ_α^(−1/2) for `whitened`, and the M that minimises the criterion for `optimal`."""
    if weighting == "identity":
        return np.eye(len(means))
    if weighting == "whitened":
        np.linalg.cholesky(covariance)  # raises unless the covariance is positive definite
        return matrix_power(covariance, -0.5)
    return optimal_m(means, linalg.cho_solve(linalg.cho_factor(covariance), means))[0]


def optimal_m(means: np.ndarray, weighted_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M = G⁻¹ Vᵀ Σ⁻¹, (c, D), and G = Vᵀ Σ⁻¹ V, (c, c), from the means V and Σ⁻¹ V, which are both (D, c).

    M V = I, and MᵀM is the talk's Σ^(−1/2) (Σ^(−1/2) V Vᵀ Σ^(−1/2))⁺ Σ^(−1/2), with no D × D root.
    """
    gram = (means.T @ weighted_means + weighted_means.T @ means) / 2
    return np.linalg.solve(invertible(gram), weighted_means.T), gram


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


def sensitivity(design: np.ndarray, closed_set: bool) -> np.ndarray:
    """The (c + 1, k) Jacobian A of the c shares and the unknown share in `goal`, away from the bounds.

    With the design M V, the delta method gives them the covariance A M (Σ_Q / m + Σ α_i² Σ_i / n_i) Mᵀ Aᵀ for this A.
    """
    free = np.eye(design.shape[1])
    if closed_set:  # the last class takes what the others leave
        free = free[:, :-1] - free[:, -1:]
    known = free @ np.linalg.pinv(design @ free, rtol=1e-9)
    return np.vstack([known, np.zeros(len(design)) if closed_set else -known.sum(axis=0)])


def criterion(variance: float, gram: np.ndarray) -> float:
    """Tr(M Σ_α Mᵀ) / λ_min((M V)ᵀ M V), where `variance` is the trace. It is infinite if V loses rank."""
    smallest = np.linalg.eigvalsh(gram)[0]
    return math.inf if smallest <= RANK_FLOOR * np.trace(gram) else max(float(variance / smallest), 0.0)


def delta_min(means: np.ndarray) -> float:
    """Δ_min, the second smallest eigenvalue of the centred Gram matrix of the μ_i. It is NaN for one class."""
    if means.shape[1] < 2:
        return math.nan
    centred = means - means.mean(axis=1, keepdims=True)
    return max(float(np.linalg.eigvalsh(centred.T @ centred)[1]), 0.0)


def bounds(delta: float, of_weighting: float, n: float, m: float) -> dict[str, float]:
    """The guarantees on ‖α̂ − α‖ up to their constants, from Δ_min, the criterion, n = min n_i and m.

    With nothing unknown:   Δ_min^(−1/2) (1/√n + 1/√m)
    With unknown rows N:    Δ_min^(−1/2) (‖Φ(N)‖ n^(−1/4) + ‖Π Φ(N)‖), with ‖Φ(N)‖ ≤ 1. The last term is unobservable
    For any M, and nothing unknown:   1/n + 1/m + √criterion (1/√n + 1/√m)
    """
    rate = n**-0.5 + m**-0.5
    amplification = delta**-0.5 if delta else math.inf
    return {
        "delta_min": delta,
        "criterion": of_weighting,
        "bound_closed_set": amplification * rate,
        "bound_open_set_sampling_term": amplification * n**-0.25,
        "bound_weighted": 1 / n + 1 / m + math.sqrt(of_weighting) * rate,
    }


def invertible(gram: np.ndarray) -> np.ndarray:
    """Add just enough to the diagonal of the (c, c) G to invert it when classes coincide."""
    return gram + RANK_FLOOR * np.trace(gram) * np.eye(len(gram))


def matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    """A power of a symmetric positive semi-definite matrix, with eigenvalues lost to rounding raised a little."""
    values, vectors = np.linalg.eigh(matrix)
    floor = max(1e-14 * values[-1], 1e-150)
    return (vectors * np.maximum(values, floor) ** power) @ vectors.T
