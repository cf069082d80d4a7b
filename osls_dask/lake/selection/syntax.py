"""The SQL that `where` may hold. sqlglot parses it, and whatever is not listed here is refused."""

from functools import lru_cache
from itertools import accumulate
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import TokenType

from osls_dask.errors import InputError

COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ)
TESTS = (*COMPARISONS, exp.Between, exp.In)
# Each of these depends on its own row alone, so every pass selects the same rows, and none can reach a file.
ALLOWED = {
    *COMPARISONS,
    *(exp.Column, exp.Identifier, exp.Dot, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Tuple, exp.Var),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.Escape),
    *(exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam),
    *(exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow, exp.Abs, exp.Sign),
    *(exp.Round, exp.Floor, exp.Ceil, exp.Sqrt, exp.Exp, exp.Ln, exp.Log, exp.IsNan, exp.IsInf),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Length, exp.Substring, exp.Left, exp.Right, exp.Replace, exp.Concat),
    *(exp.DPipe, exp.StartsWith, exp.EndsWith, exp.Contains, exp.RegexpLike, exp.RegexpFullMatch),
    *(exp.Date, exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.DayOfWeek, exp.DayOfWeekIso, exp.Hour),
    *(exp.Minute, exp.Extract, exp.DateTrunc, exp.TimestampTrunc, exp.Interval, exp.AtTimeZone),
    *(exp.StrToTime, exp.TimeToStr),
}
PERIOD_FORMATS = {exp.Week: "%G-W%V", exp.Month: "%Y-%m"}  # as `by` names its groups
MOST_DEPTH = 30  # of brackets. The parser takes some 20 of Python's 1,000 frames for each, and its caller needs some
EXAMPLE = """as in: region = 'north' AND "FSC-A" > 1000"""


class _Dialect(DuckDB):
    """DuckDB's, with Spark's backticks around a name too."""

    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS: ClassVar[list[Any]] = ['"', "`"]


@lru_cache(maxsize=64)
def parse(text: str) -> exp.Expr:
    """The tree of one condition, in which each column has its whole name in one piece. Copy it before changing it."""
    try:
        _check_depth(text)
        statements = [statement for statement in sqlglot.parse(text, dialect=_Dialect) if statement]
    except (SqlglotError, RecursionError) as error:
        details = error.errors if isinstance(error, ParseError) else []
        place = f" near {details[0]['highlight']!r}" if details else ""
        raise InputError(
            f"where (--where) cannot be read as SQL{place}: {text!r}. Give a condition, {EXAMPLE}."
        ) from None
    if len(statements) != 1:
        raise InputError(f"where (--where) must be one condition, not {text!r}. Join several with AND or OR.")
    (tree,) = statements
    if tree.find(exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseNot):
        raise InputError(f"where (--where) is SQL, which has AND, OR and NOT for &, | and ~. Write it {EXAMPLE}.")
    for node in tree.walk():
        _check(node)
    tree = tree.transform(_normalised)
    for part in list(tree.find_all(exp.Day, exp.Week, exp.Month)):
        if any(other.is_string and "-" in other.name for other in operands_beside(part)):
            part.replace(_as_period(part))
    return tree


def _check_depth(text: str) -> None:
    steps = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
    depths = accumulate(steps.get(token.token_type, 0) for token in _Dialect().tokenize(text))
    if max(depths, default=0) > MOST_DEPTH:
        raise InputError(f"where (--where) may nest brackets {MOST_DEPTH} deep. Write a list as x IN (1, 2, 3).")


def column_names(tree: exp.Expr) -> list[str]:
    """The distinct names that it reads, in the order in which they stand."""
    return list(dict.fromkeys(column.name for column in tree.find_all(exp.Column, bfs=False)))


def constant_subjects(tree: exp.Expr) -> list[str]:
    """The left sides of the tests that read no column, other than those like 1 = 1."""
    tests = [test for test in tree.find_all(*TESTS, exp.Like, exp.ILike, exp.Is) if not test.find(exp.Column)]
    return [test.this.name for test in tests if isinstance(test.this, exp.Literal) and test.this != test.expression]


def operands_beside(node: exp.Expr) -> list[exp.Expr]:
    """What a comparison, BETWEEN or IN sets it against, if it stands in one."""
    if isinstance(node.parent, exp.Paren):
        return operands_beside(node.parent)
    operands = node.parent.iter_expressions() if isinstance(node.parent, TESTS) else ()
    return [operand.unnest() for operand in operands if operand is not node]


def _as_period(part: exp.Expr) -> exp.Expr:
    """day(at) is a number in SQL, but day(at) = '2026-03-29' can only mean the group of that name."""
    if isinstance(part, exp.Week | exp.Month):
        return exp.TimeToStr(this=part.this, format=exp.Literal.string(PERIOD_FORMATS[type(part)]))
    return exp.Date(this=part.this)


def _check(node: exp.Expr) -> None:
    if type(node) not in ALLOWED or (isinstance(node, exp.In) and not node.expressions):
        raise InputError(
            f"where (--where) cannot hold {node.sql(_Dialect)!r}. It may only compare a row's own values and "
            f"constants, with no query, no clock and only the common functions of numbers, text and dates; {EXAMPLE}."
        )
    if isinstance(node, COMPARISONS) and any(isinstance(side, COMPARISONS) for side in node.iter_expressions()):
        raise InputError(
            f"where (--where) cannot chain comparisons, as {node.sql(_Dialect)!r} does. Use AND, or BETWEEN."
        )


def _normalised(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Column | exp.Dot):  # body.a is a member of a struct, and no table's column
        return exp.column(".".join(part.name for part in node.parts), quoted=True)
    if isinstance(node, exp.IsNan):  # NaN is null by the time that it is tested
        return exp.paren(exp.Is(this=exp.paren(node.this.transform(_normalised)), expression=exp.null()))
    return node


def without_constants(text: str) -> str:
    """The condition with ? for each text and each number, and without its comments."""

    def hidden(node: exp.Expr) -> exp.Expr:
        return exp.var("?") if isinstance(node.this, str) and not isinstance(node, exp.Identifier | exp.Var) else node

    return parse(text).transform(hidden).sql("duckdb", comments=False)
