"""The scorers' kernel, against float64 NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from osls_dask.backends.scorers import Scorers, likeliest
from osls_dask.maths.scorer.network import Scorer, layer_shapes


def case(seed, n_inputs, n_classes, group_chances, n_rows):
    """The last group has no scorer."""
    rng = np.random.default_rng(seed)
    shapes = layer_shapes(n_inputs, n_classes)
    scorers = [
        Scorer(tuple(rng.normal(0, shape[1] ** -0.5, shape).astype("f4") for shape in shapes))
        for _ in group_chances[1:]
    ]
    groups = rng.choice(len(group_chances), n_rows, p=group_chances).astype(np.uint32)
    rows = rng.normal(0, 5, (n_inputs, n_rows + 3)).astype("f4")
    rows[:, np.flatnonzero(groups == len(scorers))] = np.nan
    expected = np.full((n_classes + 1, n_rows), np.nan)
    for group, scorer in enumerate(scorers):
        values = np.clip(rows[:, :n_rows][:, groups == group], -10, 10).astype(float)
        for layer in scorer.layers:
            logits = layer[:, :-1] @ values + layer[:, -1:]
            values = np.maximum(logits, 0)
        expected[:, groups == group] = special.softmax(logits, axis=0)
    return Scorers.stack(scorers), rows, groups, expected


@given(st.integers(0, 99), st.integers(1, 70), st.sampled_from([1, 2, 5, 32, 301]), st.integers(1, 400))
def test_the_kernel(seed, n_inputs, n_classes, n_rows):
    scorers, rows, groups, expected = case(seed, n_inputs, n_classes, [0.6, 0, 0.3, 0.1], n_rows)
    probabilities = scorers.probabilities(rows, groups)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
    scored = probabilities[:, groups < 3].copy(order="C")
    np.testing.assert_array_equal(likeliest(scored), [scored.argmax(axis=0), scored.max(axis=0)])


def test_the_kernel_on_runs_of_one_group():
    scorers, rows, groups, expected = case(0, 3, 4, [1, 0], 333)
    np.testing.assert_allclose(scorers.probabilities(rows, groups), expected, atol=1e-5)
    assert np.isnan(scorers.probabilities(rows, groups + 1)).all()
