"""Some rows, and the way from a text file back to a table."""

import numpy as np
import pandas as pd
import pyarrow as pa

from osls_dask.execution.runner import Runner
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.options import PassOptions

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": (2000 * _rng.normal(size=300)).round(2),
        "b": _rng.normal(size=300).round(3),
        "count": _rng.integers(0, 5000, 300),
        "label": _rng.choice(["ant", "NA", "bee, queen", 'the "cat"', "été"], 300),
    }
)
PLAIN = FRAME.assign(label=np.resize(["ant", "bee", "cat"], 300))  # which needs no quotes
TEXT = PLAIN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines(keepends=True)


def opened(data, features=None, others=("label",), na_values=(), codes=(), **options):
    request = Request.from_options(
        "source", Runner.on(None).each, features, others, NaValues(na_values), PassOptions(**options), codes
    )
    return open_dataset(data, request)


def table_of(dataset):
    """All of its selected rows, under the first file's names."""
    names = next(iter(dataset.schemas.values())).names
    tables = []
    for piece in dataset.pieces:
        for arrays in piece.read_selected(names, (), 128):
            table = pa.table(arrays.features, names)
            tables.append(table if arrays.selected is None else table.filter(arrays.selected))
    return pa.concat_tables(tables)


def read(folder, content, name="t.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return table_of(opened(folder / name, **options))


def assert_holds(table, frame):
    pd.testing.assert_frame_equal(table.to_pandas(), frame.reset_index(drop=True), check_exact=True)


def inserted(line, before=250):
    """The plain rows, with one more line among them, which is line `before` + 2 of the file."""
    return "".join([HEADER, *LINES[:before], line, *LINES[before:]])
