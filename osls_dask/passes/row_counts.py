"""Exact row counts for each key in each piece. They fix the sampling rates, the pilot sample and the routing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from osls_dask.errors import InputError, listing
from osls_dask.execution.checkpoint import Saving
from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.lake.batch import Key, Keying, Wanted, add_up_by, key_names
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.groups import check_group_count, meaning_of, sorted_groups
from osls_dask.lake.encoding.labels import as_label, check_labels, class_of
from osls_dask.lake.piece import piece_rows
from osls_dask.lake.selection.selection import check_mean_weights
from osls_dask.options import MAX_CLASSES

ID_GROUPS = 1000  # more groups than this, with under two rows each, come from a column of ids or timestamps


@dataclass(frozen=True, eq=False)
class RowCounts:
    """A data set, and where the rows of each of its keys are. A key's *number* is its place in `keys`."""

    data: Dataset
    keying: Keying
    keys: Sequence[Any]  # labels or groups, sorted
    counts: sparse.csr_array  # (pieces, keys)
    rows_without_key: int = 0  # rows whose label is null, blank or among the na_values
    weights: sparse.csr_array | None = None  # (pieces, keys): the sums of the rows' weights, if they have any

    @cached_property
    def totals(self) -> np.ndarray:
        """The rows of each key, (keys,)."""
        return np.asarray(self.counts.sum(axis=0))

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def masses(self) -> sparse.csr_array:
        """The total weight of each key in each piece. Unweighted rows weigh 1 each."""
        return self.counts if self.weights is None else self.weights

    @cached_property
    def mean_weights(self) -> np.ndarray:
        """The mean weight of each key's rows, (keys,)."""
        return np.asarray(self.masses.sum(axis=0) / self.totals)

    @property
    def number_of_key(self) -> dict[Key, int]:
        return numbered(self.keys)

    def of_keys(self, numbers: list[int]) -> Self:
        """The row counts of only the keys with these numbers."""
        weights = None if self.weights is None else self.weights[:, numbers]
        return replace(self, keys=[self.keys[key] for key in numbers], counts=self.counts[:, numbers], weights=weights)


def numbered(keys: Sequence[Key]) -> dict[Key, int]:
    """Number the keys as `Batch.key_numbers` wants them."""
    return {meaning_of(key): number for number, key in enumerate(keys)}


def count_labels(executor: Executor, source: Dataset, label: str) -> RowCounts:
    """The classes, and their counts. Rows with a null label belong to none."""
    parts = _count_keys(executor, source, label, "labels", "label")
    labels: list[Any] = [key for part in parts for key in part.keys if key is not None]
    check_labels(labels, label)
    if not labels:
        raise InputError(
            f"The label {label!r} is null in every row of the source, or blank, or among the na_values (--na-values). "
            "Use a source with labelled rows."
        )
    return _put_together(source, label, sorted(set(labels)), parts)


def count_groups(executor: Executor, data: Dataset, by: tuple[str, ...]) -> RowCounts:
    """The groups, and their counts. With no names in `by`, all rows are in the one group ()."""
    if not by and not data.selects_rows:
        return RowCounts(data, (), [()], sparse.csr_array(piece_rows(data.pieces)[:, None]))
    row_counts = count_cells(executor, data, by, "by")
    groups = row_counts.keys
    rows = int(row_counts.totals.sum())
    if len(groups) > max(ID_GROUPS, rows / 2):
        raise InputError(
            f"by={listing(by)} makes {len(groups):,} groups of {rows:,} rows, too few each for any estimate. "
            "Group by something coarser, such as the day in the place of a timestamp."
        )
    return row_counts


def count_cells(executor: Executor, data: Dataset, names: tuple[str, ...], option: str) -> RowCounts:
    """Count the rows of each combination of some columns' values. Error messages name `option`."""
    parts = _count_keys(executor, data, names, "groups", option)
    cells = [key for part in parts for key in part.keys if isinstance(key, tuple)]
    check_group_count(len(set(cells)), names, option)
    return _put_together(data, names, sorted_groups(cells, names), parts)


class _Counts(NamedTuple):
    """One task's counts. A key may appear twice in `keys`, if pieces store it with different types."""

    keys: list[Any]
    pieces: list[np.ndarray]  # for each piece, (3, n) floats: indices into `keys`, row counts, and weights

    def resume(self, _: object) -> Self:
        """Restore the groups' tuples, which a checkpoint stores as lists."""
        return self._replace(keys=[tuple(key) if isinstance(key, list) else key for key in self.keys])


