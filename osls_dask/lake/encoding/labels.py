"""A label column as small integers and the values that they stand for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.text import as_numpy, normal_text
from osls_dask.options import MAX_CLASSES

Label = str | int | bool

# What people write for "no label", in lower case and without spaces, brackets or joining marks.
UNLABELLED_WORDS = {"?", "missing", "na", "nan", "nolabel", "notlabeled", "notlabelled", "null", "tbd", "unannotated"}
UNLABELLED_WORDS |= {"unassigned", "unclassified", "undefined", "ungated", "unk", "unknown", "unlabeled", "unlabelled"}
NINES = r"-99+|999+"  # codes for "none", if no other label is near


class Coded(NamedTuple):
    """Row i holds values[codes[i]]. Some values may be unused."""

    codes: np.ndarray  # (n,)
    values: Sequence[Any]


def to_codes(array: pa.Array) -> Coded:
    """Dictionary-encode any column, with Python objects for its values and None for null."""
    if pa.types.is_integer(array.type) and not array.null_count:  # the common case needs no hashing
        numbers = as_numpy(array)
        low = int(numbers.min())
        high = int(numbers.max())
        if high - low < MAX_CLASSES and high < 2**63:
            return Coded(np.subtract(numbers, low, dtype=np.int64), list(range(low, high + 1)))
    if pa.types.is_null(array.type):
        return Coded(np.zeros(len(array), np.int64), [None])
    if pa.types.is_floating(array.type):
        array = array.cast(pa.float64())
    # A large dictionary is mostly other batches' values, and would be slow to convert.
    if pa.types.is_dictionary(array.type) and len(array.dictionary) > max(MAX_CLASSES, len(array) // 16):
        array = array.dictionary_decode()
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = array.dictionary.to_pylist()
    codes = array.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()
    return Coded(codes, [*values, None])


def check_label_type(data_type: pa.DataType, name: str, origin: str) -> None:
    """Refuse a type whose values cannot name classes."""
    is_tensor = isinstance(data_type, pa.FixedShapeTensorType)
    if pa.types.is_nested(data_type) or pa.types.is_temporal(data_type) or is_tensor:
        raise InputError(
            f"The label {name!r} of {origin} holds {data_type}. Give each row one text, integer or boolean."
        )


def code_labels(array: pa.Array, name: str, origin: str) -> Coded:
    """Dictionary-encode a label column. The values are labels or None."""
    check_label_type(array.type, name, origin)
    if isinstance(array, pa.ExtensionArray):  # such as UUIDs, whose stored form is not their meaning
        raise InputError(f"The label {name!r} of {origin} holds {array.type}. Convert it to text.")
    codes, values = to_codes(array)
    try:
        return Coded(codes, [as_label(value) for value in values])
    except ValueError as error:
        raise InputError(
            f"The label {name!r} of {origin} holds {error}, which cannot name a class. "
            "Use text, whole numbers or booleans."
        ) from None


def as_label(value: object) -> Label | None:
    """NaN and blank text are None, and a whole float is an integer. Raises ValueError for what can be no label."""
    if isinstance(value, str):
        return normal_text(value) or None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float | Decimal):
        if value != value:
            return None
        if np.isfinite(float(value)) and value == int(value):
            return int(value)
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        if text.encode() == value:
            return as_label(text)
    raise ValueError(repr(value))


def class_of(label: Label | None, na_values: NaValues) -> Label | None:
    """A label that is among the na_values names no class, as a null one does not."""
    return None if na_values.holds(label) else label


def find_odd_labels(labels: Sequence[Label]) -> list[Label]:
    """Find labels that seem to mark unlabelled rows. -1 is an ordinary class in {-1, 1} and in {-1, 0, 1}."""
    codes = {int(str(label)) for label in labels if re.fullmatch(r"-?[0-9]{1,20}", str(label))}
    odd_codes = {code for code in codes if re.fullmatch(NINES, str(code)) and not {code - 1, code + 1} & codes}
    others = codes - odd_codes - {-1}
    if others and min(others) >= 0 and max(others) >= 2:
        odd_codes.add(-1)
    odd_texts = set(map(str, odd_codes))
    return [label for label in labels if str(label) in odd_texts or says_unlabelled(label)]


def says_unlabelled(label: Label) -> bool:
    """Whether a label is one of the words that people write for "no label"."""
    return isinstance(label, str) and re.sub(r"[\s_/<>().-]", "", label.lower()) in UNLABELLED_WORDS


def check_labels(labels: Iterable[Label], name: str) -> None:
    """Refuse labels of mixed types (1, "1" and True might or might not be one class), or too many of them."""
    labels = list(labels)
    examples = {type(label): label for label in labels}
    if len(examples) > 1:
        raise InputError(
            f"The label {name!r} has different types in different files, as in {listing(examples.values())}. "
            "Write it with one type."
        )
    distinct = set(labels)
    also_as_float = [label for label in distinct if f"{label}.0" in distinct]
    if also_as_float:
        plain = min(also_as_float)
        raise InputError(
            f"The label {name!r} has both {plain!r} and {f'{plain}.0'!r}, as when partitions are written from floats. "
            "Write it with one type, or rename one of the classes if they really differ."
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(
            f"The label {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "Check that it is the right column, or merge rare classes."
        )


def loose_spelling(label: Label) -> str:
    """A label without its letter case, its spaces, the width of its letters or a closing full stop."""
    return "".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).removesuffix(".")


def find_respelt_labels(labels: Sequence[Label]) -> list[Label]:
    """Find the labels that share their loose spelling with another."""
    uses = Counter(map(loose_spelling, labels))
    return sorted((label for label in labels if uses[loose_spelling(label)] > 1), key=loose_spelling)
