"""The sections of an explanation, made from its JSON and its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import counted
from osls_dask.report import phrases
from osls_dask.report.phrases import Section, Table

Cluster = Mapping[str, Any]  # one of an explanation's `clusters`
Finding = Mapping[str, Any]  # one of its `columns`, or of a cluster's

OUTLIERS = -1  # their number
SHOWN_ROWS = 5
EXAMPLES_EACH = 3
SHOWN_KEPT = 2  # columns
KEPT_CHARACTERS = 120
SHOWN_COLUMNS = 3  # of a cluster
DISTINCTIVE = 1.5  # a class's own rows lie at a distance of 1, so a column that is nearer than this says little
KIND_PHRASES = {
    "number": "{column}",
    "level": "{column} is {level!r}",
    "other-levels": "{column} is {level!r}, or another level that the source seldom had",
    "missing": "{column} is missing",
    "present": "{column} is not missing",
}


def cluster_name(number: int | None) -> str:
    """What a table or a plot calls it."""
    return "" if number is None else "Outliers" if number == OUTLIERS else f"Cluster {number}"


def clusters_line(clusters: Sequence[Cluster]) -> str:
    """Say how many there are."""
    count = sum(cluster["cluster"] != OUTLIERS for cluster in clusters)
    if not count:
        return "The unknown rows are scattered outliers, and form no cluster." if clusters else "No cluster was found."
    outliers = ", beside scattered outliers" if count < len(clusters) else ""
    return f"The unknown rows form {counted(count, 'cluster')}{outliers}."


def sections_of(report: Mapping[str, Any], rows: pa.Table) -> list[Section]:
    """Lay out Explanation.to_dict(), and a few of its rows."""
    clusters = report["clusters"]
    unknown = report["unknown"]
    text = (
        f"{phrases.share(unknown)} of {report['rows']:,} rows is unknown (95% interval "
        f"{phrases.interval(unknown)}). {clusters_line(clusters)}"
    )
    if not clusters:
        return [_rows_section(rows, clusters, f"{text} "), *_columns_section({"": report["columns"]})]
    sections = [Section("What the unknown is made of", text, _shares_table(clusters))]
    if "groups" in clusters[0]:
        sections.append(_groups_section(clusters))
    distinctive = {cluster_name(cluster["cluster"]): _most_distinctive(cluster["columns"]) for cluster in clusters}
    return [*sections, *_columns_section(distinctive), _rows_section(rows, clusters)]


def groups_table(clusters: Sequence[Cluster]) -> Table:
    """A row for each group, with its share of each cluster."""
    by_group = list(zip(*(cluster["groups"] for cluster in clusters), strict=True))
    rows = [[phrases.group_values(parts[0]["group"]), *(phrases.share(part) for part in parts)] for parts in by_group]
    return Table([", ".join(by_group[0][0]["group"]), *(cluster_name(one["cluster"]) for one in clusters)], rows)


def _shares_table(clusters: Sequence[Any]) -> Table:
    rows = [
        [
            cluster_name(one["cluster"]),
            *phrases.figures(one),
            ", ".join(f"{near['label']} ({near['part']:.0%})" for near in one["nearest_classes"]),
        ]
        for one in clusters
    ]
    return Table(["", "Share", "95% interval", "Nearest classes"], rows)


def _groups_section(clusters: Sequence[Cluster]) -> Section:
    def written(part: Any) -> str:
        return f"{phrases.share(part)} in {phrases.group_values(part['group'])}"

    rows = []
    for cluster in clusters:
        solved = [part for part in cluster["groups"] if part["share"] is not None]
        clear = [part for part in solved if part["low"] > 0]
        largest = max(solved, key=lambda part: part["share"])
        first = written(clear[0]) if clear else phrases.NO_FIGURE
        count = f"{len(clear):,} of {len(cluster['groups']):,}"
        rows.append([cluster_name(cluster["cluster"]), count, first, written(largest), written(solved[-1])])
    by = ", ".join(clusters[0]["groups"][0]["group"])
    text = f"The groups are in the order of {by}. A cluster is seen in a group if its interval there leaves out 0."
    return Section("Where each was seen", text, Table(["", "Groups", "First seen", "Largest", "Last group"], rows))


def _most_distinctive(columns: Sequence[Finding]) -> list[Finding]:
    return [*columns[:1], *(column for column in columns[1:SHOWN_COLUMNS] if column["distance"] >= DISTINCTIVE)]


def _columns_section(by_name: Mapping[str, Sequence[Finding]]) -> list[Section]:
    """There is none for embeddings, whose elements mean nothing to a reader."""
    text = "The distance from their nearest classes is in deviations within a class."
    heading = "Median of the rows"
    if any(column["kind"] != "number" for columns in by_name.values() for column in columns):
        text += " Of a number the median is given, and of a level or a missing value its part of the rows."
        heading = "Of the rows"
    rows = [_cells(name, column) for name, columns in by_name.items() for column in columns]
    table = Table(["Column", "Distance", heading, "Of their nearest classes"], rows)
    return [Section("The columns that set them apart", text, table)] if rows else []


def _cells(cluster: str, column: Finding) -> list[str]:
    name = KIND_PHRASES[column["kind"]].format(**column)
    style = ".4g" if column["kind"] == "number" else ".0%"
    figures = [f"{column['distance']:.1f}", format(column["in_rows"], style), format(column["in_classes"], style)]
    return [f"{cluster}: {name}" if cluster else name, *figures]


def _rows_section(rows: pa.Table, clusters: Sequence[Cluster], opening: str = "") -> Section:
    of_each = [
        rows.filter(pc.equal(rows["unknown_cluster"], one["cluster"])).slice(0, EXAMPLES_EACH) for one in clusters
    ]
    shown = pa.concat_tables(of_each) if clusters else rows.slice(0, SHOWN_ROWS)
    kept = rows.column_names[4:-1][:SHOWN_KEPT]
    cells = [
        [
            *([cluster_name(row["unknown_cluster"])] if clusters else []),
            *(_shortened(str(row[name])) for name in kept),
            row["nearest_class"],
            f"{row['score']:.2f}",
            row["file"] or "(table)",
            row["row"],
        ]
        for row in shown.to_pylist()
    ]
    headings = [*(["Part of"] if clusters else []), *kept, "Nearest class", "Score", "File", "Row"]
    return Section(
        "The rows that look most unknown",
        f"{opening}{len(rows):,} were chosen. These are the first{' of each cluster' if clusters else ''}. They are no "
        "random sample: to measure the shares by labels, use `osls sample` and `osls audit`.",
        Table(headings, cells),
    )


def _shortened(text: str) -> str:
    return text if len(text) <= KEPT_CHARACTERS else f"{text[: KEPT_CHARACTERS - 1]}…"
