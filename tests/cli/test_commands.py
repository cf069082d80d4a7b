"""The command, run as a process."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import osls_dask as osls
from tests import emulation, oracle

OSLS = [sys.executable, "-m", "osls_dask"]


def run(*arguments, code=0, **env):
    done = subprocess.run([*OSLS, *map(str, arguments)], capture_output=True, text=True, env={**os.environ, **env})
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.service
def test_demo_on_its_own_cluster_listens_on_loopback_and_ends_quietly():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*OSLS, "demo", "--workers", "2"], **pipes) as process:
        assert re.fullmatch(r"Dashboard: http://127\.0\.0\.1:\d+/status\n", process.stderr.readline())
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        assert {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        table, errors = process.communicate()
    assert process.returncode == 0
    assert all(", done after " in line for line in errors.splitlines())
    rows = np.array(re.findall(r"([\d.]+)% +[\d.]+% to [\d.]+% +([\d.]+)%", table), float)
    assert len(rows) == 6
    assert np.abs(rows[:, 0] - rows[:, 1]).max() < 0.3


def test_classify_writes_the_rows_before_it_alerts(model, lake, tmp_path):
    model.save(tmp_path / "m")
    flags = ("-o", tmp_path / "rows", "--keep", "a,b", "--probabilities", "--alert-unknown", 0.1, "--format", "json")
    done = run("classify", tmp_path / "m", lake / "target", *flags, code=3)
    rows = pd.read_parquet(tmp_path / "rows")
    assert (len(rows), list(rows)[-3:]) == (20_000, ["probability_cat", "a", "b"])
    assert rows.unknown.mean() == pytest.approx(json.loads(done.stdout)["estimates"][0]["unknown"]["share"], abs=0.005)


@pytest.mark.service
def test_generate_fit_inspect_and_estimate_on_a_running_scheduler(client, tmp_path):
    attach, model = ("--scheduler", client.scheduler.address), tmp_path / "new/models/m.osls"
    run("generate", tmp_path, "--rows", 40_000, "--classes", 3, "--columns", 4, *attach)
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert len(pd.read_parquet(tmp_path / "target").drop_duplicates()) == 40_000
    assert "already holds" in run("generate", tmp_path, code=2).stderr

    options = ("--label", "label", "--columns", "x0,x1,x3", "--n-features", 100, "--classifier", "none")
    fitted = run("fit", tmp_path / "source", "-o", model, *options, *attach)
    assert fitted.stdout == ""
    assert re.search(r"^Reading the source: 40,000 rows, done after [\d.]+ s$", fitted.stderr, re.M)
    assert re.search(r"x0, x1, x3.*n_features=128.*class-2", run("inspect", model).stdout, re.S)
    assert sum(c["rows"] for c in json.loads(run("inspect", model, "--format", "json").stdout)["classes"]) == 40_000

    client.write_scheduler_file(tmp_path / "scheduler.json")
    arguments = ("--format", "json", "-o", tmp_path / "r.csv", "--scheduler-file", tmp_path / "scheduler.json")
    printed = json.loads(run("estimate", model, tmp_path / "target", *arguments).stdout)["estimates"][0]
    shares = [part["share"] for part in (*printed["classes"], printed["unknown"])]
    np.testing.assert_allclose(shares, [part["share"] for part in (*truth["classes"], truth["unknown"])], atol=0.015)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "r.csv")["share"], shares)


@pytest.mark.service
def test_run_matches_the_library_and_shows_progress_on_a_terminal(client, lake, model):
    ours, theirs = pty.openpty()
    options = ["--label", "label", "--n-features", "128", "--weighting", "optimal", "--closed-set", "--format", "csv"]
    env = {**os.environ, "DASK_SCHEDULER_ADDRESS": client.scheduler.address, "TERM": "xterm", "COLUMNS": "100"}
    command = [*OSLS, "run", lake / "source", lake / "target", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    screen += chunk
            except OSError:  # how Linux reports that the other end has closed
                pass
        printed = pd.read_csv(process.stdout)["share"]
    assert re.search(rb"Reading the target.*100%.*rows/s.*left", screen)
    assert b"done after" not in screen
    expected = osls.estimate(model, lake / "target", weighting="optimal", closed_set=True)
    np.testing.assert_allclose(printed, oracle.shares(expected), atol=1e-9)


@pytest.mark.service
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run {lake}/source {lake}/[red] --label label", "[red] holds no data files"),
        ("run {lake}/source {lake}/target --label kind", "'kind' is neither"),
        ("run {lake}/source {lake}/target --label label -o r.txt", ".json, .csv, .parquet or .html"),
        ("run {lake}/source {lake}/target --label label --confidence 95", "--confidence: confidence must be"),
        ("run {lake}/source {lake}/target --label label --scheduler-file {lake}/none", "does not exist"),
        ("fit {lake}/source --label label -o {lake}/source/part-0.parquet/new/m", "is a file, and not a folder"),
        ("run {lake}/source {lake}/target --label label -o {lake}/target/part-1.parquet", "would be lost"),
        ("fit {lake}/source --label label -o /dev/null", "a folder or a device"),
        ("estimate {lake}/source/part-0.parquet {lake}/target", "not an osls-dask model"),
        ("demo --workers 1 --scheduler tcp://127.0.0.1:1", "only one"),
        ("demo --scheduler tcp://127.0.0.1:1x", "is not valid"),
        ("demo --scheduler-file {lake}/source/part-0.parquet", "no scheduler file"),
        ("fit", "Missing argument"),
    ],
)
def test_bad_input_exits_with_2_before_a_cluster_starts(lake, arguments, message):
    done = run(*(word.format(lake=lake) for word in arguments.split()), code=2)
    assert message in done.stderr
    assert "Dashboard" not in done.stderr
    assert done.stdout == ""


@pytest.mark.service
def test_a_refusal_from_a_worker_is_all_that_follows_the_log(model, tmp_path):
    model.save(tmp_path / "m")
    oracle.table([300] * 3).assign(a=[np.nan, 1, 2] * 300).to_parquet(tmp_path / "target")
    dashboard, stage, refusal = run(
        "estimate", tmp_path / "m", tmp_path / "target", "--workers", 1, code=2
    ).stderr.splitlines()
    assert (dashboard[:10], refusal[:26]) == ("Dashboard:", "Error: 300 of the 900 rows")
    assert re.fullmatch(r"Reading the target: 900 rows, stopped after [\d.]+ s", stage)


def test_a_typed_default_conflicts_with_like(lake, model, tmp_path):
    model.save(tmp_path / "m")
    arguments = ("--label", "label", "--like", tmp_path / "m", "-o", tmp_path / "again", "--n-features", 512)
    assert "'n_features' would change them" in run("fit", lake / "source", *arguments, code=2).stderr


@pytest.mark.service
def test_the_command_on_a_gpu_and_without_one(lake, model, tmp_path):
    model.save(tmp_path / "m")
    arguments = ("estimate", tmp_path / "m", lake / "target", "--device", "gpu")
    assert "20,000 on GPUs" in run(*arguments, **emulation.environment()).stdout
    refusal = run(*arguments, code=2, **emulation.environment(EMULATED_GPUS="0")).stderr
    assert "shows no GPU" in refusal
    assert "Dashboard" not in refusal


def test_a_list_of_files_and_warnings_beside_csv(client, lake, tmp_path):
    oracle.table([300] * 3).assign(n=range(900)).to_parquet(tmp_path / "source")
    (tmp_path / "list").write_text(f"{tmp_path / 'source'}\r\n\r\n")
    arguments = (f"@{tmp_path}/list", tmp_path / "source", "--label", "label", "--n-features", 64, "--format", "csv")
    done = run("run", *arguments, "--scheduler", client.scheduler.address)
    assert done.stdout.count(",900,") == 4
    assert done.stderr.count("'n' looks like a row id") == 1


def test_a_small_job_starts_no_cluster_and_imports_little(lake, model, tmp_path):
    model.save(tmp_path / "m")
    done = run("estimate", tmp_path / "m", lake / "target", "--format", "json", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "numba" in imported
    assert not imported & {"distributed", "pandas", "sklearn", "matplotlib", "duckdb"}
    assert "Reading the target: 20,000 rows, done" in done.stderr
    unknown = json.loads(done.stdout)["estimates"][0]["unknown"]
    assert unknown == pytest.approx(oracle.entry(osls.estimate(model, lake / "target"))["unknown"], abs=1e-6)


def test_help_imports_nothing_heavy():
    imported = set(re.findall(r"\| +(\w+)", run("run", "--help", PYTHONPROFILEIMPORTTIME="1").stderr))
    assert "typer" in imported
    assert not imported & {"numpy", "dask", "pyarrow", "numba", "pandas", "scipy", "sklearn"}
    assert not imported & {"duckdb", "sqlglot", "deltalake", "pyiceberg", "flowio", "anndata", "h5py"}


@pytest.mark.service
def test_the_batch_script(client, lake, tmp_path):
    script = Path(__file__).parents[2] / "pipelines" / "batch.py"
    paths = [lake / "source", lake / "target", "label", tmp_path]
    subprocess.run([sys.executable, script, *paths, "--scheduler", client.scheduler.address], check=True)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "shares.parquet").share, [0.4, 0.25, 0.15, 0.2], atol=0.015)
    assert osls.load(tmp_path / "model.osls").classes == ["ant", "bee", "cat"]


@pytest.mark.service
def test_summarize_merge_estimate_and_alert(client, model, tmp_path):
    attach, saved = ("--scheduler", client.scheduler.address), tmp_path / "m"
    model.save(saved)
    days = {"mon": oracle.table([2000, 1000, 1000], 1, False), "[red]": oracle.table([2000, 600, 600, 800], 2, False)}
    osls.summarize(model, days["mon"].assign(day="mon"), by="day").save(tmp_path / "a")
    days["[red]"].assign(day="[red]").to_parquet(tmp_path / "rows")
    run("summarize", saved, tmp_path / "rows", "--by", "day", "-o", tmp_path / "b", *attach)
    assert "8,000 rows in 2 groups" in run("merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "week").stderr
    assert "count twice" in run("merge", tmp_path / "a", tmp_path / "week", "-o", tmp_path / "no", code=2).stderr
    assert re.search(r"day=\[red\] +4,000", run("inspect", tmp_path / "week").stdout)

    done = run("estimate", saved, tmp_path / "week", "--alert-unknown", 0.15, "-o", tmp_path / "r.html", code=3)
    assert done.stderr.startswith("Alert: the unknown share in day=[red] is")  # and no cluster was started
    assert re.search(r"mon +4,000 +0\.\d+%", done.stdout)
    assert "is unknown" in (tmp_path / "r.html").read_text()
    pooled = run(
        "estimate", saved, tmp_path / "a", tmp_path / "b", "--by", "", "--alert-unknown", 0.15, "--format=json"
    )
    assert json.loads(pooled.stdout)["estimates"][0]["unknown"]["share"] == pytest.approx(0.1, abs=0.01)


@pytest.mark.service
def test_validate_and_explain(client, lake, model, tmp_path):
    attach = ("--scheduler", client.scheduler.address)
    arguments = ("--label", "label", "--n-features", 64, "--format", "json", "-o", tmp_path / "v.html")
    report = json.loads(run("validate", lake / "source", *arguments, *attach).stdout)
    assert (report["shifted"]["error"] < 0.03, len(report["classes_left_out"])) == (True, 3)
    assert f"{100 * report['shifted']['error']:.2f} points" in (tmp_path / "v.html").read_text()
    model.save(tmp_path / "m")
    arguments = ("-o", tmp_path / "rows.parquet", "-o", tmp_path / "clusters.json", "--keep", "a,b", "--top", 25)
    assert "set them apart" in run("explain", tmp_path / "m", lake / "target", *arguments, *attach).stdout
    assert (pd.read_parquet(tmp_path / "rows.parquet").a > 7).tolist() == [True] * 25
    assert json.loads((tmp_path / "clusters.json").read_text())["clusters"][0]["share"] == pytest.approx(0.2, abs=0.005)


def test_no_occurrence_of_a_repeated_flag_is_ignored(model, tmp_path):
    model.save(tmp_path / "m")
    rows = oracle.table([300] * 3, 1).assign(day=[0, 1] * 450, site=[0, 0, 1] * 300)
    for name in ("one", "two"):
        rows.to_parquet(tmp_path / f"{name}.parquet")
    given = [tmp_path / "m", tmp_path / "one.parquet", tmp_path / "two.parquet"]
    outputs = [tmp_path / f"r.{ending}" for ending in ("csv", "json")]
    run("estimate", *given, "--by", "day", "--by", "site", "-o", outputs[0], "-o", outputs[1])
    assert len(pd.read_csv(outputs[0]).groupby(["group.day", "group.site"])) == 4
    assert len(json.loads(outputs[1].read_text())["estimates"]) == 4
    assert "with AND" in run("estimate", *given, "--where", "day = 0", "--where", "site = 0", code=2).stderr
    assert "Give it once" in run("classify", *given, "-o", tmp_path / "a", "-o", tmp_path / "b", code=2).stderr
    run("classify", *given, "-o", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out").groupby("file").size().tolist() == [900, 900]
