"""The costs that do not shrink as workers are added: planning, each task, each merge, and the solve.

python benchmarks/overheads.py
"""

import os
import tempfile
import time
import timeit
import uuid
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import osls_dask as osls
from osls_dask.commands.estimate.solver import Solver
from osls_dask.commands.estimate.target import open_rows, request_summaries
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Runner
from osls_dask.options import EstimateOptions
from osls_dask.passes.summarize.key_sums import KeySums, merge_sums
from osls_dask.passes.summarize.sweeps import declare_sweep
from osls_dask.store.models import ModelContents


def planning(client: Client, model: ModelContents, rows: pd.DataFrame, root: Path) -> None:
    for number in range(100_000):
        if number % 50_000 == 0:  # a file can have only so many links
            rows.to_parquet(original := root / f"_{number}")
        os.link(original, root / f"part-{number:06}-{uuid.uuid4()}.c000.snappy.parquet")
    # Ten files a task: the 10,000 tasks that the largest jobs get.
    options = EstimateOptions(chunk_rows=10 * len(rows))
    runner, started = Runner.on(client), time.perf_counter()
    target = open_rows(runner, root, model, options)
    opened = time.perf_counter()
    request = request_summaries(runner, model, model.feature_map, target, options)
    row_pass, pieces = declare_sweep(request, request.plan(), 0, next_stage=None)
    pending = request.executor.submit(row_pass, pieces, Meter())
    print(f"100,000 files: listing and footers {opened - started:.1f} s, plan {time.perf_counter() - opened:.1f} s")
    total = runner.run(lambda: pending)[0]
    print(f"  {total.used.sum():,} rows embedded {time.perf_counter() - opened:.0f} s after the plan was begun")


def empty_tasks(client: Client) -> None:
    runner, started = Runner.on(client), time.process_time()
    runner.run(lambda: [runner.reduce("merge", sum, runner.map("task", len, [[0]] * 10_000), 8)])
    print(f"driver and scheduler: {(time.process_time() - started) / 10:.2f} ms of processor a map task, with merges")


def main() -> None:
    warnings.filterwarnings("error", "Sending large graph")
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=100_000)
    rows = pd.DataFrame(2 * rng.normal(size=(10, 10))[labels] + rng.normal(size=(len(labels), 10))).add_prefix("x")
    fitted = osls.fit(rows.assign(label=labels), "label", classifier="none")
    model, target = fitted._contents, osls.summarize(fitted, rows)._contents.groups[()]
    for weighting in ("robust", "optimal"):
        options = EstimateOptions(weighting=weighting)
        seconds = timeit.repeat(lambda o=options: Solver.prepare(model, o).solve(target), number=1)
        print(f"solve, 10 classes, {weighting}: {np.median(seconds):.2f} s")
    partial = KeySums.empty(np.arange(10), 10, 512)
    partial.samples = {slot: np.zeros((10, 25), np.float32) for slot in range(20)}
    print(f"merge of 8 results of 10 classes: {timeit.timeit(lambda: merge_sums([partial] * 8), number=1000):.2f} ms")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        empty_tasks(client)
        planning(client, model, rows[:100], Path(folder))


if __name__ == "__main__":
    main()
