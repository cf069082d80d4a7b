"""Weighted rows: their sums and samples against the formulas, and their intervals against repeated draws."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import osls_dask as osls
from osls_dask.maths.summaries.folds import noise_samples
from osls_dask.maths.summaries.symmetric import unpack
from osls_dask.passes.summarize import plan
from tests import oracle, worlds
from tests.commands.test_many_classes import topics
from tests.emulation import emulated_gpu

TRUTH = np.array([0.4, 0.25, 0.15, 0.2])
COLUMNS = ["a", "b", "c"]


def thinned(seed, count, kept):
    """A draw from TRUTH in which each class was kept at its own rate, with the weights that undo that."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(count, TRUTH * kept / (TRUTH @ kept))
    rows = oracle.table(counts, seed, labelled=False)
    return rows.assign(w=np.repeat(1 / np.asarray(kept, float), counts))


def uneven(count, seed=1):
    rows = oracle.table((TRUTH * count).astype(int), seed, labelled=False)
    return rows.assign(w=np.random.default_rng(seed).lognormal(0, 1.2, len(rows)) * np.where(rows.c > 5, 3, 1))


def summary_of(model, rows, **options):
    (record,) = osls.summarize(model, rows, **options)._contents.records
    return record.summary


def figures(result):
    return result.to_frame()[["share", "low", "high"]].to_numpy()


@settings(max_examples=8)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=300).filter(any), st.sampled_from([1e-60, 1.0, 1e60]))
def test_whole_weights_equal_repeated_rows_in_the_sums(model, repeats, unit):
    rows = oracle.table([len(repeats)], labelled=False)
    weighted = summary_of(model, rows.assign(w=np.multiply(repeats, unit)), weight="w")
    repeated = summary_of(model, rows.loc[rows.index.repeat(repeats)])
    np.testing.assert_allclose(weighted.mean, repeated.mean, atol=1e-6)
    assert weighted.mass == pytest.approx(repeated.count * unit)
    assert weighted.rows == np.count_nonzero(repeats)


def test_a_summary_holds_the_weighted_mean_covariance_and_sandwich(model):
    rows = uneven(3000)
    features, weights = oracle.features(model, rows[COLUMNS]), rows.w.to_numpy()
    found = summary_of(model, rows, weight="w", covariance_rows="all")
    mean = np.average(features, axis=0, weights=weights)
    np.testing.assert_allclose(found.mean, mean, atol=1e-6)
    assert found.count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    both = found.samples[0] + found.samples[1]
    np.testing.assert_allclose(
        unpack(both.covariance, found.width), np.cov(features.T, aweights=weights, bias=True), atol=1e-6
    )
    errors = (features - mean) * (weights / weights.sum())[:, None]
    noise = np.mean([unpack(sample.covariance, found.width) for sample in noise_samples(found)], axis=0)
    np.testing.assert_allclose(noise / found.count, errors.T @ errors, atol=1e-9)
    np.testing.assert_allclose(found.held_out[0] / found.count, found.samples[1].mean, atol=1e-6)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_small_sample_goes_where_the_weight_is(model, monkeypatch, in_place):
    if in_place:
        monkeypatch.setattr(plan, "BUNDLE_BYTES", 1000)
        monkeypatch.setattr(plan, "summary_bytes", lambda *_: 1)
        monkeypatch.setattr(plan, "SKETCHED_BYTES", 24_000)
    found = summary_of(model, thinned(0, 40_000, [1, 1, 1, 1 / 200]), weight="w", covariance_rows=3000)
    is_new = found.sketch.centres[:, 2] > 3
    assert found.sketch.parts[is_new].sum() == pytest.approx(TRUTH[-1], abs=0.05)
    for mean in [found.held_out.mean(axis=0) / found.count, (found.samples[0] + found.samples[1]).mean]:
        assert np.linalg.norm(mean - found.mean) < 0.04
    assert (found.profile[2] > 3).mean() == pytest.approx(TRUTH[-1], abs=0.07)


@pytest.mark.parametrize("kept", [[1, 1, 1 / 30, 1], [1 / 5, 1 / 5, 1 / 5, 1]], ids=["few heavy", "known thinned"])
def test_intervals_are_as_wide_as_repeated_draws_scatter(model, kept):
    draws = pd.concat([thinned(seed, 3000, kept).assign(draw=seed) for seed in range(30)])
    share, low, high = figures(osls.estimate(model, draws, weight="w", by="draw")).reshape(30, 4, 3).transpose(2, 0, 1)
    assert ((low <= TRUTH) & (high >= TRUTH)).mean() > 0.87
    assert np.abs(share.mean(axis=0) - TRUTH).max() < 0.02
    claimed = (high - low).mean(axis=0) / (2 * 1.96)
    assert (claimed[:3] < 2 * share.std(axis=0)[:3]).all()


