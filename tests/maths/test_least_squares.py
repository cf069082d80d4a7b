import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osls_dask.maths.published import solve_shares
from tests import oracle


@given(st.integers(0, 10**6), st.integers(1, 8), st.booleans(), st.sampled_from([1e-6, 1, 1e6]))
def test_agrees_with_scipy_at_any_scale(seed, size, closed_set, scale):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(size + 3, size))
    goal = design @ rng.normal(1 / size, 0.4, size) + 0.1 * rng.normal(size=size + 3)
    shares = solve_shares(scale * design, scale * goal, closed_set)
    np.testing.assert_allclose(shares, oracle.constrained_least_squares(design, goal, closed_set), atol=1e-6)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-12) if closed_set else shares.sum() <= 1 + 1e-12


def test_equal_columns_share_evenly():
    design = np.array([[1.0, 1, 0], [0, 0, 1]])
    np.testing.assert_allclose(solve_shares(design, np.array([0.6, 0.1]), False), [0.3, 0.3, 0.1], atol=1e-5)
