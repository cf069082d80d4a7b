"""Which files or row groups can hold no row that a condition selects, judged without reading them.

The condition is rewritten as one over their bounds, which is true wherever any row within them might pass.
"""

import unicodedata
from collections.abc import Mapping

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from osls_dask.errors import InputError
from osls_dask.lake.encoding.text import is_text, normal_texts, plain_values
from osls_dask.lake.selection.bounds import Bounds
from osls_dask.lake.selection.casts import DATE, names_of_times, with_casts, with_midnights_as_dates
from osls_dask.lake.selection.evaluation import alias, compute
from osls_dask.lake.selection.syntax import column_names, parse

SWAPPED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE, exp.EQ: exp.EQ, exp.NEQ: exp.NEQ}
NEGATED = {exp.LT: exp.GTE, exp.LTE: exp.GT, exp.GT: exp.LTE, exp.GTE: exp.LT, exp.EQ: exp.NEQ, exp.NEQ: exp.EQ}
CUTS_OF_TIMES = (exp.Date, exp.Year, exp.DateTrunc, exp.TimestampTrunc)


def may_hold(text: str, bounds: Mapping[str, Bounds], count: int, zone: str) -> np.ndarray:
    """(count,): False for each part that surely has no selected row. `bounds` may lack any of the names."""
    times = names_of_times(parse(text))
    bounds = {name: _as_compared(one, name in times, text) for name, one in bounds.items()}
    tree = with_casts(parse(text), {name: one.low.type for name, one in bounds.items()})
    keys = [name for name, one in bounds.items() if one.is_exact and is_text(one.low.type)]
    tree = with_midnights_as_dates(tree, keys)
    query = _Rewriter(bounds).may_be(tree, True).sql("duckdb", comments=False)
    arrays = [array for one in bounds.values() for array in (_low_end(one), one.high)]
    try:
        return compute(query, arrays, count, zone)
    except (duckdb.Error, InputError):  # reading the rows will say what is wrong, and in which file
        return np.ones(count, bool)


def _as_compared(bounds: Bounds, is_time: bool, condition: str) -> Bounds:
    """Bounds of text do not hold once its spaces, its accents or its dates are written in another way."""
    if not is_text(bounds.low.type):
        return bounds
    ends = [plain_values(bounds.low), plain_values(bounds.high)]
    unknown = Bounds.unknown(len(bounds.low), pa.large_string())
    if is_time and pc.match_substring_regex(pa.concat_arrays(ends), f"^{DATE}").false_count:
        return unknown
    if bounds.is_exact:
        return bounds
    if unicodedata.normalize("NFD", condition) != unicodedata.normalize("NFC", condition):
        return unknown
    are_normal = pc.and_(*(pc.equal(normal_texts(end), end).fill_null(True) for end in ends))
    return Bounds(*(pc.if_else(are_normal, end, None) for end in ends))


def _low_end(bounds: Bounds) -> pa.Array:
    """Text of a time may be midnight, which is compared as its date alone."""
    if bounds.is_exact or not is_text(bounds.low.type):
        return bounds.low
    return pc.replace_substring_regex(plain_values(bounds.low), rf"^({DATE})[ T].*", r"\1")


class _Rewriter:
    def __init__(self, bounds: Mapping[str, Bounds]) -> None:
        self._bounds = bounds

    def may_be(self, node: exp.Expr, truth: bool) -> exp.Expr:
        """A condition on the bounds that is true unless no row can give the node this truth."""
        node = node.unnest()
        if all(name in self._bounds and self._bounds[name].is_exact for name in column_names(node)):
            return exp.paren(exp.Is(this=exp.paren(self._at(node, 0)), expression=exp.Boolean(this=truth)))
        if isinstance(node, exp.Not):
            return self.may_be(node.this, not truth)
        if isinstance(node, exp.And | exp.Or):
            join = exp.and_ if isinstance(node, exp.And) == truth else exp.or_
            return exp.paren(join(*(self.may_be(part, truth) for part in node.flatten()), copy=False))
        if isinstance(node, exp.Between | exp.In) and not _are_of_one_kind(list(node.iter_expressions()), node.this):
            return exp.true()
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            return self.may_be(exp.and_(node.this >= node.args["low"], node.this <= node.args["high"]), truth)
        if isinstance(node, exp.In) and truth:
            return self.may_be(exp.or_(*(node.this.eq(value) for value in node.expressions)), truth)
        if type(node) in SWAPPED:
            return self._may_compare(node, truth)
        return exp.true()

    def _may_compare(self, node: exp.Expr, truth: bool) -> exp.Expr:
        kind = type(node) if truth else NEGATED[type(node)]  # type: ignore[index]
        varying = node.this.unnest()
        constant = node.expression.unnest()
        if column_names(constant):
            varying, constant = constant, varying
            kind = SWAPPED[kind]  # type: ignore[index]
        if column_names(constant) or not self._keeps_order(varying):
            return exp.true()
        if isinstance(varying, exp.Column) and is_text(self._bounds[varying.name].low.type) and not constant.is_string:
            return exp.true()  # the text would be cast, and '9' then comes before '10'
        low = self._at(varying, 0)
        high = self._at(varying, 1)
        constant = exp.paren(constant)
        if kind is exp.EQ:
            test: exp.Expr = exp.and_(low <= constant, high >= constant)
        elif kind is exp.NEQ:
            test = exp.or_(low.neq(constant), high.neq(constant))
        else:
            test = kind(this=low if kind in (exp.LT, exp.LTE) else high, expression=constant)
        return exp.Coalesce(this=test, expressions=[exp.true()])  # a null bound is an unknown one

    def _keeps_order(self, node: exp.Expr) -> bool:
        """Whether it is a column with bounds, or a column of times that is cut to its date, its year or the like."""
        is_date = isinstance(node, CUTS_OF_TIMES) or (isinstance(node, exp.Cast) and node.to.is_type("date"))
        column = node.this if is_date else node
        if not isinstance(column, exp.Column) or column.name not in self._bounds:
            return False
        data_type = self._bounds[column.name].low.type
        return not is_date or bool(pa.types.is_temporal(data_type))

    def _at(self, node: exp.Expr, end: int) -> exp.Expr:
        """Copy the node, with each column at its low end (0) or its high end (1)."""
        places = list(self._bounds)

        def bound(part: exp.Expr) -> exp.Expr:
            return exp.column(alias(2 * places.index(part.name) + end)) if isinstance(part, exp.Column) else part

        return node.transform(bound)


def _are_of_one_kind(operands: list[exp.Expr], subject: exp.Expr) -> bool:
    """BETWEEN and IN cast all their operands to one type, which comparisons of two at a time might not choose."""
    others = [operand for operand in operands if operand is not subject]
    return len({(one.is_string, one.is_number and "e" not in one.sql().lower()) for one in others}) == 1
