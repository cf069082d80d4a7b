"""`audit`: estimate the target, add up its rows' probabilities, and correct their means by a labelled sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osls_dask.commands.audit import table as sample_table
from osls_dask.commands.audit.table import LABEL, ROLE, Listed
from osls_dask.commands.classify.scoring import estimate_for_rows
from osls_dask.commands.estimate.roll_up import with_roll_up_read
from osls_dask.commands.estimate.solver import file_of
from osls_dask.commands.estimate.target import na_values_for, open_rows
from osls_dask.errors import InputError, listing
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.categories import category_names
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.schemas import check_columns
from osls_dask.lake.outputs import check_not_input
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.maths.audit import LabelledSample, may_be_random
from osls_dask.maths.summaries.k_means import members_of
from osls_dask.model import contents_of
from osls_dask.options import EstimateOptions
from osls_dask.passes.labelling import Picked, Scan, score_all
from osls_dask.report.audit import audited_entry
from osls_dask.report.entries import solved_among
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents


class _RandomSample(NamedTuple):
    """A simple random sample that the user drew: a table with features and labels."""

    data: Dataset
    typed: list[object]  # each row's label, as it was typed


class _Labelled(NamedTuple):
    """The n usable rows of all the labelled samples. A row that two samples drew appears twice."""

    picked: Picked
    samples: np.ndarray  # (n,): the id of each row's sample
    probabilities: np.ndarray  # (n,): of being sampled; 0 in a simple random sample
    labels: np.ndarray  # (n,) objects; None where blank


def audit(
    runner: Runner, model: object, data: object, labelled: object, options: EstimateOptions, outputs: Sequence[str] = ()
) -> Result:
    """Estimate the shares of `data` from one labelled sample of its rows, or from a list of such samples."""
    options = with_roll_up_read(options, outputs)
    contents = contents_of(model)
    target = open_rows(runner, data, contents, options, options.by or ())
    listed, random_samples = _open_samples(runner, labelled, contents, options, outputs)
    check_not_input(outputs, model, target)
    sample_table.check_whole(listed)
    numbers = sample_table.locate_listed(listed, target)
    typed = [*(one.label for one in listed), *(label for one in random_samples for label in one.typed)]
    labels = np.array(sample_table.read_labels(typed, contents.labels, na_values_for(contents, options)), object)
    _check_labels(labels, contents.labels, options)
    labels[: len(listed)] = _shared_labels(listed, labels[: len(listed)])

    result, scoring, _ = estimate_for_rows(runner, contents, target, options, file_of(model))
    executor = Executor.start(runner, options)
    scan = score_all(executor, target, scoring, np.unique(numbers))
    means = scan.sums / scan.sums[:, :-1].sum(axis=1, keepdims=True)
    parts = [_find_listed(listed, numbers, labels, scan)]
    first = len(listed)
    for number, one in enumerate(random_samples, 1):
        picked = score_all(executor, one.data, scoring, np.arange(one.data.rows)).picked
        _check_random(picked, means)
        count = len(picked.numbers)
        parts.append(_Labelled(picked, np.full(count, -number), np.zeros(count), labels[first + picked.numbers]))
        first += one.data.rows

    rows = _joined(parts)
    audited = {
        entry: audited_entry(
            entry, _sample_of(rows, members, mean, options), rows.labels[members], mean[-1], contents.labels, options
        )
        for entry, members, mean in zip(
            solved_among(result._entries), members_of(rows.picked.groups, len(means)), means, strict=True
        )
    }
    return result._with_audit([audited.get(entry, entry) for entry in result._entries])


def _open_samples(
    runner: Runner, labelled: object, model: ModelContents, options: EstimateOptions, outputs: Sequence[str]
) -> tuple[list[Listed], list[_RandomSample]]:
    listed = []
    random_samples = []
    for given in map(sample_table.with_labels_as_text, labelled if isinstance(labelled, list | tuple) else [labelled]):
        table = sample_table.open_listed(runner, given)
        if table:
            listed += sample_table.read_listed(table)
        else:
            random_samples.append(_open_random_sample(runner, given, model, options))
        check_not_input(outputs, table or random_samples[-1].data)
    return listed, random_samples


def _open_random_sample(runner: Runner, given: object, model: ModelContents, options: EstimateOptions) -> _RandomSample:
    """Open the user's own sample, whose rows are selected, grouped and weighted as the target's are."""
    by = options.by or ()
    names = [column.name for column in model.columns]
    label_names = list(dict.fromkeys([LABEL, model.label]))
    codes = [*label_names, *category_names(model.columns)]
    na_values = na_values_for(model, options)
    data = open_dataset(
        given, Request.from_options(ROLE, runner.each, names, [*label_names, *by], na_values, options, codes)
    )
    label = next(filter(data.needs_column, label_names), model.label)
    data.check_label(label)
    check_columns(data.schemas, model.columns, label)
    data.check_groups(by)
    sample_table.check_size(data)
    return _RandomSample(data, sample_table.read_columns(data, (label,))[label])


def _check_labels(labels: np.ndarray, classes: Sequence[Label], options: EstimateOptions) -> None:
    given = set(labels) - {None}
    if not given:
        raise InputError(f"The {ROLE} has no label. Fill in its column {LABEL!r}, and save it.")
    if options.closed_set and (new := given - set(classes)):
        raise InputError(
            f"closed_set (--closed-set) assumes that nothing is unknown, but the {ROLE} has the new class "
            f"{listing(sorted(new, key=str))}. Drop closed_set, or correct those labels."
        )


def _shared_labels(listed: Sequence[Listed], labels: np.ndarray) -> list[Label | None]:
    """Copy labels between samples: a row that two samples drew needs its label in only one of them."""
    by_place: dict[str, Label] = {}
    for one, label in zip(listed, labels, strict=True):
        if label is not None and by_place.setdefault(one.place, label) != label:
            raise InputError(
                f"Two samples label {one.place} differently, as {by_place[one.place]!r} and {label!r}. Correct one."
            )
    return [by_place.get(one.place) for one in listed]


def _find_listed(listed: Sequence[Listed], numbers: np.ndarray, labels: np.ndarray, scan: Scan) -> _Labelled:
    hashes = dict(zip(scan.picked.numbers.tolist(), scan.picked.hashes.tolist(), strict=True))
    sample_table.check_same_target(listed, scan.checksum, [hashes.get(number) for number in numbers.tolist()])
    usable = np.flatnonzero(np.isin(numbers, scan.picked.numbers))
    places = np.searchsorted(scan.picked.numbers, numbers[usable])
    return _Labelled(
        Picked(*(values[places] for values in scan.picked)),
        samples=np.array([listed[index].check.draw for index in usable.tolist()], int),
        probabilities=np.array([listed[index].probability for index in usable.tolist()]),
        labels=labels[usable],
    )


def _check_random(picked: Picked, means: np.ndarray) -> None:
    values = np.column_stack([picked.predictions, picked.predictions.max(axis=1)])
    for members, mean in zip(members_of(picked.groups, len(means)), means, strict=True):
        weights = picked.weights[members]
        if len(members) and not may_be_random(weights / weights.sum(), values[members], mean):
            raise InputError(
                f"The {ROLE} has no {sample_table.PROBABILITY}, so it must be a simple random sample of the target, "
                "but its rows differ from the target's by more than chance. Rows that were chosen by eye or by "
                "`explain` cannot give shares. Draw the rows with `osls sample`."
            )


def _joined(parts: Sequence[_Labelled]) -> _Labelled:
    picked, *others = zip(*parts, strict=True)
    return _Labelled(Picked(*map(np.concatenate, zip(*picked, strict=True))), *map(np.concatenate, others))


def _sample_of(rows: _Labelled, members: np.ndarray, means: np.ndarray, options: EstimateOptions) -> LabelledSample:
    """Take one group's rows. Each sample represents the whole group, and is weighted by its number of rows."""
    probabilities = rows.probabilities[members]
    stood_for = rows.picked.weights[members] / np.where(probabilities > 0, probabilities, 1)
    _, samples, sizes = np.unique(rows.samples[members], return_inverse=True, return_counts=True)
    parts = stood_for * (sizes / np.bincount(samples, stood_for))[samples] / max(len(members), 1)
    is_blank = np.array([label is None for label in rows.labels[members]], bool)
    predictions = rows.picked.predictions[members].astype(float)
    return LabelledSample(parts, probabilities, is_blank, predictions, means[:-1], options.confidence)
