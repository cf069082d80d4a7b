"""The passes of `sample` and `audit`. Both take a checksum of the rows, by which a sample is tied to its target."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask.execution.executor import Chunk, Executor, RowPass, in_tree
from osls_dask.lake.batch import Batch
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.audit import Predictions
from osls_dask.maths.summaries.sample import scramble
from osls_dask.passes.sample import Sampler
from osls_dask.passes.score import Scored, Scoring, batch_scorer, scored_batches

CHECKSUM_RANGE = 2**32


class Picked(NamedTuple):
    """n usable rows, in the order of the data."""

    numbers: np.ndarray  # (n,): in the whole target
    groups: np.ndarray  # (n,): indices into `Scoring.groups`
    weights: np.ndarray  # (n,)
    hashes: np.ndarray  # (n,): of their values
    predictions: np.ndarray  # (n, c + 1) probabilities; or for candidates, (n, 3) `Predictions`


class Scan(NamedTuple):
    """A pass's result for some of the rows, or for all."""

    checksum: int
    picked: Picked
    sums: np.ndarray  # (groups, c + 2): the weighted sums of each probability and of the largest. Candidates have none


def draw_candidates(executor: Executor, target: Dataset, scoring: Scoring, sampler: Sampler) -> Scan:
    """Draw a random sample of each group, in proportion to weight, and score only the drawn rows."""
    return _run(executor, target, "draw-candidates", scoring, partial(_draw_chunk, scoring, sampler))


def score_all(executor: Executor, target: Dataset, scoring: Scoring, numbers: np.ndarray) -> Scan:
    """Add up the probabilities of all the rows, and pick those with these sorted numbers."""
    return _run(executor, target, "sum-probabilities", scoring, partial(_score_chunk, scoring, numbers))


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Hash each of some decoded rows."""
    bits = np.ascontiguousarray(values, float).view(np.uint64)
    return np.asarray(scramble(bits + scramble(np.arange(values.shape[1]))).sum(axis=1, dtype=np.uint64))


def _run(executor: Executor, target: Dataset, name: str, scoring: Scoring, read: partial[Scan]) -> Scan:
    row_pass = RowPass(name, "Scoring the rows", scoring.wanted(), read, in_tree("join-scans", _joined))
    (scan,) = executor.run(row_pass, target.pieces)
    return scan


def _draw_chunk(scoring: Scoring, sampler: Sampler, chunk: Chunk) -> Scan:
    score = batch_scorer(scoring, chunk.wanted.batch_rows)
    scans = []
    for batch in chunk.batches():
        drawn, _ = sampler.draw(batch.first_row, batch.key_numbers(scoring.number_of_group), batch.weights)
        picked = _pick(score(batch.only(drawn)), np.arange(len(drawn)), batch.first_row + drawn)
        predictions = np.column_stack(Predictions.from_probabilities(picked.predictions))
        scans.append(Scan(_checksum(batch), picked._replace(predictions=predictions), np.zeros(0)))
    return _joined(scans)


def _score_chunk(scoring: Scoring, numbers: np.ndarray, chunk: Chunk) -> Scan:
    scans: list[Scan] = []
    for scored in scored_batches(scoring, chunk):
        batch = scored.batch
        indices = batch.indices_of(numbers)
        sums = scoring.scorers.sums(scored.probabilities, scored.groups, batch.weights)
        scans = [_joined([*scans, Scan(_checksum(batch), _pick(scored, indices, batch.first_row + indices), sums)])]
    return scans[0]


def _pick(scored: Scored, indices: np.ndarray, numbers: np.ndarray) -> Picked:
    batch = scored.batch
    is_usable = scored.usable[indices]
    indices = indices[is_usable]
    weights = np.ones(len(indices)) if batch.weights is None else batch.weights[indices]
    hashes = hash_rows(batch.decoded(indices))
    return Picked(numbers[is_usable], scored.groups[indices], weights, hashes, scored.probabilities[:, indices].T)


def _checksum(batch: Batch) -> int:
    """Add up the bits of the selected rows' values and weights, and the row count. The rows' order does not matter."""
    arrays = [*batch.values, *([] if batch.weights is None else [batch.weights])]
    if batch.selected is not None:
        arrays = [array[batch.selected] for array in arrays]
    words = (np.ascontiguousarray(array).view(np.uint32) for array in arrays)
    return len(arrays[0]) + sum(int(each.sum(dtype=np.uint32)) for each in words)


def _joined(scans: Sequence[Scan]) -> Scan:
    checksums, picked, sums = zip(*scans, strict=True)
    return Scan(
        sum(checksums) % CHECKSUM_RANGE, Picked(*map(np.concatenate, zip(*picked, strict=True))), np.sum(sums, axis=0)
    )
