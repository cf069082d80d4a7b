"""The `Column` base class, the `Layout` of a row's columns, and the Arrow metadata that readers put on columns."""

import hashlib
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from osls_dask.errors import DASK_MAKES_TEXT, InputError
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.options import MAX_INPUTS

ALIASES = b"osls.aliases"
ON_REQUEST = b"osls.on_request"
ELEMENTS = b"osls.elements"
ELEMENT_NAMES = b"osls.element_names"


def marked(field: pa.Field, aliases: Sequence[str] = (), on_request: bool = False) -> pa.Field:
    """Mark a column with aliases, which no other column may have, or as left out of the default features."""
    marks = {ALIASES: json.dumps(list(aliases)) if aliases else "", ON_REQUEST: "true" if on_request else ""}
    return field.with_metadata({key: value for key, value in marks.items() if value})


def aliases_of(field: pa.Field) -> list[str]:
    """The column's aliases."""
    metadata = field.metadata
    return json.loads(metadata[ALIASES]) if metadata and ALIASES in metadata else []


def is_on_request(field: pa.Field) -> bool:
    """Whether the column is a feature only if an option names it."""
    return ON_REQUEST in (field.metadata or {})


def list_of_named(value_type: pa.DataType, names: Iterable[object]) -> pa.DataType:
    """The type of a list whose elements have names, as genes do. Its metadata holds the names and their hash."""
    texts = [str(name) for name in names]
    listed = json.dumps(texts).encode()
    metadata = {ELEMENTS: hashlib.sha256(listed).hexdigest(), ELEMENT_NAMES: zlib.compress(listed)}
    return pa.list_(pa.field("item", value_type, metadata=metadata), len(texts))


def elements_of(data_type: pa.DataType) -> str | None:
    """The hash of the element names of a `list_of_named` type, and None for any other type."""
    metadata = data_type.value_field.metadata if pa.types.is_fixed_size_list(data_type) else None
    return metadata[ELEMENTS].decode() if metadata and ELEMENTS in metadata else None


def element_names_of(data_type: pa.DataType) -> tuple[str, ...]:
    """The element names of a `list_of_named` type, and () for any other type."""
    return _unpacked(data_type.value_field.metadata[ELEMENT_NAMES]) if elements_of(data_type) else ()


@lru_cache(maxsize=8)
def _unpacked(names: bytes) -> tuple[str, ...]:
    return tuple(json.loads(zlib.decompress(names)))


@dataclass(frozen=True)
class Column(ABC):
    """A feature or score column. It decodes to `width` *values* a row, which an `Encoding` turns into *inputs*."""

    name: str
    _: KW_ONLY
    keeps_missing: bool = False  # if not, a row with a missing value here is dropped
    added_inputs: int = 0  # the number of inputs minus the number of values, which `Encoding.fit` sets

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of values a row."""

    @property
    def value_names(self) -> list[str]:
        """The name of each value in a result."""
        return [self.name]

    @property
    @abstractmethod
    def expected(self) -> str:
        """What a row must hold, in words."""

    @abstractmethod
    def takes(self, data_type: pa.DataType) -> bool:
        """Whether it can decode a column that a file stores in this type."""

    @abstractmethod
    def decode(self, array: pa.Array, origin: str, na_values: NaValues) -> np.ndarray:
        """Return (n,) or (n, width) floats, with NaN for missing. `origin` names the file in an error message."""

    def to_arrow(self, numbers: np.ndarray) -> pa.Array:
        """Turn (n, width) numbers of a user's array into an Arrow column of this kind."""
        return pa.array(numbers.ravel())

    def from_values(self, values: np.ndarray) -> pa.Array:
        """A column that decodes to these (n, width) values."""
        return self.to_arrow(values)

    def check_type(self, data_type: pa.DataType, origin: str) -> None:
        """Refuse a type that this column cannot decode. The null type is always accepted."""
        if not (self.takes(data_type) or pa.types.is_null(data_type)):
            hint = f" {DASK_MAKES_TEXT}" if origin.startswith("partition ") else ""
            raise InputError(
                f"Column {self.name!r} of {origin} holds {data_type}. Convert it to {self.expected} a row.{hint}"
            )


def count_values(columns: Sequence[Column]) -> int:
    """The number of values in a decoded row."""
    return sum(column.width for column in columns)


def count_inputs(columns: Sequence[Column]) -> int:
    """d: the number of inputs in a standardised row."""
    return sum(column.width + column.added_inputs for column in columns)


def value_places(columns: Sequence[Column]) -> list[slice]:
    """Where each column's values stand in a decoded row."""
    return _places([column.width for column in columns])


def input_places(columns: Sequence[Column]) -> list[slice]:
    """Where each column's inputs stand among the d."""
    return _places([column.width + column.added_inputs for column in columns])


def _places(sizes: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class Layout:
    """The columns that make up a row. Their number of inputs is a guess until an `Encoding` is fitted."""

    features: tuple[Column, ...]
    scores: tuple[Column, ...] = ()  # the probabilities of the user's own classifier

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.features + self.scores

    @property
    def n_inputs(self) -> int:
        return count_inputs(self.columns)

    @property
    def feature_inputs(self) -> slice:
        return slice(0, count_inputs(self.features))

    @property
    def score_inputs(self) -> slice:
        return slice(count_inputs(self.features), self.n_inputs)

    def keeping_missing(self) -> "Layout":
        """The same columns, with rows that have missing values kept instead of dropped."""
        features = tuple(replace(column, keeps_missing=True) for column in self.features)
        scores = tuple(replace(column, keeps_missing=True) for column in self.scores)
        return Layout(features, scores)

    def check_size(self) -> None:
        """Refuse more inputs than the limit."""
        if self.n_inputs > MAX_INPUTS:
            raise InputError(
                f"The source has {self.n_inputs:,} numbers a row; the limit is {MAX_INPUTS:,}. Name fewer in columns "
                "(--columns)."
            )
