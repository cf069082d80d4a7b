"""Open a labelled source, and choose the columns that make up its rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.commands.fit.columns import (
    check_no_feature,
    check_not_excluded,
    choose_layout,
    default_features,
    named_features,
)
from osls_dask.errors import InputError, listing
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import with_period_columns
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.categories import category_names
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.guesses import find_sentinel_heaps
from osls_dask.lake.encoding.labels import Label, find_odd_labels, find_respelt_labels
from osls_dask.lake.encoding.na_values import NO_NA_VALUES, NaValues
from osls_dask.lake.encoding.names import folded, stored_names
from osls_dask.lake.encoding.schemas import check_columns
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.model import contents_of
from osls_dask.options import FitOptions, PassOptions, column_name
from osls_dask.store.models import ModelContents

# The options that determine the feature map. With `like`, they come from that model.
MAP_OPTIONS = sorted(set(FitOptions.names()) - set(PassOptions.names()) - {"like", "batch", "exclude"})


class Source(NamedTuple):
    """Labelled data whose columns have been chosen and checked."""

    data: Dataset
    label: str
    layout: Layout
    like: ModelContents | None  # the model whose feature map is to be used again
    na_values: NaValues = NO_NA_VALUES  # from the options and from `like`
    warnings: Sequence[notices.Notice] = ()  # about the choice of columns

    def keeping_missing(self) -> "Source":
        """The same source, with rows that have missing values kept instead of dropped."""
        return self._replace(layout=self.layout.keeping_missing())


def open_source(
    runner: Runner,
    data: object,
    label: str,
    options: FitOptions,
    by: Sequence[str] = (),
    not_features: Sequence[str] = (),
) -> Source:
    """Open labelled data and choose its columns. It must have the names in `by`, but need not have `not_features`."""
    label = label_name(label)
    like = None if options.like is None else contents_of(options.like)
    if like:
        _check_no_conflict(like, options)
    batch = options.batch or ()
    named = _named_columns(options, like)
    na_values = NaValues.join(like.na_values.texts if like else (), options.na_values)
    others = [label, *by, *batch]
    categories = category_names(like.columns) if like else options.named_categories
    request = Request.from_options("source", runner.each, named, others, na_values, options, [label, *categories])
    source = open_dataset(data, request)
    _check_batch(source, batch, label, named or options.named_categories)
    source.check_label(label)
    source.check_groups(by)
    source.check_groups(batch, "batch")
    if like:
        check_not_excluded(source, options, named or ())
        check_no_feature(source, "label", label, named or ())
        check_no_feature(source, "weight", options.weight, named or ())
        check_columns(source.schemas, like.columns, label)
        warnings = [warning for warning in like.warnings if warning.code in notices.COLUMN_CODES]
        return Source(source, label, like.encoding.layout, like, na_values, warnings)

    scores = options.score_columns or ()
    if named is None:
        left_out = {*with_period_columns([*others, *not_features]), *scores, *source.all_partition_keys}
        choice = default_features(runner, source, left_out, options)
    else:
        choice = named_features(options)
    layout, warnings = choose_layout(runner, source, label, choice, options, scores)
    if named is None:
        source = source.narrowed([column.name for column in layout.columns], others)
    return Source(source, label, layout, None, na_values, warnings)


def label_name(label: object) -> str:
    """The label column's name as text, since a DataFrame's column names become text when it is converted."""
    name = column_name(label)
    if name is None:
        raise InputError(f"label must be the name of a column or partition key, not a {type(label).__name__}.")
    return name


def may_keep_missing(source: Source, options: FitOptions) -> bool:
    """Whether rows with missing values are to be dropped at first, and kept after all if that loses too many."""
    drops_rows = not all(column.keeps_missing for column in source.layout.columns)
    return options.missing == "auto" and drops_rows and not source.like


def doubts_about_columns(source: Source, rows: np.ndarray) -> list[notices.Notice]:
    """Warn of columns in which many decoded rows hold a likely code for "missing", such as -9999."""
    heaps = find_sentinel_heaps(source.layout.features, rows)
    return [notices.heaps_in_source(heaps)] if heaps else []


def doubts_about_labels(source: Source, labels: Sequence[Label]) -> list[notices.Notice]:
    """Warn of labels that seem to mean "unlabelled", or to be different spellings of one class."""
    warnings = [notices.odd_labels(source.label, odd)] if (odd := find_odd_labels(labels)) else []
    return warnings + ([notices.respelt_labels(alike)] if (alike := find_respelt_labels(labels)) else [])


def _named_columns(options: FitOptions, like: ModelContents | None) -> list[str] | None:
    """The features and the scores, or None if the features are yet to be chosen."""
    if like:
        return [column.name for column in like.columns]
    if options.columns is None and not options.scores_alone:
        return None
    return [*named_features(options).features, *(options.score_columns or ())]


def _check_no_conflict(like: ModelContents, options: FitOptions) -> None:
    features = [column.name for column in like.encoding.layout.features]
    theirs = {"missing": "drop"} | like.settings | {"columns": features}  # format 1 always dropped
    ours = options.settings() | {"columns": stored_names(named_features(options).features, features)}
    if options.score_columns:
        ours["score_columns"] = stored_names(options.score_columns, theirs.get("score_columns") or ())
    agrees = {name: ours[name] == theirs.get(name) for name in MAP_OPTIONS}
    agrees["missing"] |= options.missing == "auto"
    agrees["categorical"] |= set(map(folded, options.named_categories)) == set(map(folded, like.encoding.levels))
    conflicts = [name for name in MAP_OPTIONS if options.is_chosen(name) and not agrees[name]]
    if conflicts:
        raise InputError(
            f"With like (--like), that model's columns and feature map are reused, and {listing(conflicts)} would "
            "change them. Drop that option, or drop like."
        )


def _check_batch(data: Dataset, batch: Sequence[str], label: str, features: Sequence[str]) -> None:
    if data.is_among(label, batch):
        raise InputError(
            f"batch (--batch) cannot hold the label {label!r}. Name what sets batches apart, such as a patient."
        )
    both = [name for name in batch if data.is_among(name, features)]
    if both:
        raise InputError(
            f"{listing(both)} names the batches, so it cannot also be a feature. Take it out of batch (--batch), or "
            "out of columns and categorical."
        )
