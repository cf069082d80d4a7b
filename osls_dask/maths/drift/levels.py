"""The frequencies of category levels and missing values in a class or target, and tests for changes in them.

A *part* is a fraction of the rows. A category has a *closed vocabulary* if the model keeps the list of its levels.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from osls_dask.maths.estimate import Interval

MOST_KEPT = 4608  # levels of one column, which is room for the largest closed vocabulary and some hundreds more
ROUNDING = 1e-9  # by which parts may add up to more than 1
MOST_NAMES = 50  # the most levels of one column whose text is kept

# A difference is clear if it passes both limits. Chance seldom gives so many errors, even among hundreds of levels.
ERRORS = 4.5  # standard errors
LEAST_ODDS = 1.5  # the odds ratio
SHARE_DOUBT = 2.0  # half-widths of their intervals, by which the classes' shares may be off
LEAST_KNOWN = 0.1  # the least known share from which the target's class mix can be estimated

LEAST_CHANGE = 0.01  # of the rows, by which a level's part or a column's missing part must differ
LEAST_UNSEEN = 0.001  # the same, for levels that are outside a closed vocabulary
ALONE = 0.1  # a level with under this part of those rows, and under LEAST_CHANGE of all, is pooled as scattered


@dataclass(frozen=True, eq=False)
class LevelParts:
    """The part of the rows that has each of some levels of a category. Null is not among them."""

    hashes: np.ndarray  # in order
    parts: np.ndarray
    slack: float  # the most by which a level outside a closed vocabulary is understated, as rare ones are left out
    names: Mapping[float, str]  # the text of some of the levels, by hash

    def __post_init__(self) -> None:
        is_sorted = self.hashes.shape == self.parts.shape == (len(self.parts),) and (np.diff(self.hashes) > 0).all()
        if not is_sorted or (self.parts < 0).any() or self.parts.sum() > 1 + ROUNDING or self.slack < 0:
            raise ValueError("some levels do not add up")

    @classmethod
    def keep_frequent(cls, hashes: np.ndarray, parts: np.ndarray, slack: float, names: Mapping[float, str]) -> Self:
        """Keep the most frequent levels, and the names of the most frequent that have one."""
        by_part = np.argsort(-parts, kind="stable")
        kept = by_part[:MOST_KEPT]
        slack += float(parts[by_part[MOST_KEPT:]].max(initial=0))
        named = [level for level in hashes[kept].tolist() if level in names][:MOST_NAMES]
        kept = np.sort(kept)
        return cls(hashes[kept], parts[kept], slack, {level: names[level] for level in named})

    def mixed(self, other: "LevelParts", other_part: float) -> Self:
        """Merge with `other`, whose rows are the fraction `other_part` of the whole."""
        hashes, places = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        parts = np.bincount(places, np.append((1 - other_part) * self.parts, other_part * other.parts))
        slack = (1 - other_part) * self.slack + other_part * other.slack
        return self.keep_frequent(hashes, parts, slack, {**other.names, **self.names})


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The frequencies of levels and missing values in one class or target. Columns are given by their indices."""

    rows: float  # the number counted; after a merge, the effective sample size
    missing: np.ndarray  # (columns,): the part of the kept rows in which each column is missing
    levels: Mapping[int, LevelParts]  # for each category

    def __post_init__(self) -> None:
        if self.rows <= 0 or self.missing.ndim != 1 or self.missing.min() < 0 or self.missing.max() > 1 + ROUNDING:
            raise ValueError("some missing values do not add up")

    def mixed(self, other: "Frequencies", other_part: float) -> Self:
        """Merge with `other`, whose rows are the fraction `other_part` of the whole, whatever the sampling rates."""
        rows = 1 / ((1 - other_part) ** 2 / self.rows + other_part**2 / other.rows)
        missing = (1 - other_part) * self.missing + other_part * other.missing
        levels = {column: ours.mixed(other.levels[column], other_part) for column, ours in self.levels.items()}
        return type(self)(rows, missing, levels)

    def __sizeof__(self) -> int:
        return self.missing.nbytes + sum(2 * levels.parts.nbytes for levels in self.levels.values())


class Expected(NamedTuple):
    """The expected frequencies of k levels or missing columns, given the class mix. Each array is (k,)."""

    parts: np.ndarray
    low: np.ndarray  # low and high allow for the uncertainty of the shares
    high: np.ndarray
    rows: np.ndarray  # the effective sample size behind each expected part

    def sides(self, found: np.ndarray, found_rows: float, least: float | np.ndarray) -> np.ndarray:
        """1 where the (k,) parts of a sample are clearly larger, and by `least` or more; -1 where smaller; else 0."""
        found = np.clip(found, 0, 1)
        nearest = np.clip(np.clip(found, self.low, self.high), 0, 1)
        larger = np.maximum(found, nearest)
        smaller = np.minimum(found, nearest)
        is_large = (larger - smaller >= least) & (larger * (1 - smaller) >= LEAST_ODDS * smaller * (1 - larger))
        pooled = (found * found_rows + nearest * self.rows) / (found_rows + self.rows)
        deviance = 2 * (found_rows * _divergence(found, pooled) + self.rows * _divergence(nearest, pooled))
        return np.sign(found - nearest) * (is_large & (deviance > ERRORS**2))


