import os
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pytest

import osls_dask as osls
from osls_dask.passes.pilot import SetAside
from osls_dask.passes.summarize.plan import Plan
from tests import oracle

TARGET = oracle.table([4000, 2500, 1500, 2000], 1, labelled=False)


def test_partitions_are_computed_on_the_workers_and_not_kept(model, client):
    def not_on_the_driver(part, driver):
        assert os.getpid() != driver
        return part

    lazy = dd.from_pandas(TARGET, 5).map_partitions(not_on_the_driver, os.getpid(), meta=TARGET[:0])
    result = osls.estimate(model, lazy, client=client)
    np.testing.assert_allclose(oracle.shares(result), oracle.shares(osls.estimate(model, TARGET)), atol=1e-6)


@pytest.mark.parametrize("method", ["persist", "tasks", "p2p"])
def test_persisted_and_shuffled_frames(model, client, method):
    lazy = dd.from_pandas(TARGET, 5)
    lazy = client.persist(lazy) if method == "persist" else lazy.shuffle("a", shuffle_method=method)
    result = osls.estimate(model, lazy, client=client)
    assert oracle.entry(result)["rows"] == len(TARGET)
    np.testing.assert_allclose(oracle.shares(result), [0.4, 0.25, 0.15, 0.2], atol=0.015)


def reordered(frame, partitions, across_partitions=False):
    """Each computation gives the rows in another order, as a shuffle or a merge may."""
    seeds = iter(range(10**6))
    lazy = dd.from_pandas(frame, 1 if across_partitions else partitions)
    lazy = lazy.map_partitions(lambda part: part.sample(frac=1, random_state=next(seeds)), meta=lazy._meta)
    return lazy.clear_divisions().repartition(npartitions=partitions)


@pytest.mark.parametrize("how", ["within", "across", "merged"])
def test_explain_returns_the_rows_that_it_scored_whatever_their_order(model, client, how):
    frame = TARGET.assign(id=TARGET.index, is_new=TARGET.index >= 8000).sample(frac=1, random_state=0)
    if how == "merged":
        left, right = dd.from_pandas(frame.drop(columns="is_new"), 6), dd.from_pandas(frame[["id", "is_new"]], 5)
        lazy = left.merge(right, on="id", broadcast=False)
    else:
        lazy = reordered(frame, 4, across_partitions=how == "across")
    explanation = osls.explain(
        model, lazy, keep=["id", "is_new", "a"], top=200, client=client if how == "merged" else None
    )
    rows = explanation.to_frame()
    assert (rows.is_new.all(), rows.id.nunique()) == (True, 200)
    np.testing.assert_array_equal(rows.a, TARGET.a[rows.id])
    assert explanation.to_dict()["columns"][0]["in_rows"] == pytest.approx(12, abs=1)


def test_the_rows_that_shaped_the_map_are_the_ones_left_out_whatever_their_order(monkeypatch):
    pilots, real = [], SetAside.from_pilot
    monkeypatch.setattr(
        SetAside, "from_pilot", lambda pilot, row_counts: pilots.append(pilot) or real(pilot, row_counts)
    )
    source = oracle.table([600] * 3)
    source.loc[::3, [*"abc"]] = 0.5  # copies, in every class
    model = osls.fit(reordered(source, 3), "label", kernel="energy", n_features=64)
    (pilot,) = pilots
    for number, summary in enumerate(model._contents.summaries):
        whole = source[source.label == model.classes[number]][model.columns]
        left_out = pilot.values[pilot.in_subsample & (pilot.keys == number)]
        expected = oracle.features(model, whole).sum(axis=0) - oracle.features(model, left_out).sum(axis=0)
        assert (summary.count, len(left_out) > 80) == (600 - len(left_out), True)
        np.testing.assert_allclose(summary.total, expected, atol=1e-3)


def test_rows_that_come_back_in_other_partitions_are_mostly_found_and_draw_a_warning(monkeypatch):
    found, real = [], SetAside.find
    monkeypatch.setattr(SetAside, "find", lambda *given: found.append(real(*given)) or found[-1])
    lazy = reordered(oracle.table([1500] * 3), 3, across_partitions=True)
    with pytest.warns(UserWarning, match=r"unstable-source.*persist"):
        model = osls.fit(lazy, "label", kernel="energy", n_features=64)
    set_aside = sum(entry["rows_set_aside"] for entry in model._describe()["classes"])
    assert set_aside == pytest.approx(900, rel=0.1)
    assert sum(part.guessed for part in found) < 0.1 * set_aside
    assert "unstable-source" in oracle.codes(osls.estimate(model, TARGET))


def test_rows_whose_values_change_are_left_out_by_their_places():
    source, seeds = oracle.table([600] * 3), iter(range(10**6))

    def with_noise(part):
        return part.assign(a=part.a + np.random.default_rng(next(seeds)).normal(0, 1e-4, len(part)))

    lazy = dd.from_pandas(source, 3)
    with pytest.warns(UserWarning, match="unstable-source"):
        noisy = osls.fit(lazy.map_partitions(with_noise, meta=lazy._meta), "label", kernel="energy", n_features=64)
    assert (
        noisy._describe()["classes"] == osls.fit(source, "label", kernel="energy", n_features=64)._describe()["classes"]
    )


def test_only_the_rows_that_explain_returns_decide_the_type_of_a_kept_column(model):
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(TARGET.assign(key=["text"] * 2000 + [20] * 8000), 5)
        assert osls.explain(model, lazy, keep="key", top=5).to_frame().key.tolist() == [20] * 5


def test_no_row_of_a_group_is_lost_when_it_moves_to_another_partition(model, monkeypatch):
    monkeypatch.setattr(Plan, "fan_in", 1)  # so that the tasks' results are routed apart, as heavy ones are
    frame = TARGET.assign(day=np.minimum(TARGET.index, 7))  # seven days have one row each
    summary = osls.summarize(model, reordered(frame, 12, across_partitions=True), by="day", chunk_rows=1)
    assert [group["rows"] for group in summary._describe()["groups"]] == [1] * 7 + [9993]


def test_a_frame_that_changes_between_passes_is_refused(model):
    sizes = iter(range(100, 10**6))
    lazy = dd.from_pandas(TARGET, 2).map_partitions(lambda part: part[: next(sizes)], meta=TARGET[:0])
    with pytest.raises(osls.InputError, match="persist"):
        osls.estimate(model, lazy)


def test_what_dask_made_text_is_read_or_named():
    source = oracle.table([100, 100]).assign(vector=[np.ones(2)] * 200, note="x", price=Decimal("1.5"))
    with pytest.warns(UserWarning, match="numbers-as-text: Column 'price' holds"):
        assert osls.fit(dd.from_pandas(source, 2), "label", n_features=64).columns == [*"abc", "vector"]
    assert (
        oracle.entry(osls.estimate(osls.fit(source, "label", n_features=64), dd.from_pandas(source, 2)))["rows"] == 200
    )


def test_bad_frames_are_named(model):
    lazy = dd.from_pandas(TARGET, 2)
    with pytest.raises(osls.InputError, match="partition 0 of the target has no column 'c'; it has 'a', 'b'"):
        osls.estimate(model, lazy.drop(columns="c"))
    with pytest.raises(osls.InputError, match="target is empty"):
        osls.estimate(model, lazy[lazy.a > 99])
