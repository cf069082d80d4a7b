"""The `by` columns as small integers and the groups that they stand for."""

import datetime
import math
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.labels import Coded, Label, as_label, to_codes
from osls_dask.lake.encoding.times import instant_of
from osls_dask.options import MAX_GROUPS

GroupValue = Label | float | None
Group = tuple[GroupValue, ...]  # a value for each of the `by` columns


def check_group_type(data_type: pa.DataType, name: str, origin: str) -> None:
    """Refuse a type whose values cannot name groups."""
    is_span = pa.types.is_duration(data_type) or pa.types.is_interval(data_type)
    if pa.types.is_nested(data_type) or is_span or isinstance(data_type, pa.BaseExtensionType):
        raise InputError(
            f"Column {name!r} of {origin} holds {data_type}, which cannot name a group. Convert it to text."
        )


def code_group_values(array: pa.Array, name: str, origin: str) -> Coded:
    """Turn one of the `by` columns into codes and their values."""
    check_group_type(array.type, name, origin)
    codes, values = to_codes(array)
    return Coded(codes, [_group_value(value, name, origin) for value in values])


def combine(columns: Sequence[Coded], zeros: np.ndarray) -> Coded:
    """Combine the coded `by` columns into groups. `zeros`, (n,), serves as the codes if there is only one group."""
    codes = zeros
    groups: list[Group] = [()]
    for more_codes, values in columns:
        if len(values) == 1:
            groups = [(*group, values[0]) for group in groups]
        elif len(groups) == 1:
            codes = more_codes
            groups = [(*groups[0], value) for value in values]
        else:  # only the pairs that occur, since all of them could be very many
            codes, pairs = to_codes(pa.array(codes * len(values) + more_codes))
            halves = [divmod(pair, len(values)) for pair in pairs if pair is not None]
            groups = [(*groups[group], values[value]) for group, value in halves]
    return Coded(codes, groups)


def check_group_count(count: int, by: Sequence[str], option: str = "by") -> None:
    """Refuse more groups than the limit."""
    if count > MAX_GROUPS:
        raise InputError(
            f"{option}={listing(by)} makes more than {MAX_GROUPS:,} groups, which is the limit. "
            "Group by something coarser, such as the day in the place of a timestamp."
        )


def meaning_of(key: Any) -> Any:
    """A key's canonical form, in which one instant in two time zones is equal. A label is returned unchanged."""
    if not isinstance(key, tuple):
        return key
    return tuple((instant_of(value) or as_label(value)) if isinstance(value, str) else value for value in key)


def sorted_groups(groups: Collection[Group], by: Sequence[str]) -> list[Group]:
    """Sort the distinct groups: times by time, day-2 before day-10, and null last. Each keeps its first spelling.

    Mixed types, as 1 and "1", are refused.
    """
    for name, values in zip(by, zip(*groups, strict=True), strict=True):
        examples = {int if type(value) is float else type(value): value for value in values if value is not None}
        if len(examples) > 1:
            raise InputError(
                f"The groups' {name!r} has different types in different files, as in {listing(examples.values())}. "
                "Write it with one type; a partition key is always text."
            )
    distinct = {meaning_of(group): group for group in reversed(list(groups))}.values()
    check_group_count(len(distinct), by)
    return sorted(distinct, key=lambda group: [_rank(value) for value in group])


def _group_value(value: object, name: str, origin: str) -> GroupValue:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, float | Decimal) and math.isfinite(value) and value != int(value):
        return float(value)
    try:
        return as_label(value)
    except ValueError:
        raise InputError(
            f"Column {name!r} of {origin} holds {value!r}, which cannot name a group. Convert it to text."
        ) from None


def _rank(value: GroupValue) -> tuple[object, ...]:
    if isinstance(value, str):
        instant = instant_of(value)
        if instant:
            return False, 0, instant
        padded = re.sub(r"\d+", lambda number: number[0].zfill(20), value)
        return False, 1, padded, value
    return value is None, value
