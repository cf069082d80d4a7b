"""Summaries and models add up to what one pass over all of their rows gives."""

import shutil

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle


@pytest.fixture(scope="module")
def days():
    counts = [[2000, 500, 500, 0], [300, 1500, 200, 500], [100, 100, 900, 400]]
    return [oracle.table(c, seed, labelled=False).assign(day=seed) for seed, c in enumerate(counts, 1)]


@pytest.fixture(scope="module")
def summaries(model, days):
    return [osls.summarize(model, day, by="day") for day in days]


def only(contents):
    (record,) = contents._contents.groups.values()
    return record.summary


@pytest.mark.parametrize("options", [{}, {"closed_set": True}, {"weighting": "optimal"}])
def test_a_saved_summary_gives_the_result_of_its_rows(model, lake, tmp_path, options):
    osls.summarize(model, lake / "target").save(tmp_path / "s")
    found, direct = (osls.estimate(model, target, **options) for target in (tmp_path / "s", lake / "target"))
    pd.testing.assert_frame_equal(found.to_frame(), direct.to_frame(), atol=1e-6)


def test_merged_moments_are_those_of_all_the_rows(model, days):
    merged = only(osls.merge([osls.summarize(model, day) for day in days]))
    values = oracle.features(model, pd.concat(days)[model.columns])
    expected, pooled = oracle.moments(values), merged.samples[0] + merged.samples[1]
    assert (merged.count, pooled.count) == (len(values), len(values))
    np.testing.assert_allclose(merged.mean, expected.mean, atol=1e-6)
    np.testing.assert_allclose(pooled.covariance, expected.covariance, atol=1e-6)


def test_order_and_bracketing_do_not_matter(model, days):
    a, b, c = (osls.summarize(model, day, covariance_rows=1600) for day in days)
    merges = [osls.merge([a, b, c]), osls.merge([c, osls.merge([b, a])]), [b, c, a]]
    first, *others = (osls.estimate(model, merged).to_frame() for merged in merges)
    for other in others:
        pd.testing.assert_frame_equal(other, first, atol=1e-9)


def test_a_small_fully_sampled_day_and_a_large_one_agree_with_one_run(model):
    small, large = oracle.table([0, 0, 500, 1500], 1, False), oracle.table([120_000, 60_000, 20_000], 2, False)
    merged = osls.merge([osls.summarize(model, day, covariance_rows=4000) for day in (small, large)])
    together = pd.concat([small, large])
    expected = osls.estimate(model, together, covariance_rows=4000).to_frame()
    pd.testing.assert_frame_equal(osls.estimate(model, merged).to_frame(), expected, atol=0.003, rtol=0)
    # Counted row for row, the small day would be a third of the samples.
    mean = oracle.features(model, together[model.columns][::20]).mean(axis=0)
    assert all(np.abs(sample.mean - mean)[:128].max() < 0.008 for sample in only(merged).samples)


def test_groups_are_kept_or_pooled(model, days, summaries, tmp_path):
    for number, summary in enumerate(summaries):
        summary.save(tmp_path / f"{number}.osls")
    kept = osls.estimate(model, tmp_path / "*.osls")
    assert [(e["group"], e["rows"]) for e in kept.to_dict()["estimates"]] == [({"day": d.day[0]}, len(d)) for d in days]
    pooled = osls.estimate(model, tmp_path, by=[])
    np.testing.assert_allclose(oracle.shares(pooled), np.array([2400, 2100, 1600, 900]) / 7000, atol=0.015)
    with pytest.raises(osls.InputError, match="not grouped by 'shop'"):
        osls.estimate(model, summaries, by="shop")


def test_like_and_merge_add_rows_and_a_class(model, lake, tmp_path):
    oracle.table([1000, 0, 0, 2000], 5).to_parquet(tmp_path / "more.parquet")
    merged = osls.merge([model, osls.fit(tmp_path / "more.parquet", "label", like=model)])
    merged.save(tmp_path / "m")
    assert osls.load(tmp_path / "m").classes == ["ant", "bee", "cat", "new"]
    assert [entry["rows"] for entry in merged._describe()["classes"]] == [5000, 4000, 4000, 2000]
    earlier = osls.summarize(model, lake / "target")
    np.testing.assert_allclose(oracle.shares(osls.estimate(merged, earlier)), [0.4, 0.25, 0.15, 0.2, 0], atol=0.015)


@pytest.mark.parametrize(
    ("options", "applied"), [({}, 0.01), ({"max_missing": 0.05}, 0.05), ({"max_missing": 0.5}, 0.5)]
)
def test_an_estimate_from_a_summary_reports_the_options_that_were_applied(model, days, options, applied):
    gappy = days[0].assign(a=days[0].a.mask(days[0].index % 10 == 0))
    result = osls.estimate(model, osls.summarize(model, gappy, max_missing=0.3, covariance_rows=900), **options)
    settings = result.to_dict()["settings"]
    assert (settings["max_missing"], settings["covariance_rows"]) == (applied, 900)
    assert ("many-rows-dropped" in oracle.codes(result)) == (applied < 0.1)


def test_a_merge_claims_no_option_that_only_some_of_its_parts_had(model, days):
    parts = [osls.summarize(model, day, covariance_rows=rows) for day, rows in zip(days, [900, 500, 900], strict=True)]
    assert osls.merge(parts)._describe()["settings"] == {
        "covariance_rows": None,
        "max_missing": 0.01,
        "na_values": None,
        "where": None,
        "weight": None,
        "decimal": ".",
    }


def test_different_maps_and_kinds_are_refused(model, days, summaries):
    other = osls.fit(oracle.table([300] * 3, 7), "label", n_features=128, classifier="none")
    foreign = osls.summarize(other, days[1], by="day")
    refusals = {
        "different feature maps.*like": lambda: osls.merge([model, other]),
        "different feature maps.*the same model": lambda: osls.merge([summaries[0], foreign]),
        "another model, whose feature map": lambda: osls.estimate(model, foreign),
        "one is a model and one a summary": lambda: osls.merge([model, summaries[0]]),
        "grouped by": lambda: osls.merge([summaries[0], osls.summarize(model, days[1])]),
        "nothing to merge": lambda: osls.merge([]),
        "target is a model": lambda: osls.estimate(model, model),
        "needs its rows": lambda: osls.summarize(model, summaries[0]),
    }
    for message, call in refusals.items():
        with pytest.raises(osls.InputError, match=message):
            call()


def test_the_same_data_twice_is_refused_and_a_copy_is_noticed(model, lake, days, summaries, tmp_path):
    whole, part = (osls.summarize(model, lake / "target" / name) for name in ("", "part-3.parquet"))
    again = osls.summarize(model, days[0].copy(), by="day")
    for parts in ([whole, part], [summaries[0], again], [osls.merge(summaries), summaries[2]], [model, model]):
        with pytest.raises(osls.InputError, match="would count twice"):
            osls.merge(parts)
    shutil.copytree(lake / "target", tmp_path / "copy")
    with pytest.warns(UserWarning, match="possible-overlap"):
        doubled = osls.merge([whole, osls.summarize(model, tmp_path / "copy")])
    assert "possible-overlap" in oracle.codes(osls.estimate(model, doubled))
