"""Columns of times: dates written as text, and the hour, day, week or month that a row falls in."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError
from osls_dask.lake.encoding.labels import Coded, to_codes
from osls_dask.lake.encoding.na_values import MISSING_WORDS
from osls_dask.lake.encoding.text import is_text, normal_texts, plain_values, value_type

YEAR_FIRST = ("%Y/%m/%d", "%Y.%m.%d", "%y/%m/%d")
YEAR_LAST = ("%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
FORMATS = [day + time for day in (*YEAR_FIRST, *YEAR_LAST, *NAMED_MONTH) for time in TIMES]
COULD_FIT = r"^(\d{4}[/.]\d+[/.]|\d\d?[-/. ]\w{1,9}[-/. ]|[A-Za-z]{3,9} \d\d?, )\d"  # a quick filter for FORMATS
NOT_ALL = "but not all of its values are dates of that form"

FILE = "file()"
PERIOD = re.compile(r"(?is)\s*(hour|day|week|month)\s*\(\s*(.+?)\s*\)\s*")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?")
HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
EPOCH = date(1970, 1, 1)


class Dates(NamedTuple):
    """The date formats that fit some rows of a text column."""

    formats: frozenset[str]  # that fit all of their values
    example: str  # a value that is a date in one of the FORMATS
    origin: str

    def beside(self, later: "Dates") -> "Dates":
        """Keep the formats that also fit some later rows."""
        return self._replace(formats=self.formats & later.formats)

    def only_format(self, name: str) -> str:
        """Return the one format that fits. Refuse dates that no format fits, or that two formats read differently."""
        if len({one.lower() for one in self.formats}) == 1:
            return min(self.formats)
        fault = "and no row shows whether the day or the month comes first" if self.formats else NOT_ALL
        raise _refusal(name, self.origin, self.example, fault)


def find_dates(array: pa.Array, origin: str) -> Dates | None:
    """Find the formats that fit some rows. None unless they hold a date in one of the FORMATS."""
    if not is_text(array.type):
        return None
    texts = _stated(array).drop_null().unique()
    likely = texts.filter(pc.match_substring_regex(texts, COULD_FIT))
    formats = _formats_of(likely[0].as_py()) if len(likely) else ()
    if not formats:
        return None
    return Dates(frozenset(one for one in formats if not _parse(texts, one).null_count), likely[0].as_py(), origin)


def read_times(array: pa.Array, date_format: str | None, name: str, origin: str) -> pa.Array:
    """Turn text in `date_format` into dates or timestamps. With no format, the text stays text, and must be ISO."""
    if not is_text(array.type):
        return array
    coded = _stated(array).dictionary_encode()
    if date_format is None:
        if dates := find_dates(coded.dictionary, origin):
            raise _refusal(name, origin, dates.example, NOT_ALL)
        return coded.dictionary_decode()
    times = _parse(coded.dictionary, date_format)
    if times.null_count:
        text = coded.dictionary.filter(times.is_null())[0].as_py()
        raise _refusal(name, origin, text[:60], "and not all of its values are dates of one form")
    return times.take(coded.indices)


def _stated(array: pa.Array) -> pa.Array:
    texts = normal_texts(plain_values(array))
    return pc.if_else(pc.is_in(texts, pa.array(["", *MISSING_WORDS], texts.type)), None, texts)


def _parse(texts: pa.Array, date_format: str) -> pa.Array:
    """Parse dates, with null where the format fails. Arrow's strptime would read 31 February as a day in March."""
    import pandas as pd

    moments = pd.to_datetime(texts.to_numpy(zero_copy_only=False), format=date_format, errors="coerce")
    return pa.array(moments).cast(pa.timestamp("us") if ":" in date_format else pa.date32(), safe=False)


def _formats_of(text: str) -> list[str]:
    fitting = []
    for date_format in FORMATS:
        with suppress(ValueError):
            datetime.strptime(text, date_format)
            fitting.append(date_format)
    return fitting


def _refusal(name: str, origin: str, text: str, fault: str) -> InputError:
    return InputError(
        f"Column {name!r} of {origin} holds {text!r}, {fault}. Write its dates as in 2026-03-29 or 2026-03-29 14:30."
    )


