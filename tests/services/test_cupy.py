"""All that the real CuPy and NVRTC can show with no GPU, for CUDA 12 and 13."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.service

COMPILE = """
import sys
from cupy.cuda import nvrtc
from osls_dask.backends.cuda import COMPILER_OPTIONS, kernel_source
program = nvrtc.createProgram(kernel_source(), "kernels.cu", (), ())
try:
    nvrtc.compileProgram(program, [*COMPILER_OPTIONS, "-ftz=true", "--ptxas-options=-v", f"-arch={sys.argv[1]}"])
finally:
    print(nvrtc.getProgramLog(program))
assert nvrtc.getCUBIN(program).startswith(b"\\x7fELF")
"""

# Each call that the back end makes, with the parameters that it relies on.
CALLS = {
    "cupy.RawModule": "str code=None, *, str path=None, tuple options=()",
    "cupy.RawModule.get_function": "(self, str name)",
    "cupy.RawKernel.__call__": "(self, grid, block, args",
    "cupy.empty": "(shape, dtype=",
    "cupy.zeros": "(shape, dtype=",
    "cupy.asarray": "(a, dtype=None",
    "cupy.ndarray.get": "(self, stream=None, order='C', out=None, blocking=True)",
    "cupy.ndarray.sum": "(self, axis=None",
    "cupy.get_default_memory_pool().free_bytes": "(self)",
    "cupy.get_default_memory_pool().free_all_blocks": "(self, stream=None)",
    "cupy.cublas.syrk": "(trans, a, out=None, alpha=1.0, beta=0.0, lower=False)",
    "cupy.cuda.Stream": "non_blocking=False",
    "cupy.cuda.runtime.getDeviceCount": "() -> int",
    "cupy.cuda.runtime.driverGetVersion": "() -> int",
    "cupy.cuda.runtime.memGetInfo": "()",
    "cupy.cuda.runtime.memcpy2DAsync": "(intptr_t dst, size_t dpitch, intptr_t src, size_t spitch, size_t width, "
    "size_t height, MemoryKind kind, intptr_t stream)",
    "cupyx.empty_pinned": "(shape, dtype=",
}
SIGNATURES = """
import inspect, sys, unittest.mock, cupy, cupyx, cupy_backends.cuda.libs
cupy_backends.cuda.libs.cublas = unittest.mock.Mock()  # syrk is plain Python; the library is a large download
import cupy.cublas
assert cupy.cuda.runtime.memcpyHostToDevice == 1 and issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
for call in map(eval, sys.argv[1:]):
    try:
        parameters = inspect.signature(call).parameters.values()
        print(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    except ValueError:  # Cython puts it in the docstring
        print(" ".join(call.__doc__.split()))
"""

NO_GPU = """
import osls_dask as osls
from tests import oracle
model = osls.fit(oracle.table([200, 200]), "label", n_features=64)
print(oracle.codes(osls.estimate(model, oracle.table([200, 200], 1))))
try:
    osls.estimate(model, oracle.table([200, 200]), device="gpu")
except osls.InputError as error:
    print(error)
"""


@pytest.fixture(params=["cuda12", "cuda13"])
def python(request, installed):
    paths = os.pathsep.join([str(Path(__file__).parents[2]), sysconfig.get_path("purelib")])
    env = {**os.environ, "PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}
    program = installed(f"{request.param}/bin/python")
    return lambda *arguments: subprocess.check_output([program, "-c", *arguments], env=env, text=True)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_the_kernels_with_everything_in_registers(python, architecture):
    log = python(COMPILE, architecture)
    assert "warning" not in log
    assert {f"{a}_{b}" for a in ("fourier", "network") for b in ("sums", "features")} == set(
        re.findall(r"entry function '(\w+)'", log)
    )
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}


def test_cupy_has_the_signatures_that_the_back_end_relies_on(python):
    for (call, expected), found in zip(CALLS.items(), python(SIGNATURES, *CALLS).splitlines(), strict=True):
        assert expected in found, call


def test_with_cupy_but_no_gpu_auto_is_quiet_and_gpu_says_why(python):
    assert re.match(r"\[\]\n.*no usable GPU: (there is no NVIDIA driver|the driver shows no GPU)", python(NO_GPU))
