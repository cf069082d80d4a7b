"""The gradient against the literal likelihood, and the matching against its promise."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from osls_dask.maths.networks import Minibatch, write_gradients
from osls_dask.maths.scorer.hints import Hints
from osls_dask.maths.scorer.network import LEEWAY, matching_offsets
from osls_dask.maths.scorer.training import Ceiling, logit_gradients


def test_the_gradient_is_that_of_the_likelihood():
    rng = np.random.default_rng(0)
    rows, classes, ratios = rng.normal(size=(12, 2)), rng.integers(3, size=6), np.array([0.5, 2, 7, 0])
    hints = Hints(rng.dirichlet(np.ones(4), 6), 0.3)

    def loss(flat):
        first, second = flat[:15].reshape(5, 3), flat[15:].reshape(4, 6)
        hidden = np.maximum(rows @ first[:, :2].T + first[:, 2], 0)
        probabilities = special.softmax(hidden @ second[:, :5].T + second[:, 5], axis=1)
        either = 1 + probabilities @ ratios
        likelihoods = [*1 / either[:6], *(ratios * probabilities)[range(6, 12), classes] / either[6:]]
        followed = (
            0.3 * (hints.probabilities * np.log(probabilities[:6])).sum() + 0.1 * np.log(probabilities[:6, -1]).sum()
        )
        return -(np.log(likelihoods).sum() + followed) / 6 + ceiling.price * probabilities[:5, -1].mean()

    flat = rng.normal(size=39)
    gradients = [np.zeros((5, 3)), np.zeros((4, 6))]
    ceiling = Ceiling(5, 0.1, price=0.2)
    exercise = Minibatch(
        rows, partial(ceiling.charged, partial(logit_gradients, ratios, classes, hints, np.full(6, 0.1)))
    )
    write_gradients([flat[:15].reshape(5, 3), flat[15:].reshape(4, 6)], exercise, gradients)
    assert np.append(*gradients) == pytest.approx(optimize.approx_fprime(flat, loss), abs=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([0.1, 3, 30]), st.sampled_from([1, 20, 500]))
def test_matched_means_are_within_the_leeway_of_any_shares(seed, count, scale, n_rows):
    rng = np.random.default_rng(seed)
    logits, parts = rng.normal(0, scale, (n_rows, count)), rng.dirichlet(np.ones(n_rows))
    shares = np.append(rng.dirichlet(np.full(count - 1, 0.3)), 0)
    means = parts @ special.softmax(logits + matching_offsets(logits, parts, shares), axis=1)
    assert np.abs(means - shares).max() <= 1.02 * (LEEWAY + parts @ parts / 2)
