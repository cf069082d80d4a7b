"""`estimate`: open the target, summarize each of its groups unless that is done already, and solve for the shares."""

from collections.abc import Sequence
from dataclasses import replace

from osls_dask.commands.estimate.early_stopping import solve_within_tolerance
from osls_dask.commands.estimate.picture import answering_for
from osls_dask.commands.estimate.roll_up import with_roll_up_read
from osls_dask.commands.estimate.solver import (
    Solved,
    Solver,
    check_can_be_solved,
    file_of,
    result_of,
    solve_records,
    solve_rows,
)
from osls_dask.commands.estimate.target import Target, na_values_for, open_target, request_summaries
from osls_dask.commands.merge.command import regroup
from osls_dask.errors import InputError, listing
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.outputs import check_not_input
from osls_dask.lake.selection.condition import masked
from osls_dask.maths.classifier.estimator import CLASSIFIED_ROWS
from osls_dask.model import contents_of
from osls_dask.options import EstimateOptions
from osls_dask.report.entries import Entry
from osls_dask.report.result import Result
from osls_dask.store.files import has_same_features
from osls_dask.store.models import ModelContents
from osls_dask.store.summaries import SummaryContents


def estimate(
    runner: Runner, model: object, data: object, options: EstimateOptions, outputs: Sequence[str] = ()
) -> Result:
    """Estimate the shares of `data`, which is rows or summaries, with a `Model` or the one at a path."""
    options = with_roll_up_read(options, outputs)
    contents = contents_of(model)
    na_values = na_values_for(contents, options)
    target = open_target(runner, data, contents.columns, contents.label, options, options.by or (), (), na_values)
    check_not_input(outputs, model, target)
    return estimate_target(runner, contents, target, options, file_of(model), outputs)


def estimate_target(
    runner: Runner,
    model: ModelContents,
    target: Target,
    options: EstimateOptions,
    model_file: str | None = None,
    outputs: Sequence[str] = (),
) -> Result:
    """Estimate the shares of each group of an open target. An HTML file among `outputs` makes it draw pictures."""
    solver = Solver.prepare(model, options)
    if isinstance(target, Dataset):
        request = request_summaries(runner, model, solver.source.row_features, target, options)
        request = replace(request, kept_rows=CLASSIFIED_ROWS)
        if options.tolerance:
            solved = solve_within_tolerance(request, solver)
        else:
            solved = solve_rows(request, solver, answering_for(outputs, len(request.row_counts.keys)))
    else:
        solved = _solve_from_summary(runner, model, solver, target, outputs)
    return result_of(model, target, options, solved, model_file)


def _solve_from_summary(
    runner: Runner, model: ModelContents, solver: Solver, summary: SummaryContents, outputs: Sequence[str]
) -> Solved[Entry]:
    if not has_same_features(model, summary):
        raise InputError(
            "The summary was made with another model, whose feature map differs from this one's. Summarize the rows "
            "again with this model; or estimate with that model, or with one whose fit named it in like (--like)."
        )
    applied = [*model.na_values.texts, *(summary.settings.get("na_values") or ())]
    too_late = [text for text in solver.options.na_values or () if text not in applied]
    if too_late:
        raise InputError(
            f"The summary was made without {listing(too_late)} among its na_values (--na-values). Summarize the rows "
            "again with them."
        )
    for name, spelt in (("where", masked), ("weight", folded)):
        value = getattr(solver.options, name)
        made_with = summary.settings.get(name)
        if value is not None and (made_with is None or spelt(value) != spelt(made_with)):
            raise InputError(
                f"The summary was made without {name}={value!r}. Summarize the rows again with that (--{name})."
            )
    by = summary.by if solver.options.by is None else solver.options.by
    summary = regroup(summary.for_model(model.identity), by)
    if not by:
        check_can_be_solved(summary.groups[()])
    entries = solve_records(runner, solver, summary.records, answering_for(outputs, len(summary.groups)))
    return Solved(by, list(summary.groups), entries, summary.warnings)