@dataclass(frozen=True, eq=False)
class Mix:
    """The classes among a target's known rows. Each is (c,)."""

    weights: np.ndarray  # they add up to 1
    doubts: np.ndarray | None  # each weight's possible error; None if the mix could be anything
    counted: np.ndarray  # the source's rows on which each class's parts rest

    @classmethod
    def from_shares(
        cls, shares: np.ndarray, interval: Interval, source_shares: np.ndarray, counted: np.ndarray, unchanged: float
    ) -> Self:
        """From the (c + 1,) shares. If hardly any row is known, the source's own mix stands in.

        `unchanged` is the known share under the hypothesis of unchanged classes. If it is very small, the shares are
        too rough to trust, and the mix could be anything.
        """
        known = shares[:-1].sum()
        if known < LEAST_KNOWN:
            return cls(source_shares, None, counted)
        if unchanged < LEAST_KNOWN:
            return cls(shares[:-1] / known, None, counted)
        half_widths = (interval.high - interval.low)[:-1] / 2
        return cls(shares[:-1] / known, SHARE_DOUBT * half_widths / known, counted)

    def expect(self, class_parts: np.ndarray) -> Expected:
        """Find the expected frequencies from each class's own, (c, k)."""
        parts = self.weights @ class_parts
        doubt = np.inf if self.doubts is None else np.sqrt(self.doubts**2 @ (class_parts - parts) ** 2)
        low = np.maximum(parts - doubt, class_parts.min(axis=0))
        high = np.minimum(parts + doubt, class_parts.max(axis=0))
        # A part is less precise than most if it comes from a class of which few rows were counted.
        noise = self.weights**2 / self.counted
        variances = noise @ (class_parts * (1 - class_parts))
        of_one_row = parts * (1 - parts)
        own_noise = np.divide(variances, of_one_row, out=np.zeros_like(parts), where=of_one_row > 0)
        return Expected(parts, low, high, 1 / np.maximum(own_noise, noise.sum()))


