"""A sample of a target's unknown rows: how large it is to be, its clusters, and their shares of each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from osls_dask.jobs.steps.clustering import RowClusters
from osls_dask.jobs.steps.surroundings import Surroundings
from osls_dask.jobs.steps.telling import describe_differences
from osls_dask.lake.batch import Rows
from osls_dask.lake.encoding.column import count_values
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.chances.matching import LEEWAY
from osls_dask.maths.summaries.clusters import members_of
from osls_dask.maths.unknown.examples import choose_examples
from osls_dask.maths.unknown.shares import Whole, cluster_shares
from osls_dask.options import EstimateOptions
from osls_dask.passes.chances import Scoring
from osls_dask.passes.sampler import Sampler
from osls_dask.passes.unknown_rows import Found, ScoredRows, Search
from osls_dask.report.cluster_tables import STRAYS
from osls_dask.report.entries import solved_among
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents

LIKELY = 0.5  # a row with a higher chance is called unknown
SAMPLED_ROWS = 20_000  # which measure a cluster's part of the unknown to 0.35 points or better
GROUP_ROWS = 1000  # are sampled of each group at least, while they all fit
MOST_VALUES = 4_000_000  # of the sample, and as many again for the groups
MOST_GROUP_ROWS = 200_000  # of all the groups together
BACKDROP_ROWS = 2000
DESCRIBED_ROWS = 1000  # of a cluster, whose columns are compared with their classes'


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
        return np.asarray(self.scored.chances * self.memberships.max(axis=1))

    def take(self, indices: np.ndarray) -> Self:
        """Keep the rows at some sorted indices."""
        scored = self.scored.take(indices)
        return type(self)(scored, self.rows.among(scored.numbers), self.memberships[indices], self.coordinates[indices])

    def members(self, owner: int, most: int) -> np.ndarray:
        """The sorted indices of a random few of the rows that are likely to be unknown, and to be of one cluster."""
        members = np.flatnonzero((self.owners == owner) & (self.scored.chances > LIKELY))
        return np.sort(np.random.default_rng(0).permutation(members)[:most])


@dataclass(frozen=True, eq=False)
class UnknownSample:
    """The sample, once it is clustered."""

    clusters: RowClusters
    placed: Placed
    masses: np.ndarray  # (n,): the unknown weight that each row stands for. Each group's add up to its whole
    totals: np.ndarray  # (2, groups): the weight of each, and the unknown part of it

    @classmethod
    def of(cls, model: ModelContents, surroundings: Surroundings, search: Search, found: Found) -> Self:
        """Cluster what the pass found. Rows count as they were drawn, so a small group's own cluster is not lost."""
        scored = found.sample
        rows = found.rows
        sizes = found.masses * search.sampler.rates[scored.groups]
        clusters = RowClusters.of(model, surroundings, rows.values, scored.groups, sizes, scored.chances)
        sampled = np.bincount(scored.groups, found.masses)
        masses = found.masses * found.totals[1, scored.groups] / sampled[scored.groups]
        return cls(clusters, Placed(scored, rows, *clusters.place(rows.values, scored.groups)), masses, found.totals)

    @property
    def surroundings(self) -> Surroundings:
        return self.clusters.surroundings

    @cached_property
    def numbers(self) -> np.ndarray:
        """(k + 1,): what the user calls each cluster, counting from 1 for the largest; and then the strays."""
        ranks = np.argsort(np.argsort(-self.masses @ self.placed.memberships[:, :-1], kind="stable"))
        return np.append(ranks + 1, STRAYS)

    def place(self, scored: ScoredRows, rows: Rows) -> Placed:
        """Place any other rows among the clusters."""
        return Placed(scored, rows, *self.clusters.place(rows.values, scored.groups))

    def examples(self, pool: np.ndarray, count: int) -> np.ndarray:
        """Choose among some indices, which are in the order of their tickets.

        No cluster vouches for a stray, so the further one lies from any class, the surer it counts.
        """
        placed, surroundings = self.placed, self.surroundings
        owners, sureness = placed.owners[pool], placed.sureness[pool]
        is_stray = owners == self.clusters.size
        inputs = surroundings.encoding.standardise(placed.rows.values[pool[is_stray]])
        _, centres = surroundings.nearest(inputs, placed.scored.groups[pool[is_stray]])
        distances = np.linalg.norm((inputs - centres) / surroundings.units, axis=1)
        sureness[is_stray] *= (np.argsort(np.argsort(distances)) + 1) / len(distances)
        return pool[choose_examples(owners, sureness, placed.coordinates[pool], count)]

    def describe(self, result: Result, chosen: Placed, labels: Sequence[Label]) -> list[dict[str, Any]]:
        """List the clusters as docs/explain.md does. The strays are last, if any row is likely to be one."""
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
        chances, memberships = self.placed.scored.chances[indices], self.placed.memberships[indices]
        return cluster_shares(whole, self.masses[indices], chances, memberships, confidence)

    def _description(self, members: Placed, labels: Sequence[Label]) -> dict[str, Any]:
        rows, groups = members.rows, members.scored.groups
        nearest, _ = self.surroundings.nearest(self.surroundings.encoding.standardise(rows.values), groups)
        return {
            "nearest_class": labels[int(np.bincount(nearest).argmax())],
            "columns": describe_differences(self.surroundings, rows, groups),
        }


def _figures(figures: np.ndarray | None) -> dict[str, float | None]:
    names = ("share", "low", "high")
    return dict.fromkeys(names) if figures is None else dict(zip(names, figures.tolist(), strict=True))
