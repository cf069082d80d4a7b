"""The gate's arithmetic, and the script that trains it."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osls_dask.maths import gate
from osls_dask.maths.coefficients import shipped
from osls_dask.maths.drift.far import FarRows
from osls_dask.maths.estimate import Estimate, Hypothesis
from tests import worlds

seeds = st.integers(0, 10**6)


def any_estimate(rng):
    return Estimate(rng.dirichlet(np.full(4, 0.5)), np.zeros((4, 4)), *0.1 * rng.random((2, 4)))


@given(seeds, st.fixed_dictionaries(dict.fromkeys(gate.LOGITS, st.floats(-30, 30))), st.floats(0, 1))
def test_every_mixture_is_shares_within_their_intervals(seed, logits, far):
    rng = np.random.default_rng(seed)
    estimates = {one: FarRows(far, 0.9 * far).under(any_estimate(rng)) for one in Hypothesis}
    mixture = gate.Mixture.weigh(estimates, gate.by_hypothesis(gate.probabilities(logits)))
    low, high = mixture.interval(0.95)
    assert mixture.shares.sum() == pytest.approx(1)
    assert (np.diff([np.zeros(4), low, mixture.shares, high, np.ones(4)], axis=0) > -1e-12).all()
    assert low[-1] >= 0.9 * far - 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_the_interval_is_that_of_draws_from_the_mixture(seed):
    rng = np.random.default_rng(seed)
    estimates, probabilities = [any_estimate(rng) for _ in Hypothesis], rng.dirichlet(np.ones(3))
    draws = []
    for (shares, _, below, above), count in zip(estimates, rng.multinomial(400_000, probabilities), strict=True):
        normal = rng.normal(size=(count, 4))
        draws.append(shares + normal * np.where(normal < 0, below, above))
    mixture = gate.Mixture.weigh(dict(zip(Hypothesis, estimates, strict=True)), gate.by_hypothesis(probabilities))
    expected = np.quantile(np.vstack(draws).clip(0, 1), [0.05, 0.95], axis=0)
    np.testing.assert_allclose([mixture.quantile(0.05), mixture.quantile(0.95)], expected, atol=0.005)


@given(seeds)
def test_the_shares_have_no_jump_between_hypotheses(seed):
    rng = np.random.default_rng(seed)
    estimates = {one: any_estimate(rng) for one in Hypothesis}
    path = gate.probabilities({"screen": np.linspace(-9, 9, 100), "drift": 9, "local_drift": 0, "new": 0.5})
    shares = [gate.Mixture.weigh(estimates, gate.by_hypothesis(probabilities)).shares for probabilities in path]
    assert np.abs(np.diff(shares, axis=0)).max() < 0.2
    np.testing.assert_allclose(shares[-1], estimates[Hypothesis.UNCHANGED].shares)


@pytest.mark.service
def test_the_script_trains_every_function_that_ships(tmp_path):
    worlds.source(columns=80, count=3000).to_parquet(tmp_path / "wide.parquet")
    worlds.batches(range(6), 400).rename(columns={"site": "sample"}).to_parquet(tmp_path / "batches.parquet")
    options = ["--simulations", "2", "--cuts", "1", "--output", tmp_path / "trained.json"]
    subprocess.run([sys.executable, "-m", "training", tmp_path, *options], check=True)
    trained = json.loads((tmp_path / "trained.json").read_text())["functions"]
    assert {name: list(terms) for name, terms in trained.items()} == {
        name: list(terms) for name, terms in shipped().functions.items()
    }
    assert np.isfinite([value for terms in trained.values() for value in terms.values()]).all()
