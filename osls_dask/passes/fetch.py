"""The pass that brings a few rows to the driver by their numbers. Only the pieces that hold them are read."""

from functools import partial

import numpy as np

from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.lake.batch import Rows, Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import Column

BATCH_ROWS = 32_768  # few, since a kept column may hold anything, such as whole documents


def fetch_rows(
    executor: Executor, data: Dataset, numbers: np.ndarray, columns: tuple[Column, ...], keep: tuple[str, ...]
) -> Rows:
    """The rows with these sorted numbers. Unless the data keeps its order, they may be others in each pass."""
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
