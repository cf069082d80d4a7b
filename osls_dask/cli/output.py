"""What a command does with what it has made: print it, write it, and raise an alert."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import typer

from osls_dask.errors import InputError

if TYPE_CHECKING:
    from osls_dask.model import Model
    from osls_dask.report.comparison import Comparison
    from osls_dask.report.explanation import Explanation
    from osls_dask.report.result import Result
    from osls_dask.report.validation import Validation
    from osls_dask.summary import Summary

ALERT = 3  # the exit code


class ResultFormat(StrEnum):
    """How a result is printed."""

    table = "table"
    json = "json"
    csv = "csv"


class ReportFormat(StrEnum):
    """How a validation, an explanation or a file's contents are printed."""

    table = "table"
    json = "json"


class Delivery:
    """Where a result goes. Making one checks the arguments, so it is made before the job is run."""

    def __init__(
        self, style: ResultFormat, outputs: Sequence[str], alert: float | None = None, closed_set: bool = False
    ) -> None:
        from osls_dask.report.files import RESULT_FORMATS, file_writer

        if alert is not None and not 0 <= alert < 1:
            raise InputError(f"--alert-unknown takes a share from 0 to below 1, such as 0.05 for 5%, not {alert:g}.")
        if alert is not None and closed_set:
            raise InputError(
                "--closed-set assumes that nothing is unknown, so --alert-unknown would never fire. Drop one."
            )
        self._style = style
        self._alert = alert
        self._write = file_writer(outputs, RESULT_FORMATS)
        self._start = time.monotonic()

    def deliver(self, result: "Result", truth: Mapping[str, Any] | None = None) -> None:
        """Write it, print it, and then end the command if it calls for an alert."""
        from osls_dask.cli.console import log_outcome, say, show, warn
        from osls_dask.report.files import as_json
        from osls_dask.report.terminal import result_view
        from osls_dask.report.verdict import alert_message, alerting

        result = result._with_alert(self._alert)
        whole = result._json()
        self._write(result)
        if self._style == ResultFormat.table:
            show(result_view(whole, truth))
        elif self._style == ResultFormat.json:
            _print_bytes(as_json(result))
        else:
            _print_csv(result)
            warn(*whole["estimates"])  # CSV has only their codes
        if self._alert is not None and (above := alerting(whole, self._alert)):
            say(alert_message(above, self._alert), "bold red")
            raise typer.Exit(ALERT)
        log_outcome(whole, time.monotonic() - self._start)


def check_writable(outputs: Sequence[str]) -> None:
    """Refuse the path of a model or a summary before the job, and not after it."""
    from osls_dask.lake.storage.location import Location

    for output in outputs:
        Location.parse(output).check_writable()


def save(made: "Model | Summary", outputs: Sequence[str]) -> None:
    """Write it, and say so with its warnings."""
    from osls_dask.cli.console import say, warn
    from osls_dask.lake.storage.location import Location

    for output in outputs:
        with Location.parse(output).making_folders():
            made.save(output)
    warn(made._describe())
    say(f"Wrote {', '.join(outputs)}: {repr(made).strip('<>')}")


def print_report(report: "Validation | Explanation | Comparison", style: ReportFormat) -> None:
    """Print a validation, an explanation or a comparison on standard output."""
    from osls_dask.cli.console import show
    from osls_dask.report.terminal import sections_view

    if style == ReportFormat.json:
        print(json.dumps(report.to_dict(), indent=2))
    else:
        show(sections_view(report._sections(), report.to_dict()))


def print_comparison(comparison: "Comparison", style: ResultFormat) -> None:
    """Print a comparison on standard output. CSV has no place for its warnings, which go to standard error."""
    from osls_dask.cli.console import warn

    if style == ResultFormat.csv:
        _print_csv(comparison)
        warn(comparison.to_dict())
    else:
        print_report(comparison, ReportFormat(style))


def print_contents(made: "Model | Summary", style: ReportFormat) -> None:
    """Print what a model or a summary holds on standard output."""
    from osls_dask.cli.console import show
    from osls_dask.report.terminal import file_view

    if style == ReportFormat.json:
        print(json.dumps(made._describe(), indent=2))
    else:
        show(file_view(made._describe()))


def _print_csv(table: "Result | Comparison") -> None:
    from osls_dask.report.files import as_csv, as_csv_for_terminal

    _print_bytes(as_csv_for_terminal(table) if sys.stdout.isatty() else as_csv(table))


def _print_bytes(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()
