import pickle

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.maths.drift.levels import MOST_KEPT, MOST_NAMES, LevelParts
from osls_dask.passes.summarize import plan
from osls_dask.report.html import result_page
from tests import oracle

QUICK = {"n_features": 128, "classifier": "none"}
SCTP = "<b>[red]sctp"


def flows(counts, seed):
    """The classes differ in their protocols and in their nulls. `port` is closed, and `shop` a long tail."""
    rng = np.random.default_rng(seed)
    frame = oracle.table(counts, seed)
    size = len(frame)
    is_ant = frame.label == "ant"
    return frame.assign(
        c=frame.c.mask(rng.random(size) < np.where(is_ant, 0.3, 0.02)),
        protocol=np.where(rng.random(size) < np.where(is_ant, 0.9, 0.2), "tcp", "udp"),
        port=[f"port-{code}" for code in rng.integers(30, size=size)],
        shop=[f"shop-{code}" for code in rng.zipf(1.2, size)],
    )


SOURCE = flows([2000] * 3, 0)
TARGET = flows([4200, 1200, 600], 1).drop(columns="label")
FIFTH = TARGET.index % 5 == 0
BROKEN = TARGET.assign(protocol=TARGET.protocol.mask(FIFTH, SCTP), b=TARGET.b.mask(TARGET.index % 10 == 1))
FOUND = (
    [{"column": "protocol", "level": SCTP, "part": pytest.approx(0.2), "expected": 0, "seen": False}],
    [{"column": "b", "part": pytest.approx(0.1), "expected": 0}],
)


@pytest.fixture(scope="module")
def model():
    return pickle.loads(pickle.dumps(osls.fit(SOURCE, "label", categorical="auto", **QUICK)))


def findings(result, index=0):
    changes = result.to_dict()["estimates"][index]["changes"]
    return changes["levels"], changes["missing"]


def odd_column(result):
    return " ".join(one["message"] for one in oracle.entry(result)["warnings"] if one["code"] == "odd-column")


@pytest.mark.parametrize("counts", [[4200, 1200, 600], [0, 0, 20_000], [30, 10, 10], [300, 0, 0], [2000, 500, 0, 600]])
def test_another_mix_noise_and_a_long_tail_name_nothing(model, counts):
    assert findings(osls.estimate(model, flows(counts, 2))) == ([], [])


def test_a_model_of_plain_numbers_has_the_keys_too():
    model = osls.fit(oracle.table([300] * 3), "label", **QUICK)
    assert findings(osls.estimate(model, TARGET.dropna())) == ([], [])


def test_an_unseen_level_and_new_nulls_are_named_everywhere_as_text(model):
    result = osls.estimate(model, BROKEN)
    assert findings(result) == FOUND
    sentence = f"Column 'protocol' is the unseen level '{SCTP}' in 20.0% of the rows, against 0.0% expected."
    assert sentence in odd_column(result)
    assert "'b'" not in odd_column(result)
    assert sentence in repr(result)
    for html in (result._repr_html_(), result_page(result.to_dict())):
        assert "&lt;b&gt;[red]sctp" in html
        assert "<b>[red]" not in html
        assert "is missing in 10.0% of the rows" in html


def test_scattered_unseen_levels_are_one_finding(model):
    ports = TARGET.port.mask(FIFTH, [f"new-{index % 997}" for index in TARGET.index]).mask(TARGET.index % 20 == 1, "x")
    levels, _ = findings(osls.estimate(model, TARGET.assign(port=ports)))
    assert [(odd["level"], odd["part"], odd["seen"]) for odd in levels] == [(None, 0.2, False), ("x", 0.05, False)]


def test_a_heap_in_a_long_tail_is_named(model):
    levels, _ = findings(osls.estimate(model, TARGET.assign(shop=TARGET.shop.mask(FIFTH, "zz"))))
    assert levels == [{"column": "shop", "level": "zz", "part": 0.2, "expected": 0, "seen": False}]


def test_known_levels_that_grow_or_vanish_are_named(model):
    result = osls.estimate(model, TARGET.replace({"port-3": "port-4"}))
    parts = {odd["level"]: (odd["part"], odd["expected"], odd["seen"]) for odd in findings(result)[0]}
    usual = pytest.approx(1 / 30, abs=0.01)
    assert parts == {"port-3": (0, usual, True), "port-4": (pytest.approx(2 / 30, abs=0.01), usual, True)}
    assert not odd_column(result)


