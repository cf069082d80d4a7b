"""From a sample of unknown rows to their clusters.

A mixture describes the sample, in more components than there are clusters. Those that no valley parts are joined. What
is then mostly known rows, or is scattered around the known classes, is left to the *strays*.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.unknown.joining import Components
from osls_dask.maths.unknown.mixture import LEAST_ROWS, Mixture
from osls_dask.maths.unknown.space import KnownClasses, Points, Space

MOST_CLUSTERS = 20
FITTED_ROWS = 4000  # that the mixture is fitted to, in about a second


class Sample(NamedTuple):
    """Rows that were drawn by their weight and their chance of being unknown."""

    points: Points
    masses: np.ndarray  # (n,): the unknown weight that each stands for
    probabilities: np.ndarray  # (n,)

    @property
    def counts(self) -> np.ndarray:
        """The masses, scaled so that they add up to the equal rows that they are worth."""
        return self.masses * self.masses.sum() / (self.masses**2).sum()


@dataclass(frozen=True, eq=False)
class Clustering:
    """Gives any row its chances of being in each of k clusters, of which the largest is first, and of being a stray."""

    space: Space
    mixture: Mixture
    owners: np.ndarray  # (K, k + 1): 1 where a component belongs to a cluster, or to the strays

    @classmethod
    def fit(cls, known: KnownClasses, sample: Sample, is_new: np.ndarray) -> Self | None:
        """Find the clusters, if there are any. `is_new` says which of the sample's marks the classes lack."""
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
        heaps = Components(
            space, space.whitened(sample.points), coordinates, sample.counts, sample.probabilities, components
        )
        clusters = heaps.clusters(mixture.size)[:MOST_CLUSTERS]
        numbers = np.full(len(mixture.weights), len(clusters))
        for number, group in enumerate(clusters):
            numbers[list(group)] = number
        return cls(space, mixture, np.eye(len(clusters) + 1)[numbers]) if clusters else None

    @property
    def size(self) -> int:
        return int(self.owners.shape[1]) - 1

    def memberships(self, coordinates: np.ndarray) -> np.ndarray:
        """(n, k + 1), for rows that are taken to be unknown and have these (n, q) coordinates in its space."""
        return self.mixture.memberships(coordinates) @ self.owners


def thinned(masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep at most FITTED_ROWS of a sample, by Duffield's priorities. Returns their indices and their new masses."""
    if len(masses) <= FITTED_ROWS:
        return np.arange(len(masses)), masses
    priorities = masses / (1 - np.random.default_rng(0).random(len(masses)))
    order = np.argsort(-priorities, kind="stable")
    kept = np.sort(order[:FITTED_ROWS])
    return kept, np.maximum(masses[kept], priorities[order[FITTED_ROWS]])
