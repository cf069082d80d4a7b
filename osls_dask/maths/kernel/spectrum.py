"""The generalised eigenproblem excess u = w base u, with uᵀ base u = 1, and probes for estimating traces.

The eigenvectors are the directions in which one second moment exceeds another. Finding all D costs as much as the
covariances of many times D rows. But a solve only applies a function of w to a few vectors, so a small Krylov subspace
grown from those vectors does nearly as well. Its error is far below the sampling error of a small target. For a large
target, all D are found.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from osls_dask.maths.summaries.symmetric import Cholesky, Symmetric

CLEAN = 1e-4  # if more of a direction's squared length is outside the subspace, one orthogonalisation is enough
SPENT = 1e-10  # if less is outside, the direction is rounding error and is dropped


@cache
def probes(width: int, count: int) -> np.ndarray:
    """Fixed trace probes: a (D, count) Z with E[Z Zᵀ] = I, and Z Zᵀ = I exactly if `count` ≥ D."""
    if count >= width:
        return np.eye(width)
    orthonormal, _ = np.linalg.qr(np.random.default_rng(0).choice([-1.0, 1.0], (width, count)))
    return orthonormal * np.sqrt(width / count)


class Growth(NamedTuple):
    """How a subspace grows: by (excess + pole base)⁻¹ base, whose eigenvalues are 1 / (w + pole).

    So the w from −1 to about the pole are told apart, and those far beyond it fall together near 0.
    """

    pole: float  # must exceed 1
    steps: int
    quiet_steps: int = 0  # stop after this many steps if no w above `quiet` has been found
    quiet: float = -1.0


class Spectrum(NamedTuple):
    """k eigenpairs, or the Ritz pairs that approximate them."""

    values: np.ndarray  # w, (k,)
    vectors: np.ndarray  # U, (D, k)

    @classmethod
    def whole(cls, excess: Symmetric, base: Symmetric) -> Self:
        """Find all D eigenpairs."""
        return cls(*linalg.eigh(excess.lower(), base.lower(), overwrite_a=True, overwrite_b=True))

    @staticmethod
    def has_subspace(width: int, n_starts: int, steps: int) -> bool:
        """Whether `seen_by` takes a subspace, which saves nothing once it is half of the whole."""
        return 2 * steps * n_starts <= width

    @classmethod
    def seen_by(cls, excess: Symmetric, base: Symmetric, starts: np.ndarray, growth: Growth) -> Self:
        """Find Ritz pairs in the Krylov space of the (D, k) `starts`, by block Lanczos. Every w must be ≥ −1."""
        pole = growth.pole
        if not starts.any() or not cls.has_subspace(base.width, starts.shape[1], growth.steps):
            return cls.whole(excess, base)
        factor = Symmetric.sum_of((1, excess), (pole, base)).factor()
        for step, (weights, images) in enumerate(_grow(factor, base, starts, growth.steps), 1):
            if step == growth.quiet_steps and np.linalg.eigvalsh(weights.T @ images)[0] * (growth.quiet + pole) > 1:
                break
        inverted, rotation = np.linalg.eigh(weights.T @ images)
        inverted = np.maximum(inverted, np.finfo(float).eps / pole)
        return cls(1 / inverted - pole, weights @ (rotation / np.sqrt(inverted)))


def _grow(factor: Cholesky, base: Symmetric, block: np.ndarray, steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Span the Krylov space of a (D, k) block. Each step yields its basis as weights W of the features, and base W."""
    basis, weights, images = (np.empty((len(block), steps * block.shape[1]), order="F") for _ in range(3))
    size = 0
    for _ in range(steps):
        block = _new_directions(factor.whiten(block), basis[:, :size])
        if not block.shape[1]:
            break
        new = slice(size, size + block.shape[1])
        size = new.stop
        basis[:, new] = block
        weights[:, new] = factor.weigh(block)
        images[:, new] = block = base @ weights[:, new]
        yield weights[:, :size], images[:, :size]


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal columns for what a block adds to an orthonormal basis. A second round may mend the rounding."""
    block = block / (np.sqrt(np.einsum("ij,ij->j", block, block)) + 1e-300)
    for _ in range(2):
        block = block - basis @ (basis.T @ block)
        squares, rotation, _ = lapack.dsyev(block.T @ block)
        is_new = squares > SPENT
        block = block @ (rotation[:, is_new] / np.sqrt(squares[is_new]))
        if not is_new.any() or squares[0] > CLEAN:
            break
    return block
