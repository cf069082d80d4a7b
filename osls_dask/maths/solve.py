"""From the fits of a target to its solution: mix the hypotheses, and say what has changed."""

from dataclasses import replace

import numpy as np
from scipy import special

from osls_dask.maths import gate, published
from osls_dask.maths.drift.changes import Changes, clear_shifts, find_rescaled_columns, has_mix_changed
from osls_dask.maths.drift.columns import find_label_codes, find_lone_misfit, find_odd_columns
from osls_dask.maths.estimate import Estimate, Hypothesis, Interval
from osls_dask.maths.features.block import Role
from osls_dask.maths.fits import Fits
from osls_dask.maths.kernel.confusion import Confusion
from osls_dask.maths.kernel.diagnostics import MISFIT_LEVEL, UNMEASURED, diagnose, measure_misfit
from osls_dask.maths.kernel.problem import FEW_ROWS, Problem
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.solution import Evidence, Solution, Status
from osls_dask.maths.summaries.folds import noise_of_means
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.options import EstimateOptions

SURE = 1 - MISFIT_LEVEL  # the findings keep this confidence, whatever that of the user's intervals is
NEGLIGIBLE = 0.02  # an unknown share, or a disagreement about one, that is left to the interval
SAME_VARIANCE = 0.15  # the largest relative change of within-class variance that still counts as a pure shift

Estimates = dict[Hypothesis, Estimate]


def solve(fits: Fits, options: EstimateOptions) -> Solution:
    """Mix the hypotheses. Whatever the options, the robust open-set estimate decides whether anything is new."""
    if options.published:
        return _as_published(Problem.pose(fits.estimators.source, fits.target.summary), options)
    probabilities = fits.probabilities(options.align)
    estimates = {hypothesis: fits.estimate(hypothesis, closed_set=False) for hypothesis in probabilities}
    open_set = _mixture(fits, estimates, probabilities)
    believed, robust = probabilities, open_set
    if options.closed_set:
        believed = probabilities if options.align == "off" else _given_nothing_new(estimates, probabilities)
        estimates = {hypothesis: fits.estimate(hypothesis, closed_set=True) for hypothesis in believed}
        robust = _mixture(fits, estimates, believed)

    diagnostics, target_covariance, weighting_gap = UNMEASURED, np.zeros((len(open_set.shares),) * 2), None
    if kernel := fits.kernel:
        projection = kernel.project(options.weighting, options.closed_set)
        diagnostics = kernel.diagnostics(projection, options.weighting)
        target_covariance = projection.target_covariance(kernel.problem)
        if options.weighting != "robust" and Hypothesis.UNCHANGED in estimates:
            cross_fitted = kernel.unbiased(projection)
            weighting_gap = kernel.gap_from_robust(cross_fitted, options.closed_set)
            # A published weighting ignores bias, so its interval is widened to contain the robust one.
            reach = estimates[Hypothesis.UNCHANGED].interval(options.confidence)
            estimates[Hypothesis.UNCHANGED] = cross_fitted.widened_to(reach, options.confidence)

    reported = _mixture(fits, estimates, believed)
    interval = reported.interval(options.confidence)
    if options.closed_set:  # nothing is unknown, and a class has at least what the others must leave
        interval.high[-1] = 0
        np.maximum(interval.low, 1 - (interval.high.sum() - interval.high), out=interval.low)
    weights = dict(zip(believed, robust.weights[0].tolist(), strict=True))
    drifted = 1 - weights.get(Hypothesis.UNCHANGED, 0.0)
    changes = _changes(fits, robust, is_drifted=drifted > 0.5)
    least_unknown = float(open_set.interval(0.95).low[-1])
    return Solution(
        shares=reported.shares,
        covariance=np.tensordot(reported.weights[0], [one.covariance for one in estimates.values()], axes=1),
        target_covariance=target_covariance,
        interval=_span_confusable(reported.shares, interval, fits.confusion),
        interval_apart=interval,
        probabilities=probabilities,
        weights=weights,
        status=_status(fits, least_unknown, changes),
        evidence=_evidence(fits, open_set, least_unknown, probabilities, None if drifted > 0.5 else weighting_gap),
        changes=changes,
        diagnostics={
            **diagnostics,
            "unknown_unaligned": float(fits.unchanged.kernel.estimate.shares[-1]),
            "weight_drifted": drifted,
            "weight_neighbours": (1 - drifted) * fits.unchanged.neighbours_weight,
        },
        mixups=_mixups(fits, drifted) if options.roll_up else None,
    )


