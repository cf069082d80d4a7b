"""`merge` and `load`: add up summaries, or models, that share a feature map. They read no rows, and need no cluster."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from osls_dask.commands.fit.design import check_room_for_classes
from osls_dask.commands.merge.overlap import OverlapCheck
from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.groups import Group, meaning_of, sorted_groups
from osls_dask.lake.encoding.labels import Label, as_label, check_labels
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.names import stored_names
from osls_dask.lake.row_ids import thinned
from osls_dask.lake.storage.listing import Paths, is_path
from osls_dask.maths.summaries.key_summary import is_pooled
from osls_dask.maths.summaries.sketch import SourceSketch
from osls_dask.model import Model
from osls_dask.notices import FEW_BATCHES, lasting
from osls_dask.options import PassOptions
from osls_dask.store.archive import FORMAT
from osls_dask.store.files import Contents, has_same_features, read_file
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord, pool_records
from osls_dask.store.summaries import SummaryContents
from osls_dask.summary import Summary

Key = TypeVar("Key")


class Named(NamedTuple):
    """A model or a summary, and what a message calls it."""

    name: str
    contents: Contents


def named_contents(items: Iterable[object]) -> Iterator[Named]:
    """Yield the contents of models, summaries and files. Each file is read only when its turn comes."""
    for number, item in enumerate(items, 1):
        if isinstance(item, Summary | Model):
            yield Named(f"item {number} of the list", item._contents)
        elif is_path(item):
            yield from read_each(Paths([item], "input"))
        else:
            raise InputError(f"Item {number} of the list is a {type(item).__name__}. Give summaries, models or paths.")


def read_each(paths: Paths) -> Iterator[Named]:
    """Yield the contents of files that are models or summaries, one at a time."""
    for file in paths.files:
        yield Named(str(file.location), read_file(file.location))


def merge_contents(parts: Iterable[Named]) -> Contents:
    """Add the parts up. They are taken one at a time, so that only two need be in memory."""
    overlap = OverlapCheck()
    merged: Named | None = None  # named after the first part
    warnings = []
    inputs = []
    row_ids = []
    for part in parts:
        if merged:
            _check_alike(merged, part)
        warnings += lasting(part.contents.warnings)
        warnings += overlap.add(part.name, part.contents)
        inputs += part.contents.inputs
        row_ids += part.contents.row_ids
        merged = Named(merged.name, _add(merged.contents, part.contents)) if merged else part
    if merged is None:
        raise InputError("There is nothing to merge. Give a list of summaries, or of models.")
    if isinstance(merged.contents, ModelContents) and merged.contents.sketch and merged.contents.sketch.has_batches:
        warnings = [warning for warning in warnings if warning.code != FEW_BATCHES]  # together they have enough
    warnings = list(dict.fromkeys(warnings))
    return replace(merged.contents, warnings=warnings, inputs=inputs, row_ids=thinned(row_ids), format=FORMAT)


def regroup(summary: SummaryContents, by: tuple[str, ...]) -> SummaryContents:
    """Pool the groups that differ only outside `by`."""
    stored = stored_names(by, summary.by)
    lacking = [name for name in stored if name not in summary.by]
    if lacking:
        raise InputError(
            f"The summary is not grouped by {listing(lacking)}; its groups are by {listing(summary.by)}. Summarize "
            "the rows again, with every name that you need in by (--by)."
        )
    places = [summary.by.index(name) for name in stored]
    pairs = [(tuple(group[place] for place in places), record) for group, record in summary.groups.items()]
    return replace(summary, by=by, groups=_pool_groups(pairs, by))


def _check_alike(one: Named, other: Named) -> None:
    a = one.contents
    b = other.contents
    if type(a) is not type(b):
        raise InputError(f"Of {one.name} and {other.name}, one is a model and one a summary. Merge each kind apart.")
    if not has_same_features(a, b):
        remedy = (
            "Fit one again, with like (--like) set to the other"
            if isinstance(a, ModelContents)
            else "Summarize both with the same model"
        )
        raise InputError(f"{one.name} and {other.name} have different feature maps, so they do not add up. {remedy}.")
    if isinstance(a, SummaryContents) and a.records[0].is_weighted != b.records[0].is_weighted:
        raise InputError(
            f"Only one of {one.name} and {other.name} has weighted rows, so their sizes cannot be compared. Make both "
            "with a weight (--weight), which may be a column of ones."
        )
    if isinstance(a, SummaryContents) and isinstance(b, SummaryContents) and set(stored_names(a.by, b.by)) != set(b.by):
        raise InputError(
            f"{one.name} is grouped by {listing(a.by)}, but {other.name} by {listing(b.by)}. Summarize both with the "
            "same names in by (--by)."
        )


def _add(a: Contents, b: Contents) -> Contents:
    settings = _common_settings(a.settings, b.settings)
    if isinstance(a, SummaryContents) and isinstance(b, SummaryContents):
        a = a.for_model(b.counted_by)
        b = b.for_model(a.counted_by)
        pairs = [*a.groups.items(), *regroup(b, a.by).groups.items()]
        return replace(a, groups=_pool_groups(pairs, a.by), settings=settings)
    assert isinstance(a, ModelContents)
    assert isinstance(b, ModelContents)
    b = _spelt_as(b, a.labels)
    if a.records[0].is_weighted != b.records[0].is_weighted:
        a, b = map(_in_rows, (a, b))
    check_labels([*a.labels, *b.labels], a.label)
    records = [*a.records, *b.records]
    if is_pooled(a.summaries) or is_pooled(b.summaries):
        records = pool_records(records)
    pooled = _pool(zip([*a.labels, *b.labels], records, strict=True))
    check_room_for_classes(a.feature_map, len(pooled))
    classes = {label: pooled[label] for label in sorted(pooled)}
    sketch = _add_sketches([a, b], list(classes))
    settings["na_values"] = list(NaValues.join(a.na_values.texts, b.na_values.texts).texts) or None
    rows_unlabelled = a.rows_unlabelled + b.rows_unlabelled
    held_out = a.held_out_unknown + b.held_out_unknown
    return replace(
        a, classes=classes, sketch=sketch, held_out_unknown=held_out, rows_unlabelled=rows_unlabelled, settings=settings
    )


def _in_rows(model: ModelContents) -> ModelContents:
    """Rescale a model's weights to its effective number of rows, so that it can merge with an unweighted model."""
    if not model.records[0].is_weighted:
        return model
    factor = sum(summary.count for summary in model.summaries) / sum(summary.mass for summary in model.summaries)
    classes = {
        label: replace(record, summary=summary.in_rows(factor), dropped_weight=0.0)
        for (label, record), summary in zip(model.classes.items(), model.summaries, strict=True)
    }
    return replace(model, classes=classes)


