"""Results, reports and models for the terminal. Every cell is a Text, so that no label is ever read as markup."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from osls_dask.report import contents, phrases
from osls_dask.report.phrases import ResultJson, Section
from osls_dask.report.result_sections import Room, group_cells, group_headings, result_sections
from osls_dask.report.verdict import verdict

LABEL_WIDTH = 20  # of a class's column, beyond which its name is folded
NAME_WIDTH = 32  # likewise, of the names of a model's columns
GAP = 3  # between columns
FIGURE_WIDTH = len("100.00%")


def plain(value: object, style: str = "") -> Text:
    """The user's text, in which nothing can drive the terminal."""
    return Text(phrases.printable(value), style)


def as_text(view: RenderableType) -> str:
    """Draw a view with no colours, as for a repr."""
    buffer = io.StringIO()
    Console(file=buffer, width=120, color_system=None, force_jupyter=False).print(view)
    return buffer.getvalue().rstrip()


def warning_views(estimates: Sequence[Mapping[str, Any]]) -> list[Text]:
    """Lay out the warnings of a result's estimates, or of anything else that has `warnings`."""
    return [plain(line, "yellow") for line in phrases.warning_lines(estimates)]


def result_view(result: ResultJson, truth: Mapping[str, Any] | None = None) -> RenderableType:
    """Lay out a result. `truth` is a generated lake's truth.json."""
    return _ResultView(result, truth)


def sections_view(sections: Sequence[Section], *reports: Mapping[str, Any]) -> RenderableType:
    """Draw some sections, and then the warnings of the reports or the estimates that they are about."""
    views: list[RenderableType] = []
    for title, text, table, notes, _ in sections:
        views += [plain(title, "bold"), *map(plain, filter(None, [text, *notes])), Text()]
        views += [_filled_table(table), Text()] if table else []
    return Group(*views, *warning_views(reports))


def file_view(description: Mapping[str, Any]) -> RenderableType:
    """Lay out the description of a model or a summary."""
    views = [_grid(contents.facts(description)), Text()]
    taken = contents.columns_taken(description)
    if taken:
        views += [_grid(taken), Text()]
    return Group(*views, _filled_table(contents.counts_table(description)), *warning_views([description]))


def _grid(by_name: Mapping[str, str]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", overflow="fold", max_width=NAME_WIDTH)
    grid.add_column(overflow="fold")
    for name, value in by_name.items():
        grid.add_row(plain(name), plain(value))
    return grid


def _filled_table(cells: phrases.Table) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(plain(cells.headings[0]), overflow="fold")
    for index, heading in enumerate(cells.headings[1:], 1):
        widest = max((cell_len(phrases.printable(row[index])) for row in cells.rows), default=0)
        # A long heading is folded over short figures, and a long text within its column.
        is_long = max(widest, cell_len(heading)) > LABEL_WIDTH
        most = None if " " in heading else max(widest, LABEL_WIDTH)
        table.add_column(plain(heading), justify="right", overflow="fold", no_wrap=not is_long, max_width=most)
    for index, row in enumerate(cells.rows):
        table.add_row(*map(plain, row), style="bold" if index in cells.marked else "")
    return table


class _ResultView:
    """The verdict and the sections. A table of groups gets as many classes as the terminal has room for."""

    def __init__(self, result: ResultJson, truth: Mapping[str, Any] | None) -> None:
        self._result = result
        self._truth = truth

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        estimates = self._result["estimates"]
        leading = [
            group_headings(self._result),
            ["(source)", f"{sum(one['rows'] for one in estimates):,}", "", ""],
            *map(group_cells, estimates),
        ]
        taken = sum(max(map(cell_len, column)) + GAP for column in zip(*leading, strict=True))
        widths = [min(cell_len(phrases.printable(part["label"])), LABEL_WIDTH) for part in estimates[0]["classes"]]
        n_classes = max(0, (options.max_width - taken + GAP) // (max(*widths, FIGURE_WIDTH) + GAP))
        sections = result_sections(self._result, Room(len(estimates), n_classes), self._truth)
        yield Group(plain(verdict(self._result), "bold"), Text(), sections_view(sections, *estimates))
