"""Open a target, which is rows or their summaries, and say how its rows are to be summarized."""

from collections.abc import Iterable, Sequence

from osls_dask.commands.fit.columns import check_no_feature
from osls_dask.commands.merge.command import Named, merge_contents, named_contents, read_each
from osls_dask.errors import InputError
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.categories import category_names
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.na_values import NO_NA_VALUES, NaValues
from osls_dask.lake.encoding.schemas import check_columns
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.partitions import paths_of
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.storage.listing import Paths
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.model import Model
from osls_dask.options import PassOptions, TargetOptions
from osls_dask.passes.row_counts import count_groups
from osls_dask.passes.summarize.memory import check_memory
from osls_dask.passes.summarize.sweeps import SummaryRequest
from osls_dask.store.archive import is_archive
from osls_dask.store.models import ModelContents, fingerprint_of
from osls_dask.store.summaries import SummaryContents
from osls_dask.summary import Summary

Target = Dataset | SummaryContents


def open_target(
    runner: Runner,
    data: object,
    columns: Sequence[Column],
    label: str,
    options: PassOptions,
    by: Sequence[str] = (),
    keep: Sequence[str] = (),
    na_values: NaValues = NO_NA_VALUES,
) -> Target:
    """Open rows, which must have `columns` and the names in `by` and `keep`; or merge summaries into one."""
    items = data if isinstance(data, list | tuple) else [data]
    if any(isinstance(item, Summary | Model) for item in items):
        return _merged_summary(named_contents(items))
    names = [column.name for column in columns]
    request = Request.from_options(
        "target", runner.each, names, [*by, *keep], na_values, options, category_names(columns)
    )
    paths = paths_of(data, request)
    if paths and paths.first_file and is_archive(paths.first_file.location):
        return _merged_summary(read_each(Paths(paths.given, "target")))
    target = open_dataset(paths or data, request)
    check_columns(target.schemas, columns, label)
    check_no_feature(target, "weight", options.weight, names)
    target.check_groups(by)
    target.check_kept(keep)
    return target


def open_rows(
    runner: Runner,
    data: object,
    model: ModelContents,
    options: PassOptions,
    by: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Dataset:
    """Open a target for a command that needs rows, and refuse a summary."""
    target = open_target(runner, data, model.columns, model.label, options, by, keep, na_values_for(model, options))
    if isinstance(target, SummaryContents):
        raise InputError(
            "The target is a summary, but this command needs its rows. Give the files or the table that it was made "
            "from."
        )
    return target


def na_values_for(model: ModelContents, options: PassOptions) -> NaValues:
    """A target's na_values: the model's, and any more that the target's options name."""
    return NaValues.join(model.na_values.texts, options.na_values)


def request_summaries(
    runner: Runner, model: ModelContents, feature_map: FeatureMap, target: Dataset, options: TargetOptions
) -> SummaryRequest:
    """Start the cluster, open any checkpoint and count the groups, ready to summarize them with this feature map."""
    by = options.by or ()
    settings = [model.seed, options.covariance_rows, fingerprint_of(model.encoding, feature_map)]
    settings += na_values_for(model, options).texts
    executor = Executor.resume(runner, options, target, Wanted(model.columns, by), settings)
    check_memory(runner.capacity, 1, feature_map.width)  # groups are taken a few at a time, so one must fit
    row_counts = count_groups(executor, target, by)
    return SummaryRequest(executor, row_counts, model.encoding, feature_map, model.seed, options)


def _merged_summary(parts: Iterable[Named]) -> SummaryContents:
    merged = merge_contents(parts)
    if isinstance(merged, ModelContents):
        raise InputError("The target is a model. Give rows, or a summary that `osls summarize` wrote.")
    return merged
