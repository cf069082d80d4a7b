"""The operators: what Airflow renders, and what each of the command's exit codes becomes."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from osls_dask.airflow import arguments
from osls_dask.airflow.digest import comparison_digest, digest, explanation_digest, validation_digest
from osls_dask.airflow.process import Command
from osls_dask.cli.flags import ClusterOptions
from osls_dask.cli.output import ALERT
from osls_dask.errors import InputError, listing
from osls_dask.options import (
    ClassifyOptions,
    EstimateOptions,
    ExplainOptions,
    FitOptions,
    SampleOptions,
    TargetOptions,
    ValidateOptions,
)

BAD_INPUT = 2
ON_ALERT = ("fail", "warn")


class _CommandOperator(BaseOperator):
    """The options share one templated field, so that none can collide with an attribute of Airflow's."""

    template_fields_renderers: ClassVar = {"options": "json", "env": "json"}
    _stages: ClassVar[arguments.Stages]
    _command: Command | None = None

    def __init__(self, *, env: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        options = {name: kwargs.pop(name) for name in arguments.option_fields(self._stages) if name in kwargs}
        super().__init__(**kwargs)  # which refuses every other name
        arguments.check_early(self._stages, options)
        self.options = options
        self.env = env

    def on_kill(self) -> None:
        if self._command:
            self._command.stop()

    def _refuse_shared_output(self, data_name: str, output_name: str) -> None:
        if getattr(self, "_BaseOperator__from_mapped", False):  # expanded values are plain, even if made for this run
            return
        data = getattr(self, data_name)
        output = getattr(self, output_name)
        if arguments.is_template(data) and not arguments.is_template(output):
            raise InputError(
                f"{data_name} can change from run to run, but every run would write {output}. "
                f"Put the date in {output_name} too, as a template."
            )

    def _run(self, name: str, output: str, flags: Sequence[str], paths: Sequence[str]) -> bytes:
        """What the command printed, once it has written `output`."""
        env = {variable: str(value) for variable, value in (self.env or {}).items()}
        self._command = Command([name, f"--output={output}", *flags, "--", *paths], env)
        code, printed, reason = self._command.run(lambda line: self.log.info("%s", line))
        if code == BAD_INPUT:
            raise AirflowFailException(reason)
        if code not in (0, ALERT):
            raise RuntimeError(f"osls {name} ended with code {code}. {reason}")
        return printed

    def _write_from_target(self, context: Context, command: str, output_name: str) -> str:
        """Run a command that makes one file of `model` and `target`, and return that file's path."""
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            output = _absolute(arguments.path_text(output_name, getattr(self, output_name)))
            paths = [arguments.path_text("model", self.model), arguments.data_argument("target", self.target, scratch)]
            self._run(command, output, self._flags(), paths)
        self._announce(context, output, {output_name: output})
        return output

    def _flags(self) -> list[str]:
        return arguments.flags(arguments.option_values(self._stages, self.options))

    def _log_warnings(self, warnings: Iterable[Mapping[str, str]]) -> None:
        """Log each code once."""
        for code, message in {warning["code"]: warning["message"] for warning in warnings}.items():
            self.log.warning("%s: %s", code, message)

    def _announce(self, context: Context, output: str, extra: dict[str, Any]) -> None:
        """Airflow records these events only if the task succeeds."""
        for outlet in self.outlets:
            if isinstance(outlet, AssetAlias):
                path = _local(output)
                asset = Asset(path.as_uri() if path else quote(output, safe=":/=@"))
                context["outlet_events"][outlet].add(asset, extra=extra)
            elif isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra.update(extra)


class FitOperator(_CommandOperator):
    """Run `osls fit`, write the file `model`, and return its path.

    It also takes the fit's options, `workers`, `scheduler` or `scheduler_file`, and `env`, a dict of variables to add
    to the command's environment. Any of them can be a template.
    """

    template_fields: Sequence[str] = ("source", "label_column", "model", "options", "env")
    _stages = (FitOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(self, *, source: Any, label: Any, model: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.source = source
        self.model = model
        self.label_column = label  # a task's `label` is its name in Airflow's graph
        self._refuse_shared_output("source", "model")

    def execute(self, context: Context) -> str:
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            model = _absolute(arguments.path_text("model", self.model))
            source = arguments.data_argument("source", self.source, scratch)
            self._run("fit", model, [f"--label={self.label_column}", *self._flags()], [source])
        self._announce(context, model, {"model": model})
        return model


class _EstimatingOperator(_CommandOperator):
    """Runs a command that prints an estimate of a target, and may raise an alert."""

    def __init__(self, *, model: Any, target: Any, on_alert: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if on_alert not in ON_ALERT:
            raise InputError(f"on_alert must be one of {listing(ON_ALERT)}, not {on_alert!r}.")
        self.model = model
        self.target = target
        self.on_alert = on_alert

    def _estimate(self, context: Context, command: str, output_name: str, *more_inputs: str) -> dict[str, Any]:
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            output = _absolute(arguments.path_text(output_name, getattr(self, output_name)))
            values = arguments.option_values(self._stages, self.options)
            flags = arguments.flags(arguments.with_roll_up_in_file(values, scratch))
            paths = [arguments.path_text("model", self.model), arguments.data_argument("target", self.target, scratch)]
            paths += [arguments.data_argument(name, getattr(self, name), scratch) for name in more_inputs]
            # From what this try printed, never from the file, which another run may have written since.
            whole = json.loads(self._run(command, output, ["--format=json", *flags], paths))
        summary = {output_name: output, **digest(whole, values.get("alert_unknown"))}
        self._log_warnings(warning for entry in whole["estimates"] for warning in entry["warnings"])
        if summary["alert"] and self.on_alert == "fail":
            if self.do_xcom_push:
                context["ti"].xcom_push("return_value", summary)
            raise AirflowFailException(summary["alert"])
        if summary["alert"]:
            self.log.warning("%s", summary["alert"])
        self._announce(context, output, summary)
        return summary


class EstimateOperator(_EstimatingOperator):
    """Run `osls estimate`, write the file `result`, and return a small digest of it.

    It also takes the estimate's options, `alert_unknown`, `workers`, `scheduler` or `scheduler_file`, and `env`, a
    dict of variables to add to the command's environment. Any of them can be a template.

    On an alert, `on_alert="fail"` fails the task with no retry, and `"warn"` lets it succeed. Either way the result is
    written, and the XCom's "alert" holds the message.
    """

    template_fields: Sequence[str] = ("model", "target", "result", "options", "env")
    _stages = (EstimateOptions, arguments.AlertOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(
        self, *, model: Any, target: Any, result: Any, on_alert: str = "fail", env: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(model=model, target=target, on_alert=on_alert, env=env, **kwargs)
        self.result = result
        self._refuse_shared_output("target", "result")

    def execute(self, context: Context) -> dict[str, Any]:
        return self._estimate(context, "estimate", "result")


class ClassifyOperator(_EstimatingOperator):
    """Run `osls classify`, write the folder `folder`, and return a small digest of the estimate.

    It also takes `keep`, `probabilities` and all that `EstimateOperator` does. A retry writes only the missing parts.
    """

    template_fields: Sequence[str] = ("model", "target", "folder", "options", "env")
    _stages = (ClassifyOptions, arguments.AlertOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(
        self, *, model: Any, target: Any, folder: Any, on_alert: str = "fail", env: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(model=model, target=target, on_alert=on_alert, env=env, **kwargs)
        self.folder = folder
        self._refuse_shared_output("target", "folder")

    def execute(self, context: Context) -> dict[str, Any]:
        return self._estimate(context, "classify", "folder")


class AuditOperator(_EstimatingOperator):
    """Run `osls audit` with the table or tables in `labelled`, write the file `result`, and return a digest of it.

    It also takes all that `EstimateOperator` does.
    """

    template_fields: Sequence[str] = ("model", "target", "labelled", "result", "options", "env")
    _stages = (EstimateOptions, arguments.AlertOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(
        self,
        *,
        model: Any,
        target: Any,
        labelled: Any,
        result: Any,
        on_alert: str = "fail",
        env: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model=model, target=target, on_alert=on_alert, env=env, **kwargs)
        self.labelled = labelled
        self.result = result
        self._refuse_shared_output("target", "result")

    def execute(self, context: Context) -> dict[str, Any]:
        return self._estimate(context, "audit", "result", "labelled")


class SampleOperator(_CommandOperator):
    """Run `osls sample`, write the CSV or Parquet file `table`, and return its path.

    It also takes the command's options, the cluster's and `env`, as the other operators do.
    """

    template_fields: Sequence[str] = ("model", "target", "table", "options", "env")
    _stages = (SampleOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(self, *, model: Any, target: Any, table: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.model = model
        self.target = target
        self.table = table
        self._refuse_shared_output("target", "table")

    def execute(self, context: Context) -> str:
        return self._write_from_target(context, "sample", "table")


class SummarizeOperator(_CommandOperator):
    """Run `osls summarize`, write the file `summary`, and return its path.

    It also takes the command's options, the cluster's and `env`, as the other operators do.
    """

    template_fields: Sequence[str] = ("model", "target", "summary", "options", "env")
    _stages = (TargetOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(self, *, model: Any, target: Any, summary: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.model = model
        self.target = target
        self.summary = summary
        self._refuse_shared_output("target", "summary")

    def execute(self, context: Context) -> str:
        return self._write_from_target(context, "summarize", "summary")


class MergeOperator(_CommandOperator):
    """Run `osls merge` on the summaries or models in `files`, write the file `merged`, and return its path."""

    template_fields: Sequence[str] = ("files", "merged", "env")
    _stages = ()

    def __init__(self, *, files: Any, merged: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.files = files
        self.merged = merged
        self._refuse_shared_output("files", "merged")

    def execute(self, context: Context) -> str:
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            merged = _absolute(arguments.path_text("merged", self.merged))
            self._run("merge", merged, [], [arguments.data_argument("files", self.files, scratch)])
        self._announce(context, merged, {"merged": merged})
        return merged


class ExplainOperator(_CommandOperator):
    """Run `osls explain`, write the Parquet file `rows`, and return a small digest of what it found.

    It also takes the command's options, the cluster's and `env`, as the other operators do.
    """

    template_fields: Sequence[str] = ("model", "target", "rows", "options", "env")
    _stages = (ExplainOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(self, *, model: Any, target: Any, rows: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.model = model
        self.target = target
        self.rows = rows
        self._refuse_shared_output("target", "rows")

    def execute(self, context: Context) -> dict[str, Any]:
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            rows = _absolute(arguments.path_text("rows", self.rows))
            paths = [arguments.path_text("model", self.model), arguments.data_argument("target", self.target, scratch)]
            whole = json.loads(self._run("explain", rows, ["--format=json", *self._flags()], paths))
        self._log_warnings(whole["warnings"])
        summary = explanation_digest(whole, rows)
        self._announce(context, rows, summary)
        return summary


class ValidateOperator(_CommandOperator):
    """Run `osls validate`, write the file `report`, and return its verdict.

    It also takes the options of the fit and of the estimate, the cluster's and `env`, as the other operators do.
    """

    template_fields: Sequence[str] = ("source", "label_column", "report", "options", "env")
    _stages = (FitOptions, ValidateOptions, ClusterOptions)

    @arguments.with_options(_stages)
    def __init__(self, *, source: Any, label: Any, report: Any, env: Any = None, **kwargs: Any) -> None:
        super().__init__(env=env, **kwargs)
        self.source = source
        self.report = report
        self.label_column = label
        self._refuse_shared_output("source", "report")

    def execute(self, context: Context) -> dict[str, Any]:
        with _no_retry_on_bad_input(), tempfile.TemporaryDirectory(prefix="osls-") as scratch:
            report = _absolute(arguments.path_text("report", self.report))
            flags = ["--format=json", f"--label={self.label_column}", *self._flags()]
            source = arguments.data_argument("source", self.source, scratch)
            whole = json.loads(self._run("validate", report, flags, [source]))
        self._log_warnings(whole["warnings"])
        summary = validation_digest(whole, report)
        self._announce(context, report, summary)
        return summary


class CompareOperator(_CommandOperator):
    """Run `osls compare` on the JSON file `result`, write the file `comparison`, and return a small digest of it.

    It also takes `env`, a dict of variables to add to the command's environment. Any argument can be a template.
    """

    template_fields: Sequence[str] = ("result", "between", "baseline", "comparison", "env")
    _stages = ()

    def __init__(
        self, *, result: Any, between: Any, baseline: Any, comparison: Any, env: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(env=env, **kwargs)
        self.result = result
        self.between = between
        self.baseline = baseline
        self.comparison = comparison
        self._refuse_shared_output("result", "comparison")

    def execute(self, context: Context) -> dict[str, Any]:
        with _no_retry_on_bad_input():
            comparison = _absolute(arguments.path_text("comparison", self.comparison))
            # An EstimateOperator's output is a digest, which names the file.
            result = self.result.get("result") if isinstance(self.result, Mapping) else self.result
            flags = ["--format=json", f"--between={self.between}", f"--baseline={self.baseline}"]
            whole = json.loads(self._run("compare", comparison, flags, [arguments.path_text("result", result)]))
        self._log_warnings(whole["warnings"])
        summary = comparison_digest(whole, comparison)
        self._announce(context, comparison, summary)
        return summary


@contextmanager
def _no_retry_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise AirflowFailException(f"Error: {error}") from None


def _local(location: str) -> Path | None:
    text = location.removeprefix("file://")
    return None if "://" in text else Path(os.path.abspath(os.path.expanduser(text)))


def _absolute(location: str) -> str:
    """The task that reads it may have another working folder."""
    return str(_local(location) or location)
