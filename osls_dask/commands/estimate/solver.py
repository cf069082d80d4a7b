"""From a target's summaries to a result: prepare the estimators once, solve each group, and gather the entries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from osls_dask.backends.threads import one_blas_thread
from osls_dask.commands.estimate.roll_up import find_parents
from osls_dask.commands.estimate.target import Target
from osls_dask.errors import InputError
from osls_dask.execution.capacity import BUNDLE_BYTES, bundle
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Pending, Runner
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.groups import Group
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.storage.listing import is_path
from osls_dask.lake.storage.location import Location
from osls_dask.maths.drift.far import SourceExtent
from osls_dask.maths.drift.levels import SourceFrequencies
from osls_dask.maths.fits import Estimators, Fits, TargetSummary
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.neighbours.estimator import NeighbourEstimator
from osls_dask.maths.neighbours.source import SourceHistograms
from osls_dask.maths.solution import Solution
from osls_dask.maths.solve import solve
from osls_dask.maths.summaries.key_summary import has_sketches
from osls_dask.notices import Notice, lasting
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.passes.summarize.memory import check_solver_memory
from osls_dask.passes.summarize.sweeps import SummaryRequest, summarize_keys, summarize_then
from osls_dask.report.changes import source_frequencies
from osls_dask.report.entries import Entry, make_entry
from osls_dask.report.origins import Origins, describe_inputs
from osls_dask.report.parents import Parents
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord
from osls_dask.store.summaries import SummaryContents
from osls_dask.version import __version__

GROUP_SECONDS = 0.06  # of one core, to solve a group with the default number of features
DRIVER_GROUPS = 8  # this many summarized groups are solved on the driver sooner than a cluster starts
TASKS_EACH = 2  # for each thread, at least
# After a block of this size is freed, glibc keeps the memory that one solve frees for the next solve.
KEPT_BYTES = 30 << 20

Answer = TypeVar("Answer")
Answering = Callable[["Solver", KeyRecord], Answer]  # `Solver.solve`, or a function that returns more than the entry


class Examined(NamedTuple):
    """A solution, and the fits behind it."""

    solution: Solution
    fits: Fits


@dataclass(frozen=True, eq=False)
class Solver:
    """Turns a group's `KeyRecord` into a result's `Entry`. A solver is sent once to each worker that solves groups."""

    labels: Sequence[Label]
    encoding: Encoding
    estimators: Estimators
    frequencies: SourceFrequencies | None
    is_used: np.ndarray  # (D,): for each of the model's features, whether these options use it
    options: EstimateOptions
    parents: Parents | None

    @classmethod
    def prepare(cls, model: ModelContents, options: EstimateOptions) -> Self:
        """Prepare the model's classes for these options."""
        parents = find_parents(options, model.labels)
        set_aside = np.array([record.set_aside / record.rows for record in model.records])
        # The published estimator has the same features in both sets, which are those that a `Model` shows.
        closed_set = options.closed_set and not options.published
        source = PreparedSource.prepare(model.summaries, model.feature_map, model.class_std, closed_set, set_aside)
        source = replace(source, chosen_ridge=options.ridge)
        is_used = model.feature_map.features_of(source.feature_map.blocks)
        if source.is_beyond_features and options.weighting != "robust":
            raise InputError(
                f"The model has {source.n_classes:,} classes, more than the {options.weighting} weighting can tell "
                f"apart with {source.width} features. Leave weighting (--weighting) at 'robust' without published, "
                "or fit with a higher n_features (--n-features)."
            )
        source_histograms = SourceHistograms.prepare(model.summaries, model.feature_map.prototypes)
        frequencies = source_frequencies(model.records, model.encoding)
        held_out = float(np.median(model.held_out_unknown)) if model.held_out_unknown else None
        sketches = [summary.whole_sketch for summary in model.summaries]
        extent = SourceExtent.measure(sketches) if has_sketches(model.summaries) and any(sketches) else None
        neighbours = NeighbourEstimator(source_histograms) if source_histograms else None
        estimators = Estimators(source, neighbours, model.classifier, extent, held_out)
        return cls(model.labels, model.encoding, estimators, frequencies, is_used, options, parents)

    @property
    def source(self) -> PreparedSource:
        return self.estimators.source

    def solve(self, record: KeyRecord) -> Entry:
        """Find a group's shares, and describe them. A record with no sampled row gets an entry with no shares."""
        return self.describe(record, self.examine(record).solution if record.can_be_solved else None)

    def examine(self, record: KeyRecord) -> Examined:
        """Run the estimators and solve for the shares. `record.can_be_solved` must be true."""
        assert record.summary
        # An estimate's own pass computes only the features that it uses, but `summarize` keeps all of the model's.
        summary = record.summary.select(self.is_used) if record.summary.width == len(self.is_used) else record.summary
        fits = Fits(self.estimators, TargetSummary(summary, record.sample, record.counts))
        with one_blas_thread():  # threads change the rounding, and the classifier's training would magnify that
            return Examined(solve(fits, self.options), fits)

    def describe(self, record: KeyRecord, solution: Solution | None) -> Entry:
        """Turn a solution into an entry, with the class labels, the column names and the warnings."""
        entry = make_entry(record, solution, self.labels, self.encoding, self.source, self.frequencies, self.options)
        return (
            replace(entry, rolled_up=self.parents.roll_up(solution, self.options.confidence)) if self.parents else entry
        )

    def moves(self, solution: Solution) -> np.ndarray | None:
        """How far each class has moved, (c, d) in standardised units; None if the classes are unchanged."""
        return None if solution.changes.shifts is None else solution.changes.shifts * self.source.class_std

    def __sizeof__(self) -> int:
        return self.source.__sizeof__()


