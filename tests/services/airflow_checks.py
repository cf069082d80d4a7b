"""The operators with no scheduler. test_airflow.py runs this file in the environment that has Airflow."""

import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

import osls_dask as osls
from osls_dask.airflow import (
    AuditOperator,
    ClassifyOperator,
    CompareOperator,
    EstimateOperator,
    ExplainOperator,
    FitOperator,
    MergeOperator,
    SampleOperator,
    SummarizeOperator,
    ValidateOperator,
    arguments,
)
from osls_dask.airflow.digest import digest
from osls_dask.options import EstimateOptions, FitOptions
from tests.services import jobs, servers

LAKE, MODEL = Path(os.environ["LAKE"]), os.environ["MODEL"]


def fit(**given):
    return FitOperator(**{"task_id": "fit", "source": "s", "label": "label", "model": "m.osls", **given})


def estimate(**given):
    paths = {"model": MODEL, "target": LAKE / "target", "result": "r.json"}
    return EstimateOperator(task_id="estimate", **{**paths, **given})


def rendered_flags(operator, **context):
    operator.render_template_fields(context)
    return arguments.flags(arguments.option_values(operator._stages, operator.options))


def test_parsing_a_dag_imports_nothing_heavy():
    dags = Path(__file__).parents[2] / "pipelines" / "airflow_dags.py"
    script = f"import runpy, sys; runpy.run_path({str(dags)!r}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "osls_dask.airflow.operators" in loaded
    assert not loaded & {"dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "scipy", "sklearn"}


@pytest.mark.parametrize(("make", "group"), [(fit, FitOptions), (estimate, EstimateOptions)])
def test_every_option_can_be_a_template_of_its_default(make, group):
    defaults = {field.name: field.default for field in fields(group)}
    operator = make(**{name: f"{{{{ {name} }}}}" for name in defaults})
    operator.render_template_fields(defaults)
    assert group(**arguments.option_values([group], operator.options)) == group()


def test_text_becomes_flags():
    operator = fit(columns="{{ names }}", score_columns="p,q", n_features="{{ 100 }}", coef0=-1, bandwidth="{{ none }}")
    expected = {"--columns=-a,b c", "--score-columns=p,q", "--n-features=100", "--coef0=-1"}
    assert set(rendered_flags(operator, names=["-a", "b c"])) == expected
    assert rendered_flags(estimate(closed_set="{{ true }}")) == ["--closed-set"]
    assert rendered_flags(estimate(closed_set="{{ false }}")) == []
    assert rendered_flags(estimate(alert_unknown=0, workers=1)) == ["--alert-unknown=0", "--workers=1"]


@pytest.mark.parametrize(
    ("make", "given", "message"),
    [
        (fit, {"n_feature": 64}, "n_feature"),
        (fit, {"closed_set": True}, "closed_set"),
        (fit, {"n_features": 0}, "n_features must be a whole number"),
        (fit, {"columns": ["a,b"]}, "commas"),
        (fit, {"source": "day={{ ds }}"}, "every run would write m.osls"),
        (estimate, {"target": ["a", "day={{ ds }}"]}, "every run would write r.json"),
        (estimate, {"weighting": "robsut", "scheduler": "{{ address }}"}, "weighting must be one of"),
        (estimate, {"closed_set": "no"}, "closed_set must be"),
        (estimate, {"workers": 2, "scheduler_file": "file"}, "only one"),
        (estimate, {"alert_unknown": 5}, "alert_unknown must be"),
        (estimate, {"on_alert": "shout"}, "on_alert must be"),
    ],
)
def test_mistakes_are_refused_at_parse(make, given, message):
    with pytest.raises((TypeError, osls.InputError), match=message):
        make(**given)


def test_a_misspelt_option_of_a_mapped_task_is_refused_at_parse():
    with DAG("mapped"), pytest.raises(TypeError, match="n_feature"):
        FitOperator.partial(task_id="fit", n_feature=64)


def test_another_task_s_output_makes_it_upstream():
    with DAG("chain"):
        first = fit()
        assert estimate(checkpoint=first.output).upstream_task_ids == {"fit"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"confidence": "{{ 'high' }}"}, "confidence must be a number"),
        ({"result": "{{ none }}"}, "result must be a path"),
        ({"target": []}, "empty list"),
    ],
)
def test_a_bad_rendered_value_fails_for_good(given, message):
    operator = estimate(**given)
    operator.render_template_fields({})
    with pytest.raises(AirflowFailException, match=message):
        operator.execute({})


