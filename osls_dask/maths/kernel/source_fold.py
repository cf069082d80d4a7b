"""The source's half of a fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from osls_dask.maths.summaries.folds import KeyFold
from osls_dask.maths.summaries.moments import Moments, mixed_covariance, mixed_second_moment
from osls_dask.maths.summaries.symmetric import Symmetric


@dataclass(frozen=True, eq=False)
class SourceFold:
    """The classes, as one fold sees them."""

    classes: Sequence[KeyFold]

    @property
    def fitting(self) -> list[Moments]:
        return [one.fitting for one in self.classes]

    @property
    def checking(self) -> list[Moments]:
        return [one.checking for one in self.classes]

    @cached_property
    def fitting_means(self) -> np.ndarray:
        """V of the sample that builds M, (D, c)."""
        return np.stack([sample.mean for sample in self.fitting], axis=1)

    @cached_property
    def means(self) -> np.ndarray:
        """V of the rows outside that sample, (D, c)."""
        return np.stack([one.mean for one in self.classes], axis=1)

    @property
    def even_covariance(self) -> Symmetric:
        """Σ_α at even shares."""
        return mixed_covariance(self.fitting, self._even_shares)

    @cached_property
    def even_second_moment(self) -> Symmetric:
        """S_even."""
        return mixed_second_moment(self.fitting, self._even_shares)

    @property
    def _even_shares(self) -> np.ndarray:
        return np.full(len(self.classes), 1 / len(self.classes))
