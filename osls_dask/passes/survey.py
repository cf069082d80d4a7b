"""Small passes that inspect text, number and list columns, so that `fit` can decide the kind of each."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError
from osls_dask.execution.runner import Runner, in_groups
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.guesses import Impression, impression_of
from osls_dask.lake.encoding.lists import vector_lengths
from osls_dask.lake.encoding.na_values import MISSING_WORDS, NaValues
from osls_dask.lake.encoding.numbers import as_floats, is_number
from osls_dask.lake.encoding.text import is_text, not_numbers, stated_texts
from osls_dask.lake.piece import Piece
from osls_dask.lake.places import Arrays
from osls_dask.maths.summaries.sketch import LEAST_ROWS

PIECES_EACH = 16  # that one task reads
SAMPLED_PIECES = 64  # at most, evenly spread; each gives its first rows
SAMPLED_ROWS = 50_000  # in all, or fewer if the columns are many
SAMPLED_TEXTS = 500_000
LEAST_SAMPLED_ROWS = 2000
READ_NUMBERS = 4_000_000
SAMPLED_NUMBERS = 10_000  # rows kept of those read, or fewer if the columns are many
LEAST_SAMPLED_NUMBERS = 256
VECTORS_MEASURED = 64  # of each batch
KEPT_BYTES = 100  # of each end of a long text
BATCH_ROWS = 4096  # few, since a column may hold whole documents


def survey_texts(runner: Runner, data: Dataset, names: Sequence[str]) -> dict[str, Impression]:
    """Judge each of these columns from a bounded sample. Every file must have them."""
    if not names:
        return {}
    rows = int(np.clip(SAMPLED_TEXTS // len(names), LEAST_SAMPLED_ROWS, SAMPLED_ROWS))
    pieces = _spread_pieces(data)
    parts = runner.each(
        "sample-texts", partial(_sample_texts, names, rows // len(pieces)), in_groups(pieces, PIECES_EACH)
    )
    table = pa.concat_tables([texts for texts, _ in parts])
    lengths = {name: set().union(*(of_part[name] for _, of_part in parts)) for name in names}
    return {name: impression_of(table[name].combine_chunks(), lengths[name]) for name in names}


def survey_numbers(runner: Runner, data: Dataset, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Take the finite values of some columns of numbers in a bounded sample of rows, in the order of the data."""
    if not names:
        return {}
    pieces = _spread_pieces(data)
    read_rows = max(READ_NUMBERS // len(names), LEAST_SAMPLED_ROWS) // len(pieces)
    kept_rows = int(np.clip(SAMPLED_TEXTS // len(names), LEAST_SAMPLED_NUMBERS, SAMPLED_NUMBERS)) // len(pieces)
    sample = partial(_sample_numbers, names, read_rows, kept_rows)
    values = np.hstack(runner.each("sample-numbers", sample, in_groups(pieces, PIECES_EACH)))
    return {name: line[np.isfinite(line)] for name, line in zip(names, values, strict=True)}


def find_empty(runner: Runner, data: Dataset, names: Sequence[str]) -> list[str]:
    """Find the number or list columns with too few values to be scaled. Only suspect columns are read to the end."""
    for pieces in (_spread_pieces(data), data.pieces):
        if names:
            counts = runner.each("count-values", partial(_count_values, names), in_groups(pieces, PIECES_EACH))
            names = [name for name, count in zip(names, np.sum(counts, axis=0), strict=True) if count < LEAST_ROWS]
    return list(names)


def find_strays(runner: Runner, data: Dataset, names: Sequence[str]) -> dict[str, str]:
    """Read some text columns in full. For each column that has a non-numeric text, return the first such text."""
    if not names:
        return {}
    parts = runner.each("check-numbers", partial(_first_strays, names), list(in_groups(data.pieces, PIECES_EACH)))
    return {name: text for part in reversed(parts) for name, text in part.items()}


def measure_length(runner: Runner, data: Dataset, name: str) -> int:
    """Find the length of a column's first list that is not null or empty."""
    for pieces in in_groups(data.pieces, PIECES_EACH):
        (length,) = runner.each("measure-lists", partial(_first_length, name), [pieces])
        if length and length > 0:
            return int(length)
    raise InputError(
        f"Column {name!r} of the source holds only empty or null lists. Name other features in columns (--columns)."
    )


def _spread_pieces(data: Dataset) -> list[Piece]:
    """Choose evenly spaced pieces: fewer if they are not in files, since each must be computed or sent whole."""
    count = min(len(data.pieces), SAMPLED_PIECES if data.files else PIECES_EACH // 4)
    return [data.pieces[index] for index in np.linspace(0, len(data.pieces) - 1, count).astype(int).tolist()]


def _sample_texts(
    names: Sequence[str], rows_each: int, pieces: Sequence[Piece]
) -> tuple[pa.Table, dict[str, set[int]]]:
    """Take each piece's first texts, and the lengths that each column's texts have as vectors."""
    tables = []
    lengths: dict[str, set[int]] = {name: set() for name in names}
    for piece in pieces:
        rows = 0
        for arrays in piece.read_selected(names, (), min(rows_each, BATCH_ROWS)):
            texts = [_selected(_texts(piece, array), arrays) for array in arrays.features]
            for name, array in zip(names, texts, strict=True):
                if lengths[name] != {0}:
                    stated = NaValues(MISSING_WORDS).as_null(array[:VECTORS_MEASURED])
                    lengths[name].update(vector_lengths(stated).drop_null().to_pylist())
            tables.append(pa.table(list(map(_shortened, texts)), list(names)))
            rows += len(tables[-1])
            if rows >= rows_each:
                break
    return pa.concat_tables(tables), lengths


def _sample_numbers(names: Sequence[str], read_rows: int, kept_rows: int, pieces: Sequence[Piece]) -> np.ndarray:
    """Take evenly spaced rows from the first `read_rows` of each piece, as (names, rows)."""
    parts = [np.empty((len(names), 0))]
    for piece in pieces:
        for arrays in islice(piece.read_selected(names, (), read_rows), 1):
            chosen = np.arange(arrays.rows) if arrays.selected is None else np.flatnonzero(arrays.selected)
            chosen = chosen[:: len(chosen) // max(kept_rows, 1) + 1]
            parts.append(np.array([_numbers(piece, array.take(chosen)) for array in arrays.features]))
    return np.hstack(parts)


def _count_values(names: Sequence[str], pieces: Sequence[Piece]) -> np.ndarray:
    """Count each column's values that are not missing, until all have enough."""
    counts = np.zeros(len(names), int)
    for piece in pieces:
        for arrays in piece.read_selected(names, (), BATCH_ROWS):
            for place, array in enumerate(arrays.features):
                array = _selected(array, arrays)
                is_plain = is_number(array.type)
                counts[place] += (
                    np.isfinite(_numbers(piece, array)).sum() if is_plain else len(array) - array.null_count
                )
            if counts.min() >= LEAST_ROWS:
                return counts
    return counts


def _numbers(piece: Piece, array: pa.Array) -> np.ndarray:
    """A column's numbers, or all NaN if this file stores the column in a type that is not numeric."""
    return piece.na_values.as_nan(as_floats(array)) if is_number(array.type) else np.full(len(array), np.nan)


def _selected(array: pa.Array, arrays: Arrays) -> pa.Array:
    return array if arrays.selected is None else array.filter(arrays.selected)


def _texts(piece: Piece, array: pa.Array) -> pa.Array:
    """A column's texts, or all null if this file stores the column in a type that is not text."""
    if not is_text(array.type):
        return pa.nulls(len(array), pa.large_string())
    return stated_texts(array, piece.na_values)


def _shortened(texts: pa.Array) -> pa.Array:
    """Cut the middle out of long texts, by bytes, since a column that will be left out need not be valid UTF-8."""
    return pc.binary_replace_slice(texts.cast(pa.large_binary()), KEPT_BYTES, -KEPT_BYTES, b"")


def _first_strays(names: Sequence[str], pieces: Sequence[Piece]) -> dict[str, str]:
    found: dict[str, str] = {}
    for piece in pieces:
        for arrays in piece.read_selected(names, (), BATCH_ROWS):
            for name, array in zip(names, arrays.features, strict=True):
                strays = not_numbers(_selected(_texts(piece, array), arrays))
                if len(strays):
                    found.setdefault(name, strays[0].as_py())
    return found


def _first_length(name: str, pieces: Sequence[Piece]) -> int | None:
    lengths = (piece.list_length(name) for piece in pieces)
    return next(filter(None, lengths), None)