def test_the_unit_of_the_weights_makes_no_difference(model):
    rows = uneven(4000)
    expected = figures(osls.estimate(model, rows, weight="w"))
    np.testing.assert_allclose(
        figures(osls.estimate(model, rows.assign(w=rows.w * 1e9), weight="W")), expected, atol=1e-4
    )


def test_equal_weights_give_the_unweighted_answer(model):
    rows = uneven(4000).assign(w=7)
    found = figures(osls.estimate(model, rows, weight="w"))
    np.testing.assert_allclose(found, figures(osls.estimate(model, rows)), atol=1e-3)


def test_rows_that_weigh_next_to_nothing_raise_no_alarm(model):
    rows = oracle.table([2000, 1000, 1000, 12_000], 1, labelled=False)
    result = osls.estimate(model, rows.assign(w=np.where(rows.index < 4000, 1, 1e-300)), weight="w")
    np.testing.assert_allclose(oracle.shares(result), [0.5, 0.25, 0.25, 0], atol=0.02)
    assert not oracle.codes(result)


def test_one_overwhelming_row_is_one_row(model):
    rows = uneven(2000)
    rows.loc[0, "w"] = 1e12
    result = osls.estimate(model, rows, weight="w")
    assert oracle.entry(result)["diagnostics"]["effective_rows"] == pytest.approx(1, abs=0.01)
    assert "uneven weights" in str(oracle.entry(result)["warnings"])
    assert np.ptp(figures(result)[0, 1:]) > 0.5


@pytest.mark.service
def test_workers_chunks_devices_files_and_checkpoints_change_nothing(model, client, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "PIECE_BYTES", 50_000)
    rows = uneven(6000).sample(frac=1, random_state=0)
    for part in range(3):
        rows[part::3].assign(site=np.resize(["x", "y"], 2000)).to_parquet(tmp_path / f"{part}.parquet")
    target = tmp_path / "*.parquet"
    options = {"weight": "w", "by": "site", "covariance_rows": 1000}
    expected = figures(osls.estimate(model, target, **options))
    for how in [{"client": client, "chunk_rows": 1}, *[{"checkpoint": tmp_path / "saved"}] * 2]:
        np.testing.assert_allclose(figures(osls.estimate(model, target, **options, **how)), expected, atol=1e-6)
    osls.summarize(model, target, **options).save(tmp_path / "s.osls")
    np.testing.assert_allclose(figures(osls.estimate(model, tmp_path / "s.osls")), expected, atol=1e-6)
    with emulated_gpu():
        np.testing.assert_allclose(figures(osls.estimate(model, target, device="gpu", **options)), expected, atol=1e-4)


