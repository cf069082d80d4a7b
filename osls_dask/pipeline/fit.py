"""The job that makes a model: census, pilot, feature map, then a summary of each class."""

from collections.abc import Sequence

import numpy as np

from osls_dask.backends.devices import choose_gpu
from osls_dask.errors import InputError, listing
from osls_dask.lake.columns import Column
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.design import design_feature_map, learns_directions
from osls_dask.options import FitOptions
from osls_dask.pipeline.census import count_labels
from osls_dask.pipeline.checkpoint import Checkpoint
from osls_dask.pipeline.notices import numbers_as_text, suspect_columns, uneven_missing
from osls_dask.pipeline.opening import choose_columns, open_dataset
from osls_dask.pipeline.pilot import Pilot, draw_pilot
from osls_dask.pipeline.plan import check_memory
from osls_dask.pipeline.runner import Runner
from osls_dask.pipeline.summarise import check_missing, summarise
from osls_dask.pipeline.suspects import find_suspects
from osls_dask.store import ModelContents


def open_source(runner: Runner, data: object, label: str, options: FitOptions) -> tuple[Dataset, tuple[Column, ...]]:
    if not isinstance(label, str):
        raise InputError(f"label must be the name of a column or partition key, not a {type(label).__name__}.")
    source = open_dataset(runner, data, "source", options.columns, label)
    return source, choose_columns(runner, source, label, options.columns)


def fit_model(
    runner: Runner, source: Dataset, columns: tuple[Column, ...], label: str, options: FitOptions
) -> ModelContents:
    # A run that max_missing stopped can be resumed with a higher one.
    checkpoint = Checkpoint.open(runner, source, columns, label, options.settings() | {"max_missing": None}, options)
    if options.device == "gpu":  # each worker decides for itself, but one is asked before the long passes
        runner.each("check-gpu", _check_device, [[options.device]])
    census = count_labels(runner, source, label, checkpoint)
    labels = [key for key in census.keys if key is not None]
    if len(labels) > options.n_features:
        raise InputError(
            f"The source has {len(labels):,} classes, more than {options.n_features} features can tell apart. "
            f"Raise n_features to {2 * len(labels):,} or more, or merge classes."
        )
    check_memory(runner.capacity, len(labels), options.n_features)
    learning = learns_directions(sum(column.width for column in columns), options)
    pilot, aside = draw_pilot(runner, source, census, columns, options.seed, set_aside=learning)
    pilot = _usable(pilot, columns, options)
    feature_map = design_feature_map(pilot.rows, pilot.classes, options, pilot.set_aside)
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
        warnings[:0] = suspect_columns(find_suspects(columns, pilot.rows, source.rows))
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


def _usable(pilot: Pilot, columns: tuple[Column, ...], options: FitOptions) -> Pilot:
    missing = ~np.isfinite(pilot.rows)
    usable = ~missing.any(axis=1)
    if not usable.any():
        starts = np.cumsum([0, *(column.width for column in columns[:-1])])
        by_column = np.logical_or.reduceat(missing, starts, axis=1).sum(axis=0)
        check_missing("source", len(usable), len(usable), columns, by_column, options)
    return Pilot(*(part[usable] for part in pilot))
