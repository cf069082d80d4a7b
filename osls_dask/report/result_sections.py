"""What is said of a result, as sections. The terminal, the notebook and the report each draw them in their own way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from osls_dask.errors import counted, listing
from osls_dask.options import SampleOptions
from osls_dask.report import phrases
from osls_dask.report.phrases import Estimate, Part, ResultJson, Section, Table
from osls_dask.report.verdict import focus_of, periods_of, stands_out

NAMED_SHIFTS = 4  # for each class that moved
NAMED_CLASSES = 3  # whose shares changed most
WIDE = 0.1  # an unknown share's interval that is wider than this calls for labels
COLUMN_FAULTS = ("odd-column", "unit-changed", "one-column")  # the warnings that say why known rows may look new
GUARANTEES = {
    "delta_min": "Δ_min",
    "criterion": "Criterion",
    "bound_closed_set": "Closed-set bound",
    "bound_open_set_sampling_term": "Open-set bound",
    "bound_weighted": "Weighted bound",
    "ridge": "Ridge",
}


class Room(NamedTuple):
    """How much of a table of groups is shown."""

    groups: int
    classes: int


def result_sections(result: ResultJson, room: Room, truth: Mapping[str, Any] | None = None) -> list[Section]:
    """Lay out the shares, any parents, and what has changed. `truth` is a generated lake's truth.json."""
    estimates = result["estimates"]
    by_low = sorted(range(len(estimates)), key=lambda index: (-(estimates[index]["unknown"]["low"] or 0), -index))
    shown = [estimates[index] for index in sorted(by_low[: room.groups])]
    shares = _of_groups(result, shown, room.classes) if result["settings"]["by"] else _of_classes(result, truth)
    parents = [Section("Parents", "", _parents_table(result, shown))] if "parents" in estimates[0] else []
    notes = [*phrases.hypothesis_lines(estimates), *phrases.level_lines(estimates)]
    changes = Section("What has changed", phrases.changes_line(estimates), notes=notes)
    return [shares, *parents, *(_of_audit(result) or _of_published(result) or [changes])]


def advice_sections(result: ResultJson) -> list[Section]:
    """Say what to do about the estimate in focus, and if it stands out, why. Only a report has room for this."""
    focus = focus_of(result)
    if focus["changes"] is None or result["settings"]["closed_set"]:
        return []
    sections = [Section("What to do", " ".join(_advice(result, focus)))]
    if stands_out(result, focus["unknown"]):
        verb = "stands out" if result["settings"].get("alert_unknown") is None else "alerted"
        sections.append(_reasons(result, focus, f"Why {phrases.group_name(focus['group']) or 'the target'} {verb}"))
    return sections


def moves_section(estimates: Sequence[Estimate]) -> list[Section]:
    """List how far each class moved, if any did."""
    rows = []
    for estimate in estimates:
        group = phrases.group_name(estimate["group"])
        for move in estimate["changes"]["moves"] if estimate["changes"] else []:
            shifts = ", ".join(f"{part['column']} {part['shift']:+.3g}" for part in move["columns"][:NAMED_SHIFTS])
            rows.append([f"{group}: {move['label']}" if group else move["label"], f"{move['distance']:.1f}", shifts])
    text = "A distance is in standard deviations within a class, and a shift is in its column's own unit."
    table = Table(["Class", "Distance", "Largest shifts"], rows)
    return [Section("How the classes moved", text, table, is_folded=True)] if rows else []


def _advice(result: ResultJson, focus: Estimate) -> Iterator[str]:
    unknown = focus["unknown"]
    codes = {warning["code"] for warning in focus["warnings"]}
    subject = phrases.group_name(focus["group"]) or "the target"
    rows = min(focus["rows"], SampleOptions.rows)
    label = f"have {rows} rows of {subject} labelled (with the commands osls sample and osls audit)"
    if audit := focus.get("audit"):
        new = [part["label"] for part in audit["new_classes"]]
        yield (
            f"The labels show {listing(new)} to be new. Add them to the model."
            if new
            else "The labels show nothing new."
        )
    elif stands_out(result, unknown):
        if focus in periods_of(result)[:-1]:
            yield "The latest period calls for no action. An earlier one did, unless it has been looked into."
        if codes & set(COLUMN_FAULTS):
            yield "First have the data checked, since a column that is named below can make known rows look new."
        yield f"Have someone look at the unknown rows of {subject}, which the command osls explain sorts into clusters."
        doubt = "Known classes that have drifted may account for part of it. " * ("drift-or-new" in codes)
        yield f"{doubt}To be sure of the share, {label}."
    elif (unknown["high"] or 0) - (unknown["low"] or 0) > WIDE:
        most = phrases.percent(unknown["high"], 0)
        yield f"Nothing calls for action, but up to {most} could be new and go unseen. If that matters, {label}."
    else:
        yield "Nothing calls for action."


