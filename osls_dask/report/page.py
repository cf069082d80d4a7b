"""The report: one page that loads nothing and runs no script."""

import base64
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from osls_dask.report import phrases
from osls_dask.report.html import facts_table, fragment, row, shares_html, table, tag, warnings_html
from osls_dask.report.sections import Section, sections_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_GROUPS, PAGE_CLASSES = 2000, 60
HEAD = Markup("""<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px system-ui, sans-serif; color: #222; background: #fff;
  max-width: 64em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: .2em }
h2 { font-size: 1.15em; margin: 1.6em 0 .4em }
img { max-width: 100% }
body .osls .scroll { max-height: 110em }
@media print { body .osls .scroll { max-height: none; overflow: visible } }
</style>""")


def page(title: str, *children: object) -> bytes:
    head, body = tag("head", HEAD, tag("title", title)), tag("body", fragment(tag("h1", title), *children))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n".encode()


def picture(figure: "Figure", description: str) -> Markup:
    """As an image, in which a browser runs and fetches nothing."""
    from osls_dask.report.figures import rendered

    source = "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()
    return Markup('<img alt="{}" src="{}">').format(description, source)


def settings_html(settings: Mapping[str, Any]) -> list[Markup]:
    def shown(value: object) -> object:
        if isinstance(value, Mapping):
            return phrases.settings_line(value)
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    return [tag("h2", "Settings"), facts_table({name: shown(v) for name, v in settings.items() if v not in (None, [])})]


def result_page(result: Mapping[str, Any]) -> bytes:
    from osls_dask.report.plots import plot_result

    warnings = warnings_html(result["estimates"]) or [tag("p", "None.")]
    return page(
        "What the target is made of",
        tag("p", _finding(result), " ", phrases.changes_line(result["estimates"])),
        tag("p", phrases.heading(result), kind="note"),
        picture(plot_result(result, managed=False), "The shares of the table below"),
        tag("h2", "Warnings"),
        *warnings,
        tag("h2", "Shares"),
        *shares_html(result, PAGE_GROUPS, PAGE_CLASSES, "a CSV or JSON result"),
        *_moves_html(result["estimates"]),
        *settings_html(result["settings"]),
    )


def validation_page(report: Mapping[str, Any], sections: Sequence[Section]) -> bytes:
    from osls_dask.report.plots import plot_validation

    return page(
        "How far the estimates can be trusted",
        picture(plot_validation(report, managed=False), "The figures of the tables below"),
        *sections_html(sections, report, "h2"),
        *settings_html(report["settings"]),
    )


def _moves_html(entries: Sequence[phrases.Entry]) -> list[Markup]:
    rows = [
        row(
            ": ".join(filter(None, [phrases.group_name(entry["group"]), str(move["label"])])),
            f"{move['distance']:.2f}",
            ", ".join(f"{part['column']} {part['shift']:+.3g}" for part in move["columns"][:4]),
        )
        for entry in entries
        for move in (entry["changes"]["moves"] if entry["changes"] else [])
    ]
    headings = ["Class", "Distance, in deviations within a class", "Largest shifts, in the columns' own units"]
    notes = [tag("p", f"The first {PAGE_GROUPS:,}; a JSON result has them all.", kind="note")] * (
        len(rows) > PAGE_GROUPS
    )
    return [tag("h2", "How the classes moved"), table(headings, rows[:PAGE_GROUPS]), *notes] if rows else []


def _finding(result: Mapping[str, Any]) -> Markup:
    if result["settings"]["closed_set"]:
        return tag("span", "Nothing is taken to be unknown.")
    worst = max(result["estimates"], key=lambda entry: (entry["unknown"]["low"] or 0, entry["unknown"]["share"] or 0))
    unknown, digits = worst["unknown"], phrases.digits_for([worst])
    where = f", in {phrases.group_name(worst['group'])}, the group with the most" if worst["group"] else ""
    share = tag("span", f"{phrases.percent(unknown['share'], digits)} is unknown", kind="unknown")
    return tag("span", share, f" ({phrases.interval_name(result)} {phrases.span(unknown, digits)}){where}.")
