"""What is kept of a class or a target: the sum of φ over every row, and the moments of two disjoint samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.summaries.histogram import Histogram
from osls_dask.maths.summaries.moments import Moments, with_distinct_covariances
from osls_dask.maths.summaries.profiles import POINTS, mixed_profile
from osls_dask.maths.summaries.sample import effective_rows
from osls_dask.maths.summaries.sketch import LEAST_ROWS, Sketch

LEAST_SKETCHED = 0.9  # of the rows. After a merge with format 1 or with tiny groups, a sketch covers only some

MANY_CLASSES = 64  # with more classes, a covariance for each takes over 128 MB at the default n_features


class Weighted(NamedTuple):
    """The extra totals in a summary of weighted or repeated rows."""

    rows: int
    mass: float  # the sum of their weights
    are_own: bool = True  # whether the data has weights. If not, each row weighs 1, and some rows are copies


@dataclass(frozen=True, eq=False)
class KeySummary:
    """The summary of one *key*: a class of the source, a whole target, or a group of one.

    For weighted rows, `count` is Kish's effective sample size, and `total` is `count` times the weighted mean.
    """

    count: float
    total: np.ndarray  # (D,): the sum of φ over every row
    samples: tuple[Moments, Moments]  # A and B
    # (2, D): the sum of φ outside A, and outside B, scaled up to `count` rows. Unlike total − sum_A, these can be
    # merged between summaries that were sampled at different rates.
    held_out: np.ndarray
    balance: float  # the fraction of the rows that A stands for, about a half; B stands for the rest
    sketch: Sketch | None = None  # of the sampled rows' inputs
    weighted: Weighted | None = None

    @classmethod
    def of_one_pass(
        cls, count: int, total: np.ndarray, samples: tuple[Moments, Moments], sketch: Sketch | None = None
    ) -> Self:
        """Summarize `count` rows by their (D,) sum, and by two samples that were drawn from them at one rate."""
        held_out = np.stack([_sum_outside(sample, count, total) for sample in samples])
        a, b = samples
        balance = a.count / (a.count + b.count) if a.count + b.count else 0.5
        return cls(count, total, samples, held_out, balance, sketch.standing_for(count) if sketch else None)

    @property
    def rows(self) -> int:
        """The number of rows, whatever their weights."""
        return self.weighted.rows if self.weighted else int(self.count)

    @property
    def mass(self) -> float:
        """The sum of the rows' weights, or their number if they are unweighted."""
        return self.weighted.mass if self.weighted else self.count

    @property
    def width(self) -> int:
        return len(self.total)

    @property
    def mean(self) -> np.ndarray:
        """The mean of φ over every row, (D,)."""
        return self.total / self.count

    @property
    def profile(self) -> np.ndarray:
        """The sampled rows' quantiles of the inputs, (d, 32); or (0, 32), if they are too few to have any."""
        return mixed_profile([sample.profile for sample in self.samples], [sample.weight for sample in self.samples])

    @property
    def histogram(self) -> Histogram:
        """The sampled rows' histogram. The feature map must have prototypes."""
        a, b = self.samples
        if a.histogram and b.histogram:
            return a.histogram.mixed(b.histogram, 1 - self.balance)
        only = a.histogram or b.histogram
        assert only
        return only

    @property
    def sampled(self) -> float:
        """The effective size of samples A and B together."""
        a, b = self.samples
        if self.weighted and a.count and b.count:  # a heavy row in one sample outweighs the other sample too
            return min(effective_rows([a.weight, b.weight], [a.count, b.count]), self.count)
        return min(a.count + b.count, self.count) if self.weighted else a.count + b.count

    @property
    def whole_sketch(self) -> Sketch | None:
        """The sketch, if it stands for nearly all of the rows."""
        return self.sketch if self.sketch and self.sketch.weights.sum() >= LEAST_SKETCHED * self.mass else None

    def profile_or_centre(self, n_inputs: int) -> np.ndarray:
        """The profile. Without one, every quantile is the sketch's mean; or 0, the source's centre, if no sketch."""
        if len(profile := self.profile):
            return profile
        centre = self.sketch.parts @ self.sketch.centres if self.sketch else np.zeros(n_inputs)
        return np.repeat(centre[:, None], POINTS, axis=1)

    def can_split(self, least_rows: int) -> bool:
        """Whether each sample has at least `least_rows` rows."""
        return min(sample.count for sample in self.samples) >= least_rows

    def select(self, kept: np.ndarray) -> Self:
        """Keep only the features that the (D,) mask marks."""
        if kept.all():
            return self
        a, b = (sample.select(kept) for sample in self.samples)
        return replace(self, total=self.total[kept], samples=(a, b), held_out=self.held_out.compress(kept, axis=1))

    def compact(self) -> Self:
        """Store the covariances as `Root` factors, which are small when few rows were sampled."""
        a, b = (sample.compact() for sample in self.samples)
        return replace(self, samples=(a, b))

    def expanded(self) -> Self:
        """Turn any `Root` factors back into covariances, which a solve needs."""
        a, b = (sample.expanded() for sample in self.samples)
        return replace(self, samples=(a, b))

    def in_rows(self, factor: float) -> Self:
        """Multiply the weights by `factor`, after which they count as numbers of rows and not as the data's weights."""
        a, b = (sample.scaled(factor) for sample in self.samples)
        sketch = self.sketch and replace(self.sketch, weights=factor * self.sketch.weights)
        return replace(self, samples=(a, b), sketch=sketch, weighted=Weighted(self.rows, factor * self.mass, False))

    def with_constant(self) -> Self:
        """Add one more feature, which is always 1."""
        a, b = (sample.with_constant() for sample in self.samples)
        held_out = np.column_stack([self.held_out, [self.count] * 2])
        return replace(self, total=np.append(self.total, self.count), samples=(a, b), held_out=held_out)

    def __add__(self, other: "KeySummary") -> "KeySummary":
        """Merge two summaries. If every row was sampled, the result is exactly that of one pass, but for the sketch.

        Each sampled row weighs the inverse of its rate, so that a small, fully sampled day does not shape M as much as
        a large one.
        """
        mass = self.mass + other.mass
        is_uneven = self.weighted or other.weighted
        weighted = is_uneven and Weighted(self.rows + other.rows, mass, is_uneven.are_own)
        if weighted:
            count = effective_rows([self.mass, other.mass], [self.count, other.count])
            total = (self.mass * self.mean + other.mass * other.mean) * (count / mass)
        else:
            count = mass
            total = self.total + other.total
        ours = self._rows_behind_samples()
        theirs = other._rows_behind_samples()
        a = self.samples[0].mixed(ours[0], other.samples[0], theirs[0])
        b = self.samples[1].mixed(ours[1], other.samples[1], theirs[1])
        # The rows outside A stand for what B does, and the other way round.
        ours_outside = ours[::-1, None]
        theirs_outside = theirs[::-1, None]
        sums = ours_outside * self.held_out / self.count + theirs_outside * other.held_out / other.count
        weights = ours_outside + theirs_outside
        held_out = np.divide(sums * count, weights, out=np.stack([total, total]), where=weights > 0)
        sketch = self.sketch + other.sketch if self.sketch and other.sketch else self.sketch or other.sketch
        return KeySummary(count, total, (a, b), held_out, float(ours[0] + theirs[0]) / mass, sketch, weighted)

    def __sizeof__(self) -> int:
        return sum(sample.__sizeof__() for sample in self.samples) + self.sketch.__sizeof__()

    def _rows_behind_samples(self) -> np.ndarray:
        return self.mass * np.array([self.balance, 1 - self.balance])


