"""The kind of column that holds several numbers a row: a list, a tensor, a Spark ML vector, or one as text."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.column import Column, element_names_of, elements_of
from osls_dask.lake.encoding.na_values import MISSING_WORDS, NaValues
from osls_dask.lake.encoding.numbers import as_floats, is_number, stored_array
from osls_dask.lake.encoding.text import is_text, plain_values, stated_texts

LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]
_ELEMENT = r"(np\.\w+\()?[-+]?([0-9.]+([eE][-+]?[0-9]+)?|nan|NaN|inf|null|NULL|None)\)?"
_ELEMENTS = rf"\s*{_ELEMENT}((\s*,\s*|\s+){_ELEMENT})*\s*"
VECTOR = rf"^\s*(\[{_ELEMENTS}\]|\({_ELEMENTS}\)|\{{{_ELEMENTS}\}})\s*$"  # as JSON, NumPy and PostgreSQL write one
SPARSE = 0  # the `type` of a Spark vector that has indices; a dense one has 1


def stored_type(data_type: pa.DataType) -> pa.DataType:
    """A tensor column is a fixed-size list underneath. Other extensions, such as pandas periods, are not features."""
    return data_type.storage_type if isinstance(data_type, pa.FixedShapeTensorType) else data_type


def is_list_of_numbers(data_type: pa.DataType) -> bool:
    """Whether a column of this type holds several numbers a row."""
    data_type = data_type.field("values").type if _is_spark_vector(data_type) else data_type
    return _is_list(data_type) and is_number(stored_type(data_type).value_type)


def vector_lengths(texts: pa.Array) -> pa.Array:
    """How many numbers each text has as a vector, and 0 for one that is no vector."""
    vectors = pc.if_else(pc.match_substring_regex(texts, VECTOR), texts, None)
    return pc.if_else(texts.is_valid(), pc.list_value_length(_split_vectors(vectors)).fill_null(0), None)


def row_lengths(array: pa.Array) -> pa.Array:
    """How many numbers each row of a list or vector column stands for; null for a null row, or a plain column."""
    array = stored_array(array)
    if is_text(array.type):
        return vector_lengths(plain_values(array))
    if _is_spark_vector(array.type):
        vector_types, sizes, _, values = array.flatten()
        return pc.if_else(pc.equal(vector_types, SPARSE), sizes.cast(pa.int64()), pc.list_value_length(values))
    if _is_list(array.type):
        return pc.list_value_length(array)
    return pa.nulls(len(array), pa.int64())


@dataclass(frozen=True)
class ListColumn(Column):
    """A column of `length` numbers a row. Its values are (n, length)."""

    length: int
    elements: str | None = None  # a hash of the elements' names, if the source had any
    element_names: tuple[str, ...] | None = field(default=None, compare=False, repr=False)  # from format 3 on

    @property
    def width(self) -> int:
        return self.length

    @property
    def value_names(self) -> list[str]:
        return [f"{self.name}[{index}]" for index in range(self.length)]

    @property
    def expected(self) -> str:
        return f"a list of {self.length} numbers"

    def takes(self, data_type: pa.DataType) -> bool:
        has_length = getattr(data_type, "list_size", self.length) == self.length
        return is_text(data_type) or (pa.types.is_nested(data_type) and has_length)

    def check_type(self, data_type: pa.DataType, origin: str) -> None:
        if self._places_in(data_type, origin) is None:
            super().check_type(data_type, origin)

    def decode(self, array: pa.Array, origin: str, na_values: NaValues) -> np.ndarray:
        array = stored_array(array)
        if (places := self._places_in(array.type, origin)) is not None:
            return ListColumn(self.name, array.type.list_size).decode(array, origin, na_values).take(places, axis=1)
        self.check_type(array.type, origin)
        if is_text(array.type):
            array = self._read_text(stated_texts(array, NaValues.join(na_values.texts, MISSING_WORDS)), origin)
        if pa.types.is_null(array.type):
            return np.full((len(array), self.length), np.nan)
        lengths = row_lengths(array)
        self._check_lengths(lengths, origin)
        if not lengths.null_count:
            return na_values.as_nan(self._decode_present(array, origin))
        present = lengths.is_valid()
        values = self._decode_present(array.filter(present), origin)
        padded = np.full((len(array), self.length), np.nan, values.dtype)
        padded[present.to_numpy(zero_copy_only=False)] = values
        return na_values.as_nan(padded)

    def to_arrow(self, numbers: np.ndarray) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(pa.array(numbers.ravel()), self.length)

    def _places_in(self, data_type: pa.DataType, origin: str) -> np.ndarray | None:
        """The indices of the source's genes or variables in this type's list. None if the names are equal or absent."""
        if not self.elements or elements_of(data_type) in (None, self.elements):
            return None
        theirs = element_names_of(data_type)
        places = _places_among(self.element_names or (), theirs)
        if self.element_names and places.min() >= 0:
            return places
        lacking = [name for name, place in zip(self.element_names or (), places, strict=True) if place < 0]
        fault = f"lacks {listing(lacking, 6)}, or has them twice" if lacking else "has other ones, or another order"
        raise InputError(
            f"Of the source's {self.length:,} genes or variables, column {self.name!r} of {origin} {fault}. Fit on "
            "those that every AnnData has, or give each the same ones, as with data[:, source.var_names]."
        )

    def _read_text(self, texts: pa.Array, origin: str) -> pa.Array:
        strays = texts.filter(pc.invert(pc.match_substring_regex(texts, VECTOR)))
        with suppress(pa.ArrowInvalid):
            if not len(strays):
                return _split_vectors(texts).cast(pa.list_(pa.float64()))
        text = pa.concat_arrays([strays, texts.drop_null()])[0].as_py()
        raise InputError(
            f"Column {self.name!r} of {origin} holds {text[:60]!r}, which is no vector. Write all of its "
            f"{self.length} numbers, as in [0.1, 0.2], with no ... in the place of some."
        )

    def _check_lengths(self, lengths: pa.Array, origin: str) -> None:
        extremes = set(pc.min_max(lengths).as_py().values())
        wrong = extremes - {self.length, None}
        if wrong:
            raise InputError(
                f"Column {self.name!r} of {origin} holds a list of {min(wrong)} numbers where {self.length} are "
                "expected. Give every row the same length."
            )

    def _decode_present(self, array: pa.Array, origin: str) -> np.ndarray:
        if _is_spark_vector(array.type):
            return self._decode_vectors(array, origin)
        return as_floats(array.flatten()).reshape(-1, self.length)

    def _decode_vectors(self, array: pa.Array, origin: str) -> np.ndarray:
        """One column can hold both sparse vectors and dense ones."""
        vector_types, _, indices, values = array.flatten()
        is_sparse = vector_types.to_numpy() == SPARSE
        numbers = as_floats(values.flatten())
        if not is_sparse.any():
            return numbers.reshape(-1, self.length)
        indices = indices.filter(is_sparse).cast(pa.list_(pa.int64()))
        places = indices.flatten().fill_null(-1).to_numpy()
        n_numbers = pc.list_value_length(values).fill_null(0).to_numpy()
        n_places = pc.list_value_length(indices).fill_null(0).to_numpy()
        if (n_numbers[is_sparse] != n_places).any() or ((places < 0) | (places >= self.length)).any():
            raise InputError(
                f"Column {self.name!r} of {origin} holds a sparse vector whose indices do not fit its values or its "
                "size. Write it again, or as an array."
            )
        in_sparse_vector = np.repeat(is_sparse, n_numbers)
        rows = np.zeros((len(array), self.length), numbers.dtype)
        rows[~is_sparse] = numbers[~in_sparse_vector].reshape(-1, self.length)
        rows[np.repeat(np.flatnonzero(is_sparse), n_places), places] = numbers[in_sparse_vector]
        return rows


def _split_vectors(texts: pa.Array) -> pa.Array:
    """Cut texts that match VECTOR into lists of the texts of their numbers."""
    if pc.match_substring_regex(texts, "[uUo]").true_count:
        texts = pc.replace_substring_regex(texts, "null|NULL|None", "nan")
    if pc.match_substring(texts, "np.").true_count:
        texts = pc.replace_substring_regex(texts, r"np\.\w+\(|\)", "")
    return pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(texts, ",", " "), "[](){} \t\r\n"))


@lru_cache(maxsize=8)
def _places_among(wanted: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    """The place of each wanted name, or -1 if it is not there just once."""
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        places[name] = -1 if name in places else place
    counts = Counter(wanted)
    return np.array([places.get(name, -1) if counts[name] == 1 else -1 for name in wanted], int)


def _is_list(data_type: pa.DataType) -> bool:
    return isinstance(stored_type(data_type), LIST_TYPES) and not pa.types.is_map(data_type)


def _is_spark_vector(data_type: pa.DataType) -> bool:
    if not pa.types.is_struct(data_type) or [field.name for field in data_type] != SPARK_VECTOR_FIELDS:
        return False
    return _is_list(data_type.field("values").type)
