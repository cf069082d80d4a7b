"""The CPU back end: Numba for the features, and BLAS or rounded.py for their covariances."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from osls_dask.backends.base import Factors
from osls_dask.backends.cpu_blocks import prepare
from osls_dask.backends.rounded import RUN, add_rounded, rounding_buffer
from osls_dask.backends.threads import one_blas_thread
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.moments import Moments

COVARIANCE_BLOCK = 2000  # the most rows whose features exist at one time
ROUNDED_ROWS = 2000  # fewer are quick enough in float64


class CpuBackend:
    """A `Backend`, whose methods base.py describes."""

    on_gpu = False

    def __init__(self, feature_map: FeatureMap) -> None:
        self._width = feature_map.width
        self._blocks = [(prepare(block), place) for block, place in feature_map.places()]

    def buffer(self, shape: tuple[int, int]) -> np.ndarray:
        return np.empty(shape, np.float32)

    def start_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: Factors = None) -> Callable[[], np.ndarray]:
        if factors is None:
            sums = np.hstack([block.sums(rows, bounds) for block, _ in self._blocks])
        else:
            sums = np.hstack([block.weighted_sums(rows, bounds, factors) for block, _ in self._blocks])
        return lambda: sums

    def moments(self, rows: np.ndarray, factors: Factors = None, may_round: bool = False) -> Moments:
        count = rows.shape[1]
        if not count:
            return Moments.empty(self._width)
        if may_round and count >= ROUNDED_ROWS:
            return self._rounded_moments(rows, factors)
        total = np.zeros(self._width)
        products = np.empty((self._width, self._width))
        with one_blas_thread():
            for run, features in self.features(rows):
                if factors is None:
                    total += features @ np.ones(features.shape[1])
                else:
                    total += features @ factors[run]
                    features *= np.sqrt(factors[run])
                if run.start:
                    products += features @ features.T
                else:
                    np.matmul(features, features.T, out=products)
        return Moments.from_sums(count if factors is None else factors.sum(), total, products)

    def features(self, rows: np.ndarray, run_rows: int = COVARIANCE_BLOCK) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of the rows, each with its (D, run) features, which the next run overwrites."""
        count = rows.shape[1]
        buffer = np.empty(self._width * min(count, run_rows))
        for start in range(0, count, run_rows):
            size = min(run_rows, count - start)
            features = buffer[: self._width * size].reshape(self._width, size)
            for block, place in self._blocks:
                block.write(rows, start, features[place])
            yield slice(start, start + size), features

    def _rounded_moments(self, rows: np.ndarray, factors: Factors) -> Moments:
        """Only the covariance comes from rounded features. The mean is exact, since shares are computed from it."""
        count = rows.shape[1] if factors is None else factors.sum()
        factors = np.ones(rows.shape[1]) if factors is None else factors
        total, rounded_total = np.zeros((2, self._width))
        products = np.zeros((self._width, self._width))
        whole = rounding_buffer(self._width)
        with one_blas_thread():
            for run, features in self.features(rows, RUN):
                total += features @ factors[run]
                add_rounded(features, np.sqrt(factors[run]), whole, rounded_total, products)
        return replace(Moments.from_sums(count, rounded_total, products.T), mean=total / count)