def has_sketches(classes: Sequence[KeySummary]) -> bool:
    """Whether every class of more than a handful of rows has a sketch. Files of format 1 have none."""
    return all(summary.whole_sketch or summary.sampled < 2 * LEAST_ROWS for summary in classes)


def summaries_bytes(summaries: Sequence[KeySummary]) -> int:
    """The summaries' size in bytes, counting a shared covariance only once."""
    samples = {id(sample.stored): sample for summary in summaries for sample in summary.samples}
    return sum(one.__sizeof__() for one in [*samples.values(), *(summary.sketch for summary in summaries)])


def _sum_outside(sample: Moments, count: int, total: np.ndarray) -> np.ndarray:
    if sample.count >= count:
        return total
    return (total - sample.count * sample.mean) * (count / (count - sample.count))


def is_worth_pooling(class_rows: np.ndarray, width: int) -> bool:
    """Whether classes with these (c,) row counts should share a covariance of `width` features.

    They should if there are many classes, and the median class has fewer rows than features, or the classes outnumber
    the features.
    """
    return len(class_rows) > MANY_CLASSES and bool(np.median(class_rows) < width or len(class_rows) > width)


def is_pooled(classes: Sequence[KeySummary]) -> bool:
    """Whether the classes share their covariances."""
    return len(classes) > 1 and len({id(summary.samples[0].covariance) for summary in classes}) == 1


def pooled_samples(samples: Sequence[Moments]) -> list[Moments]:
    """Give every sample the mean of the covariances and the profile of all rows. The arrays are shared."""
    distinct = with_distinct_covariances(samples, [sample.count for sample in samples])
    rows = np.array([count for _, count in distinct])
    if not rows.any():
        return [replace(sample, stored=samples[0].covariance) for sample in samples]
    covariance = np.zeros_like(samples[0].covariance)
    for sample, count in distinct:
        covariance += count / rows.sum() * sample.covariance
    profile = mixed_profile([sample.profile for sample, _ in distinct], rows)
    return [replace(sample, stored=covariance, profile=profile, noise=None) for sample in samples]


def pooled(classes: Sequence[KeySummary]) -> list[KeySummary]:
    """Pool the classes' samples A, and their samples B, so that cross-fitting still holds."""
    halves = [pooled_samples([summary.samples[half] for summary in classes]) for half in (0, 1)]
    return [replace(summary, samples=(a, b)) for summary, a, b in zip(classes, *halves, strict=True)]
