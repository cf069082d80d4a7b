"""`explain`: estimate the target, score every row, cluster the unknown ones, and say what sets each cluster apart."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from osls_dask.backends.threads import one_blas_thread
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.jobs.steps.estimating import file_of
from osls_dask.jobs.steps.outputs import check_not_input
from osls_dask.jobs.steps.picturing import picture_of_rows
from osls_dask.jobs.steps.scoring import estimate_for_rows
from osls_dask.jobs.steps.surroundings import Surroundings
from osls_dask.jobs.steps.target import open_rows
from osls_dask.jobs.steps.telling import describe_differences
from osls_dask.jobs.steps.unknown_sample import LIKELY, Placed, UnknownSample, plan_search
from osls_dask.lake.dataset import Dataset
from osls_dask.model import contents_of
from osls_dask.options import EstimateOptions, ExplainOptions
from osls_dask.passes.fetch import fetch_rows
from osls_dask.passes.unknown_rows import Found, ScoredRows, search_rows
from osls_dask.report.explanation import Explanation
from osls_dask.version import __version__


def explain(
    runner: Runner, model: object, data: object, options: ExplainOptions, outputs: Sequence[str] = ()
) -> Explanation:
    """Split what is unknown in `data` to a `Model`, or to the one at a path, into clusters, and find rows of each."""
    contents = contents_of(model)
    keep = options.keep or ()
    target = open_rows(runner, data, contents, options, options.by or (), keep)
    check_not_input(outputs, model, target)
    estimate_options = EstimateOptions.pick(options.values())
    result, scoring, moves = estimate_for_rows(runner, contents, target, estimate_options, file_of(model))

    executor = Executor.start(runner, options)
    search = plan_search(contents, result, scoring, options.top)
    found = search_rows(executor, target, search, keep)
    surroundings = Surroundings.of(contents.encoding, contents.summaries, contents.spread, moves)
    with one_blas_thread():
        sample = UnknownSample.of(contents, surroundings, search, found)
        scored = _choose(sample, found, options.top)
    if target.keeps_order:
        rows = fetch_rows(executor, target, scored.numbers, contents.columns, keep)
    else:  # another pass would find other rows at those numbers
        rows = found.carried_rows(scored.numbers)

    chosen = sample.place(scored, rows)
    surest = chosen.take(np.flatnonzero(scored.chances >= scored.chances.max() / 2))
    return Explanation(
        rows=_table(target, chosen, sample, np.array(contents.labels)),
        columns=describe_differences(surroundings, surest.rows, surest.scored.groups),
        clusters=sample.describe(result, chosen, contents.labels),
        picture=picture_of_rows(surroundings, sample, found),
        result=result,
        settings={**options.settings(), "version": __version__},
    )


def _choose(sample: UnknownSample, found: Found, count: int) -> ScoredRows:
    """Take examples from the sampled rows with half the best score, and make up their number with candidates."""
    distinct = sample.placed.scored.distinct()
    pool = distinct[sample.placed.scored.chances[distinct] > found.candidates.chances.max() / 2]
    examples = sample.placed.scored.take(sample.examples(pool, count))
    others = found.candidates.distinct()
    others = others[~np.isin(found.candidates.copies[others], examples.copies)]
    chosen = ScoredRows.join([examples, found.candidates.take(others[: count - len(examples.numbers)])])
    return chosen.take(np.argsort(chosen.numbers))


def _table(target: Dataset, chosen: Placed, sample: UnknownSample, labels: np.ndarray) -> pa.Table:
    rows, scored = chosen.rows, chosen.scored
    files, rows_in_file = target.locate(rows.numbers)
    nearest, _ = sample.surroundings.nearest(sample.surroundings.encoding.standardise(rows.values), scored.groups)
    first = {
        "file": pa.array(files, pa.string()),
        "row": rows_in_file,
        "score": scored.chances,
        "nearest_class": labels[nearest],
    }
    last = {"unknown_cluster": pa.array(sample.numbers[chosen.owners], mask=scored.chances <= LIKELY)}
    kept = {f"keep.{name}" if name in first | last else name: rows.kept[name] for name in rows.kept.column_names}
    # Equal scores go by the lottery, or the first file would fill the top.
    return pa.table(first | kept | last).take(np.lexsort((-scored.tickets, -scored.chances)))
