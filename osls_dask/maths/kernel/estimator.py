"""The kernel estimator: match the target's mean of φ by a mixture of the classes' means."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from osls_dask.maths.estimate import Estimate, Hypothesis
from osls_dask.maths.kernel.class_misfit import ClassMisfit, measure_class_misfit
from osls_dask.maths.kernel.diagnostics import Misfit, cross_fitted_criterion, diagnose, measure_misfit
from osls_dask.maths.kernel.equations import Equations, Noise, Projection, project_identity, project_plug_in
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.robust import RobustShares, RobustWeighting, robust_estimate, sampling_estimate
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.summaries.key_summary import KeySummary

SPILL = 0.004  # the misfit that new rows give a neighbouring class, since a least-squares fit is smooth
GAP_ERRORS = 3  # standard errors by which a published weighting must differ from robust to count as biased


class KernelSigns(NamedTuple):
    """The statistics of a kernel fit that the gate uses."""

    estimate: Estimate  # robust, in the open set
    misfit: ClassMisfit
    visibility: np.ndarray  # (c,): the part of each class that would be seen as new, if the source lacked it
    class_rows: np.ndarray  # (c,)

    @property
    def quiet_share(self) -> float:
        """The total of the classes' lower bounds, each discounted as its misfit exceeds that of an unchanged class."""
        sure = np.maximum(self.estimate.shares - 2 * self.estimate.below, 0)[:-1]
        return float(sure @ np.exp(-self.misfit.excess / (self.misfit.chance + SPILL)))


@dataclass(frozen=True, eq=False)
class KernelFit:
    """The kernel estimator's fit. It always has the robust open-set shares, against which the others are checked."""

    problem: Problem
    weighting: RobustWeighting
    open_set: RobustShares
    misfit: Misfit

    @cached_property
    def signs(self) -> KernelSigns:
        estimate = robust_estimate(self.problem, self.open_set)
        source = self.problem.source
        misfit = measure_class_misfit(self.problem, estimate.shares[:-1])
        return KernelSigns(estimate, misfit, source.visibility, source.class_rows)

    def estimates(self, closed_set: bool) -> dict[Hypothesis, Estimate]:
        """Give the robust shares."""
        estimate = robust_estimate(self.problem, self._closed_set) if closed_set else self.signs.estimate
        return {Hypothesis.UNCHANGED: estimate}

    def project(self, weighting: str, closed_set: bool) -> Projection:
        """Find the shares in any weighting."""
        problem = self.problem
        if weighting == "robust":
            return (self._closed_set if closed_set else self.open_set).projection
        if weighting == "identity":
            return project_identity(problem, closed_set)
        # Where V loses rank, a Euclidean projection would spread the noise between confusable classes over the others.
        euclidean = weighting == "optimal" and not problem.source.confusion.unresolved
        return project_plug_in(problem, Equations.at_even_shares(problem), closed_set, euclidean)

    def unbiased(self, projection: Projection) -> Estimate:
        """Turn a projection into an estimate with sampling error only."""
        return sampling_estimate(projection, Noise(self.problem, projection.shares))

    def gap_from_robust(self, other: Estimate, closed_set: bool) -> float | None:
        """Measure another weighting's largest distance from robust, if chance cannot explain it."""
        robust = self.estimates(closed_set)[Hypothesis.UNCHANGED]
        gaps = np.abs(other.shares - robust.shares)
        chance = GAP_ERRORS * np.hypot(other.above, robust.above) + 1e-9
        return float(gaps.max()) if self.misfit.significant and (gaps > chance).any() else None

    def diagnostics(self, projection: Projection, weighting: str) -> dict[str, float | bool]:
        """Give the published bounds for a projection, and what the robust weighting chose."""
        robust = self._closed_set if projection.closed_set else self.open_set
        chosen = {"threshold": float(robust.threshold), "gain": float(robust.gain)}
        criterion = cross_fitted_criterion(self.problem, projection, weighting)
        return diagnose(self.problem, projection.shares, criterion, self.problem.source.ridges[0], self.misfit) | chosen

    @cached_property
    def _closed_set(self) -> RobustShares:
        return self.weighting.closed_set()


class KernelEstimator(NamedTuple):
    """The estimator for unchanged classes. It counts any drift as unknown rows."""

    source: PreparedSource

    def fit(self, target: KeySummary) -> KernelFit:
        """Find the robust shares. The target must have the source's features."""
        problem = Problem.pose(self.source, target)
        weighting = RobustWeighting.find_excess(problem)
        open_set = weighting.open_set()
        return KernelFit(problem, weighting, open_set, measure_misfit(problem, open_set.projection.shares))
