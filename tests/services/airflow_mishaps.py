"""DAGs in which things go wrong, for test_airflow.py."""

import os

from airflow.sdk import DAG, Asset, AssetAlias

from osls_dask.airflow import EstimateOperator, FitOperator

LAKE = os.environ["AIRFLOW_VAR_OSLS_LAKE"]
TARGET = f"{LAKE}/target/day=2025-03-01"
SHARED = {"model": f"{LAKE}/small.osls", "retries": 2, "retry_delay": 0, "scheduler": "{{ dag_run.conf.live }}"}

with DAG("mishaps", default_args=SHARED):
    EstimateOperator(
        task_id="retried",
        target=TARGET,
        result=f"{LAKE}/retried.json",
        scheduler="{{ dag_run.conf.dead if ti.try_number == 1 else dag_run.conf.live }}",
        env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "{{ 1 if ti.try_number == 1 else 60 }}s"},
        confidence="{{ 0.9 }}",
        closed_set="{{ false }}",
        outlets=[AssetAlias("results")],
    )
    EstimateOperator(task_id="bad", target=f"{LAKE}/no-such-day", result=f"{LAKE}/bad.json", outlets=[Asset("bad")])
    EstimateOperator(task_id="alerted", target=TARGET, result=f"{LAKE}/alerted.json", alert_unknown=0.1)
    FitOperator.partial(
        task_id="mapped", source=f"{LAKE}/source", label="label", n_features="{{ 64 }}", classifier="none"
    ).expand(model=[f"{LAKE}/mapped.osls"])

with DAG("stuck"):
    EstimateOperator(
        task_id="stuck",
        model=SHARED["model"],
        target=TARGET,
        result=f"{LAKE}/stuck/shares.json",
        workers=1,
        env={"DASK_DISTRIBUTED__WORKER__PRELOAD": "{{ dag_run.conf.preload }}"},
    )
