"""scikit-learn's X and y, as data that a job can open."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.lists import ListColumn
from osls_dask.lake.encoding.schemas import paths_of
from osls_dask.lake.readers.annotated.objects import is_anndata
from osls_dask.lake.readers.arrays import as_labels, as_matrix, matrix_table
from osls_dask.lake.readers.dask_arrays import DaskRows, is_dask_array
from osls_dask.lake.readers.dask_frames import is_dask_frame
from osls_dask.lake.readers.reader import is_instance
from osls_dask.lake.readers.snapshots.reader import SnapshotReader
from osls_dask.lake.readers.streams import StreamReader, collected, stream_names
from osls_dask.lake.readers.tables import TableReader, as_table, text_name
from osls_dask.lake.selection.selection import Selection
from osls_dask.lake.storage.listing import Paths
from osls_dask.options import FitOptions

LABEL = "y"


class Labelled(NamedTuple):
    """X with y as one more column."""

    data: object
    label: str
    names: list[Any] | None  # of X's columns, as the user has them
    width: int  # the number of X's columns


def labelled_source(X: Any, y: Any, options: FitOptions) -> Labelled:
    """Join the labels to the columns that the fit may read."""
    if is_dask_frame(X) or is_anndata(X):
        kind = "an AnnData" if is_anndata(X) else "a Dask DataFrame"
        raise InputError(f"X is {kind}. Put the labels in one of its columns, and call osls_dask.fit.")
    if _is_stored(X):
        raise InputError("X names files or a table. Keep the labels in one of its columns, and call osls_dask.fit.")
    if _has_names(X):
        return _labelled_table(X, y, options)
    if options.columns or options.named_categories or options.score_columns or options.batch or options.weight:
        raise InputError(
            "columns, categorical, score_columns, batch and source_weight select by name, and X has no names. "
            "Pass a DataFrame."
        )
    if is_dask_array(X):
        return Labelled(DaskRows(X, label=LABEL, y=y), LABEL, None, X.shape[-1])
    matrix = as_matrix(X)
    return Labelled(_with_labels(matrix_table(matrix), LABEL, y), LABEL, None, matrix.shape[1])


def unlabelled_target(X: Any, columns: Sequence[Column], fitted_names: Sequence[Any] | None) -> object:
    """Columns are matched by name if both X and the fit have names, and else by their order."""
    to_table = partial(_as_in_fit, columns, fitted_names)
    if is_dask_array(X):
        return DaskRows(X, to_table)
    if is_anndata(X) or _is_stored(X):
        return X
    if fitted_names is not None and _has_names(X):
        return X
    if _is_stream(X):
        X = collected("target", X, features=None)
    return to_table(as_matrix(X))


def _is_stored(X: Any) -> bool:
    paths = Paths.from_argument(X, "X")
    return bool(paths.given) if paths else SnapshotReader().accepts(X)


def _has_names(X: Any) -> bool:
    return _is_stream(X) or isinstance(X, pa.Table) or hasattr(X, "columns")


def _is_stream(X: Any) -> bool:
    is_column = is_instance(X, "pandas", "Series") or is_instance(X, "polars", "Series")
    return StreamReader().accepts(X) and not (is_column or TableReader().accepts(X))


def _labelled_table(X: Any, y: Any, options: FitOptions) -> Labelled:
    features = None
    if options.columns:
        features = [*options.columns, *options.named_categories, *(options.score_columns or ())]
    others = [*(options.batch or ()), *Selection.parse(options.where, options.weight).names]
    if _is_stream(X):
        names = stream_names(X)
        table = collected("source", X, features if names else None, others)
        names = names or table.column_names
    elif TableReader().accepts(X):
        names = X.schema.names if isinstance(X, pa.Table | pa.RecordBatch) else list(X.columns)
        table = as_table("source", X, features, others)
    else:
        raise InputError(f"X is a {type(X).__name__}. Pass an array, a pandas or Polars DataFrame or an Arrow table.")
    label = LABEL
    while label in paths_of(table.schema):
        label += "_"
    return Labelled(_with_labels(table, label, y), label, names, len(names))


def _with_labels(table: pa.Table, label: str, y: Any) -> pa.Table:
    """X is in memory, so its labels may be too."""
    is_lazy = is_dask_array(y) or is_instance(y, "dask.dataframe", "Series")
    return table.append_column(label, as_labels(y.compute() if is_lazy else y, len(table)))


def _as_in_fit(columns: Sequence[Column], fitted_names: Sequence[Any] | None, matrix: np.ndarray) -> pa.Table:
    """An array has all the columns that `fit` was given, or else just those that it used, in the same order."""
    if fitted_names is None:
        return matrix_table(matrix, columns)
    given = [text_name(name) for name in fitted_names]
    if matrix.shape[1] == len(given) and not any(isinstance(column, ListColumn) for column in columns):
        return pa.table(list(matrix.T), given)
    used = {column.name: column for column in columns}
    return matrix_table(matrix, [used[name] for name in given if name in used])