@pytest.mark.parametrize("column", ["c", "protocol", "shop"])
def test_a_column_that_has_gone_empty_is_named(model, column):
    result = osls.estimate(model, TARGET.assign(**{column: None}))
    levels, missing = findings(result)
    assert (levels, [(odd["column"], odd["part"]) for odd in missing]) == ([], [(column, 1)])
    assert f"{column!r} is missing in 100.0% of the rows" in odd_column(result)


def test_fewer_nulls_are_named_without_a_warning(model):
    result = osls.estimate(model, TARGET.dropna(), closed_set=True)
    assert findings(result)[1] == [{"column": "c", "part": 0, "expected": pytest.approx(0.19, abs=0.06)}]
    assert not odd_column(result)


def test_groups_are_named_apart_and_add_up(model):
    days = pd.concat([TARGET.assign(day=1), BROKEN.assign(day=2)])
    summary = pickle.loads(pickle.dumps(osls.summarize(model, days, by="day")))
    for target in (days, summary):
        result = osls.estimate(model, target, by="day")
        assert [findings(result, index) for index in (0, 1)] == [([], []), FOUND]
    assert "In day=2, column 'b' is missing in 10.0%" in repr(result)
    levels, missing = findings(osls.estimate(model, summary, by=[]))
    assert [odd["part"] for odd in levels + missing] == pytest.approx([0.1, 0.05])


def test_merged_summaries_weigh_their_rows_and_not_their_samples(model):
    merged = osls.merge([osls.summarize(model, TARGET, covariance_rows=1000), osls.summarize(model, BROKEN)])
    levels, missing = findings(osls.estimate(model, merged))
    assert [odd["part"] for odd in levels + missing] == pytest.approx([0.1, 0.05])


def test_a_merged_model_has_seen_the_levels_of_its_added_class(model):
    added = osls.fit(flows([0, 0, 0, 1000], 3).assign(protocol=SCTP), "label", like=model)
    target = pd.concat([TARGET, flows([0, 0, 0, 1500], 4).assign(protocol=SCTP)]).drop(columns="label")
    merged = osls.merge([model, added])
    assert findings(osls.estimate(merged, target)) == ([], [])
    levels, _ = findings(osls.estimate(merged, BROKEN))
    assert (levels[0]["level"], levels[0]["seen"]) == (SCTP, True)


@pytest.mark.parametrize("in_place", [False, True])
def test_workers_and_checkpoints_do_not_change_them(model, tmp_path, client, monkeypatch, in_place):
    if in_place:
        monkeypatch.setattr(plan, "PIECE_BYTES", 200_000)
    (tmp_path / "rows").mkdir()
    for start in range(0, 6000, 3000):
        BROKEN[start : start + 3000].to_parquet(tmp_path / "rows" / f"{start}.parquet")
    alone = findings(osls.estimate(model, tmp_path / "rows", covariance_rows=4000))
    assert [(odd["level"], odd["part"]) for odd in alone[0]] == [(SCTP, pytest.approx(0.2, abs=0.03))]
    for resumed in (0, 6000):
        result = osls.estimate(model, tmp_path / "rows", covariance_rows=4000, client=client, checkpoint=tmp_path / "c")
        assert (findings(result), oracle.entry(result)["diagnostics"]["rows_resumed"]) == (alone, resumed)


def test_a_summary_keeps_little_text_and_none_of_a_rare_level(model):
    ports = [f"new-{index % 500}-{'x' * 100}" for index in TARGET.index]
    target = TARGET.assign(port=ports, protocol=TARGET.protocol.mask(TARGET.index < 4, "Jane Doe"))
    saved = pickle.dumps(osls.summarize(model, target))
    assert (saved.count(b'"new-'), b"x" * 60 in saved, b"Jane" in saved) == (MOST_NAMES, False, False)
    assert b"Jane" not in pickle.dumps(osls.summarize(model, target[:20]))


def test_merging_keeps_a_bounded_number_of_levels_and_knows_what_it_lost():
    ours = LevelParts(np.arange(4000.0), np.full(4000, 1 / 4000), 0, {})
    theirs = LevelParts(4000 + np.arange(2000.0), np.full(2000, 1 / 2000), 0, {})
    mixed = ours.mixed(theirs, 0.5)
    assert (len(mixed.hashes), mixed.slack) == (MOST_KEPT, pytest.approx(1 / 8000))
    assert set(theirs.hashes) <= set(mixed.hashes)
