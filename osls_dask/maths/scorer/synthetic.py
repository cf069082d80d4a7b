"""Synthetic labelled rows, drawn around the centres of the classes' sketches, since a model holds no source rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.features.classifiers import INPUT_CLIP
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.summaries.k_means import BLOCK_VALUES, nearest_centres, squared_distances
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sketch import Sketch, join_sketches

LENDERS = 6  # the target's clusters nearest to a source centre, whose residuals show the local shape of the data
MOST_LENT = 8192  # target rows whose residuals are used


@dataclass(frozen=True, eq=False)
class BorrowedOffsets:
    """The residuals of a target's rows from their cluster centres, to be added to K source centres.

    A centre borrows from whole clusters. The residuals of its nearest rows would point towards it, and widen its class.
    """

    offsets: np.ndarray  # (n, d): the residuals, sorted by cluster, each divided by √(its cluster's scatter)
    bounds: np.ndarray  # (clusters + 1,): where each cluster's residuals start and stop
    lenders: np.ndarray  # (K, any): the clusters nearest to each centre

    @classmethod
    def from_rows(cls, rows: np.ndarray, sketch: Sketch, centres: np.ndarray) -> Self:
        """Take the residuals of (n, d) rows in random order from their own sketch, for (K, d) source centres."""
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
        """Draw (n, d) residuals, one for each of (n,) indices of centres."""
        lenders = self.lenders[chosen, rng.integers(self.lenders.shape[1], size=len(chosen))]
        return np.asarray(self.offsets[rng.integers(self.bounds[lenders], self.bounds[lenders + 1])])


@dataclass(frozen=True, eq=False)
class SyntheticRows:
    """Draws labelled rows around the K centres of all classes' sketches, shifted to where they lie in one target."""

    centres: np.ndarray  # (K, d)
    radii: np.ndarray  # (K,): the root mean square distance of a row from its centre
    classes: np.ndarray  # (K,)
    parts: np.ndarray  # (K,): the fraction of its class that each centre stands for
    lent: BorrowedOffsets | None

    @classmethod
    def prepare(cls, source: PreparedSource, moves: np.ndarray | None, rows: np.ndarray, target: Sketch | None) -> Self:
        """Shift each class's sketch by optional (c, d) `moves`. `rows` are the target's, (n, d), in random order."""
        sketches = [_sketch_or_centre(summary, source.class_std) for summary in source.classes]
        joined = join_sketches(sketches)
        classes = np.repeat(np.arange(len(sketches)), [len(sketch.centres) for sketch in sketches])
        centres = (joined.centres if moves is None else joined.centres + moves[classes]).astype(np.float32)
        radii = np.sqrt(joined.scatter).astype(np.float32)
        parts = np.concatenate([sketch.parts for sketch in sketches])
        return cls(centres, radii, classes, parts, BorrowedOffsets.from_rows(rows, target, centres) if target else None)

    @property
    def usual_radius(self) -> float:
        """The mean radius over the classes' rows."""
        return float(np.average(self.radii, weights=self.parts))

    def choose(self, mix: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Draw indices of centres, with the classes in the (c,) proportions `mix`."""
        probabilities = self.parts * mix[self.classes]
        return rng.choice(len(probabilities), shape, p=probabilities / probabilities.sum())

    def around(self, chosen: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Make a row near each of (n,) centres: half with borrowed residuals, half with (n, d) noise of length 1."""
        offsets = noise
        if self.lent:
            half = len(chosen) // 2
            offsets = np.vstack([self.lent.borrow(chosen[:half], rng), noise[half:]])
        return np.asarray(self.centres[chosen] + self.radii[chosen, None] * offsets)


def _sketch_or_centre(summary: KeySummary, class_std: np.ndarray) -> Sketch:
    """The class's sketch; or, if it is too small to have one, one cluster at its mean, as wide as `class_std`.

    If the model does not hold even that mean, the cluster is put far from every row.
    """
    if summary.whole_sketch:
        return summary.whole_sketch
    one = np.ones(1)
    centre = summary.profile.mean(axis=1) if len(summary.profile) else np.full(len(class_std), INPUT_CLIP)
    return Sketch(centre[None], one * (class_std @ class_std), one, one)
