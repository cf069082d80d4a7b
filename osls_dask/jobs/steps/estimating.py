"""Solve each group of a target's rows, and put the entries together into a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

from osls_dask.jobs.steps.solving import (
    Answer,
    Answering,
    Solver,
    check_can_be_solved,
    summarize_and_solve,
)
from osls_dask.jobs.steps.target import Target
from osls_dask.lake.encoding.groups import Group
from osls_dask.lake.storage.listing import is_path
from osls_dask.lake.storage.location import Location
from osls_dask.notices import Notice, lasting
from osls_dask.options import EstimateOptions
from osls_dask.passes.summarize.sweeps import SummaryRequest, summarize_keys
from osls_dask.report.entries import Entry
from osls_dask.report.origins import Origins, describe_inputs
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents
from osls_dask.store.summaries import SummaryContents
from osls_dask.version import __version__


@dataclass(frozen=True)
class Solved(Generic[Answer]):
    """What was made of a target's groups."""

    by: tuple[str, ...]
    groups: Sequence[Group]
    answers: list[Answer]  # one for each group
    warnings: list[Notice]  # of the pass over the rows


def solve_rows(request: SummaryRequest, solver: Solver, answer: Answering[Answer]) -> Solved[Answer]:
    """Summarize each group of a target's rows, and answer it: one on the driver, and more on the workers."""
    by = solver.options.by or ()
    groups = request.census.keys
    if len(groups) > 1:
        answers, warnings = summarize_and_solve(request, solver, answer)
        return Solved(by, groups, answers, warnings)
    (record,), warnings, _ = summarize_keys(request)
    if not by:
        check_can_be_solved(record)
    return Solved(by, groups, [answer(solver, record)], warnings)


def result_of(
    model: ModelContents, target: Target, options: EstimateOptions, solved: Solved[Entry], model_file: str | None
) -> Result:
    """Give each entry its group and the shared warnings, and record how they were made."""
    shared_warnings = [*lasting(model.warnings), *solved.warnings]
    entries = [
        entry.in_group(dict(zip(solved.by, group, strict=True)), shared_warnings)
        for group, entry in zip(solved.groups, solved.answers, strict=True)
    ]
    settings = _settings(model, target, options, solved.by)
    origins = Origins(
        describe_inputs(target.inputs, settings), describe_inputs(model.inputs, model.settings), model_file
    )
    return Result(model.labels, entries, settings, origins)


def file_of(model: object) -> str | None:
    """The path or URL of a model that was given as one."""
    return str(Location.parse(model)) if is_path(model) else None


def _settings(model: ModelContents, target: Target, options: EstimateOptions, by: Sequence[str]) -> dict[str, Any]:
    """The options as they were applied."""
    settings = options.settings()
    if isinstance(target, SummaryContents):  # its rows were sampled when it was made
        settings |= {name: target.settings.get(name) for name in ("covariance_rows", "na_values", "where", "weight")}
    settings["by"] = list(by)
    settings["model"] = _model_settings(model)
    settings["version"] = __version__
    return settings


def _model_settings(model: ModelContents) -> dict[str, Any]:
    """The fit's options, the model's names and the source's mix, which is rounded so that two fits of it agree."""
    total = sum(summary.mass for summary in model.summaries)
    return {
        **model.settings,
        "label": model.label,
        "fingerprint": model.fingerprint,
        "identity": model.identity,
        "source_rows": sum(record.rows for record in model.records),
        "source_shares": [round(float(summary.mass / total), 9) for summary in model.summaries],
    }
