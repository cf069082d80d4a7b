"""`compare`, on results that are written by hand, beside SciPy's tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import osls_dask as osls
from osls_dask.cli.commands import app
from tests import oracle

MEANS = np.array([0.2, 0.4, 0.3, 0.1])  # the last is the unknown share
RISEN = np.array([0.4, 0.3, 0.225, 0.075])


def estimate(group, shares, margin=0.001, codes=()):
    *known, unknown = ({"share": one, "low": max(one - margin, 0), "high": one + margin} for one in shares)
    classes = [{"label": label, **part} for label, part in enumerate(known)]
    warnings = [{"code": code, "message": "So it is."} for code in codes]
    return {"group": group, "classes": classes, "unknown": unknown, "warnings": warnings}


def study(conditions, **how):
    """Patients are numbered from 0 under each condition."""
    groups = [(value, *one) for value, patients in conditions.items() for one in enumerate(patients)]
    return {"estimates": [estimate({"arm": arm, "id": number}, shares, **how) for arm, number, shares in groups]}


def patients(seed, means=MEANS, count=6, concentration=100):
    return np.random.default_rng(seed).dirichlet(concentration * means, count)


def codes_of(comparison):
    return [warning["code"] for warning in comparison.to_dict()["warnings"]]


def test_equal_means_get_welchs_interval_and_a_rise_is_found():
    a, b = patients(0), patients(1, concentration=30)
    b += a.mean(axis=0) - b.mean(axis=0)
    frame = osls.compare(study({"a": a, "b": b}), between="arm", baseline="a").to_frame()
    assert list(frame) == ["value", "kind", "label", "difference", "low", "high", "p_value"]
    assert frame.kind.tolist() == ["class"] * 3 + ["unknown"]
    low, high = stats.ttest_ind(b, a, equal_var=False).confidence_interval(1 - 0.05 / 4)
    np.testing.assert_allclose([frame.low, frame.high], [low, high], rtol=1e-6)

    risen = osls.compare(study({"a": a, "b": patients(2, RISEN)}), between="ARM", baseline="a").to_frame()
    assert risen.p_value[0] < 0.01
    assert risen.low[0] < 0.2 < risen.high[0]


def test_pairs_get_the_paired_test_and_those_with_no_partner_are_named():
    before = patients(0, count=7, concentration=20)
    after = before[:6] + np.random.default_rng(0).normal([0.03, -0.03, 0, 0], 0.005, (6, 4))
    comparison = osls.compare(study({"pre": before, "post": after}, margin=0), between="arm", baseline="pre")
    expected = np.minimum(4 * stats.ttest_rel(after, before[:6]).pvalue, 1)
    np.testing.assert_allclose(comparison.to_frame().p_value, expected, rtol=1e-6)
    assert codes_of(comparison) == ["unpaired-groups"]
    assert "6 pairs" in repr(comparison)


@pytest.mark.parametrize("sizes", [(6, 6), (3, 9), (3, 3, 3)])
def test_false_calls_are_rare_and_intervals_agree_with_p_values(sizes):
    rng = np.random.default_rng(0)
    called = []
    for _ in range(200):
        conditions = {arm: rng.dirichlet([12, 6, 0.3, 1], size) for arm, size in enumerate(sizes)}
        report = osls.compare(study(conditions), between="arm", baseline=0).to_dict()
        rows = [row for one in report["comparisons"] for row in one["differences"]]
        assert all((row["p_value"] < 0.05) == (row["low"] > 0 or row["high"] < 0) for row in rows)
        called.append(any(row["p_value"] < 0.05 for row in rows))
    assert np.mean(called) <= 0.07


def test_rare_shares_that_vary_more_under_one_condition_are_not_called():
    """Twenty draws of so skewed a share mostly fall short of its mean, and lie close together."""
    rng = np.random.default_rng(0)
    means = np.array([0.5, 0.47, *[0.003] * 10])
    called = []
    for _ in range(100):
        conditions = {arm: rng.dirichlet(size * means, 20) for arm, size in enumerate([50, 400])}
        called.append(osls.compare(study(conditions), between="arm", baseline=0).to_frame().p_value.min() < 0.05)
    assert np.mean(called) <= 0.07


def test_a_population_that_one_condition_lacks_is_found():
    absent = [[0.3, 0.4, 0.3 - noise, noise] for noise in (1e-5, 7e-5, 2e-5, 0)]
    present = [[0.21, 0.28, 0.51 - share, share] for share in (0.3, 0.28, 0.31, 0.3)]
    frame = osls.compare(study({"a": absent, "b": present}, margin=0.02), between="arm", baseline="a").to_frame()
    assert 0.2 < frame.low.iloc[-1] < 0.3 < frame.high.iloc[-1] < 0.4


def test_errors_of_the_estimates_count_though_the_groups_agree():
    def p_values(count, before, after):
        sides = [study({arm: [shares] * count}, **how) for arm, (shares, how) in enumerate([before, after])]
        whole = {"estimates": sides[0]["estimates"] + sides[1]["estimates"]}
        return osls.compare(whole, between="arm", baseline=0).to_frame().p_value

    wide = {"margin": 0.3}
    assert p_values(3, (MEANS, {}), (RISEN, {}))[0] < 0.001
    assert p_values(3, (MEANS, wide), (RISEN, wide))[0] > 0.05
    # No number of groups averages out the source's error, or a dispute that comes with a condition.
    assert p_values(200, (MEANS, wide), (RISEN, wide))[1] > 0.05
    assert p_values(200, (MEANS, {}), (RISEN, wide))[0] < 0.001
    assert p_values(200, (MEANS, {}), (RISEN, {**wide, "codes": ["drift-or-new"]}))[0] > 0.05


def test_groups_with_no_shares_and_conditions_with_one_group_are_not_tested():
    whole = study({"a": patients(0), "b": patients(1), "c": patients(2, count=1), "d": patients(3, count=1)})
    for index in (0, -1):
        whole["estimates"][index]["unknown"] = dict.fromkeys(["share", "low", "high"])
    comparison = osls.compare(whole, between="arm", baseline="a")
    assert codes_of(comparison) == ["groups-left-out", "no-replicates"]
    tested, lone = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["comparisons"]
    assert (tested["baseline_groups"], lone["value"], lone["differences"][0]["p_value"]) == (5, "c", None)
    assert "n/a" in comparison._repr_html_()


def test_visits_of_one_patient_and_the_estimates_warnings_are_told():
    whole = study({"a": patients(0), "b": patients(1)}, codes=["classes-changed"])
    for one in whole["estimates"]:
        one["group"]["patient"] = one["group"]["id"] // 2
    assert codes_of(osls.compare(whole, between="arm", baseline="a")) == ["related-replicates", "classes-changed"]


@pytest.mark.parametrize(
    ("value", "other", "typed"), [(0, 1, "0"), (False, True, "false"), (1.0, 2.5, "1"), (None, "x", "null")]
)
def test_a_baseline_may_be_typed_as_text(value, other, typed):
    report = osls.compare(study({other: patients(0), value: patients(1)}), between="arm", baseline=typed).to_dict()
    assert (report["baseline"], report["comparisons"][0]["value"]) == (value, other)


@pytest.mark.parametrize(
    ("whole", "between", "baseline", "message"),
    [
        (study({"a": patients(0), "b": patients(1)}), "site", "a", "grouped by 'arm', 'id'"),
        (study({"a": patients(0), "b": patients(1)}), "arm", "c", "one of 'a', 'b'"),
        (study({"a": patients(0)}), "arm", "a", "another condition"),
        (study({"a": [MEANS], "b": patients(1)}), "arm", "a", "2 on each side"),
        (study({"a": patients(0), "b": [MEANS]}), "arm", "a", "2 on each side"),
        (study({"a": patients(0), "b": [MEANS[1:]]}), "arm", "a", "differ in their classes"),
        ({"estimates": study({"a": [MEANS]})["estimates"] * 2}, "arm", "a", "twice"),
        ({"format": 2, **study({"a": [MEANS]})}, "arm", "a", "format 2"),
        (pd.DataFrame(), "arm", "a", "no result"),
        ("nowhere.json", "arm", "a", "no file"),
        (Path(__file__), "arm", "a", "as JSON"),
    ],
)
def test_refusals(whole, between, baseline, message):
    with pytest.raises(osls.InputError, match=message):
        osls.compare(whole, between=between, baseline=baseline)


def test_the_command_prints_and_writes_every_format(tmp_path):
    path = tmp_path / "result.json"
    path.write_text(json.dumps(study({0: patients(0), 1: patients(1, RISEN)})), encoding="utf-16")
    expected = osls.compare(path, between="arm", baseline=0)

    def run(*flags):
        return CliRunner().invoke(app, ["compare", str(path), "--between=arm", "--baseline=0", *map(str, flags)])

    assert "Higher: 0." in run("-o", tmp_path / "out.html").stdout
    assert "Higher: 0." in (tmp_path / "out.html").read_text()
    assert json.loads(run("--format=json", "-o", tmp_path / "out.parquet").stdout) == expected.to_dict()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected.to_frame(), check_dtype=False)
    assert run("--format=csv", "-o", tmp_path / "out.csv").stdout == (tmp_path / "out.csv").read_text()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").low, expected.to_frame().low)
    assert "would be lost" in str(run("-o", path).exception)


@pytest.mark.service
@pytest.mark.parametrize("closed_set", [False, True])
def test_from_rows_to_a_difference(model, closed_set):
    parts = []
    for arm, means in enumerate([MEANS, RISEN]):
        for number, shares in enumerate(patients(arm, means)):
            counts = (1500 * shares).astype(int)[: 3 if closed_set else 4]
            parts.append(oracle.table(counts, 10 * arm + number, labelled=False).assign(arm=arm, id=number))
    result = osls.estimate(model, pd.concat(parts, ignore_index=True), by=["arm", "id"], closed_set=closed_set)
    frame = osls.compare(result, between="arm", baseline=0).to_frame()
    assert 0 < frame.low[0] < 0.2 < frame.high[0]
    assert frame.p_value[3] > 0.05
    assert (frame.high[3] == 0) == closed_set
