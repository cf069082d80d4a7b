"""The blocks that kernels.cu runs: their arrays on the device, and their launches."""

import math
from typing import Any

import numpy as np

from osls_dask.backends.cuda import DeviceArray, Gpu
from osls_dask.maths.features.block import Block
from osls_dask.maths.features.classifiers import HIDDEN_UNITS, NETWORK_CLASSES, NetworkBlock
from osls_dask.maths.features.fourier import FourierBlock

WARP = 32
WARPS = 4  # in a CUDA block. They take four tiles of the same rows, or divide a segment for the network


def runs_on_gpu(block: Block) -> bool:
    """Whether the block has a CUDA kernel. Any other block runs on the worker's CPU."""
    if isinstance(block, NetworkBlock):
        return block.units == HIDDEN_UNITS and block.width <= NETWORK_CLASSES
    return isinstance(block, FourierBlock)


class GpuBlock:
    """One block on the device.

    `offset` is the index of the block's first feature in the feature map. `rows` are (d, n), and on the device.
    """

    def __init__(self, gpu: Gpu, block: Block, offset: int) -> None:
        self._gpu = gpu
        self._kind = block.kind
        if isinstance(block, FourierBlock):
            arguments = _fourier_arguments(block)
            self._feature_warps = WARPS
            self._groups = math.ceil(len(block.bases) / WARPS)
        else:
            assert isinstance(block, NetworkBlock)
            arguments = _network_arguments(block)
            self._feature_warps = self._groups = 1
        on_device = [gpu.cupy.asarray(one) if isinstance(one, np.ndarray) else one for one in arguments]
        self._arguments = [np.int32(offset), *on_device]

    def add_sums(
        self, rows: DeviceArray, segments: DeviceArray, sums: DeviceArray, factors: DeviceArray | None
    ) -> None:
        """Queue adding each segment's features, times any (n,) factors, to its key's row of the (keys, D) sums."""
        weighting = (np.int32(0), rows) if factors is None else (np.int32(1), factors)  # `rows` is a placeholder
        stride = np.int32(rows.shape[1])
        self._launch("sums", len(segments), WARPS, rows, stride, *weighting, segments, sums, np.int32(sums.shape[1]))

    def write_features(self, rows: DeviceArray, out: DeviceArray) -> None:
        """Queue writing this block's part of the (D, n) features."""
        self._launch(
            "features", math.ceil(rows.shape[1] / WARP), self._feature_warps, rows, np.int32(rows.shape[1]), out
        )

    def _launch(self, name: str, blocks: int, warps: int, *arguments: object) -> None:
        kernel = self._gpu.kernel(f"{self._kind}_{name}")
        kernel((blocks, self._groups), (WARP, warps), (*arguments, *self._arguments))


def _fourier_arguments(block: FourierBlock) -> tuple[Any, ...]:
    """Each tile keeps only the columns that it uses, with their 8 weights in turns."""
    tiles, columns = np.nonzero(block.bases.any(axis=1))
    starts = np.searchsorted(tiles, np.arange(len(block.bases) + 1))
    turns = (block.bases[tiles, :, columns] / (2 * np.pi)).astype(np.float32, order="C")
    return np.int32(len(block.bases)), starts.astype(np.int32), columns.astype(np.int32), turns, np.float64(block.scale)


def _network_arguments(block: NetworkBlock) -> tuple[Any, ...]:
    """Both layers have the hidden units along their last axis, to be loaded four at a time."""
    hidden = block.hidden.transpose(0, 2, 1).astype(np.float32, order="C")
    output = block.output[:, :, :-1].astype(np.float32, order="C")
    biases = block.output[:, :, -1].astype(np.float32, order="C")
    return np.int32(len(block.router)), np.int32(block.width), block.router.copy(), hidden, output, biases
