"""Covariances from rounded features, against NumPy's in float64."""

import numpy as np
import pytest

import osls_dask as osls
from osls_dask.backends.cpu import CpuBackend
from osls_dask.backends.rounded import RUN, add_rounded, rounding_buffer
from osls_dask.maths.features.block import LinearBlock
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.symmetric import unpack
from tests import oracle


@pytest.mark.parametrize("width", [1, 2, 3, 7, 12])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_rounded_covariance_is_near_the_exact_one_and_has_no_negative_variance(width, is_weighted):
    rng = np.random.default_rng(width)
    scales = 10.0 ** rng.integers(-6, 5, width)
    rows = (scales[:, None] * (rng.normal(size=(width, 4321)) + rng.normal(size=4321) + 1)).astype(np.float32)
    weights = rng.exponential(size=4321) if is_weighted else None
    moments = CpuBackend(FeatureMap(width, (LinearBlock(np.array([0, width])),))).moments(rows, weights, may_round=True)
    exact = np.cov(rows.astype(float), aweights=weights, ddof=0) / np.outer(scales, scales)
    found = unpack(moments.covariance, width) / np.outer(scales, scales)
    np.testing.assert_allclose(found, exact, rtol=0, atol=5e-4)
    np.testing.assert_allclose(moments.mean, np.average(rows.astype(float), 1, weights), rtol=1e-12)
    assert np.linalg.eigvalsh(found)[0] > 0


def test_the_largest_products_do_not_overflow_and_zeros_stay_zero():
    features = np.repeat([[3.0], [-3.0], [0.0]], RUN, axis=1)
    total, products = np.zeros(3), np.zeros((3, 3))
    add_rounded(features, np.ones(RUN), rounding_buffer(3), total, products)
    np.testing.assert_allclose(np.tril(products), np.tril(features @ features.T))
    np.testing.assert_allclose(total, features.sum(axis=1))


def test_rounding_moves_no_share_by_a_hundredth_of_a_point():
    source, target = oracle.table([6000] * 3), oracle.table([4000, 2000, 2000, 2000], seed=1)
    rounded, exact = (
        oracle.shares(osls.estimate(osls.fit(source, "label", **options), target, **options))
        for options in ({}, {"covariance_rows": "all"})
    )
    assert 0 < np.abs(rounded - exact).max() < 1e-4
