"""Put tests/emulator in the place of CuPy: in this process, or through `environment` in another."""

import importlib
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from osls_dask.backends import devices

FOLDER = str(Path(__file__).with_name("emulator"))


def environment(**more):
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")])), **more}


def _take_modules():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in ("cupy", "cupyx")}


_emulator = {}  # its modules are kept between uses, so that the kernels are built once


@contextmanager
def emulated_gpu(**state):
    environment()
    real = _take_modules()
    sys.modules.update(_emulator)
    sys.path.insert(0, FOLDER)
    card = importlib.import_module("cupy").card
    before = dict(vars(card))
    vars(card).update(state, allocations=[])
    devices._find.cache_clear()
    try:
        yield card
    finally:
        vars(card).update(before)
        sys.path.remove(FOLDER)
        _emulator.update(_take_modules())
        sys.modules.update(real)
        devices._find.cache_clear()