def test_text_that_looks_like_flags_or_shell_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.read_parquet(LAKE / "source").rename(columns={"label": "--help", "a": "-a $(b)"}).to_parquet("-s; t")
    given = {"label": "--help", "columns": ["-a $(b)", "c"], "n_features": 128, "classifier": "none", "workers": 1}
    path = fit(source="-s; t", model="-new/-m.osls", **given).execute({})
    assert path == str(tmp_path / "-new" / "-m.osls")
    assert osls.load(path).columns == ["-a $(b)", "c"]


def test_a_rendered_list_of_targets(tmp_path):
    operator = estimate(target="{{ files }}", result="{{ folder }}/r.csv", workers=1, closed_set=True)
    operator.render_template_fields({"files": [f"{LAKE}/target/part-{n}.parquet" for n in (0, 6)], "folder": tmp_path})
    found = operator.execute({})
    assert (found["rows"], found["unknown"]["share"]) == (3000, 0)
    assert set(pd.read_csv(tmp_path / "r.csv")["rows"]) == {3000}


def test_parents_are_rolled_up_and_compared(tmp_path):
    rows = pd.read_parquet(LAKE / "target")[:3000]
    rows.assign(arm=rows.index % 2, id=rows.index % 4).to_parquet(tmp_path / "rows.parquet")
    roll_up = {"both": osls.load(MODEL).classes[:2]}
    assert estimate(roll_up=roll_up).options == {"roll_up": roll_up}
    given = {"target": tmp_path / "rows.parquet", "result": tmp_path / "r.json", "by": "arm,id", "workers": 1}
    first = estimate(roll_up="{{ parents }}", **given)
    first.render_template_fields({"parents": roll_up})
    second = CompareOperator(
        task_id="compare", result=first.execute({}), between="arm", baseline="{{ 0 }}", comparison=tmp_path / "c.csv"
    )
    second.render_template_fields({})
    assert second.execute({}) == {"comparison": str(tmp_path / "c.csv"), "differences": [], "warnings": []}
    assert pd.read_csv(tmp_path / "c.csv").label.iloc[-1] == "both"


def test_summaries_of_two_days_are_merged_and_estimated(tmp_path):
    days = [
        SummarizeOperator(
            task_id="day", model=MODEL, target=LAKE / f"target/part-{n}.parquet", summary=tmp_path / f"{n}"
        )
        for n in (0, 6)
    ]
    merge = MergeOperator(task_id="merge", files=[day.execute({}) for day in days], merged=tmp_path / "new" / "both")
    assert estimate(target=merge.execute({}), result=tmp_path / "r.json").execute({})["rows"] == 3000


def test_the_unknown_rows_are_explained(tmp_path):
    operator = ExplainOperator(
        task_id="explain", model=MODEL, target=LAKE / "target", rows=tmp_path / "rows.parquet", top="{{ 7 }}"
    )
    operator.render_template_fields({})
    found = operator.execute({})
    assert len(pd.read_parquet(found["rows"])) == 7
    assert found["unknown"]["share"] == pytest.approx(0.2, abs=0.02)
    assert set(found["columns"]) <= set(osls.load(MODEL).columns)


def test_a_sample_is_drawn_and_audited(tmp_path):
    given = {"model": MODEL, "target": LAKE / "target"}
    path = SampleOperator(task_id="sample", table=tmp_path / "sample.csv", rows=50, **given).execute({})
    pd.read_csv(path).assign(label="yak").to_csv(path, index=False)
    found = AuditOperator(task_id="audit", labelled=[path], result=tmp_path / "r.json", **given).execute({})
    assert (found["audit"]["labelled_rows"], found["audit"]["new_classes"][0]["label"]) == (50, "yak")
    assert found["unknown"]["low"] > 0.8


