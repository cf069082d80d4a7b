"""What kinds of value a column holds, in all of its rows and files, and the one type that follows from that."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError
from osls_dask.lake.encoding.na_values import MISSING_WORDS, NaValues

SHOWN_CHARACTERS = 60  # of an example
NULLS = ("", r"\N")  # in any column
# A number with either decimal mark, and with any marks between its thousands. Python and Arrow both read the pattern.
THOUSANDS = "[0-9]{1,3}([,.' ’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}][0-9]{3})+"
ANY_NUMBER = rf"(?i)^[+-]?(({THOUSANDS}|[0-9]+)([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?$"


@dataclass(frozen=True)
class Spelling:
    """How numbers are written, by the user's options."""

    decimal: str
    missing: tuple[str, ...]  # among numbers or booleans. Among other text, and in a name, "NA" is a word

    @classmethod
    def from_options(cls, decimal: str, na_values: NaValues) -> Self:
        """A number among the na_values stays what it is until it is decoded, as in any other format."""
        return cls(decimal, (*NULLS, *MISSING_WORDS, *na_values.words))

    @cached_property
    def number(self) -> str:
        """The pattern of a number with this decimal mark."""
        mark = re.escape(self.decimal)
        return rf"(?i)^[+-]?(([0-9]+{mark}?[0-9]*|{mark}[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"

    def with_points(self, numbers: pa.Array) -> pa.Array:
        """Write numbers as Arrow casts them."""
        return pc.replace_substring(pc.ascii_ltrim(numbers, "+"), self.decimal, ".")


class Kind(Enum):
    """Of one value."""

    MISSING = auto()  # a word such as NA
    INTEGER = auto()
    CODE = auto()  # digits that an integer would not keep: 007, or too many
    WHOLE = auto()  # 7.0
    FRACTION = auto()
    BOOLEAN = auto()
    MARKED = auto()  # a number with the other decimal mark, or with marks between its thousands
    WORD = auto()
    # These two come besides one of the above.
    LONG = auto()  # an integer that a float might round
    RESPELT = auto()  # its number would be written otherwise, as that of 1.10 or +1 is


NUMBERS = {Kind.INTEGER, Kind.CODE, Kind.WHOLE, Kind.FRACTION}
FLOATS = {Kind.WHOLE, Kind.FRACTION}


class Example(NamedTuple):
    """A value, and the file that holds it."""

    text: str
    origin: str


class Use(Enum):
    """What a job wants of a column."""

    NUMBER = auto()  # it may be a feature or a weight
    NAME = auto()  # it names groups, or is carried along. It becomes numbers only if they give its text back
    CODE = auto()  # it names classes or levels, and so never becomes fractions


class Conversion(NamedTuple):
    """How a column's text becomes its values."""

    type: pa.DataType
    nulls: tuple[str, ...]
    has_numbers: bool = False  # it stays text for a word among them, which the decoder will name

    @property
    def parsed_type(self) -> pa.DataType:
        """What the parser is asked for."""
        return self.type if self.type in (pa.int64(), pa.float64()) else pa.string()

    def apply(self, array: pa.Array, spelling: Spelling) -> pa.Array:
        """Convert what the parser gave. Raises ArrowInvalid if a value is of no kind that the scan saw."""
        if array.type != pa.string():
            return array
        if self.type == pa.null():
            return pa.nulls(len(array))
        if self.type == pa.string() and not self.has_numbers:
            return _without(array, self.nulls)
        texts = _without(pc.utf8_trim_whitespace(array), self.nulls)
        if self.type == pa.bool_():
            return pc.equal(pc.ascii_lower(texts), "true")
        if self.has_numbers:
            return pc.if_else(pc.match_substring_regex(texts, spelling.number), spelling.with_points(texts), texts)
        return spelling.with_points(texts).cast(self.type)


