"""Early stopping (the option `tolerance`): embed only as large a random sample of each group as its shares need.

Rows are drawn independently, so the order of the data does not matter. The sample contains the covariance sample that a
full pass would draw. So only the mean of φ differs from a full pass's, by a sampling error that the solve measures.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from osls_dask.commands.estimate.solver import Solved, Solver, solve_rows
from osls_dask.lake.encoding.missing import RowsLost
from osls_dask.maths.estimate import Interval
from osls_dask.notices import Notice
from osls_dask.passes.summarize.sweeps import SummaryRequest
from osls_dask.report.entries import Entry
from osls_dask.store.records import KeyRecord

RISK = 0.001  # the probability that some share of a group differs from a full pass's by more than the tolerance
# These three decide only how many rows are used. Embedding too many costs far less than reading the data again.
ROW_DEVIATION = 1.2  # assumed standard deviation of one row's effect on a share; 0.5 for well-separated classes
SPARE = 1.5  # a second sample has this many times the rows that the first one showed to be needed
LARGEST_SAMPLE = 0.5  # as a fraction of the group; above this, all the rows are used

# Why all of a group's rows were used, as its diagnostics say.
TOO_SMALL = "too-small"
NO_FIXED_ORDER = "no-fixed-order"
MISSING_VALUES = "missing-values"


class _Attempt(NamedTuple):
    entry: Entry
    shortfall: float  # the rows that the tolerance needs, divided by those that were used


def solve_within_tolerance(request: SummaryRequest, solver: Solver) -> Solved[Entry]:
    """Solve each group from a sample of its rows, and again from a larger one if the first was not enough."""
    row_counts = request.row_counts
    options = solver.options
    assert options.tolerance
    n_shares = len(_share_sets(solver))
    largest_deviation = options.tolerance / -special.ndtri(RISK / n_shares / 2)
    covariance_rows = 0 if options.covariance_rows == "all" else int(options.covariance_rows)
    parts = max((ROW_DEVIATION / largest_deviation) ** 2, covariance_rows) / row_counts.totals
    cause = TOO_SMALL
    if not row_counts.data.keeps_order:
        parts[:], cause = np.inf, NO_FIXED_ORDER
    entries: dict[int, Entry] = {}
    probed = np.zeros(len(row_counts.keys), int)
    warnings: list[Notice] = []
    while groups := [group for group in range(len(row_counts.keys)) if group not in entries]:
        parts[parts > LARGEST_SAMPLE] = np.inf
        sampling = replace(request, row_counts=row_counts.of_keys(groups), used_parts=parts[groups])
        try:
            solved = solve_rows(sampling, solver, partial(_attempt, largest_deviation))
        except RowsLost:  # max_missing is a limit on all the rows, so only all of them can be refused
            if np.isinf(parts[groups]).all():
                raise
            parts[:], cause = np.inf, MISSING_VALUES
            continue
        warnings += [warning for warning in solved.warnings if warning not in warnings]
        for group, (entry, shortfall) in zip(groups, solved.answers, strict=True):
            if shortfall <= 1:
                read_in_full = None if entry.rows_unread else cause
                entries[group] = entry.with_diagnostics(rows_probed=int(probed[group]), read_in_full=read_in_full)
            else:
                probed[group] += entry.rows + entry.rows_dropped
                parts[group] *= SPARE * shortfall
    return Solved(options.by or (), row_counts.keys, [entries[group] for group in sorted(entries)], warnings)


def _attempt(largest_deviation: float, solver: Solver, record: KeyRecord) -> _Attempt:
    """Solve one group's sample. A sample understates any misfit, so the intervals widen by the sampling error."""
    if not (record.passed_over and record.can_be_solved):
        return _Attempt(solver.solve(record), np.inf if record.passed_over else 0)
    solution = solver.examine(record).solution
    sets = _share_sets(solver)
    variances = np.maximum(((sets @ solution.target_covariance) * sets).sum(axis=1), 0)
    margins = special.ndtri((1 + solver.options.confidence) / 2) * np.sqrt(variances[: len(solution.shares)])
    low, high = solution.interval
    solution = replace(solution, interval=Interval(np.maximum(low - margins, 0), np.minimum(high + margins, 1)))
    entry = replace(solver.describe(record, solution), rows_unread=record.passed_over)
    return _Attempt(entry, float(variances.max() / largest_deviation**2))


def _share_sets(solver: Solver) -> np.ndarray:
    """(n, c + 1): for each reported share, parents included, which of the classes and the unknown it sums."""
    own = np.eye(solver.source.n_classes + 1)
    return np.vstack([own, solver.parents.sets]) if solver.parents else own
