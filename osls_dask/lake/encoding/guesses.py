"""What a column seems to hold, judged from a sample: levels, vectors, ids, times, or codes for missing values."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.lake.encoding.column import Column, value_places
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.encoding.scaling import TAIL
from osls_dask.lake.encoding.text import not_numbers

# Thresholds on the fraction of rows whose text occurs only once. A long tail has many such rows; ids have few others.
LONE_IN_IDS = 0.9
LONE_IN_FREE_TEXT = 0.5
FREE_TEXT_WORDS = 4  # words per row, on average
NEARLY_ALL = 0.9  # of the different texts, which must read as numbers or dates for the column to be called so
MOST_CODES = 30  # so few different numbers may well be codes, even if they are not whole
DATE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4})([ T]\d\d?:\d\d.*)?$"
FRACTION = r"\.\d*[1-9]"

LEAST_ROWS = 30
ID_WORDS = {"id", "idx", "key", "pk", "rowid", "rownum", "row", "seq", "uid", "unnamed"}
DATE_WORDS = {"date", "day", "dt", "month", "week", "year"}
TIME_WORDS = {*DATE_WORDS, "created", "datetime", "epoch", "time", "timestamp", "ts", "updated"}
UNIX_SECONDS = (1.1e9, 2.3e9)  # 2004 to 2042
COMPACT_DATES = (1990_01_01, 2050_12_31)

NINES = r"-?99+(\.9+)?"
INTEGER_LIMITS = (-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1)
HUGE = 1e18  # about the limit of 64-bit integers, and less than the fill values of scientific formats
LEAST_HEAP_ROWS = 5


class Look(Enum):
    """What a text column seems to hold. Each value is the wording that messages use."""

    LEVELS = "text"
    MEASUREMENTS = "numbers as text"
    VECTORS = "vectors as text"
    DATES = "dates as text"
    IDS = "ids"
    FREE_TEXT = "free text"
    EMPTY = "empty"


class Impression(NamedTuple):
    """What a sample of one text column suggests."""

    look: Look
    is_numbers: bool  # whether it has text, and all of it reads as numbers
    stray: str | None  # the commonest text that is no number, if the rest are many different numbers
    is_lists: bool = False  # whether all of its text is lists of numbers, of whatever lengths


def impression_of(texts: pa.Array, vector_lengths: set[int]) -> Impression:
    """Judge a sample of a column's texts, as bytes. `vector_lengths` has their lengths as vectors, 0 for no vector."""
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


def find_ids_and_times(samples: Mapping[str, np.ndarray], source_rows: int) -> dict[str, str]:
    """Say which columns look like timestamps or row ids. Each sample holds finite values, in the order of the files."""
    looks = {}
    for name, values in samples.items():
        if len(values) < LEAST_ROWS:
            continue
        if _is_timestamp(name, values):
            looks[name] = "a timestamp"
        elif _is_row_id(name, values, source_rows):
            looks[name] = "a row id"
    return looks


def _is_timestamp(name: str, values: np.ndarray) -> bool:
    words = _words(name)
    named_so = bool(words & TIME_WORDS)
    if _is_unix_time(values, named_so) or (_are_whole(values) and _are_compact_dates(values)):
        return True
    # Files may each start again, or come in any order, so a few steps are allowed to go the other way.
    is_ordered = min(_rising_and_falling(values)) < 0.02 and values.min() < values.max()
    is_calendar = bool(words & DATE_WORDS) and _are_whole(values) and values.min() > 1900
    return bool(named_so and (is_ordered or is_calendar))


def _is_row_id(name: str, values: np.ndarray, source_rows: int) -> bool:
    if not _are_whole(values):
        return False
    distinct_part = len(np.unique(values)) / len(values)
    extent = float(values.max()) - float(values.min())
    counts_up_or_down = max(_rising_and_falling(values)) > 0.9 and distinct_part * len(values) >= LEAST_ROWS
    numbers_every_row = distinct_part == 1 and 0.8 * source_rows <= extent <= 1.25 * source_rows
    has_id_word = bool(_words(name) & ID_WORDS) and distinct_part > 0.5
    ends_in_id = name.lower().endswith("id") and distinct_part == 1
    return counts_up_or_down or numbers_every_row or has_id_word or ends_in_id


def _words(name: str) -> set[str]:
    """The words of a name in snake_case or camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[a-z]+", spaced.lower()))


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _rising_and_falling(values: np.ndarray) -> tuple[float, float]:
    """The fractions of the steps from row to row that go up, and that go down."""
    return float(np.mean(values[1:] > values[:-1])), float(np.mean(values[1:] < values[:-1]))


def _is_unix_time(values: np.ndarray, named_so: bool) -> bool:
    """Whether the values are Unix times, in any unit. A measurement may be as large, but seldom varies by hours."""
    earliest, latest = UNIX_SECONDS
    for per_second in (1, 1e3, 1e6, 1e9):
        low = float(values.min()) / per_second
        high = float(values.max()) / per_second
        if earliest < low and high < latest and (named_so or high - low > 3600):
            return True
    return False


def _are_compact_dates(values: np.ndarray) -> bool:
    """Whether the values are dates such as 20260102 or 20260102030405."""
    earliest, latest = COMPACT_DATES
    for per_day in (1, 10**6):
        if earliest <= float(values.min()) // per_day and float(values.max()) // per_day <= latest:
            months, days = np.divmod(values // per_day % 10_000, 100)
            return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
    return False


def looks_like_sentinel(value: float) -> bool:
    """Whether people or programs often write this number for "missing"."""
    return bool(re.fullmatch(NINES, f"{value:.15g}")) or value in INTEGER_LIMITS or abs(value) >= HUGE


def find_sentinel_heaps(columns: Sequence[Column], rows: np.ndarray) -> dict[str, tuple[float, float]]:
    """Find number columns in which many rows hold a code for "missing". Return each code and its fraction of rows."""
    heaps = {}
    for column, place in zip(columns, value_places(columns), strict=True):
        if isinstance(column, NumberColumn) and (heap := _heap(rows[:, place.start])):
            heaps[column.name] = heap
    return heaps


def _heap(values: np.ndarray) -> tuple[float, float] | None:
    """Find a sentinel that is common enough to spoil the scale, and further from the rest than their range."""
    present = values[np.isfinite(values)]
    for end in (present.min(), present.max()) if len(present) else ():
        typed = _as_typed(float(end))
        others = present[present != end] / 2  # halved, so that no difference overflows
        count = len(present) - len(others)
        is_heap = len(others) and count >= max(LEAST_HEAP_ROWS, TAIL * len(present))
        if is_heap and looks_like_sentinel(typed) and np.abs(others - end / 2).min() > np.ptp(others) > 0:
            return typed, count / len(values)
    return None


def _as_typed(value: float) -> float:
    """Undo the extra digits that a number such as -999.9 gains when it comes from float32."""
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return float(str(narrow)) if float(narrow) == value and not value.is_integer() else value
