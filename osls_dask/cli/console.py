"""Tables on standard output; messages and progress bars on standard error."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from osls_dask.report.phrases import rate
from osls_dask.report.tables import plain, warning_views

PIPE_WIDTH = 160
errors = Console(stderr=True)


def say(message: str, style: str = "") -> None:
    errors.print(plain(message, style), soft_wrap=True)


def warn(*entries: Mapping[str, Any]) -> None:
    """Print the warnings of a file's description, or of a result's estimates."""
    for view in warning_views(entries):
        errors.print(view, soft_wrap=True)


def show(view: RenderableType) -> None:
    """On standard output. A file or a pipe has no edge to fold a table at."""
    console = Console()
    (console if console.is_terminal or "COLUMNS" in os.environ else Console(width=PIPE_WIDTH)).print(view)


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(
            rate(task.completed, task.finished_time or task.elapsed, task.fields["unit"]), "progress.data.speed"
        )


class ProgressBars:
    """Stages that overlap share one live display."""

    _progress: Progress | None = None

    @contextmanager
    def __call__(self, stage: str, size: int, unit: str) -> Iterator[Callable[[int], None]]:
        with ExitStack() as stack:
            if self._progress is None:
                left = (TimeRemainingColumn(compact=True), TextColumn("left"))
                columns = (TextColumn("{task.description:18}"), BarColumn(), TaskProgressColumn(), _RateColumn(), *left)
                bars = Progress(*columns, console=errors, refresh_per_second=4, redirect_stdout=False)
                self._progress = stack.enter_context(bars)
                stack.callback(setattr, self, "_progress", None)
            progress = self._progress
            task = progress.add_task(stage, total=size, unit=unit)
            yield lambda done: progress.update(task, completed=done)
