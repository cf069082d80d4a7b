"""The neighbours estimator: shares of unchanged classes, from how near the rows lie to the source's prototypes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from osls_dask.maths.estimate import Estimate, Hypothesis, normal_quantile
from osls_dask.maths.neighbours.shares import Division, Tallies
from osls_dask.maths.neighbours.source import TalliedSource
from osls_dask.maths.neighbours.unknown import Posterior
from osls_dask.maths.summaries.key_summary import KeySummary

CONFIDENCE = 0.95  # at which the unknown share's posterior is turned into standard deviations
MOST_VISIBILITY = 0.9  # of a class whose rows are never nearer to another


class NeighbourSigns(NamedTuple):
    """What the gate is shown of a fit."""

    estimate: Estimate  # in the open set
    misfit: float  # the χ² of the best account of the distances, for each band
    rows: float  # of the target, that were tallied
    visibility: np.ndarray  # (c,): as the kernel estimator's, but reckoned from how well the classes are told apart


@dataclass(frozen=True, eq=False)
class NeighbourFit:
    """A target's tally beside the source's, and what it says of the unknown share."""

    tallies: Tallies
    unknown: Posterior
    rows: float

    @property
    def signs(self) -> NeighbourSigns:
        estimate = self.estimates(closed_set=False)[Hypothesis.UNCHANGED]
        visibility = MOST_VISIBILITY * self.tallies.source.by_nearest.max(axis=1)
        return NeighbourSigns(estimate, self.unknown.misfit, self.rows, visibility)

    @property
    def newness(self) -> np.ndarray:
        """The probability that a row in each cell is new, (K, BANDS)."""
        return self.tallies.class_shares(self._division(self.unknown.share)).newness

    def estimates(self, closed_set: bool) -> dict[Hypothesis, Estimate]:
        """Give the shares. What the unknown share loses, the classes gain whose rows are in doubt."""
        unknown = 0.0 if closed_set else self.unknown.share
        low, high = (0.0, 0.0) if closed_set else self.unknown.ends(CONFIDENCE)
        fall, rise = np.maximum([unknown - low, high - unknown], 0) / normal_quantile(CONFIDENCE)
        classes = self.tallies.class_shares(self._division(unknown))
        deviations = np.sqrt(np.maximum(np.diag(classes.covariance), 0))
        below = np.append(np.hypot(deviations, rise * classes.disputed_mix), fall)
        above = np.append(np.hypot(deviations, fall * classes.disputed_mix), rise)
        moving = np.append(-classes.disputed_mix, 1) * (fall + rise) / 2
        covariance = np.pad(classes.covariance, (0, 1)) + np.outer(moving, moving)
        return {Hypothesis.UNCHANGED: Estimate(np.append(classes.shares, unknown), covariance, below, above)}

    def _division(self, unknown: float) -> Division:
        return Division(unknown, self.unknown.new_bands, self.unknown.known_bands)


class NeighbourEstimator(NamedTuple):
    """It sees what random features miss: scattered strays in wide rows, and hundreds of classes."""

    source: TalliedSource

    def fit(self, target: KeySummary) -> NeighbourFit:
        """Compare the target's tally with the source's."""
        n_nearest = self.source.n_nearest
        tallies = Tallies(
            self.source, target.tally.table(n_nearest), target.tally.table_of_squares(n_nearest), target.sampled
        )
        return NeighbourFit(tallies, tallies.unknown_share(), min(target.sampled, target.count))
