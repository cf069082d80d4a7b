"""Results, models and summaries as HTML, for a notebook or the report. `tag` escapes all text that it is given."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup, escape

from osls_dask.report import phrases
from osls_dask.report.phrases import percent, span

KNOWN_COLOUR, UNKNOWN_COLOUR = "#4878a8", "#d62728"
NOTEBOOK_ROWS, NOTEBOOK_CLASSES = 100, 12  # a larger table would bloat the notebook's file

# The colours of text and background are the host's, so that a dark theme works.
STYLE = Markup(f"""
.osls {{ font-variant-numeric: tabular-nums; line-height: 1.4 }}
.osls p {{ margin: .5em 0; max-width: 60em }}
.osls .scroll {{ max-height: 36em; overflow: auto; width: fit-content; max-width: 100% }}
.osls table {{ border-collapse: collapse; margin: .3em 0; table-layout: auto }}
.osls table tr :is(th, td) {{ padding: .25em .7em; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #8883 }}
.osls table tr :is(th, td):first-child, .osls table.facts tr td {{ text-align: left }}
.osls table tr td:first-child {{ max-width: 30em; overflow: hidden; text-overflow: ellipsis }}
.osls table.facts tr td {{ white-space: normal; overflow-wrap: anywhere; max-width: 55em }}
.osls table thead tr th {{ position: sticky; top: 0; z-index: 1; white-space: normal; vertical-align: bottom;
  background: var(--jp-layout-color0, Canvas) }}
.osls .unknown {{ color: {UNKNOWN_COLOUR}; font-weight: bold }}
.osls .bar {{ position: relative; width: 12em; height: .9em }}
.osls .bar > * {{ position: absolute; top: 0; height: 100%; background: {KNOWN_COLOUR} }}
.osls .unknown .bar > *, .osls .bar.unknown > * {{ background: {UNKNOWN_COLOUR} }}
.osls table .bar > .range {{ top: 40%; height: 20%; background: var(--jp-content-font-color1, CanvasText) }}
.osls .warning {{ border-left: 4px solid #e6a100; background: #e6a1001f; padding: .4em .8em; overflow-wrap: anywhere }}
.osls .note {{ opacity: .7 }}
""")


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`kind` stands for the attribute class."""
    written = (Markup(' {}="{}"').format("class" if key == "kind" else key, value) for key, value in attributes.items())
    inside = (child if isinstance(child, Markup) else escape(phrases.printable(child)) for child in children)
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(written), Markup().join(inside))


def fragment(*children: object) -> Markup:
    """The other classes keep MathJax from reading a label's $ signs."""
    return tag("div", tag("style", STYLE), *children, kind="osls tex2jax_ignore mathjax_ignore")


def table(headings: Iterable[object], rows: Iterable[Markup]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("div", tag("table", head, tag("tbody", *rows)), kind="scroll")


def row(*cells: object, kind: str = "") -> Markup:
    return tag("tr", *(tag("td", cell) for cell in cells), **({"kind": kind} if kind else {}))


def facts_table(facts: Mapping[str, object]) -> Markup:
    return tag("table", *(tag("tr", tag("th", name), tag("td", value)) for name, value in facts.items()), kind="facts")


def warnings_html(entries: Sequence[phrases.Entry]) -> list[Markup]:
    return [tag("p", line, kind="warning") for line in phrases.warning_lines(entries)]


def result_html(result: Mapping[str, Any]) -> str:
    shares = shares_html(result, NOTEBOOK_ROWS, NOTEBOOK_CLASSES, "to_frame()")
    changes = tag("p", phrases.changes_line(result["estimates"]))
    return str(fragment(tag("p", phrases.heading(result)), *shares, changes, *warnings_html(result["estimates"])))


def shares_html(result: Mapping[str, Any], most_groups: int, most_classes: int, whole: str) -> list[Markup]:
    """The limits are for a result with groups. `whole` names what has the rest."""
    entries, digits = result["estimates"], phrases.digits_for(result["estimates"])
    if not result["settings"]["by"]:
        return [_classes_table(result, digits)]
    labels, places = entries[0]["classes"], phrases.largest_classes(entries, most_classes)
    worst = sorted(range(len(entries)), key=lambda index: -(entries[index]["unknown"]["low"] or 0))[:most_groups]
    scale = max(entry["unknown"]["high"] or 0 for entry in entries)
    rows = [
        row(
            ", ".join(phrases.group_values(entry["group"])),
            f"{entry['rows']:,}",
            tag("span", percent(entry["unknown"]["share"], digits), kind="unknown"),
            span(entry["unknown"], digits),
            _bar(entry["unknown"], scale, "bar unknown"),
            *(percent(entry["classes"][place]["share"], digits) for place in places),
        )
        for entry in (entries[index] for index in sorted(worst))
    ]
    headings = [", ".join(result["settings"]["by"]), "Rows", phrases.UNKNOWN, phrases.interval_name(result), ""]
    shown = [f"the {len(rows):,} groups with the most unknown"] * (len(rows) < len(entries))
    shown += [f"the largest {len(places)} of {len(labels):,} classes"] * (len(places) < len(labels))
    notes = [tag("p", f"These are {' and '.join(shown)}; {whole} has them all.", kind="note")] * bool(shown)
    return [table([*headings, *(labels[place]["label"] for place in places)], rows), *notes]


def _classes_table(result: Mapping[str, Any], digits: int) -> Markup:
    *known, unknown = parts = phrases.parts_of(result["estimates"][0])
    scale = max(part["high"] for part in parts)

    def line(name: object, part: Mapping[str, Any], kind: str = "") -> Markup:
        return row(name, percent(part["share"], digits), span(part, digits), _bar(part, scale), kind=kind)

    rows = [line(phrases.UNKNOWN, unknown, "unknown"), *(line(part["label"], part) for part in known)]
    return table(["Class", "Share", phrases.interval_name(result), ""], rows)


def _bar(part: Mapping[str, Any], scale: float, kind: str = "bar") -> Markup:
    if part["share"] is None or not scale:
        return Markup()
    share, low, high = (part[name] / scale for name in ("share", "low", "high"))
    interval = tag("div", kind="range", style=f"left:{low:.1%};width:{high - low:.1%}")
    return tag("div", tag("div", style=f"width:{share:.1%}"), interval, kind=kind)


def contents_html(description: Mapping[str, Any]) -> str:
    """Of a model or a summary."""
    headings, *rows = phrases.file_rows(description)
    counts = table(headings, (row(*cells) for cells in rows[:NOTEBOOK_ROWS]))
    notes = [tag("p", f"The first {NOTEBOOK_ROWS} of {len(rows):,}.", kind="note")] * (len(rows) > NOTEBOOK_ROWS)
    return str(fragment(facts_table(phrases.file_facts(description)), counts, *notes, *warnings_html([description])))
