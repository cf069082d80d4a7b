"""The functions of the Python interface."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from scipy.optimize import OptimizeResult

from osls_dask.commands import compare as compare_command
from osls_dask.commands import mmd as mmd_command
from osls_dask.commands import solve as solve_command
from osls_dask.commands import summarize as summarize_command
from osls_dask.commands.audit import command as audit_command
from osls_dask.commands.audit import sample as sample_command
from osls_dask.commands.classify import command as classify_command
from osls_dask.commands.estimate import command as estimate_command
from osls_dask.commands.explain import command as explain_command
from osls_dask.commands.fit import command as fit_command
from osls_dask.commands.fit.source import label_name
from osls_dask.commands.merge import command as merge_command
from osls_dask.commands.validate import command as validate_command
from osls_dask.execution.runner import Runner
from osls_dask.lake.readers.tables import with_tuples_as_names
from osls_dask.lake.storage.location import PathLike
from osls_dask.model import Model
from osls_dask.options import (
    ClassifyOptions,
    EstimateOptions,
    ExplainOptions,
    FitOptions,
    KernelOptions,
    SampleOptions,
    TargetOptions,
    ValidateOptions,
)
from osls_dask.report.comparison import Comparison
from osls_dask.report.explanation import Explanation, as_frame
from osls_dask.report.notebook import NotebookProgress, in_notebook
from osls_dask.report.result import Result
from osls_dask.report.validation import Validation
from osls_dask.summary import Summary

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

ColumnName = str | int | tuple[str | int, ...]


def fit(source: Any, label: ColumnName, *, client: "Client | None" = None, **options: Any) -> Model:
    """Summarize each class of a labelled source.

    Parameters
    ----------
    source
        A file, folder, glob or URL of Parquet, CSV, FCS or .h5ad files, or a list of them; a Delta or Iceberg table's
        path; a pandas, Dask or Polars DataFrame; an AnnData; or an Arrow table. A Polars LazyFrame, a DuckDB relation
        or any other Arrow stream is run once, and the columns that are needed must fit in half of the free memory.
    label
        The column or hive partition key that holds each row's class. Here and in every option, a name may be in any
        letter case, and is an integer or a tuple where a DataFrame's is.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `columns`, `exclude`, `categorical`, `missing`, `na_values`, `kernel`, `n_features`, `bandwidth`, `degree`,
        `coef0`, `classifier`, `score_columns`, `batch`, `like`, `seed`, `where`, `weight`, `decimal`,
        `covariance_rows`, `max_missing`, `device`, `checkpoint` and `chunk_rows`, as for `osls fit`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    fit_options = FitOptions.parse(with_tuples_as_names(options, source))
    model = fit_command.fit(_runner(client), source, label_name(label), fit_options)
    warn_of(model)
    return model


def estimate(model: Model | PathLike, target: Any, *, client: "Client | None" = None, **options: Any) -> Result:
    """Estimate the share of each class in an unlabelled target, and the share that is unknown.

    Parameters
    ----------
    model
        What `fit` or `load` returned, or the path of a model file.
    target
        Data in any form that `fit` takes, with the model's columns; or a summary, a summary's file, or a list of them.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `by`, `weighting`, `published`, `ridge`, `closed_set`, `align`, `confidence`, `where`, `weight`, `decimal`,
        `covariance_rows`, `max_missing`, `na_values`, `device`, `checkpoint` and `chunk_rows`, as for `osls estimate`.
        `by` also takes hour(COL), day(COL), week(COL), month(COL) and file(). `roll_up` is {parent: [labels]}, or the
        path of that as JSON or as CSV with the columns label and parent. With `tolerance`, only a sample of the rows
        is used, if the rest would move no share by more than that.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    return estimate_command.estimate(_runner(client), model, target, EstimateOptions.parse(options))


def classify(
    model: Model | PathLike, target: Any, path: PathLike, *, client: "Client | None" = None, **options: Any
) -> Result:
    """Write each row's class and its chance of being unknown, and return the estimate that those agree with.

    Parameters
    ----------
    model, target, client
        As for `estimate`, but the target is rows.
    path
        A folder or URL for Parquet with `file`, `row`, `label` (null where unknown is likeliest), `probability` and
        `unknown`. It must be new, empty or an earlier output of the same target, which is resumed or else replaced.
    **options
        Those of `estimate`; `keep`, the columns to carry along; `probabilities`, which adds every class's; and
        `overwrite`, which also replaces the output of another target.

    Raises
    ------
    InputError
        If the data, the folder or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    return classify_command.classify(_runner(client), model, target, path, ClassifyOptions.parse(options))


