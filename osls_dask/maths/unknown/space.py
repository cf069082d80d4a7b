"""The few coordinates in which unknown rows are clustered. *Measures* are the numeric inputs, as opposed to levels.

The unit is a within-class standard deviation, and differences under `RESOLUTION` are ignored. Two levels that the
classes have lie 2 × RESOLUTION apart. That is just too near to split a cluster, so a split takes several columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.summaries.k_means import BLOCK_VALUES, squared_distances
from osls_dask.maths.summaries.sketch import Sketch

SPARE = 10  # extra directions in the randomised SVD, which make the wanted ones more exact
POWER_STEPS = 4

LONG_DIRECTIONS = 32  # the principal directions of the within-class covariance that whitening shrinks
LEAST_REST = 0.25  # the variance of any other direction. A new class need not be as flat as the known ones are

RESOLUTION = 0.5
MEASURE_AXES = 12
LEVEL_AXES = 6  # for the levels that the classes have, and as many for the new ones
NEW_LEVEL = 16.0  # the length of a new level's coordinate, at which not even a wide component spans it
OFF_AXES = 4.0  # the coordinate for distance from the axes is this times the logarithm of that distance
NEIGHBOUR = 5  # a row's isolation is its distance to its neighbour of this rank
DONORS = 256  # complete rows; a row's missing measures are copied from the nearest of them


def long_directions(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest singular values of (n, d) rows and their (d, k) directions, by a randomised SVD (Halko)."""
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], min(most + SPARE, *rows.shape)))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    _, lengths, turns = np.linalg.svd(rows @ basis, full_matrices=False)
    return lengths[:most], basis @ turns[:most].T


@dataclass(frozen=True, eq=False)
class KnownClasses:
    """The classes' centres in m measures, and their within-class covariance as low rank plus `rest` × I."""

    centres: np.ndarray  # (c, m), standardised
    units: np.ndarray  # (m,): what each measure is divided by before whitening
    directions: np.ndarray  # (m, k), orthonormal
    variances: np.ndarray  # (k,): along those directions, in addition to `rest`
    rest: float

    @classmethod
    def from_sketches(
        cls, centres: np.ndarray, units: np.ndarray, sketches: Sequence[Sketch], measures: np.ndarray
    ) -> Self:
        """Estimate the covariance from the classes' sketches, if any. The (d,) mask `measures` picks the m inputs."""
        if not sketches or not len(units):
            return cls(centres, units, np.zeros((len(units), 0)), np.zeros(0), 1.0)
        gaps = [np.sqrt(one.parts)[:, None] * (one.centres - one.parts @ one.centres) for one in sketches]
        scaled = np.vstack(gaps)[:, measures] / (units * np.sqrt(len(sketches)))
        lengths, directions = long_directions(scaled, LONG_DIRECTIONS)
        rest = max(1 - float((lengths**2).sum()) / len(units), LEAST_REST)
        return cls(centres, units, directions, lengths**2, rest)

    def whitened(self, measures: np.ndarray) -> np.ndarray:
        """Whiten (n, m) standardised measures by the within-class covariance."""
        scaled = measures / self.units
        shrinking = 1 - np.sqrt(self.rest / (self.variances + self.rest))
        return np.asarray((scaled - (scaled @ self.directions * shrinking) @ self.directions.T) / np.sqrt(self.rest))

    @cached_property
    def whitened_centres(self) -> np.ndarray:
        return self.whitened(self.centres)


