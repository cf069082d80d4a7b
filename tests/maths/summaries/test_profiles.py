import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from osls_dask.maths.summaries.profiles import LEVELS, mixed_profile, profile_of


@given(st.integers(0, 10**6), st.integers(100, 1900))
def test_mixed_profiles_are_the_quantiles_of_all_the_rows(seed, cut):
    rows = np.random.default_rng(seed).normal(size=(2, 2000)) + 2 * (np.arange(2000) < cut)
    profile = mixed_profile([profile_of(rows[:, :cut]), profile_of(rows[:, cut:])], [cut, 2000 - cut])
    np.testing.assert_allclose((rows[:, None] < profile[:, :, None]).mean(axis=2), [LEVELS] * 2, atol=0.025)
