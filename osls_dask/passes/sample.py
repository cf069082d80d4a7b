"""Which rows are sampled, and the passes that bring a few rows to the driver: at random, or by their numbers.

A row is drawn if a hash of the seed and the row's number falls under its key's rate. A weighted row's probability is
that rate times its weight, up to 1, so that a sample goes where the weight is.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.backends.rows import draw
from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.lake.batch import Batch, Key, Rows, Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.missing import Losses, find_missing
from osls_dask.lake.piece import Piece
from osls_dask.passes.row_counts import RowCounts

BATCH_ROWS = 32_768  # few, since a kept column may hold anything, such as whole documents


def stable_hash(*parts: object) -> np.uint64:
    """Hash some values, with the same result in every process."""
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws rows by their numbers. With the same seed and purpose, a lower rate's sample is a subset of a higher's."""

    seed: int
    purpose: str
    rates: np.ndarray  # (keys,): for each unit of weight

    def draw(
        self, first_row: int, keys: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw from consecutive rows with these (n,) key numbers. Returns the indices of those drawn, and their halves.

        A half is 0 for sample A and 1 for sample B. A row whose key number has no rate is never drawn.
        """
        weights = np.zeros(0) if weights is None else np.asarray(weights, float)
        outcomes = draw(stable_hash(self.seed, self.purpose), first_row, keys, np.append(self.rates, 0), weights)
        drawn = np.flatnonzero(outcomes > 0)
        return drawn, outcomes[drawn] - 1

    def stood_for(self, keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight that each drawn row represents: the row's own weight divided by its sampling probability."""
        return np.maximum(weights, 1 / self.rates[keys])


class DrawnRows(NamedTuple):
    """Rows in the order of the data, without those that were dropped for missing values."""

    values: np.ndarray  # float64, as they were decoded
    level_texts: pa.Table  # a column for each category; it has no rows if there is none
    keys: np.ndarray  # (n,): indices into `RowCounts.keys`
    row_numbers: np.ndarray  # (n,): in the whole data set
    in_subsample: np.ndarray  # (n,): whether the lower rates drew the row
    weights: np.ndarray  # (n,): the weight that each row represents
    losses: Losses  # among the rows that were drawn
    dropped: np.ndarray  # (2, dropped rows): their keys, and their row numbers

    def take(self, indices: np.ndarray) -> "DrawnRows":
        """Keep some of the rows."""
        each_row = ("values", "keys", "row_numbers", "in_subsample", "weights")
        level_texts = self.level_texts.take(indices) if self.level_texts.num_columns else self.level_texts
        return self._replace(level_texts=level_texts, **{name: getattr(self, name)[indices] for name in each_row})


def draw_sample(
    executor: Executor,
    name: str,
    row_counts: RowCounts,
    pieces: Sequence[Piece],
    columns: tuple[Column, ...],
    sampler: Sampler,
    lower_rates: np.ndarray | None = None,
) -> DrawnRows:
    """Draw a sample from some of the counted pieces. `name` is what Dask's dashboard calls the sample.

    The `lower_rates` draw a subsample. They ignore weights, so that the rows outside the subsample are a fair sample
    too.
    """
    lower_rates = np.zeros(len(row_counts.keys)) if lower_rates is None else lower_rates
    subsampler = Sampler(sampler.seed, sampler.purpose, lower_rates)
    drawing = RowPass(
        name=f"draw-{name}",
        title="Sampling the rows",
        wanted=Wanted(columns, row_counts.keying),
        read=partial(_draw_chunk, row_counts.number_of_key, sampler, subsampler),
    )
    return _join(executor.run(drawing, pieces))


def _draw_chunk(number_of_key: Mapping[Key, int], sampler: Sampler, subsampler: Sampler, chunk: Chunk) -> DrawnRows:
    draw_batch = partial(_draw_batch, number_of_key, sampler, subsampler, chunk.wanted.columns)
    return _join([draw_batch(batch) for batch in chunk.batches()])


def _draw_batch(
    number_of_key: Mapping[Key, int], sampler: Sampler, subsampler: Sampler, columns: Sequence[Column], batch: Batch
) -> DrawnRows:
    keys = batch.key_numbers(number_of_key)
    drawn, _ = sampler.draw(batch.first_row, keys, batch.weights)
    subsample, _ = subsampler.draw(batch.first_row, keys)
    drawn = np.union1d(drawn, subsample)
    dropping = [index for index, column in enumerate(columns) if not column.keeps_missing]
    missing = find_missing([values[drawn] for values in batch.values], np.ones(len(drawn), bool), dropping)
    kept = drawn[~missing.rows]
    dropped = drawn[missing.rows]
    by_column = np.zeros(len(columns), int)
    by_column[dropping] = [lacking.sum() for lacking in missing.by_column.values()]
    return DrawnRows(
        values=batch.decoded(kept),
        level_texts=batch.level_texts(kept),
        keys=keys[kept],
        row_numbers=batch.first_row + kept,
        in_subsample=np.isin(kept, subsample),
        weights=sampler.stood_for(keys[kept], np.ones(len(kept)) if batch.weights is None else batch.weights[kept]),
        losses=Losses(len(drawn), len(dropped), by_column),
        dropped=np.stack([keys[dropped], batch.first_row + dropped]),
    )


def _join(parts: Sequence[DrawnRows]) -> DrawnRows:
    losses = Losses(
        rows_read=sum(part.losses.rows_read for part in parts),
        rows_dropped=sum(part.losses.rows_dropped for part in parts),
        by_column=np.sum([part.losses.by_column for part in parts], axis=0),
    )
    return DrawnRows(
        values=np.concatenate([part.values for part in parts]),
        level_texts=pa.concat_tables([part.level_texts for part in parts]),
        keys=np.concatenate([part.keys for part in parts]),
        row_numbers=np.concatenate([part.row_numbers for part in parts]),
        in_subsample=np.concatenate([part.in_subsample for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        losses=losses,
        dropped=np.hstack([part.dropped for part in parts]),
    )


def fetch_rows(
    executor: Executor, data: Dataset, numbers: np.ndarray, columns: tuple[Column, ...], keep: tuple[str, ...]
) -> Rows:
    """Fetch the rows with these sorted numbers. Unless the data keeps its order, each pass may find different rows."""
    fetching = RowPass(
        name="fetch-rows",
        title="Fetching the rows",
        wanted=Wanted(columns, keep=keep, most_batch_rows=BATCH_ROWS),
        read=partial(_fetch_chunk, numbers),
    )
    pieces = [data.pieces[index] for index in np.unique(data.pieces_of(numbers))]
    return Rows.join(executor.run(fetching, pieces))


def _fetch_chunk(numbers: np.ndarray, chunk: Chunk) -> Rows:
    found = []
    for batch in chunk.batches():
        indices = batch.indices_of(numbers)
        if len(indices):
            found.append(batch.take(indices))
    return Rows.join(found)
