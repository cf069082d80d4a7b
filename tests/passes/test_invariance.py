"""The answer depends on the files and the seed, and on nothing about how the job is run."""

import random
import shutil
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.execution import runner
from osls_dask.lake.batch import Wanted
from osls_dask.maths.summaries.symmetric import unpack
from osls_dask.options import WEIGHTINGS
from osls_dask.passes.summarize import embed, plan, routing, sweeps
from tests import oracle


def all_shares(lake, **how):
    model = osls.fit(lake / "source", "label", n_features=128, classifier="none", covariance_rows=2000, **how)
    results = [osls.estimate(model, lake / "target", weighting=w, covariance_rows=5000, **how) for w in WEIGHTINGS]
    return np.array([oracle.shares(result) for result in results])


@pytest.fixture(scope="module")
def expected(lake):
    return all_shares(lake)


@pytest.mark.parametrize("chunk_rows", [1, 4000, 10**9])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_workers_and_chunk_sizes(lake, expected, client, on_cluster, chunk_rows):
    found = all_shares(lake, client=client if on_cluster else None, chunk_rows=chunk_rows)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_order_of_finishing(lake, expected, monkeypatch):
    def dawdle(*arguments):
        time.sleep(random.random() / 30)
        return embed.embed_chunk(*arguments)

    monkeypatch.setattr(sweeps, "embed_chunk", dawdle)
    np.testing.assert_allclose(all_shares(lake, chunk_rows=1), expected, atol=1e-9)


def test_batch_size(lake, expected, monkeypatch):
    monkeypatch.setattr(Wanted, "batch_rows", 97)
    np.testing.assert_allclose(all_shares(lake), expected, atol=1e-6)


@pytest.mark.parametrize(("limit", "value"), [("BUNDLE_BYTES", 5000), ("PIECE_BYTES", 1)])
def test_sharded_routing_and_moments_taken_in_place(lake, expected, monkeypatch, limit, value):
    monkeypatch.setattr(plan, limit, value)
    if limit == "PIECE_BYTES":  # rows that are taken in place go to the two samples by their numbers, not their values
        routed, expected = expected, all_shares(lake)
        np.testing.assert_allclose(expected[0], routed[0], atol=0.005)
    for module, name in (
        (plan, "BUNDLE_BYTES"),
        (sweeps, "BUNDLE_BYTES"),
        (routing, "BUNDLE_BYTES"),
        (embed, "HELD_BYTES"),
    ):
        monkeypatch.setattr(module, name, 5000)
    np.testing.assert_allclose(all_shares(lake), expected, atol=1e-9)


def test_a_lake_can_move(lake, expected, tmp_path):
    np.testing.assert_allclose(all_shares(shutil.copytree(lake, tmp_path / "moved")), expected, atol=1e-12)


def test_tables_in_memory_on_a_cluster(client):
    source, target = oracle.table([1000] * 3), oracle.table([200_000, 100_000, 0, 50_000], 1)
    threads, cluster = (
        oracle.shares(osls.estimate(osls.fit(source, "label", n_features=64, client=c), target, client=c))
        for c in (None, client)
    )
    np.testing.assert_allclose(cluster, threads, atol=1e-9)


def test_all_rows_give_the_exact_covariance(lake, client):
    model = osls.fit(lake / "source", "label", n_features=64, covariance_rows="all", client=client)
    contents = model._contents
    for summary, (_, rows) in zip(contents.summaries, pd.read_parquet(lake / "source").groupby("label"), strict=True):
        pooled = summary.samples[0] + summary.samples[1]
        expected = np.cov(oracle.features(model, rows[["a", "b", "c"]]).T, bias=True)
        assert pooled.count == 4000
        np.testing.assert_allclose(unpack(pooled.covariance, contents.feature_map.width), expected, atol=1e-7)


def test_a_sorted_source_does_as_well_as_a_shuffled_one(tmp_path):
    frame, target = oracle.table([30_000, 30_000, 300]), oracle.table([4000, 3000, 2000, 1000], 1)
    for name, rows in {
        "sorted": frame.sort_values(["label", "a"]),
        "shuffled": frame.sample(frac=1, random_state=0),
    }.items():
        (tmp_path / name).mkdir()
        for start in range(0, len(rows), 1000):
            rows[start : start + 1000].to_parquet(tmp_path / name / f"{start}.parquet", index=False)
        model = osls.fit(tmp_path / name, "label", n_features=128, classifier="none", covariance_rows=4000)
        assert [summary.sampled for summary in model._contents.summaries] == pytest.approx([4000, 4000, 300], rel=0.05)
        np.testing.assert_allclose(oracle.shares(osls.estimate(model, target)), [0.4, 0.3, 0.2, 0.1], atol=0.012)


def test_the_closed_set_with_its_network(lake, model, client):
    other = osls.fit(lake / "source", "label", n_features=128, client=client, chunk_rows=1)
    found = osls.estimate(other, lake / "target", closed_set=True, client=client, chunk_rows=1)
    expected = osls.estimate(model, lake / "target", closed_set=True)
    np.testing.assert_allclose(oracle.shares(found), oracle.shares(expected), atol=1e-9)


@pytest.mark.parametrize("kind", ["files", "table", "dask"])
def test_a_heavy_feature_map_goes_to_the_workers_apart_from_the_tasks(lake, model, client, monkeypatch, kind):
    target = {"files": str, "table": pd.read_parquet, "dask": dd.read_parquet}[kind](lake / "target")
    expected = oracle.shares(osls.estimate(model, target))
    scattered = []
    scatter = client.scatter
    monkeypatch.setattr(runner, "HEAVY_BYTES", 0)
    monkeypatch.setattr(client, "scatter", lambda values, **how: scattered.extend(values) or scatter(values, **how))
    np.testing.assert_allclose(oracle.shares(osls.estimate(model, target, client=client)), expected, atol=1e-9)
    assert {"function", "common"} <= {key.split("-")[0] for key in scattered}