def _count_keys(executor: Executor, data: Dataset, keying: Keying, what: str, option: str) -> list[_Counts]:
    if not any(map(data.needs_column, key_names(keying))) and not data.selects_rows:
        return [_counts_from_paths(data, keying)]
    counting = RowPass(
        name=f"count-{what}",
        title=f"Counting {what}",
        wanted=Wanted(keying=keying),
        read=partial(_count_chunk, option),
        saving=Saving(what, _Counts, _Counts.resume),
    )
    parts: list[_Counts] = executor.run(counting, data.pieces)
    if not any(part.keys for part in parts):  # no row is selected
        raise data.empty_error()
    return parts


def _counts_from_paths(data: Dataset, keying: Keying) -> _Counts:
    """Count without reading any row, where the keys come from the files' paths alone."""
    keys: list[Key] = []
    for piece in data.pieces:
        if isinstance(keying, str):
            keys.append(class_of(as_label(piece.partition_value(keying)), piece.na_values))
        else:
            keys.append(tuple(piece.group_value(name) for name in keying))
    return _Counts(
        keys, [np.array([[place], [piece.rows], [piece.rows]], float) for place, piece in enumerate(data.pieces)]
    )


def _count_chunk(option: str, chunk: Chunk) -> _Counts:
    keys: list[Key] = []
    places: dict[str, int] = {}  # by repr, since True and 1 are equal as keys of a dict
    rows = {piece.first_row: Counter[int]() for piece in chunk.pieces}
    masses = {piece.first_row: defaultdict[int, float](float) for piece in chunk.pieces}
    for batch in chunk.batches():
        counts = add_up_by(batch.codes, batch.selected, len(batch.keys))
        weights = counts if batch.weights is None else add_up_by(batch.codes, batch.weights, len(batch.keys))
        for code in np.flatnonzero(counts).tolist():
            key = batch.keys[code]
            place = places.setdefault(repr(key), len(keys))
            if place == len(keys):
                keys.append(key)
            rows[batch.piece_start][place] += int(counts[code])
            masses[batch.piece_start][place] += float(weights[code])
        _stop_at_too_many(keys, chunk.wanted.keying, option)
    by_piece = [[list(rows[start]), list(rows[start].values()), list(masses[start].values())] for start in rows]
    return _Counts(keys, [np.array(piece, float) for piece in by_piece])


def _stop_at_too_many(keys: Sequence[Any], keying: Keying, option: str) -> None:
    """Refuse too many keys at once, so that a column of ids is not read to its end."""
    if not isinstance(keying, str):
        check_group_count(len(keys), keying, option)
    elif len(keys) > MAX_CLASSES:
        check_labels((key for key in keys if key is not None), keying)


def _put_together(data: Dataset, keying: Keying, keys: Sequence[Key], parts: Sequence[_Counts]) -> RowCounts:
    numbers = numbered(keys)
    key_numbers = []  # for each piece
    sizes = []  # for each piece, (2, n): rows and weights
    rows_without_key = 0
    for part in parts:
        part_numbers = np.array([numbers.get(meaning_of(key), -1) for key in part.keys], np.int32)
        for piece in part.pieces:
            piece_numbers = part_numbers[piece[0].astype(int)]
            has_key = piece_numbers >= 0
            key_numbers.append(piece_numbers[has_key])
            sizes.append(piece[1:, has_key])
            rows_without_key += int(piece[1, ~has_key].sum())
    rows, weights = np.hstack(sizes)
    counts = _by_piece_and_key(rows.astype(np.int64), key_numbers, len(keys))
    if data.selection.weight is None:
        return RowCounts(data, keying, keys, counts, rows_without_key)
    row_counts = RowCounts(
        data, keying, keys, counts, rows_without_key, _by_piece_and_key(weights, key_numbers, len(keys))
    )
    check_mean_weights(row_counts.mean_weights, data.selection.weight)
    return row_counts


def _by_piece_and_key(values: np.ndarray, key_numbers: Sequence[np.ndarray], n_keys: int) -> sparse.csr_array:
    piece_starts = np.cumsum([0, *map(len, key_numbers)])
    matrix = sparse.csr_array((values, np.concatenate(key_numbers), piece_starts), shape=(len(key_numbers), n_keys))
    matrix.sum_duplicates()  # a piece may spell one group in two ways
    return matrix
