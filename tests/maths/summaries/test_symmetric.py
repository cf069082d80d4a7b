"""Packed matrices and their roots, against NumPy on whole ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osls_dask.maths.summaries.moments import Root, root_size
from osls_dask.maths.summaries.symmetric import Symmetric, unpack
from tests import oracle


@given(st.integers(1, 12), st.sampled_from([1, 3, 9]), st.integers(0, 99))
def test_a_packed_matrix_acts_as_the_whole_one(width, n_columns, seed):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, width, n_columns))
    whole = left @ left.T + np.eye(width)
    matrix = Symmetric.sum_of((2, Symmetric.from_matrix(left @ left.T / 2)), (1, Symmetric.diagonal_of(np.ones(width))))
    factor = matrix.factor()
    for _ in range(3):  # the third product is made in another way
        np.testing.assert_allclose(matrix @ right, whole @ right, atol=1e-12)
    np.testing.assert_allclose(factor.solve(right), np.linalg.solve(whole, right), atol=1e-12)
    np.testing.assert_allclose(factor.solve(right[:, 0]), np.linalg.solve(whole, right[:, 0]), atol=1e-12)
    np.testing.assert_allclose(factor.colour(right), np.linalg.cholesky(whole) @ right, atol=1e-12)
    np.testing.assert_allclose(matrix.forms(right), np.diag(right.T @ whole @ right))
    np.testing.assert_allclose(Symmetric.of_products(left, right), (left @ right.T + right @ left.T) / 2, atol=1e-12)
    assert matrix.trace_with(matrix) == pytest.approx(np.trace(whole @ whole))
    assert (1e-40 * matrix).trace_of_cube() * 1e120 == pytest.approx(np.trace(whole @ whole @ whole), rel=1e-5)


@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_only_a_positive_definite_matrix_has_a_factor(value):
    with pytest.raises(np.linalg.LinAlgError):
        Symmetric.diagonal_of(np.array([1, value, 1])).factor()


@given(st.integers(1, 30), st.integers(0, 99))
def test_a_root_has_fewer_rows_than_its_sample_and_keeps_each_feature_to_its_own_digits(n_rows, seed):
    scales = np.geomspace(1, 1e-3, 12)
    values = np.random.default_rng(seed).normal(size=(n_rows, 12)) * scales
    compact = oracle.moments(values).compact()
    assert len(compact.stored.values) == root_size(n_rows - 1, 12)
    gaps = unpack(compact.covariance, 12) - np.cov(values.T, bias=True).reshape(12, 12)
    np.testing.assert_allclose(gaps / np.outer(scales, scales), 0, atol=2e-6)


@pytest.mark.parametrize(("n_rows", "stays_small"), [(5, True), (30, False)])
def test_roots_merge_to_the_moments_of_all_the_rows(n_rows, stays_small):
    halves = np.random.default_rng(0).normal(size=(2, n_rows, 24))
    merged = oracle.moments(halves[0]).compact() + oracle.moments(halves[1]).compact()
    assert isinstance(merged.stored, Root) == stays_small
    np.testing.assert_allclose(unpack(merged.covariance, 24), np.cov(np.vstack(halves).T, bias=True), atol=1e-6)


def test_a_covariance_beyond_float32_stays_whole():
    moments = oracle.moments(1e50 * np.eye(3))
    assert moments.compact().stored is moments.stored
