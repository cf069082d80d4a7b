"""`by`: an estimate for each group, which is that of the group's rows alone."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.passes.summarize import plan
from tests import oracle

COUNTS = {"day-1": [1500, 300, 200, 0], "day-2": [200, 1200, 200, 400], "day-10": [500, 0, 500, 1000]}


@pytest.fixture(scope="module")
def days():
    parts = [oracle.table(counts, seed, False).assign(day=day) for seed, (day, counts) in enumerate(COUNTS.items(), 1)]
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0, ignore_index=True)


def by_group(result):
    return oracle.shares(result).reshape(-1, 4)


def groups(result):
    return [entry["group"] for entry in result.to_dict()["estimates"]]


def test_each_group_gets_its_own_shares_in_a_natural_order(model, days):
    result = osls.estimate(model, days, by="day")
    assert groups(result) == [{"day": day} for day in COUNTS]
    np.testing.assert_allclose(by_group(result), np.array(list(COUNTS.values())) / 2000, atol=0.025)
    frame = result.to_frame()
    assert list(frame) == ["group.day", "kind", "label", "share", "low", "high", "rows", "warnings", "alert", "model"]
    assert frame["group.day"].tolist() == np.repeat(list(COUNTS), 4).tolist()


def test_a_group_is_estimated_as_if_the_others_had_other_values(model, days):
    other = days.assign(a=days.a.where(days.day == "day-2", 50.0))
    ours, theirs = (by_group(osls.estimate(model, frame, by="day")) for frame in (days, other))
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-6)
    assert (theirs[[0, 2], -1] > 0.95).all()


def test_the_first_rows_get_the_answer_that_they_get_alone(model, days):
    ordered = days.sort_values("day", kind="stable")
    alone = osls.estimate(model, ordered[ordered.day == "day-1"])
    np.testing.assert_allclose(by_group(osls.estimate(model, ordered, by="day"))[0], oracle.shares(alone), atol=1e-6)


def test_workers_chunks_sweeps_and_summaries_change_nothing(model, days, client, tmp_path, monkeypatch):
    days = days.assign(shop=np.arange(len(days)) % 4)
    for number, start in enumerate(range(0, len(days), 1000)):
        days[start : start + 1000].to_parquet(tmp_path / f"{number}.parquet")
    by = ["day", "shop"]
    expected = by_group(osls.estimate(model, days, by=by))
    found = [osls.estimate(model, tmp_path, by=by, client=client, chunk_rows=1000)]
    found.append(osls.estimate(model, osls.summarize(model, tmp_path, by=by, client=client), client=client))
    monkeypatch.setattr(plan, "SUMS_BYTES", 5000)
    found.append(osls.estimate(model, tmp_path, by=by))
    for result in found:
        assert groups(result) == [{"day": day, "shop": shop} for day in COUNTS for shop in range(4)]
        np.testing.assert_allclose(by_group(result), expected, atol=1e-6)


def test_partition_keys_and_columns_group_together(model, days, tmp_path):
    days.assign(big=days.a > 1).to_parquet(tmp_path, partition_cols=["day"])
    result = osls.estimate(model, tmp_path, by=["big", "day"])
    sizes = days.groupby([days.a > 1, "day"]).size()
    assert {(e["group"]["big"], e["group"]["day"]): e["rows"] for e in result.to_dict()["estimates"]} == dict(sizes)


def test_tiny_and_empty_groups_get_warnings_and_stop_nothing(model, days):
    sizes = {"one": 1, "two": 2, "three": 3, "void": 5, None: 20}
    extra = oracle.table([31], 9, labelled=False).assign(day=np.repeat(list(sizes), list(sizes.values())))
    extra.loc[extra.day == "void", "b"] = np.nan
    result = osls.estimate(model, pd.concat([days, extra]), by="day")
    entries = {e["group"]["day"]: e for e in json.loads(json.dumps(result.to_dict(), allow_nan=False))["estimates"]}
    assert list(entries)[-1] is None
    for name in ("one", "two", "three", None):
        parts = [*entries[name]["classes"], entries[name]["unknown"]]
        assert sum(part["share"] for part in parts) == pytest.approx(1, abs=1e-9)
        assert max(part["high"] - part["low"] for part in parts) > 0.1
        assert "few-target-rows" in [warning["code"] for warning in entries[name]["warnings"]]
    void = entries["void"]
    assert (void["rows"], void["rows_dropped"], void["unknown"]["share"]) == (0, 5, None)
    assert [warning["code"] for warning in void["warnings"]] == ["no-usable-rows"]
    assert entries["day-1"]["warnings"] == []
    assert "n/a" in repr(result)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([datetime.date(2026, 1, 10), datetime.date(2026, 1, 2)], ["2026-01-02", "2026-01-10"]),
        (pd.to_datetime(["2026-01-02 03:00", None]), ["2026-01-02T03:00:00", None]),
        ([2**60 + 1, 3], [3, 2**60 + 1]),
        ([0.5, 2.0], [0.5, 2]),
        (pd.Categorical(["b", "a"], ["b", "unused", "a"]), ["a", "b"]),
    ],
)
def test_group_values_keep_their_meaning(model, values, expected):
    target = oracle.table([200], 1, labelled=False).assign(key=pd.Series(values).repeat(100).array)
    result = osls.estimate(model, target, by="key")
    assert [group["key"] for group in groups(result)] == expected
    assert result.to_frame()["group.key"][0] == expected[0]


@pytest.mark.parametrize(
    ("by", "message"), [("dya", "dya"), ("a", "Group by something coarser"), ("lists", "cannot name a group")]
)
def test_what_cannot_group_is_refused(model, days, by, message):
    with pytest.raises(osls.InputError, match=message):
        osls.estimate(model, days.assign(lists=[[1]] * len(days)), by=by)


@pytest.mark.parametrize("size", [6, 10, 30])
def test_a_few_far_rows_do_not_make_a_tiny_group_wholly_unknown(model, size):
    counts = np.random.default_rng(size).multinomial(size, [0.35, 0.2, 0.15, 0.3], 8)
    target = pd.concat([oracle.table(one, seed, labelled=False).assign(g=seed) for seed, one in enumerate(counts)])
    unknown = osls.estimate(model, target, by="g").to_frame().query("kind == 'unknown'")
    truth = counts[:, -1] / size
    assert ((unknown.low <= truth) & (truth <= unknown.high)).all()
    assert np.abs(unknown.share - truth).median() < max(0.08, 1.5 / size)
