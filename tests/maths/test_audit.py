"""The sampling design alone must make the shares unbiased and the intervals hold."""

import numpy as np
import pytest
from scipy import special

from osls_dask.maths.audit import LabelledSample, Predictions, draw_systematic

ROWS = 4000
SHARES = [0.5, 0.3, 0.17, 0.02, 0.01]


def probabilities_of(kind, labels, rng):
    guesses = {
        "random": rng.integers(5, size=ROWS),
        "swapped": (labels + 1) % 5,
        "blind to the rare": np.where(labels > 2, 0, labels),
    }[kind]
    return special.softmax(6 * np.eye(5)[guesses] + rng.normal(size=(ROWS, 5)), axis=1)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["random", "swapped", "blind to the rare"])
def test_a_badly_wrong_model_gives_unbiased_shares_that_are_covered(kind, is_weighted):
    rng = np.random.default_rng(0)
    labels = rng.choice(5, ROWS, p=SHARES)
    weights = rng.lognormal(sigma=2, size=ROWS) if is_weighted else np.ones(ROWS)
    truths = np.eye(5)[labels]
    probabilities = probabilities_of(kind, labels, rng)
    truth, means = (np.average(values, axis=0, weights=weights) for values in (truths, probabilities))
    predictions = Predictions.from_probabilities(probabilities)
    found = []
    for _ in range(400):
        drawn, chances = draw_systematic(predictions, weights, 200, rng)
        parts = weights[drawn] / chances
        sample = LabelledSample(parts / parts.sum(), chances, np.zeros(200, bool), probabilities[drawn], means, 0.95)
        found.append(sample.estimate(truths[drawn], probabilities[drawn], means))
    shares, low, high = np.transpose(found, (2, 0, 1))
    assert np.abs(shares.mean(axis=0) - truth).max() < 0.004
    assert ((low <= truth) & (truth <= high)).mean(axis=0).min() > 0.93


def test_each_row_is_drawn_as_often_as_its_probability_says():
    rng = np.random.default_rng(0)
    predictions = Predictions.from_probabilities(rng.dirichlet([0.3] * 3, 40))
    weights = rng.lognormal(sigma=1.5, size=40)
    counts, stated = np.zeros(40), np.zeros(40)
    for _ in range(4000):
        drawn, stated_now = draw_systematic(predictions, weights, 10, rng)
        counts[drawn] += 1
        stated[drawn] = stated_now
    assert (stated.sum(), stated.max()) == pytest.approx((10, 1))
    np.testing.assert_allclose(counts / 4000, stated, atol=0.03)
