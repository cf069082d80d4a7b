"""A parsed condition on Arrow arrays. DuckDB computes it, on a connection that can open no file and load nothing."""

import re
import threading
from collections.abc import Mapping
from functools import lru_cache

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from osls_dask.errors import InputError
from osls_dask.lake.encoding.text import is_text, normal_texts, plain_values, value_type
from osls_dask.lake.selection.casts import with_casts, with_midnights_as_dates
from osls_dask.lake.selection.syntax import EXAMPLE, column_names, parse

SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
}

_local = threading.local()


def evaluate(text: str, columns: Mapping[str, pa.Array], rows: int, origin: str, zone: str) -> np.ndarray:
    """(rows,): whether the condition is true. A time without an offset is one in `zone`."""
    names = column_names(parse(text))
    types = tuple(columns[name].type for name in names)
    try:
        return compute(_query(text, types), [columns[name] for name in names], rows, zone)
    except duckdb.Error as error:
        cause = str(error).split("\n")[0]
        for place, name in enumerate(names):
            cause = re.sub(rf"\b{alias(place)}\b", repr(name).replace("\\", r"\\"), cause)
        raise InputError(
            f"The condition in where (--where) fails on {origin}: {cause.rstrip('.')}. Check the types that it "
            "compares."
        ) from None


def compute(query: str, arrays: list[pa.Array], rows: int, zone: str) -> np.ndarray:
    """(rows,): whether some SQL of our own making is true, in which each array goes by its `alias`."""
    columns = {alias(place): _comparable(array) for place, array in enumerate(arrays)}
    table = pa.table(columns or {"nothing": pa.nulls(rows)})
    (truths,) = _connection(zone).from_arrow(table).project(query).to_arrow_table().columns
    if truths.type != pa.bool_():
        raise InputError(
            f"The condition in where (--where) must be true or false for a row, but it gives {truths.type}. Compare "
            f"it, {EXAMPLE}."
        )
    return np.asarray(truths.fill_null(False).to_numpy())


def alias(place: int) -> str:
    """What a query calls a column. The user's own names never enter one."""
    return f"column_{place}"


@lru_cache(maxsize=256)
def _query(text: str, types: tuple[pa.DataType, ...]) -> str:
    names = column_names(parse(text))
    by_name = dict(zip(names, types, strict=True))
    tree = with_casts(parse(text), by_name)
    tree = with_midnights_as_dates(tree, [name for name in names if is_text(by_name[name])])
    for column in list(tree.find_all(exp.Column)):
        column.set("this", exp.to_identifier(alias(names.index(column.name))))
    return tree.sql("duckdb", comments=False)


def _comparable(array: pa.Array) -> pa.Array:
    """NaN is missing everywhere else, while DuckDB would rank it above every number."""
    stored = value_type(array.type)
    if pa.types.is_timestamp(stored):  # beside a column of nanoseconds, DuckDB would take a DATE to be in UTC
        return plain_values(array).cast(pa.timestamp("us", stored.tz), safe=False)
    if is_text(stored):
        return normal_texts(array)
    if not pa.types.is_floating(stored):
        return array
    array = array.cast(pa.float64() if stored == pa.float64() else pa.float32())
    is_nan = pc.is_nan(array)
    return pc.if_else(is_nan, None, array) if pc.any(is_nan).as_py() else array


def _connection(zone: str) -> duckdb.DuckDBPyConnection:
    """Each thread has its own, for each time zone."""
    connections: dict[str, duckdb.DuckDBPyConnection] = vars(_local)
    if zone not in connections:
        connection = duckdb.connect(config=SEALED)
        connection.execute("SET TimeZone = ?", [f"GMT{zone}" if zone[0] in "+-" else zone])
        connection.execute("SET lock_configuration = true")
        connections[zone] = connection
    return connections[zone]
