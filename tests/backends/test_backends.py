"""What every back end must do: the CPU, the GPU code on the emulator, and a real GPU if there is one.

Nothing here needs Dask.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from osls_dask.backends import devices
from osls_dask.backends.cpu import CpuBackend
from osls_dask.backends.gpu import GpuBackend
from osls_dask.maths.design import design_feature_map
from osls_dask.maths.feature_map import CLIP
from osls_dask.maths.summary import unpack
from osls_dask.options import FitOptions
from tests import oracle
from tests.backends.cases import random_case
from tests.emulation import emulated_gpu


@pytest.fixture(scope="module", params=["cpu", "emulated", *["cuda"] * bool(devices.count_gpus())])
def make(request):
    if request.param == "cpu":
        yield CpuBackend
    elif request.param == "cuda":
        yield partial(GpuBackend, devices.choose_gpu("gpu"))
    else:
        with emulated_gpu():
            yield partial(GpuBackend, devices.choose_gpu("gpu"))


def sums(backend, rows, bounds):
    buffer = backend.buffer(rows.shape)
    buffer[:] = rows
    return backend.start_sums(buffer, np.array(bounds))()


def assert_matches_the_oracle(backend, feature_map, rows, sizes):
    expected, bounds = oracle.mapped(feature_map, rows.T), np.cumsum([0, *sizes])
    for found, start, stop in zip(sums(backend, rows, bounds), bounds[:-1], bounds[1:], strict=True):
        np.testing.assert_allclose(found, expected[start:stop].sum(axis=0), atol=1e-6 * (stop - start), rtol=0)
    moments = backend.moments(rows)
    assert moments.count == len(expected)
    np.testing.assert_allclose(moments.mean, expected.mean(axis=0), atol=1e-6)
    covariance = np.cov(expected.T, bias=True) if len(expected) > 1 else 0
    np.testing.assert_allclose(unpack(moments.covariance, feature_map.width), covariance, atol=1e-7)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 40), st.lists(st.integers(0, 1300), min_size=1, max_size=4))
@example(0, 3, [256, 0, 2048, 2049, 1])
@example(0, 1, [31, 32, 33, 127, 128, 129, 1023, 1024, 1025])
@example(0, 2, [0])
def test_sums_and_moments_match_the_oracle(make, seed, n_inputs, sizes):
    feature_map, rows = random_case(seed, n_inputs, sum(sizes) + 1)
    assert_matches_the_oracle(make(feature_map), feature_map, rows, sizes)


@pytest.mark.parametrize("n_inputs", [1, 10, 100])
def test_the_default_feature_map(make, n_inputs):
    """The GPU back end has no way to hand a block to the CPU, so this also shows that it runs wholly on the device."""
    rows, classes = oracle.draw([300] * 3, centres=np.random.default_rng(0).normal(size=(3, n_inputs)))
    feature_map = design_feature_map(rows, classes, FitOptions(), np.arange(900) % 5 == 0)
    standardised = feature_map.scaling(rows).T.astype(np.float32, order="C")
    assert_matches_the_oracle(make(feature_map), feature_map, standardised, [300] * 3)


def test_float32_sums_do_not_drift_over_many_equal_rows(make):
    feature_map, row = random_case(0, 2, 1)
    total = sums(make(feature_map), np.repeat(row, 1_000_000, axis=1), [0, 1_000_000])[0]
    np.testing.assert_allclose(total / 1_000_000, oracle.mapped(feature_map, row.T)[0], atol=1e-6)


def test_clipped_values_give_bounded_features(make):
    feature_map, rows = random_case(0, 30, 100)
    total = sums(make(feature_map), np.sign(rows) * np.float32(CLIP), range(101))
    np.testing.assert_allclose((total**2).sum(axis=1), 2, atol=1e-4)


def test_threads_do_not_disturb_each_other(make):
    def check(seed):
        feature_map, rows = random_case(seed, 4, 3000)
        assert_matches_the_oracle(make(feature_map), feature_map, rows, [1000, 2000])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(8)))