def check_can_be_solved(whole_target: KeyRecord) -> None:
    """Refuse a whole target that has no usable row. A group that has none only gets a warning."""
    if not whole_target.can_be_solved:
        raise InputError(
            "Nearly every row of the target holds a null, NaN or infinite value, and none that is whole was sampled. "
            "Fill in the values, or set covariance_rows to 'all' (--covariance-rows all)."
        )


def solve_records(
    runner: Runner, solver: Solver, records: Sequence[KeyRecord], answer: Answering[Entry] = Solver.solve
) -> list[Entry]:
    """Solve records that the driver holds: a few on the driver, and many on the workers."""
    if len(records) <= DRIVER_GROUPS:
        return [answer(solver, record) for record in records]
    _prepare_workers(runner, solver, len(records))
    sizes = np.array([record.__sizeof__() for record in records])
    runs = bundle(np.maximum(sizes / BUNDLE_BYTES, TASKS_EACH * runner.capacity.threads / len(records)))
    record_lists = {run.start: records[run] for run in runs}
    with runner.watch("Solving the groups", len(records), "groups") as meter:

        def start() -> list[Pending]:
            sent = {first: runner.send("summaries", record_list) for first, record_list in record_lists.items()}
            return _start_solves(runner, solver, answer, meter, sent)

        return [entry for entries in runner.run(start) for entry in entries]


def summarize_and_solve(
    request: SummaryRequest, solver: Solver, answer: Answering[Answer]
) -> tuple[list[Answer], list[Notice]]:
    """Summarize each group, and solve it on the workers. Returns an answer for each, and the pass's warnings.

    The solves run as the pass's next stage, on the records that the covariance tasks produce. So no summary reaches the
    driver, which could not hold the summaries of very many groups.
    """
    runner = request.executor.runner
    _prepare_workers(runner, solver, len(request.row_counts.keys))
    with runner.watch("Solving the groups", len(request.row_counts.keys), "groups") as meter:
        answers, warnings, _ = summarize_then(request, partial(_start_solves, runner, solver, answer, meter))
    return answers, warnings


def _prepare_workers(runner: Runner, solver: Solver, n_groups: int) -> None:
    source = solver.source
    runner.expect(n_groups * GROUP_SECONDS * (source.width / FitOptions.n_features) ** 2, in_python=True)
    check_solver_memory(runner.capacity, source.n_classes, source.width, pools=source.is_beyond_features)


def _start_solves(
    runner: Runner, solver: Solver, answer: Answering[Any], meter: Meter, record_lists: dict[int, Pending]
) -> list[Pending]:
    """Start a task for each list of records. `record_lists` is keyed by the number of each list's first group."""
    sent_solver = runner.send("model", solver, everywhere=True)
    tasks = [partial(_solve_each, answer, meter, str(first)) for first in record_lists]
    inputs = [[sent_solver, records] for records in record_lists.values()]
    return runner.then("solve-groups", tasks, inputs, priority=2)


def _solve_each(answer: Answering[Answer], meter: Meter, task_name: str, inputs: Sequence[Any]) -> list[Answer]:
    solver, records = inputs
    answers = []
    np.empty(KEPT_BYTES, np.uint8)
    with one_blas_thread():
        for record in records:
            answers.append(answer(solver, record))
            meter.report(task_name, len(answers))
    return answers


@dataclass(frozen=True)
class Solved(Generic[Answer]):
    """The answers for a target's groups."""

    by: tuple[str, ...]
    groups: Sequence[Group]
    answers: list[Answer]  # one for each group
    warnings: list[Notice]  # of the pass over the rows


def solve_rows(request: SummaryRequest, solver: Solver, answer: Answering[Answer]) -> Solved[Answer]:
    """Summarize and solve each group of a target: a single group on the driver, and several on the workers."""
    by = solver.options.by or ()
    groups = request.row_counts.keys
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
    """Build the result: the entries with their groups and the shared warnings, the settings, and the inputs."""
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
    """The model's path or URL, or None if the model was given as an object."""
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
    """The fit's options, the model's hashes and the source's shares, rounded so that two fits of one source agree."""
    total = sum(summary.mass for summary in model.summaries)
    return {
        **model.settings,
        "label": model.label,
        "fingerprint": model.fingerprint,
        "identity": model.identity,
        "source_rows": sum(record.rows for record in model.records),
        "source_shares": [round(float(summary.mass / total), 9) for summary in model.summaries],
    }
