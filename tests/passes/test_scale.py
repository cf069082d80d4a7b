"""What keeps a large job bounded."""

import contextlib
import os
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from scipy import sparse

import osls_dask as osls
from osls_dask.commands.estimate.command import estimate
from osls_dask.execution.capacity import BUNDLE_BYTES, MAX_CHUNKS, TaskSizes, bundle
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.passes import pilot
from osls_dask.passes.row_counts import count_labels
from osls_dask.passes.summarize.plan import Plan
from osls_dask.passes.summarize.sweeps import SummaryRequest
from tests import oracle


def test_the_pilot_is_bounded_and_holds_a_class_that_only_the_last_rows_have():
    runner = Runner.on(None)
    source = open_dataset(oracle.table([1_500_000, 5000, 2]), Request("source", runner.each, None, ["label"]))
    executor = Executor.start(runner, FitOptions())
    drawn = pilot.draw_pilot(executor, count_labels(executor, source, "label"), (NumberColumn("a"),), FitOptions())
    assert np.bincount(drawn.keys) == pytest.approx([pilot.CLASS_ROWS, pilot.CLASS_ROWS, 2], rel=0.06)


def test_dask_knows_what_covariances_weigh(model):
    moments = model._contents.summaries[0].samples[0]
    assert sizeof({0: moments}) > moments.covariance.nbytes


def test_tasks_grow_rather_than_multiply():
    loads = TaskSizes(100, None, 1e9).loads(np.full(100_000, 1_000_000), 10)
    assert len(bundle(loads)) <= 1.1 * MAX_CHUNKS


def test_large_samples_are_swept_a_bounded_batch_of_keys_at_a_time():
    plan = Plan.make(sparse.csr_array([[10**7] * 40 + [100]]), SimpleNamespace(n_inputs=10, width=512), np.inf, 1e9)
    assert sorted(np.concatenate(plan.sweeps)) == list(range(41))
    assert all(plan.in_place[keys].sum() * plan.key_bytes <= BUNDLE_BYTES for keys in plan.sweeps)
    assert not plan.in_place[-1]


@pytest.mark.parametrize(("reading_seconds", "n_sweeps"), [(0.2, 3), (600, 2)])
def test_groups_take_more_sweeps_to_save_memory_only_where_reading_is_cheap(model, reading_seconds, n_sweeps):
    pieces = [SimpleNamespace(reading_seconds=lambda _: reading_seconds / 100)] * 100
    counts = sparse.csr_array(np.full((100, 1000), 100))  # 400 MB of sampled rows
    row_counts = SimpleNamespace(
        counts=counts, totals=counts.sum(axis=0), is_weighted=False, data=SimpleNamespace(pieces=pieces)
    )
    executor = SimpleNamespace(sizes=TaskSizes(2, None, held_bytes=3e8))
    feature_map = SimpleNamespace(n_inputs=10, width=512, with_features=[])
    request = SummaryRequest(executor, row_counts, model._contents.encoding, feature_map, 0, EstimateOptions())
    assert len(request.plan().sweeps) == n_sweeps


def test_summaries_that_cannot_fit_are_refused(client):
    source = pd.DataFrame({"a": np.arange(400.0), "label": np.arange(400) % 200})
    with pytest.raises(
        osls.InputError, match=r"of 200 classes or groups at n_features=2048 need 6\.\d+ GB.*Lower n_features"
    ):
        osls.fit(source, "label", columns="a", n_features=2048, bandwidth=1, client=client)


def test_the_footers_of_many_files_are_read_on_the_workers(model, client, tmp_path):
    oracle.table([5, 3, 2]).to_parquet(tmp_path / "0")
    for number in range(1, 1100):
        os.link(tmp_path / "0", tmp_path / str(number))
    assert oracle.entry(osls.estimate(model, tmp_path, client=client))["rows"] == 11_000


@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_counts_rows_from_inside_the_tasks(model, lake, client, on_cluster):
    seen = []

    @contextlib.contextmanager
    def display(stage, rows, unit):
        assert (stage, rows, unit) == ("Reading the target", 20_000, "rows")
        yield seen.append

    runner = Runner(lambda: client if on_cluster else None, display)
    estimate(runner, model, lake / "target", EstimateOptions(chunk_rows=3000))
    assert 0 < min(seen) < max(seen) == 20_000


def test_the_current_client_is_used(model, lake, client):
    with client.as_current():
        assert Runner.on(None).client is client
    assert Runner.on(None).client is None
