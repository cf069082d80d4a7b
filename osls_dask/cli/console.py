"""Messages and progress bars, on standard error."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from osls_dask.report.tables import plain, warning_views

errors = Console(stderr=True)


def say(message: str, style: str = "") -> None:
    errors.print(plain(message, style), soft_wrap=True)


def warn(entry: Mapping[str, Any]) -> None:
    """Print the warnings of a model's description or of an estimate."""
    for view in warning_views(entry):
        errors.print(view, soft_wrap=True)


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        seconds = task.finished_time or task.elapsed
        rate = task.completed / seconds if seconds else 0
        return Text(f"{rate / 1e6:.1f} M rows/s" if rate >= 1e6 else f"{rate:,.0f} rows/s", "progress.data.speed")


@contextmanager
def progress_bar(stage: str, rows: int) -> Iterator[Callable[[int], None]]:
    left = (TimeRemainingColumn(compact=True), TextColumn("left"))
    columns = (TextColumn("{task.description:18}"), BarColumn(), TaskProgressColumn(), _RateColumn(), *left)
    with Progress(*columns, console=errors, refresh_per_second=4, redirect_stdout=False) as progress:
        task = progress.add_task(stage, total=rows)
        yield lambda done: progress.update(task, completed=done)
