"""Results and models for the terminal. Every cell is a Text, so that no label is ever read as markup."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from osls_dask.report import phrases
from osls_dask.report.phrases import Entry, percent, span

LABEL_WIDTH = 16  # of a class's column, beyond which its name is folded
GAP = 3  # between columns


def plain(value: object, style: str = "") -> Text:
    """The user's text, in which nothing can drive the terminal."""
    return Text(phrases.printable(value), style)


def as_text(view: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=120, color_system=None, force_jupyter=False).print(view)
    return buffer.getvalue().rstrip()


def new_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(plain(first), overflow="fold")
    for heading in others:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    return table


def warning_views(entries: Sequence[Entry]) -> list[Text]:
    return [plain(line, "yellow") for line in phrases.warning_lines(entries)]


def result_view(result: Mapping[str, Any], truth: Mapping[str, Any] | None = None) -> RenderableType:
    """`result` is Result.to_dict(); `truth` is a generated lake's truth.json."""
    table = _GroupsTable(result) if result["settings"]["by"] else _shares_table(result, truth)
    changes = plain(phrases.changes_line(result["estimates"]))
    return Group(plain(phrases.heading(result)), Text(), table, Text(), changes, *warning_views(result["estimates"]))


def _shares_table(result: Mapping[str, Any], truth: Mapping[str, Any] | None) -> Table:
    table = new_table("Class", "Share", phrases.interval_name(result), *(["Truth"] if truth else []))
    parts, digits = phrases.parts_of(result["estimates"][0]), phrases.digits_for(result["estimates"])
    for part in parts:
        cells = [percent(part["share"], digits), span(part, digits)]
        if truth:
            actual = {row.get("label"): row["share"] for row in phrases.parts_of(truth)}
            cells.append(percent(actual[part.get("label")], digits))
        if "label" in part:
            table.add_row(plain(part["label"]), *cells, end_section=part is parts[-2])
        else:
            table.add_row(Text(phrases.UNKNOWN), *cells, style="bold")
    return table


class _GroupsTable:
    """A row for each group, with as many of the largest classes as the terminal has room for."""

    def __init__(self, result: Mapping[str, Any]) -> None:
        self.result = result

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        entries, digits = self.result["estimates"], phrases.digits_for(self.result["estimates"])
        headings = [
            ", ".join(self.result["settings"]["by"]),
            "Rows",
            phrases.UNKNOWN,
            phrases.interval_name(self.result),
        ]
        rows = [
            [
                ", ".join(phrases.group_values(e["group"])),
                f"{e['rows']:,}",
                percent(e["unknown"]["share"], digits),
                span(e["unknown"], digits),
            ]
            for e in entries
        ]
        labels = [phrases.printable(part["label"]) for part in entries[0]["classes"]]
        widths = [min(max(cell_len(label), digits + 5), LABEL_WIDTH) for label in labels]
        room = options.max_width - sum(max(map(cell_len, column)) + GAP for column in zip(headings, *rows, strict=True))
        shown = phrases.largest_classes(entries, max(0, (room + GAP) // (max(widths) + GAP)))
        table = new_table(*headings)
        table.columns[2].style = "bold"
        for place in shown:
            table.add_column(Text(labels[place]), justify="right", overflow="fold", max_width=widths[place])
        for entry, row in zip(entries, rows, strict=True):
            table.add_row(*map(plain, row), *(percent(entry["classes"][place]["share"], digits) for place in shown))
        yield table
        if len(shown) < len(labels):
            yield Text(
                f"There is room for the largest {len(shown)} of {len(labels):,} classes. CSV and JSON have them all."
            )


def file_view(description: Mapping[str, Any]) -> RenderableType:
    """Of a model or a summary."""
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold")
    facts.add_column(overflow="fold")
    for name, value in phrases.file_facts(description).items():
        facts.add_row(name, plain(value))
    headings, *rows = phrases.file_rows(description)
    counts = new_table(*headings)
    for row in rows:
        counts.add_row(*map(plain, row))
    return Group(facts, Text(), counts, *warning_views([description]))