def summarize(model: Model | PathLike, target: Any, *, client: "Client | None" = None, **options: Any) -> Summary:
    """Read a target once, and keep all that any estimate needs of it.

    Parameters
    ----------
    model, target, client
        As for `estimate`, but the target is rows.
    **options
        `by`, `where`, `weight`, `decimal`, `covariance_rows`, `max_missing`, `na_values`, `device`, `checkpoint` and
        `chunk_rows`, as for `osls summarize`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    summary = summarize_command.summarize(_runner(client), model, target, TargetOptions.parse(options))
    warn_of(summary)
    return summary


def merge(parts: Iterable[Summary | Model | PathLike]) -> Any:
    """Add up summaries into one `Summary`, or models into one `Model`. No rows are read.

    Parameters
    ----------
    parts
        A list of summaries or of models: objects, or the paths, folders and globs of their files.

    Raises
    ------
    InputError
        If their feature maps differ, or if two hold the same data.
    """
    merged = merge_command.merge(parts)
    warn_of(merged)
    return merged


def validate(source: Any, label: ColumnName, *, client: "Client | None" = None, **options: Any) -> Validation:
    """Test the estimates on a bounded sample of a labelled source: at shifted shares, and with classes left out.

    Parameters
    ----------
    source, label, client
        As for `fit`.
    **options
        Those of `fit` and `estimate`, but for `checkpoint`, `roll_up` and `tolerance`. `by` names the batches, each of
        which is left out in turn. Either of `by` and `batch` stands for the other, unless both are given. With
        `in_order`, the batches are periods, and each is estimated from a fit on earlier ones alone.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, source)
    fit_options = FitOptions.parse(options, ValidateOptions)
    estimate_options = ValidateOptions.pick(options)
    return validate_command.validate(_runner(client), source, label_name(label), fit_options, estimate_options)


def explain(model: Model | PathLike, target: Any, *, client: "Client | None" = None, **options: Any) -> Explanation:
    """Split the target's unknown share into clusters, each with example rows and the columns that set it apart.

    Parameters
    ----------
    model, target, client
        As for `estimate`, but the target is rows.
    **options
        `keep`, `top`, `by`, `align`, `where`, `weight`, `decimal`, `covariance_rows`, `max_missing`, `na_values`,
        `device`, `checkpoint` and `chunk_rows`, as for `osls explain`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    return explain_command.explain(_runner(client), model, target, ExplainOptions.parse(options))


def sample(model: Model | PathLike, target: Any, *, client: "Client | None" = None, **options: Any) -> "pd.DataFrame":
    """Draw the target's rows that are most worth labelling. Fill in `label`, and pass the table to `audit`.

    Parameters
    ----------
    model, target, client
        As for `estimate`, but the target is rows.
    **options
        `rows` (200, for each group), `seed`, `keep`, `by`, `align`, `where`, `weight`, `decimal`, `covariance_rows`,
        `max_missing`, `na_values`, `device`, `checkpoint` and `chunk_rows`, as for `osls sample`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    return as_frame(sample_command.sample(_runner(client), model, target, SampleOptions.parse(options))).assign(
        label=None
    )


