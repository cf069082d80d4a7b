"""Tables in the driver's memory: pandas, Polars and Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import marked
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.text import without_views
from osls_dask.lake.piece import PIECE_ROWS, Piece
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.reader import Request, is_instance, needed_columns
from osls_dask.options import column_name


class TableReader:
    """Converts the columns that are needed to Arrow, once."""

    def accepts(self, data: object) -> bool:
        is_frame = is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "DataFrame")
        return is_frame or isinstance(data, pa.Table | pa.RecordBatch)

    def open(self, data: Any, request: Request) -> Dataset:
        table = as_table(request.role, data, request.features, request.others)
        return table_dataset(request.role, table)


@dataclass(frozen=True)
class TablePiece(Piece):
    """A slice of a table."""

    holds_rows: ClassVar[bool] = True

    table: pa.Table
    role: str

    @property
    def origin(self) -> str:
        return f"the {self.role} table"

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        places = Places.find(self.table.schema, features, others)
        table = self.table.select(places.columns)
        for start in range(0, self.rows, batch_rows):
            size = min(batch_rows, self.rows - start)  # pyarrow does not cut short the slice of a table with no columns
            for batch in table.slice(start, size).combine_chunks().to_batches():
                yield places.arrays(batch)

    def narrowed(self, features: Sequence[str], others: Sequence[str]) -> Piece:
        needed = needed_columns(self.table.column_names, features, others)
        return replace(self, table=self.table.select(np.flatnonzero(needed).tolist()))

    def __reduce__(self) -> tuple[object, ...]:
        # A pickled slice would carry the whole table's buffers; a copy carries its own rows only.
        return partial(TablePiece, **vars(self) | {"table": self.table.take(np.arange(self.rows))}), ()

    def __sizeof__(self) -> int:
        return int(self.table.nbytes)


def table_dataset(role: str, table: pa.Table) -> Dataset:
    """Make a data set of an Arrow table, with all of its columns."""
    pieces = []
    for start in range(0, table.num_rows, PIECE_ROWS):
        part = table.slice(start, PIECE_ROWS)
        pieces.append(TablePiece(start, part.num_rows, part, role))
    origin = f"the {role} table"
    return Dataset(role, pieces, {origin: table.schema}, {origin: set()}, inputs=None)


def as_table(role: str, data: Any, features: Sequence[str] | None, others: Sequence[str] = ()) -> pa.Table:
    """The columns of a DataFrame or a table that may be read, as a `Request` names them."""
    if is_instance(data, "pandas", "DataFrame"):
        return from_pandas(role, narrowed(data, features, others))
    if is_instance(data, "polars", "DataFrame"):
        data = data[:, needed_columns(data.columns, features, others)]
    try:
        table = pa.table(data)
    except pa.ArrowException as error:
        raise _does_not_convert(role, error) from None
    needed = needed_columns(table.column_names, features, others)
    table = table.select(np.flatnonzero(needed).tolist())
    columns = [without_views(column) for column in table.columns]
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)


def narrowed(frame: Any, features: Sequence[str] | None, others: Sequence[str]) -> Any:
    """A pandas or Dask DataFrame with only the columns that may be read."""
    names = _text_names(frame)
    short_names = _short_names(frame)
    needed = needed_columns([*names, *short_names.values()], features, others)
    places = np.compress(needed, [*range(len(names)), *short_names])
    if len(set(places)) == len(names):
        return frame
    return frame[list(dict.fromkeys(frame.columns[np.unique(places)]))]


def from_pandas(role: str, frame: Any) -> pa.Table:
    """Convert a DataFrame to Arrow, without its index and with text for its columns' names."""
    try:
        table = pa.Table.from_pandas(frame.set_axis(_text_names(frame), axis=1), preserve_index=False, nthreads=1)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise _does_not_convert(role, error) from None
    for place, name in _short_names(frame).items():
        table = table.set_column(place, marked(table.field(place), [name]), table.column(place))
    return table


def text_name(name: object) -> str:
    """What a DataFrame's column is called in Arrow, as `column_name` has it for an option."""
    return str(tuple(map(str, name))) if isinstance(name, tuple) else str(name)


def with_tuples_as_names(options: Mapping[str, Any], data: object) -> dict[str, Any]:
    """A tuple is a list of names, unless the data is a DataFrame that has a column of that name."""
    is_frame = is_instance(data, "pandas", "DataFrame") or is_instance(data, "dask.dataframe", "DataFrame")
    tuples = {key: column_name(value) for key, value in options.items() if isinstance(value, tuple)}
    columns = set(map(folded, _text_names(data))) if is_frame and tuples else set()
    return {**options, **{key: name for key, name in tuples.items() if name and folded(name) in columns}}


def _text_names(frame: Any) -> list[str]:
    return [text_name(name) for name in frame.columns]


def _short_names(frame: Any) -> dict[int, str]:
    """pandas lets "label" stand for ("label", ""), which is what assign() makes among two-level names."""
    if frame.columns.nlevels == 1:
        return {}
    return {place: str(name[0]) for place, name in enumerate(frame.columns) if set(name[1:]) == {""}}


def _does_not_convert(role: str, error: Exception) -> InputError:
    return InputError(
        f"The {role} DataFrame does not convert to Arrow ({error}). "
        "Give each column one dense type and its own name, or choose others with columns."
    )
