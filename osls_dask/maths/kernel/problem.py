"""One estimate's problem: the prepared source beside the summary of one target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from osls_dask.maths.features.block import Role
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.summaries.folds import KeyFold, SourceFold, split
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Cholesky, Symmetric

FLOOR = 0.1  # the weight of S_even that is added, so that a class that seems absent still has a covariance
FEW_ROWS = 100  # a class or a target with fewer allows only a rough estimate
# From this many rows per feature, a target's sampling error is so small that eigenproblems and traces must be exact.
AMPLE_ROWS = 500
FEW_FEATURES = 256  # with no more features, the exact computations are about as fast as the approximations


@dataclass(frozen=True, eq=False)
class Fold:
    """The classes and the target, as one fold sees them."""

    source: SourceFold
    target: KeyFold

    @property
    def target_second_moment(self) -> Symmetric:
        """S_Q."""
        return self.target.fitting.second_moment

    def checking_covariance(self, weights: np.ndarray) -> Symmetric:
        """Σ w_i Σ_i, from the samples that M did not see. The target has the last of the c + 1 weights."""
        return mixed_covariance([*self.source.checking, self.target.checking], weights)

    def residual_covariance(self, shares: np.ndarray, least_class_rows: int = 1) -> Symmetric:
        """The sampling covariance of this fold's own q − V α."""
        class_rows = [max(one.rows, least_class_rows) for one in self.source.classes]
        return self.checking_covariance(np.append(shares**2, 1) / [*class_rows, self.target.rows])


@dataclass(eq=False)
class Problem:
    """Find the α for which V α is nearest to q. The source and the target have the same features."""

    source: PreparedSource
    target: KeySummary

    @classmethod
    def pose(cls, source: PreparedSource, target: KeySummary) -> Self:
        """Set up the problem for a target's summary, which is given a constant feature if the source has one."""
        target = target.expanded()  # a copy, so that what a solve caches on it does not stay with the record
        if source.feature_map.find(Role.CONSTANT):
            target = target.with_constant()
        return cls(source, target)

    @property
    def has_weights(self) -> bool:
        """Whether the rows of either side are weighted or repeated."""
        return any(summary.weighted for summary in (self.target, *self.source.classes))

    @property
    def has_profile(self) -> bool:
        """Whether the target's quantiles are good enough to compare its columns with the source's."""
        return self.target.count >= FEW_ROWS and any(len(sample.profile) for sample in self.target.samples)

    @property
    def width(self) -> int:
        return self.source.width

    @property
    def uses_subspace(self) -> bool:
        """Whether the target is small enough to use Krylov subspaces and random trace probes (spectrum.py)."""
        return self.width > FEW_FEATURES and self.target.count < AMPLE_ROWS * self.width

    @cached_property
    def folds(self) -> list[Fold]:
        return [Fold(*pair) for pair in zip(self.source.folds, split(self.target, 1), strict=True)]

    @property
    def floored_target_moment(self) -> Symmetric:
        """S_Q + FLOOR S_even, over both folds."""
        terms = [(1 / 2, fold.target_second_moment) for fold in self.folds]
        return Symmetric.sum_of(*terms, *((FLOOR / 2, fold.source.even_second_moment) for fold in self.folds))

    @cached_property
    def misfit_metric(self) -> Symmetric:
        """S_Q plus a ridge of one mean eigenvalue, so that a misfit ignores poorly sampled directions."""
        larger_ridge = self.ridge.diagonal + self.source.ridge_units - self.source.ridges
        return self.floored_target_moment + Symmetric.diagonal_of(larger_ridge)

    @cached_property
    def misfit_factor(self) -> Cholesky:
        return self.misfit_metric.factor()

    @cached_property
    def ridge(self) -> Symmetric:
        return self.source.ridge_beside([fold.target_second_moment for fold in self.folds])
