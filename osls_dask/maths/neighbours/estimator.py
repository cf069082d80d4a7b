"""The neighbours estimator: shares of unchanged classes, from how near the rows lie to the source's prototypes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from osls_dask.maths.estimate import Estimate, Hypothesis, normal_quantile
from osls_dask.maths.neighbours.source import SourceHistograms
from osls_dask.maths.neighbours.unknown import Bands, Posterior, weigh_unknown_shares
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sample import counting_covariance, rows_behind_share

OWN_ROWS = 100  # pseudo-rows that shrink each nearest class's distribution over the bands towards the overall one
SPLIT_STEPS = 30  # of EM, to divide the rows of each nearest class into known and new
MOST_STEPS = 2000  # of EM, to invert the confusion matrix
SETTLED = 1e-7  # that EM stops when no share moves by more than this
PRIOR_ROWS = 2.0  # a Dirichlet prior's pseudo-rows for a class, times its misclassification rate
PRIOR_VARIANCE = 1 / 12  # of a uniform distribution on [0, 1]
FEW_ROWS = 10  # added to the bound on a class's rows, so that the prior does not constrain a small count
TINY = 1e-12

CONFIDENCE = 0.95  # at which the unknown share's posterior is turned into standard deviations
MOST_VISIBILITY = 0.9  # of a class whose rows are never nearer to another


class Division(NamedTuple):
    """How a target divides into known rows and new ones, whatever their classes."""

    unknown: float
    new_bands: np.ndarray  # (BANDS,)
    known_bands: np.ndarray  # (BANDS,)


class ClassShares(NamedTuple):
    """The known classes, at one unknown share."""

    shares: np.ndarray  # (c,)
    covariance: np.ndarray  # (c, c)
    disputed_mix: np.ndarray  # (c,): the classes that would gain what the unknown share lost
    newness: np.ndarray  # (K, BANDS): the probability that a row in each cell is new


@dataclass(frozen=True, eq=False)
class Histograms:
    """A target's histogram of nearest classes and distance bands, with the source's histograms."""

    source: SourceHistograms
    cells: np.ndarray  # (K, 2, BANDS)
    squares: np.ndarray  # (K, 2, BANDS): each cell's sum of squared row weights
    rows: float  # the number of target rows in the histogram

    @cached_property
    def target(self) -> np.ndarray:
        """The (K, BANDS) fractions of the target's rows, summed over clear and unclear rows."""
        return np.asarray(self.cells.sum(axis=1))

    def unknown_share(self) -> Posterior:
        """Find the unknown share's posterior in two rounds, since the known rows' distances depend on the class mix."""
        first = weigh_unknown_shares(self._bands_at(self._unconfuse(self.target.sum(axis=1))))
        known, _ = self._split(Division(first.share, first.new_bands, first.known_bands))
        return weigh_unknown_shares(self._bands_at(self._unconfuse(known)))

    def class_shares(self, division: Division) -> ClassShares:
        """Find the classes' shares of the known rows."""
        known, newness = self._split(division)
        mix = self._unconfuse(known)
        shares = mix * (1 - division.unknown)
        doubts = (self.target * newness * (1 - newness)).sum(axis=1)
        disputed = self._unconfuse(doubts + TINY * self.target.sum(axis=1))
        return ClassShares(shares, self._covariance(shares, doubts), disputed, newness)

    def _bands_at(self, mix: np.ndarray) -> Bands:
        source_rows = 1 / (mix**2 / self.source.rows).sum()
        known = self.source.mixture(mix).sum(axis=(0, 1))
        return Bands.measure(known, source_rows, self.target.sum(axis=0), self._rows_behind_bands)

    @cached_property
    def _rows_behind_bands(self) -> float:
        """The least effective sample size of any upper tail of the bands. New rows may be a few heavy ones."""
        beyond = np.cumsum(self.target.sum(axis=0)[::-1])[:-1]
        squares = np.cumsum(self.squares.sum(axis=(0, 1))[::-1])
        return min(self.rows, *(rows_behind_share(*cut, squares[-1]) for cut in zip(beyond, squares, strict=False)))

    def _split(self, division: Division) -> tuple[np.ndarray, np.ndarray]:
        """Give the (K,) known fraction for each nearest class, and each cell's probability of being new, by EM.

        New rows often crowd beside a few classes, so each has an unknown share of its own.
        """
        unknown, new_bands, known_bands = division
        own = self.source.mixture(self.source.rows).sum(axis=1)
        overall = own.sum(axis=0) / own.sum()
        bands = (own + OWN_ROWS * overall) * known_bands / (overall + TINY) + TINY
        bands /= bands.sum(axis=1, keepdims=True)
        totals = self.target.sum(axis=1, keepdims=True)
        new = known = totals
        pressure = 1.0  # scales the odds of being new, so that the new rows add up to the unknown share
        for _ in range(SPLIT_STEPS):
            # One row at the target's own odds keeps a small class from going wholly to either side by chance.
            as_new = (new / (new.sum() + TINY) + 1 / self.rows) * pressure * unknown * (new_bands + TINY)
            as_known = (known / (known.sum() + TINY) + 1 / self.rows) * (1 - unknown) * bands
            newness = as_new / (as_new + as_known)
            new = (self.target * newness).sum(axis=1, keepdims=True)
            known = np.maximum(totals - new, 0)
            pressure *= np.clip((unknown + TINY) / (new.sum() + TINY), 1 / 2, 2)
        return known[:, 0] + TINY * totals[:, 0], newness

    def _unconfuse(self, by_nearest: np.ndarray) -> np.ndarray:
        """The likeliest (c,) mix of the classes, given (K,) rows by their nearest class.

        A weak prior keeps noise from driving the shares of overlapping classes to 0.
        """
        confusion = self.source.steadied + TINY
        observed = by_nearest / by_nearest.sum()
        mix = self.source.is_placed / self.source.is_placed.sum()
        prior = PRIOR_ROWS * (1 - confusion.max(axis=1)).clip(0) * (1 / self.rows + 1 / self.source.rows.sum())
        prior *= self.source.is_placed
        for _ in range(MOST_STEPS):
            former = mix
            mix = mix * (confusion @ (observed / (mix @ confusion + TINY**2))) + prior
            mix /= mix.sum()
            if np.abs(mix - former).max() < SETTLED:
                break
        return mix

    def _row_parts(self) -> np.ndarray:
        """(K,): Σ w² / Σ w for each nearest class, smoothed by one average row. It is 1/n for equal weights."""
        return np.asarray(
            (self.squares.sum(axis=(1, 2)) + 1 / self.rows**2) / (self.target.sum(axis=1) + 1 / self.rows)
        )

    def _covariance(self, shares: np.ndarray, doubts: np.ndarray) -> np.ndarray:
        """The covariance of the (c,) shares, from sampling both sides and from the (K,) doubt about new rows."""
        confusion = self.source.by_nearest
        expected = shares @ confusion
        weights = shares**2 / self.source.rows
        row_parts = self._row_parts()
        of_target = counting_covariance(expected, expected * row_parts, 1 / self.rows) + np.diag(doubts * row_parts)
        of_source = np.diag(weights @ confusion) - (confusion.T * weights) @ confusion
        # Allow for one more row that is misread in each, since a small sample may show none.
        unseen = 1 / self.rows**2 + (weights / self.source.rows) @ confusion
        noise = of_target + of_source + np.diag(unseen)
        information = confusion @ linalg.solve(noise, confusion.T, assume_a="pos")
        # Even a confusable class's share is bounded by the rows found at its most frequent nearest class.
        found = expected[confusion.argmax(axis=1)] / confusion.max(axis=1)
        most = found * self.source.is_placed + FEW_ROWS / self.rows
        return np.asarray(linalg.inv(information + np.diag(1 / np.minimum(most**2, PRIOR_VARIANCE))))


