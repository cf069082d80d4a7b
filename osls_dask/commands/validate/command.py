"""Open the source, draw bounded samples of it, run four kinds of trial on those, and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.backends.threads import one_blas_thread
from osls_dask.commands.fit.source import (
    Source,
    doubts_about_columns,
    doubts_about_labels,
    label_name,
    may_keep_missing,
    open_source,
)
from osls_dask.commands.validate import findings
from osls_dask.commands.validate.samples import (
    LEAST_CLASS_ROWS,
    BatchSample,
    LabelledRows,
    sample_batches,
    sample_classes,
)
from osls_dask.commands.validate.trials import Outcome, Trials
from osls_dask.errors import InputError, RowsLost
from osls_dask.execution.executor import Executor
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Pending, Runner
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.outputs import check_not_input
from osls_dask.maths.features.block import Role
from osls_dask.options import EstimateOptions, FitOptions, ValidateOptions
from osls_dask.passes.row_counts import RowCounts, count_labels
from osls_dask.report.validation import FORMAT, Validation
from osls_dask.version import __version__

# The kinds of trial, as Dask's dashboard shows them.
SHIFT_SHARES = "shift-shares"
LEAVE_OUT_CLASS = "leave-out-class"
LEAVE_OUT_BATCH = "leave-out-batch"
LEAVE_OUT_BOTH = "leave-out-both"

TRIAL_SECONDS = 0.6  # of one core, for a fit and its estimates
SPLITS = 4  # of the sample into halves
MOST_FITS = 20  # with more batches than this, several are left out at a time
REFITS = 4  # in a replay. Each serves a block of periods, as a monitor's model serves for a while
MOST_PAIRS = 8  # of a batch and a class that are left out together
LEAST_OTHER_ROWS = 5  # that the other classes must be able to give a target, for one class to be left out


class _Stage(NamedTuple):
    """The trials of one kind."""

    name: str
    sample: LabelledRows
    trials: Sequence[Callable[[LabelledRows], list[Outcome]]]


def validate(
    runner: Runner,
    data: object,
    label: str,
    fit_options: FitOptions,
    estimate_options: ValidateOptions,
    outputs: Sequence[str] = (),
) -> Validation:
    """Run the trials on labelled data, and report on them. The names in `by` are those of its batches."""
    by = (fit_options.batch if estimate_options.by is None else estimate_options.by) or ()
    estimate_options = replace(estimate_options, by=by or None)
    label = label_name(label)
    if fit_options.checkpoint is not None:
        raise InputError(
            "validate keeps no checkpoint, as its trials run on a bounded sample. Drop checkpoint (--checkpoint)."
        )
    if estimate_options.roll_up is not None:
        raise InputError("validate tests the classes' own shares, and not their parents'. Drop roll_up (--roll-up).")
    if estimate_options.tolerance is not None:
        raise InputError("validate's trials run on a bounded sample, and read all of it. Drop tolerance (--tolerance).")
    source = open_source(runner, data, label, fit_options, by)
    if source.data.is_among(label, by):
        raise InputError(f"by (--by) cannot hold the label {label!r}. Name what sets batches apart, such as a sample.")
    features = [column.name for column in source.layout.columns]
    in_order = estimate_options.in_order  # which replays the very options that a monitor will have
    if (
        by
        and not in_order
        and fit_options.batch is None
        and not any(source.data.is_among(name, features) for name in by)
    ):
        fit_options = replace(fit_options, batch=by)
    check_not_input(outputs, source.data, fit_options.like)

    executor = Executor.start(runner, fit_options)
    row_counts = count_labels(executor, source.data, label)
    labels = list(row_counts.keys)
    try:
        sample, batch_sample = _draw_samples(executor, source, row_counts, estimate_options, fit_options)
    except RowsLost:
        if not may_keep_missing(source, fit_options):
            raise
        source = source.keeping_missing()
        sample, batch_sample = _draw_samples(executor, source, row_counts, estimate_options, fit_options)
    left_out = [] if _knows_every_class(source) else _classes_to_leave_out(sample)

    trials = _trials(source, labels, fit_options, estimate_options)
    outcomes = _run_stages(runner, _stages(trials, sample, left_out, batch_sample, in_order))
    shifted = outcomes[SHIFT_SHARES]
    without_class = zip(left_out, outcomes[LEAVE_OUT_CLASS], strict=True)
    batch_outcomes = outcomes.get(LEAVE_OUT_BATCH, [])
    without_batch = zip(batch_sample.tested_names if batch_sample else [], batch_outcomes, strict=True)

    if batch_sample:
        verdict = findings.verdict(batch_outcomes, outcomes[LEAVE_OUT_BOTH], of_batches=True)
    else:
        verdict = findings.verdict(shifted, outcomes[LEAVE_OUT_CLASS], of_batches=False)
    alert = findings.NO_ALERT
    if batch_sample and not estimate_options.closed_set:
        alert = (
            findings.alert_in_order(batch_outcomes, outcomes[LEAVE_OUT_BOTH])
            if in_order
            else findings.alert_of_batches(batch_outcomes, verdict)
        )
    warnings = _warnings(source, labels, sample, batch_sample, fit_options)
    report = {
        "format": FORMAT,
        "rows": int(row_counts.totals.sum()),
        "rows_sampled": len(sample.values),
        "verdict": verdict,
        "shifted": findings.at_shifted_shares(labels, shifted),
        "classes_left_out": [findings.of_class_left_out(labels, *pair) for pair in without_class],
        "batches_left_out": [findings.of_batch_left_out(by, *pair) for pair in without_batch],
        **alert,
        "warnings": [*(warning.to_dict() for warning in warnings), *findings.usual_warnings(shifted)],
        "settings": {**fit_options.settings(), **estimate_options.settings(), "label": label, "version": __version__},
    }
    return Validation(report)


def _draw_samples(
    executor: Executor, source: Source, row_counts: RowCounts, asked: ValidateOptions, options: FitOptions
) -> tuple[LabelledRows, BatchSample | None]:
    sample = sample_classes(executor, source, row_counts, options)
    return sample, sample_batches(
        executor, source, row_counts.keys, asked.by, options, asked.in_order
    ) if asked.by else None


def _stages(
    trials: Trials, sample: LabelledRows, left_out: Sequence[int], batch_sample: BatchSample | None, in_order: bool
) -> list[_Stage]:
    stages = [
        _Stage(SHIFT_SHARES, sample, [partial(trials.shift_shares, split) for split in range(SPLITS)]),
        _Stage(LEAVE_OUT_CLASS, sample, [partial(trials.leave_out_class, number) for number in left_out]),
    ]
    if batch_sample and in_order:
        rows = batch_sample.rows
        blocks = [run.tolist() for run in np.array_split(batch_sample.tested, min(len(batch_sample.tested), REFITS))]
        stages.append(_Stage(LEAVE_OUT_BATCH, rows, [partial(trials.replay, block) for block in blocks]))
        with_new = [partial(trials.replay_with_new_class, *pair) for pair in _new_classes_in(blocks, rows, left_out)]
        stages.append(_Stage(LEAVE_OUT_BOTH, rows, with_new))
    elif batch_sample:
        n_batches = len(batch_sample.batches)
        runs = np.array_split(np.arange(n_batches), min(n_batches, MOST_FITS))
        batch_trials = [partial(trials.leave_out_batches, run.tolist()) for run in runs]
        stages.append(_Stage(LEAVE_OUT_BATCH, batch_sample.rows, batch_trials))
        pairs = _pairs_to_leave_out(batch_sample.rows, left_out)
        stages.append(
            _Stage(LEAVE_OUT_BOTH, batch_sample.rows, [partial(trials.leave_out_both, *two) for two in pairs])
        )
    return stages


def _new_classes_in(
    blocks: Sequence[list[int]], sample: LabelledRows, classes: Sequence[int]
) -> list[tuple[list[int], int]]:
    """Pair the classes in turn with blocks of periods, the latest first, where both the fit and the block have rows."""
    assert sample.batches is not None
    pairs = []
    for turn in range(len(blocks) * len(classes)):
        number, block = classes[turn % len(classes)], blocks[-1 - (turn + turn // len(classes)) % len(blocks)]
        is_own, is_earlier = sample.classes == number, sample.batches < block[0]
        is_inside = np.isin(sample.batches, block)
        if (
            min((is_own & ~is_earlier).sum(), (~is_own & is_earlier).sum(), (~is_own & is_inside).sum())
            >= LEAST_CLASS_ROWS
        ):
            pairs.append((block, number))
    return pairs[:MOST_PAIRS]


def _pairs_to_leave_out(sample: LabelledRows, classes: Sequence[int]) -> list[tuple[int, int]]:
    """Choose batches spread over all, and give each the next class in turn that it has enough of, beside others."""
    assert sample.batches is not None
    waiting = list(classes)
    pairs = []
    for batch in np.unique(np.linspace(0, sample.batches.max(), MOST_PAIRS).round().astype(int)).tolist():
        inside = sample.classes[sample.batches == batch]
        outside = sample.classes[sample.batches != batch]
        for number in waiting:
            has_others = min((inside != number).sum(), (outside != number).sum()) >= LEAST_CLASS_ROWS
            if has_others and (inside == number).sum() >= LEAST_CLASS_ROWS:
                pairs.append((batch, number))
                waiting = [*(other for other in waiting if other != number), number]
                break
    return pairs


def _warnings(
    source: Source, labels: Sequence[Label], sample: LabelledRows, batch_sample: BatchSample | None, options: FitOptions
) -> list[notices.Notice]:
    warnings = [*doubts_about_columns(source, sample.values), *source.warnings]
    warnings += doubts_about_labels(source, labels)
    if _knows_every_class(source):
        warnings.append(notices.NONE_LEFT_OUT)
    if batch_sample and len(batch_sample.batches) == len(batch_sample.tested) < batch_sample.n_batches_in_source:
        warnings.append(notices.some_batches(len(batch_sample.batches), batch_sample.n_batches_in_source))
    return warnings


def _trials(
    source: Source, labels: Sequence[Label], fit_options: FitOptions, estimate_options: EstimateOptions
) -> Trials:
    # `like` travels with the tasks, and its feature map is all that they need of it.
    like = replace(source.like, classes={}) if source.like else None
    return Trials(
        source.label,
        source.layout,
        like,
        labels,
        replace(fit_options, like=None),
        EstimateOptions.pick(estimate_options.values() | {"by": None}),
    )


def _classes_to_leave_out(sample: LabelledRows) -> list[int]:
    sizes = np.bincount(sample.classes)
    pool_sizes = sizes // 2
    other_rows = pool_sizes.sum() - pool_sizes
    return np.flatnonzero((sizes >= LEAST_CLASS_ROWS) & (other_rows >= LEAST_OTHER_ROWS)).tolist()


def _knows_every_class(source: Source) -> bool:
    """Whether some features come from a classifier that no trial can train again."""
    if source.layout.scores:
        return True
    return source.like is not None and source.like.feature_map.for_open_set().find(Role.CLASSIFIER) is not None


def _run_stages(runner: Runner, stages: Sequence[_Stage]) -> dict[str, list[Outcome]]:
    """Run all the trials at once, and return each stage's outcomes under its name."""
    stage_names = [stage.name for stage in stages for _ in stage.trials]  # of each trial
    runner.expect(len(stage_names) * TRIAL_SECONDS, in_python=True)
    with runner.watch("Running the trials", len(stage_names), "fits") as meter:

        def start() -> list[Pending]:
            pending = []
            for name, sample, trials in stages:
                sent = runner.send("sample", sample, everywhere=True)
                tasks = [partial(_run_trial, trial, meter, f"{name}-{number}") for number, trial in enumerate(trials)]
                pending += runner.then(name, tasks, [[sent]] * len(tasks))
            return pending

        results = runner.run(start)
    outcomes: dict[str, list[Outcome]] = {stage.name: [] for stage in stages}
    for name, found in zip(stage_names, results, strict=True):
        outcomes[name] += found
    return outcomes


def _run_trial(
    trial: Callable[[LabelledRows], list[Outcome]], meter: Meter, task_name: str, inputs: Sequence[LabelledRows]
) -> list[Outcome]:
    (sample,) = inputs
    with one_blas_thread():
        outcomes = trial(sample)
    meter.report(task_name, 1)
    return outcomes
