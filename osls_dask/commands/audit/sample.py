"""`sample`: estimate the target, score a large random sample of candidates, and draw the rows to label from them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from osls_dask.commands.audit.table import check_no_labels_lost, make_table
from osls_dask.commands.classify.scoring import estimate_for_rows
from osls_dask.commands.estimate.target import open_rows
from osls_dask.errors import PERSIST_FIRST, InputError
from osls_dask.execution.executor import Executor
from osls_dask.execution.runner import Runner
from osls_dask.lake.outputs import check_not_input
from osls_dask.maths.audit import Predictions, draw_systematic
from osls_dask.maths.summaries.k_means import members_of
from osls_dask.model import contents_of
from osls_dask.options import MAX_LABELLED, EstimateOptions, SampleOptions
from osls_dask.passes.labelling import Picked, draw_candidates, hash_rows
from osls_dask.passes.sample import Sampler, fetch_rows, stable_hash
from osls_dask.report.entries import solved_among

CANDIDATES_EACH = 100  # per row to label. Sampling the candidates first adds about 1% to the variance
MOST_CANDIDATES = 2_000_000


def sample(
    runner: Runner, model: object, data: object, options: SampleOptions, outputs: Sequence[str] = ()
) -> pa.Table:
    """Draw the rows of each group that are most worth labelling, with known probabilities."""
    contents = contents_of(model)
    keep = tuple(column.name for column in contents.columns) if options.keep is None else options.keep
    target = open_rows(runner, data, contents, options, options.by or (), options.keep or ())
    check_not_input(outputs, model, target)
    check_no_labels_lost(runner, outputs)
    result, scoring, _ = estimate_for_rows(runner, contents, target, EstimateOptions.pick(options.values()))
    masses = np.array([entry.mass for entry in solved_among(result._entries)])
    if options.rows * len(masses) > MAX_LABELLED:
        raise InputError(
            f"{options.rows:,} rows of each of {len(masses):,} groups are more than the {MAX_LABELLED:,} that `audit` "
            "takes. Lower rows (--rows), or group by something coarser."
        )

    executor = Executor.start(runner, options)
    draw = int(stable_hash(options.seed, options.rows, scoring.by))
    n_candidates = min(CANDIDATES_EACH * options.rows, MOST_CANDIDATES / len(masses))
    sampler = Sampler(draw, "candidates", n_candidates / masses)
    checksum, candidates, _ = draw_candidates(executor, target, scoring, sampler)
    chosen, probabilities = _choose(candidates, sampler, options.rows)

    rows = fetch_rows(executor, target, candidates.numbers[chosen], contents.columns, keep)
    if not np.array_equal(hash_rows(rows.values), candidates.hashes[chosen]):
        raise InputError(f"The target's rows came in another order when they were read again. {PERSIST_FIRST}")
    groups = [scoring.groups[number] for number in candidates.groups[chosen].tolist()]
    by_name = dict(zip(scoring.by, zip(*groups, strict=True), strict=True))
    return make_table(target, rows, probabilities, by_name, draw, checksum)


def _choose(candidates: Picked, sampler: Sampler, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the chosen candidates' sorted indices, and their probabilities P(candidate) × P(drawn | candidate)."""
    rng = np.random.default_rng(sampler.seed)
    stood_for = sampler.stood_for(candidates.groups, candidates.weights)
    probabilities = np.zeros(len(stood_for))
    for members in members_of(candidates.groups, len(sampler.rates)):
        predictions = Predictions(*candidates.predictions[members].T)
        drawn, drawn_probabilities = draw_systematic(predictions, stood_for[members], count, rng)
        probabilities[members[drawn]] = drawn_probabilities
    chosen = np.flatnonzero(probabilities)
    return chosen, (probabilities * candidates.weights / stood_for)[chosen]
