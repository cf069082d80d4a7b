"""The pass of `explain`: find every row's probability of being unknown, and bring three samples to the driver.

- The *sample* is drawn by weight times that probability. It is clustered, and gives the clusters' shares.
- The *candidates* are the distinct rows with the highest *tickets*, random numbers that favour a high probability.
  They fill up the example rows that the user asked for, where the sample has too few.
- The *backdrop* is drawn by weight alone, and shows the known classes in a picture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from osls_dask.execution.executor import Chunk, Executor, RowPass, in_tree
from osls_dask.lake.batch import Rows, add_up_by
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.unknown.description import draw_priorities, marks_of_copies
from osls_dask.passes.sample import Sampler
from osls_dask.passes.score import Scored, Scoring, scored_batches

SPARE = 4  # rows that are looked at first, for each candidate


@dataclass(frozen=True, eq=False)
class Search:
    """How many rows are kept, and what they are scored by."""

    scoring: Scoring
    sampler: Sampler  # its rates are for each group, and each unit of unknown weight
    backdrop_sampler: Sampler
    n_candidates: int


class ScoredRows(NamedTuple):
    """Some rows, in the order of the data."""

    numbers: np.ndarray  # (n,): in the whole target
    groups: np.ndarray  # (n,): indices into `Scoring.groups`
    probabilities: np.ndarray  # (n,): of being unknown
    tickets: np.ndarray  # (n,)
    copies: np.ndarray  # (n,): a number that only copies of one row share

    def take(self, indices: np.ndarray) -> Self:
        """Keep the rows at these indices."""
        return type(self)(*(values[indices] for values in self))

    @classmethod
    def join(cls, parts: Sequence["ScoredRows"]) -> Self:
        """Put the parts' rows together."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def distinct(self) -> np.ndarray:
        """The indices of the rows by falling ticket, with only the first of any copies."""
        by_ticket = np.argsort(-self.tickets, kind="stable")
        _, firsts = np.unique(self.copies[by_ticket], return_index=True)
        return by_ticket[np.sort(firsts)]


class Found(NamedTuple):
    """The pass's result for some of the rows, or for all."""

    totals: np.ndarray  # (2, groups): the weight of the usable rows, and the unknown part of it
    sample: ScoredRows
    masses: np.ndarray  # (n,): the unknown weight that each row of the sample stands for
    candidates: ScoredRows
    rows: Rows  # the sample's, without any kept columns
    # If the data does not keep its order: the sample's rows and the candidates, with their kept columns.
    carried: Sequence[Rows]
    backdrop: np.ndarray  # (m, d), standardised
    backdrop_keys: np.ndarray  # (m, 2): each row's group, and its likeliest class, which is c for the unknown

    def carried_rows(self, numbers: np.ndarray) -> Rows:
        """Join only the carried rows with these numbers, so that other rows do not affect a kept column's type."""
        return Rows.join(_among(self.carried, numbers))


def search_rows(executor: Executor, target: Dataset, search: Search, keep: tuple[str, ...]) -> Found:
    """Score every row. The answer does not depend on the tasks."""
    carries_all = not target.keeps_order
    scoring_pass = RowPass(
        name="score-rows",
        title="Scoring the rows",
        wanted=search.scoring.wanted(keep if carries_all else ()),
        read=partial(_search_chunk, search, carries_all),
        reduce=in_tree("keep-unknown-rows", partial(_joined, search.n_candidates)),
    )
    (found,) = executor.run(scoring_pass, target.pieces)
    return found


def _search_chunk(search: Search, carries_all: bool, chunk: Chunk) -> Found:
    parts: list[Found] = []
    to_beat = -np.inf
    for scored in scored_batches(search.scoring, chunk):
        parts = [_joined(search.n_candidates, [*parts, _search_batch(search, carries_all, scored, to_beat)])]
        tickets = parts[0].candidates.tickets
        to_beat = tickets.min() if len(tickets) == search.n_candidates else -np.inf
    return parts[0]


def _search_batch(search: Search, carries_all: bool, scored: Scored, to_beat: float) -> Found:
    batch, inputs, usable, groups, _ = scored
    weights = usable * (1.0 if batch.weights is None else batch.weights)
    probabilities = np.where(usable, scored.probabilities[-1], 0)
    unknown = weights * probabilities
    n_groups = len(search.scoring.groups)
    totals = np.stack([add_up_by(groups, each, n_groups) for each in (weights, unknown)])
    tickets = draw_priorities(probabilities, np.random.default_rng([search.sampler.seed, batch.first_row]))

    def scored_rows(indices: np.ndarray) -> ScoredRows:
        copies = marks_of_copies(inputs[:, indices].T)
        return ScoredRows(batch.first_row + indices, groups[indices], probabilities[indices], tickets[indices], copies)

    drawn, _ = search.sampler.draw(batch.first_row, groups, unknown)
    contenders = np.flatnonzero(usable & (tickets > to_beat))
    # The highest tickets are enough, unless too many of them are copies.
    leaders = contenders[np.argsort(-tickets[contenders])[: SPARE * search.n_candidates]]
    candidates = _best(search.n_candidates, scored_rows(np.sort(leaders)))
    if len(candidates.numbers) < min(search.n_candidates, len(contenders)):
        candidates = _best(search.n_candidates, scored_rows(contenders))
    shown, _ = search.backdrop_sampler.draw(batch.first_row, groups, batch.weights)
    return Found(
        totals=totals,
        sample=scored_rows(drawn),
        masses=search.sampler.stood_for(groups[drawn], unknown[drawn]),
        candidates=candidates,
        rows=batch._replace(kept={}).take(drawn),
        carried=[batch.take(np.union1d(drawn, candidates.numbers - batch.first_row))] if carries_all else [],
        backdrop=inputs[:, shown].T,
        backdrop_keys=np.column_stack([groups[shown], scored.probabilities[:, shown].argmax(axis=0)]),
    )


def _best(count: int, rows: ScoredRows) -> ScoredRows:
    return rows.take(np.sort(rows.distinct()[:count]))


def _joined(n_candidates: int, parts: Sequence[Found]) -> Found:
    sample = ScoredRows.join([part.sample for part in parts])
    candidates = _best(n_candidates, ScoredRows.join([part.candidates for part in parts]))
    return Found(
        totals=np.sum([part.totals for part in parts], axis=0),
        sample=sample,
        masses=np.concatenate([part.masses for part in parts]),
        candidates=candidates,
        rows=Rows.join([part.rows for part in parts]),
        carried=_among(
            [rows for part in parts for rows in part.carried], np.append(sample.numbers, candidates.numbers)
        ),
        backdrop=np.vstack([part.backdrop for part in parts]),
        backdrop_keys=np.vstack([part.backdrop_keys for part in parts]),
    )


def _among(parts: Sequence[Rows], numbers: np.ndarray) -> list[Rows]:
    return [kept for rows in parts if len((kept := rows.among(numbers)).numbers)]
