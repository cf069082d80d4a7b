"""`summarize`: open the target, count its groups, and keep a summary of each."""

from collections.abc import Sequence
from dataclasses import replace

from osls_dask.execution.runner import Runner
from osls_dask.jobs.steps.outputs import check_not_input
from osls_dask.jobs.steps.target import open_rows, request_summaries
from osls_dask.lake.batch import Wanted
from osls_dask.model import contents_of
from osls_dask.options import TargetOptions
from osls_dask.passes.summarize.memory import check_group_memory
from osls_dask.passes.summarize.sweeps import summarize_groups, summarize_keys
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
    census = request.census
    check_group_memory(
        runner.capacity, census.totals, contents.width, contents.feature_map.n_inputs, census.is_weighted
    )
    request = replace(request, identifies=True)
    records, warnings, row_ids = summarize_groups(request) if by else summarize_keys(request)
    summary = SummaryContents(
        columns=contents.columns,
        fingerprint=contents.fingerprint,
        width=contents.width,
        by=by,
        groups=dict(zip(census.keys, records, strict=True)),
        warnings=warnings,
        settings={name: value for name, value in options.settings().items() if name != "by"},
        inputs=target.identity(Wanted(contents.columns, by)),
        row_ids=[row_ids],
    )
    return Summary(summary)
