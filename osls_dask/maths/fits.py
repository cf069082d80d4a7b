"""Run the estimators on a target, and give the estimate and the probability of each hypothesis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from osls_dask.maths import gate
from osls_dask.maths.classifier.estimator import ClassifierEstimator, Counts
from osls_dask.maths.coefficients import Statistics, shipped
from osls_dask.maths.drift.far import FarRows, SourceExtent
from osls_dask.maths.estimate import Estimate, Fit, Hypothesis
from osls_dask.maths.features.block import Role
from osls_dask.maths.kernel.class_misfit import Shifted, fit_shifted
from osls_dask.maths.kernel.confusion import Confusion
from osls_dask.maths.kernel.estimator import KernelEstimator, KernelFit
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.neighbours.estimator import NeighbourEstimator, NeighbourFit
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sample import Sample

EXPECTED_DRIFT = 3.0  # added to the drift logit under align='on': twenty times the odds


class Estimators(NamedTuple):
    """All that is prepared once for a model, however many targets follow."""

    source: PreparedSource
    neighbours: NeighbourEstimator | None  # if the model has prototypes
    classifier: ClassifierEstimator
    extent: SourceExtent | None  # if its classes have sketches
    held_out_unknown: float | None

    @property
    def batches(self) -> gate.Batches:
        return gate.Batches(self.classifier.has_batches, self.held_out_unknown)


class TargetSummary(NamedTuple):
    """A target's data. The classifier uses stored counts if there are any, else the sample, else the sketch."""

    summary: KeySummary
    sample: Sample | None = None
    counts: Counts | None = None


@dataclass(frozen=True, eq=False)
class Fits:
    """The estimators' results for one target. Each estimator runs on first use."""

    estimators: Estimators
    target: TargetSummary

    @cached_property
    def kernel(self) -> KernelFit | None:
        """None if there are more classes than features."""
        source = self.estimators.source
        return None if source.is_beyond_features else KernelEstimator(source).fit(self.target.summary)

    @cached_property
    def neighbours(self) -> NeighbourFit | None:
        return self.estimators.neighbours and self.estimators.neighbours.fit(self.target.summary)

    @cached_property
    def counts(self) -> Counts | None:
        """None if the target is a summary of format 1, or if either side has only a handful of rows."""
        rows = self.target.sample or self.target.summary.whole_sketch
        return self.target.counts or (self.estimators.classifier.fit(rows) if rows else None)

    @cached_property
    def unchanged(self) -> gate.Unchanged:
        """The blend of the kernel and neighbours estimators, or the only one that is available."""
        if self.kernel:
            return gate.Unchanged.blend(
                self.kernel.signs, self.neighbours.signs if self.neighbours else None, shipped()
            )
        assert self.neighbours
        return gate.Unchanged.of_neighbours(self.neighbours.signs, self.neighbours.histograms.source.rows)

    @cached_property
    def shifted(self) -> Shifted | None:
        """The kernel fit with shifted classes. It is skipped if batches are named, as they measure drift better."""
        return fit_shifted(self.kernel.problem) if self.kernel and not self.estimators.batches.are_named else None

    @property
    def is_led_by_neighbours(self) -> bool:
        return self.unchanged.neighbours_weight > 0.5

    @property
    def confusion(self) -> Confusion:
        """The confusable classes, according to the kernel or the neighbours estimator, whichever has more weight."""
        if self.neighbours and self.is_led_by_neighbours:
            return self.neighbours.histograms.source.confusion
        return self.estimators.source.confusion

    def probabilities(self, align: str) -> gate.Probabilities:
        """Give each hypothesis's probability. The classifier runs only if the screen does not rule out drift."""
        if align == "off" or not self.estimators.source.feature_map.find(Role.KERNEL):
            return {Hypothesis.UNCHANGED: 1.0}
        logits = {"screen": -np.inf, "drift": np.inf, "local_drift": 0.0, "new": -np.inf}  # drift, with nothing new
        if align == "auto":
            logits["screen"] = float(shipped().apply("screen", self._unchanged_statistics))
        if logits["screen"] < gate.PLAIN and self.counts:
            logits |= {name: float(shipped().apply(name, self._statistics)) for name in gate.LOGITS[1:]}
            logits["drift"] += EXPECTED_DRIFT * (align == "on")
        return gate.by_hypothesis(gate.probabilities(logits))

    def estimate(self, hypothesis: Hypothesis, closed_set: bool) -> Estimate:
        """Give the estimate under one hypothesis, with its trained margins."""
        estimate = self._with_margins(hypothesis, closed_set)
        return estimate if closed_set else self._far_rows[hypothesis is not Hypothesis.UNCHANGED].under(estimate)

    def _with_margins(self, hypothesis: Hypothesis, closed_set: bool) -> Estimate:
        if hypothesis is Hypothesis.UNCHANGED and closed_set:  # no margins: they only allow for hidden new rows
            fits: list[Fit] = [fit for fit in (self.kernel, self.neighbours) if fit]
            each = [fit.estimates(closed_set)[hypothesis] for fit in fits]
            return each[0].blended(each[-1], self.unchanged.neighbours_weight)
        if hypothesis is Hypothesis.UNCHANGED:
            widened = gate.with_margins(self.unchanged.estimate, hypothesis, self._unchanged_statistics, shipped())
            return self.unchanged.estimate.blended(widened, self.unchanged.room_to_hide)
        if self.counts is None:
            return _without_unknown_share(self.unchanged.estimate)
        return gate.with_margins(self.counts.estimates(closed_set)[hypothesis], hypothesis, self._statistics, shipped())

    @cached_property
    def _far_rows(self) -> list[FarRows]:
        extent, sketch = self.estimators.extent, self.target.summary.whole_sketch
        if not (extent and sketch):
            return [FarRows(0, 0)] * 2
        return extent.far_rows(sketch, self.unchanged.estimate.shares[:-1])

    @cached_property
    def _unchanged_statistics(self) -> Statistics:
        return gate.unchanged_statistics(self.unchanged)

    @cached_property
    def _statistics(self) -> Statistics:
        assert self.counts
        return gate.statistics(self.unchanged, self.counts, self.estimators.batches, self.shifted)


def _without_unknown_share(estimate: Estimate) -> Estimate:
    """Estimate drifted classes without a classifier: divide the unknown share among them, with wide errors."""
    known, unknown = estimate.shares[:-1] + 1e-9, estimate.shares[-1]
    deviations = np.append(np.hypot(estimate.above[:-1], unknown / 2), 0)
    return Estimate(np.append(known / known.sum(), 0), estimate.covariance, deviations, deviations)
