"""A worker or the driver dies in a fit with `batch`, under a `tolerance`, and while a Delta table is overwritten."""

import json

import numpy as np
import pytest
from deltalake import DeltaTable, write_deltalake

import osls_dask as osls
from tests import oracle, worlds
from tests.commands.test_early_stopping import frame_of, shuffled, written
from tests.services import jobs

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def cluster():
    with jobs.slow_cluster() as client:
        yield client


@pytest.fixture
def slow(cluster):
    cluster.wait_for_workers(2)  # a killed worker is started again
    jobs.until(lambda: not cluster.cluster.scheduler.tasks)
    return cluster


def with_a_worker_killed(client, job, *stages, meanwhile=lambda: None):
    with jobs.in_background(lambda: job(client=client, chunk_rows=1)) as running:
        for stage in stages:
            jobs.after_tasks(client, stage, 2)
            meanwhile()
            jobs.kill_a_worker(client)
            assert not running.done()
    return running.result()


def kill_the_driver(client, arguments, output):
    """Returns the arguments that resume the job."""
    kept = output.parent / "kept"
    arguments = (*arguments, "--chunk-rows", 1, "--checkpoint", kept, "-o", output)
    process = jobs.command(*arguments, "--scheduler", client.scheduler.address)
    jobs.until(lambda: len(list(kept.glob("*/sums-*"))) >= 2)
    process.kill()
    process.communicate()
    jobs.until(lambda: not client.cluster.scheduler.tasks)
    assert not output.exists()
    return arguments


def resumed(arguments):
    jobs.finish(jobs.command(*arguments))
    return json.loads(arguments[-1].read_text())


def test_a_fit_with_batches(slow, tmp_path):
    source = written(worlds.batches(range(6), 600), tmp_path / "source", 300)

    def fit(**how):
        return osls.fit(source, "label", batch="site", n_features=64, classifier="none", **how)

    quiet = fit()
    disturbed = with_a_worker_killed(slow, fit, "read-source")
    command = ("fit", source, "--label", "label", "--batch", "site", "--n-features", 64, "--classifier", "none")
    jobs.finish(jobs.command(*kill_the_driver(slow, command, tmp_path / "model")))
    target = worlds.batch(20)
    for model in (disturbed, osls.load(tmp_path / "model")):
        assert [entry["rows"] for entry in model._describe()["classes"]] == [
            entry["rows"] for entry in quiet._describe()["classes"]
        ]
        np.testing.assert_array_equal(model._contents.sketch.class_rows, quiet._contents.sketch.class_rows)
        jobs.assert_same(osls.estimate(model, target), osls.estimate(quiet, target))


def test_a_tolerance(slow, model, tmp_path):
    target = written(frame_of(shuffled()), tmp_path / "target")
    model.save(tmp_path / "model")

    def estimate(**how):
        return osls.estimate(model, target, tolerance=0.05, covariance_rows=4000, **how).to_dict()

    quiet = estimate()
    assert quiet["estimates"][0]["rows_unread"] > 50_000
    command = ("estimate", tmp_path / "model", target, "--tolerance", 0.05, "--covariance-rows", 4000)
    disturbed = with_a_worker_killed(slow, estimate, "read-target")
    again = resumed(kill_the_driver(slow, command, tmp_path / "result.json"))
    for result in (disturbed, again):
        jobs.assert_same(result, quiet)
        assert result["estimates"][0]["rows_unread"] == quiet["estimates"][0]["rows_unread"]


OLD = oracle.table([3000, 1000, 500, 500], 1, labelled=False)
NEW = oracle.table([100, 900, 2000], 2, labelled=False)


@pytest.fixture
def table(tmp_path):
    for start in range(0, len(OLD), 400):
        write_deltalake(tmp_path / "table", OLD[start : start + 400].reset_index(drop=True), mode="append")
    return tmp_path / "table"


def test_a_delta_table_is_read_as_it_was_when_the_job_began(slow, model, table):
    def overwrite():
        write_deltalake(table, NEW, mode="overwrite")

    quiet = osls.estimate(model, table)
    found = with_a_worker_killed(
        slow, lambda **how: osls.estimate(model, table, **how), "read-target", meanwhile=overwrite
    )
    jobs.assert_same(found, quiet)
    assert oracle.entry(found)["rows"] == len(OLD)


def test_a_delta_table_that_is_vacuumed_under_a_job_fails_it(slow, model, table):
    def overwrite_and_vacuum():
        write_deltalake(table, NEW, mode="overwrite")
        DeltaTable(table).vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)

    with jobs.in_background(lambda: osls.estimate(model, table, client=slow, chunk_rows=1)) as running:
        jobs.after_tasks(slow, "read-target", 2)
        overwrite_and_vacuum()
    with pytest.raises(osls.InputError, match="deleted during the run"):
        running.result()


def test_a_killed_driver_resumes_a_delta_table_only_at_the_same_version(slow, model, table, tmp_path):
    model.save(tmp_path / "model")
    arguments = kill_the_driver(slow, ("estimate", tmp_path / "model", table), tmp_path / "result.json")
    same = resumed(arguments)
    jobs.assert_same(same, osls.estimate(model, table))
    assert 0 < same["estimates"][0]["diagnostics"]["rows_resumed"] < len(OLD)
    write_deltalake(table, NEW, mode="overwrite")
    overwritten = resumed(arguments)
    jobs.assert_same(overwritten, osls.estimate(model, NEW))
    assert overwritten["estimates"][0]["diagnostics"]["rows_resumed"] == 0
