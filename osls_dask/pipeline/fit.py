"""The job that makes a model: census, pilot, feature map, then a summary of each class."""

from collections.abc import Sequence

from osls_dask.backends.devices import choose_gpu
from osls_dask.errors import InputError, listing
from osls_dask.lake.columns import Column
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.design import design_feature_map, sets_rows_aside
from osls_dask.options import FitOptions
from osls_dask.pipeline.census import count_labels
from osls_dask.pipeline.checkpoint import Checkpoint
from osls_dask.pipeline.notices import numbers_as_text, suspect_columns, uneven_missing
from osls_dask.pipeline.opening import choose_columns, open_dataset
from osls_dask.pipeline.pilot import draw_pilot, usable
from osls_dask.pipeline.plan import check_memory
from osls_dask.pipeline.runner import Runner
from osls_dask.pipeline.summarise import summarise
from osls_dask.pipeline.suspects import find_suspects
from osls_dask.store import ModelContents


def open_source(runner: Runner, data: object, label: str, options: FitOptions) -> tuple[Dataset, tuple[Column, ...]]:
    if not isinstance(label, str):
        raise InputError(f"label must be the name of a column or partition key, not a {type(label).__name__}.")
    scores = options.score_columns or ()
    names = () if options.scores_alone else options.columns
    source = open_dataset(runner, data, "source", None if names is None else [*names, *scores], label)
    source.check_label(label)
    return source, choose_columns(runner, source, label, names, scores)


def fit_model(
    runner: Runner, source: Dataset, columns: tuple[Column, ...], label: str, options: FitOptions
) -> ModelContents:
    # A run that max_missing stopped can be resumed with a higher one.
    checkpoint = Checkpoint.open(runner, source, columns, label, options.settings() | {"max_missing": None}, options)
    if options.device == "gpu":  # each worker decides for itself, but one is asked before the long passes
        runner.each("check-gpu", _check_device, [[options.device]])
    census = count_labels(runner, source, label, checkpoint)
    labels = [key for key in census.keys if key is not None]
    features = columns[: len(columns) - len(options.score_columns or ())]
    n_inputs, n_scores = (sum(column.width for column in part) for part in (features, columns[len(features) :]))
    if len(labels) > options.n_features and options.kernel not in ("linear", "none"):
        raise InputError(
            f"The source has {len(labels):,} classes, more than {options.n_features} features can tell apart. "
            f"Raise n_features to {2 * len(labels):,} or more, or merge classes."
        )
    check_memory(runner.capacity, len(labels), {"linear": n_inputs, "none": 1}.get(options.kernel, options.n_features))
    pilot, aside = draw_pilot(runner, source, census, columns, options.seed, sets_rows_aside(n_inputs, options))
    pilot = usable(pilot, "source", columns, options)
    feature_map = design_feature_map(pilot.rows, pilot.classes, options, pilot.set_aside, n_scores)
    check_memory(runner.capacity, len(labels), feature_map.width)
    found = summarise(runner, source, census, columns, feature_map, options.seed, options, checkpoint, aside)
    summaries = [summary for summary in found.by_key if summary is not None and summary.sampled]
    if len(summaries) < len(labels):
        lost = [name for name, summary in zip(labels, found.by_key, strict=True) if summary not in summaries]
        raise InputError(
            f"Class {listing(lost)} is lost to null, NaN or infinite values in its rows, whatever max_missing is. "
            "Fill in the values, fit without those columns, or take the class out of the source."
        )
    tally = found.tally
    warnings = [*uneven_missing(labels, tally.counts + tally.set_aside, tally.dropped), *found.warnings]
    if options.columns is None:
        warnings[:0] = suspect_columns(find_suspects(features, pilot.rows, source.rows))
        warnings.extend(numbers_as_text(source.disguised - {label}))
    return ModelContents(
        label=label,
        columns=columns,
        feature_map=feature_map,
        labels=labels,
        summaries=summaries,
        rows_dropped=tally.dropped.tolist(),
        rows_set_aside=tally.set_aside.tolist(),
        rows_missing=tally.missing.tolist(),
        rows_unlabelled=source.rows - int(census.counts.sum()),
        rows_on_gpu=int(tally.on_gpu.sum()),
        warnings=warnings,
        settings=options.settings(),
        inputs=source.identity(columns, label),
    )


def _check_device(part: Sequence[str]) -> None:
    choose_gpu(part[0])
