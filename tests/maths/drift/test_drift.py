"""Classes that move, against new classes and a new mix. The columns have units of their own."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle, worlds

UNITS, ORIGIN = np.array([10, 0.01, 1000]), np.array([20, 0, -5000])
CENTRES = np.array([[0, 0, 0], [4, 0, 1], [0, 4, -1], [12, 12, 12]], float)
DRIFT = np.array([[0.8, 0, 0], [0, 0, -1], [0, 0, 0], [0, 0, 0]])


def table(counts, centres=CENTRES, seed=1):
    rows, classes = oracle.draw(counts, seed, centres)
    return pd.DataFrame(rows * UNITS + ORIGIN, columns=[*"abc"]).assign(label=oracle.NAMES[classes])


def findings(result, group=0):
    changes = result.to_dict()["estimates"][group]["changes"]
    return {name for name in ("mix_changed", "something_new", "features_moved") if changes[name]}


@pytest.fixture(scope="module")
def source():
    return table([5000] * 3, seed=0)


@pytest.fixture(scope="module")
def model(source):
    return osls.fit(source, "label", n_features=192)


@pytest.mark.parametrize(
    ("counts", "drift", "expected"),
    [
        ([3000, 3000, 3000, 0], 0, set()),
        ([6000, 2000, 1000, 0], 0, {"mix_changed"}),
        ([3000, 3000, 3000, 1000], 0, {"something_new"}),
        ([3000, 3000, 3000, 0], 1, {"features_moved"}),
        ([500, 1000, 5500, 3000], 1, {"mix_changed", "something_new", "features_moved"}),
    ],
)
def test_the_three_changes_are_told_apart(model, counts, drift, expected):
    result = osls.estimate(model, table(counts, CENTRES + drift * DRIFT))
    frame, truth = result.to_frame(), np.divide(counts, sum(counts))
    assert findings(result) == expected
    assert ("features-moved" in oracle.codes(result)) == bool(drift)
    np.testing.assert_allclose(frame.share, truth, atol=0.06 if drift else 0.015)  # a classifier is not as sharp
    assert ((frame.low <= truth) & (truth <= frame.high)).all()


def test_moves_are_in_the_users_units_and_off_reads_them_as_unknown(model):
    target = table([3000] * 3, CENTRES + DRIFT)
    moves = oracle.entry(osls.estimate(model, target))["changes"]["moves"]
    found = {(move["label"], part["column"]): part["shift"] for move in moves for part in move["columns"]}
    assert found == pytest.approx({("ant", "a"): 8, ("bee", "c"): -1000}, rel=0.12)
    assert oracle.shares(osls.estimate(model, target, align="off"))[-1] > 0.15


@pytest.mark.parametrize("ants", [0, 1500])
def test_a_new_class_is_not_swallowed_by_a_known_one_beside_it(model, ants):
    centres = np.vstack([CENTRES[:3], [-3, -3, 0]])
    result = osls.estimate(model, table([ants, 3000, 2500, 4500 - ants], centres))
    np.testing.assert_allclose(oracle.shares(result), np.array([ants, 3000, 2500, 4500 - ants]) / 10_000, atol=0.02)
    assert "features_moved" not in findings(result)


def test_a_flood_beside_a_small_class_passes_for_its_movement_but_never_unsaid(model):
    target = table([500, 1500, 1000, 7000], np.vstack([CENTRES[:3], [-1.4, -1.4, 0]]))
    assert "drift-or-new" in oracle.codes(osls.estimate(model, target))
    assert oracle.shares(osls.estimate(model, target, align="off"))[-1] == pytest.approx(0.7, abs=0.08)


def test_new_rows_two_deviations_from_a_class_are_not_its_movement(model):
    result = osls.estimate(model, table([3000, 2500, 2000, 2500], np.vstack([CENTRES[:3], [-1.4, -1.4, 0]])))
    assert not oracle.entry(result)["changes"]["aligned"]
    assert oracle.shares(result)[-1] > 0.1


def test_each_group_is_aligned_for_itself_and_from_a_summary(model):
    days = [table([2000] * 3, CENTRES + day * DRIFT, day + 5).assign(day=day) for day in (-1, 0, 1)]
    result = osls.estimate(model, osls.summarize(model, pd.concat(days), by="day"))
    assert [findings(result, group) for group in range(3)] == [{"features_moved"}, set(), {"features_moved"}]
    np.testing.assert_allclose(oracle.shares(result), [1 / 3, 1 / 3, 1 / 3, 0] * 3, atol=0.06)


def test_the_intervals_hold_under_a_change_of_shape(model):
    rows, classes = oracle.draw([4000] * 3, 2, 0 * CENTRES)
    stretched = pd.DataFrame(((CENTRES + DRIFT)[classes] + rows * [1.3, 0.7, 1]) * UNITS + ORIGIN, columns=[*"abc"])
    frame = osls.estimate(model, stretched).to_frame()
    assert ((frame.low <= [1 / 3] * 3 + [0]) & (frame.high >= [1 / 3] * 3 + [0])).all()


@pytest.mark.parametrize("options", [{}, {"weighting": "optimal"}, {"align": "on", "confidence": 0.999}], ids=str)
def test_nothing_is_unknown_in_the_closed_set_even_after_alignment(model, options):
    entry = oracle.entry(osls.estimate(model, table([3000] * 3, CENTRES + DRIFT), closed_set=True, **options))
    assert entry["changes"]["aligned"]
    assert entry["unknown"] == {"share": 0, "low": 0, "high": 0}


def test_a_lone_class_is_all_of_a_closed_set_even_after_alignment():
    model = osls.fit(table([3000], seed=0), "label", n_features=64)
    entry = oracle.entry(osls.estimate(model, table([3000], CENTRES + DRIFT), closed_set=True, align="on"))
    assert entry["changes"]["aligned"]
    assert entry["classes"] == [{"label": "ant", "share": 1, "low": 1, "high": 1}]


def test_a_closed_set_allows_for_drift_and_a_model_with_no_kernel_says_that_it_cannot(model, source):
    target = table([5000, 3000, 2000], CENTRES + DRIFT)
    closed = osls.estimate(model, target, closed_set=True)
    np.testing.assert_allclose(oracle.shares(closed), [0.5, 0.3, 0.2, 0], atol=0.05)
    no_kernel = osls.estimate(osls.fit(source, "label", kernel="none", classifier="linear"), target, align="on")
    assert "cannot-align" in oracle.codes(no_kernel)
    assert not oracle.entry(no_kernel)["changes"]["aligned"]


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (2.54, 0), (1.8, 32), (1, 273.15)])
@pytest.mark.parametrize("counts", [[5000, 3000, 2000], [1000, 6000, 1000]])
def test_a_column_in_another_unit_is_named(model, factor, offset, counts):
    target = table(counts)
    result = osls.estimate(model, target.assign(a=factor * target.a + offset))
    (unit,) = oracle.entry(result)["changes"]["units"]
    assert (unit["column"], unit["factor"]) == ("a", pytest.approx(factor, rel=0.15))
    assert unit["factor"] * 30 + unit["offset"] == pytest.approx(factor * 30 + offset, abs=5 * factor)
    assert findings(result) == {"features_moved", *["something_new"] * (factor == 1)}
    assert "unit-changed" in oracle.codes(result)


@pytest.mark.parametrize("unknown", [3000, 6000])
@pytest.mark.parametrize("far", [8, 60])
def test_a_new_class_along_one_column_is_no_change_of_unit(model, unknown, far):
    result = osls.estimate(model, table([2000, 2000, 2000, unknown], np.vstack([CENTRES[:3], [far, 1, 0]]), seed=2))
    assert findings(result) == {"something_new"}


@pytest.mark.parametrize(("factor", "is_named"), [(2.2, False), (100, True)])
def test_a_season_s_prices_are_no_change_of_unit(factor, is_named):
    def month(seed, factor, count=1000):
        rows = worlds.rows(seed, count, [0.25] * 4)
        return rows.assign(price=factor * np.random.default_rng(seed).normal(60 + 10 * rows.label, 8), month=seed)

    source = pd.concat([month(seed, factor) for seed, factor in enumerate([2.4, 1.5, 1, 0.9, 0.9, 1, 1, 1.1])])
    model = osls.fit(source, "label", batch="month", classifier="none")
    assert ("unit-changed" in worlds.outcome(model, month(20, factor, 3000)).warnings) == is_named
