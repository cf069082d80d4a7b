"""Which warnings an estimate draws. They are read off its record and its solution; notices.py has their wording."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from osls_dask import notices
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.drift.columns import LEAST_HEAP, RARE
from osls_dask.maths.kernel.problem import FEW_ROWS
from osls_dask.maths.solution import Evidence, Solution, Status
from osls_dask.notices import Notice
from osls_dask.options import EstimateOptions
from osls_dask.store.records import KeyRecord

LEAST_VISIBILITY = 0.5  # below it, most of a new class would go unseen


def about_the_rows(record: KeyRecord, max_missing: float) -> Iterator[Notice]:
    """Yield the warnings about the rows that a target or a group lost."""
    rows_read = record.rows + record.dropped
    if not record.can_be_solved:
        yield notices.no_usable_rows(record.dropped, rows_read)
    elif record.dropped / rows_read > max_missing:
        yield notices.many_rows_dropped(record.dropped / rows_read)
    elif record.dropped_weight / (record.mass + record.dropped_weight) > max_missing:
        yield notices.many_rows_dropped(record.dropped_weight / (record.mass + record.dropped_weight), by_weight=True)


def about_the_solution(
    solution: Solution, changes: Mapping[str, Any], labels: Sequence[Label], options: EstimateOptions
) -> Iterator[Notice]:
    """Yield the warnings that a solution calls for. `changes` is what `describe_changes` made of it."""
    yield from _about_drift(solution, changes, options)
    yield from _about_the_data(solution.evidence, labels)
    yield from _about_the_features(solution.evidence, len(labels), options)
    yield from _about_the_fit(solution, options)


def _about_broken_columns(changes: Mapping[str, Any], by: Sequence[str]) -> Iterator[Notice]:
    """A column that names the groups has one value in each, and is not broken for that."""
    numbers, levels, missing = (
        [odd for odd in changes[key] if odd["column"] not in by] for key in ("odd_columns", "levels", "missing")
    )
    levels = [odd for odd in levels if not odd["seen"] and odd["part"] >= LEAST_HEAP]
    missing = [odd for odd in missing if _has_gone_empty(odd["part"], odd["expected"])]
    if numbers or levels or missing:
        yield notices.odd_columns(numbers, levels, missing)


def _has_gone_empty(part: float, expected: float) -> bool:
    """Whether many rows lack a column that few did, or few still have it of those that did."""
    return part >= LEAST_HEAP and (expected <= RARE * part or 1 - part <= RARE * (1 - expected))


def _about_drift(solution: Solution, changes: Mapping[str, Any], options: EstimateOptions) -> Iterator[Notice]:
    evidence = solution.evidence
    yield from (broken := list(_about_broken_columns(changes, options.by or ())))
    if changes["units"]:
        yield notices.unit_changed(changes["units"])
    if changes["label_codes"]:
        yield notices.label_codes(changes["label_codes"])
    elif changes["lone_columns"] and not (broken or changes["units"]):
        yield notices.lone_column(*changes["lone_columns"])
    if evidence.drift_or_new and not options.closed_set:
        low, high = (float(end[-1]) for end in solution.interval)
        yield notices.drift_or_new(low, high, not evidence.lacks_rows, evidence.has_batches)
    if solution.status is Status.CHANGED:
        yield notices.classes_changed(evidence.has_batches)
    if changes["moves"]:
        yield notices.features_moved(changes["moves"])
    if options.align == "on" and (evidence.lacks_rows or not evidence.has_kernel):
        yield notices.CANNOT_ALIGN
    if evidence.visibility < LEAST_VISIBILITY and not options.closed_set:
        yield notices.could_go_unseen(evidence.visibility)


def _about_the_data(evidence: Evidence, labels: Sequence[Label]) -> Iterator[Notice]:
    def named(indices: Sequence[int]) -> list[Label]:
        return [labels[index] for index in indices]

    for similar in evidence.confusion.similar:
        yield notices.confusable_classes(named(similar))
    about_few_rows = []
    if evidence.small_classes:
        about_few_rows.append(
            notices.few_class_rows(FEW_ROWS, named(evidence.small_classes), named(evidence.tiny_classes))
        )
    if evidence.small_target:
        about_few_rows.append(notices.few_target_rows(evidence.target_rows))
    yield from map(notices.counting_weights, about_few_rows) if evidence.has_weights else about_few_rows


def _about_the_features(evidence: Evidence, n_classes: int, options: EstimateOptions) -> Iterator[Notice]:
    if not evidence.has_kernel and not options.closed_set:
        yield notices.NO_KERNEL
    if n_classes > evidence.n_features:
        yield notices.too_few_features(n_classes, evidence.n_features)


def _about_the_fit(solution: Solution, options: EstimateOptions) -> Iterator[Notice]:
    evidence = solution.evidence
    if options.closed_set:
        # After alignment there is always some misfit, and the intervals allow for it.
        is_no_mixture = solution.status in (Status.UNKNOWN_ROWS, Status.UNEXPLAINED)
        if is_no_mixture or evidence.sure_unknown is not None:
            yield notices.closed_set_contradicted(evidence.sure_unknown)
    elif solution.status is Status.UNEXPLAINED:
        yield notices.UNEXPLAINED_MISFIT
    if evidence.weighting_gap is not None:
        yield notices.weighting_biased(options.weighting, evidence.weighting_gap)
