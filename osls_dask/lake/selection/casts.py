"""Reading a column as what a condition sets it against.

Every partition key is text, and so are the times of a CSV file, while its codes may have become integers.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping

import pyarrow as pa
from sqlglot import exp

from osls_dask.lake.encoding.numbers import is_number
from osls_dask.lake.encoding.text import is_text, normal_text, value_type
from osls_dask.lake.selection.syntax import TESTS, operands_beside

OF_NUMBERS = (exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow, exp.Abs, exp.Sign)
OF_NUMBERS += (exp.Round, exp.Floor, exp.Ceil, exp.Sqrt, exp.Exp, exp.Ln, exp.Log)  # type: ignore[assignment]
OF_TIMES = (exp.Date, exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.DayOfWeek, exp.DayOfWeekIso, exp.Hour)
OF_TIMES += (exp.Minute, exp.Extract, exp.DateTrunc, exp.TimestampTrunc, exp.TimeToStr)  # type: ignore[assignment]
OF_TEXTS = (exp.Like, exp.ILike, exp.StartsWith, exp.EndsWith, exp.Contains, exp.RegexpLike, exp.RegexpFullMatch)
OF_TEXTS += (exp.Lower, exp.Upper, exp.Length, exp.Substring, exp.Left, exp.Right)  # type: ignore[assignment]
EQUALITIES = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ)
ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
CHOICES = (exp.Coalesce, exp.Greatest, exp.Least)

DATE = r"\d{4}-\d\d-\d\d"
TIME_OF_DAY = re.compile(rf"{DATE}[ T]\d\d:\d\d")
WITH_OFFSET = re.compile(rf"{TIME_OF_DAY.pattern}[\d:.]*\s*[^\d:.\s]")
CLOCK = re.compile(r"\d?\d:\d\d(:\d\d)?")
MIDNIGHT = rf"^({DATE})[ T]00:00(:00(\.0+)?)?([^0-9:.].*)?$"


def with_casts(tree: exp.Expr, types: Mapping[str, pa.DataType]) -> exp.Expr:
    """Copy the tree, so that month < 10 holds of the text 09, and zip LIKE '75%' of the integer 75001.

    A text that a column must equal gets the normal form that the column will have.
    """
    tree = tree.copy()
    for literal in tree.find_all(exp.Literal):
        if literal.is_string:
            is_whole = isinstance(literal.parent, EQUALITIES)
            literal.set("this", normal_text(literal.name) if is_whole else unicodedata.normalize("NFC", literal.name))
    columns = [column for column in tree.find_all(exp.Column) if column.name in types]
    for column, wanted in [(column, _wanted_type(column, types)) for column in columns]:
        if wanted:
            column.replace(exp.cast(column.copy(), wanted, dialect="duckdb"))
    return tree


def with_midnights_as_dates(tree: exp.Expr, texts: Collection[str]) -> exp.Expr:
    """Copy the tree, so that '2026-03-29 00:00:00' in these columns of text equals the date that it is set against."""
    tree = tree.copy()
    for column in list(tree.find_all(exp.Column)):
        dates = [other for other in operands_beside(column) if other.is_string and re.fullmatch(DATE, other.name)]
        if column.name in texts and dates:
            is_long = exp.func("strlen", column.copy()) > len(dates[0].name)  # which spares plain dates the pattern
            patterns = map(exp.Literal.string, (MIDNIGHT, r"\1"))
            date = exp.Anonymous(this="regexp_replace", expressions=[column.copy(), *patterns])
            column.replace(exp.case().when(is_long, date).else_(column.copy()))
    return tree


def names_of_times(tree: exp.Expr) -> list[str]:
    """The columns that are set against a date or a time, or of which a part such as the year is taken."""
    types = {column.name: pa.string() for column in tree.find_all(exp.Column)}

    def is_time(column: exp.Column) -> bool:
        is_cast = isinstance(column.parent, exp.Cast) and column.parent.to.is_type("date", "timestamp", "timestamptz")
        is_beside_date = any(one.is_string and re.fullmatch(DATE, one.name) for one in operands_beside(column))
        return is_cast or is_beside_date or (_wanted_type(column, types) or "").startswith("TIMESTAMP")

    return list(dict.fromkeys(column.name for column in tree.find_all(exp.Column) if is_time(column)))


def names_of_texts(tree: exp.Expr) -> list[str]:
    """The columns that are tested as text: by a function of text, or for being equal to one."""

    def is_text_test(column: exp.Column) -> bool:
        is_equality = isinstance(column.parent, EQUALITIES) and any(one.is_string for one in operands_beside(column))
        return is_equality or isinstance(column.parent, OF_TEXTS)

    return list(dict.fromkeys(column.name for column in tree.find_all(exp.Column) if is_text_test(column)))


def _wanted_type(column: exp.Column, types: Mapping[str, pa.DataType]) -> str | None:
    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    parent = node.parent
    if not is_text(types[column.name]):
        is_code = pa.types.is_integer(value_type(types[column.name]))
        return "VARCHAR" if is_code and isinstance(parent, OF_TEXTS) and parent.this is node else None
    if isinstance(parent, OF_TIMES):
        return "TIMESTAMP"
    if isinstance(parent, OF_NUMBERS):
        return "TIMESTAMPTZ" if parent.find(exp.Interval) else "DOUBLE"
    if not isinstance(parent, (*TESTS, *CHOICES)):
        return None
    if isinstance(parent, ORDERINGS) and any(
        one.is_string and CLOCK.fullmatch(one.name) for one in operands_beside(node)
    ):
        return "TIME"
    found = [_type_to_meet(other.unnest(), types) for other in parent.iter_expressions()]
    return "TIMESTAMPTZ" if "TIMESTAMPTZ" in found else next(filter(None, found), None)


def _type_to_meet(other: exp.Expr, types: Mapping[str, pa.DataType]) -> str | None:
    """Beside a time with no offset, text goes by the clock that it shows, as it does in a period."""
    stored = value_type(types.get(other.name, pa.null())) if isinstance(other, exp.Column) else pa.null()
    cast = other.find(exp.Cast)
    is_sum = isinstance(other, OF_NUMBERS)
    is_time = cast and cast.to.is_type(*exp.DataType.TEMPORAL_TYPES) and (other is cast or is_sum)
    if is_time or (other.is_string and TIME_OF_DAY.match(other.name)):
        has_offset = any(WITH_OFFSET.match(literal.name) for literal in other.find_all(exp.Literal))
        return "TIMESTAMPTZ" if has_offset or (cast and cast.to.is_type("timestamptz")) else "TIMESTAMP"
    if pa.types.is_timestamp(stored) or other.find(exp.Interval, exp.AtTimeZone):
        return "TIMESTAMPTZ"
    if pa.types.is_date(stored):
        return "TIMESTAMP"
    if other.is_number or is_sum or (is_number(stored) and not pa.types.is_boolean(stored)):
        return "DECIMAL(38, 12)"  # a double would round long ids
    return None
