import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from osls_dask.backends.rows import draw, gather, order_by_key, standardise_lists

KEYS = np.arange(200_000, dtype=np.uint32) % 2
RATES = np.array([0.01, 0.4])
UNWEIGHTED = np.zeros(0)


def test_each_key_is_drawn_at_its_rate_into_even_halves():
    outcome = draw(np.uint64(3), 0, KEYS, RATES, UNWEIGHTED)
    for key, rate in enumerate([0.01, 0.4]):
        expected = 100_000 * rate / 2
        assert (np.abs(np.bincount(outcome[key::2])[1:] - expected) < 4 * expected**0.5).all()


@given(st.integers(1, 4999))
def test_the_draw_does_not_depend_on_where_batches_start(cut):
    parts = [
        draw(np.uint64(3), start, KEYS[start:stop], RATES / 50, UNWEIGHTED) for start, stop in ((0, cut), (cut, 5000))
    ]
    np.testing.assert_array_equal(np.concatenate(parts), draw(np.uint64(3), 0, KEYS[:5000], RATES / 50, UNWEIGHTED))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=50))
def test_sorting_is_stable_and_leaves_out_unwanted_rows(keys):
    keys, rows = np.array(keys, np.uint32), np.arange(2 * len(keys), dtype=np.float32).reshape(2, -1)
    out = np.empty_like(rows)
    order, bounds = order_by_key(keys, 3)
    gather(rows, order, out)
    for key in range(3):
        np.testing.assert_array_equal(out[:, bounds[key] : bounds[key + 1]], rows[:, keys == key])


def test_an_offset_is_removed_before_rounding_to_float32():
    small = np.random.default_rng(0).normal(size=(600, 3))
    out = np.empty((3, 600), np.float32)
    assert standardise_lists(small + 1e9, np.full(3, 1e9), np.full(3, 2.0), out)
    np.testing.assert_allclose(out.T, 2 * small, atol=1e-6)