class NeighbourSigns(NamedTuple):
    """The statistics of a neighbours fit that the gate uses."""

    estimate: Estimate  # in the open set
    misfit: float  # χ² per band of the best-fitting model of the distances
    rows: float  # the number of target rows in the histogram
    visibility: np.ndarray  # (c,): as the kernel estimator's, but reckoned from how well the classes are told apart


@dataclass(frozen=True, eq=False)
class NeighbourFit:
    """The target's and the source's histograms, and the posterior of the unknown share."""

    histograms: Histograms
    unknown: Posterior
    rows: float

    @property
    def signs(self) -> NeighbourSigns:
        estimate = self.estimates(closed_set=False)[Hypothesis.UNCHANGED]
        visibility = MOST_VISIBILITY * self.histograms.source.by_nearest.max(axis=1)
        return NeighbourSigns(estimate, self.unknown.misfit, self.rows, visibility)

    @property
    def newness(self) -> np.ndarray:
        """The probability that a row in each cell is new, (K, BANDS)."""
        return self.histograms.class_shares(self._division(self.unknown.share)).newness

    def estimates(self, closed_set: bool) -> dict[Hypothesis, Estimate]:
        """Give the shares. The unknown share's error is passed on to the classes whose rows may be new."""
        unknown = 0.0 if closed_set else self.unknown.share
        low, high = (0.0, 0.0) if closed_set else self.unknown.ends(CONFIDENCE)
        fall, rise = np.maximum([unknown - low, high - unknown], 0) / normal_quantile(CONFIDENCE)
        classes = self.histograms.class_shares(self._division(unknown))
        deviations = np.sqrt(np.maximum(np.diag(classes.covariance), 0))
        below = np.append(np.hypot(deviations, rise * classes.disputed_mix), fall)
        above = np.append(np.hypot(deviations, fall * classes.disputed_mix), rise)
        moving = np.append(-classes.disputed_mix, 1) * (fall + rise) / 2
        covariance = np.pad(classes.covariance, (0, 1)) + np.outer(moving, moving)
        return {Hypothesis.UNCHANGED: Estimate(np.append(classes.shares, unknown), covariance, below, above)}

    def _division(self, unknown: float) -> Division:
        return Division(unknown, self.unknown.new_bands, self.unknown.known_bands)


class NeighbourEstimator(NamedTuple):
    """The estimator for cases that random features miss: scattered outliers in wide rows, and hundreds of classes."""

    source: SourceHistograms

    def fit(self, target: KeySummary) -> NeighbourFit:
        """Compare the target's histogram with the source's."""
        n_nearest = self.source.n_nearest
        histograms = Histograms(
            self.source, target.histogram.table(n_nearest), target.histogram.table_of_squares(n_nearest), target.sampled
        )
        return NeighbourFit(histograms, histograms.unknown_share(), min(target.sampled, target.count))
