"""One process's use of the GPU: CuPy, the compiled kernels, a stream for each thread, and copies of rows."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

import numpy as np

COMPILER_OPTIONS = ("--std=c++17",)
BATCH_BYTES = 256 << 20  # the most device memory for a thread's batch
FREE_PART = 1 / 8  # and at most this fraction of the free memory, since other threads and programs use the GPU too
DeviceArray = Any  # a cupy.ndarray; CuPy is optional, so its types cannot be named


def kernel_source() -> str:
    """The CUDA code that is shipped with the package."""
    return resources.files(__package__).joinpath("kernels.cu").read_text()


def is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool and RMM raise a MemoryError; cuBLAS and the runtime have statuses of their own."""
    statuses = ("CUBLAS_STATUS_ALLOC_FAILED", "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")
    return isinstance(error, MemoryError) or any(status in str(error) for status in statuses)


class Gpu:
    """This process's GPU. The constructor imports CuPy, and lets any error of that import through."""

    def __init__(self) -> None:
        self.cupy: Any = importlib.import_module("cupy")
        self.cublas: Any = importlib.import_module("cupy.cublas")
        self._cupyx: Any = importlib.import_module("cupyx")
        self._module = self.cupy.RawModule(code=kernel_source(), options=COMPILER_OPTIONS)
        self._kernels: dict[str, Any] = {}
        self._thread = threading.local()
        self.covariance_turn = threading.Lock()  # D × D matrices are the only large arrays, so threads take turns

    def kernel(self, name: str) -> Any:
        """A function of kernels.cu, compiled on first use."""
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        return self._kernels[name]

    @property
    def stream(self) -> Any:
        """This thread's stream.

        It lasts as long as its thread, because CuPy's pool reuses a block only on the stream that freed it.
        """
        if not hasattr(self._thread, "stream"):
            self._thread.stream = self.cupy.cuda.Stream(non_blocking=True)
        return self._thread.stream

    def free_bytes(self) -> int:
        """Count the memory that is free on the card or in CuPy's pool."""
        on_card, _ = self.cupy.cuda.runtime.memGetInfo()
        return int(on_card + self.cupy.get_default_memory_pool().free_bytes())

    def pinned(self, shape: tuple[int, int]) -> np.ndarray:
        """Allocate pinned float32 host memory, from which copies to the GPU are asynchronous."""
        try:
            return self._cupyx.empty_pinned(shape, np.float32)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return np.empty(shape, np.float32)  # the host has no more to pin; copies still work, but wait

    def upload(self, rows: np.ndarray, start: int, stop: int) -> DeviceArray:
        """Queue a copy of rows[:, start:stop] on this thread's stream, which must be the current one."""
        runtime = self.cupy.cuda.runtime
        size = rows.itemsize
        copy = self.cupy.empty((len(rows), stop - start), np.float32)
        line = (stop - start) * size
        source = rows.ctypes.data + start * size
        pitch = rows.shape[1] * size
        runtime.memcpy2DAsync(
            copy.data.ptr, line, source, pitch, line, len(rows), runtime.memcpyHostToDevice, self.stream.ptr
        )
        return copy


class DeviceWork:
    """Fits one thread's work into the card's memory."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        with self.on_stream():
            self._batch_bytes = min(BATCH_BYTES, int(FREE_PART * gpu.free_bytes()))

    def in_batches(self, items: int, item_bytes: int, run: Callable[[int, int], None]) -> None:
        """Call run(start, stop) over the items, halving the batch whenever memory runs out.

        `run` must allocate before it adds to any total, so that it can be retried.
        """
        start = 0
        while start < items:
            size = min(items - start, max(1, self._batch_bytes // item_bytes))
            try:
                run(start, start + size)
                start += size
                continue
            except Exception as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            self._batch_bytes = size // 2 * item_bytes
            # cuBLAS allocates outside the pool. By now the traceback has let go of the failed batch's arrays.
            self._gpu.cupy.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """Queue the work of the `with` block on this thread's stream."""
        try:
            with self._gpu.stream:
                yield
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise MemoryError(
                f"The GPU has too little free memory for even the smallest batch ({error}). Free some, fit with a "
                "lower n_features (--n-features), or set device to 'cpu' (--device cpu)."
            ) from None
