"""Give rows their probabilities, by the scorer of their group. Passes build on `scored_batches`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask.backends.base import PADDING
from osls_dask.backends.scorers import Scorers
from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.lake.batch import BATCH_VALUES, MOST_BATCH_ROWS, Batch, Key, Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.encoding import Encoder, Encoding
from osls_dask.lake.encoding.groups import Group
from osls_dask.passes.sample import Sampler


@dataclass(frozen=True, eq=False)
class Scoring:
    """Everything needed to give a target's rows their probabilities. It is sent with every task."""

    encoding: Encoding
    by: tuple[str, ...]
    groups: Sequence[Group]  # those that could be solved, in the result's order; with no names in `by`, only ()
    number_of_group: Mapping[Key, int]  # each group's index in `groups`
    scorers: Scorers  # one for each group
    closed_set: bool

    def wanted(self, keep: tuple[str, ...] = ()) -> Wanted:
        """What a pass must read. With many classes a batch has fewer rows, to bound its array of probabilities."""
        most_rows = min(int(BATCH_VALUES / self.scorers.n_outputs), MOST_BATCH_ROWS)
        return Wanted(self.encoding.columns, self.by, keep, most_rows)


class Scored(NamedTuple):
    """A batch of n rows, with their probabilities."""

    batch: Batch
    inputs: np.ndarray  # (d, n), standardised. The next batch overwrites them
    usable: np.ndarray  # (n,): whether a row is selected, lacks no value, and has a group that could be solved
    groups: np.ndarray  # (n,): the number of a usable row's group
    probabilities: np.ndarray  # (c + 1, n) float32: of each class and last of the unknown; NaN unless the row is usable


def scored_batches(scoring: Scoring, chunk: Chunk) -> Iterator[Scored]:
    """Read and score a chunk's batches. The pass must have been declared with `Scoring.wanted`."""
    return map(batch_scorer(scoring, chunk.wanted.batch_rows), chunk.batches())


def batch_scorer(scoring: Scoring, most_rows: int) -> Callable[[Batch], Scored]:
    """Make a function that scores one batch after another, in the same buffer."""
    encoder = Encoder(scoring.encoding)
    inputs = np.empty((scoring.encoding.layout.n_inputs, most_rows + PADDING), np.float32)
    n_groups = len(scoring.groups)

    def score(batch: Batch) -> Scored:
        groups = batch.key_numbers(scoring.number_of_group)
        if batch.rows:
            groups[encoder.encode(batch.values, groups < n_groups, inputs, batch.origin).rows] = n_groups
        probabilities = scoring.scorers.probabilities(inputs, groups)
        if scoring.closed_set:
            probabilities[-1] *= 0  # the compiled softmax never gives exactly 0
        return Scored(batch, inputs[:, : batch.rows], groups < n_groups, groups, probabilities)

    return score


class SampledProbabilities(NamedTuple):
    """The probabilities of n sampled rows, in the order of the data."""

    groups: np.ndarray  # (n,)
    probabilities: np.ndarray  # (n, c + 1)
    weights: np.ndarray  # (n,): the weight that each row represents


def sample_probabilities(
    executor: Executor, target: Dataset, scoring: Scoring, sampler: Sampler
) -> SampledProbabilities:
    """Score the rows, and bring a sample to the driver. The sampler has a rate for each of the scoring's groups."""
    sampling = RowPass(
        "sample-probabilities", "Checking the scorers", scoring.wanted(), partial(_sample, scoring, sampler)
    )
    return _joined(executor.run(sampling, target.pieces))


def _sample(scoring: Scoring, sampler: Sampler, chunk: Chunk) -> SampledProbabilities:
    parts = []
    for batch, _, _, groups, probabilities in scored_batches(scoring, chunk):
        drawn, _ = sampler.draw(batch.first_row, groups, batch.weights)
        weights = np.ones(len(drawn)) if batch.weights is None else batch.weights[drawn]
        parts.append(
            SampledProbabilities(groups[drawn], probabilities[:, drawn].T, sampler.stood_for(groups[drawn], weights))
        )
    return _joined(parts)


def _joined(parts: list[SampledProbabilities]) -> SampledProbabilities:
    return SampledProbabilities(*map(np.concatenate, zip(*parts, strict=True)))