def _spelt_as(model: ModelContents, labels: Sequence[Label]) -> ModelContents:
    """Respell a model's labels as in `labels`. Formats 1 and 2 kept outer spaces, which would split a class."""
    spellings = {as_label(label): label for label in labels if isinstance(label, str)}
    classes = {spellings.get(as_label(label), label): record for label, record in model.classes.items()}
    return replace(model, classes=classes) if len(classes) == len(model.classes) else model


def _add_sketches(models: Sequence[ModelContents], labels: list[Label]) -> SourceSketch | None:
    """Add up the sketches of the models that have one. Format 1 has none."""
    sketches = [
        model.sketch.among_classes([labels.index(label) for label in model.labels], len(labels))
        for model in models
        if model.sketch
    ]
    return reduce(operator.add, sketches) if sketches else None


def _common_settings(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """An option on which the parts differ was not applied to the whole, so it is recorded as None."""
    differing = [name for name in (*PassOptions.names(), "batch") if ours.get(name) != theirs.get(name)]
    return ours | dict.fromkeys(differing)


def _pool(pairs: Iterable[tuple[Key, KeyRecord]]) -> dict[Key, KeyRecord]:
    pooled: dict[Key, KeyRecord] = {}
    for key, record in pairs:
        pooled[key] = pooled[key] + record if key in pooled else record
    return pooled


def _pool_groups(pairs: Sequence[tuple[Group, KeyRecord]], by: Sequence[str]) -> dict[Group, KeyRecord]:
    order = sorted_groups([group for group, _ in pairs], by)
    pooled = _pool((meaning_of(group), record) for group, record in pairs)
    return {group: pooled[meaning_of(group)] for group in order}


def merge(parts: object) -> Model | Summary:
    """Add up a list of models, summaries or paths. A single item need not be in a list."""
    items = parts if isinstance(parts, Iterable) and not is_path(parts) else [parts]
    return _for_users(merge_contents(named_contents(items)))


def load(path: object) -> Model | Summary:
    """Open the model or the summary that a file holds."""
    if not is_path(path):
        raise InputError(f"Expected the path of a model file or a summary file, not a {type(path).__name__}.")
    return _for_users(read_file(path))


def _for_users(contents: Contents) -> Model | Summary:
    return Model(contents) if isinstance(contents, ModelContents) else Summary(contents)
