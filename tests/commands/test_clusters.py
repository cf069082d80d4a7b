"""`explain` on simulated targets whose new classes are known. tests/maths/unknown/ has the odd shapes."""

import json

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import worlds

SHARES = {4: 0.10, 5: 0.04, 6: 0.01}  # by the label of each new class
STRAY = 9
QUICK = {"n_features": 128}


def rows(seed, count, new=SHARES, columns=5, strays=0.0):
    """The known classes of tests/worlds.py. New class k lies nine deviations down column k − 4."""
    rng = np.random.default_rng([seed, 2])
    sizes = [round(count * share) for share in new.values()]
    labels = np.repeat(list(new), sizes).astype(int)
    values = rng.normal(size=(len(labels), columns)) - 9 * np.eye(columns)[labels - 4]
    scattered = rng.uniform(-25, 25, (round(count * strays), columns))
    others = pd.DataFrame(np.vstack([values, scattered])).add_prefix("x")
    others = others.assign(label=np.append(labels, [STRAY] * len(scattered)).astype(int))
    known = worlds.rows(seed, count - len(others), columns=columns)
    return pd.concat([known, others]).sample(frac=1, random_state=seed, ignore_index=True)


def proper(report):
    return [cluster for cluster in report["clusters"] if cluster["cluster"] > 0]


def check_three(explanation, shares=SHARES):
    """Three clusters, each within half a point and within its interval, with 95% of the examples in the right one."""
    clusters = proper(explanation.to_dict())
    assert [cluster["cluster"] for cluster in clusters] == [1, 2, 3]
    examples = explanation.to_frame().dropna(subset="unknown_cluster")
    for cluster, (label, share) in zip(clusters, shares.items(), strict=True):
        assert cluster["share"] == pytest.approx(share, abs=0.005)
        assert cluster["low"] <= share <= cluster["high"]
        labels = examples.label[examples.unknown_cluster == cluster["cluster"]]
        assert len(labels) == cluster["rows_chosen"] >= 15
        assert (labels == label).mean() >= 0.95
    return clusters


@pytest.fixture(scope="module")
def model():
    return osls.fit(worlds.source(), "label", **QUICK)


@pytest.mark.parametrize(("columns", "seed", "strays"), [(5, 1, 0), (5, 2, 0.02), (10, 3, 0)])
def test_three_new_classes_come_out_as_three(model, columns, seed, strays):
    model = model if columns == 5 else osls.fit(worlds.source(columns=columns), "label", **QUICK)
    explanation = osls.explain(model, rows(seed, 6000, columns=columns, strays=strays), keep="label", top=300)
    for index, cluster in enumerate(check_three(explanation)):
        first = cluster["columns"][0]
        assert (first["column"], first["in_rows"]) == (f"x{index}", pytest.approx(-9, abs=0.5))
    report = explanation.to_dict()
    assert sum(cluster["share"] for cluster in report["clusters"]) == pytest.approx(0.15 + strays, abs=0.01)
    if strays:
        assert (report["clusters"][-1]["cluster"], report["clusters"][-1]["share"]) == (
            -1,
            pytest.approx(strays, abs=0.005),
        )
        assert (explanation.to_frame().query("unknown_cluster == -1").label == STRAY).mean() >= 0.95


def test_strays_alone_are_no_cluster_and_nothing_new_has_none(model):
    (entry,) = osls.explain(model, rows(6, 4000, {}, strays=0.05)).to_dict()["clusters"]
    assert (entry["cluster"], entry["share"]) == (-1, pytest.approx(0.05, abs=0.0075))
    explanation = osls.explain(model, rows(5, 4000, {}))
    assert not proper(explanation.to_dict())
    assert explanation.to_frame().unknown_cluster.isna().mean() > 0.99


@pytest.mark.service
def test_levels_and_missing_values_make_clusters_of_their_own():
    def with_protocol(frame):
        return frame.assign(protocol=np.random.default_rng(len(frame)).choice(["tcp", "udp", "icmp"], len(frame)))

    model = osls.fit(with_protocol(worlds.source()), "label", categorical="auto", missing="keep", **QUICK)
    target = with_protocol(rows(6, 6000, {4: 0.04}))
    known = target.index[target.label < 4]
    target.loc[known[:600], ["protocol", "label"]] = "sctp", 5
    target.loc[known[600:660], ["x4", "label"]] = np.nan, 6
    level, number, missing = check_three(osls.explain(model, target, keep="label"), {5: 0.10, 4: 0.04, 6: 0.01})
    assert (level["columns"][0]["column"], level["columns"][0]["level"]) == ("protocol", "sctp")
    assert number["columns"][0]["column"] == "x0"
    assert (missing["columns"][0]["column"], missing["columns"][0]["kind"]) == ("x4", "missing")


def test_shares_are_of_the_weight(model):
    target = rows(7, 6000, {4: 0.02, 5: 0.04, 6: 0.1})
    weights = target.label.map({4: 5, 6: 0.1}).fillna(0.85 / 0.84)
    check_three(osls.explain(model, target.assign(w=weights), weight="w", keep="label", top=300))


@pytest.mark.service
def test_a_cluster_keeps_its_number_over_days_that_drift(model):
    truth = {4: [0.1, 0.1, 0.1], 5: [0, 0.03, 0.09]}
    days = [rows(10 + day, 3000, {label: shares[day] for label, shares in truth.items()}) for day in range(3)]
    days[2][["x3", "x4"]] += 1.5
    empty = days[0][:5].assign(x0=np.nan)
    target = pd.concat([one.assign(day=day) for day, one in enumerate([*days, empty])], ignore_index=True)
    explanation = osls.explain(model, target, by="day", max_missing=1, keep="label")
    report = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
    for cluster, shares in zip(proper(report), truth.values(), strict=True):
        *groups, unsolved = cluster["groups"]
        assert unsolved == {"group": {"day": 3}, "share": None, "low": None, "high": None}
        assert [part["share"] for part in groups] == pytest.approx(shares, abs=0.005)
        assert [part["low"] > 0 for part in groups] == [share > 0 for share in shares]
        assert cluster["share"] == pytest.approx(np.mean(shares), abs=0.005)
    assert (report["rows"], report["unknown"]["share"]) == (9000, pytest.approx(0.14, abs=0.01))
    assert any(warning["message"].startswith("In day=3: ") for warning in report["warnings"])
    assert "% in 1" in repr(explanation)


@pytest.mark.service
def test_labelling_a_cluster_and_merging_it_lowers_the_unknown_share(model):
    """The loop of docs/guide-cytometry.md."""
    target = rows(8, 8000).drop(columns="label")
    examples = osls.explain(model, target, keep=list(target)).to_frame()
    labelled = examples[examples.unknown_cluster == 1][list(target)].assign(label=4)
    merged = osls.merge([model, osls.fit(labelled, "label", like=model)])
    later = rows(9, 8000)
    outcome = worlds.outcome(merged, later)
    assert outcome.shares[-2:] == pytest.approx([0.10, 0.05], abs=0.01)
    left = proper(osls.explain(merged, later).to_dict())
    assert [cluster["share"] for cluster in left] == pytest.approx([0.04, 0.01], abs=0.005)
