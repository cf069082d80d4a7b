"""Open data as a job does, and take its selected rows back out."""

import numpy as np
import pyarrow as pa

from osls_dask.execution.runner import Runner
from osls_dask.lake.encoding.text import plain_values
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.selection.selection import Selection


def opened(data, where=None, client=None):
    selection = Selection.parse(where, None)
    return open_dataset(data, Request("target", Runner.on(client).each, others=selection.names, selection=selection))


def values(dataset, name, batch_rows=1000):
    """Those of the selected rows."""
    found = []
    for piece in dataset.pieces:
        for arrays in piece.read_selected((), [name], batch_rows):
            selected = np.ones(arrays.rows, bool) if arrays.selected is None else arrays.selected
            found += plain_values(arrays.others[name]).filter(pa.array(selected)).to_pylist()
    return found


def rows(dataset, batch_rows=1000):
    """The selected rows of a table that has a column id, in the order of that."""
    (schema,) = dataset.schemas.values()
    columns = [values(dataset, name, batch_rows) for name in schema.names]
    return by_id(dict(zip(schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def by_id(records):
    return sorted(records, key=lambda record: record["id"])
