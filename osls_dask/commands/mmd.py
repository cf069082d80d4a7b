"""`mmd`: draw a pilot of each of two data sets, fit one kernel to both, and compare their mean features."""

from contextlib import suppress

import numpy as np

from osls_dask.commands.fit.columns import Choice, choose_layout, default_features, named_features
from osls_dask.commands.fit.design import explaining_no_features
from osls_dask.errors import InputError, RowsLost
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.names import stored_names
from osls_dask.lake.encoding.schemas import check_columns
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.arrays import as_matrix, matrix_table
from osls_dask.lake.readers.reader import Request
from osls_dask.maths.features.design import plain_kernel
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.options import KernelOptions
from osls_dask.passes.pilot import draw_pilot
from osls_dask.passes.row_counts import count_groups
from osls_dask.passes.summarize.sweeps import SummaryRequest, summarize_keys
from osls_dask.store.models import fingerprint_of

NO_LABEL = ""


def mmd(runner: Runner, a: object, b: object, options: KernelOptions) -> float:
    """Measure ‖Φ(a) − Φ(b)‖, the distance between two data sets' mean features."""
    if options.kernel == "none":
        raise InputError("mmd needs a kernel. Name one, or leave kernel out.")
    first = _open(runner, a, "first data set", options)
    second = _open(runner, b, "second data set", options)
    choice = named_features(options) if options.columns else _shared_features(runner, first, second, options)
    layout, _ = choose_layout(runner, first, NO_LABEL, choice, options)
    check_columns(second.schemas, layout.columns, NO_LABEL)
    if options.missing == "auto":
        with suppress(RowsLost):
            return _distance(runner, first, second, layout, options)
        layout = layout.keeping_missing()
    return _distance(runner, first, second, layout, options)


def _distance(runner: Runner, first: Dataset, second: Dataset, layout: Layout, options: KernelOptions) -> float:
    rows = np.vstack([_pilot_rows(runner, data, layout, options) for data in (first, second)])
    rows = rows[np.lexsort(rows.T)]  # so that it makes no difference which data set comes first
    encoding = Encoding.fit(layout, rows, classes=np.zeros(len(rows), int))
    rng = np.random.default_rng(options.seed)
    with explaining_no_features(options.kernel):
        block = plain_kernel(encoding.standardise(rows), options, rng, may_hold_rows=True)
    feature_map = FeatureMap(encoding.layout.n_inputs, (block,))

    means = [_mean_features(runner, data, encoding, feature_map, options) for data in (first, second)]
    return float(np.linalg.norm(means[0] - means[1]))


def _open(runner: Runner, data: object, role: str, options: KernelOptions) -> Dataset:
    if isinstance(data, np.ndarray):
        data = matrix_table(as_matrix(data))
    features = named_features(options).features if options.columns else None
    na_values = NaValues.join(options.na_values)
    return open_dataset(
        data, Request.from_options(role, runner.each, features, (), na_values, options, options.named_categories)
    )


def _shared_features(runner: Runner, first: Dataset, second: Dataset, options: KernelOptions) -> Choice:
    ours, theirs = (default_features(runner, data, data.all_partition_keys, options) for data in (first, second))
    matches = stored_names(ours.features, theirs.features)
    shared = [name for name, match in zip(ours.features, matches, strict=True) if match in theirs.features]
    if not shared:
        raise InputError("The two data sets have no numeric column in common. Give their columns the same names.")
    return Choice(sorted(shared), [name for name in ours.categories if name in shared], vectors=ours.vectors)


def _pilot_rows(runner: Runner, data: Dataset, layout: Layout, options: KernelOptions) -> np.ndarray:
    executor = Executor.start(runner, options)
    return draw_pilot(executor, count_groups(executor, data, ()), layout.columns, options).values


def _mean_features(
    runner: Runner, data: Dataset, encoding: Encoding, feature_map: FeatureMap, options: KernelOptions
) -> np.ndarray:
    settings = [fingerprint_of(encoding, feature_map), *(options.na_values or ())]
    executor = Executor.resume(runner, options, data, Wanted(encoding.columns), settings)
    row_counts = count_groups(executor, data, ())
    request = SummaryRequest(executor, row_counts, encoding, feature_map, options.seed, options, means_only=True)
    (record,), _, _ = summarize_keys(request)
    assert record.summary  # data with no complete row has been refused
    return record.summary.mean
