"""Cluster a sample of a target's unknown rows, and find each cluster's share of each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from osls_dask.commands.explain.columns import describe_differences, missing_inputs
from osls_dask.lake.batch import Rows
from osls_dask.lake.encoding.categories import CategoryColumn
from osls_dask.lake.encoding.column import count_values
from osls_dask.lake.encoding.encoding import Part
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.drift.levels import SourceFrequencies
from osls_dask.maths.scorer.network import LEEWAY
from osls_dask.maths.summaries.k_means import BLOCK_VALUES, members_of
from osls_dask.maths.unknown.clustering import Clustering, UnknownRows, thinned
from osls_dask.maths.unknown.description import Whole, choose_examples, cluster_shares
from osls_dask.maths.unknown.mixture import LEAST_ROWS
from osls_dask.maths.unknown.space import KnownClasses, Points, steps_between
from osls_dask.options import EstimateOptions
from osls_dask.passes.sample import Sampler
from osls_dask.passes.score import Scoring
from osls_dask.passes.unknown_rows import Found, ScoredRows, Search
from osls_dask.report.changes import source_frequencies
from osls_dask.report.class_centres import ClassCentres
from osls_dask.report.cluster_tables import OUTLIERS
from osls_dask.report.entries import solved_among
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents

MOST_LEVELS = 32  # of a category, the most frequent among the unknown rows, that are told apart
RARE = 0.002  # of each class's rows. A level that is rarer, or a column that is missing more rarely, is new

LIKELY = 0.5  # a row with a higher chance is called unknown
SAMPLED_ROWS = 20_000  # which measure a cluster's part of the unknown to 0.35 points or better
GROUP_ROWS = 1000  # are sampled of each group at least, while they all fit
MOST_VALUES = 4_000_000  # of the sample, and as many again for the groups
MOST_GROUP_ROWS = 200_000  # of all the groups together
NEAREST_CLASSES = 3  # that are named for a cluster
BACKDROP_ROWS = 2000
DESCRIBED_ROWS = 1000  # of a cluster, whose columns are compared with their classes'


class Mark(NamedTuple):
    """Something that a row has or has not: one of some levels, or a missing value."""

    values: slice  # its column's place in a decoded row
    levels: np.ndarray | None  # their hashes; None for a missing number
    is_new: bool

    def found_in(self, values: np.ndarray) -> np.ndarray:
        """(n,), for decoded rows."""
        own = values[:, self.values]
        return ~np.isfinite(own).all(axis=1) if self.levels is None else np.isin(own[:, 0], self.levels)


@dataclass(frozen=True, eq=False)
class RowClusters:
    """Places any decoded row among the k clusters of the unknown, and the strays."""

    known_classes: ClassCentres
    marks: list[Mark]
    clustering: Clustering | None

    @classmethod
    def find(
        cls,
        model: ModelContents,
        known_classes: ClassCentres,
        values: np.ndarray,
        groups: np.ndarray,
        sizes: np.ndarray,
        probabilities: np.ndarray,
    ) -> Self:
        """Cluster a sample of n decoded rows, each with a group, a size to count by, and a chance of being unknown."""
        fitted, sizes = thinned(sizes)
        values, groups, probabilities = values[fitted], groups[fitted], probabilities[fitted]
        frequencies = source_frequencies(model.records, model.encoding)
        marks = list(_marks(model, frequencies, values)) if frequencies else []
        sample = UnknownRows(_points(known_classes, marks, values, groups), sizes, probabilities)
        known = _known_classes(known_classes, model.encoding.standardise(values))
        return cls(known_classes, marks, Clustering.fit(known, sample, np.array([mark.is_new for mark in marks], bool)))

    @property
    def size(self) -> int:
        return self.clustering.size if self.clustering else 0

    def place(self, values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, k + 1) memberships of decoded rows that are taken to be unknown, and their (n, q) coordinates."""
        memberships, coordinates = [], []
        for run in np.array_split(np.arange(len(values)), values.size // BLOCK_VALUES + 1):
            points = _points(self.known_classes, self.marks, values[run], groups[run])
            if self.clustering:
                coordinates.append(self.clustering.space.coordinates(points))
                memberships.append(self.clustering.memberships(coordinates[-1]))
            else:
                coordinates.append(np.zeros((len(run), 0)))
                memberships.append(np.ones((len(run), 1)))
        return np.vstack(memberships), np.vstack(coordinates)


def _measures(known_classes: ClassCentres) -> np.ndarray:
    """The (d,) mask of the inputs by which rows are near or far."""
    return np.asarray(known_classes.encoding.is_measure & np.isfinite(known_classes.units))


def _points(known_classes: ClassCentres, marks: list[Mark], values: np.ndarray, groups: np.ndarray) -> Points:
    inputs = known_classes.steadied(known_classes.encoding.standardise(values), groups)
    inputs[missing_inputs(known_classes.encoding, values)] = np.nan
    found = np.array([mark.found_in(values) for mark in marks], bool).reshape(len(marks), len(values))
    return Points(inputs[:, _measures(known_classes)], found.T)


def _known_classes(known_classes: ClassCentres, inputs: np.ndarray) -> KnownClasses:
    """A unit is never finer than a column's steps, or each value of a count would make a cluster."""
    measures = _measures(known_classes)
    steps = steps_between(np.vstack([inputs, known_classes.centres])[:, measures])
    units = np.maximum(known_classes.units[measures], steps)
    sketches = [one.sketch for one in known_classes.classes if one.sketch]
    return KnownClasses.from_sketches(known_classes.centres[:, measures], units, sketches, measures)


def _marks(model: ModelContents, frequencies: SourceFrequencies, values: np.ndarray) -> Iterator[Mark]:
    for index, part in enumerate(model.encoding.parts):
        is_null_new = bool(frequencies.missing[:, index].max() < RARE)
        if part.levels:
            yield from _level_marks(part, frequencies, index, values[:, part.values.start], is_null_new)
        elif (missing := Mark(part.values, None, is_null_new)).found_in(values).sum() >= LEAST_ROWS:
            yield missing


def _level_marks(
    part: Part, frequencies: SourceFrequencies, index: int, hashes: np.ndarray, is_null_new: bool
) -> Iterator[Mark]:
    assert isinstance(part.column, CategoryColumn)
    levels, rows = np.unique(hashes, return_counts=True)
    frequent = np.argsort(-rows, kind="stable")[: min(MOST_LEVELS, np.sum(rows >= LEAST_ROWS))]
    is_new = frequencies.levels[index].parts_of(levels[frequent]).max(axis=0) < RARE
    for level, is_rare in zip(levels[frequent], is_new.tolist(), strict=True):
        yield Mark(part.values, np.array([level]), is_null_new if level == part.column.null_hash else is_rare)


def plan_search(model: ModelContents, result: Result, scoring: Scoring, top: int) -> Search:
    """Set the rates so that the rows that reach the driver are bounded, however large the target is."""
    entries = solved_among(result._entries)
    masses = np.array([entry.mass for entry in entries])
    most_unknown = masses * (np.array([entry.shares[-1] for entry in entries]) + LEEWAY)
    most_rows = MOST_VALUES / count_values(model.columns)
    rows_each = min(GROUP_ROWS, min(most_rows, MOST_GROUP_ROWS) / len(entries))
    rates = np.maximum(min(SAMPLED_ROWS, most_rows) / most_unknown.sum(), rows_each / most_unknown)
    backdrop_rates = np.full(len(entries), min(BACKDROP_ROWS, most_rows) / masses.sum())
    return Search(scoring, Sampler(model.seed, "unknown", rates), Sampler(model.seed, "backdrop", backdrop_rates), top)


class Placed(NamedTuple):
    """Rows, and where they lie among k clusters if they are unknown."""

    scored: ScoredRows
    rows: Rows
    memberships: np.ndarray  # (n, k + 1), with the strays last
    coordinates: np.ndarray  # (n, q)

    @property
    def owners(self) -> np.ndarray:
        """The index of each row's likeliest cluster, which is k for a stray."""
        return np.asarray(self.memberships.argmax(axis=1))

    @property
    def sureness(self) -> np.ndarray:
        """The chance that each row is unknown and of that cluster."""
        return np.asarray(self.scored.probabilities * self.memberships.max(axis=1))

    def take(self, indices: np.ndarray) -> Self:
        """Keep the rows at some sorted indices."""
        scored = self.scored.take(indices)
        return type(self)(scored, self.rows.among(scored.numbers), self.memberships[indices], self.coordinates[indices])

    def members(self, owner: int, most: int) -> np.ndarray:
        """The sorted indices of a random few of the rows that are likely to be unknown, and to be of one cluster."""
        members = np.flatnonzero((self.owners == owner) & (self.scored.probabilities > LIKELY))
        return np.sort(np.random.default_rng(0).permutation(members)[:most])


@dataclass(frozen=True, eq=False)
class UnknownSample:
    """The sample, once it is clustered."""

    clusters: RowClusters
    placed: Placed
    masses: np.ndarray  # (n,): the unknown weight that each row stands for. Each group's add up to its whole
    totals: np.ndarray  # (2, groups): the weight of each, and the unknown part of it

    @classmethod
    def cluster(cls, model: ModelContents, known_classes: ClassCentres, search: Search, found: Found) -> Self:
        """Cluster what the pass found. Rows count as they were drawn, so a small group's own cluster is not lost."""
        scored = found.sample
        rows = found.rows
        sizes = found.masses * search.sampler.rates[scored.groups]
        clusters = RowClusters.find(model, known_classes, rows.values, scored.groups, sizes, scored.probabilities)
        sampled = np.bincount(scored.groups, found.masses)
        masses = found.masses * found.totals[1, scored.groups] / sampled[scored.groups]
        return cls(clusters, Placed(scored, rows, *clusters.place(rows.values, scored.groups)), masses, found.totals)

    @property
    def known_classes(self) -> ClassCentres:
        return self.clusters.known_classes

    @cached_property
    def numbers(self) -> np.ndarray:
        """(k + 1,): what the user calls each cluster, counting from 1 for the largest; and then the strays."""
        ranks = np.argsort(np.argsort(-self.masses @ self.placed.memberships[:, :-1], kind="stable"))
        return np.append(ranks + 1, OUTLIERS)

    def place(self, scored: ScoredRows, rows: Rows) -> Placed:
        """Place any other rows among the clusters."""
        return Placed(scored, rows, *self.clusters.place(rows.values, scored.groups))

    def examples(self, pool: np.ndarray, count: int) -> np.ndarray:
        """Choose among some indices, which are in the order of their tickets.

        No cluster vouches for a stray, so the further one lies from any class, the surer it counts.
        """
        placed, known_classes = self.placed, self.known_classes
        owners, sureness = placed.owners[pool], placed.sureness[pool]
        is_outlier = owners == self.clusters.size
        inputs = known_classes.encoding.standardise(placed.rows.values[pool[is_outlier]])
        _, centres = known_classes.nearest(inputs, placed.scored.groups[pool[is_outlier]])
        distances = np.linalg.norm((inputs - centres) / known_classes.units, axis=1)
        sureness[is_outlier] *= (np.argsort(np.argsort(distances)) + 1) / len(distances)
        return pool[choose_examples(owners, sureness, placed.coordinates[pool], count)]

    def describe(self, result: Result, chosen: Placed, labels: Sequence[Label]) -> list[dict[str, Any]]:
        """List the clusters as docs/rows.md does. The outliers are last, if any row is likely to be one."""
        entries = solved_among(result._entries)
        ends = np.array([[entry.shares[-1], entry.low[-1], entry.high[-1]] for entry in entries])
        masses, unknown = self.totals
        whole = Whole(unknown.sum() / masses.sum(), *np.average(ends, axis=0, weights=masses))
        overall = self._shares(whole, np.arange(len(self.masses)), EstimateOptions.confidence)
        members = members_of(self.placed.scored.groups, len(entries))
        of_entry = {
            entry: self._shares(Whole(unknown[index] / masses[index], *ends[index]), inside, EstimateOptions.confidence)
            for index, (entry, inside) in enumerate(zip(entries, members, strict=True))
        }
        described = []
        for owner in [*np.argsort(self.numbers[:-1]).tolist(), self.clusters.size]:
            sources = [one for one in (self.placed, chosen) if len(one.members(owner, 1))]
            if not sources:
                continue
            cluster: dict[str, Any] = {"cluster": int(self.numbers[owner]), **_figures(overall[owner])}
            cluster |= self._description(sources[0].take(sources[0].members(owner, DESCRIBED_ROWS)), labels)
            cluster["rows_chosen"] = len(chosen.members(owner, len(chosen.owners)))
            if entries[0].group:
                cluster["groups"] = [
                    {"group": entry.group, **_figures(of_entry[entry][owner] if entry in of_entry else None)}
                    for entry in result._entries
                ]
            described.append(cluster)
        return described

    def _shares(self, whole: Whole, indices: np.ndarray, confidence: float) -> np.ndarray:
        probabilities, memberships = self.placed.scored.probabilities[indices], self.placed.memberships[indices]
        return cluster_shares(whole, self.masses[indices], probabilities, memberships, confidence)

    def _description(self, members: Placed, labels: Sequence[Label]) -> dict[str, Any]:
        rows, groups = members.rows, members.scored.groups
        nearest, _ = self.known_classes.nearest(self.known_classes.encoding.standardise(rows.values), groups)
        parts = np.bincount(nearest) / len(nearest)
        commonest = [index for index in np.argsort(-parts, kind="stable")[:NEAREST_CLASSES].tolist() if parts[index]]
        return {
            "nearest_class": labels[commonest[0]],
            "nearest_classes": [{"label": labels[index], "part": float(parts[index])} for index in commonest],
            "columns": describe_differences(self.known_classes, rows, groups),
        }


def _figures(figures: np.ndarray | None) -> dict[str, float | None]:
    names = ("share", "low", "high")
    return dict.fromkeys(names) if figures is None else dict(zip(names, figures.tolist(), strict=True))