def find_kinds(array: pa.Array, spelling: Spelling, nulls: Collection[str]) -> dict[Kind, str]:
    """An example of each kind among some text. The `nulls` are of none."""
    texts = _without(pc.utf8_trim_whitespace(array.unique()), nulls).drop_null()
    patterns = {
        Kind.MISSING: f"^({'|'.join(map(re.escape, MISSING_WORDS))})$",
        Kind.INTEGER: r"^[+-]?(0|[1-9][0-9]*)$",
        Kind.CODE: r"^[+-]?[0-9]+$",
        Kind.WHOLE: rf"^[+-]?[0-9]+{re.escape(spelling.decimal)}0$",
        Kind.FRACTION: spelling.number,
        Kind.BOOLEAN: r"(?i)^(true|false)$",
        Kind.MARKED: ANY_NUMBER,
        Kind.WORD: "",
    }
    examples = {}
    for kind, pattern in patterns.items():
        is_of_kind = pc.match_substring_regex(texts, pattern)
        if not is_of_kind.true_count:
            continue
        own, texts = texts.filter(is_of_kind), texts.filter(pc.invert(is_of_kind))
        examples[kind] = own[0].as_py()[:SHOWN_CHARACTERS]
        if kind in NUMBERS - {Kind.CODE}:
            try:
                numbers = spelling.with_points(own).cast(pa.int64() if kind is Kind.INTEGER else pa.float64())
            except pa.ArrowInvalid:
                examples[Kind.CODE] = examples[kind]
                continue
            written = pc.utf8_slice_codeunits(own, 0, -2) if kind is Kind.WHOLE else own
            again = pc.replace_substring(numbers.cast(pa.string()), ".", spelling.decimal)
            if pc.not_equal(again, written).true_count:
                examples[Kind.RESPELT] = examples[kind]
            if kind is Kind.INTEGER and pc.max(pc.binary_length(own)).as_py() > 15:
                examples[Kind.LONG] = examples[kind]
    return examples


def choose_conversion(
    name: str, examples: Mapping[Kind, Example], use: Use, spelling: Spelling, nulls: tuple[str, ...]
) -> Conversion:
    """The narrowest type that keeps every value. `nulls` are the words that stand for missing even in a name."""
    kinds = set(examples)
    if use is not Use.NUMBER:
        lossless = [{Kind.INTEGER, Kind.LONG}, {Kind.WHOLE}, {Kind.BOOLEAN}]
        lossless += [{Kind.INTEGER, Kind.FRACTION}, FLOATS] if use is Use.NAME else []
        if not any(kinds <= one for one in lossless):
            return Conversion(pa.string(), NULLS)
    else:
        kinds -= {Kind.MISSING, Kind.RESPELT}
        nulls = spelling.missing
    kinds.discard(Kind.LONG)
    if Kind.MARKED in kinds and Kind.WORD not in kinds:
        raise _marked(name, examples[Kind.MARKED], spelling.decimal)
    if kinds & FLOATS:
        return Conversion(pa.float64() if kinds <= NUMBERS else pa.string(), nulls, has_numbers=not kinds <= NUMBERS)
    types = {frozenset(): pa.null(), frozenset({Kind.BOOLEAN}): pa.bool_(), frozenset({Kind.INTEGER}): pa.int64()}
    return Conversion(types[frozenset(kinds)], nulls) if frozenset(kinds) in types else Conversion(pa.string(), NULLS)


def unpadded(array: pa.Array) -> pa.Array:
    """Take off the spaces around values. The parser leaves the quotes on a value if a space comes before them."""
    if array.type != pa.string():
        return array
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(array, r'^ +"(.*)" *$', r"\1"))


def _without(texts: pa.Array, missing: Collection[str]) -> pa.Array:
    is_missing = pc.is_in(texts, pa.array(missing))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts


def _marked(name: str, example: Example, decimal: str) -> InputError:
    other = "," if decimal == "." else "."
    advice = (
        f"Write it with no thousands separators, and set decimal (--decimal) to its decimal mark (now {decimal!r})."
    )
    if re.match(Spelling(other, ()).number, example.text):
        advice = f"If {other!r} is its decimal mark, set decimal to that (--decimal {other}); "
        advice += "if the source and the target differ in it, fit and estimate apart. "
        advice += "If it is a thousands separator, write the numbers without it."
    return InputError(
        f"Column {name!r} of {example.origin} holds {example.text!r}, which is no number with the decimal mark "
        f"{decimal!r}. {advice}"
    )
