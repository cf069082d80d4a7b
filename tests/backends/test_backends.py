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
from osls_dask.backends.gpu_blocks import runs_on_gpu
from osls_dask.maths.features.block import CLIP, LinearBlock
from osls_dask.maths.features.classifiers import NetworkBlock
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.symmetric import unpack
from tests import oracle
from tests.backends.cases import random_case
from tests.emulation import emulated_gpu


@pytest.fixture(scope="module", params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def make(request):
    if request.param == "cpu":
        yield CpuBackend
    elif request.param == "cuda":
        yield partial(devices.open_backend, device="gpu")
    else:
        with emulated_gpu():
            yield partial(devices.open_backend, device="gpu")


def sums(backend, rows, bounds, factors=None):
    buffer = backend.buffer(rows.shape)
    buffer[:] = rows
    return backend.start_sums(buffer, np.array(bounds), factors)()


def assert_matches_the_oracle(backend, feature_map, rows, sizes, tolerance=1e-6):
    expected, bounds = oracle.mapped(feature_map, rows.T), np.cumsum([0, *sizes])
    for found, start, stop in zip(sums(backend, rows, bounds), bounds[:-1], bounds[1:], strict=True):
        np.testing.assert_allclose(found, expected[start:stop].sum(axis=0), atol=tolerance * (stop - start), rtol=0)
    moments = backend.moments(rows)
    assert moments.count == len(expected)
    np.testing.assert_allclose(moments.mean, expected.mean(axis=0), atol=tolerance)
    covariance = np.cov(expected.T, bias=True) if len(expected) > 1 else 0
    np.testing.assert_allclose(unpack(moments.covariance, feature_map.width), covariance, atol=tolerance / 10)
    assert_factors_match_the_oracle(backend, rows, bounds, expected, tolerance)


def assert_factors_match_the_oracle(backend, rows, bounds, expected, tolerance):
    factors = np.random.default_rng(0).uniform(-1, 1, len(expected)).astype(np.float32)
    for found, start, stop in zip(sums(backend, rows, bounds, factors), bounds[:-1], bounds[1:], strict=True):
        np.testing.assert_allclose(found, factors[start:stop] @ expected[start:stop], atol=tolerance * (stop - start))
    weights = np.abs(factors, dtype=float)
    moments = backend.moments(rows, weights)
    assert moments.count == pytest.approx(weights.sum())
    np.testing.assert_allclose(moments.mean, np.average(expected, axis=0, weights=weights), atol=tolerance)
    covariance = np.cov(expected.T, aweights=weights, bias=True) if len(expected) > 1 else 0
    np.testing.assert_allclose(unpack(moments.covariance, len(moments.mean)), covariance, atol=tolerance / 10)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 40), st.lists(st.integers(0, 1300), min_size=1, max_size=4))
@example(0, 3, [256, 0, 2048, 2049, 1])
@example(0, 1, [31, 32, 33, 127, 128, 129, 1023, 1024, 1025])
@example(0, 2, [0])
def test_sums_and_moments_match_the_oracle(make, seed, n_inputs, sizes):
    feature_map, rows = random_case(seed, n_inputs, sum(sizes) + 1)
    assert_matches_the_oracle(make(feature_map), feature_map, rows, sizes)


@pytest.mark.parametrize(("n_inputs", "n_classes"), [(1, 2), (10, 64), (100, 3), (3, 65)])
def test_the_default_feature_map_runs_wholly_on_either_device(make, n_inputs, n_classes):
    centres = np.random.default_rng(0).normal(size=(n_classes, n_inputs))
    rows, classes = oracle.draw([1300 // n_classes] * n_classes, centres=centres)
    rows = oracle.standardised(rows)
    feature_map = oracle.designed(rows, classes, set_aside=np.arange(len(rows)) % 5 == 0)
    assert all(map(runs_on_gpu, feature_map.with_features))
    standardised = rows.T.astype(np.float32, order="C")
    assert_matches_the_oracle(make(feature_map), feature_map, standardised, [33, 0, 1100], 3e-6)


@settings(max_examples=10)
@given(
    st.integers(0, 1000), st.integers(1, 20), st.integers(1, 64), st.lists(st.integers(0, 1300), min_size=1, max_size=3)
)
@example(0, 2, 3, [4096, 4097, 1])
def test_a_network_matches_the_oracle(make, seed, n_inputs, n_classes, sizes):
    feature_map, rows = random_case(seed, n_inputs, sum(sizes) + 1)
    rng, rows[:, ::7] = np.random.default_rng(seed), rows[:, ::7] * 30  # some are clipped
    shapes = [(4, 32, n_inputs + 1), (4, n_classes, 33)]
    network = NetworkBlock(rng.normal(size=n_inputs) * 20, *(rng.normal(0, 0.3, shape) for shape in shapes))
    feature_map = FeatureMap(n_inputs, (network,))
    assert_matches_the_oracle(make(feature_map), feature_map, rows, sizes, 1e-5)


@pytest.mark.parametrize(
    ("kernel", "classifier"),
    [("cauchy", "forest"), ("polynomial", "linear"), ("sigmoid", "none"), ("energy", "none"), ("linear", "none")],
)
def test_blocks_that_have_no_cuda_kernel(make, kernel, classifier):
    rows, classes = oracle.draw([1500] * 3)
    rows = np.column_stack([oracle.standardised(rows), np.linspace(0, 1, len(rows))])
    options = {"kernel": kernel, "classifier": classifier, "bandwidth": 3, "n_features": 64}
    feature_map = oracle.designed(rows[::9, :-1], classes[::9], n_scores=1, **options)
    standardised = rows.T.astype(np.float32, order="C")
    assert_matches_the_oracle(make(feature_map), feature_map, standardised, [1, 0, 4300], 1e-5)


def test_a_block_for_the_host_may_stand_between_two_for_the_device(make):
    feature_map, rows = random_case(0, 4, 700)
    dense, sparse = feature_map.blocks
    feature_map = FeatureMap(4, (dense, LinearBlock(np.array([1, 3])), sparse))
    assert_matches_the_oracle(make(feature_map), feature_map, rows, [300, 0, 399])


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
