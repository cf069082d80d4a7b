"""Two Airflow DAGs to copy. Set the Airflow Variable `osls_lake` to a folder or URL that holds:

    source/                      labelled rows, with their classes in the column `label`
    target/day=2026-01-31/       each day's unlabelled rows, by UTC

Trigger `osls_fit` once, and again when the labels change; it writes model.osls there. Each night, `osls_daily` writes
shares/day=2026-01-31/shares.parquet for the day that has just ended, and alerts if over 5% of that day is unknown.
The Variable `osls_alert` sets another level.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, task
from airflow.sdk.exceptions import AirflowFailException

from osls_dask.airflow import EstimateOperator, FitOperator

LAKE = "{{ var.value.osls_lake }}"
RETRIES = {"retries": 2, "retry_delay": timedelta(minutes=5)}


def last_complete_day(dag_run: Any) -> str:
    """`ds` is the day that has just begun, and a run started by hand or by an asset may have no logical date at all."""
    moment = dag_run.logical_date or dag_run.run_after
    return f"{moment.astimezone(UTC) - timedelta(days=1):%Y-%m-%d}"


with DAG("osls_fit", schedule=None, max_active_runs=1, default_args=RETRIES):
    FitOperator(
        task_id="fit",
        source=LAKE + "/source",
        label="label",
        model=LAKE + "/model.osls",
        outlets=[Asset("osls_model")],
    )

with DAG(
    "osls_daily",
    schedule=CronTriggerTimetable("0 2 * * *", timezone="UTC"),  # two hours for the day's last rows to land
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # each run's local cluster takes every core
    default_args=RETRIES,
    user_defined_macros={"last_complete_day": last_complete_day},
):
    estimate = EstimateOperator(
        task_id="estimate",
        model=LAKE + "/model.osls",
        target=LAKE + "/target/day={{ last_complete_day(dag_run) }}",
        result=LAKE + "/shares/day={{ last_complete_day(dag_run) }}/shares.parquet",
        alert_unknown="{{ var.value.get('osls_alert', 0.05) }}",
        on_alert="warn",  # so that the asset's readers get the shares on such a day too
        outlets=[Asset("osls_shares")],
    )

    @task
    def alert(digest: dict[str, Any]) -> None:
        """Give this task an `on_failure_callback`, or send the message from here."""
        if digest["alert"]:
            raise AirflowFailException(f"{digest['alert']} See {digest['result']}")

    alert(estimate.output)
