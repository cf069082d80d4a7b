"""Each kind of block, ready to run on a CPU. `rows` is always standardised, float32, C-contiguous and (d, n)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from osls_dask.backends.classifiers import RUN, Network, count_votes, run_network
from osls_dask.backends.fourier import Bases, feature_sums, write_features
from osls_dask.backends.threads import one_blas_thread
from osls_dask.maths.features.block import Block, LinearBlock
from osls_dask.maths.features.classifiers import ForestBlock, NetworkBlock
from osls_dask.maths.features.fourier import FourierBlock
from osls_dask.maths.features.landmarks import LandmarkBlock

CACHED_RUN = 256  # rows whose features or kernel values stay in the cache
NO_FACTORS = np.zeros(0, np.float32)  # how the compiled loops are told that every row counts once


class CpuBlock(ABC):
    """The features of one block."""

    def __init__(self, block: Block) -> None:
        self._width = block.width

    @abstractmethod
    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        """Fill `out`, (width, m) float64, with the features of rows[:, first:first + m]."""

    @abstractmethod
    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """(keys, width): the sum of the features over rows[:, bounds[k]:bounds[k + 1]], for each k."""

    def weighted_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """As `sums`, with each row's features times its factor."""
        sums = np.zeros((len(bounds) - 1, self._width))
        with one_blas_thread():
            for key, start, stop in _runs(bounds, CACHED_RUN):
                features = np.empty((self._width, stop - start))
                self.write(rows, start, features)
                sums[key] += features @ factors[start:stop]
        return sums


def prepare(block: Block) -> CpuBlock:
    """Make a block ready to run. Every kind of block needs a case here."""
    match block:
        case FourierBlock():
            return _Fourier(block)
        case NetworkBlock():
            return _Network(block)
        case ForestBlock():
            return _Forest(block)
        case LandmarkBlock():
            return _Landmarks(block)
        case LinearBlock():
            return _Linear(block)
    raise TypeError(block.kind)


def _runs(bounds: np.ndarray, size: int) -> Iterator[tuple[int, int, int]]:
    """The key, start and end of runs of up to `size` rows."""
    for key, (first, end) in enumerate(pairwise(bounds.tolist())):
        for start in range(first, end, size):
            yield key, start, min(start + size, end)


class _Fourier(CpuBlock):
    def __init__(self, block: FourierBlock) -> None:
        super().__init__(block)
        self._bases = Bases.compress(block)

    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        write_features(rows, first, self._bases, out)

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return feature_sums(rows, bounds, NO_FACTORS, self._bases)

    def weighted_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return feature_sums(rows, bounds, factors, self._bases)


class _Network(CpuBlock):
    def __init__(self, block: NetworkBlock) -> None:
        super().__init__(block)
        self._network = Network.prepare(block)

    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        run_network(rows, first, first + out.shape[1], NO_FACTORS, self._network, out)

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return self.weighted_sums(rows, bounds, NO_FACTORS)

    def weighted_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(bounds) - 1, self._network.n_classes))
        nowhere = np.empty((0, 0))
        for key, start, stop in _runs(bounds, rows.shape[1]):
            sums[key] = run_network(rows, start, stop, factors, self._network, nowhere)
        return sums


class _Forest(CpuBlock):
    def __init__(self, block: ForestBlock) -> None:
        super().__init__(block)
        self._block = block
        # The fraction of the trees, for each possible number of votes.
        parts = np.linspace(0, 1, block.roots.shape[1] + 1)
        knots = block.knots[:, None]
        self._ramps = np.maximum(parts - knots, 0) / (1 - knots)  # (knots, counts)

    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        out[:] = self._ramps[:, self._votes(rows, first, out.shape[1])].reshape(out.shape)

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        n_keys = len(bounds) - 1
        n_counts = self._ramps.shape[1]
        histograms = np.zeros((n_keys, len(self._block.classes), n_counts))
        for key, start, stop in _runs(bounds, 4 * RUN):
            votes = self._votes(rows, start, stop - start)
            histograms[key] += [np.bincount(class_votes, minlength=n_counts) for class_votes in votes]
        return np.einsum("kcv,tv->ktc", histograms, self._ramps).reshape(n_keys, -1)

    def _votes(self, rows: np.ndarray, first: int, count: int) -> np.ndarray:
        block = self._block
        votes = np.zeros((len(block.classes), count), np.uint8)
        nodes = (block.columns, block.thresholds, block.lefts, block.votes)
        count_votes(rows, first, block.router.copy(), block.roots, nodes, votes)
        return votes


class _Landmarks(CpuBlock):
    def __init__(self, block: LandmarkBlock) -> None:
        super().__init__(block)
        self._block = block

    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        np.matmul(self._block.whitener.T, self._kernel(rows, first, first + out.shape[1]), out=out)

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The whitener is linear, so it is applied to the sums alone."""
        sums = np.zeros((len(bounds) - 1, len(self._block.landmarks)))
        with one_blas_thread():
            for key, start, stop in _runs(bounds, CACHED_RUN):
                sums[key] += self._kernel(rows, start, stop).sum(axis=1)
            return sums @ self._block.whitener

    def _kernel(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        n_read = self._block.landmarks.shape[1]
        return self._block.kernel(rows[:n_read, start:stop])


class _Linear(CpuBlock):
    def __init__(self, block: LinearBlock) -> None:
        super().__init__(block)
        self._inputs = block.inputs

    def write(self, rows: np.ndarray, first: int, out: np.ndarray) -> None:
        out[:] = rows[self._inputs, first : first + out.shape[1]]

    def sums(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return np.array([rows[self._inputs, start:stop].sum(axis=1, dtype=float) for start, stop in pairwise(bounds)])
