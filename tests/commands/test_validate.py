import json

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.commands.validate import command, samples
from tests import oracle, worlds

CENTRES = np.array([[0, 0], [6, 0], [0, 6], [0.1, 6], [12, 12]], float)  # the third and fourth are twins
NAMES = np.array(["ant", "bee", "cat", "<cat>", "rare"])


@pytest.fixture(scope="module")
def source():
    """Only the last batch has the last class."""
    batches = []
    for batch in range(3):
        rows, classes = oracle.draw([900, 600 + 300 * batch, 600, 600, 500 * (batch == 2)], batch, CENTRES)
        batches.append(pd.DataFrame(rows, columns=[*"xy"]).assign(label=NAMES[classes], batch=batch))
    return pd.concat(batches)


@pytest.fixture(scope="module")
def report(source, client):
    found = osls.validate(source, "label", by="batch", n_features=64, client=client)
    assert "&lt;cat&gt;" in found._repr_html_()
    return json.loads(json.dumps(found.to_dict(), allow_nan=False))


@pytest.mark.service
def test_errors_are_large_only_for_the_twins_and_the_intervals_cover_them(report):
    errors = {part["label"]: part["error"] for part in report["shifted"]["classes"]}
    assert max(errors["ant"], errors["bee"]) < 0.02 < min(errors["cat"], errors["<cat>"])
    assert report["shifted"]["coverage"] > 0.85


@pytest.mark.service
def test_a_class_left_out_is_recognised_unless_it_has_a_twin(report):
    found = {part["label"]: (round(part["recognised"]), part["mistaken_for"]) for part in report["classes_left_out"]}
    assert found == {"ant": (1, None), "bee": (1, None), "rare": (1, None), "cat": (0, "<cat>"), "<cat>": (0, "cat")}


@pytest.mark.service
def test_a_batch_with_a_class_of_its_own_does_not_raise_the_alert_level(report):
    batches = report["batches_left_out"]
    assert [(b["group"], b["rows"]) for b in batches] == [({"batch": n}, r) for n, r in enumerate([2700, 3000, 3800])]
    assert [b["truly_unknown"] for b in batches] == pytest.approx([0, 0, 500 / 3800])
    assert [b["unknown"]["share"] for b in batches] == pytest.approx([0, 0, 500 / 3800], abs=0.01)
    assert report["suggested_alert"] == 0.01


def test_the_sample_is_bounded_and_drift_raises_the_alert_level(source, monkeypatch):
    monkeypatch.setattr(samples, "MOST_KEY_ROWS", 1000)
    monkeypatch.setattr(command, "SPLITS", 1)
    drifted = source[source.label.isin(["ant", "bee"])].assign(y=lambda frame: frame.y + 1.5 * frame.batch)
    found = osls.validate(drifted, "label", by="batch", n_features=64, align="off").to_dict()
    assert (found["rows"], found["rows_sampled"]) == (5400, pytest.approx(2000, rel=0.1))
    assert found["suggested_alert"] > 0.2


def test_scores_that_know_every_class_leave_none_out_and_usual_warnings_are_passed_on(source, monkeypatch):
    monkeypatch.setattr(command, "SPLITS", 1)
    scored = source[source.label.isin(["ant", "bee"])].assign(p=lambda frame: 1 / (1 + np.exp(3 - frame.x)))
    found = osls.validate(scored, "label", score_columns="p", kernel="none").to_dict()
    assert found["classes_left_out"] == []
    assert {"none-left-out", "no-kernel"} <= {warning["code"] for warning in found["warnings"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "label"}, "by .--by. cannot hold the label"),
        ({"by": "one"}, "makes one batch"),
        ({"by": "absent"}, "Set by .--by. to"),
        ({"checkpoint": "kept"}, "keeps no checkpoint"),
        ({"top": 3}, "no option 'top'"),
    ],
)
def test_bad_options_are_refused(source, options, message):
    with pytest.raises(osls.InputError, match=message):
        osls.validate(source.assign(one="1"), "label", **options)


@pytest.mark.service
def test_the_verdict_is_of_the_batches_and_a_twin_is_never_noticed(report):
    verdict, batches = report["verdict"], report["batches_left_out"]
    assert (verdict["basis"], report["settings"]["batch"]) == ("batches", ["batch"])
    assert verdict["error"] == pytest.approx(np.mean([batch["error"] for batch in batches]))
    assert batches[2]["counted_error"] >= 500 / 3800  # a classifier has no heading for the class that it lacks
    smallest = {part["label"]: part["smallest_noticed"] for part in report["classes_left_out"]}
    assert (smallest["cat"], smallest["ant"] <= 0.1) == (None, True)


def days_of(seeds, **how):
    return pd.concat([worlds.rows(seed, 300, **how).assign(day=seed) for seed in seeds], ignore_index=True)


QUICK = {"n_features": 64, "classifier": "none"}


def test_a_replay_fits_on_the_past_alone_and_its_level_keeps_its_promise(monkeypatch):
    monkeypatch.setattr(command, "SPLITS", 1)
    monkeypatch.setattr(command, "MOST_PAIRS", 2)
    source = pd.concat([days_of(range(19)), days_of([19], new=0.3)])
    validation = osls.validate(source, "label", by="day", in_order=True, **QUICK)
    report = validation.to_dict()
    periods = report["batches_left_out"]
    assert [one["group"]["day"] for one in periods] == list(range(10, 20))
    assert [one["truly_unknown"] > 0 for one in periods] == [False] * 9 + [True]
    level = report["suggested_alert"]
    assert f"--alert-unknown {level:g}" in repr(validation)
    assert report["false_alarm_rate"] == pytest.approx(1 / 11)

    model = osls.fit(days_of(range(19)), "label", **QUICK)
    for new, least, most in ((0, 0, 0.2), (2 * report["smallest_caught"], 0.5, 1)):
        frame = osls.estimate(model, days_of(range(30, 40), new=new), by="day").to_frame()
        assert least <= (frame[frame.kind == "unknown"].low > level).mean() <= most


@pytest.mark.parametrize("in_order", [False, True])
def test_no_level_is_suggested_where_no_new_class_could_be_seen(monkeypatch, in_order):
    monkeypatch.setattr(command, "SPLITS", 1)
    monkeypatch.setattr(command, "MOST_PAIRS", 1)
    source = days_of(range(4)).assign(label=lambda rows: rows.index % 2)
    validation = osls.validate(source, "label", by="day", in_order=in_order, **QUICK)
    assert validation.to_dict()["suggested_alert"] is None
    assert "No level is useful" in repr(validation)


@pytest.mark.parametrize("days", [["mon", "tue", "wed", "thu"], ["1/2/2026", "2/2/2026", "3/2/2026", "10/2/2026"]])
def test_periods_that_do_not_sort_in_time_are_refused(days):
    source = days_of(range(4)).replace({"day": dict(enumerate(days))})
    with pytest.raises(osls.InputError, match="sort in time"):
        osls.validate(source, "label", by="day", in_order=True)
