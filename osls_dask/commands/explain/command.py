"""`explain`: estimate the target, score every row, cluster the unknown ones, and say what sets each cluster apart."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from osls_dask.backends.threads import one_blas_thread
from osls_dask.commands.classify.scoring import estimate_for_rows
from osls_dask.commands.estimate.solver import file_of
from osls_dask.commands.estimate.target import open_rows
from osls_dask.commands.explain.clusters import LIKELY, Placed, UnknownSample, plan_search
from osls_dask.commands.explain.columns import describe_differences
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.outputs import check_not_input
from osls_dask.maths.unknown.plane import flattened
from osls_dask.model import contents_of
from osls_dask.options import EstimateOptions, ExplainOptions
from osls_dask.passes.sample import fetch_rows
from osls_dask.passes.unknown_rows import Found, ScoredRows, search_rows
from osls_dask.report.class_centres import ClassCentres
from osls_dask.report.explanation import Explanation
from osls_dask.report.picture import Picture
from osls_dask.version import __version__

CLUSTER_DOTS = 250
UNKNOWN_DOTS = 1500  # of all the clusters together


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
    known_classes = ClassCentres.prepare(contents.encoding, contents.summaries, contents.class_std, moves)
    with one_blas_thread():
        sample = UnknownSample.cluster(contents, known_classes, search, found)
        scored = _choose(sample, found, options.top)
    if target.keeps_order:
        rows = fetch_rows(executor, target, scored.numbers, contents.columns, keep)
    else:  # another pass would find other rows at those numbers
        rows = found.carried_rows(scored.numbers)

    chosen = sample.place(scored, rows)
    surest = chosen.take(np.flatnonzero(scored.probabilities >= scored.probabilities.max() / 2))
    return Explanation(
        rows=_table(target, chosen, sample, np.array(contents.labels)),
        columns=describe_differences(known_classes, surest.rows, surest.scored.groups),
        clusters=sample.describe(result, chosen, contents.labels),
        picture=_picture(known_classes, sample, found),
        result=result,
        settings={**options.settings(), "version": __version__},
    )


def _choose(sample: UnknownSample, found: Found, count: int) -> ScoredRows:
    """Take examples from the sampled rows with half the best score, and make up their number with candidates."""
    distinct = sample.placed.scored.distinct()
    pool = distinct[sample.placed.scored.probabilities[distinct] > found.candidates.probabilities.max() / 2]
    examples = sample.placed.scored.take(sample.examples(pool, count))
    others = found.candidates.distinct()
    others = others[~np.isin(found.candidates.copies[others], examples.copies)]
    chosen = ScoredRows.join([examples, found.candidates.take(others[: count - len(examples.numbers)])])
    return chosen.take(np.argsort(chosen.numbers))


def _table(target: Dataset, chosen: Placed, sample: UnknownSample, labels: np.ndarray) -> pa.Table:
    rows, scored = chosen.rows, chosen.scored
    files, rows_in_file = target.locate(rows.numbers)
    nearest, _ = sample.known_classes.nearest(sample.known_classes.encoding.standardise(rows.values), scored.groups)
    first = {
        "file": pa.array(files, pa.string()),
        "row": rows_in_file,
        "score": scored.probabilities,
        "nearest_class": labels[nearest],
    }
    last = {"unknown_cluster": pa.array(sample.numbers[chosen.owners], mask=scored.probabilities <= LIKELY)}
    kept = {f"keep.{name}" if name in first | last else name: rows.kept[name] for name in rows.kept.column_names}
    # Equal scores go by the lottery, or the first file would fill the top.
    return pa.table(first | kept | last).take(np.lexsort((-scored.tickets, -scored.probabilities)))


def _picture(known_classes: ClassCentres, sample: UnknownSample, found: Found) -> Picture | None:
    """Known rows by their likeliest classes, and some rows of each cluster. Drift is taken out."""
    n_classes = len(known_classes.classes)
    is_known = found.backdrop_keys[:, 1] < n_classes
    groups, classes = found.backdrop_keys[is_known].T
    inputs = [known_classes.steadied(found.backdrop[is_known], groups)]
    owners = [classes]
    for owner, number in enumerate(sample.numbers.tolist()):
        members = sample.placed.members(owner, min(CLUSTER_DOTS, UNKNOWN_DOTS // len(sample.numbers)))
        standardised = known_classes.encoding.standardise(sample.placed.rows.values[members])
        inputs.append(known_classes.steadied(standardised, sample.placed.scored.groups[members]))
        owners.append(np.full(len(members), n_classes + max(number, 0)))
    points, all_owners = np.vstack(inputs) / known_classes.units, np.concatenate(owners)
    if not len(points):
        return None
    places = flattened(points, np.where(all_owners == n_classes, -1, all_owners), all_owners >= n_classes)
    return Picture(places, all_owners, None)
