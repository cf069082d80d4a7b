"""Run the back ends' shared tests on the GPU, then time its kernel beside plain CuPy and the CPU kernel.

    python benchmarks/gpu.py [--columns 10 384]

It needs CuPy, NumPy, SciPy, pandas, Numba, threadpoolctl, pytest and Hypothesis, but neither Dask nor an installed
package. Each time is the best of the repeats, and each answer is compared with the CPU's.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from osls_dask import InputError  # noqa: E402
from osls_dask.backends.cpu import CpuBackend  # noqa: E402
from osls_dask.backends.cuda import Gpu  # noqa: E402
from osls_dask.backends.devices import choose_gpu  # noqa: E402
from osls_dask.backends.gpu import GpuBackend, cut_segments  # noqa: E402
from osls_dask.maths.features.design import TrainingRows, design_feature_map  # noqa: E402
from osls_dask.maths.features.fourier import FourierBlock  # noqa: E402
from osls_dask.options import FitOptions  # noqa: E402

TARGET = 5  # times plain CuPy
BATCH_ROWS, SAMPLE_ROWS = 262_144, 25_000
PLAIN_BLOCKS = (16_384, 65_536, 262_144)  # rows at a time; plain CuPy is given the best of them


def plain_sums(cupy: Any, block: FourierBlock, frequencies: Any, rows: Any, size: int) -> np.ndarray:
    """What one would write first: a matrix product, cos, sin and sums, in float32."""
    total = cupy.zeros((2, len(frequencies)), np.float64)
    for start in range(0, rows.shape[1], size):
        phases = frequencies @ rows[:, start : start + size]
        total[0] += cupy.cos(phases).sum(axis=1)
        total[1] += cupy.sin(phases).sum(axis=1)
    return total.get().ravel() * block.scale


def best(job: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    answer, times = job(), []  # the first call compiles; every job ends by fetching its answer, which waits for it
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times), answer


def benchmark(gpu: Gpu, n_columns: int, n_rows: int, repeats: int) -> None:
    rng, cupy = np.random.default_rng(0), gpu.cupy
    pilot = TrainingRows(rng.normal(size=(4000, n_columns)), np.arange(4000) % 10, set_aside=np.zeros(4000, bool))
    feature_map = design_feature_map(pilot, FitOptions(), open_set_only=True)
    ours, cpu, fourier = GpuBackend(gpu, feature_map), CpuBackend(feature_map), feature_map.fourier
    rows, bounds = ours.buffer((n_columns, n_rows)), np.array([0, n_rows])
    rng.standard_normal(dtype=np.float32, out=rows)
    with gpu.stream:
        resident, segments = cupy.asarray(rows), cupy.asarray(cut_segments(bounds).astype(np.int32))
        frequencies = cupy.asarray(fourier.frequencies.astype(np.float32))

        def kernel() -> np.ndarray:
            sums = cupy.zeros((1, feature_map.width), np.float64)
            ours.add_sums(resident, segments, sums)
            return sums.get()[0]

        def with_copies() -> np.ndarray:
            edges = [*range(0, n_rows, BATCH_ROWS), n_rows]
            return sum(ours.start_sums(rows, np.array(pair))()[0] for pair in pairwise(edges))

        plain = [
            best(partial(plain_sums, cupy, fourier, frequencies, resident, size), repeats) for size in PLAIN_BLOCKS
        ]
        timings = {
            "CPU kernel, one core": best(lambda: cpu.start_sums(rows, bounds)()[0], 1),
            "plain CuPy, rows on the GPU": min(plain, key=lambda timing: timing[0]),
            "CUDA kernel, rows on the GPU": best(kernel, repeats),
            "CUDA kernel, copies included, one thread": best(with_copies, repeats),
        }
    (_, expected), (plain_seconds, _), (kernel_seconds, _), _ = timings.values()
    print(f"{n_rows:,} rows of {n_columns} columns, D = {feature_map.width}")
    for name, (seconds, sums) in timings.items():
        gap = np.abs(sums - expected[: len(sums)]).max() / n_rows
        print(f"{name:>42}: {n_rows / seconds / 1e6:9.1f} M rows/s; means within {gap:.0e} of the CPU's")
        if not gap < 1e-6:
            raise SystemExit("That answer is wrong.")
    sample = np.ascontiguousarray(rows[:, :SAMPLE_ROWS])
    for name, backend in {"CPU": cpu, "GPU": ours}.items():
        rate = sample.shape[1] / best(partial(backend.moments, sample), repeats)[0]
        print(f"{'covariance, ' + name:>42}: {rate / 1e6:9.1f} M rows/s")
    print(f"The kernel is {plain_seconds / kernel_seconds:.1f} times plain CuPy; the target is {TARGET}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--columns", type=int, nargs="+", default=[10, 384])
    parser.add_argument("--rows", type=int, help="by default, 320 MB of them")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    try:
        gpu = choose_gpu("gpu")
    except InputError as error:
        raise SystemExit(str(error)) from None
    if pytest.main([str(ROOT / "tests/backends/test_backends.py"), "-q", "-m", "gpu"]):
        raise SystemExit("The tests failed, so nothing was timed.")
    print(gpu.cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "with CuPy", gpu.cupy.__version__)
    for n_columns in args.columns:
        benchmark(gpu, n_columns, args.rows or 80_000_000 // n_columns, args.repeats)


if __name__ == "__main__":
    main()
