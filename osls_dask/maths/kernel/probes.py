"""A trace is the sum of zᵀ A z over the columns z of the identity, and nearly that over a few random ones."""

from functools import cache

import numpy as np


@cache
def probes(width: int, count: int) -> np.ndarray:
    """The (D, count) Z for which Z Zᵀ is I on average, and exactly if `count` is D or more. It is always the same."""
    if count >= width:
        return np.eye(width)
    orthonormal, _ = np.linalg.qr(np.random.default_rng(0).choice([-1.0, 1.0], (width, count)))
    return orthonormal * np.sqrt(width / count)
