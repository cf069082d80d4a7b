"""From the summaries of the classes and of a target to a `Solution`."""

import numpy as np

from osls_dask.maths.drift.changes import Changes, clear_shifts, find_rescaled_columns, has_mix_changed
from osls_dask.maths.drift.odd_columns import OddColumn, find_odd_columns
from osls_dask.maths.drift.units import STRETCH, Rescaling
from osls_dask.maths.features.block import Role
from osls_dask.maths.neighbours.source import TalliedSource
from osls_dask.maths.readings.neighbourly import Neighbourly
from osls_dask.maths.readings.reading import Reading, say_of
from osls_dask.maths.readings.sketched import SketchedSource
from osls_dask.maths.readings.weighing import Weighing
from osls_dask.maths.shares.diagnostics import UNMEASURED
from osls_dask.maths.shares.intervals import Interval, widen
from osls_dask.maths.shares.problem import FEW_ROWS, Problem
from osls_dask.maths.shares.source import PreparedSource
from osls_dask.maths.solution import Evidence, Solution, Status
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.options import EstimateOptions

CLEAR = 0.95  # the confidence at which unknown rows account for a misfit, whatever that of the user's intervals is
LEAST_DISPUTED = 0.02  # a smaller share that may be drift or new is left to the interval


def solve(
    source: PreparedSource, target: KeySummary, options: EstimateOptions, sketched: SketchedSource | None = None
) -> Solution:
    """Weigh the readings of a target, and then assess what they found."""
    neighbourly = Neighbourly.of(TalliedSource.of(source.classes, source.feature_map.prototypes), target)
    return assess(Weighing.of(Problem.pose(source, target), sketched, options, neighbourly))


def assess(weighing: Weighing) -> Solution:
    """Give the shares their intervals, a status and the evidence for it."""
    options = weighing.options
    # The open set's robust reading decides what is new, whatever is reported.
    open_set = weighing.reading(as_asked=False)
    is_default = options.weighting == "robust" and not options.closed_set
    reported = open_set if is_default else weighing.reading(as_asked=True)
    return Solution(
        shares=reported.shares,
        covariance=reported.covariance,
        target_covariance=weighing.exact.projection.target_covariance(weighing.exact.match.problem),
        interval=_with_twins_spanned(weighing, reported),
        status=_status(weighing, open_set),
        evidence=_evidence(weighing, open_set),
        changes=_changes(weighing, reported if options.closed_set else open_set),
        diagnostics=_diagnostics(weighing),
        mixups=weighing.mixups if options.roll_up else None,
        interval_as_read=reported.interval,
    )


def assess_by_neighbours(problem: Problem, neighbourly: Neighbourly, options: EstimateOptions) -> Solution:
    """Read a target by its neighbours alone, as a model must that has more classes than features."""
    allows_drift = options.align != "off"
    open_set = neighbourly.reading(options.confidence, False, allows_drift)
    reported = neighbourly.reading(options.confidence, True, allows_drift) if options.closed_set else open_set
    drift_weight = neighbourly.drift_weight if allows_drift else 0.0
    evidence = Evidence(
        target_rows=round(problem.target.count),
        has_weights=problem.has_weights,
        small_target=problem.target.count < FEW_ROWS,
        small_classes=problem.source.classes_under(FEW_ROWS),
        tiny_classes=neighbourly.tiny_classes,
        confusion=neighbourly.confusion,
        n_features=neighbourly.tallies.source.n_nearest,
        has_kernel=True,
        can_align=False,
        kinds_unused=[],
        sure_unknown=float(open_set.shares[-1]) if open_set.sure.low[-1] > 0 else None,
        weighting_gap=None,
        drift_or_new=open_set.disputed > LEAST_DISPUTED,
        has_sketches=True,
        has_batches=False,
        by_neighbours=True,
    )
    rescalings = []
    if problem.has_profile and neighbourly.drift_weight:
        rescalings = find_rescaled_columns(problem, neighbourly.accounts.still.share, open_set.shares[-1])
    changes = _changes_of(problem, reported, None, rescalings)
    diagnostics = {
        **UNMEASURED,
        "unknown_unaligned": neighbourly.accounts.still.share,
        "weight_drifted": float(say_of(drift_weight)),
        "weight_moved": 0.0,
        "weight_neighbours": 1.0,
    }
    status = _status_by_neighbours(open_set, has_drift=drift_weight > 0.5)
    of_target = np.zeros_like(reported.covariance)  # this reading counts the sampled rows
    return Solution(
        reported.shares, reported.covariance, of_target, reported.interval, status, evidence, changes, diagnostics
    )


