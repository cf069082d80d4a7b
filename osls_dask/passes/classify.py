"""The passes that classify every row: to Parquet from the workers, or to an array on the driver."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.backends.scorers import likeliest
from osls_dask.errors import InputError
from osls_dask.execution.executor import Chunk, Executor, RowPass
from osls_dask.execution.parts import PartFolder
from osls_dask.lake.dataset import Dataset, RowPlaces
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.names import folded
from osls_dask.passes.score import Scored, Scoring, scored_batches

ROW_GROUP_ROWS = 250_000  # smaller batches are joined up to this size,
ROW_GROUP_BYTES = 32 << 20  # or to this one


@dataclass(frozen=True, eq=False)
class AnswerTables:
    """Makes the output tables of one `classify` job, which all have the same schema."""

    labels: Sequence[Label]
    places: RowPlaces
    kept_types: Mapping[str, pa.DataType]  # for each name in `keep`
    with_probabilities: bool

    @cached_property
    def schema(self) -> pa.Schema:
        """The output's schema. A kept column whose name is taken, in any letter case, gets the prefix `keep.`."""
        own = {"file": pa.string(), "row": pa.int64(), "label": self._label_array.type}
        probability_names = ["probability", "unknown"]
        if self.with_probabilities:
            probability_names += [f"probability_{label}" for label in self.labels]
        own |= dict.fromkeys(probability_names, pa.float32())
        taken = set(map(folded, own))
        kept = {f"keep.{name}" if folded(name) in taken else name: kind for name, kind in self.kept_types.items()}
        return pa.schema([*own.items(), *kept.items()])

    @cached_property
    def coded_schema(self) -> pa.Schema:
        """The schema with `file` and a text `label` dictionary-encoded, which is far quicker to write."""
        schema = self.schema
        for place, name in ((0, "file"), (2, "label")):
            if pa.types.is_string(schema.field(place).type):
                schema = schema.set(place, pa.field(name, pa.dictionary(pa.int32(), pa.string())))
        return schema

    @cached_property
    def kept_paths(self) -> list[str]:
        """What Parquet calls the kept columns, or the leaves of those that are nested."""
        written: list[pq.FileMetaData] = []
        kept = pa.schema(list(self.schema)[len(self.schema) - len(self.kept_types) :])
        pq.write_table(kept.empty_table(), pa.BufferOutputStream(), metadata_collector=written)
        return [column.path for column in written[0].schema]

    def make(self, scored: Scored, uri: str | None) -> pa.Table:
        """Make the table of a batch from the file at `uri`, without the rows that are not selected."""
        batch = scored.batch
        probabilities = scored.probabilities
        is_null = None if scored.usable.all() else ~scored.usable
        codes, largest = likeliest(probabilities)
        probability_lines = [largest, probabilities[-1], *(probabilities[:-1] if self.with_probabilities else ())]
        first = int(self.places.in_files(batch.first_row))
        columns = [
            _files(uri, batch.rows),
            np.arange(first, first + batch.rows),
            self._labels(pa.array(codes, mask=(codes == len(self.labels)) | ~scored.usable)),
            *(pa.array(line, mask=is_null) for line in probability_lines),
            *(_as_type(batch.kept[name], kind, name, batch.origin) for name, kind in self.kept_types.items()),
        ]
        table = pa.table(columns, schema=self.coded_schema)
        return table if batch.selected is None else table.filter(batch.selected)

    @cached_property
    def _label_array(self) -> pa.Array:
        return pa.array(self.labels)

    def _labels(self, codes: pa.Array) -> pa.Array:
        if pa.types.is_string(self._label_array.type):
            return pa.DictionaryArray.from_arrays(codes, self._label_array, safe=False)
        return self._label_array.take(codes)


def _files(uri: str | None, rows: int) -> pa.Array:
    codes = pa.nulls(rows, pa.int32()) if uri is None else np.zeros(rows, np.int32)
    return pa.DictionaryArray.from_arrays(codes, pa.array([uri or ""]), safe=False)


def _as_type(array: pa.Array, kind: pa.DataType, name: str, origin: str) -> pa.Array:
    try:
        return array.cast(kind)
    except pa.ArrowException as error:
        raise InputError(
            f"The column {name!r} in keep (--keep) holds in {origin} what cannot be written as {kind} ({error}). "
            "Give it one type everywhere, or leave it out."
        ) from None


def write_answers(
    executor: Executor, target: Dataset, scoring: Scoring, tables: AnswerTables, output: PartFolder
) -> None:
    """Write each part that the output folder lacks, and then mark the folder as complete."""
    writing = RowPass(
        name="classify-rows",
        title="Classifying the rows",
        wanted=scoring.wanted(tuple(tables.kept_types)),
        read=partial(_write_part, scoring, tables, output),
    )
    output.finish(replace(executor, fixed_sizes=output.sizes).run(writing, target.pieces))


def gather_probabilities(executor: Executor, target: Dataset, scoring: Scoring) -> np.ndarray:
    """Bring every row's probabilities to the driver, (rows, c + 1). A row that was not used has NaN."""
    gathering = RowPass("classify-rows", "Classifying the rows", scoring.wanted(), partial(_probabilities_of, scoring))
    return np.concatenate(executor.run(gathering, target.pieces), dtype=float)


def _probabilities_of(scoring: Scoring, chunk: Chunk) -> np.ndarray:
    return np.vstack([scored.probabilities.T for scored in scored_batches(scoring, chunk)])


def _write_part(scoring: Scoring, tables: AnswerTables, output: PartFolder, chunk: Chunk) -> str:
    name = output.name_of(chunk.pieces)
    if output.has(name):
        chunk.report(sum(piece.rows for piece in chunk.pieces))
    else:
        output.write(name, partial(_write_rows, scoring, tables, chunk))
    return name


def _write_rows(scoring: Scoring, tables: AnswerTables, chunk: Chunk, stream: BinaryIO) -> None:
    uris = {piece.first_row: piece.uri for piece in chunk.pieces}
    made = (tables.make(scored, uris[scored.batch.piece_start]) for scored in scored_batches(scoring, chunk))
    # Probabilities do not compress, and span 0 to 1 in every row group, so they get no compression or statistics.
    kept = tables.kept_paths
    writer = pq.ParquetWriter(
        stream,
        tables.coded_schema,
        use_dictionary=["file", "label", *kept],
        compression=dict.fromkeys(kept, "snappy"),
        write_statistics=["file", "row", *kept],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        store_schema=False,
    )
    with writer:
        for row_group in _in_row_groups(made):
            writer.write_table(row_group)
        # The stored schema says plain text. Readers would otherwise make categoricals, which differ from part to part.
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(tables.schema.serialize().to_pybytes())})


def _in_row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in filter(len, tables):
        held.append(table)
        if sum(map(len, held)) >= ROW_GROUP_ROWS or sum(one.nbytes for one in held) >= ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)
