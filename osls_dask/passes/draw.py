"""The pass that brings a bounded sample of decoded rows to the driver."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.lake.batch import Batch, Key, Wanted
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.missing import Losses, find_missing
from osls_dask.lake.piece import Piece
from osls_dask.passes.census import Census
from osls_dask.passes.sampler import Sampler


class Sample(NamedTuple):
    """Rows in the order of the data, without those that were dropped for missing values."""

    values: np.ndarray  # float64, as they were decoded
    level_texts: pa.Table  # a column for each category; it has no rows if there is none
    keys: np.ndarray  # (n,): their numbers in the census
    row_numbers: np.ndarray  # (n,): in the whole data set
    in_subsample: np.ndarray  # (n,): whether the lower rates drew the row
    weights: np.ndarray  # (n,): the weight that each stands for
    losses: Losses  # among the rows that were drawn
    dropped: np.ndarray  # (2, dropped rows): their keys, and their row numbers

    def take(self, indices: np.ndarray) -> "Sample":
        """Keep some of the rows."""
        each_row = ("values", "keys", "row_numbers", "in_subsample", "weights")
        level_texts = self.level_texts.take(indices) if self.level_texts.num_columns else self.level_texts
        return self._replace(level_texts=level_texts, **{name: getattr(self, name)[indices] for name in each_row})


def draw_sample(
    executor: Executor,
    name: str,
    census: Census,
    pieces: Sequence[Piece],
    columns: tuple[Column, ...],
    sampler: Sampler,
    lower_rates: np.ndarray | None = None,
) -> Sample:
    """Draw from some of the census's pieces. `name` is what Dask's dashboard calls the sample.

    The `lower_rates` take no notice of weights, so that the rows outside their subsample are a fair sample too.
    """
    lower_rates = np.zeros(len(census.keys)) if lower_rates is None else lower_rates
    subsampler = Sampler(sampler.seed, sampler.purpose, lower_rates)
    drawing = RowPass(
        name=f"draw-{name}",
        title="Sampling the rows",
        wanted=Wanted(columns, census.keying),
        read=partial(_draw_chunk, census.number_of_key, sampler, subsampler),
    )
    return _join(executor.run(drawing, pieces))


def _draw_chunk(number_of_key: Mapping[Key, int], sampler: Sampler, subsampler: Sampler, chunk: Chunk) -> Sample:
    draw_batch = partial(_draw_batch, number_of_key, sampler, subsampler, chunk.wanted.columns)
    return _join([draw_batch(batch) for batch in chunk.batches()])


def _draw_batch(
    number_of_key: Mapping[Key, int], sampler: Sampler, subsampler: Sampler, columns: Sequence[Column], batch: Batch
) -> Sample:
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
    return Sample(
        values=batch.decoded(kept),
        level_texts=batch.level_texts(kept),
        keys=keys[kept],
        row_numbers=batch.first_row + kept,
        in_subsample=np.isin(kept, subsample),
        weights=sampler.stood_for(keys[kept], np.ones(len(kept)) if batch.weights is None else batch.weights[kept]),
        losses=Losses(len(drawn), len(dropped), by_column),
        dropped=np.stack([keys[dropped], batch.first_row + dropped]),
    )


def _join(parts: Sequence[Sample]) -> Sample:
    losses = Losses(
        rows_read=sum(part.losses.rows_read for part in parts),
        rows_dropped=sum(part.losses.rows_dropped for part in parts),
        by_column=np.sum([part.losses.by_column for part in parts], axis=0),
    )
    return Sample(
        values=np.concatenate([part.values for part in parts]),
        level_texts=pa.concat_tables([part.level_texts for part in parts]),
        keys=np.concatenate([part.keys for part in parts]),
        row_numbers=np.concatenate([part.row_numbers for part in parts]),
        in_subsample=np.concatenate([part.in_subsample for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        losses=losses,
        dropped=np.hstack([part.dropped for part in parts]),
    )
