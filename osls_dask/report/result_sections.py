"""The sections that `audit` and `published` add to a result, for the terminal, the notebook and the report."""

from collections.abc import Mapping
from typing import Any

from osls_dask.errors import counted
from osls_dask.report import phrases
from osls_dask.report.phrases import Estimate, Part, Section, Table

GUARANTEES = {
    "delta_min": "Δ_min",
    "criterion": "Criterion",
    "bound_closed_set": "Closed-set bound",
    "bound_open_set_sampling_term": "Open-set bound",
    "bound_weighted": "Weighted bound",
    "ridge": "Ridge",
}


def further_sections(result: Mapping[str, Any]) -> list[Section]:
    """The sections that follow the shares. A plain estimate has none."""
    return _of_audit(result) or _of_published(result)


def _of_published(result: Mapping[str, Any]) -> list[Section]:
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


def _of_audit(result: Mapping[str, Any]) -> list[Section]:
    estimates = [estimate for estimate in result["estimates"] if estimate.get("audit")]
    if not estimates:
        return []
    by = [", ".join(result["settings"]["by"])] if result["settings"]["by"] else []

    def group(estimate: Estimate) -> list[str]:
        return [phrases.group_values(estimate["group"])] if by else []

    audits = [estimate["audit"] for estimate in estimates]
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
        [*group(estimate), part["label"], phrases.percent(part["share"], 1), phrases.interval(part, 1)]
        for estimate in estimates
        for part in estimate["audit"]["new_classes"]
    ]
    if new:
        table = Table([*by, "Label", "Share", phrases.interval_name(result)], new)
        sections.append(Section("New classes", "The model lacks these labels. They make up the unknown share.", table))
    return sections


def _with_interval(part: Part) -> str:
    return f"{phrases.percent(part['share'], 1)} ({phrases.interval(part, 1)})"
