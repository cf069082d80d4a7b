"""The interface that the CPU and GPU back ends give to the passes."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from osls_dask.maths.summaries.moments import Moments

# Spare rows in a buffer. Without them, a power-of-two stride would put every column in the same CPU cache sets.
PADDING = 144
Factors = np.ndarray | None  # (n,): the rows' weights, in float32 for the sums; None if every row counts once


class Backend(Protocol):
    """A feature map, ready to run in one thread. `rows` is always standardised, float32, C-contiguous and (d, n)."""

    on_gpu: bool

    def buffer(self, shape: tuple[int, int]) -> np.ndarray:
        """Allocate a buffer for rows, in the memory that this device reads fastest."""

    def start_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: Factors = None) -> Callable[[], np.ndarray]:
        """Start on the (keys, D) float64 sums of φ over rows[:, bounds[k]:bounds[k + 1]], each times its factor.

        The returned function waits for them. `rows` and `factors` must not change until it has been called.
        """

    def moments(self, rows: np.ndarray, factors: Factors = None, may_round: bool = False) -> Moments:
        """The count, mean and covariance of φ over the rows. With factors, the count is their sum.

        With `may_round`, the covariance of many rows comes from rounded features (rounded.py).
        """
