"""Airflow's API server and scheduler on loopback, driven through its REST API."""

import json
import secrets
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from urllib.parse import quote

from tests.services import jobs, servers


def poll(condition):
    """Gently, as each look is a request to a server that shares the cores."""
    return jobs.until(lambda: condition() or time.sleep(0.5), 170)


class Airflow:
    def __init__(self, program, home, dag_files, **variables):
        self.program, self.home, self.token, port = program, home, None, jobs.free_port()
        self.url = f"http://127.0.0.1:{port}"
        (home / "dags").mkdir()
        for file in dag_files:
            shutil.copy(file, home / "dags")
        settings = {
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__BASE_URL": self.url,
            "API__WORKERS": 1,
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__DAGBAG_IMPORT_TIMEOUT": 120,
            "CORE__LOAD_EXAMPLES": False,
            "CORE__PARALLELISM": 2,
            "EXECUTION_API__JWT_EXPIRATION_TIME": 3600,
            "WORKERS__EXECUTION_API_TIMEOUT": 60,
            "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,  # how soon a task hears that it is to stop
            "SCHEDULER__USE_JOB_SCHEDULE": False,  # only the runs that a test asks for
            "USAGE_DATA_COLLECTION__ENABLED": False,
            "METRICS__OTEL_ON": False,
            "METRICS__STATSD_ON": False,
            "TRACES__OTEL_ON": False,
            "SENTRY__SENTRY_ON": False,
        }
        named = {f"AIRFLOW__{name}": value for name, value in settings.items()}
        self.env = servers.environment(AIRFLOW_HOME=home, SCARF_ANALYTICS="false", **named, **variables)

    def __enter__(self):
        self.command("db", "migrate")
        with ExitStack() as stack:
            self.started = [
                stack.enter_context(servers.running([self.program, *line], self.home / f"{line[0]}.log", self.env))
                for line in (["api-server"], ["scheduler", "--skip-serve-logs"])
            ]
            self.command("dags", "reserialize")
            self.token = poll(self._log_in)
            assert self.call("importErrors")["import_errors"] == []
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def _log_in(self):
        assert all(process.poll() is None for process in self.started)
        with suppress(OSError):
            return self.call("token", root="auth")["access_token"]

    def processes(self):
        return [member for process in self.started for member in servers.family(process.pid)]

    def command(self, *arguments):
        done = subprocess.run([self.program, *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def call(self, path, body=None, method=None, root="api/v2"):
        headers = {
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {self.token}"} if self.token else {}),
        }
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/{root}/{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            error.add_note(error.read().decode())
            raise

    def trigger(self, dag, **conf):
        return Run(self, dag, self.call(f"dags/{dag}/dagRuns", {"logical_date": None, "conf": conf})["dag_run_id"])

    def backfill(self, dag, start, end):
        self.call("backfills", {"dag_id": dag, "from_date": start, "to_date": end})
        (run,) = self.call(f"dags/{dag}/dagRuns?run_type=backfill")["dag_runs"]
        return Run(self, dag, run["dag_run_id"])


class Run:
    def __init__(self, airflow, dag, name):
        self.airflow, self.dag, self.name, self.call = airflow, dag, name, airflow.call
        self.path = f"dags/{dag}/dagRuns/{quote(name)}"

    def details(self):
        return self.call(self.path)

    def finish(self):
        poll(lambda: self.details()["state"] in ("success", "failed"))
        return self

    def tasks(self):
        """The state of each, and its number of tries."""
        found = self.call(f"{self.path}/taskInstances")["task_instances"]
        return {task["task_id"]: (task["state"], task["try_number"]) for task in found}

    def mark_failed(self, task):
        self.call(f"{self.path}/taskInstances/{task}", {"new_state": "failed"}, "PATCH")

    def xcom(self, task):
        entries = f"{self.path}/taskInstances/{task}/xcomEntries"
        if self.call(entries)["xcom_entries"]:
            return self.call(f"{entries}/return_value")["value"]
        return None

    def events(self):
        """The extra of each asset event, by the asset's name."""
        found = self.call(f"assets/events?source_dag_id={self.dag}&source_run_id={quote(self.name)}")["asset_events"]
        return {event["name"]: event["extra"] for event in found}

    def log(self, task, attempt=1):
        folder = self.airflow.home / "logs" / f"dag_id={self.dag}" / f"run_id={self.name}" / f"task_id={task}"
        return (folder / f"attempt={attempt}.log").read_text()
