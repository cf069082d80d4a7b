"""Columns that look like row ids or timestamps. A target's values lie beyond the source's, and read as unknown."""

import re
from collections.abc import Mapping

import numpy as np

LEAST_ROWS = 30
ID_WORDS = {"id", "idx", "key", "pk", "rowid", "rownum", "row", "seq", "uid", "unnamed"}
DATE_WORDS = {"date", "day", "dt", "month", "week", "year"}
TIME_WORDS = {*DATE_WORDS, "created", "datetime", "epoch", "time", "timestamp", "ts", "updated"}
UNIX_SECONDS = (1.1e9, 2.3e9)  # 2004 to 2042
COMPACT_DATES = (1990_01_01, 2050_12_31)


def find_ids_and_times(samples: Mapping[str, np.ndarray], source_rows: int) -> dict[str, str]:
    """What each such column looks like, by its name. Each sample is of finite values, in the order of the files."""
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
    """Of snake_case or camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[a-z]+", spaced.lower()))


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _rising_and_falling(values: np.ndarray) -> tuple[float, float]:
    """The parts of the steps from row to row that go up, and down."""
    return float(np.mean(values[1:] > values[:-1])), float(np.mean(values[1:] < values[:-1]))


def _is_unix_time(values: np.ndarray, named_so: bool) -> bool:
    """In any unit. A measurement may have such an offset too, but seldom with a spread of hours."""
    earliest, latest = UNIX_SECONDS
    for per_second in (1, 1e3, 1e6, 1e9):
        low = float(values.min()) / per_second
        high = float(values.max()) / per_second
        if earliest < low and high < latest and (named_so or high - low > 3600):
            return True
    return False


def _are_compact_dates(values: np.ndarray) -> bool:
    """As in 20260102, or 20260102030405."""
    earliest, latest = COMPACT_DATES
    for per_day in (1, 10**6):
        if earliest <= float(values.min()) // per_day and float(values.max()) // per_day <= latest:
            months, days = np.divmod(values // per_day % 10_000, 100)
            return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
    return False
