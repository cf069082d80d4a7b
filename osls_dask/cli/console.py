"""Tables on standard output; messages, and progress as bars or as a log, on standard error."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from osls_dask.errors import InputError, counted
from osls_dask.execution.progress import Display
from osls_dask.notices import Notice
from osls_dask.report.phrases import ResultJson, rate
from osls_dask.report.terminal import plain, warning_views
from osls_dask.report.verdict import verdict

PIPE_WIDTH = 160
errors = Console(stderr=True)


def say(message: str, style: str = "") -> None:
    """One line on standard error."""
    errors.print(plain(message, style), soft_wrap=True)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@cache
def say_when_compiling() -> None:
    """Explain the pause of a first run."""
    logger = logging.getLogger("osls_dask.backends")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Saying())


def warn(*entries: Mapping[str, Any]) -> None:
    """Print the warnings of a file's description, or of a result's estimates."""
    for view in warning_views(entries):
        errors.print(view, soft_wrap=True)


def print_warnings(warnings: Iterable[Notice]) -> None:
    """Print warnings that belong to no estimate."""
    warn({"warnings": [warning.to_dict() for warning in warnings]})


def show(view: RenderableType) -> None:
    """Print on standard output. A file or a pipe has no edge to fold a table at."""
    console = Console()
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console = Console(width=PIPE_WIDTH)
    console.print(view)


def progress_display() -> Display:
    """Bars for a terminal, and else plain lines."""
    return ProgressBars() if sys.stderr.isatty() else log_stage


@contextmanager
def log_stage(title: str, size: int, unit: str) -> Iterator[None]:
    """A `Display` for a log: one line when the stage ends, in whatever way."""
    start = time.monotonic()

    def log(outcome: str) -> None:
        amount = counted(size, unit.removesuffix("s"))
        say(f"{title}: {amount}, {outcome} after {time.monotonic() - start:,.1f} s")

    try:
        yield
    except InputError:
        log("stopped")
        raise
    except Exception:
        log("failed")
        raise
    except BaseException:
        log("interrupted")
        raise
    log("done")


def log_outcome(result: ResultJson, seconds: float) -> None:
    """End a log with the gist of Result.to_dict(), since the result itself may have gone elsewhere."""
    if sys.stderr.isatty():
        return
    estimates = result["estimates"]
    rows = counted(sum(estimate["rows"] for estimate in estimates), "row")
    codes = dict.fromkeys(warning["code"] for estimate in estimates for warning in estimate["warnings"])
    warnings = f" Warnings: {', '.join(codes)}." if codes else ""
    say(f"Result: {rows}, done after {seconds:,.1f} s in all. {verdict(result)}{warnings}")


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        seconds = task.finished_time or task.elapsed
        return Text(rate(task.completed, seconds, task.fields["unit"]), "progress.data.speed")


class ProgressBars:
    """A `Display` for a terminal. Stages that overlap share one live display."""

    _progress: Progress | None = None

    @contextmanager
    def __call__(self, title: str, size: int, unit: str) -> Iterator[Callable[[int], None]]:
        with ExitStack() as stack:
            if self._progress is None:
                self._progress = stack.enter_context(_new_progress())
                stack.callback(setattr, self, "_progress", None)
            progress = self._progress
            task = progress.add_task(title, total=size, unit=unit)
            yield lambda done: progress.update(task, completed=done)


def _new_progress() -> Progress:
    return Progress(
        TextColumn("{task.description:18}"),
        BarColumn(),
        TaskProgressColumn(),
        _RateColumn(),
        TimeRemainingColumn(compact=True),
        TextColumn("left"),
        console=errors,
        refresh_per_second=4,
        redirect_stdout=False,
    )
