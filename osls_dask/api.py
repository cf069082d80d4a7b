"""The functions of the Python interface."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from osls_dask.errors import InputError
from osls_dask.lake.arrays import as_matrix, named
from osls_dask.lake.location import PathLike
from osls_dask.model import Model
from osls_dask.options import EstimateOptions, FitOptions, KernelOptions
from osls_dask.pipeline.estimate import estimate_target, open_target
from osls_dask.pipeline.fit import fit_model, open_source
from osls_dask.pipeline.mmd import measure_mmd
from osls_dask.pipeline.runner import Runner
from osls_dask.report.result import Result
from osls_dask.store import read_model

if TYPE_CHECKING:
    from distributed import Client


def fit(source: Any, label: str, *, client: "Client | None" = None, **options: Any) -> Model:
    """Summarise each class of a labelled source.

    Parameters
    ----------
    source
        A Parquet file, folder, glob or URL, a list of them, a pandas, Dask or Polars DataFrame, or an Arrow table.
    label
        The column or hive partition key that holds each row's class.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `columns`, `kernel`, `n_features`, `bandwidth`, `degree`, `coef0`, `classifier`, `score_columns`, `seed`,
        `covariance_rows`, `max_missing`, `device`, `checkpoint` and `chunk_rows`, as for `osls fit`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    chosen, runner = FitOptions.parse(options), Runner.on(client)
    contents = fit_model(runner, *open_source(runner, source, label, chosen), label, chosen)
    for warning in contents.warnings:
        warnings.warn(f"{warning.code}: {warning.message}", stacklevel=2)
    return Model(contents)


def estimate(model: Model | PathLike, target: Any, *, client: "Client | None" = None, **options: Any) -> Result:
    """Estimate the share of each class in an unlabelled target, and the share that is unknown.

    Parameters
    ----------
    model
        What `fit` or `load` returned, or the path of a model file.
    target
        Data in any form that `fit` takes, with the model's columns.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `weighting`, `closed_set`, `confidence`, `covariance_rows`, `max_missing`, `device`, `checkpoint` and
        `chunk_rows`, as for `osls estimate`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    chosen, runner = EstimateOptions.parse(options), Runner.on(client)
    contents = (model if isinstance(model, Model) else load(model))._contents
    return estimate_target(runner, contents, open_target(runner, target, contents.columns, contents.label), chosen)


def mmd(a: Any, b: Any, *, client: "Client | None" = None, **options: Any) -> float:
    """The maximum mean discrepancy ‖Φ(a) − Φ(b)‖: the distance between two data sets' mean features.

    Its square approximates the kernel's exact form over all pairs of rows. Columns are first standardised by the
    median and deviation of both data sets together, with equal weight on each.

    Parameters
    ----------
    a, b
        Data in any form that `fit` takes, or two NumPy arrays. By default, the numeric columns that both have.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `columns`, `kernel`, `n_features` (here 4096), `bandwidth` (here the median distance between rows), `degree`,
        `coef0`, `seed`, `max_missing`, `device`, `checkpoint` and `chunk_rows`, as for `fit`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    a, b = (named(as_matrix(data)) if isinstance(data, np.ndarray) else data for data in (a, b))
    return measure_mmd(Runner.on(client), a, b, KernelOptions.parse({"n_features": 4096, **options}))


def load(path: PathLike) -> Model:
    """Open a file that `Model.save` or `osls fit` wrote. A damaged or newer file raises `InputError`."""
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InputError(f"Expected a model or the path of a model file, not a {type(path).__name__}.")
    return Model(read_model(path))
