"""A *piece* is the smallest unit that a task reads: some row groups of one file, or a slice of a table in memory.

Pieces, and the batches within them, depend on the data alone. Tasks only bundle pieces, so no float32 sum ever
depends on the size of a task.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.batch import Batch, Keying, Wanted
from osls_dask.lake.encoding.categories import CategoryColumn
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.groups import GroupValue, code_group_values, combine
from osls_dask.lake.encoding.labels import Coded, as_label, class_of, code_labels
from osls_dask.lake.encoding.lists import row_lengths
from osls_dask.lake.encoding.na_values import NO_NA_VALUES, NaValues
from osls_dask.lake.encoding.names import stored_name
from osls_dask.lake.encoding.times import Period, is_file, read_times
from osls_dask.lake.places import Arrays
from osls_dask.lake.selection.selection import EVERY_ROW, Selection

PIECE_ROWS = 250_000  # smaller row groups are joined up to this size
OPENING_SECONDS = 0.002  # of a piece on the local disk


@dataclass(frozen=True)
class Piece(ABC):
    """Where some rows are. Each reader has its own subclass, which must pickle and hold no secret."""

    holds_rows: ClassVar[bool] = False  # if so, it goes to a worker directly, and not inside a task
    value_seconds: ClassVar[float] = 2e-9  # for one core to read a value, as from Parquet

    first_row: int  # rows are numbered through the whole data set, and a row's number fixes whether it is sampled
    rows: int  # selected or not
    # `open_dataset` sets these four fields, which say how rows are selected and decoded. Readers leave them alone.
    na_values: NaValues = field(default=NO_NA_VALUES, kw_only=True)  # of its features and its labels
    selection: Selection = field(default=EVERY_ROW, kw_only=True)
    zones: Mapping[str, str] = field(default_factory=dict, kw_only=True, compare=False)  # of each period in `by`
    date_formats: Mapping[str, str] = field(default_factory=dict, kw_only=True, compare=False)  # unless they are ISO

    @property
    @abstractmethod
    def origin(self) -> str:
        """What a message calls the file or table."""

    @property
    def uri(self) -> str | None:
        """The path or URL of its file, if it is part of one."""
        return None

    @property
    def place_in_file(self) -> int | None:
        """The position of the piece's first row in its file. Only a reader that skips rows of a file need give this."""
        return None

    @property
    def partition_values(self) -> Mapping[str, str | None]:
        """The values of the piece's partition keys, which are text and are not stored as columns."""
        return {}

    @abstractmethod
    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        """Yield all of its rows as Arrow arrays, in order and up to `batch_rows` at a time. `Places` finds them."""

    def reading_seconds(self, n_values: int) -> float:
        """Roughly how long one core takes to read so many values of each of its rows."""
        return OPENING_SECONDS + self.rows * n_values * self.value_seconds

    def partition_value(self, key: str) -> str | None:
        """The value of one of its partition keys, in any letter case."""
        return self.partition_values[stored_name(key, (), self.partition_values)]

    def group_value(self, name: str) -> GroupValue:
        """The piece's one value for a name in `by` that is no column: a partition key, a period of one, or file()."""
        if self._has_key(name):
            return as_label(self.partition_value(name))
        if is_file(name):
            return self.uri
        period = Period.parse(name)
        assert period
        codes, values = period.code(self._times(period.column, Arrays(1, [], {})), None, self.origin)
        return values[codes[0]]

    def narrowed(self, features: Sequence[str], others: Sequence[str]) -> "Piece":
        """The same piece, which may have dropped all other columns."""
        return self

    def read_selected(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        """As `read_arrays`, with `where` and `weight` applied."""
        names = self.selection.names
        for arrays in self.read_arrays(features, list(dict.fromkeys([*others, *names])), batch_rows):
            if not self.selection:
                yield arrays
                continue
            times = self.selection.where.time_names if self.selection.where else ()
            columns = {name: (self._times if name in times else self.column)(name, arrays) for name in names}
            selected = np.ones(arrays.rows, bool) if arrays.selected is None else arrays.selected
            selected, weights = self.selection.apply(columns, selected, self.origin, self.na_values)
            yield arrays._replace(selected=selected, weights=weights)

    def read(self, wanted: Wanted) -> Iterator[Batch]:
        """Yield all of its rows in batches, decoded."""
        names = [column.name for column in wanted.columns]
        zeros = np.zeros(wanted.read_rows, np.int64)
        first_row = self.first_row
        origin = self.origin
        for arrays in self.read_selected(names, wanted.other_names, wanted.read_rows):
            features = list(zip(wanted.columns, arrays.features, strict=True))
            codes, keys = self._code_keys(wanted.keying, arrays, zeros[: arrays.rows])
            read = Batch(
                origin,
                self.first_row,
                first_row,
                values=[self._decode(column, array, arrays.selected, origin) for column, array in features],
                categories={column: array for column, array in features if isinstance(column, CategoryColumn)},
                codes=codes,
                keys=keys,
                kept={name: self.column(name, arrays) for name in wanted.keep},
                selected=arrays.selected,
                weights=arrays.weights,
            )
            yield from read.cut(wanted.batch_rows)
            first_row += arrays.rows

    def column(self, name: str, arrays: Arrays) -> pa.Array:
        """The array of one of the names in `others`, whether a column or a partition key gives it."""
        if name in arrays.others:
            return arrays.others[name]
        return pa.repeat(pa.scalar(self.partition_value(name), pa.string()), arrays.rows)

    def list_length(self, name: str) -> int | None:
        """The length of the first list in a column that is not null or empty."""
        for arrays in self.read_selected([name], (), 256):
            lengths = row_lengths(arrays.features[0])
            for length in (lengths if arrays.selected is None else lengths.filter(arrays.selected)).to_pylist():
                if length:
                    return int(length)
        return None

    def _decode(self, column: Column, array: pa.Array, selected: np.ndarray | None, origin: str) -> np.ndarray:
        try:
            return column.decode(array, origin, self.na_values)
        except InputError:
            if selected is None:
                raise
        return column.decode(_null_elsewhere(array, selected), origin, self.na_values)

    def _code_keys(self, keying: Keying, arrays: Arrays, zeros: np.ndarray) -> Coded:
        if not isinstance(keying, str):
            return combine([self._code_group(name, arrays, zeros) for name in keying], zeros)
        if keying in arrays.others:
            codes, labels = code_labels(_where_selected(arrays, keying), keying, self.origin)
        else:
            codes, labels = Coded(zeros, [as_label(self.partition_value(keying))])
        return Coded(codes, [class_of(label, self.na_values) for label in labels])

    def _code_group(self, name: str, arrays: Arrays, zeros: np.ndarray) -> Coded:
        if name in arrays.others:
            return code_group_values(_where_selected(arrays, name), name, self.origin)
        period = Period.parse(name)
        if period and period.column in arrays.others and not self._has_key(name):
            selected = arrays._replace(others={period.column: _where_selected(arrays, period.column)})
            return period.code(self._times(period.column, selected), self.zones.get(name), self.origin)
        return Coded(zeros, [self.group_value(name)])

    def _times(self, name: str, arrays: Arrays) -> pa.Array:
        return read_times(self.column(name, arrays), self.date_formats.get(name), name, self.origin)

    def _has_key(self, name: str) -> bool:
        return stored_name(name, (), self.partition_values) in self.partition_values


@dataclass(frozen=True)
class LazyPiece(Piece):
    """A partition of a Dask collection. Its task depends on `key`, and reads the value that `key` computes."""

    key: Any
    graph: Mapping[Any, Any] = field(repr=False, compare=False)

    @abstractmethod
    def converter(self) -> Callable[[Any], Piece]:
        """Return a function from the value of `key` to a readable piece. The function must not hold the graph."""

    def converter_as_taken(self) -> Callable[[Any], Piece]:
        """The `converter`, whose piece also gets this piece's na_values, selection, zones and date formats."""
        taken = {name: getattr(self, name) for name in ("na_values", "selection", "zones", "date_formats")}
        return partial(_convert, self.converter(), taken)

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        raise TypeError("a lazy piece is read by the task that computes it")


def _convert(convert: Callable[[Any], Piece], taken: Mapping[str, Any], value: Any) -> Piece:
    return replace(convert(value), **taken)


def piece_rows(pieces: Sequence[Piece]) -> np.ndarray:
    """The number of rows in each piece."""
    return np.array([piece.rows for piece in pieces], np.int64)


def _where_selected(arrays: Arrays, name: str) -> pa.Array:
    array = arrays.others[name]
    if arrays.selected is None or arrays.selected.all() or pa.types.is_integer(array.type):
        return array
    return _null_elsewhere(array, arrays.selected)


def _null_elsewhere(array: pa.Array, selected: np.ndarray) -> pa.Array:
    """Set unselected rows to null, since they may hold values that would be refused."""
    return array.take(pa.array(np.arange(len(array)), mask=~selected))
