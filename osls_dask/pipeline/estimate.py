"""The job that makes a result: a summary of the target on the workers, then the solve on the driver."""

from collections.abc import Sequence

from osls_dask.errors import InputError
from osls_dask.lake.columns import Column, check_columns
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.estimate import estimate_shares
from osls_dask.options import EstimateOptions
from osls_dask.pipeline.census import Census
from osls_dask.pipeline.opening import open_dataset
from osls_dask.pipeline.plan import check_memory
from osls_dask.pipeline.runner import Runner
from osls_dask.pipeline.summarise import summarise
from osls_dask.report.result import GroupEstimate, Result
from osls_dask.store import ModelContents
from osls_dask.version import __version__


def open_target(runner: Runner, data: object, columns: Sequence[Column]) -> Dataset:
    names = [column.name for column in columns]
    target = open_dataset(runner, data, "target", names)
    check_columns(target.schemas, names)
    return target


def estimate_target(runner: Runner, model: ModelContents, target: Dataset, options: EstimateOptions) -> Result:
    check_memory(runner.capacity, 1, model.feature_map.width)
    found = summarise(runner, target, Census.whole(target), model.columns, model.feature_map, model.seed, options)
    summary = found.by_key[0]
    if summary is None or not summary.sampled:
        raise InputError(
            "Nearly every row of the target holds a null, NaN or infinite value, and none that is whole was sampled. "
            "Fill in the values, or set covariance_rows to 'all'."
        )
    estimate = estimate_shares(model.labels, model.summaries, summary, options)
    settings = {
        **options.settings(),
        "model": {**model.settings, "label": model.label, "fingerprint": model.feature_map.fingerprint},
        "version": __version__,
    }
    group = GroupEstimate({}, summary.count, found.on_gpu[0], found.dropped[0], estimate, found.warnings)
    return Result(model.labels, [group], settings)
