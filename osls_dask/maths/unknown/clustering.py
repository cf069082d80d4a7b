"""From a sample of unknown rows to their clusters.

A mixture with more components than there are clusters is fitted to the sample. Components with no density valley
between them are joined. Groups of mostly known rows, and groups scattered around the known classes, count as
*outliers*.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.unknown.joining import Components
from osls_dask.maths.unknown.mixture import LEAST_ROWS, Mixture
from osls_dask.maths.unknown.space import KnownClasses, Points, Space

MOST_CLUSTERS = 20
FITTED_ROWS = 4000  # that the mixture is fitted to, in about a second


class UnknownRows(NamedTuple):
    """Rows that were drawn in proportion to their weight times their probability of being unknown."""

    points: Points
    masses: np.ndarray  # (n,): the unknown weight that each stands for
    probabilities: np.ndarray  # (n,): of being unknown

    @property
    def counts(self) -> np.ndarray:
        """The masses, scaled so that they add up to Kish's effective sample size."""
        return self.masses * self.masses.sum() / (self.masses**2).sum()


@dataclass(frozen=True, eq=False)
class Clustering:
    """Gives any row its probabilities of being in each of k clusters, the largest first, and of being an outlier."""

    space: Space
    mixture: Mixture
    owners: np.ndarray  # (K, k + 1): 1 where a component belongs to a cluster, or (last) to the outliers

    @classmethod
    def fit(cls, known: KnownClasses, sample: UnknownRows, is_new: np.ndarray) -> Self | None:
        """Find the clusters, if there are any. `is_new` says which of `Points.marks` the known classes lack."""
        if np.sum(sample.probabilities > 0.5) < LEAST_ROWS:
            return None
        space = Space.fit(known, sample.points, sample.masses, is_new)
        coordinates = space.coordinates(sample.points)
        if not coordinates.shape[1]:  # there are only levels, and none is frequent
            return None
        centre = np.average(coordinates, axis=0, weights=sample.masses)
        centre[: space.measure_axes.size] = space.measure_axes.along(known.whitened_centres).mean(axis=0)
        mixture = Mixture.fit(coordinates, sample.counts, centre)
        components = mixture.memberships(coordinates).argmax(axis=1)
        assigned = Components(
            space, space.whitened(sample.points), coordinates, sample.counts, sample.probabilities, components
        )
        clusters = assigned.clusters(mixture.size)[:MOST_CLUSTERS]
        numbers = np.full(len(mixture.weights), len(clusters))
        for number, group in enumerate(clusters):
            numbers[list(group)] = number
        return cls(space, mixture, np.eye(len(clusters) + 1)[numbers]) if clusters else None

    @property
    def size(self) -> int:
        return int(self.owners.shape[1]) - 1

    def memberships(self, coordinates: np.ndarray) -> np.ndarray:
        """The (n, k + 1) probabilities for rows with (n, q) coordinates in `space`, given that they are unknown."""
        return self.mixture.memberships(coordinates) @ self.owners


def thinned(masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep at most FITTED_ROWS of a sample, by priority sampling (Duffield). Returns indices and new masses."""
    if len(masses) <= FITTED_ROWS:
        return np.arange(len(masses)), masses
    priorities = masses / (1 - np.random.default_rng(0).random(len(masses)))
    order = np.argsort(-priorities, kind="stable")
    kept = np.sort(order[:FITTED_ROWS])
    return kept, np.maximum(masses[kept], priorities[order[FITTED_ROWS]])
