"""Results, reports and models as HTML: a fragment for a notebook, or one page that loads nothing and runs no script.

The markup is all in templates/, and Jinja2 escapes whatever is put into it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from markupsafe import Markup

from osls_dask.report import alerts, contents, facts, phrases, verdict
from osls_dask.report.cluster_tables import clusters_line, groups_table
from osls_dask.report.colours import KNOWN_COLOUR, SOURCE_COLOUR, UNKNOWN_COLOUR
from osls_dask.report.origins import Origins
from osls_dask.report.parent_tables import parents_table
from osls_dask.report.phrases import Estimate, Section
from osls_dask.report.picture import Picture
from osls_dask.report.result_sections import further_sections

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The rows and the classes of a table. A larger one would bloat a notebook's file.
NOTEBOOK_ROWS = 100
NOTEBOOK_CLASSES = 12
PAGE_ROWS = 2000
PAGE_CLASSES = 60
CLASS_COLUMNS = 6  # in one table of groups, which then fits on a page
NAMED_SHIFTS = 4  # for each class that moved


def render(template: str, **values: object) -> str:
    """One of the files in templates/, filled in."""
    return _environment().get_template(template).render(values)


def result_html(result: Mapping[str, Any]) -> str:
    """Show Result.to_dict() in a notebook."""
    return render("result.html", result=result, shown=_groups_shown(result, NOTEBOOK_ROWS, NOTEBOOK_CLASSES))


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
        most_rows=NOTEBOOK_ROWS,
    )


def sections_html(sections: Sequence[Section], report: Mapping[str, Any]) -> str:
    """Show a validation or an explanation in a notebook."""
    return render("sections.html", sections=sections, report=report)


def result_page(
    result: Mapping[str, Any], origins: Origins | None = None, pictures: Sequence[Picture | None] = ()
) -> str:
    """The report of Result.to_dict(). Of its estimates' pictures, it shows that of the one with the most unknown."""
    estimates = result["estimates"]
    worst = verdict.most_unknown(estimates)
    picture = pictures[estimates.index(worst)] if pictures else None
    return render("result_page.html", **_of_result(result, origins), plane=_plane(picture, worst))


def explanation_page(
    report: Mapping[str, Any],
    sections: Sequence[Section],
    picture: Picture | None,
    result: Mapping[str, Any],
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
        by_group=groups_table(clusters) if has_groups else None,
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


def _of_result(result: Mapping[str, Any], origins: Origins | None) -> dict[str, Any]:
    from osls_dask.report.plots import plot_result

    return {
        "result": result,
        "opening": facts.opening_facts(result, origins),
        "plot": _at_both_widths(partial(plot_result, result, False)),
        "shown": _groups_shown(result, PAGE_ROWS, PAGE_CLASSES),
        "moves": _moves_table(result["estimates"]),
        "most_rows": PAGE_ROWS,
        "settings": facts.settings_facts(result["settings"]),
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
    environment.globals.update(phrases=phrases, alerts=alerts, verdict=verdict, further_sections=further_sections)
    environment.globals.update(known_colour=KNOWN_COLOUR, unknown_colour=UNKNOWN_COLOUR, source_colour=SOURCE_COLOUR)
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent"] = phrases.percent
    return environment


def _groups_shown(result: Mapping[str, Any], most_groups: int, most_classes: int) -> dict[str, Any]:
    """The groups with the most unknown, in their own order, and the largest classes' labels by their indices."""
    estimates = result["estimates"]
    by_unknown = sorted(range(len(estimates)), key=lambda index: -(estimates[index]["unknown"]["low"] or 0))
    groups = [estimates[index] for index in sorted(by_unknown[:most_groups])]
    classes = phrases.largest_classes(estimates, most_classes)
    n_classes = len(estimates[0]["classes"])
    labels = [(index, estimates[0]["classes"][index]["label"]) for index in classes]
    solved = [estimate for estimate in estimates if estimate["unknown"]["share"] is not None]
    limits = []
    if len(groups) < len(estimates):
        limits.append(f"the {len(groups):,} groups with the most unknown")
    if len(classes) < n_classes:
        limits.append(f"the largest {len(classes)} of {n_classes:,} classes")
    return {
        "groups": groups,
        "blocks": [dict(labels[start : start + CLASS_COLUMNS]) for start in range(0, len(labels), CLASS_COLUMNS)],
        "is_pooled": len(solved) != 1,
        "mix": _whole_mix(solved[0]) if len(solved) == 1 else _overall_mix(solved, classes),
        "limits": limits,
        "parents": parents_table(result, groups) if "parents" in estimates[0] else None,
        "most_rows": most_groups,
        "largest_unknown": max(estimate["unknown"]["high"] or 0 for estimate in estimates),
    }


def _whole_mix(estimate: Estimate) -> dict[int, phrases.Part]:
    """Each class by its index, and the unknown as -1."""
    return {-1: estimate["unknown"], **dict(enumerate(estimate["classes"]))}


def _overall_mix(solved: Sequence[Estimate], classes: Sequence[int]) -> dict[int, dict[str, float]]:
    """For these classes and the unknown, which is -1: the share of all the groups' rows, the least and the most."""
    if not solved:
        return {}
    sizes = [estimate["diagnostics"].get("total_weight", estimate["rows"]) for estimate in solved]
    shares = np.array([[part["share"] for part in phrases.parts_of(estimate)] for estimate in solved])
    overall = np.average(shares, axis=0, weights=sizes)
    return {
        index: {"share": overall[index], "low": shares[:, index].min(), "high": shares[:, index].max()}
        for index in (-1, *classes)
    }


def _moves_table(estimates: Sequence[Estimate]) -> phrases.Table:
    rows = []
    for estimate in estimates:
        group = phrases.group_name(estimate["group"])
        for move in estimate["changes"]["moves"] if estimate["changes"] else []:
            name = f"{group}: {move['label']}" if group else move["label"]
            shifts = ", ".join(f"{part['column']} {part['shift']:+.3g}" for part in move["columns"][:NAMED_SHIFTS])
            rows.append([name, f"{move['distance']:.2f}", shifts])
    headings = ["Class", "Distance", "Largest shifts"]
    return phrases.Table(headings, rows)
