"""What a column of text seems to hold, judged from a sample: levels, numbers, vectors, dates, ids or free text."""

from enum import Enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.lake.encoding.text import not_numbers

# The parts of the rows whose text occurs only once. A long tail has many such rows, and ids have hardly any others.
LONE_IN_IDS = 0.9
LONE_IN_FREE_TEXT = 0.5
FREE_TEXT_WORDS = 4  # a row, on average
NEARLY_ALL = 0.9  # of the different texts, which must read as numbers or dates for the column to be called so
MOST_CODES = 30  # so few different numbers may well be codes, even if they are not whole
DATE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4})([ T]\d\d?:\d\d.*)?$"
FRACTION = r"\.\d*[1-9]"


class Look(Enum):
    """Each value is how a message puts it."""

    LEVELS = "text"
    MEASUREMENTS = "numbers as text"
    VECTORS = "vectors as text"
    DATES = "dates as text"
    IDS = "ids"
    FREE_TEXT = "free text"
    EMPTY = "empty"


class Impression(NamedTuple):
    """Of one column."""

    look: Look
    is_numbers: bool  # whether it has text, and all of it reads as numbers
    stray: str | None  # the commonest text that is no number, if the rest are many different numbers
    is_lists: bool = False  # whether all of its text is lists of numbers, of whatever lengths


def impression_of(texts: pa.Array, vector_lengths: set[int]) -> Impression:
    """Judge a sample of a column's stated texts, as bytes. As vectors they have these lengths, or else 0."""
    if len(vector_lengths) == 1 and min(vector_lengths) > 1:
        return Impression(Look.VECTORS, False, None, is_lists=True)
    distinct, counts = pc.value_counts(texts.drop_null()).flatten()
    if not len(distinct):
        return Impression(Look.EMPTY, False, None)
    rows = counts.to_numpy()
    strays = not_numbers(distinct.take(np.argsort(-rows, kind="stable")))
    has_many_numbers = len(distinct) > MOST_CODES and len(strays) <= (1 - NEARLY_ALL) * len(distinct)
    stray = strays[0].as_py().decode(errors="replace") if has_many_numbers and len(strays) else None
    return Impression(
        _look(distinct, rows, has_many_numbers), not len(strays), stray, min(vector_lengths, default=0) > 0
    )


def _look(distinct: pa.Array, rows: np.ndarray, has_many_numbers: bool) -> Look:
    lone_part = (rows == 1).sum() / rows.sum()
    words = np.average(pc.count_substring(distinct, " ").to_numpy() + 1, weights=rows)
    if has_many_numbers and pc.any(pc.match_substring_regex(distinct, FRACTION)).as_py():
        return Look.MEASUREMENTS
    if pc.mean(pc.match_substring_regex(distinct, DATE)).as_py() >= NEARLY_ALL:
        return Look.DATES
    if lone_part > LONE_IN_FREE_TEXT and words >= FREE_TEXT_WORDS:
        return Look.FREE_TEXT
    return Look.IDS if lone_part > LONE_IN_IDS else Look.LEVELS
