"""Dates as text that is not in ISO form, in a column that a period or a condition reads. All must fit one format."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.errors import InputError
from osls_dask.lake.encoding.na_values import MISSING_WORDS
from osls_dask.lake.encoding.text import is_text, normal_texts, plain_values

YEAR_FIRST = ("%Y/%m/%d", "%Y.%m.%d", "%y/%m/%d")
YEAR_LAST = ("%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
FORMATS = [day + time for day in (*YEAR_FIRST, *YEAR_LAST, *NAMED_MONTH) for time in TIMES]
COULD_FIT = r"^(\d{4}[/.]\d+[/.]|\d\d?[-/. ]\w{1,9}[-/. ]|[A-Za-z]{3,9} \d\d?, )\d"  # spares other text the trials
NOT_ALL = "but not all of its values are dates of that form"


class Dates(NamedTuple):
    """What some rows of a column show."""

    formats: frozenset[str]  # that fit all of their values
    example: str  # a value that is a date in one of the FORMATS
    origin: str

    def beside(self, later: "Dates") -> "Dates":
        """What they show together with other rows."""
        return self._replace(formats=self.formats & later.formats)

    def only_format(self, name: str) -> str:
        """Refuse dates that no format fits, or that two would read in different ways."""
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
    """Turn text in this format into dates or timestamps. With none it stays text, which must then be in ISO form."""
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
    """What does not fit is null. Arrow's own strptime would take 31 February for a day in March."""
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
