"""Results and models for the terminal. Every cell is a Text, so that no label is ever read as markup."""

import io
import math
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text


def plain(value: object, style: str = "") -> Text:
    """The user's text, with control characters spelt out so that they cannot drive the terminal."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)), style)


def as_text(view: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(view)
    return buffer.getvalue().rstrip()


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def warning_views(entry: Mapping[str, Any]) -> list[Text]:
    return [plain(f"Warning ({warning['code']}): {warning['message']}", "yellow") for warning in entry["warnings"]]


def result_view(result: Mapping[str, Any], truth: Mapping[str, Any] | None = None) -> RenderableType:
    """`result` is Result.to_dict(); `truth` is a generated lake's truth.json."""
    settings, views = result["settings"], []
    for entry in result["estimates"]:
        missing = _missing(entry["diagnostics"]["missing_by_column"])
        dropped = f", {entry['rows_dropped']:,} dropped for missing values ({missing})" if missing else ""
        devices = entry["diagnostics"]["rows_by_device"]
        where = f" ({devices['gpu']:,} on GPUs, {devices['cpu']:,} on CPUs)" if devices["gpu"] else ""
        kind = "closed set" if settings["closed_set"] else "open set"
        heading = plain(f"{entry['rows']:,} rows{where}{dropped}; {settings['weighting']} weighting, {kind}")
        views.append(Group(heading, Text(), _shares_table(entry, settings["confidence"], truth), *warning_views(entry)))
    return Group(*views)


def _shares_table(entry: Mapping[str, Any], confidence: float, truth: Mapping[str, Any] | None) -> Table:
    table = _table("Class", "Share", f"{100 * confidence:g}% interval", *(["Truth"] if truth else []))
    parts = [*entry["classes"], entry["unknown"]]
    widest = max(part["high"] - part["low"] for part in parts)
    digits = min(max(2, -math.floor(math.log10(max(widest, 1e-9))) - 1), 5)  # enough to show an interval's width
    for part in parts:
        cells = [f"{part['share']:.{digits}%}", f"{part['low']:.{digits}%} to {part['high']:.{digits}%}"]
        if truth:
            actual = {row.get("label"): row["share"] for row in (*truth["classes"], truth["unknown"])}
            cells.append(f"{actual[part.get('label')]:.{digits}%}")
        if "label" in part:
            table.add_row(plain(part["label"]), *cells, end_section=part is parts[-2])
        else:
            table.add_row(Text("(unknown)"), *cells, style="bold")
    return table


def _missing(by_column: Mapping[str, int]) -> str:
    worst = sorted((name for name in by_column if by_column[name]), key=lambda name: -by_column[name])
    return ", ".join([*(f"{name!r} in {by_column[name]:,}" for name in worst[:5]), *["..."] * (len(worst) > 5)])


def model_view(description: Mapping[str, Any]) -> RenderableType:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold")
    facts.add_column(overflow="fold")
    inputs = description["inputs"]
    first = inputs[0].get("uri", "a table in memory")
    columns = [f"{c['name']} (a list of {c['length']})" if c["length"] else c["name"] for c in description["columns"]]
    settings = {name: value for name, value in description["settings"].items() if value is not None}
    for name, value in {
        "Model": f"format {description['format']}, feature map {description['fingerprint'][:12]}",
        "Label": description["label"],
        "Columns": ", ".join(columns),
        "Features": ", ".join(f"{block['width']:,} {block['kind']}" for block in description["blocks"]),
        "Settings": ", ".join(f"{name}={value}" for name, value in settings.items()),
        "Source": f"{first} and {len(inputs) - 1:,} more files" if len(inputs) > 1 else first,
        "Null labels": f"{description['rows_unlabelled']:,} rows",
        "Missing values": _missing({c["name"]: c["rows_missing"] for c in description["columns"]}) or "none",
        "On GPUs": f"{description['rows_on_gpu']:,} rows",
    }.items():
        facts.add_row(name, plain(value))
    classes = _table("Class", "Rows", "Sampled", "Set aside", "Dropped")
    for entry in description["classes"]:
        counts = (entry[name] for name in ("rows", "rows_sampled", "rows_set_aside", "rows_dropped"))
        classes.add_row(plain(entry["label"]), *(f"{count:,}" for count in counts))
    return Group(facts, Text(), classes, *warning_views(description))