def _as_published(problem: Problem, options: EstimateOptions) -> Solution:
    """Every figure comes from published.py, and the intervals are the delta method's."""
    source, target = problem.source, problem.target
    fit = published.solve_published(
        source.means, source.mix_covariances, target.mean, options.weighting, options.ridge, options.closed_set
    )
    response = published.sensitivity(fit.m @ source.means, options.closed_set) @ fit.m
    of_target, of_source = (
        response @ np.asarray(noise_of_means(summaries, weights)) @ response.T
        for summaries, weights in (([target], np.ones(1)), (source.classes, fit.shares))
    )
    estimate = Estimate.unbiased(np.append(fit.shares, fit.unknown), of_target + of_source)
    interval, sure = estimate.interval(options.confidence), estimate.interval(SURE)
    misfit = measure_misfit(problem, fit.shares)
    is_new = bool(sure.low[-1] > 0)
    odd_columns = find_odd_columns(source.distinct_profiles, target.profile) if problem.has_profile else []
    changes = Changes(has_mix_changed(problem, estimate.shares, sure), is_new, odd_columns=odd_columns)
    unchanged = {Hypothesis.UNCHANGED: 1.0}
    return Solution(
        shares=estimate.shares,
        covariance=estimate.covariance,
        target_covariance=of_target,
        interval=interval,
        interval_apart=interval,
        probabilities=unchanged,
        weights=unchanged,
        status=Status.MIXTURE if not misfit.significant else Status.UNKNOWN_ROWS if is_new else Status.UNEXPLAINED,
        evidence=_about_the_data(source, target, source.confusion, float(source.visibility.mean())),
        changes=changes,
        diagnostics={
            **diagnose(problem, fit.shares, fit.criterion, fit.ridge, misfit),
            "unknown_unaligned": fit.unknown,
            "weight_drifted": 0.0,
            "weight_neighbours": 0.0,
        },
    )


def _mixture(fits: Fits, estimates: Estimates, probabilities: gate.Probabilities) -> gate.Mixture:
    """Where the classifier could not run, drift only widens the intervals."""
    mixture = gate.Mixture.weigh(estimates, probabilities)
    is_guess = np.array([one is not Hypothesis.UNCHANGED and fits.counts is None for one in probabilities])
    if is_guess.any() and not is_guess.all():
        return mixture._replace(weights=gate.share_weights(mixture.probabilities * ~is_guess))
    return mixture


def _given_nothing_new(estimates: Estimates, probabilities: gate.Probabilities) -> gate.Probabilities:
    """Apply Bayes' rule for the closed set. What would be unknown among unchanged classes can then only be drift."""
    unchanged = probabilities.get(Hypothesis.UNCHANGED, 0.0)
    drifted = 1 - unchanged + gate.RULED_OUT / 4  # keeps drift possible even if the open set ruled it out
    if estimate := estimates.get(Hypothesis.UNCHANGED):
        unchanged *= special.ndtr((NEGLIGIBLE - estimate.shares[-1]) / (estimate.below[-1] + 1e-12))
    return gate.by_hypothesis(gate.without_ruled_out(np.array([unchanged, drifted, 0]) / (unchanged + drifted)))


def _span_confusable(shares: np.ndarray, interval: Interval, confusion: Confusion) -> Interval:
    """Give each unresolved class the interval from 0 to its set's total, since only the total is identified."""
    low, high = interval.low.copy(), interval.high.copy()
    for confusable in confusion.unresolved:
        low[confusable] = 0
        high[confusable] = min(shares[confusable].sum() + np.linalg.norm((interval.high - shares)[confusable]), 1)
    return Interval(low, high)


def _mixups(fits: Fits, drifted: float) -> np.ndarray | None:
    if not (drifted and fits.counts):
        return None
    estimate = fits.estimate(Hypothesis.DRIFTED, closed_set=False)
    confusions = np.pad(fits.estimators.classifier.confusions, (0, 1))
    return np.asarray(drifted * np.stack([estimate.below, estimate.above])[:, :, None] * confusions)


