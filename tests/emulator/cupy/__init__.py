"""The few calls of CuPy that the product makes, on the CPU and at their least forgiving.

Work runs only when its own stream is waited for, so a missing wait gives a wrong answer. New memory holds NaN, and has
guards on both sides. Kernels are the shipped source, built by g++ with ../shim.h.
"""

from types import SimpleNamespace

import numpy as np

from cupy import cuda
from cupy._kernels import RawModule
from cupy._memory import card, ndarray

__all__ = ["RawModule", "card"]
__version__ = "emulated"


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def zeros(shape, dtype=float):
    array = ndarray(shape, dtype)
    cuda.queue(lambda: array.host.fill(0))
    return array


def asarray(a):
    assert a.flags.c_contiguous  # CuPy would keep another order, and a kernel would misread it
    array, staged = ndarray(a.shape, a.dtype), a.copy()
    cuda.queue(lambda: np.copyto(array.host, staged))
    return array


def cos(a):
    return a.apply(np.cos)


def sin(a):
    return a.apply(np.sin)


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
