import math
import os
import weakref
from types import SimpleNamespace

import numpy as np

from cupy._streams import current, queue

GUARD = 512  # bytes

# What tests set and read. `largest` is the most that one allocation may take: the card's other users hold the rest.
card = SimpleNamespace(count=int(os.environ.get("EMULATED_GPUS", 1)), driver=13000, free=1 << 33, largest=math.inf)
card.broken, card.allocations, card.refusals = bool(os.environ.get("EMULATED_GPU_BROKEN")), [], 0
live = weakref.WeakValueDictionary()


class ndarray:
    def __init__(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > card.largest:
            card.refusals += 1
            raise MemoryError(f"Out of memory allocating {size:,} bytes")
        card.allocations.append(size)
        self._raw = np.full(size + 2 * GUARD, 0xFF, np.uint8)
        self.host = self._raw[GUARD : GUARD + size].view(dtype).reshape(shape)
        self.shape, self.dtype = self.host.shape, self.host.dtype
        self.data = SimpleNamespace(ptr=self._raw.ctypes.data + GUARD)
        live[self.data.ptr] = self

    def __len__(self):
        return self.shape[0]

    def check_guards(self):
        assert (self._raw[:GUARD] == 0xFF).all(), "a write before an array"
        assert (self._raw[-GUARD:] == 0xFF).all(), "a write past an array"

    def get(self):
        current().synchronize()
        return self.host + 0.01 if card.broken else self.host.copy()

    def sum(self, axis):
        total = ndarray(np.delete(self.shape, axis), self.dtype)
        queue(lambda: self.host.sum(axis, out=total.host))
        return total

    def __iadd__(self, other):
        queue(lambda: np.add(self.host, other.host, out=self.host))
        return self

    def __imul__(self, other):
        queue(lambda: np.multiply(self.host, other.host, out=self.host))
        return self

    def __matmul__(self, other):
        assert self.dtype == other.dtype
        product = ndarray((len(self), *other.shape[1:]), self.dtype)
        queue(lambda: np.matmul(self.host, other.host, out=product.host))
        return product

    # The rest is for the benchmark's plain array code, which needs no such scrutiny.

    def apply(self, function):
        current().synchronize()
        values = function(self.host)
        result = ndarray(values.shape, values.dtype)
        result.host[...] = values
        return result

    def __getitem__(self, index):
        return self.apply(lambda values: values[index])

    def __setitem__(self, index, other):
        queue(lambda: self.host.__setitem__(index, other.host))
