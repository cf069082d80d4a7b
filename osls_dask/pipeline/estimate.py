"""The job that makes a result: a summary of the target on the workers, then the solve on the driver."""

from collections.abc import Sequence

from osls_dask.errors import InputError
from osls_dask.lake.columns import Column, check_columns
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.estimate import estimate_shares
from osls_dask.maths.feature_map import FeatureMap
from osls_dask.options import EstimateOptions, PassOptions
from osls_dask.pipeline.census import Census
from osls_dask.pipeline.checkpoint import Checkpoint
from osls_dask.pipeline.notices import lasting
from osls_dask.pipeline.opening import open_dataset
from osls_dask.pipeline.plan import check_memory
from osls_dask.pipeline.runner import Runner
from osls_dask.pipeline.summarise import Summaries, summarise
from osls_dask.report.result import GroupEstimate, Result
from osls_dask.store import ModelContents
from osls_dask.version import __version__


def open_target(runner: Runner, data: object, columns: Sequence[Column], label: str) -> Dataset:
    target = open_dataset(runner, data, "target", [column.name for column in columns])
    check_columns(target.schemas, columns, label)
    return target


def summarise_target(
    runner: Runner, model: ModelContents, feature_map: FeatureMap, target: Dataset, options: PassOptions
) -> Summaries:
    """`feature_map` is the model's, or its leading blocks."""
    reading = {"map": feature_map.fingerprint, "seed": model.seed, "covariance_rows": options.covariance_rows}
    checkpoint = Checkpoint.open(runner, target, model.columns, None, reading, options)
    check_memory(runner.capacity, 1, feature_map.width)
    return summarise(runner, target, Census.whole(target), model.columns, feature_map, model.seed, options, checkpoint)


def estimate_target(runner: Runner, model: ModelContents, target: Dataset, options: EstimateOptions) -> Result:
    columns, feature_map = model.columns, model.feature_map if options.closed_set else model.feature_map.for_open_set()
    found = summarise_target(runner, model, feature_map, target, options)
    summary = found.by_key[0]
    if summary is None or not summary.sampled:
        raise InputError(
            "Nearly every row of the target holds a null, NaN or infinite value, and none that is whole was sampled. "
            "Fill in the values, or set covariance_rows to 'all'."
        )
    estimate = estimate_shares(model.labels, model.summaries, summary, feature_map.blocks, options)
    settings = {
        **options.settings(),
        "model": {**model.settings, "label": model.label, "fingerprint": model.feature_map.fingerprint},
        "version": __version__,
    }
    tally = found.tally
    diagnostics = {
        "missing_by_column": {c.name: rows for c, rows in zip(columns, tally.missing.tolist(), strict=True) if rows},
        "rows_by_device": {"cpu": summary.count - int(tally.on_gpu[0]), "gpu": int(tally.on_gpu[0])},
        "rows_resumed": int(tally.resumed[0]),
    }
    warnings = [*lasting(model.warnings), *found.warnings]
    group = GroupEstimate({}, summary.count, int(tally.dropped[0]), estimate, diagnostics, warnings)
    return Result(model.labels, [group], settings)
