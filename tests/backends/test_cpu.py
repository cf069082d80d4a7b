import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from osls_dask.backends.cpu import CpuBackend
from osls_dask.maths.feature_map import CLIP, FeatureMap, FourierBlock, Scaling
from osls_dask.maths.summary import unpack
from tests import oracle


def random_case(seed, n_inputs, rows):
    """A dense block and a sparse one, and (d, n) rows."""
    rng = np.random.default_rng(seed)
    dense, sparse = rng.normal(size=(1, 8, n_inputs)), rng.normal(size=(2, 8, n_inputs))
    blocks = (FourierBlock(dense / n_inputs**0.5), FourierBlock(sparse * (rng.random(sparse.shape) < 2 / n_inputs)))
    feature_map = FeatureMap(Scaling(np.zeros(n_inputs), np.ones(n_inputs)), blocks)
    return feature_map, rng.normal(size=(n_inputs, rows)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(1, 40), st.lists(st.integers(0, 600), min_size=1, max_size=4))
@example(0, 3, [256, 0, 2048, 2049, 1])
def test_sums_and_moments_match_the_oracle(seed, n_inputs, sizes):
    feature_map, rows = random_case(seed, n_inputs, sum(sizes) + 5)
    backend, expected = CpuBackend(feature_map), oracle.features(feature_map, rows.T)
    bounds = np.cumsum([0, *sizes])
    for found, start, stop in zip(backend.sums(rows, bounds), bounds, bounds[1:], strict=False):
        np.testing.assert_allclose(found, expected[start:stop].sum(axis=0), atol=1e-6 * (stop - start), rtol=0)
    moments = backend.moments(rows)
    np.testing.assert_allclose(moments.mean, expected.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(unpack(moments.covariance, 192), np.cov(expected.T, bias=True), atol=1e-7)


def test_float32_sums_do_not_drift_over_millions_of_equal_rows():
    feature_map, row = random_case(0, 2, 1)
    total = CpuBackend(feature_map).sums(np.repeat(row, 4_000_000, axis=1), np.array([0, 4_000_000]))[0]
    np.testing.assert_allclose(total / 4_000_000, oracle.features(feature_map, row.T)[0], atol=1e-6)


def test_clipped_values_give_bounded_features():
    feature_map, rows = random_case(0, 30, 300)
    total = CpuBackend(feature_map).sums(np.sign(rows) * np.float32(CLIP), np.arange(301))
    np.testing.assert_allclose((total**2).sum(axis=1), 2, atol=1e-4)


@pytest.mark.parametrize(("cpu", "features", "lanes"), [("generic", "", 4), ("haswell", "+avx,+avx2,+fma", 8)])
def test_other_processors(cpu, features, lanes, tmp_path):
    if features and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86 processor")
    script = (
        "from osls_dask.backends.vector import NARROW; from tests.backends import test_cpu; print(NARROW);"
        "test_cpu.test_sums_and_moments_match_the_oracle.hypothesis.inner_test(0, 7, [256, 0, 2500, 33]);"
        "test_cpu.test_clipped_values_give_bounded_features()"
    )
    env = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=env, cwd=Path(__file__).parents[2])) == lanes
