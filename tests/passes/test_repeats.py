"""Copies of rows are one weighted row, and rows that are equal by chance are separate draws."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.passes.summarize import plan
from tests import oracle

CENTRES = 3 * np.random.default_rng(9).normal(size=(4, 6))
TRUTH = np.array([0.1, 0.2, 0.5, 0.2])


def table(counts, seed):
    rows, classes = oracle.draw(counts, seed, CENTRES)
    return pd.DataFrame(rows).add_prefix("x").assign(label=oracle.NAMES[classes])


def rounded(counts, seed):
    return table(counts, seed)[["x0", "x1", "x2", "label"]].round()


def repeated(rows, times):
    return pd.concat([rows] * times).sample(frac=1, random_state=0)


def figures(result):
    return result.to_frame()[["share", "low", "high"]].to_numpy()


@pytest.fixture(scope="module")
def model():
    return osls.fit(table([500] * 3, 0), "label", n_features=256, classifier="none")


@pytest.mark.parametrize("times", [1, 2, 25])
@pytest.mark.parametrize("options", [{}, {"weight": "w"}], ids=str)
def test_a_repeated_target_in_another_order_has_the_same_shares_and_intervals(model, times, options):
    target = table([60, 120, 300, 120], 1).assign(w=np.resize([1, 2, 3], 600))
    once, again = (osls.estimate(model, rows, **options) for rows in (target, repeated(target, times)))
    np.testing.assert_allclose(figures(again), figures(once), atol=1e-3)
    assert oracle.entry(again)["rows"] == 600 * times


@pytest.mark.parametrize("kind", [table, rounded])
def test_a_repeated_source_gives_the_same_shares(kind):
    source, target = kind([500] * 3, 0), kind([60, 120, 300, 120], 1)
    options = {"n_features": 256, "classifier": "none"}
    once, again = (osls.estimate(osls.fit(rows, "label", **options), target) for rows in (source, repeated(source, 4)))
    np.testing.assert_allclose(figures(again), figures(once), atol=0.005)


@pytest.mark.parametrize("is_in_place", [False, True])
def test_copies_outside_the_sample_count_too(model, monkeypatch, is_in_place):
    if is_in_place:
        monkeypatch.setattr(plan, "summary_bytes", lambda *_: 1)
        monkeypatch.setattr(plan, "BUNDLE_BYTES", 50_000)
    result = osls.estimate(model, repeated(table([60, 120, 300, 120], 1), 40), covariance_rows=4000)
    np.testing.assert_allclose(oracle.shares(result), TRUTH, atol=0.03)
    assert oracle.entry(result)["diagnostics"]["effective_rows"] == pytest.approx(600, rel=0.15)


def test_bursts_of_copies_are_not_new(model):
    target = table([60, 120, 300, 0], 1).sample(frac=1, random_state=0)
    assert oracle.entry(osls.estimate(model, pd.concat([target, *[target[:50]] * 20])))["unknown"]["low"] == 0


def test_rows_that_are_equal_by_chance_or_by_default_count_in_full(model):
    discrete = osls.estimate(osls.fit(rounded([2000] * 3, 0), "label", n_features=128), rounded([2000] * 3, 1))
    assert oracle.entry(discrete)["diagnostics"].get("effective_rows", 6000) > 5000
    zeroed = table([600] * 3, 1).drop(columns="label")
    zeroed[::3] = 0
    found = oracle.entry(osls.estimate(model, zeroed, align="off"))
    assert "effective_rows" not in found["diagnostics"]
    assert found["unknown"]["share"] == pytest.approx(1 / 3, abs=0.02)


def test_summaries_with_and_without_copies_are_saved_and_merged(model, tmp_path):
    osls.summarize(model, repeated(table([60, 120, 300, 120], 1), 2)).save(tmp_path / "twice")
    merged = osls.merge([osls.summarize(model, table([120, 240, 600, 240], 2)), tmp_path / "twice"])
    merged.save(tmp_path / "merged")
    result = osls.estimate(model, tmp_path / "merged")
    diagnostics = oracle.entry(result)["diagnostics"]
    assert (merged.rows, diagnostics["effective_rows"]) == (2400, pytest.approx(1600))
    assert "total_weight" not in diagnostics
    np.testing.assert_allclose(oracle.shares(result), TRUTH, atol=0.03)
