"""The scikit-learn and QuaPy face, for arrays and DataFrames."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from osls_dask import api
from osls_dask.errors import InputError
from osls_dask.lake.columns import Column
from osls_dask.lake.memory import as_table
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.report.result import Result

ARRAY_COLUMN = "X"  # the list column that holds an array's rows


class Quantifier(BaseEstimator):
    """Estimates the share of each known class in unlabelled rows; what the shares leave of 1 is unknown.

    The arguments are the options of `fit` and `estimate`. It runs on the current Dask client, or else in threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    model_ : Model
        The fitted model, which can be saved.
    n_features_in_ : int
        The number of columns of X.
    """

    def __init__(
        self,
        *,
        columns: str | Sequence[str] | None = FitOptions.columns,
        kernel: str = FitOptions.kernel,
        n_features: int = FitOptions.n_features,
        bandwidth: float | None = FitOptions.bandwidth,
        seed: int = FitOptions.seed,
        covariance_rows: int | Literal["all"] = FitOptions.covariance_rows,
        max_missing: float = FitOptions.max_missing,
        device: str = FitOptions.device,
        checkpoint: str | None = FitOptions.checkpoint,
        chunk_rows: int | None = FitOptions.chunk_rows,
        weighting: str = EstimateOptions.weighting,
        closed_set: bool = EstimateOptions.closed_set,
        confidence: float = EstimateOptions.confidence,
    ) -> None:
        self.columns = columns
        self.kernel = kernel
        self.n_features = n_features
        self.bandwidth = bandwidth
        self.seed = seed
        self.covariance_rows = covariance_rows
        self.max_missing = max_missing
        self.device = device
        self.checkpoint = checkpoint
        self.chunk_rows = chunk_rows
        self.weighting = weighting
        self.closed_set = closed_set
        self.confidence = confidence

    def fit(self, X: Any, y: Any) -> Self:
        """Summarise each class. X is (n_rows, n_columns); y is (n_rows,), of text, whole numbers or booleans."""
        options = FitOptions.pick(self.get_params())
        EstimateOptions.pick(self.get_params())  # a misspelt weighting should not wait for the fit to end
        if isinstance(X, pd.DataFrame | pa.Table):
            table = as_table("source", X, options.columns)
        elif options.columns is not None:
            raise InputError("columns selects by name, and X has no names. Pass a DataFrame, or slice the array.")
        else:
            X = _matrix(X)
            table = _named(X, [Column(ARRAY_COLUMN, X.shape[1])])
        label = "y"
        while label in table.column_names:
            label += "_"
        self.model_ = api.fit(table.append_column(label, _labels(y, len(table))), label, **vars(options))
        self.classes_ = np.array(self.model_.classes)
        self.n_features_in_ = X.shape[1]
        self._by_name = not isinstance(X, np.ndarray)
        return self

    def estimate(self, X: Any) -> Result:
        """The full result for the rows of X: shares, intervals, diagnostics and warnings."""
        check_is_fitted(self)
        if not (self._by_name and isinstance(X, pd.DataFrame | pa.Table)):
            X = _named(_matrix(X), self.model_._contents.columns)
        return api.estimate(self.model_, X, **vars(EstimateOptions.pick(self.get_params())))

    def predict(self, X: Any) -> np.ndarray:
        """The (n_classes,) shares, in the order of `classes_`."""
        return np.array([part["share"] for part in self.estimate(X).to_dict()["estimates"][0]["classes"]])


def _matrix(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        raise InputError("X is a sparse matrix. Pass a dense one, from X.toarray() or after reducing its columns.")
    try:
        matrix = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        if matrix.dtype.kind not in "biufO":
            raise ValueError(f"its type is {matrix.dtype}")
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"X is not an array of real numbers ({error}). Convert or drop its other columns.") from None
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"X has the shape {matrix.shape}. Give it the shape (rows, columns), with a column or more.")
    return matrix


def _named(matrix: np.ndarray, columns: Sequence[Column]) -> pa.Table:
    """An array's columns, in order, under the model's names. A C-ordered array for one list column is not copied."""
    edges = np.cumsum([column.width for column in columns])
    if matrix.shape[1] != edges[-1]:
        raise InputError(f"X has {matrix.shape[1]} columns, but the fit used {edges[-1]}. Pass the same columns.")
    parts = (pa.array(part.ravel()) for part in np.split(matrix, edges[:-1], axis=1))
    return pa.table(
        {
            column.name: pa.FixedSizeListArray.from_arrays(part, column.length) if column.length else part
            for column, part in zip(columns, parts, strict=True)
        }
    )


def _labels(y: Any, rows: int) -> pa.Array:
    if np.ndim(y) != 1 or len(y) != rows:
        raise InputError(f"y has the shape {np.shape(y)}, but X has {rows:,} rows. Give one label for each row.")
    try:
        return pa.array(y, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"The labels in y are not of one type ({error}). Use text, integers or booleans.") from None
