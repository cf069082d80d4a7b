"""`summarize`: open the target, count its groups, and keep a summary of each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from osls_dask.backends.threads import one_blas_thread
from osls_dask.commands.estimate.target import open_rows, request_summaries
from osls_dask.execution.runner import Pending, Runner
from osls_dask.lake.batch import Wanted
from osls_dask.lake.outputs import check_not_input
from osls_dask.maths.classifier.estimator import CLASSIFIED_ROWS, ClassifierEstimator
from osls_dask.model import contents_of
from osls_dask.options import TargetOptions
from osls_dask.passes.summarize.memory import check_group_memory
from osls_dask.passes.summarize.sweeps import summarize_keys, summarize_then
from osls_dask.store.records import KeyRecord
from osls_dask.store.summaries import SummaryContents
from osls_dask.summary import Summary


def summarize(
    runner: Runner, model: object, data: object, options: TargetOptions, outputs: Sequence[str] = ()
) -> Summary:
    """Summarize a target with every block of the model's feature map, so that any estimate can be made from it."""
    contents = contents_of(model)
    by = options.by or ()
    target = open_rows(runner, data, contents, options, by)
    check_not_input(outputs, model, target)
    request = request_summaries(runner, contents, contents.feature_map, target, options)
    row_counts = request.row_counts
    check_group_memory(
        runner.capacity, row_counts.totals, contents.width, contents.feature_map.n_inputs, row_counts.is_weighted
    )
    request = replace(request, identifies=True, kept_rows=CLASSIFIED_ROWS)
    if by:
        records, warnings, row_ids = summarize_then(request, partial(_start_finishing, runner, contents.classifier))
    else:
        (record,), warnings, row_ids = summarize_keys(request)
        with one_blas_thread():
            records = [_counted(contents.classifier, record)]
    summary = SummaryContents(
        columns=contents.columns,
        fingerprint=contents.fingerprint,
        width=contents.width,
        by=by,
        groups=dict(zip(row_counts.keys, records, strict=True)),
        warnings=warnings,
        settings={name: value for name, value in options.settings().items() if name != "by"},
        inputs=target.identity(Wanted(contents.columns, by)),
        row_ids=[row_ids],
        counted_by=contents.identity,
    )
    return Summary(summary)


def _start_finishing(
    runner: Runner, classifier: ClassifierEstimator, record_lists: dict[int, Pending]
) -> list[Pending]:
    sent = runner.send("classifier", classifier, everywhere=True)
    inputs = [[sent, records] for records in record_lists.values()]
    return runner.then("finish-groups", [_finish] * len(inputs), inputs, priority=2)


def _finish(inputs: Sequence[Any]) -> list[KeyRecord]:
    """Finish and compact the records on their worker, so that the driver holds no full covariance matrix."""
    classifier, records = inputs
    with one_blas_thread():
        return [_counted(classifier, record).compact() for record in records]


def _counted(classifier: ClassifierEstimator, record: KeyRecord) -> KeyRecord:
    """Replace a record's sampled rows, which no file may hold, by the classifier estimator's counts of them."""
    return replace(record, counts=record.sample and classifier.fit(record.sample), sample=None)
