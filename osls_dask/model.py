"""A fitted model: the feature map, and a summary of each class."""

from typing import Any

import numpy as np

from osls_dask.backends.base import PADDING
from osls_dask.backends.cpu import CpuBackend
from osls_dask.errors import InputError, listing
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.encoding import Encoder
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.schemas import check_columns
from osls_dask.lake.readers.arrays import as_matrix, matrix_table
from osls_dask.lake.readers.tables import TableReader, as_table, table_dataset
from osls_dask.lake.selection.selection import EVERY_ROW
from osls_dask.lake.storage.listing import is_path
from osls_dask.lake.storage.location import PathLike
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.report.contents import describe_model
from osls_dask.store import files
from osls_dask.store.models import ModelContents


class Model:
    """What `fit` returns and `estimate` needs. It holds no source rows.

    A pickle of it holds its file, so it opens wherever that file would.
    """

    __module__ = "osls_dask"  # a pickle then names no private module

    def __init__(self, contents: ModelContents) -> None:
        self._contents = contents

    @property
    def classes(self) -> list[Label]:
        """The labels, sorted."""
        return self._contents.labels

    @property
    def columns(self) -> list[str]:
        """The columns that a target must have: the features, then any scores."""
        return [column.name for column in self._contents.columns]

    @property
    def means(self) -> np.ndarray:
        """Each class's mean of the features that `embed` gives, (c, D), in the order of `classes`."""
        return self._source.means.T.copy()

    @property
    def covariances(self) -> np.ndarray:
        """Each class's covariance of those features, (c, D, D): of all its sampled rows, and divided by their count."""
        source = self._source
        return np.stack([source.mix_covariances(weights) for weights in np.eye(source.n_classes)])

    @property
    def counts(self) -> np.ndarray:
        """The rows behind each class's mean, (c,)."""
        return np.array([record.rows for record in self._contents.records])

    def embed(self, rows: Any) -> np.ndarray:
        """Compute the (n, D) features φ of a DataFrame, a table or an array, in this process.

        An array has the model's columns in their order. A row that an estimate would drop for a missing value is NaN.
        """
        encoding = self._contents.encoding
        names = self.columns
        table = (
            as_table("rows", rows, names)
            if TableReader().accepts(rows)
            else matrix_table(as_matrix(rows), encoding.columns)
        )
        data = table_dataset("rows", table).taken_with(self._contents.na_values, EVERY_ROW, ())
        check_columns(data.schemas, encoding.columns, self._contents.label)
        backend = CpuBackend(self._contents.feature_map.for_open_set())
        encoder = Encoder(encoding)
        parts = []
        for batch in (batch for piece in data.pieces for batch in piece.read(Wanted(encoding.columns))):
            inputs = np.zeros((encoding.layout.n_inputs, batch.rows + PADDING), np.float32)
            is_missing = encoder.encode(batch.values, np.ones(batch.rows, bool), inputs, batch.origin).rows
            inputs = np.nan_to_num(inputs[:, : batch.rows])
            parts.append(np.vstack([features.T.copy() for _, features in backend.features(inputs)]))
            parts[-1][is_missing] = np.nan
        return np.vstack(parts)

    @property
    def _source(self) -> PreparedSource:
        return PreparedSource.prepare(
            self._contents.summaries, self._contents.feature_map, self._contents.class_std, False
        )

    def save(self, path: PathLike) -> None:
        """Write the model to one file, whole or not at all."""
        files.write_file(self._contents, path)

    def __getstate__(self) -> bytes:
        return files.to_bytes(self._contents)

    def __setstate__(self, state: bytes) -> None:
        self._contents = files.model_from_bytes(state)

    def _describe(self) -> dict[str, Any]:
        return describe_model(self._contents)

    def __repr__(self) -> str:
        rows = sum(record.rows for record in self._contents.records)
        return f"<Model of {rows:,} rows; classes {listing(self.classes, 6)}; columns {listing(self.columns, 6)}>"

    def _repr_html_(self) -> str:
        from osls_dask.report.html import contents_html

        return contents_html(self._describe())


def contents_of(model: object) -> ModelContents:
    """Return the contents of a `Model`, or read those of the file at a path."""
    if isinstance(model, Model):
        return model._contents
    if is_path(model):
        return files.read_model(model)
    raise InputError(f"Expected a model or the path of a model file, not a {type(model).__name__}.")
