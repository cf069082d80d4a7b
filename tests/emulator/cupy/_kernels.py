import ctypes
import re
import subprocess
import tempfile
import threading
from functools import cache, partial
from pathlib import Path

import numpy as np

from cupy._memory import ndarray
from cupy._streams import queue

_one_at_a_time = threading.Lock()  # the shim keeps threadIdx and the lanes in globals


@cache
def _build(code, options):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", code))
    flags = [*options, "-O2", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "g++",
            *flags,
            "-include",
            Path(__file__).parents[1] / "shim.h",
            "-xc++",
            "-",
            "-o",
            f"{folder}/k.so",
        ]
        subprocess.run(command, input=code + exports, text=True, check=True)
        return ctypes.CDLL(f"{folder}/k.so")


class RawModule:
    def __init__(self, code=None, *, options=()):
        self._library = _build(code, options)

    def get_function(self, name):
        launch, signature = (getattr(self._library, f"{part}_{name}") for part in ("launch", "signature"))
        launch.restype, signature.restype = ctypes.c_bool, ctypes.c_char_p
        return partial(_launch, launch, signature().decode().split())


def _launch(function, signature, grid, block, args):
    # CuPy passes each argument's bytes as they are, and checks nothing.
    assert ["*" * isinstance(a, ndarray) + a.dtype.str[1:] for a in args] == signature
    assert all(type(size) is int for size in (*grid, *block))
    assert (0 < grid[0] < 2**31, 0 < grid[1] < 2**16, block[0] == 32, 0 < block[1] <= 32) == (True,) * 4

    def run():
        values = [np.array(a.data.ptr, np.uint64) if isinstance(a, ndarray) else np.array(a) for a in args]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_at_a_time:
            assert function(pointers, (ctypes.c_uint * 4)(*grid, *block)), "a shuffle missed some lanes"
        for argument in args:
            if isinstance(argument, ndarray):
                argument.check_guards()

    queue(run)