def _reasons(result: ResultJson, focus: Estimate, title: str) -> Section:
    unknown = focus["unknown"]
    least = phrases.percent(unknown["low"], phrases.digits_for(unknown))
    sentences = [f"At least {least} of its {focus['rows']:,} rows are like none of the source's classes."]
    faults = [one["message"].partition(". ")[0] + "." for one in focus["warnings"] if one["code"] in COLUMN_FAULTS]
    ungrouped = focus.copy()
    ungrouped["group"] = {}
    sentences += [phrases.changes_line([ungrouped]), *(faults or phrases.level_lines([ungrouped]))]
    pairs = zip(focus["classes"], result["settings"]["model"]["source_shares"], strict=True)
    changed = sorted(pairs, key=lambda pair: -abs((pair[0]["share"] or 0) - pair[1]))[:NAMED_CLASSES]
    rows = [[phrases.UNKNOWN, "", *phrases.figures(unknown)]]
    rows += [[str(part["label"]), phrases.percent(before, 1), *phrases.figures(part)] for part, before in changed]
    return Section(
        title,
        " ".join(sentences),
        Table(["Largest changes", "Source", "Share", phrases.interval_name(result)], rows, [0]),
    )


def _of_classes(result: ResultJson, truth: Mapping[str, Any] | None) -> Section:
    (estimate,) = result["estimates"]
    parts = phrases.parts_of(estimate)
    rows = [[part.get("label", phrases.UNKNOWN), *phrases.figures(part)] for part in parts]
    if truth:
        true_shares = {part.get("label"): part["share"] for part in [*truth["classes"], truth["unknown"]]}
        beside = [phrases.percent(true_shares[part.get("label")], phrases.digits_for(part)) for part in parts]
    else:
        beside = [*(phrases.percent(one, 1) for one in result["settings"]["model"]["source_shares"]), ""]
    headings = ["Class", "Share", phrases.interval_name(result), "Truth" if truth else "Source"]
    marked = [len(parts) - 1] if stands_out(result, estimate["unknown"]) else []
    table = Table(headings, [[*row, cell] for row, cell in zip(rows, beside, strict=True)], marked, parts)
    return Section("Shares", f"{phrases.heading(result)}.", table)


def _of_groups(result: ResultJson, shown: Sequence[Estimate], most_classes: int) -> Section:
    estimates = result["estimates"]
    classes = phrases.largest_classes(estimates, most_classes)
    in_source = result["settings"]["model"]["source_shares"]
    headings = [*group_headings(result), *(str(estimates[0]["classes"][index]["label"]) for index in classes)]
    rows = [["(source)", "", "", "", *(phrases.percent(in_source[index], 1) for index in classes)]]
    rows += (
        [_all_groups_row(estimates, classes)] if any(one["unknown"]["share"] is not None for one in estimates) else []
    )
    first = len(rows)
    rows += [[*group_cells(one), *(phrases.share(one["classes"][index]) for index in classes)] for one in shown]
    limits = [f"the {len(shown):,} groups with the most unknown"] * (len(shown) < len(estimates))
    limits += [f"the largest {len(classes)} of {len(in_source):,} classes"] * (len(classes) < len(in_source))
    text = f"{phrases.heading(result)}."
    if limits:
        text += f" There is room for {' and '.join(limits)}. CSV and JSON have them all."
    marked = [row for row, one in enumerate(shown, first) if stands_out(result, one["unknown"])]
    return Section("Shares", text, Table(headings, rows, marked))


def _all_groups_row(estimates: Sequence[Estimate], classes: Sequence[int]) -> list[str]:
    """The groups' shares and the ends of their intervals, averaged by the groups' sizes."""
    solved = [one for one in estimates if one["unknown"]["share"] is not None]
    sizes = [one["diagnostics"].get("total_weight", one["rows"]) for one in solved]

    def mean_of(parts: Sequence[Part]) -> Part:
        figures = np.array([[part["share"], part["low"], part["high"]] for part in parts], float)
        share, low, high = np.average(figures, axis=0, weights=sizes).tolist()
        return {"share": share, "low": low, "high": high}

    shares = [phrases.share(mean_of([one["classes"][index] for one in solved])) for index in classes]
    rows = sum(one["rows"] for one in estimates)
    return ["(all)", f"{rows:,}", *phrases.figures(mean_of([one["unknown"] for one in solved])), *shares]