class Period(NamedTuple):
    """A name in `by` such as day(at)."""

    unit: str
    column: str

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """Parse a name such as day(at), and return None for any other name."""
        match = PERIOD.fullmatch(name)
        return cls(match[1].lower(), re.sub(r'^(["`])(.*)\1$', r"\2", match[2])) if match else None

    def check_type(self, data_type: pa.DataType, origin: str) -> None:
        """Refuse a column that holds no dates."""
        stored = value_type(data_type)
        if not (pa.types.is_timestamp(stored) or pa.types.is_date(stored) or is_text(stored) or stored == pa.null()):
            raise InputError(
                f"Column {self.column!r} of {origin} holds {data_type}, which has no {self.unit}. "
                "Convert it to timestamps or dates."
            )

    def code(self, array: pa.Array, zone: str | None, origin: str) -> Coded:
        """Name each row's period. Timestamps that have a time zone are all read in `zone`."""
        self.check_type(array.type, origin)
        if array.null_count == len(array):
            return Coded(np.zeros(len(array), np.int64), [None])
        if is_text(array.type):
            codes, texts = to_codes(plain_values(array))
            return Coded(codes, [self._of_text(text, origin) for text in texts])
        times = plain_values(array)
        if pa.types.is_date(times.type):
            times = times.cast(pa.timestamp("s"), safe=False)
        if times.type.tz:
            times = times.cast(pa.timestamp(times.type.unit, zone or times.type.tz))
        try:
            return self._of_timestamps(times)
        except (OverflowError, ValueError) as error:
            raise InputError(
                f"Column {self.column!r} of {origin} has no {self.unit}: {error}. Correct its values or its time "
                "zone, or group by another column."
            ) from None

    def _of_timestamps(self, times: pa.Array) -> Coded:
        is_null = times.is_null().to_numpy(zero_copy_only=False)
        on_clock = _seconds(pc.local_timestamp(times))
        if self.unit == "hour":  # a local hour repeats when clocks go back, so hours are keyed by instant
            starts = pa.array(_seconds(times) - on_clock % HOUR_SECONDS, mask=is_null)
            codes, moments = to_codes(starts.cast(pa.timestamp("s", times.type.tz)))
            return Coded(codes, [None if moment is None else moment.isoformat() for moment in moments])
        codes, days = to_codes(pa.array(on_clock // DAY_SECONDS, mask=is_null))
        return Coded(codes, [None if day is None else self._name(EPOCH + timedelta(day)) for day in days])

    def _of_text(self, text: str | None, origin: str) -> str | None:
        if text is None or not text.strip():
            return None
        joined = re.sub(r" (?=[+-]\d)", "", text.strip().replace(" UTC", "Z"))  # warehouses set the zone apart
        try:
            moment = datetime.fromisoformat(joined)
        except ValueError:
            raise InputError(
                f"Column {self.column!r} of {origin} holds {text[:60]!r}, which is no date in the order year, month, "
                "day. Write it as in 2026-03-29 or 2026-03-29T14:30, or store it as a timestamp."
            ) from None
        if self.unit == "hour":
            return moment.replace(minute=0, second=0, microsecond=0).isoformat()
        return self._name(moment.date())

    def _name(self, day: date) -> str:
        if self.unit == "week":
            year, week, _ = day.isocalendar()
            return f"{year:04}-W{week:02}"
        return day.isoformat() if self.unit == "day" else f"{day.year:04}-{day.month:02}"


def is_file(name: str) -> bool:
    """Whether a name in `by` stands for each row's file."""
    return "".join(name.lower().split()) == FILE


def first_zone(types: Iterable[pa.DataType]) -> str | None:
    """The time zone of the first of these types that has one."""
    zones = (getattr(value_type(data_type), "tz", None) for data_type in types)
    return next(filter(None, zones), None)


class Instant(NamedTuple):
    """The moment that a timestamp's text stands for, whatever its time zone. Instants sort by time."""

    has_offset: bool
    second: datetime  # in UTC, if it has an offset
    fraction: float


@lru_cache(maxsize=1 << 17)
def instant_of(text: str) -> Instant | None:
    """Returns None unless the text is an ISO date with a time of day."""
    match = ISO_TIME.fullmatch(text)
    if not match:
        return None
    try:
        moment = datetime.fromisoformat(text).replace(microsecond=0)
        second = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (OverflowError, ValueError):
        return None
    return Instant(moment.tzinfo is not None, second, float(match[2] or 0))


def _seconds(times: pa.Array) -> np.ndarray:
    """Whole seconds since 1970, rounded down, and 0 for null."""
    ticks = times.cast(pa.int64()).fill_null(0).to_numpy()
    return np.asarray(ticks // (np.timedelta64(1, "s") // np.timedelta64(1, times.type.unit)))
