"""A model holds no source rows. So labelled rows are made up, around the centres of its classes' sketches."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.features.classifiers import INPUT_CLIP
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.summaries.k_means import BLOCK_VALUES, nearest_centres, squared_distances
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sketch import Sketch, join_sketches

LENDERS = 6  # the target's clusters nearest to a centre, whose rows' offsets show the shape of the data there
MOST_LENT = 8192  # of the target's rows


@dataclass(frozen=True, eq=False)
class Lent:
    """The offsets of a target's rows from their centres, for K other centres to borrow.

    Whole clusters lend. The offsets of the nearest rows would lean towards the borrower, and so widen its class.
    """

    offsets: np.ndarray  # (n, d): cluster by cluster, and each over the root of its cluster's scatter
    bounds: np.ndarray  # (clusters + 1,): of each one's offsets
    lenders: np.ndarray  # (K, any): the clusters nearest to each centre

    @classmethod
    def from_rows(cls, rows: np.ndarray, sketch: Sketch, centres: np.ndarray) -> Self:
        """Take them from (n, d) rows in random order, which that sketch was made of."""
        rows = rows[:MOST_LENT]
        members = nearest_centres(rows, sketch.centres)
        offsets = (rows - sketch.centres[members]) / np.sqrt(sketch.scatter[members, None] + 1e-12)
        present, sizes = np.unique(members, return_counts=True)
        count = min(LENDERS, len(present))
        runs = np.array_split(centres, len(centres) * len(present) // BLOCK_VALUES + 1)
        squares = (squared_distances(run, sketch.centres[present]) for run in runs)
        lenders = np.vstack([np.argpartition(each, count - 1, axis=1)[:, :count] for each in squares])
        return cls(
            offsets[np.argsort(members, kind="stable")].astype(np.float32), np.append(0, sizes.cumsum()), lenders
        )

    def borrow(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an offset for each of (n,) centres, (n, d)."""
        lenders = self.lenders[chosen, rng.integers(self.lenders.shape[1], size=len(chosen))]
        return np.asarray(self.offsets[rng.integers(self.bounds[lenders], self.bounds[lenders + 1])])


@dataclass(frozen=True, eq=False)
class SyntheticRows:
    """The K centres of all the classes, where they are in one target."""

    centres: np.ndarray  # (K, d)
    radii: np.ndarray  # (K,): the root mean square distance of a row from its centre
    classes: np.ndarray  # (K,)
    parts: np.ndarray  # (K,): of its class
    lent: Lent | None

    @classmethod
    def prepare(cls, source: PreparedSource, moves: np.ndarray | None, rows: np.ndarray, target: Sketch | None) -> Self:
        """Move each class's sketch by any (c, d) moves. The target has (n, d) rows in random order, and any sketch."""
        sketches = [_sketch_or_centre(summary, source.class_std) for summary in source.classes]
        joined = join_sketches(sketches)
        classes = np.repeat(np.arange(len(sketches)), [len(sketch.centres) for sketch in sketches])
        centres = (joined.centres if moves is None else joined.centres + moves[classes]).astype(np.float32)
        radii = np.sqrt(joined.scatter).astype(np.float32)
        parts = np.concatenate([sketch.parts for sketch in sketches])
        return cls(centres, radii, classes, parts, Lent.from_rows(rows, target, centres) if target else None)

    @property
    def usual_radius(self) -> float:
        """The mean over the classes' rows."""
        return float(np.average(self.radii, weights=self.parts))

    def choose(self, mix: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Draw the indices of centres, with the classes in a (c,) mix."""
        probabilities = self.parts * mix[self.classes]
        return rng.choice(len(probabilities), shape, p=probabilities / probabilities.sum())

    def around(self, chosen: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Make a row for each of (n,) centres: half with borrowed offsets, and half with (n, d) noise of length 1."""
        offsets = noise
        if self.lent:
            half = len(chosen) // 2
            offsets = np.vstack([self.lent.borrow(chosen[:half], rng), noise[half:]])
        return np.asarray(self.centres[chosen] + self.radii[chosen, None] * offsets)


def _sketch_or_centre(summary: KeySummary, class_std: np.ndarray) -> Sketch:
    """A class of a handful of rows has no sketch. It is one cluster at its mean, as wide as the (d,) spread.

    Where no model keeps even that mean, the cluster lies where no row is.
    """
    if summary.whole_sketch:
        return summary.whole_sketch
    one = np.ones(1)
    centre = summary.profile.mean(axis=1) if len(summary.profile) else np.full(len(class_std), INPUT_CLIP)
    return Sketch(centre[None], one * (class_std @ class_std), one, one)
