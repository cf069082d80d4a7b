"""What the pipeline asks of a device."""

from typing import Protocol

import numpy as np

from osls_dask.maths.summary import Moments


class Backend(Protocol):
    """A feature map, ready to run. `rows` is always standardised, float32, C-contiguous and (d, n)."""

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The (keys, D) float64 sums of φ over rows[:, bounds[k]:bounds[k + 1]]."""

    def moments(self, rows: np.ndarray) -> Moments:
        """The count, mean and covariance of φ over the rows."""
