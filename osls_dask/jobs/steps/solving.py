"""From the summary of a target, or of each of its groups, to its entry in a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from osls_dask.backends.threads import one_blas_thread
from osls_dask.errors import InputError
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Pending, Runner
from osls_dask.execution.task_sizes import BUNDLE_BYTES, bundle
from osls_dask.jobs.steps.roll_up import find_parents
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.drift.far import Horizons
from osls_dask.maths.drift.odd_levels import SourceFrequencies
from osls_dask.maths.fits import Estimators, Fits, Target
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.neighbours.estimator import NeighbourEstimator
from osls_dask.maths.neighbours.source import TalliedSource
from osls_dask.maths.solution import Solution
from osls_dask.maths.solve import solve
from osls_dask.maths.summaries.key_summary import has_sketches
from osls_dask.notices import Notice
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.passes.summarize.memory import check_solver_memory
from osls_dask.passes.summarize.sweeps import SummaryRequest, summarize_then
from osls_dask.report.entries import Entry, make_entry
from osls_dask.report.level_changes import source_frequencies
from osls_dask.report.parents import Parents
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord

GROUP_SECONDS = 0.12  # of one core, to solve a group with the default number of features
DRIVER_GROUPS = 8  # summarized groups so few are solved sooner than a cluster starts
TASKS_EACH = 2  # for each thread, at least
# Once glibc has been handed back a block of this size, it keeps the memory that one solve frees for the next.
KEPT_BYTES = 30 << 20

Answer = TypeVar("Answer")
Answering = Callable[["Solver", KeyRecord], Answer]  # `Solver.solve`, or a function that makes more of the solution


class Examined(NamedTuple):
    """A solution, and the fits behind it."""

    solution: Solution
    fits: Fits


@dataclass(frozen=True, eq=False)
class Solver:
    """Turns a key's record into a result's entry. Each worker that solves groups is sent it once."""

    labels: Sequence[Label]
    encoding: Encoding
    estimators: Estimators
    frequencies: SourceFrequencies | None
    is_used: np.ndarray  # (D,): for each of the model's features, whether these options use it
    options: EstimateOptions
    parents: Parents | None

    @classmethod
    def of(cls, model: ModelContents, options: EstimateOptions) -> Self:
        """Prepare the model's classes for these options."""
        parents = find_parents(options, model.labels)
        set_aside = np.array([record.set_aside / record.rows for record in model.records])
        # The published estimator has the same features in both sets, which are those that a `Model` shows.
        closed_set = options.closed_set and not options.published
        source = PreparedSource.of(model.summaries, model.feature_map, model.spread, closed_set, set_aside)
        source = replace(source, chosen_ridge=options.ridge)
        is_used = model.feature_map.features_of(source.feature_map.blocks)
        if source.is_beyond_features and options.weighting != "robust":
            raise InputError(
                f"The model has {source.n_classes:,} classes, more than the {options.weighting} weighting can tell "
                f"apart with {source.width} features. Leave weighting (--weighting) at 'robust' without published, "
                "or fit with a higher n_features (--n-features)."
            )
        tallied = TalliedSource.of(model.summaries, model.feature_map.prototypes)
        frequencies = source_frequencies(model.records, model.encoding)
        held_out = float(np.median(model.held_out_unknown)) if model.held_out_unknown else None
        sketches = [summary.whole_sketch for summary in model.summaries]
        horizons = Horizons.of(sketches) if has_sketches(model.summaries) and any(sketches) else None
        neighbours = NeighbourEstimator(tallied) if tallied else None
        estimators = Estimators(source, neighbours, model.classifier, horizons, held_out)
        return cls(model.labels, model.encoding, estimators, frequencies, is_used, options, parents)

    @property
    def source(self) -> PreparedSource:
        return self.estimators.source

    def solve(self, record: KeyRecord) -> Entry:
        """Find a key's shares, and describe them. A record with no sampled row gets an entry with no shares."""
        return self.describe(record, self.examine(record).solution if record.can_be_solved else None)

    def examine(self, record: KeyRecord) -> Examined:
        """Solve a key that can be solved."""
        assert record.summary
        # An estimate's own pass computes only the features that it uses, but `summarize` keeps all of the model's.
        summary = record.summary.select(self.is_used) if record.summary.width == len(self.is_used) else record.summary
        fits = Fits(self.estimators, Target(summary, record.sample, record.counts))
        with one_blas_thread():  # the classifier's training would magnify another rounding
            return Examined(solve(fits, self.options), fits)

    def describe(self, record: KeyRecord, solution: Solution | None) -> Entry:
        """Put a solution into the user's terms, with its warnings."""
        entry = make_entry(record, solution, self.labels, self.encoding, self.source, self.frequencies, self.options)
        return (
            replace(entry, rolled_up=self.parents.roll_up(solution, self.options.confidence)) if self.parents else entry
        )

    def moves(self, solution: Solution) -> np.ndarray | None:
        """How far each class has moved, (c, d) in standardised units; None if the classes are unchanged."""
        return None if solution.changes.shifts is None else solution.changes.shifts * self.source.spread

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

    The solves are the pass's next stage: `_start_solves` is called with the records that the covariances' tasks will
    give. So no summary reaches the driver, which could not hold those of very many groups.
    """
    runner = request.executor.runner
    _prepare_workers(runner, solver, len(request.census.keys))
    with runner.watch("Solving the groups", len(request.census.keys), "groups") as meter:
        answers, warnings, _ = summarize_then(request, partial(_start_solves, runner, solver, answer, meter))
    return answers, warnings


def _prepare_workers(runner: Runner, solver: Solver, n_groups: int) -> None:
    source = solver.source
    runner.expect(n_groups * GROUP_SECONDS * (source.width / FitOptions.n_features) ** 2, in_python=True)
    check_solver_memory(runner.capacity, source.n_classes, source.width, pools=source.is_beyond_features)


def _start_solves(
    runner: Runner, solver: Solver, answer: Answering[Any], meter: Meter, record_lists: dict[int, Pending]
) -> list[Pending]:
    """Start a task for each list of records. The lists stand under the numbers of their first groups."""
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
