"""Batch effects: a row of class k in batch b is x = μ_k + s_b + t_kb + e. Estimate the covariances of s and t."""

from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.k_means import cluster_means, renumbered

# Each pair is for (s, t). UNMEASURED and FLOORS are multiples of the within-class covariance.
UNMEASURED = (0.7, 0.15)  # the covariances of the shifts, if the source has no batches
FLOORS = (0.05, 0.02)  # added to measured covariances, since a few batches span few directions
TO_DIAGONAL = (0.4, 0.3)  # the shrinkage of measured covariances towards their diagonals


class Shifts(NamedTuple):
    """What a two-way fit of the cells' means finds. A cell is one class in one batch."""

    of_batches: np.ndarray  # (batches, p)
    of_cells: np.ndarray  # (cells, p)


class BatchEffects(NamedTuple):
    """The (p, p) covariances of the batch's shift s, and of a class's shift t within a batch."""

    of_batch: np.ndarray
    of_class: np.ndarray


def fit_shifts(points: np.ndarray, classes: np.ndarray, batches: np.ndarray, movable: np.ndarray) -> Shifts:
    """Fit cell mean = batch's shift + class's mean, by least squares. `movable` is a (p, p) mask for the shifts."""
    n_batches, n_classes = batches.max() + 1, classes.max() + 1
    cells = renumbered(batches * n_classes + classes)
    _, firsts, sizes = np.unique(cells, return_index=True, return_counts=True)
    weights = sizes / (sizes + 2)  # the mean of a cell of one or two points is mostly noise
    design = np.hstack([np.eye(n_batches)[batches[firsts]], np.eye(n_classes)[classes[firsts]]])
    ridge = np.diag([0.01] * n_batches + [1e-6] * n_classes)  # it centres the batches' shifts on 0
    means = cluster_means(points, cells)
    effects = np.linalg.solve((design.T * weights) @ design + ridge, (design.T * weights) @ means)
    residuals = (means - design @ effects) * np.sqrt(weights / weights.mean())[:, None]
    return Shifts(effects[:n_batches] @ movable, residuals)


def batch_effects(shifts: Shifts | None, within: np.ndarray, movable: np.ndarray) -> BatchEffects:
    """Estimate the covariances from any measured shifts, and from the (p, p) covariance within a class."""
    if shifts is None:
        of_batch, of_class = (part * within for part in UNMEASURED)
    else:
        of_batch, of_class = (
            _shrunk(measured, pull) + floor * within
            for measured, pull, floor in zip(shifts, TO_DIAGONAL, FLOORS, strict=True)
        )
    return BatchEffects(movable @ of_batch @ movable, of_class)


def _shrunk(shifts: np.ndarray, pull: float) -> np.ndarray:
    covariance = shifts.T @ shifts / len(shifts)
    return (1 - pull) * covariance + pull * np.diag(np.diag(covariance))
