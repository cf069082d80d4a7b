"""The GPU back end: the kernels of kernels.cu for the features, cuBLAS for their covariances.

Everything is queued on the calling thread's stream. So the thread decodes its next batch while this one is copied and
summed, and one thread's copies overlap another's kernels. Blocks that have no CUDA kernel run on the CPU.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from osls_dask.backends.base import Factors
from osls_dask.backends.cpu import ROUNDED_ROWS, CpuBackend
from osls_dask.backends.cuda import DeviceArray, DeviceWork, Gpu
from osls_dask.backends.gpu_blocks import GpuBlock, runs_on_gpu
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.moments import Moments

SEGMENT_ROWS = 1024  # summed in float32 by one warp: 32 terms a lane
LEAST_SEGMENT_ROWS = 128  # the rows that a warp takes in one step
SEGMENTS = 256  # per batch, to keep the GPU busy. Wide rows come in small batches, and so get shorter segments


def segment_rows(n_rows: int) -> int:
    """Choose the length of the segments of a batch."""
    return int(np.clip(n_rows // SEGMENTS // LEAST_SEGMENT_ROWS * LEAST_SEGMENT_ROWS, LEAST_SEGMENT_ROWS, SEGMENT_ROWS))


def cut_segments(bounds: np.ndarray) -> np.ndarray:
    """Cut each key's rows into segments, and return (segments, 3): the key, first row and end of each."""
    size = segment_rows(bounds[-1] - bounds[0])
    counts = (np.diff(bounds) + size - 1) // size
    keys = np.repeat(np.arange(len(counts)), counts)
    first_of_key = np.cumsum(counts) - counts
    starts = bounds[keys] + (np.arange(len(keys)) - first_of_key[keys]) * size
    ends = np.minimum(starts + size, bounds[keys + 1])
    return np.stack([keys, starts, ends], axis=1)


class GpuBackend:
    """A `Backend`, whose methods base.py describes. At least one of the map's blocks must run on the GPU."""

    on_gpu = True

    def __init__(self, gpu: Gpu, feature_map: FeatureMap) -> None:
        self._gpu = gpu
        self._cupy = gpu.cupy
        self._feature_map = feature_map
        device_map = replace(feature_map, blocks=tuple(filter(runs_on_gpu, feature_map.blocks)))
        host_blocks = tuple(block for block in feature_map.with_features if not runs_on_gpu(block))
        self._on_device = feature_map.features_of(device_map.blocks)  # (D,)
        self._device_width = device_map.width
        self._host = CpuBackend(replace(feature_map, blocks=host_blocks)) if host_blocks else None
        self._work = DeviceWork(gpu)
        with self._work.on_stream():
            self._blocks = [GpuBlock(gpu, block, place.start) for block, place in device_map.places()]

    def buffer(self, shape: tuple[int, int]) -> np.ndarray:
        return self._gpu.pinned(shape)

    def start_sums(self, rows: np.ndarray, bounds: np.ndarray, factors: Factors = None) -> Callable[[], np.ndarray]:
        segments = cut_segments(bounds)
        present, segments[:, 0] = np.unique(segments[:, 0], return_inverse=True)
        segment_bytes = segment_rows(bounds[-1] - bounds[0]) * 4 * len(rows)
        with self._work.on_stream():
            sums = self._cupy.zeros((len(present), self._device_width), np.float64)
            self._work.in_batches(len(segments), segment_bytes, partial(self._sum_batch, rows, factors, segments, sums))

        def wait() -> np.ndarray:
            by_key = np.zeros((len(bounds) - 1, self._feature_map.width))
            if self._host:
                by_key[:, ~self._on_device] = self._host.start_sums(rows, bounds, factors)()
            with self._work.on_stream():
                by_key[np.ix_(present, self._on_device)] = sums.get()
            return by_key

        return wait

    def add_sums(
        self, rows: DeviceArray, segments: DeviceArray, sums: DeviceArray, factors: DeviceArray | None = None
    ) -> None:
        """Queue the kernels on rows that are already on the device."""
        for block in self._blocks:
            block.add_sums(rows, segments, sums, factors)

    def moments(self, rows: np.ndarray, factors: Factors = None, may_round: bool = False) -> Moments:
        count = rows.shape[1]
        # A covariance needs all the features in one place. Only the CPU rounds them, and the devices must agree.
        if self._host or (may_round and count >= ROUNDED_ROWS):
            return self._all_on_host.moments(rows, factors, may_round)
        width = self._device_width
        if not count:
            return Moments.empty(width)
        with self._gpu.covariance_turn, self._work.on_stream():
            total = self._cupy.zeros(width, np.float64)
            products = self._cupy.zeros((width, width), np.float64)
            self._work.in_batches(count, self._row_bytes, partial(self._moments_batch, rows, factors, total, products))
            on_host = total.get(), products.get()
        return Moments.from_sums(count if factors is None else factors.sum(), *on_host)

    @cached_property
    def _all_on_host(self) -> CpuBackend:
        return CpuBackend(self._feature_map)

    @property
    def _row_bytes(self) -> int:
        """The device memory that one row and its features take."""
        return 4 * self._feature_map.n_inputs + 8 * self._device_width

    def _features(self, rows: np.ndarray, start: int, stop: int) -> DeviceArray:
        features = self._cupy.empty((self._device_width, stop - start), np.float64)
        batch = self._gpu.upload(rows, start, stop)
        for block in self._blocks:
            block.write_features(batch, features)
        return features

    def _sum_batch(
        self, rows: np.ndarray, factors: Factors, segments: np.ndarray, sums: DeviceArray, first: int, end: int
    ) -> None:
        start = int(segments[first, 1])
        stop = int(segments[end - 1, 2])
        within_batch = self._cupy.asarray((segments[first:end] - [0, start, start]).astype(np.int32))
        on_device = None if factors is None else self._gpu.upload(factors[None], start, stop)
        self.add_sums(self._gpu.upload(rows, start, stop), within_batch, sums, on_device)

    def _moments_batch(
        self, rows: np.ndarray, factors: Factors, total: DeviceArray, products: DeviceArray, start: int, stop: int
    ) -> None:
        features = self._features(rows, start, stop)
        if factors is None:
            batch_total = features.sum(axis=1)
        else:
            batch_total = features @ self._cupy.asarray(factors[start:stop])
            features *= self._cupy.asarray(np.sqrt(factors[start:stop]))
        self._gpu.cublas.syrk("N", features, out=products, beta=1.0)  # fills the upper triangle only
        total += batch_total
