"""What labels make of one estimate: its corrected figures, its `audit`, and the sections that show that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from osls_dask import notices
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.audit import LabelledSample
from osls_dask.options import EstimateOptions
from osls_dask.report.entries import Entry
from osls_dask.report.parents import RolledUp, part_of

# The warnings that still hold once labels give the shares. The others are about the estimate without labels.
KEPT_WARNINGS = ("many-rows-dropped", "checkpoint-stale", "gpu-failed")


def audited_entry(
    entry: Entry,
    sample: LabelledSample,
    labels: np.ndarray,
    mean_confidence: float,
    classes: Sequence[Label],
    options: EstimateOptions,
) -> Entry:
    """Correct an entry by its group's (n,) labels. `mean_confidence` is the group's mean of the largest probability."""
    numbers = {label: number for number, label in enumerate(classes)}
    truths = np.array([numbers.get(label, len(classes)) for label in labels], int)[:, None] == np.arange(
        len(classes) + 1
    )
    truths &= ~sample.is_blank[:, None]
    figures = sample.estimate(truths, sample.probabilities, sample.mean_probabilities)
    figures = _around(figures[:, 0] / figures[:, 0].sum(), figures)
    if options.closed_set:
        figures[-1] = 0

    is_right = truths[np.arange(len(truths)), sample.probabilities.argmax(axis=1)]
    confidences = sample.probabilities.max(axis=1, keepdims=True)
    (accuracy,) = sample.estimate(is_right[:, None], confidences, np.array([mean_confidence]))
    n_blank = int(sample.is_blank.sum())
    audit: dict[str, Any] = {
        "labelled_rows": len(labels) - n_blank,
        "blank_rows": n_blank,
        "new_classes": _new_classes(sample, labels, truths[:, -1], figures[-1, 0]),
        "accuracy": part_of(accuracy),
        "contradicts_estimate": _contradicts(sample, truths, entry),
        "rows_to_halve": min(sample.rows_to_halve(truths), max(entry.rows - len(labels), 0)) if len(labels) else None,
        "unknown_without_labels": part_of(entry.figures[len(classes)]),
    }
    warnings = [warning for warning in entry.warnings if warning.code in KEPT_WARNINGS]
    warnings += [notices.blank_labels(n_blank, len(labels))] if n_blank else []
    shares, low, high = figures.T
    return replace(
        entry,
        shares=shares,
        low=low,
        high=high,
        changes=entry.changes and entry.changes | {"something_new": bool(audit["new_classes"])},
        warnings=warnings,
        rolled_up=entry.rolled_up and _rolled_up(entry.rolled_up, sample, truths, figures),
        audit=audit,
    )


def _around(shares: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """Put other shares into (m, 3) figures, and stretch the intervals to hold them."""
    return np.column_stack([shares, np.minimum(figures[:, 1], shares), np.maximum(figures[:, 2], shares)])


def _new_classes(
    sample: LabelledSample, labels: np.ndarray, is_new: np.ndarray, unknown: float
) -> list[dict[str, Any]]:
    """The unknown share is divided among the new labels as the sample is, the largest first."""
    names = sorted(set(labels[is_new]), key=str)
    if not names:
        return []
    truths = np.array([[label == name for name in names] for label in labels])
    parts = sample.parts @ truths / (sample.parts @ is_new)
    figures = sample.estimate(truths, sample.probabilities[:, -1:] * parts, sample.mean_probabilities[-1] * parts)
    found = [
        {"label": name, **part_of(row)} for name, row in zip(names, _around(unknown * parts, figures), strict=True)
    ]
    return sorted(found, key=lambda part: -part["share"])


def _contradicts(sample: LabelledSample, truths: np.ndarray, entry: Entry) -> bool:
    """Whether some share's two intervals do not meet. The labels' are widened so that all of them hold at once."""
    at_once = replace(sample, confidence=1 - (1 - sample.confidence) / truths.shape[1])
    _, low, high = at_once.estimate(truths, sample.probabilities, sample.mean_probabilities).T
    return bool(((low > entry.high) | (high < entry.low)).any())


def _rolled_up(rolled_up: RolledUp, sample: LabelledSample, truths: np.ndarray, figures: np.ndarray) -> RolledUp:
    """A class's part of its parent is least where the class is at its lower end and its siblings at their upper end."""

    def totals(sets: np.ndarray) -> np.ndarray:
        found = sample.estimate(truths @ sets.T, sample.probabilities @ sets.T, sets @ sample.mean_probabilities)
        return _around(np.minimum(sets @ figures[:, 0], 1), found)

    sets = rolled_up.parents.sets
    of_parent = np.full_like(rolled_up.of_parent, np.nan)
    for members in sets:
        siblings = totals(members & ~np.eye(len(members), dtype=bool)[members]) * (members.sum() > 1)
        wholes = figures[members] + siblings[:, [0, 2, 1]]
        parts = np.divide(figures[members], wholes, out=np.ones_like(wholes), where=wholes > 0)
        of_parent[members[:-1]] = parts if figures[members, 0].any() else np.nan
    return RolledUp(rolled_up.parents, totals(sets), of_parent)
