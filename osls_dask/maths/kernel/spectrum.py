"""The directions in which one second moment exceeds another: the solutions of excess u = w base u, with uᵀ base u = 1.

All D of them cost as much as the covariances of many times D rows. But a solve only ever weighs a few vectors by a
function of w, and for that a small subspace that is grown from those vectors does nearly as well. What it misses is
far less than the sampling error of a small target, and a large target's solve finds them all.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from osls_dask.maths.summaries.symmetric import Cholesky, Symmetric

CLEAN = 1e-4  # of a new direction's squared length: with more outside the subspace, its rounding is harmless
SPENT = 1e-10  # with less than this, it is all rounding


@cache
def probes(width: int, count: int) -> np.ndarray:
    """The (D, count) Z for which Z Zᵀ is I on average, and exactly if `count` is D or more. It is always the same."""
    if count >= width:
        return np.eye(width)
    orthonormal, _ = np.linalg.qr(np.random.default_rng(0).choice([-1.0, 1.0], (width, count)))
    return orthonormal * np.sqrt(width / count)


class Growth(NamedTuple):
    """How a subspace grows: by (excess + pole base)⁻¹ base, whose eigenvalues are 1 / (w + pole).

    So the w from −1 to about the pole are told apart, and those far beyond it fall together near 0.
    """

    pole: float  # over 1
    steps: int
    quiet_steps: int = 0  # are enough, if by then no w has been found above `quiet`
    quiet: float = -1.0


class Spectrum(NamedTuple):
    """k solutions, or the Ritz pairs that stand for them."""

    values: np.ndarray  # w, (k,)
    vectors: np.ndarray  # U, (D, k)

    @classmethod
    def whole(cls, excess: Symmetric, base: Symmetric) -> Self:
        """Find all D."""
        return cls(*linalg.eigh(excess.lower(), base.lower(), overwrite_a=True, overwrite_b=True))

    @staticmethod
    def has_subspace(width: int, n_starts: int, steps: int) -> bool:
        """Whether `seen_by` takes a subspace, which saves nothing once it is half of the whole."""
        return 2 * steps * n_starts <= width

    @classmethod
    def seen_by(cls, excess: Symmetric, base: Symmetric, starts: np.ndarray, growth: Growth) -> Self:
        """Find what the (D, k) vectors see of them, by block Lanczos. No w may be under −1."""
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
