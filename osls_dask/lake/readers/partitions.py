"""Hive keys in the paths of files of any format: the folders that `where` rules out, and columns with their names.

A file's own column comes before a key, and only the file can tell whether it has one. So folders are first ruled out
by their keys alone, and that is done again if the files that remain turn out to have such a column.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.names import folded, stored_name
from osls_dask.lake.encoding.text import plain_values
from osls_dask.lake.readers.empty import refuse_as_empty
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.selection.bounds import Bounds
from osls_dask.lake.selection.condition import Condition
from osls_dask.lake.selection.selection import EVERY_ROW
from osls_dask.lake.storage.listing import Paths, partition_keys

Item = TypeVar("Item")
Open = Callable[[Paths, Request], Dataset]

# Whether a column is only a copy of a key is judged from the first rows of some files and pieces.
SAMPLED_FILES = 3
SAMPLED_PIECES = 8
SAMPLED_ROWS = 65_536


@dataclass(frozen=True)
class _KeyTest:
    """Whether `where` may be true of a row in each of some folders."""

    where: Condition
    # The names that are columns too: each with the type in which it copies its key, or None if it is no copy.
    columns: Mapping[str, pa.DataType | None] = field(default_factory=dict)

    def __call__(self, folders: Sequence[str]) -> list[bool]:
        values = [self._values(partition_keys(f"{folder}/")) for folder in folders]
        alike: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, one in enumerate(values):
            alike[tuple(one)].append(index)
        verdicts = np.ones(len(folders), bool)
        for names, indices in alike.items():
            typed = {name: self._typed(name, [values[index][name] for index in indices]) for name in names}
            bounds = {name: Bounds.exactly(array) for name, array in typed.items() if array is not None}
            verdicts[indices] = self.where.may_hold(bounds, len(indices))
        return list(verdicts)

    def _values(self, keys: Mapping[str, str | None]) -> dict[str, str | None]:
        spellings = {name: stored_name(name, (), keys) for name in self.where.names}
        return {name: keys[key] for name, key in spellings.items() if key in keys}

    def _typed(self, name: str, texts: list[str | None]) -> pa.Array | None:
        data_type = self.columns.get(name, pa.string())
        return None if data_type is None else _cast(texts, data_type)


def paths_of(data: object, request: Request) -> Paths | None:
    """As `Paths.from_argument`, but their listing passes over the folders that `where` rules out."""
    paths = Paths.from_argument(data, request.role)
    where = request.selection.where
    return replace(paths, test=_KeyTest(where)) if paths and where and not paths.test else paths


def open_partitioned(paths: Paths, request: Request, open_files: Open) -> Dataset:
    """Open what `paths_of` gave, with any reader."""
    if paths.table:
        return open_files(paths, request)
    dataset = _open_pruned(paths, request, open_files) if paths.keys_ruled_out else open_files(paths, request)
    return _without_accidental_keys(dataset, paths) if request.features is None else dataset


def _open_pruned(paths: Paths, request: Request, open_files: Open) -> Dataset:
    ruled_out = set(map(folded, paths.keys_ruled_out))
    where = request.selection.where
    assert where
    keys = [name for name in where.names if folded(name) in ruled_out]
    columns: list[str] = []
    with suppress(InputError):  # it is raised again below, unless the wrong folders were ruled out
        if paths.files:
            dataset = open_files(paths, request)
            columns = [name for name in keys if dataset.needs_column(name)]
            if not columns:
                return dataset
    example = _example(paths, request, open_files)
    columns += [name for name in keys if example.needs_column(name)]
    paths = replace(paths, test=_KeyTest(where, {name: _type_of_copy(example, name) for name in columns}))
    if not paths.files:
        refuse_as_empty(request, example.schemas, example.partition_keys)
    return open_files(paths, request)


def _example(paths: Paths, request: Request, open_files: Open) -> Dataset:
    """All the rows of a few files: of those that remain, if they have any."""
    request = replace(request, selection=EVERY_ROW)
    everything = replace(paths, test=None)
    for candidates in (paths, everything):
        with suppress(InputError):
            few = [str(file.location) for file in _spread(candidates.files, SAMPLED_FILES)]
            return open_files(Paths(few, paths.role), request)
    return open_files(everything, request)


def _type_of_copy(dataset: Dataset, name: str) -> pa.DataType | None:
    """The type of a column that seems to hold just what its key says, or else None."""
    types = set()
    for key, values in _samples(dataset, name):
        stated = _cast(key, values.type)
        if stated is None or _distinct(values) != stated.to_pylist():
            return None
        types.add(values.type)
    return types.pop() if len(types) == 1 else None


def _without_accidental_keys(dataset: Dataset, paths: Paths) -> Dataset:
    """A folder a=1 in the path that was given is no key where the files have a column `a` of their own.

    A column that only repeats the key, as some writers store one, leaves it a key, and so is no feature.
    """
    above = set(map(folded, paths.keys_above))
    names = {name for schema in dataset.schemas.values() for name in schema.names if folded(name) in above}
    own = {folded(name) for name in names if not _follows_its_key(dataset, name)}
    if not own:
        return dataset
    keys = {origin: {key for key in keys if folded(key) not in own} for origin, keys in dataset.partition_keys.items()}
    return replace(dataset, partition_keys=keys)


def _follows_its_key(dataset: Dataset, name: str) -> bool:
    """Whether a column seems to have one value for each of its key's, however that is spelt."""
    firsts: dict[tuple[str | None, ...], list[object] | None] = {}
    for key, values in _samples(dataset, name):
        distinct = _distinct(values)
        if not distinct or len(distinct) > 1 or firsts.setdefault(key, distinct) != distinct:
            return False
    return True


def _samples(dataset: Dataset, name: str) -> Iterator[tuple[tuple[str | None, ...], pa.Array]]:
    """For some pieces that have the column: the value of any key of its name, and its own first values."""
    for piece in _spread(dataset.pieces, SAMPLED_PIECES):
        arrays = next(piece.read_arrays((), [name], SAMPLED_ROWS))
        key = tuple(value for key, value in piece.partition_values.items() if folded(key) == folded(name))
        if name in arrays.others:
            yield key, plain_values(arrays.others[name])


def _distinct(values: pa.Array) -> list[object] | None:
    """Up to two of them, or None for lists and structs."""
    try:
        return list(values.unique()[:2].to_pylist())
    except pa.ArrowNotImplementedError:
        return None


def _cast(texts: Sequence[str | None], data_type: pa.DataType) -> pa.Array | None:
    try:
        return pa.array(texts, pa.string()).cast(data_type)
    except pa.ArrowException:
        return None


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: max(1, math.ceil(len(items) / most))]
