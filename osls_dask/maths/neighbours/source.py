"""The source classes' histograms, in the forms that a solve needs. They are prepared once per model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from osls_dask.maths.features.prototypes import PrototypeBlock
from osls_dask.maths.kernel.confusion import RESOLVED, Confusion, linked_sets
from osls_dask.maths.summaries.histogram import BANDS, CELLS_EACH
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sketch import LEAST_ROWS

CROSS_FITTED_ROWS = 2 * LEAST_ROWS  # a smaller class may have too few outside some fold for a prototype


@dataclass(frozen=True, eq=False)
class SourceHistograms:
    """Each class's histogram. It is cross-fitted: no row is compared with a prototype that it helped to build."""

    parts: sparse.csr_array  # (c, K × CELLS_EACH)
    rows: np.ndarray  # (c,): the number of rows in each histogram

    @classmethod
    def prepare(cls, classes: Sequence[KeySummary], prototypes: PrototypeBlock | None) -> Self | None:
        """Gather the classes' histograms, if the model has prototypes."""
        if prototypes is None:
            return None
        histograms = [summary.histogram for summary in classes]
        ends = np.cumsum([0, *(len(histogram.cells) for histogram in histograms)])
        cells, parts, _ = (np.concatenate(arrays) for arrays in zip(*histograms, strict=True))
        matrix = sparse.csr_array((parts, cells, ends), shape=(len(classes), prototypes.n_classes * CELLS_EACH))
        return cls(matrix, np.array([summary.sampled for summary in classes], float))

    @property
    def n_nearest(self) -> int:
        """K, the number of the prototypes' classes."""
        return int(self.parts.shape[1] // CELLS_EACH)

    @property
    def is_tiny(self) -> np.ndarray:
        """(c,): whether a class has so few rows that its rows in a target may look new."""
        return self.rows < CROSS_FITTED_ROWS

    @cached_property
    def by_nearest(self) -> np.ndarray:
        """The confusion matrix, (c, K)."""
        adding = sparse.kron(sparse.eye_array(self.n_nearest), np.ones((CELLS_EACH, 1)))
        return np.asarray((self.parts @ adding).toarray())

    @cached_property
    def steadied(self) -> np.ndarray:
        """The confusion matrix, denoised by moving one row from each cell to the class's largest cell."""
        confusion = self.by_nearest
        steadied = np.maximum(confusion - 1 / self.rows[:, None], 0)
        steadied[np.arange(len(confusion)), confusion.argmax(axis=1)] += 1 - steadied.sum(axis=1)
        return steadied

    @cached_property
    def is_placed(self) -> np.ndarray:
        """(c,): whether a class can be recognised. One too small for any prototype would take its neighbour's rows."""
        is_placed = self.rows >= LEAST_ROWS
        return is_placed | ~is_placed.any()

    def mixture(self, mix: np.ndarray) -> np.ndarray:
        """The (K, 2, BANDS) histogram of the classes in this (c,) mix."""
        return np.asarray(mix @ self.parts).reshape(-1, 2, BANDS)

    @cached_property
    def confusion(self) -> Confusion:
        """The sets of classes whose rows of the confusion matrix differ only by sampling noise (Hellinger distance)."""
        roots = np.sqrt(self.by_nearest)
        squared_distances = 2 - 2 * roots @ roots.T
        # Between identical classes, each occupied cell adds about (1/n_i + 1/n_j) / 4 to the squared distance.
        noise = (1 / self.rows[:, None] + 1 / self.rows) / 4
        cells = np.count_nonzero(roots, axis=1)
        freedom = np.maximum(np.maximum.outer(cells, cells) - 1, 1)
        are_confusable = squared_distances < np.minimum(noise * (freedom + RESOLVED * np.sqrt(2 * freedom)), 1)
        confusable = linked_sets(are_confusable & np.outer(~self.is_tiny, ~self.is_tiny))
        return Confusion(confusable, confusable)