def test_summaries_merge_by_their_weight(model):
    rows = uneven(3000)
    rows.loc[rows.c > 5, "w"] *= 4
    parts = [osls.summarize(model, part, weight="w", covariance_rows="all") for part in (rows[:2500], rows[2500:])]
    (merged,) = osls.merge(parts)._contents.records
    whole = summary_of(model, rows, weight="w", covariance_rows="all")
    np.testing.assert_allclose(merged.summary.mean, whole.mean, atol=1e-6)
    assert (merged.rows, merged.summary.count) == (3000, pytest.approx(whole.count))
    ours, theirs = (
        np.mean([one.covariance for one in noise_samples(each)], axis=0) for each in (merged.summary, whole)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    with pytest.raises(osls.InputError, match="has weighted rows"):
        osls.merge([parts[0], osls.summarize(model, rows[2500:])])


def two_part_source():
    """The class "ant" has a second part at 6, which was labelled twenty times as often as it occurs."""
    source = oracle.table([3000] * 3).assign(w=1.0)
    source.loc[:1999, ["a", "w"]] += [-6, -0.95]
    return source


def test_a_weighted_source_describes_the_classes_as_they_are_weighted(tmp_path):
    source = two_part_source()
    model = osls.fit(source, "label", weight="w", n_features=128, classifier="none")
    assert [column.name for column in model._contents.columns] == COLUMNS
    ants = source[source.label == "ant"]
    expected = np.average(oracle.features(model, ants[COLUMNS]), axis=0, weights=ants.w)
    assert np.linalg.norm(model._contents.summaries[0].mean - expected) < 0.02
    model.save(tmp_path / "m.osls")
    target = source.sample(20_000, weights="w", replace=True, random_state=0).drop(columns="w")
    target[COLUMNS] += np.random.default_rng(0).normal(0, 0.05, (len(target), 3))
    result = osls.estimate(tmp_path / "m.osls", target)
    np.testing.assert_allclose(oracle.shares(result), np.array([1100, 3000, 3000, 0]) / 7100, atol=0.02)
    assert not oracle.entry(result)["changes"]["mix_changed"]


def test_weights_reach_the_reading_by_neighbours():
    model = osls.fit(
        topics(0, 70).assign(w=np.resize([1, 2], 2100)), "label", weight="w", n_features=128, classifier="none"
    )
    target = topics(1, 70, 3000, strays=20)
    target["w"] = np.where(target.label < 0, 40, 1)
    unknown = oracle.entry(osls.estimate(model, target, weight="w"))["unknown"]
    assert unknown["share"] == pytest.approx(800 / 3780, abs=0.05)
    assert unknown["high"] - unknown["low"] > 0.12  # twenty rows give no more than that


def test_weights_reach_the_reading_of_drifted_rows():
    model = osls.fit(worlds.source(), "label", n_features=128, classifier="none")
    target = worlds.batch(3, 6000, shares=[0.25] * 4)
    target["w"] = np.take(worlds.SHARES, target.label)
    np.testing.assert_allclose(oracle.shares(osls.estimate(model, target, weight="w")), [*worlds.SHARES, 0], atol=0.04)


def test_levels_are_counted_by_weight():
    source = oracle.table([1000] * 3).assign(kind=np.resize(["x", "y"], 3000))
    model = osls.fit(source, "label", categorical="kind", n_features=128, classifier="none")
    target = oracle.table([1000] * 3, 1).assign(kind=np.resize(["x", "y", "z"], 3000), w=np.resize([1, 1, 8], 3000))
    levels = oracle.entry(osls.estimate(model, target, weight="w"))["changes"]["levels"]
    assert {one["level"]: one["part"] for one in levels}["z"] == pytest.approx(0.8, abs=0.01)


def test_max_missing_goes_by_weight_too(model):
    rows = uneven(3000).assign(w=1.0, site=np.resize(["x", "y"], 3000))
    rows.loc[:0, ["a", "w"]] = [np.nan, 900]
    with pytest.raises(osls.InputError, match=r"with 23\.08% of the weight"):
        osls.estimate(model, rows, weight="w")
    result = osls.estimate(model, rows, weight="w", by="site", max_missing=0.3)
    assert "37.52% of these rows, by weight," in oracle.entry(result)["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], r"negative \(-2\)"),
        ([1, np.nan], "missing"),
        ([1, None], "missing"),
        ([1, np.inf], "missing|too large"),
        ([0, 0], "no row has a weight above 0"),
        ([1e-200, 1e-190], "Multiply all the weights"),
        (["1", "heavy"], "'w'"),
    ],
)
def test_bad_weights_are_refused(model, weights, message):
    with pytest.raises(osls.InputError, match=message):
        osls.estimate(model, uneven(100).assign(w=pd.Series(weights * 50)), weight="w")


def test_a_weight_is_never_a_feature(model):
    with pytest.raises(osls.InputError, match="weight"):
        osls.estimate(model, uneven(100), weight="A")
    with pytest.raises(osls.InputError, match="weight"):
        osls.fit(two_part_source(), "label", columns=["a", "w"], weight="w")


def test_mmd_compares_weighted_means():
    rows = uneven(2000).assign(w=np.resize([1, 3], 2000))
    rows.loc[rows.w == 3, "a"] += 4
    repeated = rows.loc[rows.index.repeat(rows.w)].assign(w=1)
    assert osls.mmd(rows, repeated, weight="w") < 1e-5 < 0.05 < osls.mmd(rows, repeated, columns=COLUMNS)


@pytest.mark.service
def test_validate_judges_shares_of_the_weight():
    source = two_part_source().assign(site=np.resize(list("pqrs"), 9000))
    report = osls.validate(source, "label", weight="w", where="c > -9", by="site", n_features=128).to_dict()
    assert max(batch["error"] for batch in report["batches_left_out"]) < 0.04
