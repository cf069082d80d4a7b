"""Results, reports and models as HTML: a fragment for a notebook, or one page that loads nothing and runs no script.

The markup is all in templates/, and Jinja2 escapes whatever is put into it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from osls_dask.report import contents, facts, phrases
from osls_dask.report.cluster_tables import clusters_line, groups_table
from osls_dask.report.colours import KNOWN_COLOUR, UNKNOWN_COLOUR
from osls_dask.report.origins import Origins
from osls_dask.report.phrases import Estimate, ResultJson, Section
from osls_dask.report.picture import Picture
from osls_dask.report.result_sections import Room, advice_sections, moves_section, result_sections
from osls_dask.report.verdict import focus_of, stands_out, verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A larger table would bloat a notebook's file.
NOTEBOOK_ROOM = Room(groups=100, classes=12)
PAGE_ROOM = Room(groups=2000, classes=60)


def render(template: str, **values: object) -> str:
    """One of the files in templates/, filled in."""
    return _environment().get_template(template).render(values)


def result_html(result: ResultJson) -> str:
    """Show a result in a notebook."""
    sections = result_sections(result, NOTEBOOK_ROOM)
    return render("sections.html", verdict=verdict(result), sections=sections, warned=result["estimates"])


def contents_html(description: Mapping[str, Any]) -> str:
    """Show the description of a model or a summary in a notebook."""
    taken = phrases.Table(["Column", "Taken as"], list(contents.columns_taken(description).items()))
    counts = contents.counts_table(description)
    return render(
        "contents.html",
        description=description,
        facts=contents.facts(description),
        taken=taken,
        counts=counts,
        most_rows=NOTEBOOK_ROOM.groups,
    )


def sections_html(sections: Sequence[Section], report: Mapping[str, Any]) -> str:
    """Show a validation or an explanation in a notebook."""
    return render("sections.html", verdict="", sections=sections, warned=[report])


def result_page(result: ResultJson, origins: Origins | None = None, pictures: Sequence[Picture | None] = ()) -> str:
    """The report of a result. Of its estimates' pictures, it shows that of the one in focus."""
    focus = focus_of(result)
    picture = pictures[result["estimates"].index(focus)] if pictures else None
    return render("result_page.html", **_of_result(result, origins), plane=_plane(picture, focus))


def explanation_page(
    report: Mapping[str, Any],
    sections: Sequence[Section],
    picture: Picture | None,
    result: ResultJson,
    origins: Origins | None,
) -> str:
    """The report of Explanation.to_dict(), with that of the result behind it."""
    from osls_dask.report.cluster_plots import plot_growth

    clusters = report["clusters"]
    has_groups = bool(clusters and "groups" in clusters[0])
    return render(
        "explanation_page.html",
        **_of_result(result, origins),
        report=report,
        sections=sections,
        finding=clusters_line(clusters),
        plane=_plane(picture, result["estimates"][0]),
        growth=_at_both_widths(partial(plot_growth, clusters)) if has_groups else None,
        by_group=Section("Each group's clusters", "", groups_table(clusters), is_folded=True) if has_groups else None,
    )


def validation_page(report: Mapping[str, Any], sections: Sequence[Section]) -> str:
    """The report of Validation.to_dict()."""
    from osls_dask.report.figures import data_url
    from osls_dask.report.plots import plot_validation

    return render(
        "validation_page.html",
        report=report,
        sections=sections,
        picture=data_url(plot_validation(report, managed=False)),
        settings=facts.settings_facts(report["settings"]),
    )


def comparison_page(report: Mapping[str, Any], sections: Sequence[Section]) -> str:
    """The report of Comparison.to_dict()."""
    settings = {name: report[name] for name in ("between", "baseline", "confidence")}
    return render("comparison_page.html", report=report, sections=sections, settings=facts.settings_facts(settings))


def _of_result(result: ResultJson, origins: Origins | None) -> dict[str, Any]:
    from osls_dask.report.plots import plot_result

    return {
        "verdict": verdict(result),
        "is_found": stands_out(result, focus_of(result)["unknown"]),
        "plot": _at_both_widths(partial(plot_result, result, False)),
        "advice": advice_sections(result),
        "shares": [*result_sections(result, PAGE_ROOM), *moves_section(result["estimates"])],
        "warnings": phrases.warning_lines(result["estimates"]),
        "settings": facts.opening_facts(result, origins) | facts.settings_facts(result["settings"]),
    }


def _plane(picture: Picture | None, estimate: Estimate) -> dict[str, str] | None:
    from osls_dask.report.cluster_plots import plot_plane

    if picture is None:
        return None
    labels = [part["label"] for part in estimate["classes"]]
    return {**_at_both_widths(partial(plot_plane, picture, labels)), "caption": picture.caption(estimate)}


def _at_both_widths(plot: Callable[[bool], "Figure"]) -> dict[str, str]:
    """Draw a figure for a desktop, and a narrow one for a phone."""
    from osls_dask.report.figures import data_url

    return {"wide": data_url(plot(False)), "narrow": data_url(plot(True))}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value if isinstance(value, Markup) else phrases.printable(value),
    )
    environment.globals.update(phrases=phrases, known_colour=KNOWN_COLOUR, unknown_colour=UNKNOWN_COLOUR)
    environment.globals.update(most_table_rows=PAGE_ROOM.groups + 1)
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent"] = phrases.percent
    return environment
