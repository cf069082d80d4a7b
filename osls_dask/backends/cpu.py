"""The CPU back end: Numba for the features, BLAS for their covariances."""

import numpy as np

from osls_dask.backends.fourier import Bases, feature_sums, write_features
from osls_dask.backends.threads import one_blas_thread
from osls_dask.maths.feature_map import FeatureMap
from osls_dask.maths.summary import Moments, pack

COVARIANCE_BLOCK = 2000  # rows whose features exist at one time


class CpuBackend:
    def __init__(self, feature_map: FeatureMap) -> None:
        self._bases = [Bases.of(block) for block in feature_map.blocks]
        self._edges = np.cumsum([block.width for block in feature_map.blocks])

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return np.hstack([feature_sums(rows, bounds, bases) for bases in self._bases])

    def moments(self, rows: np.ndarray) -> Moments:
        count, width = rows.shape[1], int(self._edges[-1])
        if not count:
            return Moments.empty(width)
        # Float64 products: the weightings invert this matrix, and would magnify float32's rounding. Features are
        # bounded by 1, so subtracting the mean afterwards cancels nothing that the ridge does not cover.
        total, products = np.zeros(width), np.zeros((width, width))
        buffer, square = np.empty(width * min(count, COVARIANCE_BLOCK)), np.empty((width, width))
        with one_blas_thread():
            for start in range(0, count, COVARIANCE_BLOCK):
                features = buffer[: width * min(COVARIANCE_BLOCK, count - start)].reshape(width, -1)
                for bases, part in zip(self._bases, np.split(features, self._edges[:-1]), strict=True):
                    write_features(rows, start, bases, part)
                total += features.sum(axis=1)
                products += np.matmul(features, features.T, out=square)
        products -= np.outer(total, total / count, out=square)
        return Moments(count, total / count, pack(products) / count)
