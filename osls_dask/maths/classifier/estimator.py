"""The classifier estimator: classify a sample of the target's rows, score their novelty, and count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from osls_dask.maths.classifier.coordinates import source_points
from osls_dask.maths.classifier.model import Classifier, train_classifier
from osls_dask.maths.classifier.novelty import novelty_signals
from osls_dask.maths.coefficients import Coefficients, Statistics, shipped
from osls_dask.maths.estimate import Estimate, Hypothesis
from osls_dask.maths.summaries.k_means import squared_distances
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sample import Sample, counting_covariance, effective_rows
from osls_dask.maths.summaries.sketch import LEAST_ROWS, Sketch, SourceSketch

CLASSIFIED_ROWS = 8192  # the most target rows that are classified; drift causes far more error than this sampling
SHARPNESS = 3  # the power to which probabilities are raised before they are summed, since jitter has blurred them
NOVELTY_SHARPNESS = 4  # likewise, the power applied to the odds of being new
NOVELTY_LEVEL = 0.9  # the quantile of the novelty scores that the gate is shown
TAME = 10  # standardised values are clipped to ± this before a class's mean is taken


class ScoredRows(NamedTuple):
    """A target's n rows, of equal weight."""

    probabilities: np.ndarray  # (n, c): of each class, if the row is not new
    signals: Statistics  # of novelty

    def novelty(self, coefficients: Coefficients) -> np.ndarray:
        """Score each row: above 0 it is counted as new, if anything is."""
        return coefficients.apply("novelty", self.signals)

    def responsibilities(self, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's (n, c + 1) responsibilities twice: if nothing is new, and if something is."""
        sharp = self.probabilities.astype(float) ** SHARPNESS
        sharp /= sharp.sum(axis=1, keepdims=True)
        is_new = special.expit(NOVELTY_SHARPNESS * self.novelty(coefficients))[:, None]
        return np.hstack([sharp, 0 * is_new]), np.hstack([sharp * (1 - is_new), is_new])


class Counts(NamedTuple):
    """Means over a target's rows. An estimate needs nothing else from the rows, and Counts can be merged."""

    rows: float  # the effective sample size
    without_new: np.ndarray  # (c + 1,): the shares if nothing is new
    with_new: np.ndarray  # (c + 1,): the shares if something is new
    doubts: np.ndarray  # (c,): p (1 − p), for each class's probability p
    novelty_doubts: np.ndarray  # (c,): the same for the probability of being new, among each class's rows
    high_novelty: float  # an upper quantile of the scores
    centres: np.ndarray  # (c, d): the mean of each class's standardised rows; 0 if they are too few to be kept
    variances: np.ndarray  # (c,): the rows' mean squared distance from that mean; also 0 if they are too few

    def estimates(self, closed_set: bool) -> dict[Hypothesis, Estimate]:
        """Give the shares, with multinomial sampling error only."""

        def counted(shares: np.ndarray) -> Estimate:
            covariance = counting_covariance(shares, shares / self.rows, 1 / self.rows)
            return Estimate.unbiased(shares, covariance + np.eye(len(shares)) / self.rows**2)

        estimates = {Hypothesis.DRIFTED: counted(self.without_new)}
        return estimates if closed_set else estimates | {Hypothesis.DRIFTED_AND_NEW: counted(self.with_new)}

    def mixed(self, other: "Counts", other_part: float) -> "Counts":
        """Merge with `other`, whose rows are the fraction `other_part` of the whole. Neither set is realigned."""
        means: dict[str, Any] = {
            name: ours + other_part * (getattr(other, name) - ours) for name, ours in self._asdict().items()
        }
        ours = (1 - other_part) * self.with_new[:-1] * (self.variances > 0)
        theirs = other_part * other.with_new[:-1] * (other.variances > 0)
        class_parts = theirs / (ours + theirs + 1e-300)
        return Counts(**means)._replace(
            rows=effective_rows([1 - other_part, other_part], [self.rows, other.rows]),
            centres=self.centres + class_parts[:, None] * (other.centres - self.centres),
            variances=self.variances + class_parts * (other.variances - self.variances),
        )


@dataclass(frozen=True, eq=False)
class ClassifierEstimator:
    """The estimator for drifted classes. Its classifier is trained on first use, which unchanged targets avoid."""

    sketch: SourceSketch | None
    classes: Sequence[KeySummary]
    is_measure: np.ndarray  # (d,): false for the inputs that stand for levels and nulls

    @property
    def has_batches(self) -> bool:
        return self.sketch is not None and self.sketch.has_batches

    @cached_property
    def classifier(self) -> Classifier | None:
        """None if no class has enough rows."""
        points = source_points(self.sketch, self.classes)
        return points and train_classifier(points, self.is_measure, self.has_batches)

    def fit(self, target: Sample | Sketch) -> Counts | None:
        """Count a target's sampled rows, or else synthetic rows drawn around its sketch's centres."""
        if self.classifier is None:
            return None
        sample = (target if isinstance(target, Sample) else _around_centres(target)).thinned(CLASSIFIED_ROWS)
        rows = sample.evenly(CLASSIFIED_ROWS)
        return count(self.score(rows), rows, min(len(rows), sample.effective_rows), shipped())

    def score(self, rows: np.ndarray) -> ScoredRows:
        """Classify (n, d) standardised rows of one target, which must be in random order."""
        assert self.classifier
        classified = self.classifier.classify(rows)
        probabilities = np.zeros((len(rows), len(self.classes)), np.float32)
        probabilities[:, self.classifier.known] = classified.probabilities
        return ScoredRows(probabilities, novelty_signals(self.classifier, classified))

    @cached_property
    def source_counts(self) -> Counts | None:
        """The counts of the source itself: a baseline that includes the misclassification of overlapping classes."""
        points = source_points(self.sketch, self.classes)
        return points and self.fit(Sketch(points.centres, points.scatter, points.rows, points.rows))

    @cached_property
    def confusions(self) -> np.ndarray:
        """(c, c): how each class's doubt, p (1 − p), divides among the other classes."""
        assert self.classifier
        probabilities = self.classifier.reference.probabilities
        doubts = np.zeros((len(self.classes), len(self.classes)))
        doubts[np.ix_(self.classifier.known, self.classifier.known)] = probabilities.T @ probabilities
        np.fill_diagonal(doubts, 0)
        return np.asarray(doubts / (doubts.sum(axis=1, keepdims=True) + 1e-300))


def count(scored: ScoredRows, rows: np.ndarray, worth: float, coefficients: Coefficients) -> Counts:
    """Average the scores of (n, d) standardised rows, whose effective sample size is `worth`."""
    without_new, with_new = scored.responsibilities(coefficients)
    novelty = scored.novelty(coefficients)
    newness = special.expit(novelty)
    members = np.eye(with_new.shape[1])[with_new.argmax(axis=1), :-1]
    members *= members.sum(axis=0) >= LEAST_ROWS  # a saved mean of very few rows would disclose them
    members /= np.maximum(members.sum(axis=0), 1)
    tame = np.clip(rows, -TAME, TAME)
    centres = members.T @ tame
    return Counts(
        rows=worth,
        without_new=without_new.mean(axis=0),
        with_new=with_new.mean(axis=0),
        doubts=(scored.probabilities * (1 - scored.probabilities)).mean(axis=0, dtype=float),
        novelty_doubts=(newness * (1 - newness)) @ without_new[:, :-1] / len(rows),
        high_novelty=float(np.quantile(novelty, NOVELTY_LEVEL)),
        centres=centres,
        variances=np.maximum(members.T @ (tame**2).sum(axis=1) - (centres**2).sum(axis=1), 0),
    )


def _around_centres(sketch: Sketch) -> Sample:
    """Draw synthetic rows around a sketch's centres, about as many as the sketch was built from."""
    rng = np.random.default_rng(0)
    each = max(min(int(sketch.sampled.sum()), CLASSIFIED_ROWS) // len(sketch.centres), 1)
    owners = np.repeat(np.arange(len(sketch.centres)), each)
    offsets = rng.standard_normal((len(owners), sketch.centres.shape[1])) * _local_deviations(sketch.centres)
    rows = sketch.centres[owners] + np.sqrt(sketch.scatter[owners, None]) * offsets
    return Sample(rows.astype(np.float32), sketch.parts[owners] / each)


def _local_deviations(centres: np.ndarray) -> np.ndarray:
    """Each input's part in the gap from a centre to the nearest other, as (d,) deviations whose squares add up to 1."""
    squares = squared_distances(centres, centres)
    np.fill_diagonal(squares, np.inf)
    gaps = (centres - centres[squares.argmin(axis=1)]) ** 2 + 1e-12
    return np.asarray(np.sqrt((gaps / gaps.sum(axis=1, keepdims=True)).mean(axis=0)))
