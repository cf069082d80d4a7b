"""The pilot: a bounded sample of every class, which fixes the feature map. No other rows reach the driver.

It depends on the files and the seed alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from osls_dask.lake.columns import Column
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.piece import Piece
from osls_dask.pipeline.census import Census
from osls_dask.pipeline.chunks import bundle, chunk_loads, piece_rows
from osls_dask.pipeline.progress import Meter
from osls_dask.pipeline.runner import Runner
from osls_dask.pipeline.sampling import draw_rows, keys_of, stable_hash

CLASS_ROWS = 4000  # the most that a class gives; fewer if the next two would be passed
TOTAL_ROWS, TOTAL_VALUES = 60_000, 6_000_000
LEAST_CLASS_ROWS = 25  # enough that the chance of drawing none is nil
LEAST_PIECES, MOST_PIECES = 4, 256  # for each class


@dataclass(frozen=True, eq=False)
class Pilot:
    rows: np.ndarray  # (n, d) float64, as in the files; some may not be finite
    classes: np.ndarray  # (n,)


def draw_pilot(runner: Runner, source: Dataset, census: Census, columns: Sequence[Column], seed: int) -> Pilot:
    n_inputs = sum(column.width for column in columns)
    quota = np.clip(min(TOTAL_ROWS, TOTAL_VALUES // n_inputs) // len(census.keys), LEAST_CLASS_ROWS, CLASS_ROWS)
    chosen = _choose_pieces(source.pieces, census.counts, quota, seed)
    rates = quota / census.counts[chosen].sum(axis=0)
    pieces = [source.pieces[index] for index in chosen]
    rows = piece_rows(pieces)
    parts = [pieces[chunk] for chunk in bundle(chunk_loads(rows, n_inputs, runner.capacity.threads, None))]
    with runner.watch("Drawing the pilot", int(rows.sum())) as meter:
        task = partial(_draw, Census(census.label, census.keys, census.counts[:0]), columns, rates, seed, meter)
        drawn = runner.gather(runner.map("draw-pilot", [task] * len(parts), parts))
    return _join(drawn)


def _choose_pieces(pieces: Sequence[Piece], counts: np.ndarray, quota: int, seed: int) -> np.ndarray:
    """In a seeded order, the first pieces that hold each class, until it has its quota."""
    order = np.argsort([stable_hash(seed, "pilot", piece.name, piece.first_row) for piece in pieces])
    chosen = np.zeros(len(pieces), bool)
    for class_counts in counts.T:
        holders = order[class_counts[order] > 0][:MOST_PIECES]
        needed = int(np.searchsorted(np.cumsum(class_counts[holders]), quota)) + 1
        chosen[holders[: max(needed, LEAST_PIECES)]] = True
    return np.flatnonzero(chosen)


def _draw(
    census: Census, columns: Sequence[Column], rates: np.ndarray, seed: int, meter: Meter, pieces: Sequence[Piece]
) -> Pilot:
    numbers, parts = {key: number for number, key in enumerate(census.keys)}, []
    for index, batch in meter.read(pieces, columns, census.label):
        keys = keys_of(batch, numbers, len(numbers))
        drawn, _ = draw_rows(stable_hash(seed, "pilot", pieces[index].name), batch, keys, rates)
        parts.append(Pilot(np.column_stack([values[drawn] for values in batch.values]).astype(float), keys[drawn]))
    return _join(parts)


def _join(parts: Sequence[Pilot]) -> Pilot:
    return Pilot(np.concatenate([part.rows for part in parts]), np.concatenate([part.classes for part in parts]))