def _changes(fits: Fits, mixture: gate.Mixture, is_drifted: bool) -> Changes:
    problem = Problem(fits.estimators.source, fits.target.summary)
    shares = mixture.shares
    sure = _span_confusable(shares, mixture.interval(SURE), fits.confusion)
    shifts, has_same_variance = None, False
    if is_drifted and fits.counts and (usual := fits.estimators.classifier.source_counts):
        is_measured = (fits.counts.variances > 0) & (usual.variances > 0)
        class_std = problem.source.class_std
        shifts = np.divide(
            fits.counts.centres - usual.centres,
            class_std,
            out=np.zeros_like(usual.centres),
            where=np.outer(is_measured, class_std > 0),
        )
        shifts = clear_shifts(problem, shifts, shares, fits.counts.rows, mixture.interval(0.95))
        ours, theirs = (shares[:-1] @ (one.variances * is_measured) for one in (fits.counts, usual))
        has_same_variance = abs(ours - theirs) < SAME_VARIANCE * theirs
    rescalings = find_rescaled_columns(problem, fits.unchanged.kernel, shares[-1]) if problem.has_profile else []
    profiles = problem.source.distinct_profiles if problem.has_profile else []
    looks_new = bool(profiles) and fits.unchanged.estimate.interval(SURE).low[-1] > NEGLIGIBLE
    return Changes(
        mix_changed=has_mix_changed(problem, shares, sure) and not rescalings,
        # A change of scale makes any rows look new, so it is not reported as new. An offset alone may be a new class.
        something_new=bool(sure.low[-1] > 0 and not any(one.is_stretch for one in rescalings)),
        shifts=shifts,
        has_only_moved=bool(has_same_variance and shifts is not None and shifts.any()),
        rescalings=rescalings,
        odd_columns=find_odd_columns(profiles, problem.target.profile) if profiles else [],
        label_codes=find_label_codes(profiles) if looks_new else [],
        lone_misfits=find_lone_misfit(profiles, problem.target.profile) if looks_new and not is_drifted else [],
    )


def _status(fits: Fits, least_unknown: float, changes: Changes) -> Status:
    if changes.shifts is not None:
        return Status.MOVED if changes.has_only_moved else Status.CHANGED
    if fits.kernel and not fits.kernel.misfit.significant:
        return Status.MIXTURE
    unknown = max(least_unknown, fits.unchanged.estimate.interval(0.95).low[-1])
    return Status.UNKNOWN_ROWS if unknown > 0 else Status.UNEXPLAINED if fits.kernel else Status.MIXTURE


def _evidence(
    fits: Fits,
    open_set: gate.Mixture,
    least_unknown: float,
    probabilities: gate.Probabilities,
    weighting_gap: float | None,
) -> Evidence:
    source, target = fits.estimators.source, fits.target.summary
    unknowns = open_set.centres[-1]
    may_have_drifted = list(probabilities) != [Hypothesis.UNCHANGED]
    by_neighbours = fits.is_led_by_neighbours
    return replace(
        _about_the_data(source, target, fits.confusion, float(fits.unchanged.kernel.visibility.mean())),
        n_features=max(source.width, source.n_classes if by_neighbours else 0),
        sure_unknown=float(open_set.shares[-1]) if open_set.interval(SURE).low[-1] > 0 else None,
        weighting_gap=weighting_gap,
        drift_or_new=bool(
            may_have_drifted
            and unknowns.max() - least_unknown > NEGLIGIBLE
            and np.ptp(np.append(unknowns, fits.unchanged.estimate.shares[-1])) > NEGLIGIBLE
            and unknowns.max() > NEGLIGIBLE
        ),
        lacks_rows=may_have_drifted and fits.counts is None,
        has_batches=fits.estimators.classifier.has_batches,
    )


def _about_the_data(source: PreparedSource, target: KeySummary, confusion: Confusion, visibility: float) -> Evidence:
    return Evidence(
        target_rows=round(target.count),
        has_weights=any(summary.weighted for summary in (target, *source.classes)),
        small_target=target.count < FEW_ROWS,
        small_classes=source.classes_under(FEW_ROWS),
        tiny_classes=source.tiny_classes,
        confusion=confusion,
        visibility=visibility,
        n_features=source.width,
        has_kernel=source.feature_map.find(Role.KERNEL) is not None,
    )
