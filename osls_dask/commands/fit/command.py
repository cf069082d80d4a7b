"""`fit`: open the source, count its classes, design the feature map from a pilot sample, and summarize each class."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from osls_dask.backends.devices import choose_gpu
from osls_dask.commands.fit.design import design_from_pilot, design_like
from osls_dask.commands.fit.sketch import sketch_source
from osls_dask.commands.fit.source import MAP_OPTIONS, Source, doubts_about_labels, may_keep_missing, open_source
from osls_dask.errors import RowsLost, listing
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.missing import uneven_losses
from osls_dask.lake.outputs import check_not_input
from osls_dask.maths.summaries.key_summary import is_worth_pooling
from osls_dask.model import Model
from osls_dask.notices import UNEVEN_MISSING
from osls_dask.options import FitOptions
from osls_dask.passes.row_counts import RowCounts, count_labels
from osls_dask.passes.summarize.memory import check_memory, sketches_size
from osls_dask.passes.summarize.sweeps import SummaryRequest, summarize_keys
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord


def fit(
    runner: Runner,
    data: object,
    label: str,
    options: FitOptions,
    not_features: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Model:
    """Fit a model to labelled data. The names in `not_features` are left out of the default columns."""
    source = open_source(runner, data, label, options, not_features=not_features)
    check_not_input(outputs, source.data, options.like)
    return Model(fit_source(runner, source, options))


def fit_source(runner: Runner, source: Source, options: FitOptions, open_set_only: bool = False) -> ModelContents:
    """Fit a source that is already open. `open_set_only` skips training the network that only a closed set uses."""
    settings = _settings(source, options)
    wanted = Wanted(source.layout.columns, source.label)
    executor = Executor.resume(runner, options, source.data, wanted, _checkpoint_settings(source, settings))
    if options.device == "gpu":  # each worker decides for itself, but one is asked before the long passes
        runner.each("check-gpu", _check_gpu, [[None]])

    row_counts = count_labels(executor, source.data, source.label)
    if may_keep_missing(source, options):
        with suppress(RowsLost):
            model = _fit_classes(executor, source, row_counts, options, open_set_only)
            # A class that loses more rows than the others would be understated in every target.
            if not any(warning.code == UNEVEN_MISSING for warning in model.warnings):
                return model
        source = source.keeping_missing()
    return _fit_classes(executor, source, row_counts, options, open_set_only)


def _fit_classes(
    executor: Executor, source: Source, row_counts: RowCounts, options: FitOptions, open_set_only: bool
) -> ModelContents:
    settings = _settings(source, options)
    if source.like:
        design = design_like(source.like, row_counts)
    else:
        design = design_from_pilot(executor, source, row_counts, options, open_set_only)
    feature_map = design.feature_map
    pools = feature_map.prototypes is not None and is_worth_pooling(row_counts.totals, feature_map.width)
    sketches_bytes = sketches_size(row_counts.totals, feature_map.n_inputs)
    check_memory(
        executor.runner.capacity, len(row_counts.keys), feature_map.width, sketches_bytes, pools, row_counts.is_weighted
    )

    request = SummaryRequest(
        executor, row_counts, design.encoding, feature_map, settings["seed"], options, design.set_aside, pools=pools
    )
    records, pass_warnings, row_ids = summarize_keys(replace(request, identifies=True))
    classes = dict(zip(row_counts.keys, records, strict=True))
    _check_no_class_is_lost(classes)
    dropped = np.array([record.dropped for record in records])
    sketched = sketch_source(executor, source, row_counts, design, options)
    warnings = [*design.warnings, *source.warnings, *doubts_about_labels(source, row_counts.keys)]
    warnings += [*uneven_losses(row_counts.keys, row_counts.totals, dropped), *sketched.warnings]
    return ModelContents(
        label=source.label,
        encoding=design.encoding,
        feature_map=feature_map,
        class_std=design.class_std,
        classes=classes,
        sketch=sketched.sketch,
        held_out_unknown=sketched.held_out_unknown,
        rows_unlabelled=row_counts.rows_without_key,
        warnings=[*warnings, *pass_warnings],
        settings=settings,
        inputs=source.data.identity(Wanted(design.encoding.columns, source.label)),
        row_ids=[row_ids],
    )


def _settings(source: Source, options: FitOptions) -> dict[str, Any]:
    """The settings that the model records. With `like`, the feature map's options come from that model."""
    settings = options.settings()
    if source.like:
        settings |= {name: source.like.settings.get(name) for name in MAP_OPTIONS if name in settings}
    if settings["missing"] in ("auto", None):
        is_kept = all(column.keeps_missing for column in source.layout.columns)
        settings["missing"] = "keep" if is_kept else "drop"
    return settings | {"na_values": list(source.na_values.texts) or None}


def _checkpoint_settings(source: Source, settings: dict[str, Any]) -> list[object]:
    """The settings that identify a checkpoint, without max_missing, so that a run can resume with a higher limit."""
    return [settings | {"max_missing": None}, source.like.fingerprint if source.like else None]


def _check_gpu(_: object) -> None:
    choose_gpu("gpu")


def _check_no_class_is_lost(classes: dict[Label, KeyRecord]) -> None:
    lost = [label for label, record in classes.items() if not record.can_be_solved]
    if lost:
        raise RowsLost(
            f"Class {listing(lost)} is lost to null, NaN or infinite values, which all or nearly all of its rows "
            "hold. Set missing to 'keep' (--missing keep), fill in the values, fit without those columns, or take "
            "the class out of the source."
        )
