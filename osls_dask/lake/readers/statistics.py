"""The least and the greatest value that a Parquet footer states for a column, in each row group."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.lake.encoding.schemas import Path
from osls_dask.lake.encoding.text import is_text, value_type
from osls_dask.lake.selection.bounds import Bounds

UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def row_group_bounds(parquet: pq.ParquetFile, path: Path) -> Bounds:
    """They are unknown wherever the footer has none, or none that can be trusted."""
    data_type = _type_at(parquet.schema_arrow, path)
    groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
    leaves = [index for index, leaf in enumerate(parquet.schema) if leaf.path == ".".join(path)]
    if not is_ordered(data_type):
        return Bounds.unknown(len(groups), pa.null())
    if len(leaves) != 1:  # a column body.a beside a struct with such a member
        return Bounds.unknown(len(groups), data_type)
    found = [group.column(leaves[0]).statistics for group in groups]
    stated = [statistics if statistics and statistics.has_min_max else None for statistics in found]
    try:
        return Bounds(_ends(stated, "min", data_type), _ends(stated, "max", data_type))
    except (pa.ArrowException, ValueError, OverflowError, KeyError):  # such as text that was cut within a letter
        return Bounds.unknown(len(groups), data_type)


def _type_at(schema: pa.Schema, path: Path) -> pa.DataType:
    data_type = pa.struct(schema)
    for name in path:
        data_type = next(field.type for field in data_type if field.name == name)
    return pa.string() if is_text(data_type) else value_type(data_type)


def is_ordered(data_type: pa.DataType) -> bool:
    """Whether Parquet and `where` are known to put its values in the same order."""
    kinds = (is_text, pa.types.is_integer, pa.types.is_decimal, pa.types.is_timestamp, pa.types.is_date)
    return data_type in (pa.float32(), pa.float64(), pa.bool_()) or any(kind(data_type) for kind in kinds)


def _ends(stated: list[Any], end: str, data_type: pa.DataType) -> pa.Array:
    if not pa.types.is_timestamp(data_type) or not any(stated):
        return pa.array([one and getattr(one, end) for one in stated], data_type)
    # As Python's times they could lose their nanoseconds.
    unit = UNITS[json.loads(next(filter(None, stated)).logical_type.to_json())["timeUnit"]]
    counts = pa.array([one and getattr(one, f"{end}_raw") for one in stated], pa.timestamp(unit, data_type.tz))
    return counts.cast(data_type)