def group_headings(result: ResultJson) -> list[str]:
    """Name the columns that a table of groups has before those of the classes."""
    return [", ".join(result["settings"]["by"]), "Rows", phrases.UNKNOWN, phrases.interval_name(result)]


def group_cells(estimate: Estimate) -> list[str]:
    """Fill those columns for one group."""
    return [phrases.group_values(estimate["group"]), f"{estimate['rows']:,}", *phrases.figures(estimate["unknown"])]


def _parents_table(result: ResultJson, estimates: Sequence[Estimate]) -> Table:
    """Each parent above its classes; or with `by`, each parent in each of these groups."""
    settings = result["settings"]
    headings = ["Parent", "Share", phrases.interval_name(result)]
    rows: list[list[object]] = []
    if settings["by"]:
        for estimate in estimates:
            group = phrases.group_values(estimate["group"])
            rows += [[group, parent["label"], *phrases.figures(parent)] for parent in estimate["parents"]]
        return Table([", ".join(settings["by"]), *headings], rows)
    (estimate,) = estimates
    classes = {part["label"]: part for part in estimate["classes"]}
    for parent, members in zip(estimate["parents"], settings["roll_up"].values(), strict=True):
        rows.append([parent["label"], *phrases.figures(parent)])
        rows += [
            [f"└ {label}, of {parent['label']}", *phrases.figures(classes[label]["of_parent"])] for label in members
        ]
    return Table(headings, rows)


def _of_published(result: ResultJson) -> list[Section]:
    if not result["settings"].get("published"):
        return []
    by = ", ".join(result["settings"]["by"])
    rows = [
        [phrases.group_values(estimate["group"])] * bool(by)
        + [_figure(estimate["diagnostics"].get(key)) for key in GUARANTEES]
        for estimate in result["estimates"]
    ]
    text = (
        "The bounds on the error are without their constants, and that for the open set is its sampling term alone. "
        "The intervals allow for sampling, and for no bias from unknown rows or drift."
    )
    return [Section("The published estimator", text, Table([by] * bool(by) + [*GUARANTEES.values()], rows))]


def _figure(value: float | None) -> str:
    return phrases.NO_FIGURE if value is None else f"{value:.4g}"


def _of_audit(result: ResultJson) -> list[Section]:
    estimates = [estimate for estimate in result["estimates"] if estimate.get("audit")]
    if not estimates:
        return []
    by = [", ".join(result["settings"]["by"])] if result["settings"]["by"] else []

    def group(estimate: Estimate) -> list[str]:
        return [phrases.group_values(estimate["group"])] if by else []

    audits = [estimate["audit"] or {} for estimate in estimates]
    contradicted = sum(audit["contradicts_estimate"] for audit in audits)
    finding = "contradict" if contradicted else "agree with"
    where = f" in {counted(contradicted, 'group')}" if by and contradicted else ""
    text = (
        f"These shares rest on {counted(sum(audit['labelled_rows'] for audit in audits), 'labelled row')}, which "
        f"{finding} the estimate without labels{where}. About {sum(audit['rows_to_halve'] or 0 for audit in audits):,} "
        "more would halve the intervals."
    )
    headings = [*by, "Labels", "Accuracy of classify", "Unknown without labels", "Contradicted"]
    rows = [
        [
            *group(estimate),
            f"{audit['labelled_rows']:,}",
            _with_interval(audit["accuracy"]),
            _with_interval(audit["unknown_without_labels"]),
            "yes" if audit["contradicts_estimate"] else "no",
        ]
        for estimate, audit in zip(estimates, audits, strict=True)
    ]
    sections = [Section("Labels", text, Table(headings, rows))]
    new = [
        [*group(estimate), part["label"], *phrases.figures(part)]
        for estimate, audit in zip(estimates, audits, strict=True)
        for part in audit["new_classes"]
    ]
    if new:
        table = Table([*by, "Label", "Share", phrases.interval_name(result)], new)
        sections.append(Section("New classes", "The model lacks these labels. They make up the unknown share.", table))
    return sections


def _with_interval(part: Part) -> str:
    return f"{phrases.share(part)} ({phrases.interval(part)})"
