"""Find confusable classes: those whose mean features are close to a combination of other classes' means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from osls_dask.maths.published import invertible, optimal_m
from osls_dask.maths.summaries.folds import SourceFold
from osls_dask.maths.summaries.moments import with_distinct_covariances
from osls_dask.maths.summaries.symmetric import Symmetric

RESOLVED = 4.0  # standard errors by which a class must differ from the nearest combination of the others
DISTINCT = 0.25  # the same distance in standard deviations of one row; below it, a class is flagged as similar
LEAST_IMITATION = 0.5  # a combination whose absolute weights sum to less than this is ignored
LEAST_SIGNAL = 1e-3  # a smaller contrast is rounding; identical classes have no variance to compare it with
PARTNER = 0.25  # a class joins the confusable set if its weight is at least this fraction of the largest
MOST_PARTNERS = 4


class Confusion(NamedTuple):
    """Sets of the classes' indices."""

    unresolved: list[list[int]]  # sets whose total share cannot be divided at all
    similar: list[list[int]]  # the unresolved sets, and sets whose classes differ only slightly


def find_confusion(
    folds: Sequence[SourceFold], weighted_means: Sequence[np.ndarray], class_rows: np.ndarray
) -> Confusion:
    """Test each class against the nearest combination of the others. Row i of M is that contrast for class i.

    The contrast is measured on rows that M did not see. Between identical classes it only fitted noise, so it vanishes
    on those rows. `weighted_means` has each fold's Σ⁻¹ V, (D, c).
    """
    n_classes = len(class_rows)
    pairs = zip(folds, weighted_means, strict=True)
    matrices, grams = zip(*(optimal_m(fold.fitting_means, weighted) for fold, weighted in pairs), strict=True)
    response = np.mean([m @ fold.means for m, fold in zip(matrices, folds, strict=True)], axis=0)
    inverse = np.linalg.inv(invertible(np.mean(grams, axis=0)))
    unresolved = np.zeros((n_classes, n_classes), bool)
    similar = np.zeros((n_classes, n_classes), bool)
    for index in range(n_classes):
        contrast = inverse[:, index] / inverse[index, index]
        imitation = np.abs(contrast)
        imitation[index] = 0
        if imitation.sum() < LEAST_IMITATION:  # no combination of other classes resembles this one
            continue
        leading = np.argsort(-imitation)[:MOST_PARTNERS]
        partners = leading[imitation[leading] >= PARTNER * imitation.max()]
        involved = [index, *partners]
        weights = np.zeros(n_classes)
        weights[involved] = contrast[involved] ** 2 / class_rows[involved]
        signal = response[index] @ contrast
        variance = _variance(folds, [m[index] for m in matrices], weights)
        variance_of_one_row = variance / weights.sum()
        unresolved[index, partners] = signal < max(RESOLVED * variance**0.5, LEAST_SIGNAL)
        similar[index, partners] = signal < DISTINCT * variance_of_one_row**0.5
    return Confusion(linked_sets(unresolved), linked_sets(unresolved | similar))


def _variance(folds: Sequence[SourceFold], rows_of_m: Sequence[np.ndarray], weights: np.ndarray) -> float:
    """Σ w_i fᵀ Σ_i f for one row f of M, averaged over the folds."""
    by_fold = []
    for fold, row in zip(folds, rows_of_m, strict=True):
        distinct = with_distinct_covariances(fold.checking, weights)
        by_fold.append(sum(weight * Symmetric(part.covariance).form(row) for part, weight in distinct if weight))
    return max(float(np.mean(by_fold)), 0.0)


def linked_sets(links: np.ndarray) -> list[list[int]]:
    """Find the sets of two classes or more that the (c, c) links join."""
    if not links.any():
        return []
    count, components = csgraph.connected_components(links, directed=False)
    sets = [np.flatnonzero(components == number).tolist() for number in range(count)]
    return [members for members in sets if len(members) > 1]
