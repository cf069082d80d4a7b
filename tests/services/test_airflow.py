"""The shipped DAGs, and others that go wrong, under one real Airflow."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from tests import oracle
from tests.services import jobs, servers
from tests.services.airflow_server import Airflow

pytestmark = pytest.mark.service
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def airflow(installed, tmp_path_factory, lake, model):
    home = tmp_path_factory.mktemp("airflow")
    root = home / "a lake"
    (root / "target").mkdir(parents=True)
    (root / "source").symlink_to(lake / "source")
    (root / "target" / "day=2025-03-01").symlink_to(lake / "target")
    calm = root / "calm"
    calm.mkdir()
    oracle.table([1500, 1000, 500], 2, labelled=False).to_parquet(calm / "part.parquet")
    for back in (0, 1, 2):  # whichever side of midnight the runs start on
        (root / "target" / f"day={datetime.now(UTC) - timedelta(back):%Y-%m-%d}").symlink_to(calm)
    model.save(root / "small.osls")
    dags = [HERE.parents[1] / "pipelines" / "airflow_dags.py", HERE / "airflow_mishaps.py"]
    with Airflow(installed("extras/bin/airflow"), home, dags, AIRFLOW_VAR_OSLS_LAKE=str(root)) as server:
        server.lake = root
        yield server


@pytest.fixture(scope="module")
def fitted(airflow):
    return airflow.trigger("osls_fit").finish()


def test_the_shipped_fit(airflow, fitted):
    path = str(airflow.lake / "model.osls")
    assert fitted.tasks() == {"fit": ("success", 1)}
    assert fitted.xcom("fit") == path
    assert fitted.events() == {"osls_model": {"model": path}}
    assert f"Wrote {path}" in fitted.log("fit")


def test_the_shipped_daily_dag_alerts_on_a_backfilled_day(airflow, fitted):
    backfill = airflow.backfill("osls_daily", "2025-03-02T00:00:00Z", "2025-03-02T23:00:00Z").finish()
    assert backfill.tasks() == {"estimate": ("success", 1), "alert": ("failed", 1)}
    assert backfill.details()["state"] == "failed"
    digest, path = backfill.xcom("estimate"), airflow.lake / "shares" / "day=2025-03-01" / "shares.parquet"
    assert (digest["result"], digest["rows"], digest["groups"]) == (str(path), 20_000, 1)
    shares = [part["share"] for part in (*digest["classes"], digest["unknown"])]
    assert shares == pytest.approx([0.4, 0.25, 0.15, 0.2], abs=0.02)
    assert pd.read_parquet(path)["share"].tolist() == pytest.approx(shares)
    assert list(path.parent.iterdir()) == [path]
    assert backfill.events() == {"osls_shares": digest}
    assert "which is surely above 5%" in digest["alert"]
    assert digest["alert"] in backfill.log("alert")


def test_the_shipped_daily_dag_takes_yesterday_with_no_logical_date(airflow, fitted):
    run = airflow.trigger("osls_daily").finish()
    details, digest = run.details(), run.xcom("estimate")
    assert (details["state"], details["logical_date"], digest["alert"]) == ("success", None, None)
    yesterday = datetime.fromisoformat(details["run_after"]) - timedelta(1)
    assert digest["result"] == str(airflow.lake / "shares" / f"day={yesterday:%Y-%m-%d}" / "shares.parquet")
    assert set(pd.read_parquet(digest["result"])["rows"]) == {3000}


@pytest.fixture(scope="module")
def mishaps(airflow, client):
    (airflow.lake / "retried.json").write_text("of an earlier run")
    (airflow.lake / "bad.json").write_text("of an earlier run")
    with servers.closed_port() as port:
        yield airflow.trigger("mishaps", live=client.scheduler.address, dead=f"tcp://127.0.0.1:{port}").finish()


def test_a_failure_is_retried_and_replaces_the_stale_file(airflow, mishaps):
    assert mishaps.tasks()["retried"] == ("success", 2)
    assert "osls estimate ended with code 1. The run failed" in mishaps.log("retried", attempt=1)
    written = json.loads((airflow.lake / "retried.json").read_text())
    assert mishaps.xcom("retried")["unknown"] == written["estimates"][0]["unknown"]
    assert written["settings"]["confidence"] == 0.9
    assert mishaps.events()[(airflow.lake / "retried.json").as_uri()] == mishaps.xcom("retried")


def test_bad_input_is_not_retried_and_claims_no_file(airflow, mishaps):
    assert mishaps.tasks()["bad"] == ("failed", 1)
    assert "no-such-day" in mishaps.log("bad")
    assert mishaps.xcom("bad") is None
    assert "bad" not in mishaps.events()
    assert (airflow.lake / "bad.json").read_text() == "of an earlier run"


def test_an_alert_that_fails_its_task_is_not_retried(airflow, mishaps):
    assert mishaps.tasks()["alerted"] == ("failed", 1)
    assert "which is surely above 10%" in mishaps.xcom("alerted")["alert"]
    assert json.loads((airflow.lake / "alerted.json").read_text())["estimates"][0]["rows"] == 20_000


def test_a_mapped_fit_takes_options_from_partial(airflow, mishaps):
    assert mishaps.tasks()["mapped"] == ("success", 1)
    inspected = jobs.finish(jobs.command("inspect", airflow.lake / "mapped.osls", "--format", "json"))
    assert (inspected["label"], inspected["settings"]["n_features"]) == ("label", 64)


def test_marking_a_task_failed_ends_its_cluster(airflow):
    marker = airflow.lake / "worker.pid"
    run = airflow.trigger("stuck", preload=servers.stuck_tasks(marker))
    started = servers.family_of(marker)
    assert servers.listening_on(started + airflow.processes()) == {"127.0.0.1"}
    run.mark_failed("stuck")
    jobs.until(lambda: not any(map(servers.is_alive, started)))
    assert not (airflow.lake / "stuck").exists()


SLOW_CHECKS = ["looks_like or rendered_list or parents or summaries", "explained or audited or classified or validated"]


@pytest.mark.parametrize("names", [*SLOW_CHECKS, f"not ({' or '.join(SLOW_CHECKS)})"], ids=["first", "second", "rest"])
def test_the_operators_by_themselves(installed, tmp_path, lake, model, names):
    """They need Airflow to be imported, so their checks run in its environment, in parts that each end in time."""
    model.save(tmp_path / "model.osls")
    env = servers.environment(AIRFLOW_HOME=tmp_path, LAKE=lake, MODEL=tmp_path / "model.osls")
    checks = [
        installed("extras/bin/pytest"),
        "-q",
        "--noconftest",
        f"--basetemp={tmp_path}/inner",
        "-pno:cacheprovider",
        f"-k={names}",
    ]
    done = subprocess.run([*checks, HERE / "airflow_checks.py"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_airflow_the_import_names_the_extra():
    script = "import sys; sys.modules['airflow'] = None; import osls_dask.airflow"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("ImportError: osls_dask.airflow needs Airflow 3")
    assert "pip install '.[airflow]'" in errors
