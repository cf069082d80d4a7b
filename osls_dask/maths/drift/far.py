"""Count the target's rows that lie far from the whole source. They put a floor under any unknown share.

Fourier features see a few such rows poorly, and the classifier's alignment would carry a lone cluster any distance.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.estimate import Estimate, normal_quantile
from osls_dask.maths.summaries.k_means import nearest_centres, squared_distances
from osls_dask.maths.summaries.sample import rows_behind_share
from osls_dask.maths.summaries.sketch import LEAST_ROWS, Sketch, join_sketches

EDGE = 0.999  # the quantile of the source's centres that stands for its furthest
MARGIN = 2.0  # on a squared distance between centres: a row beyond the edge of a class is not yet far from it
UNSEEN_ROWS = 3  # a class that showed no such row in n may still have this many in n, at 95% confidence
CONFIDENCE = 0.95


class FarRows(NamedTuple):
    """The share of a target that lies beyond some distance from the source."""

    share: float
    low: float  # a lower confidence bound on the unknown share

    def under(self, estimate: Estimate) -> Estimate:
        """Raise an estimate's unknown share to at least `share`, and its lower end to `low`. Rescale the classes."""
        if self.low <= 0:
            return estimate
        known, unknown = estimate.shares[:-1], max(estimate.shares[-1], self.share)
        left = (1 - unknown) / known.sum() if known.any() else 0.0
        margin = (unknown - self.low) / normal_quantile(CONFIDENCE)
        below = np.append(estimate.below[:-1], min(estimate.below[-1], margin))
        above = np.append(np.minimum(estimate.above[:-1], (1 - self.low) / 2), estimate.above[-1])
        return Estimate(np.append(known * left, unknown), estimate.covariance, below, above)


class SourceExtent(NamedTuple):
    """How far a known row can lie from the nearest centre of the classes' sketches, as squared distances."""

    centres: np.ndarray  # (K, d)
    unchanged: float
    drifted: float  # after any plausible drift: the width of the whole source
    scatter: float  # about the largest scatter of the source's own clusters
    gaps: np.ndarray  # (K,): from each cluster's rows to the nearest other centre of its class
    parts: np.ndarray  # (K,): each cluster's fraction of its class
    owners: np.ndarray  # (K,): each cluster's class
    class_rows: np.ndarray  # (c,): the effective sample size of each class's sketch

    @classmethod
    def measure(cls, classes: Sequence[Sketch | None]) -> Self:
        """Measure the extent from the classes' sketches.

        A class too small for a sketch counts as one row, so any of its share may lie far out.
        """
        sketches = [sketch for sketch in classes if sketch]
        joined = join_sketches(sketches)
        radii = ((joined.centres - np.median(joined.centres, axis=0)) ** 2).sum(axis=1) + joined.scatter
        width = 4 * float(np.quantile(radii, EDGE)) + 1e-6
        between = np.concatenate([_gaps_between_centres(sketch) for sketch in sketches])
        scatter = float(np.quantile(joined.scatter, EDGE))
        return cls(
            joined.centres,
            unchanged=min(float(MARGIN * np.quantile(between, EDGE) + scatter) + 1e-6, width),
            drifted=width,
            scatter=scatter,
            gaps=_gaps_of_rows(between, joined),
            parts=np.concatenate([sketch.parts for sketch in sketches]),
            owners=np.repeat(np.arange(len(classes)), [len(sketch.centres) if sketch else 0 for sketch in classes]),
            class_rows=np.array([sketch.effective_rows if sketch else 1 for sketch in classes]),
        )

    def far_rows(self, target: Sketch, shares: np.ndarray) -> list[FarRows]:
        """Count the rows beyond `unchanged` and beyond `drifted`, less those that the (c,) known shares predict."""
        nearest = self.centres[nearest_centres(target.centres, self.centres)]
        gaps = ((target.centres - nearest) ** 2).sum(axis=1)
        return [self._beyond(limit, target, gaps, shares) for limit in (self.unchanged, self.drifted)]

    def _beyond(self, limit: float, target: Sketch, gaps: np.ndarray, shares: np.ndarray) -> FarRows:
        is_far = _gaps_of_rows(gaps, target) > limit
        # By Cantelli's inequality, at most scatter / (scatter + gap) of a far cluster can be known rows that joined it.
        excess = np.maximum(target.scatter[is_far] - self.scatter, 0)
        left_over = (LEAST_ROWS - 1) * len(shares) / target.effective_rows
        joined = min(target.parts[is_far] @ (excess / (excess + gaps[is_far])), left_over)
        own = shares[self.owners] @ (self.parts * (self.gaps > limit))
        share = min(float(target.parts[is_far].sum() - joined - own), 1.0)
        if share <= 0:
            return FarRows(0, 0)
        rows = rows_behind_share(share, target.squares[is_far].sum(), target.squares.sum())
        low = special.betaincinv(share * rows, (1 - share) * rows + 1, (1 - CONFIDENCE) / 2)  # Clopper and Pearson
        return FarRows(share, float(low - UNSEEN_ROWS * (shares / self.class_rows).max()))


def _gaps_between_centres(sketch: Sketch) -> np.ndarray:
    """The squared distance from each centre to the nearest other. A lone centre's scatter stands for it."""
    if len(sketch.centres) == 1:
        return sketch.scatter
    squares = squared_distances(sketch.centres, sketch.centres)
    np.fill_diagonal(squares, np.inf)
    return np.asarray(squares.min(axis=1))


def _gaps_of_rows(of_centres: np.ndarray, sketch: Sketch) -> np.ndarray:
    """Add each cluster's scatter to its squared distance, at most doubling it, so one wild row cannot make it far."""
    return of_centres + np.minimum(sketch.scatter, of_centres)
