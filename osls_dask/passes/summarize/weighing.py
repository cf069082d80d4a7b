"""The extra sums that a task keeps when its rows have weights."""

import numpy as np

from osls_dask.backends.base import Backend
from osls_dask.lake.batch import add_up_by
from osls_dask.passes.summarize.key_sums import DROPPED, SQUARES, SWING, USED, KeySums

# The least weight of a row, relative to its key's mean. It changes no sum, and avoids slow subnormal float32 numbers.
LEAST_FACTOR = 1e-15


class Weigher:
    """Adds up weights. A row's *factor* is its weight divided by its key's mean weight, which always fits float32."""

    def __init__(self, mean_weights: np.ndarray, found: KeySums) -> None:
        self._units = np.append(mean_weights, np.inf)  # the last is for the rows that are left out
        self._found = found

    def factors(self, weights: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Turn (n,) weights into float32 factors."""
        return np.maximum(weights / self._units.take(keys), LEAST_FACTOR).astype(np.float32)

    def add_dropped(self, factors: np.ndarray, keys: np.ndarray) -> None:
        """Add the weight of some rows that have missing values."""
        self._found.masses[:, DROPPED] += self._by_key(factors, keys) * self._units[:-1]

    def add_used(self, factors: np.ndarray, keys: np.ndarray) -> None:
        """Add the weight of the rows in the sums."""
        self._found.masses[:, USED] += self._by_key(factors, keys) * self._units[:-1]
        self._found.masses[:, SQUARES] += self._by_key(np.square(factors, dtype=float), keys) * self._units[:-1] ** 2

    def as_weights(self, sums: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Turn some keys' (keys, D) sums under the factors into sums under the weights."""
        return sums * self._units[keys, None]

    def add_swings(self, backend: Backend, rows: np.ndarray, slots: np.ndarray, factors: np.ndarray) -> None:
        """Add to the *swings* the sums over sample B minus the sums over sample A, of (d, n) sampled rows."""
        signed = np.where(slots % 2, factors, -factors)
        keys = slots // 2
        order = np.argsort(keys, kind="stable")
        present, starts = np.unique(keys[order], return_index=True)
        wait = backend.start_sums(rows.take(order, axis=1), np.append(starts, len(keys)), signed[order])
        self._found.swings[present] += self.as_weights(wait(), present)
        self._found.masses[:, SWING] += self._by_key(signed, keys) * self._units[:-1]

    def _by_key(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return add_up_by(keys, values, len(self._units) - 1)
