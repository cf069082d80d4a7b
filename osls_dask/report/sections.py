"""A report made of sentences and tables, which the terminal, the notebook and the page each draw in their own way."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.text import Text

from osls_dask.report.html import row, table, tag, warnings_html
from osls_dask.report.tables import new_table, plain, warning_views


class Section(NamedTuple):
    title: str
    text: str
    rows: Sequence[Sequence[object]] = ()  # the headings first


def sections_view(sections: Sequence[Section], report: Mapping[str, Any]) -> RenderableType:
    views: list[RenderableType] = []
    for title, text, rows in sections:
        views += [plain(title, "bold"), plain(text), Text()]
        if rows:
            grid = new_table(*map(str, rows[0]))
            for cells in rows[1:]:
                grid.add_row(*map(plain, cells))
            views += [grid, Text()]
    return Group(*views, *warning_views([report]))


def sections_html(sections: Sequence[Section], report: Mapping[str, Any], heading: str) -> list[Markup]:
    parts = []
    for title, text, rows in sections:
        parts += [tag(heading, title), tag("p", text)]
        parts += [table(rows[0], (row(*cells) for cells in rows[1:]))] if rows else []
    return [*parts, *warnings_html([report])]