def steps_between(values: np.ndarray) -> np.ndarray:
    """The least gap between two different values of each column of (n, m), or 0. It is 1 for counts, in their unit."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    least = np.where(gaps > 1e-4, gaps, np.inf).min(axis=0, initial=np.inf)  # smaller gaps are float32's rounding
    return np.where(np.isfinite(least), least, 0)


class Points(NamedTuple):
    """Rows, as they are clustered."""

    measures: np.ndarray  # (n, m): standardised, and NaN where they are missing
    marks: np.ndarray  # (n, j): whether the row has each of some levels, or lacks each of some columns


class Axes(NamedTuple):
    """The principal axes of some rows."""

    origin: np.ndarray  # (width,)
    directions: np.ndarray  # (width, k), orthonormal

    @classmethod
    def fit(cls, rows: np.ndarray, weights: np.ndarray, most: int) -> Self:
        """Fit at most `most` axes to (n, width) weighted rows. Few columns are kept as is; isolated rows weigh less."""
        origin = np.average(rows, axis=0, weights=weights)
        if rows.shape[1] <= most:
            return cls(origin, np.eye(rows.shape[1]))
        squares = _squared_reaches(rows) + RESOLUTION**2
        tamed = weights * np.minimum(np.median(squares) / squares, 1) ** 2
        origin = np.average(rows, axis=0, weights=tamed)
        scaled = (rows - origin) * np.sqrt(tamed)[:, None]
        return cls(origin, long_directions(scaled, most)[1])

    @property
    def size(self) -> int:
        return int(self.directions.shape[1])

    def along(self, rows: np.ndarray) -> np.ndarray:
        """The (n, k) coordinates of (n, width) rows."""
        return (rows - self.origin) @ self.directions


@dataclass(frozen=True, eq=False)
class Space:
    """The coordinates, in order: the measures' axes, the distance from them, known levels' axes, new levels' axes."""

    known: KnownClasses
    donors: np.ndarray  # (any, m), standardised
    is_new: np.ndarray  # (j,): for each of `Points.marks`, whether the known classes almost never have it
    measure_axes: Axes
    usual_axes: Axes
    new_axes: Axes

    @classmethod
    def fit(cls, known: KnownClasses, sample: Points, weights: np.ndarray, is_new: np.ndarray) -> Self:
        """Choose the axes that show most of a sample of unknown rows."""
        whole = sample.measures[~np.isnan(sample.measures).any(axis=1)]
        donors = np.vstack([known.centres, whole[:: len(whole) // DONORS + 1]])
        whitened = known.whitened(_filled(sample.measures, donors, known.units))
        usual, new = _level_blocks(sample.marks, is_new)
        level_axes = Axes.fit(usual, weights, LEVEL_AXES), Axes.fit(new, weights, LEVEL_AXES)
        return cls(known, donors, is_new, Axes.fit(whitened, weights, MEASURE_AXES), *level_axes)

    @property
    def blocks(self) -> tuple[slice, slice, slice]:
        """The coordinates that come from the measures, from the usual levels and from the new ones."""
        first_usual = self.measure_axes.size + self._has_rest
        first_new = first_usual + self.usual_axes.size
        return slice(0, first_usual), slice(first_usual, first_new), slice(first_new, None)

    def whitened(self, points: Points) -> np.ndarray:
        """All the measures of some points, (n, m), in the known classes' units and with none missing."""
        return self.known.whitened(_filled(points.measures, self.donors, self.known.units))

    def coordinates(self, points: Points) -> np.ndarray:
        """The (n, q) coordinates of some points."""
        whitened = self.whitened(points)
        along = self.measure_axes.along(whitened)
        blocks = [along]
        if self._has_rest:
            rest = ((whitened - self.measure_axes.origin) ** 2).sum(axis=1) - (along**2).sum(axis=1)
            blocks.append(OFF_AXES / 2 * np.log(np.maximum(rest, 0) + MEASURE_AXES)[:, None])
        usual, new = _level_blocks(points.marks, self.is_new)
        return np.hstack([*blocks, self.usual_axes.along(usual), self.new_axes.along(new)])

    @property
    def _has_rest(self) -> bool:
        return len(self.known.units) > self.measure_axes.size


def _squared_reaches(rows: np.ndarray) -> np.ndarray:
    """The squared distance from each of (n, width) rows to its neighbour of rank NEIGHBOUR."""
    rows = rows.astype(np.float32)
    rank = min(NEIGHBOUR, len(rows) - 1)
    blocks = np.array_split(rows, len(rows) ** 2 // BLOCK_VALUES + 1)
    return np.concatenate([np.partition(squared_distances(block, rows), rank)[:, rank] for block in blocks])


def _level_blocks(marks: np.ndarray, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return marks[:, ~is_new] * (np.sqrt(2) * RESOLUTION), marks[:, is_new] * NEW_LEVEL


def _filled(measures: np.ndarray, donors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Fill missing measures from the nearest donor. One constant fill value would look like a cluster."""
    lacking = np.flatnonzero(np.isnan(measures).any(axis=1))
    if not len(lacking):
        return measures
    is_present = ~np.isnan(measures[lacking])
    present = np.where(is_present, measures[lacking], 0)
    scaled = donors / units
    nearest = (is_present @ (scaled**2).T - 2 * (present / units) @ scaled.T).argmin(axis=1)
    filled = measures.copy()
    filled[lacking] = np.where(is_present, present, donors[nearest])
    return filled
