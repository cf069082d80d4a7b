"""A source in batches: learning drift from them, on every path that a job can take."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.commands.fit import sketch
from osls_dask.passes.summarize import plan
from tests import oracle, worlds

QUICK = {"n_features": 128, "classifier": "none"}


@pytest.fixture(scope="module")
def source():
    return worlds.batches(range(8))


@pytest.fixture(scope="module")
def model(source):
    return osls.fit(source, "label", batch="site", **QUICK)


@pytest.fixture(scope="module")
def target():
    return pd.concat([worlds.batch(20 + number, 1500, new=0.2 * (number % 2)) for number in range(4)])


def outcomes(result, target):
    entries = result.to_dict()["estimates"]
    return [worlds.Outcome(entry, target[target.site == entry["group"]["site"]]) for entry in entries]


def test_new_batches_are_read_rightly_and_only_those_with_a_new_class_alert(model, target):
    found = outcomes(osls.estimate(model, target, by="site"), target)
    assert max(one.error for one in found) < 0.04
    assert [one.low[-1] > 0.02 for one in found] == [False, True, False, True]
    assert all(one.is_covered and one.changes["features_moved"] for one in found)
    assert min(one.error for one in outcomes(osls.estimate(model, target, by="site", align="off"), target)) > 0.3


@pytest.mark.service
def test_a_cluster_files_summaries_and_a_checkpoint_give_the_same(model, source, target, client, tmp_path):
    expected = oracle.shares(osls.estimate(model, target, by="site"))
    source.to_parquet(tmp_path / "source", index=False, row_group_size=700)
    osls.fit(tmp_path / "source", "label", batch="site", client=client, **QUICK).save(tmp_path / "model")
    for _ in ("afresh", "resumed"):
        result = osls.estimate(tmp_path / "model", target, by="site", client=client, checkpoint=tmp_path / "kept")
        np.testing.assert_allclose(oracle.shares(result), expected, atol=1e-6)
    assert oracle.entry(result)["diagnostics"]["rows_resumed"] == 1500
    osls.summarize(model, target, by="site").save(tmp_path / "summary")
    np.testing.assert_allclose(oracle.shares(osls.estimate(model, tmp_path / "summary")), expected, atol=1e-6)


def test_a_sample_taken_in_place_is_sketched_alike_whatever_the_chunks(model, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "BUNDLE_BYTES", 1)
    monkeypatch.setattr(plan, "SKETCHED_BYTES", 4 * 5 * 2000)
    for part, rows in enumerate(np.array_split(np.arange(12_000), 4)):
        worlds.batch(20, 12_000).iloc[rows].to_parquet(tmp_path / f"{part}.parquet")
    one, other = (osls.summarize(model, tmp_path, chunk_rows=rows)._contents.records[0].summary for rows in (1, 10**6))
    assert (one.sampled, one.sketch.sampled.sum()) == (12_000, pytest.approx(2000, rel=0.1))
    np.testing.assert_array_equal(one.sketch.centres, other.sketch.centres)


@pytest.mark.service
def test_merged_models_pool_their_batches_and_merged_summaries_their_rows(model, source):
    halves = [source[source.site.isin([f"site-{number}", f"site-{number + 1}"])] for number in (0, 2, 4, 6)]
    with pytest.warns(UserWarning, match="learn how batches differ takes 3"):
        parts = [osls.fit(half, "label", batch="site", like=model) for half in halves]
    rows = worlds.batch(21, 8000, new=0.2)
    summary = osls.merge([osls.summarize(model, rows[start : start + 4000]) for start in (0, 4000)])
    found = worlds.Outcome(oracle.entry(osls.estimate(osls.merge(parts), summary)), rows)
    assert (found.error < 0.04, found.low[-1] > 0.1, "few-batches" in found.warnings) == (True, True, False)


@pytest.mark.parametrize(
    "site",
    [lambda frame: "one", lambda frame: frame.index // 3, lambda frame: frame.label],
    ids=["one", "tiny", "classes"],
)
@pytest.mark.service
def test_batches_that_teach_nothing_are_warned_of_and_drift_is_guessed(site):
    with pytest.warns(UserWarning, match="learn how batches differ"):
        model = osls.fit(worlds.source().assign(site=site), "label", batch="site", **QUICK)
    found = worlds.outcome(model, worlds.rows(1, 3000, noise=1.3))
    assert (found.error < 0.03, "few-batches" in found.warnings) == (True, True)
    assert "site" not in model.columns


def test_known_rows_of_batches_that_were_not_sketched_are_not_far(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_BATCHES", 3)
    source = pd.concat([worlds.source(site, 500, shifts=8 * site).assign(site=site) for site in range(8)])
    found = worlds.outcome(osls.fit(source, "label", batch="site", **QUICK), source)
    assert (found.error < 0.01, found.low[-1]) == (True, 0)


@pytest.mark.service
def test_one_class_in_batches(source):
    model = osls.fit(source[source.label == 0], "label", batch="site", **QUICK)
    found = worlds.outcome(model, worlds.batch(20, shares=[1, 0, 0, 0]))
    assert (found.is_covered, found.low[-1]) == (True, 0)


@pytest.mark.service
def test_explain_finds_the_new_rows_of_a_drifted_batch(model):
    rows = osls.explain(model, worlds.batch(21, 4000, new=0.05), keep="label", top=50).to_frame()
    assert (rows.label == 4).mean() > 0.9


def test_the_estimator_takes_the_batch_from_a_column_of_x(source):
    quantifier = osls.Quantifier(batch="site", columns=["x0", "x1"], **QUICK).fit(source, source.label)
    assert quantifier.model_._contents.sketch.has_batches


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": "label"}, "batch .--batch. cannot hold the label"),
        ({"batch": "absent"}, "Set batch .--batch. to"),
        ({"batch": "x0", "columns": ["x0", "x1"]}, "cannot also be a feature"),
    ],
)
def test_a_bad_batch_is_refused(source, options, message):
    with pytest.raises(osls.InputError, match=message):
        osls.fit(source, "label", **options)
