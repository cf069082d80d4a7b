"""Count the levels and the nulls of sampled rows. Counts are exact until `finish`, however tasks divide the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from osls_dask.lake.encoding.categories import LEAST_NAMED_ROWS, CategoryColumn, Levels, level_name
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.encoding import Encoding, Part
from osls_dask.maths.drift.levels import LEAST_CHANGE, LEAST_UNSEEN, Frequencies, LevelParts
from osls_dask.statistics.accumulator import Accumulator, KeyedRows

MOST_OUTSIDE = 256  # the most levels outside the model's known ones whose frequencies a key keeps


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """The counts of one categorical column: an entry for each key and level, with the text of its first row."""

    keys: np.ndarray
    hashes: np.ndarray
    rows: np.ndarray
    weights: np.ndarray  # that those rows stand for
    texts: pa.Array  # as `CategoryColumn.level_texts` gives them; they may be null for the levels that the model names

    @classmethod
    def join(cls, parts: Sequence["LevelCounts"]) -> Self:
        """Add up the entries of each key and level, and sort them."""
        keys = np.concatenate([part.keys for part in parts])
        hashes = np.concatenate([part.hashes for part in parts])
        order = np.lexsort((hashes, keys))
        is_first = (np.diff(keys[order], prepend=-1) != 0) | (np.diff(hashes[order], prepend=-1) != 0)
        firsts = order[is_first]
        entries = np.cumsum(is_first) - 1
        rows = np.bincount(entries, np.concatenate([part.rows for part in parts])[order])
        weights = np.bincount(entries, np.concatenate([part.weights for part in parts])[order])
        texts = pa.concat_arrays([part.texts for part in parts]).take(firsts)
        return cls(keys[firsts], hashes[firsts], rows, weights, texts)

    def of_keys(self, start: int, stop: int) -> Self:
        """Copy out the entries of keys `start` to `stop` − 1. The entries must be sorted, as `join` leaves them."""
        kept = np.arange(*np.searchsorted(self.keys, [start, stop]))
        return type(self)(
            self.keys[kept], self.hashes[kept], self.rows[kept], self.weights[kept], self.texts.take(kept)
        )

    def level_parts(self, levels: Levels, counted: float) -> LevelParts:
        """Turn one key's counts, of total weight `counted`, into frequencies. Rare unknown levels are dropped."""
        parts = self.weights / counted
        is_known = np.isin(self.hashes, levels.known)
        is_frequent = self.rows >= LEAST_NAMED_ROWS
        others = np.flatnonzero(is_frequent & ~is_known)
        is_kept = is_known.copy()
        is_kept[others[np.argsort(-parts[others], kind="stable")[:MOST_OUTSIDE]]] = True
        slack = float(parts[~is_kept].max(initial=0))

        least = np.where(is_known, LEAST_CHANGE, LEAST_UNSEEN) if len(levels.known) else LEAST_CHANGE
        has_name = np.isin(self.hashes, [level for level, _ in levels.named])
        to_name = np.flatnonzero(is_kept & is_frequent & (parts >= least) & ~has_name)
        texts = zip(self.hashes[to_name].tolist(), self.texts.take(to_name).to_pylist(), strict=True)
        names = {level: level_name(text) for level, text in texts if text is not None}
        return LevelParts.keep_frequent(self.hashes[is_kept], parts[is_kept], slack, names)


@dataclass(frozen=True, eq=False)
class FrequencyCounts(Accumulator):
    """For each key: the total weight, the weight that is missing in each column, and the weight of each level."""

    statistic = Frequencies

    keys: np.ndarray  # (k,), sorted
    totals: np.ndarray  # (k, 2 + columns): Σ w, Σ w², and the weight that is missing in each column
    levels: dict[int, LevelCounts]  # by the index of each categorical column

    @classmethod
    def from_rows(cls, encoding: Encoding, rows: KeyedRows) -> Self | None:
        counted = {i: part for i, part in enumerate(encoding.parts) if part.levels or part.column.keeps_missing}
        if not counted:
            return None
        keys, places = np.unique(rows.keys, return_inverse=True)
        totals = np.zeros((len(keys), 2 + len(encoding.parts)))
        totals[:, 0], totals[:, 1] = np.bincount(places, rows.weights), np.bincount(places, rows.weights**2)
        levels = {}
        for index, part in counted.items():
            is_missing = _lacks(part.column, rows.batch.values[index][rows.indices])
            totals[:, 2 + index] = np.bincount(places, rows.weights * is_missing)
            if part.levels:
                levels[index] = _list_levels(
                    part, index, KeyedRows(rows.batch, *(one[~is_missing] for one in rows[1:]))
                )
        return cls(keys.astype(np.int64), totals, levels)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        keys = np.unique(np.concatenate([part.keys for part in parts]))
        totals = np.zeros((len(keys), parts[0].totals.shape[1]))
        for part in parts:
            totals[np.searchsorted(keys, part.keys)] += part.totals
        return cls(keys, totals, {i: LevelCounts.join([part.levels[i] for part in parts]) for i in parts[0].levels})

    def of_keys(self, start: int, stop: int) -> Self:
        kept = (start <= self.keys) & (self.keys < stop)
        return type(self)(
            self.keys[kept], self.totals[kept], {i: one.of_keys(start, stop) for i, one in self.levels.items()}
        )

    def finish(self, encoding: Encoding) -> dict[int, Frequencies]:
        finished = {}
        for key, (weight, squares, *missing) in zip(self.keys.tolist(), self.totals.tolist(), strict=True):
            levels = {
                index: self.levels[index].of_keys(key, key + 1).level_parts(of_model, weight)
                for index, of_model in encoding.levels_by_index.items()
            }
            finished[key] = Frequencies(weight**2 / squares, np.array(missing) / weight, levels)
        return finished


def _lacks(column: Column, values: np.ndarray) -> np.ndarray:
    """Mark the rows that are missing among a column's decoded values."""
    if isinstance(column, CategoryColumn):
        return values == column.null_hash
    return ~np.isfinite(values).reshape(len(values), -1).all(axis=1)


def _list_levels(part: Part, index: int, rows: KeyedRows) -> LevelCounts:
    """Make an entry for each row. `index` is the column's."""
    assert isinstance(part.column, CategoryColumn)
    assert part.levels
    hashes = rows.batch.values[index][rows.indices]
    if dict(part.levels.named).keys() >= set(hashes.tolist()):  # the model has their texts, which are slow to take
        texts = pa.nulls(len(hashes), pa.large_binary())
    else:
        texts = part.column.level_texts(rows.batch.categories[part.column], rows.indices)
    return LevelCounts(rows.keys.astype(np.int64), hashes, np.ones(len(hashes)), rows.weights, texts)