def _with_twins_spanned(weighing: Weighing, reading: Reading) -> Interval:
    """Either of two twins may hold their total. The exact readings say so themselves."""
    twins = weighing.evidence.still.confusion.unresolved if weighing.is_tolerant else []
    return widen(reading.shares, reading.interval, twins, tiny=[])


def _status(weighing: Weighing, open_set: Reading) -> Status:
    still = weighing.evidence.still
    if weighing.is_moved:
        return Status.ALIGNED
    if weighing.is_tolerant:
        return Status.TOLERATED
    if weighing.is_by_neighbours:
        status = _status_by_neighbours(open_set, weighing.neighbours_allow_drift)
        return Status.UNEXPLAINED if status is Status.MIXTURE and still.match.misfit.significant else status
    if not still.match.misfit.significant:
        return Status.MIXTURE
    if still.open_set.interval(CLEAR).low[-1] > 0:
        return Status.UNKNOWN_ROWS
    return Status.UNEXPLAINED


def _status_by_neighbours(open_set: Reading, has_drift: bool) -> Status:
    if has_drift:
        return Status.TOLERATED
    return Status.UNKNOWN_ROWS if open_set.low[0, -1] > 0 or open_set.disputed else Status.MIXTURE


def _evidence(weighing: Weighing, open_set: Reading) -> Evidence:
    problem = weighing.evidence.still.match.problem
    source = problem.source
    feature_map = source.feature_map
    sketched = weighing.evidence.sketched
    leader = weighing.neighbourly if weighing.is_by_neighbours else None
    unused_blocks = [block for block in feature_map.with_features if block is not feature_map.fourier]
    return Evidence(
        target_rows=round(problem.target.count),
        has_weights=problem.has_weights,
        small_target=problem.target.count < FEW_ROWS,
        small_classes=source.classes_under(FEW_ROWS),
        tiny_classes=(leader or source).tiny_classes,
        confusion=(leader or weighing.exact).confusion,
        n_features=weighing.exact.match.problem.width,
        has_kernel=feature_map.find(Role.KERNEL) is not None,
        can_align=feature_map.fourier is not None,
        kinds_unused=[block.kind for block in unused_blocks if weighing.is_moved],
        sure_unknown=float(open_set.shares[-1]) if open_set.sure.low[-1] > 0 else None,
        weighting_gap=None if weighing.is_tolerant else weighing.exact.weighting_gap,
        drift_or_new=open_set.disputed > LEAST_DISPUTED,
        has_sketches=sketched is not None or weighing.neighbourly is not None,
        has_batches=sketched is not None and sketched.source.sketch.has_batches,
        by_neighbours=weighing.is_by_neighbours,
    )


def _changes(weighing: Weighing, reading: Reading) -> Changes:
    evidence = weighing.evidence
    problem = evidence.still.match.problem
    rescalings = []
    has_misfit = problem.has_profile and evidence.still.match.misfit.significant
    # In another unit no class would stand still.
    if has_misfit and evidence.may_all_have_changed and not weighing.is_regrouped:
        rescalings = find_rescaled_columns(problem, evidence.still.open_set.shares[-1], reading.shares[-1])
    return _changes_of(problem, reading, weighing.shifts, rescalings)


def _changes_of(problem: Problem, reading: Reading, shifts: np.ndarray | None, rescalings: list[Rescaling]) -> Changes:
    # In another unit, any rows look new. An offset alone may just as well be a new class.
    is_stretched = any(one.stretch > STRETCH for one in rescalings)
    return Changes(
        mix_changed=has_mix_changed(problem, reading.shares, reading.sure) and not rescalings,
        something_new=bool(reading.sure.low[-1] > 0 and not is_stretched),
        shifts=None if shifts is None else clear_shifts(problem, shifts, reading.shares, reading.sure),
        rescalings=rescalings,
        odd_columns=_odd_columns(problem),
    )


def _odd_columns(problem: Problem) -> list[OddColumn]:
    if not problem.has_profile:
        return []
    return find_odd_columns(problem.source.distinct_profiles, problem.target.profile)


def _diagnostics(weighing: Weighing) -> dict[str, float | bool]:
    weights = weighing.weights
    return {
        **weighing.exact.diagnostics,
        "unknown_unaligned": weighing.evidence.still.match.open_set.projection.unknown,
        "weight_drifted": float(say_of(weights.drifted)),
        "weight_moved": weights.of_moved,
        "weight_neighbours": weights.of_neighbours,
    }
