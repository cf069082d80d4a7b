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
from osls_dask.report.parent_tables import parents_table
from osls_dask.report.phrases import Estimate, Section, interval, percent
from osls_dask.report.result_sections import further_sections

LABEL_WIDTH = 16  # of a class's column, beyond which its name is folded
NAME_WIDTH = 32  # likewise, of the names of a model's columns
GAP = 3  # between columns
UNKNOWN_COLUMN = 2  # of a table of groups


def plain(value: object, style: str = "") -> Text:
    """The user's text, in which nothing can drive the terminal."""
    return Text(phrases.printable(value), style)


def as_text(view: RenderableType) -> str:
    """Draw a view with no colours, as for a repr."""
    buffer = io.StringIO()
    Console(file=buffer, width=120, color_system=None, force_jupyter=False).print(view)
    return buffer.getvalue().rstrip()


def warning_views(estimates: Sequence[Estimate]) -> list[Text]:
    """Lay out the warnings of a result's estimates, or of anything else that has `warnings`."""
    return [plain(line, "yellow") for line in phrases.warning_lines(estimates)]


def result_view(result: Mapping[str, Any], truth: Mapping[str, Any] | None = None) -> RenderableType:
    """Lay out Result.to_dict(). `truth` is a generated lake's truth.json."""
    table = _GroupsTable(result) if result["settings"]["by"] else _shares_table(result, truth)
    estimates = result["estimates"]
    parents: list[RenderableType] = (
        [_filled_table(parents_table(result, estimates)), Text()] if "parents" in estimates[0] else []
    )
    if sections := further_sections(result):
        return Group(
            plain(phrases.heading(result)), Text(), table, Text(), *parents, sections_view(sections, *estimates)
        )
    changes = map(plain, [phrases.changes_line(estimates), *phrases.level_lines(estimates)])
    return Group(plain(phrases.heading(result)), Text(), table, Text(), *parents, *changes, *warning_views(estimates))


def sections_view(sections: Sequence[Section], *reports: Mapping[str, Any]) -> RenderableType:
    """Some sections, and then the warnings of the reports or the estimates that they are about."""
    views: list[RenderableType] = []
    for title, text, table in sections:
        views += [plain(title, "bold"), plain(text), Text(), _filled_table(table), Text()]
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


def _empty_table(first_heading: str, *other_headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(plain(first_heading), overflow="fold")
    for heading in other_headings:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    return table


def _filled_table(cells: phrases.Table) -> Table:
    table = _empty_table(*cells.headings)
    for row in cells.rows:
        table.add_row(*map(plain, row))
    return table


def _shares_table(result: Mapping[str, Any], truth: Mapping[str, Any] | None) -> Table:
    (estimate,) = result["estimates"]
    digits = phrases.digits_for([estimate])
    headings = ["Class", "Share", phrases.interval_name(result)]
    true_shares = {}  # the unknown's label is None
    if truth:
        headings.append("Truth")
        true_shares = {part.get("label"): part["share"] for part in phrases.parts_of(truth)}

    def figures(part: phrases.Part) -> list[str]:
        cells = [percent(part["share"], digits), interval(part, digits)]
        return [*cells, percent(true_shares[part.get("label")], digits)] if truth else cells

    table = _empty_table(*headings)
    for part in estimate["classes"]:
        table.add_row(plain(part["label"]), *figures(part))
    table.add_section()
    table.add_row(Text(phrases.UNKNOWN), *figures(estimate["unknown"]), style="bold")
    return table


class _GroupsTable:
    """A row for each group, with as many of the largest classes as the terminal has room for."""

    def __init__(self, result: Mapping[str, Any]) -> None:
        self._result = result

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        estimates = self._result["estimates"]
        digits = phrases.digits_for(estimates)
        by = ", ".join(self._result["settings"]["by"])
        headings = [by, "Rows", phrases.UNKNOWN, phrases.interval_name(self._result)]
        rows = [_leading_cells(estimate, digits) for estimate in estimates]

        labels = [phrases.printable(part["label"]) for part in estimates[0]["classes"]]
        figure_width = len(percent(1, digits))
        widths = [min(max(cell_len(label), figure_width), LABEL_WIDTH) for label in labels]
        shown = phrases.largest_classes(estimates, _columns_that_fit([headings, *rows], max(widths), options.max_width))

        table = _empty_table(*headings)
        table.columns[UNKNOWN_COLUMN].style = "bold"
        for index in shown:
            table.add_column(Text(labels[index]), justify="right", overflow="fold", max_width=widths[index])
        for estimate, row in zip(estimates, rows, strict=True):
            shares = [percent(estimate["classes"][index]["share"], digits) for index in shown]
            table.add_row(*map(plain, row), *shares)
        yield table
        if len(shown) < len(labels):
            yield Text(
                f"There is room for the largest {len(shown)} of {len(labels):,} classes. CSV and JSON have them all."
            )


def _columns_that_fit(rows: Sequence[Sequence[str]], column_width: int, total_width: int) -> int:
    """Count the further columns of this width that there is room for beside these rows."""
    taken = sum(max(map(cell_len, column)) + GAP for column in zip(*rows, strict=True))
    return max(0, (total_width - taken + GAP) // (column_width + GAP))


def _leading_cells(estimate: Estimate, digits: int) -> list[str]:
    unknown = estimate["unknown"]
    group = phrases.group_values(estimate["group"])
    return [group, f"{estimate['rows']:,}", percent(unknown["share"], digits), interval(unknown, digits)]
