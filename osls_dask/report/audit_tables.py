"""The sections that an audit adds to a result, which the terminal, the notebook and the report each draw."""

from collections.abc import Mapping
from typing import Any

from osls_dask.errors import counted
from osls_dask.report import phrases
from osls_dask.report.phrases import Estimate, Part, Section, Table


def audit_sections(result: Mapping[str, Any]) -> list[Section]:
    """Say what the labels showed. A result without an audit has no such section."""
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
