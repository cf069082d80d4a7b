"""A job starts without a cluster, and gets one when it has come to cost enough."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from distributed.system import MEMORY_LIMIT

import osls_dask as osls
from osls_dask.commands.estimate.command import estimate
from osls_dask.execution import capacity, threads_first
from osls_dask.execution.threads_first import ThreadsFirstRunner
from osls_dask.options import EstimateOptions


class Connected(Exception):
    pass


def refuse():
    raise Connected


def test_rows_groups_and_text_each_call_for_a_cluster(model, lake, tmp_path, monkeypatch):
    def needs_cluster(target, **options):
        try:
            estimate(ThreadsFirstRunner(refuse), model, target, EstimateOptions(**options))
        except Connected:
            return True
        return False

    monkeypatch.setattr(threads_first, "CPU_COUNT", 64)
    rows = pd.read_parquet(lake / "target")
    assert not needs_cluster(lake / "target")
    assert needs_cluster(rows.assign(group=np.arange(len(rows)) % 2000), by="group")

    monkeypatch.setattr(threads_first, "CLUSTER_SECONDS", 0.005)
    few = {"covariance_rows": 1000}
    many = pd.concat([rows] * 4)
    many.to_parquet(tmp_path / "rows.parquet")
    many.to_csv(tmp_path / "rows.csv", index=False)
    assert not needs_cluster(tmp_path / "rows.parquet", **few)
    assert needs_cluster(tmp_path / "rows.csv", **few)
    assert needs_cluster(pd.concat([many] * 10), **few)


def test_a_cluster_that_comes_in_the_middle_gives_the_same_answer_and_progress(client, model, lake, monkeypatch):
    rows = pd.read_parquet(lake / "target").assign(group=lambda rows: rows.index % 2)
    counts = {}

    @contextmanager
    def display(title, size, unit):
        yield counts.setdefault(title, []).append
        if title == "Solving the groups":  # the workers' reports may come after their results
            deadline = time.monotonic() + 20
            while 1 not in counts[title] and time.monotonic() < deadline:
                time.sleep(0.01)

    def connect():
        assert list(counts) == ["Counting groups", "Solving the groups"]
        return client

    monkeypatch.setattr("osls_dask.passes.summarize.sweeps.embedding_seconds", lambda *_: 1000)
    found = estimate(ThreadsFirstRunner(connect, display), model, rows, EstimateOptions(by=("group",)))
    assert 1 in counts["Solving the groups"]
    assert found.to_frame().share.tolist() == pytest.approx(
        osls.estimate(model, rows, by="group").to_frame().share, abs=1e-6
    )


def test_a_failure_waits_for_the_tasks_that_are_running(monkeypatch):
    monkeypatch.setattr(threads_first, "CPU_COUNT", 2)
    both = threading.Barrier(2, timeout=20)
    ended = []

    def task(part):
        both.wait()
        if part == ["bad"]:
            raise osls.InputError("Bad.")
        time.sleep(0.2)
        ended.extend(part)

    with pytest.raises(osls.InputError):
        ThreadsFirstRunner(refuse).each("task", task, [["good"], ["bad"]])
    assert ended == ["good"]


def test_the_memory_limit_is_dasks_or_the_containers(tmp_path, monkeypatch):
    assert capacity.memory_limit() == MEMORY_LIMIT
    monkeypatch.setattr(capacity, "CGROUP", tmp_path)
    (tmp_path / "memory.high").write_text("max\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert capacity.memory_limit() == 1_000_000