def test_the_rows_are_classified_even_if_an_alert_fails_the_task(tmp_path):
    given = {"task_id": "classify", "model": MODEL, "target": LAKE / "target", "keep": "a", "probabilities": True}
    operator = ClassifyOperator(folder="{{ folder }}", **given)
    operator.render_template_fields({"folder": tmp_path / "rows"})
    found = operator.execute({})
    rows = pd.read_parquet(found["folder"])
    assert (len(rows), list(rows)[-2:]) == (found["rows"], ["probability_cat", "a"])
    assert rows.unknown.mean() == pytest.approx(found["unknown"]["share"], abs=0.01)
    alerting = ClassifyOperator(folder=tmp_path / "more", alert_unknown=0.1, do_xcom_push=False, **given)
    with pytest.raises(AirflowFailException, match="unknown"):
        alerting.execute({})
    assert (tmp_path / "more/_SUCCESS").exists()


def test_a_source_is_validated(tmp_path):
    given = {"source": LAKE / "source", "label": "label", "n_features": 64, "confidence": 0.9}
    found = ValidateOperator(task_id="validate", report=tmp_path / "v.json", **given).execute({})
    report = json.loads(Path(found["report"]).read_text())
    assert found["verdict"] == report["verdict"]
    assert report["settings"]["confidence"] == 0.9


def stuck(tmp_path):
    env = {"DASK_DISTRIBUTED__WORKER__PRELOAD": servers.stuck_tasks(tmp_path / "pid")}
    return estimate(result=tmp_path / "out" / "r.json", workers=1, env=env)


def time_out(*_):
    raise AirflowTaskTimeout


@pytest.mark.parametrize(("event", "code"), [("kill", 143), ("kill when frozen", -9), ("timeout", None)])
def test_stopping_leaves_no_process_and_no_file(tmp_path, event, code):
    """As Airflow does it: from a signal handler, on the thread that is in `execute`."""
    operator = stuck(tmp_path)
    signal.signal(signal.SIGUSR1, time_out if event == "timeout" else lambda *_: operator.on_kill())

    def interrupt():
        try:
            started = servers.family_of(tmp_path / "pid")
            for process in started if "frozen" in event else ():
                process.suspend()
            return started
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    ending = pytest.raises(RuntimeError, match=f"code ({code}|-9)") if code else pytest.raises(AirflowTaskTimeout)
    with jobs.in_background(interrupt) as started, ending:
        operator.execute({})
    assert len(started.result()) > 1
    jobs.until(lambda: not any(map(servers.is_alive, started.result())), 20)
    assert not (tmp_path / "out").exists()


def test_the_digest_of_a_huge_result_is_small_and_shows_the_worst_group():
    def entry(name, low):
        share = None if low is None else low + 0.01
        classes = [{"label": f"{n}" * 500, "share": share and n / 1e6, "low": 0, "high": 1} for n in range(1000)]
        unknown, warnings = {"share": share, "low": low, "high": share}, [{"code": "few-target-rows", "message": "..."}]
        return {"group": {"day": name}, "rows": 2, "classes": classes, "unknown": unknown, "warnings": warnings}

    whole = {"estimates": [entry("empty", None), *[entry("usual", 0.2)] * 998, entry("w" * 5000, 0.6)]}
    found = digest(whole, 0.1)
    assert len(json.dumps(found)) < 5000
    assert (found["groups"], found["rows"], found["unknown"]["low"]) == (1000, 2000, 0.6)
    assert (found["group"]["day"][:3], found["classes"][0]["label"][:3]) == ("www", "999")
    assert (found["warnings"], "998 more" in found["alert"]) == (["few-target-rows"], True)
    assert digest({"estimates": [entry(None, None)]}, 0)["alert"] is None