def _divergence(part: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The Kullback-Leibler divergence between two Bernoulli distributions."""
    return special.rel_entr(part, other) + special.rel_entr(1 - part, 1 - other)


class OddLevel(NamedTuple):
    """A level whose frequency has changed, or all the scattered levels outside a closed vocabulary together."""

    column: int
    level: float | None  # its hash; None for the scattered ones
    name: str | None
    part: float
    expected: float
    seen: bool


class OddMissing(NamedTuple):
    """A column, and the part of the rows that lack it."""

    column: int
    part: float
    expected: float


@dataclass(frozen=True, eq=False)
class SourceLevels:
    """One category's levels in all of the classes."""

    hashes: np.ndarray  # (k,), in order: those of the vocabulary, and any that a class has kept
    parts: sparse.csc_array  # (c, k + 1); the last stands for any other level, and is 0
    slacks: np.ndarray  # (c,)
    vocabulary: np.ndarray  # the closed vocabulary's hashes; empty if the category has none
    in_vocabulary: np.ndarray  # (c,): the part of each class's rows whose level is in it
    names: Mapping[float, str]

    @classmethod
    def collect(cls, classes: Sequence[LevelParts], vocabulary: np.ndarray, names: Mapping[float, str]) -> Self:
        """Set the classes side by side. `names` are those that the model has apart from theirs."""
        own_hashes = np.concatenate([one.hashes for one in classes])
        hashes = np.union1d(own_hashes, vocabulary)
        rows = np.repeat(np.arange(len(classes)), [len(one.hashes) for one in classes])
        entries = np.concatenate([one.parts for one in classes]), (rows, np.searchsorted(hashes, own_hashes))
        parts = sparse.csc_array(entries, shape=(len(classes), len(hashes) + 1))
        slacks = np.array([one.slack for one in classes])
        in_vocabulary = parts[:, :-1] @ np.isin(hashes, vocabulary)
        class_names = {level: name for one in classes for level, name in one.names.items()}
        return cls(hashes, parts, slacks, vocabulary, in_vocabulary, {**class_names, **names})

    def parts_of(self, hashes: np.ndarray) -> np.ndarray:
        """The parts of k levels in each class, (c, k)."""
        return self.parts[:, _places(hashes, self.hashes)].toarray()


@dataclass(frozen=True, eq=False)
class SourceFrequencies:
    """What a target's frequencies are compared with."""

    counted: np.ndarray  # (c,): the rows that were counted
    missing: np.ndarray  # (c, columns)
    levels: Mapping[int, SourceLevels]  # for each category

    def odd_missing(self, target: Frequencies, mix: Mix) -> list[OddMissing]:
        """Find the columns whose rate of missing values has clearly changed. The largest changes come first."""
        expected = mix.expect(self.missing)
        columns = np.flatnonzero(expected.sides(target.missing, target.rows, LEAST_CHANGE)).tolist()
        found = [OddMissing(j, float(target.missing[j]), float(expected.parts[j])) for j in columns]
        return sorted(found, key=lambda odd: -abs(odd.part - odd.expected))

    def odd_levels(self, target: Frequencies, mix: Mix) -> list[OddLevel]:
        """Find the levels whose frequency has clearly changed. Unseen levels come first, then large changes."""
        found = [odd for column in self.levels for odd in self._odd_levels_of(column, target, mix)]
        return sorted(found, key=lambda odd: (odd.seen, -abs(odd.part - odd.expected)))

    def _odd_levels_of(self, column: int, target: Frequencies, mix: Mix) -> list[OddLevel]:
        comparison = _Comparison(column, self.levels[column], self.missing[:, column], target, mix)
        grown = list(comparison.grown())
        unseen = [*(odd for odd in grown if not odd.seen), *comparison.scattered(grown)]
        # Rows that went to unseen levels or to null make every other level rarer, so that fall is not reported.
        more_missing = max(target.missing[column] - mix.weights @ self.missing[:, column], 0)
        displaced = more_missing + sum(odd.part - odd.expected for odd in unseen)
        formerly_free = 1 - mix.weights @ self.missing[:, column] - sum(odd.expected for odd in unseen)
        left = max(1 - displaced / formerly_free, 0) if formerly_free > 0 else 0
        return [*unseen, *(odd for odd in grown if odd.seen), *comparison.shrunk(left)]


class _Comparison:
    """One category of a target, beside the classes'. A single level that has no name is never reported alone."""

    def __init__(
        self, column: int, source: SourceLevels, class_missing: np.ndarray, target: Frequencies, mix: Mix
    ) -> None:
        self._column = column
        self._source = source
        self._mix = mix
        self._rows = target.rows
        self._target = target.levels[column]
        # The parts of the rows whose level is outside the vocabulary.
        self._class_outside = 1 - class_missing - source.in_vocabulary
        in_vocabulary = np.isin(self._target.hashes, source.vocabulary)
        self._outside = 1 - target.missing[column] - self._target.parts[in_vocabulary].sum()

    def grown(self) -> Iterator[OddLevel]:
        """Yield the levels that are more frequent, even if the classes' parts are understated."""
        hashes = self._target.hashes[self._target.parts >= LEAST_UNSEEN]
        found = self._parts_of(hashes)
        is_outside = ~np.isin(hashes, self._source.vocabulary)
        expected = self._mix.expect(self._source.parts_of(hashes))
        high = expected.high + is_outside * (self._mix.weights @ self._source.slacks)
        stands_alone = is_outside & (found >= ALONE * self._outside) & bool(len(self._source.vocabulary))
        least = np.where(stands_alone, LEAST_UNSEEN, LEAST_CHANGE)
        is_odd = expected._replace(high=high).sides(found, self._rows, least) > 0
        return self._named(hashes[is_odd], expected.parts[is_odd])

    def shrunk(self, left: float) -> Iterator[OddLevel]:
        """Yield the levels that are clearly rarer than `left` times their expected frequency."""
        hashes = self._source.hashes[(self._mix.weights @ self._source.parts)[:-1] >= LEAST_CHANGE]
        found = self._parts_of(hashes) + ~np.isin(hashes, self._source.vocabulary) * self._target.slack
        expected = self._mix.expect(self._source.parts_of(hashes))
        is_odd = expected._replace(low=left * expected.low).sides(found, self._rows, LEAST_CHANGE) < 0
        return self._named(hashes[is_odd], expected.parts[is_odd])

    def scattered(self, grown: Sequence[OddLevel]) -> Iterator[OddLevel]:
        """Yield one finding if more rows are outside a closed vocabulary, apart from those with the levels given."""
        if not len(self._source.vocabulary):
            return
        apart = np.setdiff1d(np.array([odd.level for odd in grown], float), self._source.vocabulary)
        class_parts = np.clip(self._class_outside - self._source.parts_of(apart).sum(axis=1), 0, 1)
        found = self._outside - self._parts_of(apart).sum()
        expected = self._mix.expect(class_parts[:, None])
        if expected.sides(np.array([found]), self._rows, LEAST_UNSEEN)[0] > 0:
            yield OddLevel(self._column, None, None, float(found), float(expected.parts[0]), seen=False)

    def _parts_of(self, hashes: np.ndarray) -> np.ndarray:
        return np.append(self._target.parts, 0)[_places(hashes, self._target.hashes)]

    def _named(self, hashes: np.ndarray, expected: np.ndarray) -> Iterator[OddLevel]:
        parts = self._parts_of(hashes).tolist()
        for level, part, expected_part in zip(hashes.tolist(), parts, expected.tolist(), strict=True):
            name = self._source.names.get(level, self._target.names.get(level))
            if name is not None:
                yield OddLevel(self._column, level, name, part, expected_part, level in self._source.hashes)


def _places(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The index of each hash in the sorted `among`, or len(among) if it is absent."""
    places = np.searchsorted(among, hashes)
    return np.where(np.append(among, 0)[places] == hashes, places, len(among))
