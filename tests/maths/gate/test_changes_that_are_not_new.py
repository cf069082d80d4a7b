"""Everyday changes, and new classes that must not be explained away. The source names no batches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.maths.kernel.class_misfit import measure_class_misfit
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


def test_noise_that_nearly_doubles_raises_no_alert(model):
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


@pytest.mark.parametrize("new", [0.03, 0.5])
def test_a_plain_new_class_is_told_plainly(model, new):
    found = worlds.outcome(model, worlds.rows(1, new=new))
    assert (found.error < 0.015, found.warnings, found.changes["something_new"]) == (True, {}, True)
    assert found.high[-1] - found.low[-1] < 0.05


def test_a_target_that_is_mostly_new_is_told_as_such(model):
    found = worlds.outcome(model, worlds.rows(1, new=0.9))
    assert (found.error < 0.015, found.low[-1] > 0.5, found.is_covered) == (True, True, True)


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


def test_a_model_with_no_sketch_of_its_source_learns_from_those_of_its_classes(model):
    old = osls.Model(replace(model._contents, sketch=None))
    shifted = worlds.outcome(old, worlds.rows(1, shifts=0.4, new=0.1))
    assert (shifted.error < 0.02, shifted.changes["reading"], shifted.low[-1] > 0.05) == (True, "moved", True)
    noisy = worlds.outcome(old, worlds.rows(1, noise=1.6))
    assert (noisy.low[-1] < 0.02, noisy.is_covered) == (True, True)


@pytest.mark.parametrize(
    ("how", "likeliest"),
    [({"new": 0.2}, "unchanged"), ({"shifts": 1}, "drifted"), ({"shifts": 1, "new": 0.2}, "drifted_and_new")],
    ids=str,
)
def test_the_probabilities_say_what_happened(model, how, likeliest):
    probabilities = worlds.outcome(model, worlds.rows(1, **how)).changes["probabilities"]
    assert sum(probabilities.values()) == pytest.approx(1)
    assert probabilities[likeliest] > 0.5


@pytest.mark.parametrize("how", [{"shifts": 1, "noise": 1.3}, {"shifts": 1, "new": 0.1}], ids=str)
def test_another_order_of_the_rows_moves_a_share_by_a_small_part_of_its_interval(model, how):
    target = worlds.rows(1, 20_000, **how)
    first, *others = (worlds.outcome(model, target.sample(frac=1, random_state=seed)) for seed in range(4))
    assert all((np.abs(other.shares - first.shares) < (first.high - first.low) / 4).all() for other in others)


def test_labelling_a_drifted_batch_and_merging_it_clears_its_alert(model):
    batch = worlds.rows(1, shifts=[0, 0, 0, 0, -25])
    assert worlds.outcome(model, batch).low[-1] > 0.5
    merged = osls.merge([model, osls.fit(batch, "label", like=model)])
    found = worlds.outcome(merged, worlds.rows(2, shifts=[0, 0, 0, 0, -25]))
    assert (found.low[-1] < 0.02, found.error < 0.03) == (True, True)


@pytest.mark.parametrize("codes", [[0, 1, 2, 3, 0], ["w", "x", "y", "z", "w"]], ids=str)
def test_a_feature_that_is_a_code_for_the_label_is_named(codes):
    source = worlds.source(count=2000).assign(code=lambda rows: np.take(codes, rows.label))
    model = osls.fit(source, "label", categorical="auto", **QUICK)
    target = worlds.rows(1, 2000, new=0.2)
    assert (
        "'code' has one value in each class"
        in worlds.outcome(model, target.assign(code=codes[0])).warnings["one-column"]
    )
    target = worlds.rows(1, 2000)
    assert worlds.outcome(model, target.assign(code=np.take(codes, target.label))).warnings == {}


def test_a_column_that_alone_makes_rows_look_new_is_named(model):
    target = worlds.rows(1)
    found = worlds.outcome(model, target.assign(x4=target.x4 + 9 * (target.index % 3 == 0)))
    assert found.changes["lone_columns"] == ["x4"]
    assert "'x4' alone" in found.warnings["one-column"]


def test_a_tiny_class_leaves_the_alert_on():
    source = worlds.source()
    source = source[(source.label < 3) | (source.groupby("label").cumcount() < 14)]
    found = worlds.outcome(osls.fit(source, "label", **QUICK), worlds.rows(1, new=0.2))
    assert (found.error < 0.04, found.low[-1] > 0.1, found.is_covered) == (True, True, True)


@pytest.mark.parametrize(("new", "least", "most"), [(0, 0, 0), (0.001, 0.0005, 0.002)])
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


def test_a_misfit_is_the_mean_square_novelty_of_the_classes_own_rows():
    rows, classes = oracle.draw([600, 600])
    feature_map = oracle.designed(rows, classes, n_features=64, classifier="none")
    by_class = [oracle.mapped(feature_map, rows[classes == number]) for number in (0, 1)]
    target = oracle.mapped(feature_map, oracle.draw([500, 500], 1)[0] * 1.2)
    source = PreparedSource.prepare([oracle.summary(each) for each in by_class], feature_map, np.ones(3), False)
    shares = np.array([0.4, 0.3])
    problem = Problem(source, oracle.summary(target))
    moment = (problem.floored_target_moment + problem.ridge * (1 / problem.source.ridge_part)).factor()
    weights = moment.solve(target.mean(axis=0) - shares @ [each.mean(axis=0) for each in by_class])
    found = measure_class_misfit(problem, shares)
    expected = [((each @ weights) ** 2).mean() for each in by_class]
    np.testing.assert_allclose(found.excess + found.chance, expected, rtol=0.01)


@pytest.mark.parametrize("new", [0, 0.2])
def test_many_rows_of_unchanged_classes_get_intervals_little_wider_than_counting_would(new):
    model = osls.fit(worlds.source(count=400_000), "label", **QUICK)
    found = worlds.outcome(model, worlds.rows(1, 1_000_000, new=new))
    assert found.is_covered
    assert (found.high - found.low).max() < 0.007  # counting the labels gives 0.002
