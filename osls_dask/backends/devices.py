"""Which device a process uses. It looks for a GPU once, and trusts it only after checking it against the CPU."""

import importlib
import socket
import threading
from functools import cache
from typing import NamedTuple

import numpy as np

from osls_dask.backends.base import Backend
from osls_dask.backends.cpu import CpuBackend
from osls_dask.backends.cuda import Gpu
from osls_dask.backends.gpu import GpuBackend
from osls_dask.backends.gpu_blocks import runs_on_gpu
from osls_dask.errors import INSTALL_CUPY, InputError
from osls_dask.maths.features.classifiers import FOLDS, HIDDEN_UNITS, NetworkBlock
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.features.fourier import TILE_BASES, FourierBlock

NO_DEVICE = 100  # cudaErrorNoDevice
TOLERANCE = 1e-6  # for a mean or a covariance; the CPU and the GPU differ by a tenth of this at most

_lock = threading.Lock()


class _Absent(Exception):
    """There is no GPU to use, as opposed to one that does not work."""


class _Finding(NamedTuple):
    gpu: Gpu | None
    cause: str = ""
    failed: bool = False


def open_backend(feature_map: FeatureMap, device: str) -> Backend:
    """Run the feature map on this process's GPU, if there is one and `device` allows it, and else on the CPU."""
    gpu = choose_gpu(device)
    if gpu and any(map(runs_on_gpu, feature_map.blocks)):
        return GpuBackend(gpu, feature_map)
    return CpuBackend(feature_map)


def choose_gpu(device: str) -> Gpu | None:
    """Return this process's GPU, or None for the CPU. If `device` is gpu and none works, raise InputError."""
    if device == "cpu":
        return None
    with _lock:
        found = _find()
    if device == "gpu" and found.gpu is None:
        raise InputError(
            f"device is 'gpu' (--device gpu), but {socket.gethostname()} has no usable GPU: {found.cause}. "
            f"{INSTALL_CUPY}, or set device to 'auto'."
        )
    return found.gpu


def gpu_failures(device: str) -> set[str]:
    """Say why device='auto' did not use this process's GPU, if there is a GPU and it failed."""
    if device == "auto" and choose_gpu(device) is None and _find().failed:
        return {f"{socket.gethostname()}: {_find().cause}"}
    return set()


def count_gpus() -> int:
    """Count this machine's GPUs.

    It makes no CUDA context, so a driver that asks takes no memory from the workers' cards.
    """
    try:
        return _count()
    except Exception:  # the workers will meet the same error, and report it
        return 0


def _count() -> int:
    try:
        runtime = importlib.import_module("cupy").cuda.runtime
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        raise _Absent("CuPy is not installed") from None
    try:
        count = int(runtime.getDeviceCount())
    except Exception as error:
        if getattr(error, "status", None) != NO_DEVICE:
            if runtime.driverGetVersion():  # no driver at all gives the same status as one that is too old
                raise
            raise _Absent("there is no NVIDIA driver") from None
        count = 0
    if not count:
        raise _Absent("the driver shows no GPU")
    return count


@cache
def _find() -> _Finding:
    try:
        _count()
        gpu = Gpu()
        _check(gpu)
    except _Absent as absent:
        return _Finding(None, str(absent))
    except Exception as error:  # CuPy, NVRTC, cuBLAS and the driver each have their own exception types
        return _Finding(None, f"{type(error).__name__}: {' '.join(str(error).split())[:400]}", failed=True)
    return _Finding(gpu)


def _check(gpu: Gpu) -> None:
    """Run every CUDA kernel and cuBLAS on uneven sizes, and compare the results with the CPU's."""
    rng = np.random.default_rng(0)
    fourier = FourierBlock(rng.normal(size=(2, TILE_BASES, 3)))
    network_shapes = [(3,), (FOLDS, HIDDEN_UNITS, 4), (FOLDS, 5, HIDDEN_UNITS + 1)]
    network = NetworkBlock(*(rng.normal(0, 0.5, shape) for shape in network_shapes))
    feature_map = FeatureMap(3, (fourier, network))
    bounds = np.array([0, 37, 37, 1200])
    rows = rng.standard_normal((3, bounds[-1]), np.float32)

    def answers(backend: Backend) -> np.ndarray:
        buffer = backend.buffer((3, bounds[-1]))
        buffer[:] = rows
        means = backend.start_sums(buffer, bounds)() / np.maximum(np.diff(bounds), 1)[:, None]
        moments = backend.moments(rows)
        return np.concatenate([means.ravel(), moments.mean, moments.covariance])

    gap = np.abs(answers(GpuBackend(gpu, feature_map)) - answers(CpuBackend(feature_map))).max()
    if not gap <= TOLERANCE:  # written so that NaN fails too
        raise ArithmeticError(f"its answer to a small check is {gap:.2g} away from the CPU's")
