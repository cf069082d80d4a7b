"""The classifier's training points, and their coordinates: an asinh of each input, then principal components.

A model holds no source rows, so the points are the cluster centres of its sketch. Where a column's noise grows with its
value, as an amplitude's does, the asinh is close to a logarithm. A batch's gain then becomes a shift, which the
classifier can take out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.k_means import cluster_means
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sketch import NO_BATCH, SourceSketch

POINTS_FROM_QUANTILES = 256  # of a class that has no sketch

PLAIN_KNEE = 2.0  # in standard deviations about the median. Beyond a knee, a value grows as its logarithm
SKEWED_KNEES = (2, 1, 0.5, 0.25)  # knees to try for a skewed column, measured from either end of its range
END = 0.01  # the quantile that stands for an end
LEAST_GAIN = 0.02  # in log-likelihood per row, for a skewed transform to be preferred
LEAST_VARIANCE = 0.01  # a floor on the within-class variance, as a fraction of the column's variance
MOST_DIMENSIONS = 96
POWER_STEPS = 3  # of the subspace iteration that finds the principal components


class Points(NamedTuple):
    """K clusters of standardised rows."""

    centres: np.ndarray  # (K, d)
    scatter: np.ndarray  # (K,): the mean squared distance from a cluster's rows to its centre
    rows: np.ndarray  # (K,)
    classes: np.ndarray  # (K,)
    batches: np.ndarray  # (K,): a number that stands for the batch's name


def source_points(sketch: SourceSketch | None, classes: Sequence[KeySummary]) -> Points | None:
    """Collect each class's training points from its sketch, or else its quantiles. A class under five rows has none."""
    parts = [part for number, summary in enumerate(classes) if (part := _class_points(sketch, number, summary))]
    return Points(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _class_points(sketch: SourceSketch | None, number: int, summary: KeySummary) -> Points | None:
    own = summary.whole_sketch
    if own and sketch and (rows := sketch.class_rows[:, number]).any():
        ours = sketch.take(rows > 0)
        return Points(
            ours.sketch.centres, ours.sketch.scatter, rows[rows > 0], np.full(len(ours.batches), number), ours.batches
        )
    if own:
        centres, scatter, rows = own.centres, own.scatter, own.parts * own.effective_rows
    elif len(summary.profile):  # format 1 has only each column's quantiles, so the columns are taken as independent
        repeated = np.tile(summary.profile.T, (POINTS_FROM_QUANTILES // summary.profile.shape[1], 1))
        centres = np.random.default_rng(number).permuted(repeated, axis=0)
        scatter, rows = np.zeros(len(centres)), np.full(len(centres), summary.sampled / len(centres))
    else:
        return None
    return Points(centres, scatter, rows, np.full(len(rows), number), np.full(len(rows), NO_BATCH))


class Asinh(NamedTuple):
    """x ↦ gain × knee × asinh((x − origin) / knee). Each array is (d,)."""

    origins: np.ndarray
    knees: np.ndarray
    gains: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Transform (n, d) standardised points, in float32."""
        origins, knees, gains = (array.astype(np.float32) for array in self)
        return np.asarray(gains * knees * np.arcsinh((points.astype(np.float32) - origins) / knees))

    def slopes(self, points: np.ndarray) -> np.ndarray:
        """Differentiate `apply` at (n, d) points."""
        return np.asarray(self.gains / np.hypot(1, (points - self.origins) / self.knees))


class Coordinates(NamedTuple):
    """From d standardised inputs to p ≤ MOST_DIMENSIONS coordinates."""

    asinh: Asinh
    centre: np.ndarray  # (d,)
    components: np.ndarray  # (d, p), orthonormal

    def apply(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give (n, d) points their (n, p) coordinates, and their (n,) squared distances from the components' span."""
        centred = self.asinh.apply(points) - self.centre
        placed = centred @ self.components
        return placed, np.maximum((centred**2).sum(axis=1) - (placed**2).sum(axis=1), 0)


def fit_coordinates(points: np.ndarray, cells: np.ndarray, is_measure: np.ndarray) -> Coordinates:
    """Fit the coordinates to (K, d) points. The (K,) `cells` number the (class, batch) pairs."""
    asinh = _fit_asinh(points, cells, is_measure)
    transformed = asinh.apply(points)
    centre = transformed.mean(axis=0)
    return Coordinates(asinh, centre, _principal_components(transformed - centre).astype(np.float32))


def _fit_asinh(points: np.ndarray, cells: np.ndarray, is_measure: np.ndarray) -> Asinh:
    """Choose for each numeric input the transform under which the cells are most nearly normal."""

    def log_likelihood(choice: Asinh) -> np.ndarray:
        values = choice.apply(points)
        within = ((values - cluster_means(values, cells)[cells]) ** 2).mean(axis=0)
        variances = within + LEAST_VARIANCE * values.var(axis=0) + 1e-9
        return np.asarray(np.log(choice.slopes(points)).mean(axis=0) - np.log(variances) / 2)

    ones = np.ones(points.shape[1])
    plain = Asinh(0 * ones, PLAIN_KNEE * ones, ones)
    ends = np.quantile(points, [END, 1 - END], axis=0)
    choices = [plain, *(Asinh(end, knee * ones, ones) for end in ends for knee in SKEWED_KNEES)]
    merits = np.array([log_likelihood(choice) for choice in choices])
    merits[0] += LEAST_GAIN
    best = Asinh(*np.array(choices)[merits.argmax(axis=0) * is_measure, :, np.arange(len(ones))].T)
    return best._replace(gains=(plain.apply(points).std(axis=0) + 1e-6) / (best.apply(points).std(axis=0) + 1e-6))


def _principal_components(centred: np.ndarray) -> np.ndarray:
    n_inputs = centred.shape[1]
    if n_inputs <= MOST_DIMENSIONS:
        return np.eye(n_inputs)
    basis = np.random.default_rng(0).standard_normal((n_inputs, MOST_DIMENSIONS), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis
