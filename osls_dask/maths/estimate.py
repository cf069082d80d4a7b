"""From summaries to the whole answer: shares, intervals, diagnostics and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osls_dask.maths import warnings
from osls_dask.maths.alignment import align_classes, can_align
from osls_dask.maths.blocks import Block, LinearBlock, ScoresBlock
from osls_dask.maths.changes import Changes, find_changes
from osls_dask.maths.confusion import find_confusion
from osls_dask.maths.diagnostics import MISFIT_LEVEL, diagnose, measure_misfit
from osls_dask.maths.folds import Problem
from osls_dask.maths.intervals import Interval, robust_uncertainty, sampling_uncertainty, widen
from osls_dask.maths.published import equations_at, fit_identity, fit_plug_in
from osls_dask.maths.robust import RobustWeighting
from osls_dask.maths.summary import KeySummary
from osls_dask.options import EstimateOptions


@dataclass(frozen=True, eq=False)
class Estimate:
    shares: np.ndarray  # the c classes, then the unknown share
    interval: Interval
    changes: Changes
    diagnostics: dict[str, float | bool]
    warnings: list[warnings.Notice]


def pose(classes: Sequence[KeySummary], target: KeySummary, blocks: Sequence[Block], closed_set: bool) -> Problem:
    """The target's summary has the features of `blocks`. The classes' may have more after those."""
    classes = [summary.leading(len(target.total)) for summary in classes]
    # Σ α = 1 is one more equation. V lacks it where a binary classifier has one score, and with the linear kernel,
    # whose centre lies amid the classes and leaves V close to singular.
    if closed_set and (len(target.total) < len(classes) or [block.kind for block in blocks] == [LinearBlock.kind]):
        constant = ScoresBlock(np.array([0, 1]))
        return Problem([summary.with_constant() for summary in classes], target.with_constant(), [*blocks, constant])
    return Problem(classes, target, blocks)


def estimate_shares(
    labels: Sequence[object],
    classes: Sequence[KeySummary],
    target: KeySummary,
    blocks: Sequence[Block],
    spread: np.ndarray,
    options: EstimateOptions,
) -> Estimate:
    weighting, closed_set = options.weighting, options.closed_set
    problem = pose(classes, target, blocks, closed_set)
    # The robust fit is made whatever the weighting: it is what the others' bias is measured against.
    ladder = RobustWeighting(problem)
    open_set = ladder.open_set()
    misfit, unaligned, notices = measure_misfit(problem, open_set.fit.shares), open_set.fit.unknown, []
    odd, aligned = misfit.significant, None
    if can_align(problem) and (options.align == "on" or (options.align == "auto" and odd)):
        aligned = align_classes(problem, spread, unaligned if options.align == "auto" else None)
    elif options.align == "on":
        notices.append(warnings.CANNOT_ALIGN)
    if aligned:
        notices.extend(warnings.set_aside(blocks[1:]))
        problem, ladder = aligned.problem, RobustWeighting(aligned.problem)
        open_set = ladder.open_set()
        misfit = measure_misfit(problem, open_set.fit.shares)

    at_even_shares = equations_at(problem, problem.even)
    confusion = find_confusion(problem, at_even_shares)
    notices.extend(warnings.about_the_data(problem, labels, confusion))
    notices.extend(warnings.about_the_features(problem, closed_set))
    robust = ladder.closed_set() if closed_set else open_set
    trusted = robust_uncertainty(problem, robust)
    unexplained = misfit.significant and not aligned  # else the intervals allow for it
    if closed_set:
        found = robust_uncertainty(problem, open_set).interval(1 - MISFIT_LEVEL).low[-1] > 0
        if found or unexplained:
            notices.append(warnings.closed_set_contradicted(open_set.fit.unknown if found else None))
    elif unexplained and trusted.interval(0.95).low[-1] == 0:
        notices.append(warnings.UNEXPLAINED_MISFIT)

    fit, shares, interval = robust.fit, trusted.shares, trusted.interval(options.confidence)
    if weighting != "robust":
        # Where V loses rank, a Euclidean projection would spread the noise between twins over the other classes.
        euclidean = weighting == "optimal" and not confusion.unresolved
        if weighting == "identity":
            fit = fit_identity(problem, closed_set)
        else:
            fit = fit_plug_in(problem, at_even_shares, closed_set, euclidean)
        own = sampling_uncertainty(problem, fit)
        shares, interval = own.shares, interval.hull(own.interval(options.confidence))
        gaps = np.abs(shares - trusted.shares)
        if misfit.significant and (gaps > 3 * np.hypot(own.above, trusted.above) + 1e-9).any():
            notices.append(warnings.weighting_biased(weighting, float(gaps.max())))

    diagnostics = diagnose(problem, fit, weighting, misfit)
    diagnostics |= {"ridge": problem.ridge_part, "threshold": robust.threshold, "gain": robust.gain}
    diagnostics |= {"unknown_unaligned": unaligned, "roughness": problem.roughness}
    plain = {name: np.asarray(value).item() for name, value in diagnostics.items()}
    sure = widen(problem, trusted.shares, trusted.interval(1 - MISFIT_LEVEL), confusion.unresolved)
    changes = find_changes(problem, trusted.shares, sure, aligned, odd and (bool(aligned) or unaligned > 0.25))
    return Estimate(shares, widen(problem, shares, interval, confusion.unresolved), changes, plain, notices)
