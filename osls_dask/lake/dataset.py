"""A source or a target, whatever it was given as: its pieces, its schemas and its identity."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.columns import Column
from osls_dask.lake.listing import DataFile, partition_keys
from osls_dask.lake.parquet import Footers
from osls_dask.lake.piece import PIECE_ROWS, Piece, TablePiece


@dataclass(frozen=True)
class Dataset:
    role: str  # "source" or "target"
    pieces: Sequence[Piece]
    schemas: dict[str, pa.Schema]  # each distinct one, under the name of a file or table that has it
    keys: dict[str, set[str]]  # the partition keys, under the same names
    files: Sequence[DataFile] = ()  # none for a table in memory

    def __post_init__(self) -> None:
        if not self.pieces:
            raise InputError(f"The {self.role} is empty: it has no rows. Check that the data is written.")

    @classmethod
    def from_footers(cls, role: str, files: Sequence[DataFile], footers: Sequence[Footers]) -> Self:
        examples = [example for part in footers for example in part.schemas]
        return cls(
            role,
            [piece for part in footers for piece in part.pieces],
            {str(file.location): schema for file, schema in examples},
            {str(file.location): set(partition_keys(file.location.path)) for file, _ in examples},
            files,
        )

    @classmethod
    def from_memory(cls, role: str, data: object, wanted: Iterable[str] | None) -> Self:
        table = as_table(role, data, wanted)
        slices = {start: table.slice(start, PIECE_ROWS) for start in range(0, table.num_rows, PIECE_ROWS)}
        pieces = [TablePiece("", start, part.num_rows, part, role) for start, part in slices.items()]
        return cls(role, pieces, {f"the {role} table": table.schema}, {f"the {role} table": set()})

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def check_label(self, label: str) -> None:
        for origin, schema in self.schemas.items():
            if schema.names.count(label) > 1:
                raise InputError(f"{origin} has several columns called {label!r}. Rename all but one.")
            if label not in schema.names and label not in self.keys[origin]:
                raise InputError(
                    f"The label {label!r} is neither a column nor a partition key of {origin}. "
                    f"Set label to one of {listing([*sorted(self.keys[origin]), *reversed(schema.names)])}."
                )

    def identity(self, columns: Sequence[Column], label: str | None) -> list[dict[str, Any]]:
        """What a model records of its inputs, so that the same data can be recognised later."""
        if self.files:
            return [{"uri": str(f.location), "size": f.size, "modified_ns": f.modified_ns} for f in self.files]
        digest = hashlib.sha256()
        for piece in self.pieces:
            for batch in piece.read(columns, label):
                for part in (*batch.values, batch.codes, repr(batch.labels).encode()):
                    digest.update(part)  # type: ignore[arg-type]
        return [{"sha256": digest.hexdigest(), "rows": self.rows}]


def as_table(role: str, data: Any, wanted: Iterable[str] | None) -> pa.Table:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data)
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame):
        raise InputError(
            f"The {role} is a {type(data).__module__}.{type(data).__name__}. Pass a Parquet path, a list of paths, "
            "a pandas DataFrame or an Arrow table; for arrays, use Quantifier."
        )
    frame = data.rename(columns=str)
    if wanted is not None and set(wanted) <= set(frame.columns):  # other columns need not convert
        frame = frame.loc[:, frame.columns.isin(list(wanted))]
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(
            f"The {role} DataFrame does not convert to Arrow ({error}). "
            "Give each column one type and its own name, or choose others with columns."
        ) from None