def audit(
    model: Model | PathLike, target: Any, labelled: Any, *, client: "Client | None" = None, **options: Any
) -> Result:
    """Correct the shares by a labelled sample of the target. The intervals then hold whatever has drifted.

    Parameters
    ----------
    model, target, client
        As for `estimate`, but the target is rows.
    labelled
        The table that `sample` gave, or its path, with `label` filled in; a simple random sample of the target, with
        its features and `label`; or a list of several samples.
    **options
        Those of `estimate`. `where`, `weight` and `na_values` must be those that `sample` had.

    Raises
    ------
    InputError
        If the sample is of another target or was edited, or if the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, target)
    return audit_command.audit(_runner(client), model, target, labelled, EstimateOptions.parse(options))


def compare(result: Result | Mapping[str, Any] | PathLike, between: ColumnName, baseline: object) -> Comparison:
    """Test which shares differ between conditions, with the result's groups as the replicates. No rows are read.

    Parameters
    ----------
    result
        What `estimate` returned with `by` set to the condition and the replicate; its `to_dict()`; or its JSON's path.
    between
        The name in `by` that holds the condition. Groups that agree in all the others may be pairs.
    baseline
        The condition that each of the others is compared with.

    Raises
    ------
    InputError
        If the result has no such groups, or fewer than two on a side.
    """
    return compare_command.compare(result, between, baseline)


def mmd(a: Any, b: Any, *, client: "Client | None" = None, **options: Any) -> float:
    """The maximum mean discrepancy ‖Φ(a) − Φ(b)‖: the distance between two data sets' mean features.

    Its square approximates the kernel's exact form over all pairs of rows. Columns are first encoded as a fit
    would, by the median and deviation of both data sets together, with equal weight on each.

    Parameters
    ----------
    a, b
        Data in any form that `fit` takes, or two NumPy or Dask arrays. By default, the numeric columns that both have.
    client
        Where to run. By default the current Dask client, or else threads in this process.
    **options
        `columns`, `exclude`, `kernel`, `n_features` (here 4096), `bandwidth` (here the median distance between rows),
        `degree`, `coef0`, `categorical`, `missing`, `na_values`, `where`, `weight`, `decimal`, `seed`, `max_missing`,
        `device`, `checkpoint` and `chunk_rows`, as for `fit`. `where` and `weight` apply to both data sets.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    options = with_tuples_as_names(options, a)
    return mmd_command.mmd(_runner(client), a, b, KernelOptions.parse({"n_features": 4096, **options}))


def solve(
    means: Any,
    covariances: Any,
    target_mean: Any,
    weighting: str = "optimal",
    ridge: float | None = None,
    closed_set: bool = False,
) -> OptimizeResult:
    """Run the published estimator on plain arrays, such as a `Model`'s `means` and `covariances`.

    Parameters
    ----------
    means, covariances, target_mean
        The classes' (c, D) means and (c, D, D) covariances of some features, and the target's (D,) mean of them.
    weighting
        "optimal", "whitened" or "identity".
    ridge
        The λ of Σ_α + λ I. By default, the classes' mean variance of a feature.
    closed_set
        Whether the shares must sum to 1.

    Returns
    -------
    `shares` (c,), `unknown`, `M`, `criterion`, `delta_min` and `ridge`, as attributes and as keys.

    Raises
    ------
    InputError
        If the arrays or an option cannot be used.
    """
    return solve_command.solve(means, covariances, target_mean, weighting, ridge, closed_set)


def load(path: PathLike) -> Any:
    """Open a file as the `Model` or the `Summary` that it holds. A damaged or newer file raises `InputError`."""
    return merge_command.load(path)


def _runner(client: "Client | None") -> Runner:
    return Runner.on(client, NotebookProgress() if in_notebook() else None)


def warn_of(made: Model | Summary) -> None:
    """Give its warnings through Python's, as from the line that called the caller."""
    for warning in made._contents.warnings:
        warnings.warn(f"{warning.code}: {warning.message}", stacklevel=3)
