"""Categorical columns, which hold one *level* a row, such as a text or a code, and how levels become inputs.

A level decodes to a hash of the column's name and the level's text, so reading needs no vocabulary.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.backends.rows import LEAST_LEVEL_HASH, hash_texts, look_up, place_on_sphere, place_one_hot
from osls_dask.errors import InputError
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.na_values import MISSING_WORDS, NaValues
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.numbers import is_number
from osls_dask.lake.encoding.text import (
    OFFSET_TYPES,
    bytes_and_bounds,
    is_text,
    normal_text,
    normal_texts,
    plain_values,
    value_type,
)

NAME_BYTES = 60  # kept of a level's text, which is enough to recognise it
ALREADY_HASHED = pa.struct([("level_hash", pa.float64())])  # the type of levels that were decoded already
BYTES_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())  # some writers store text so
VIEW_TYPES = (pa.string_view(), pa.binary_view())  # from which pyarrow cannot take rows

MOST_LISTED = 7  # up to this many levels are one-hot encoded, with one more input for any other level
SPHERE_INPUTS = 6  # with more levels, each is hashed to a point on a sphere in this many dimensions
RADIUS = math.sqrt(2)  # in both encodings, so that two levels lie about 2 standardised units apart
# A vocabulary is *closed* if levels seen once make up at most this fraction of the pilot sample. That fraction is the
# Good-Turing estimate of how many further rows have an unseen level. A long tail gets no vocabulary, since the pilot's
# own rows would look more familiar than the rest.
CLOSED_SINGLES = 0.001
MOST_VOCABULARY = 4096  # levels, whose hashes a model keeps
OUTER_RADIUS = 3 * RADIUS  # of levels outside a closed vocabulary, which would otherwise fall among its points
MOST_NAMED = 20  # the most frequent levels, whose text a model keeps
LEAST_NAMED_ROWS = 5  # a rarer level could single out a person, so its text is never kept


def can_be_category(data_type: pa.DataType) -> bool:
    """Whether a column of this type can hold levels."""
    return is_text(data_type) or is_number(data_type) or value_type(data_type) in BYTES_TYPES


class VerbatimLevels(NamedTuple):
    """The levels of a model of format 2, which hashed their text as it was stored."""

    known: frozenset[float]  # the levels' hashes, if the model has a vocabulary
    named: dict[str, float]  # the hashes of the frequent ones, by the normal form of their text
    are_normal: bool  # whether the frequent levels were stored in normal form


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A column of one level a row. Its values are (n,) hashes. With `keeps_missing`, null is a level too."""

    verbatim: VerbatimLevels | None = field(default=None, compare=False, kw_only=True)

    @property
    def width(self) -> int:
        return 1

    @property
    def expected(self) -> str:
        return "one text, whole number or boolean"

    @property
    def null_hash(self) -> float:
        """What a missing level decodes to."""
        return float(LEAST_LEVEL_HASH + self._seed % LEAST_LEVEL_HASH) if self.keeps_missing else np.nan

    def takes(self, data_type: pa.DataType) -> bool:
        return can_be_category(data_type) or data_type == ALREADY_HASHED

    def decode(self, array: pa.Array, origin: str, na_values: NaValues) -> np.ndarray:
        self.check_type(array.type, origin)
        if array.type == ALREADY_HASHED:
            return array.flatten()[0].to_numpy(zero_copy_only=False)
        if array.null_count == len(array):
            return np.full(len(array), self.null_hash)
        if not pa.types.is_dictionary(array.type) or len(array.dictionary) > len(array):
            if pa.types.is_dictionary(array.type):  # a large dictionary is mostly other batches' levels
                array = plain_values(array)
            if not is_number(array.type):
                return self._hashes(array, origin, na_values)
            array = _widened(array).dictionary_encode()
        hashes = np.append(self._hashes(array.dictionary, origin, na_values), self.null_hash)
        indices = array.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(len(hashes) - 1)
        return look_up(hashes, indices.to_numpy())

    def from_values(self, values: np.ndarray) -> pa.Array:
        return pa.StructArray.from_arrays([pa.array(values.ravel())], fields=list(ALREADY_HASHED))

    def level_texts(self, array: pa.Array, indices: np.ndarray) -> pa.Array:
        """The first bytes of some rows' levels, from which `level_name` names them."""
        if array.type == ALREADY_HASHED or array.null_count == len(array):
            return pa.nulls(len(indices), pa.large_binary())
        if pa.types.is_dictionary(array.type):
            levels = _without_views(array.dictionary).take(array.indices.take(indices))
        else:
            levels = _without_views(array).take(indices)
        if pa.types.is_boolean(levels.type):
            levels = levels.cast(pa.string())
        return pc.binary_slice(normal_texts(_as_bytes(levels)).cast(pa.large_binary()), 0, NAME_BYTES + 1)

    @cached_property
    def _seed(self) -> int:
        digest = hashlib.blake2b(ascii(folded(self.name)).encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")

    def _hashes(self, levels: pa.Array, origin: str, na_values: NaValues) -> np.ndarray:
        if is_number(levels.type):
            self._check_codes(levels, origin, na_values)
        texts = _as_bytes(levels)
        hashes = self._normal_hashes(texts)
        is_missing = np.isin(hashes, self._hash(normal_texts(na_values.as_bytes()))) if na_values.texts else False
        if self.verbatim:
            coded = texts.dictionary_encode(null_encoding="encode")
            hashes = self._verbatim_hashes(coded.dictionary, self.verbatim)[coded.indices.to_numpy()]
        hashes[is_missing] = self.null_hash
        return hashes

    def _normal_hashes(self, texts: pa.Array) -> np.ndarray:
        """A blank level is a missing one, as it is in a CSV file."""
        texts = normal_texts(texts)
        hashes = self._hash(texts)
        hashes[np.diff(bytes_and_bounds(texts)[1]) == 0] = self.null_hash
        if texts.null_count:
            hashes[texts.is_null().to_numpy(zero_copy_only=False)] = self.null_hash
        return hashes

    def _verbatim_hashes(self, texts: pa.Array, levels: VerbatimLevels) -> np.ndarray:
        """Give each distinct text the hash of the spelling that a model of format 2 knows."""
        stored = np.where(texts.is_null(), self.null_hash, self._hash(texts))
        hashes = np.where(levels.are_normal, self._normal_hashes(texts), stored)
        is_known = np.isin(stored, list(levels.known))
        hashes[is_known] = stored[is_known]
        for index in np.flatnonzero(~is_known).tolist() if levels.known or not levels.are_normal else ():
            text = normal_text((texts.cast(pa.large_binary())[index].as_py() or b"").decode(errors="replace"))
            known = (one for one in self._other_spellings(text) if one in levels.known)
            hashes[index] = levels.named.get(text) or next(known, hashes[index])
        return hashes

    def _other_spellings(self, text: str) -> Iterator[float]:
        """Yield the hashes of a text's other spellings. In CSV files, format 2 read NA as null, and 1e+05 as 100000."""
        yield from self._hash(pa.array([text, unicodedata.normalize("NFD", text)])).tolist()
        if not text or text in MISSING_WORDS:
            yield self.null_hash
        if re.fullmatch(r"\d(\.\d+)?[eE]\+\d\d", text):
            yield self._hash(pa.array([f"{float(text):.0f}"]))[0]

    def _hash(self, texts: pa.Array) -> np.ndarray:
        return hash_texts(*bytes_and_bounds(texts), np.uint64(self._seed))

    def _check_codes(self, codes: pa.Array, origin: str, na_values: NaValues) -> None:
        numbers = codes.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        numbers = na_values.as_nan(numbers)
        fractions = numbers[np.isfinite(numbers) & (numbers != np.round(numbers))]
        if len(fractions):
            raise InputError(
                f"Column {self.name!r} of {origin} holds {fractions[0]:g}, but a category's codes must be whole "
                "numbers. Take the column out of categorical (--categorical), or convert it to text."
            )


def category_names(columns: Iterable[Column]) -> list[str]:
    """The names of the categorical columns."""
    return [column.name for column in columns if isinstance(column, CategoryColumn)]


def level_name(text: bytes) -> str:
    """Turn a level's bytes from `level_texts` into its name for files and messages."""
    name = text[:NAME_BYTES].decode(errors="replace")
    return name if len(text) <= NAME_BYTES else name.rstrip("\N{REPLACEMENT CHARACTER}") + "…"


def _widened(codes: pa.Array) -> pa.Array:
    """Half floats cannot go in a dictionary."""
    return codes.cast(pa.float32()) if pa.types.is_float16(codes.type) else codes


def _without_views(levels: pa.Array) -> pa.Array:
    return plain_values(levels) if levels.type in VIEW_TYPES else levels


def _as_bytes(levels: pa.Array) -> pa.Array:
    """One text for a level, whichever type a file stores it in: 7 and 7.0 are "7", and True is "1"."""
    if levels.type in OFFSET_TYPES:
        return levels
    if pa.types.is_boolean(levels.type):
        levels = levels.cast(pa.int8())
    elif pa.types.is_floating(levels.type):
        numbers = levels.cast(pa.float64())
        is_code = pc.and_(pc.less(pc.abs(numbers), 2.0**63), pc.equal(numbers, pc.floor(numbers)))
        levels = pc.if_else(is_code, numbers, None).cast(pa.int64(), safe=False)
    if is_number(levels.type):
        levels = levels.cast(pa.large_string())
    return levels.cast(pa.large_binary())


@dataclass(frozen=True)
class Levels:
    """The levels of one category, as found in the pilot sample."""

    count: int  # of distinct levels, including null
    listed: tuple[float, ...]  # the hashes of the one-hot encoded levels; empty if the levels lie on the sphere
    named: tuple[tuple[float, str | None], ...]  # hashes and their text, the most frequent first; None is null
    vocabulary: tuple[float, ...] = ()  # all the levels' hashes, if they lie on the sphere and the vocabulary is closed

    @classmethod
    def fit(cls, column: CategoryColumn, hashes: np.ndarray, texts: pa.ChunkedArray | None) -> Self:
        """Learn from the (n,) values of the pilot. Without their `texts`, no level is named."""
        distinct, firsts, rows = np.unique(hashes, return_index=True, return_counts=True)
        named: list[tuple[float, str | None]] = []
        for index in np.argsort(-rows, kind="stable")[:MOST_NAMED].tolist():
            text = None if texts is None else texts[firsts[index]].as_py()
            if distinct[index] == column.null_hash:
                named.append((column.null_hash, None))
            elif text is not None and rows[index] >= LEAST_NAMED_ROWS:
                named.append((float(distinct[index]), level_name(text)))
        if len(distinct) <= MOST_LISTED:
            return cls(len(distinct), tuple(distinct.tolist()), tuple(named))
        is_closed = len(distinct) <= MOST_VOCABULARY and np.sum(rows == 1) <= CLOSED_SINGLES * len(hashes)
        return cls(len(distinct), (), tuple(named), tuple(distinct.tolist()) if is_closed else ())

    def __post_init__(self) -> None:
        """Limit a vocabulary that comes from a file, since its hash table takes many times its size."""
        if len(self.vocabulary) > MOST_VOCABULARY:
            raise ValueError("a vocabulary has too many levels")

    @cached_property
    def known(self) -> np.ndarray:
        """The hashes of the levels that are encoded differently from an unseen level. A long tail has none."""
        return np.array(self.listed or self.vocabulary, float)

    @property
    def n_inputs(self) -> int:
        return len(self.listed) + 1 if self.listed else SPHERE_INPUTS

    def place(self, hashes: np.ndarray, out: np.ndarray) -> None:
        """Write the inputs of (n,) values to the (n_inputs, at least n) float32 `out`."""
        if self.listed:
            place_one_hot(hashes, self.known, np.float32(RADIUS), out)
        else:
            vocabulary = self.known.view(np.uint64)
            place_on_sphere(hashes.view(np.uint64), vocabulary, np.float32(RADIUS), np.float32(OUTER_RADIUS), out)
