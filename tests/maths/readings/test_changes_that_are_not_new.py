"""Everyday changes, and new classes that must not be explained away. The source names no batches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from osls_dask.maths.drift.restlessness import RestlessnessGauge

import osls_dask as osls
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.source import PreparedSource
from tests import oracle, worlds

QUICK = {"n_features": 192, "classifier": "none"}


@pytest.fixture(scope="module")
def model():
    return osls.fit(worlds.source(), "label", **QUICK)


@pytest.mark.parametrize("noise", [0.75, 1.15, 1.3, [1.35, 1, 1, 1, 1]], ids=str)
@pytest.mark.parametrize("new", [0, 0.15])
def test_a_change_of_noise_is_not_new_and_hides_nothing_new(model, noise, new):
    found = worlds.outcome(model, worlds.rows(1, noise=noise, new=new))
    assert found.error < 0.03
    assert found.is_covered
    assert (found.low[-1] > 0.02) == (new > 0)


def test_noise_beyond_any_rehearsal_raises_no_alert(model):
    found = worlds.outcome(model, worlds.rows(1, noise=1.9))
    assert (found.low[-1], found.changes["something_new"]) == (0, False)


def test_the_closed_set_allows_for_it_too(model):
    found = worlds.outcome(model, worlds.rows(1, noise=1.3), closed_set=True)
    assert found.error < 0.02
    assert (found.shares[-1], found.high[-1], list(found.warnings)) == (0, 0, ["classes-changed"])


def test_off_still_reads_it_as_unknown(model):
    found = worlds.outcome(model, worlds.rows(1, noise=1.3), align="off")
    assert found.shares[-1] > 0.1
    assert found.changes["reading"] == "still"


def test_a_new_mix_of_subtypes_is_not_new():
    def subtypes(seed, first, other, shares):
        parts = [(seed, first, 2), (seed + 1, other, -2)]
        return pd.concat([worlds.rows(s, count, shares, shifts=[0, 0, 0, 0, way]) for s, count, way in parts])

    model = osls.fit(subtypes(0, 4000, 4000, [0.25] * 4), "label", **QUICK)
    found = worlds.outcome(model, subtypes(2, 5500, 500, worlds.SHARES))
    assert (found.error < 0.03, found.low[-1]) == (True, 0)


def test_repeated_rows_are_not_new(model):
    found = worlds.outcome(model, pd.concat([worlds.rows(1, 200)] * 40))
    assert (found.error < 0.04, found.low[-1] < 0.02) == (True, True)


@pytest.mark.parametrize("new", [0.03, 0.5, 0.9])
def test_a_plain_new_class_is_told_plainly(model, new):
    found = worlds.outcome(model, worlds.rows(1, new=new))
    assert (found.error < 0.015, found.warnings, found.changes["something_new"]) == (True, {}, True)
    assert found.high[-1] - found.low[-1] < 0.04


def test_with_few_features_a_large_new_class_does_not_pass_for_drift():
    centres = np.array([[6, 0], [0, 6], [0.1, 6], [12, 12], [0, 0]])
    quantifier = osls.Quantifier(n_features=64, classifier="none").fit(*oracle.draw([1400, 900, 900, 250], 0, centres))
    entry = oracle.entry(quantifier.estimate(oracle.draw([1100, 700, 700, 200, 900], 1, centres)[0]))
    assert (entry["changes"]["reading"], entry["unknown"]["low"] > 0.2) == ("still", True)


def test_a_class_that_alone_moves_far_may_be_drift_or_new(model):
    shifts = np.zeros((5, 5))
    shifts[0, 4] = -2.5
    found = worlds.outcome(model, worlds.rows(1, shifts=shifts))
    assert "drift-or-new" in found.warnings
    assert (found.low[-1], found.high[-1] > 0.3, found.changes["something_new"]) == (0, True, False)


def test_rows_beyond_any_drift_are_unknown(model):
    found = worlds.outcome(model, worlds.rows(1, new=1, shifts=[0, 0, 0, 0, 20]))
    assert (found.low[-1] > 0.98, "drift-or-new" in found.warnings) == (True, False)


def test_a_model_with_no_sketch_aligns_small_shifts_and_doubts_what_it_cannot_explain(model):
    old = osls.Model(replace(model._contents, sketch=None))
    shifted = worlds.outcome(old, worlds.rows(1, shifts=0.4, new=0.1))
    assert (shifted.error < 0.02, shifted.changes["reading"], shifted.low[-1] > 0.05) == (True, "moved", True)
    noisy = worlds.outcome(old, worlds.rows(1, noise=1.6))
    assert (noisy.low[-1], noisy.is_covered) == (0, True)
    assert "lack what drift is read from" in noisy.warnings["drift-or-new"]


def test_a_tiny_class_leaves_the_alert_on():
    source = worlds.source()
    source = source[(source.label < 3) | (source.groupby("label").cumcount() < 14)]
    found = worlds.outcome(osls.fit(source, "label", **QUICK), worlds.rows(1, new=0.2))
    assert (found.error < 0.04, found.low[-1] > 0.1, found.is_covered) == (True, True, True)


@pytest.mark.parametrize(("new", "least", "most"), [(0, 0, 0), (0.001, 0.0006, 0.0015)])
def test_one_far_row_in_a_thousand_is_counted(new, least, most):
    model = osls.fit(worlds.source(count=16_000, columns=16), "label", n_features=64, classifier="none")
    found = worlds.outcome(model, worlds.rows(1, 100_000, new=new, columns=16))
    assert (found.low[-1] > 0) == (new > 0)
    assert least <= found.shares[-1] * (new > 0) <= most


def test_broken_columns_are_named_with_their_values():
    def with_more(frame):
        return frame.assign(version=7001, flag=np.arange(len(frame)) % 2)

    model = osls.fit(with_more(worlds.source(count=2000)), "label", n_features=64, classifier="none")
    target = with_more(worlds.rows(1, 1000))
    assert worlds.outcome(model, target.assign(flag=np.arange(1000) % 5 > 0)).changes["odd_columns"] == []
    found = worlds.outcome(model, target.assign(version=7002, x1=target.x1.mask(target.index % 2 == 0, -999)))
    assert found.changes["odd_columns"] == [
        {"column": "version", "value": 7002, "part": 1, "was": 7001},
        {"column": "x1", "value": -999, "part": pytest.approx(0.5, abs=0.05), "was": None},
    ]
    assert "'version' is 7002" in found.warnings["odd-column"]


def test_a_flood_of_large_values_is_new_and_no_change_of_unit(model):
    target = worlds.rows(1)
    is_flooded = target.index % 5 < 2
    target = target.assign(x4=target.x4.mask(is_flooded, 30 * (target.x4 + 4)), label=target.label.mask(is_flooded, 4))
    found = worlds.outcome(model, target)
    assert (found.error < 0.03, found.changes["something_new"], found.changes["units"]) == (True, True, [])
    assert found.high[-1] > 0.4


def test_restlessness_is_the_mean_square_novelty_of_the_classes_own_rows():
    rows, classes = oracle.draw([600, 600])
    feature_map = oracle.designed(rows, classes, n_features=64, classifier="none")
    by_class = [oracle.mapped(feature_map, rows[classes == number]) for number in (0, 1)]
    target = oracle.mapped(feature_map, oracle.draw([500, 500], 1)[0] * 1.2)
    source = PreparedSource.of([oracle.summary(each) for each in by_class], feature_map, np.ones(3), False)
    shares = np.array([0.4, 0.3])
    gauge = RestlessnessGauge.of(Problem(source, oracle.summary(target)), shares)
    weights = gauge.moment.solve(target.mean(axis=0) - shares @ [each.mean(axis=0) for each in by_class])
    found = gauge.measure(shares)
    expected = [((each @ weights) ** 2).mean() for each in by_class]
    np.testing.assert_allclose(found.excess + found.chance, expected, rtol=0.01)
