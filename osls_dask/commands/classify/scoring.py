"""Estimate a target, and train a scorer for each group on the rows that the estimate sampled.

A *scorer* is a small network that gives each row its probability of each class and of being unknown.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from osls_dask.backends.cpu import CpuBackend
from osls_dask.backends.scorers import Scorers
from osls_dask.backends.threads import one_blas_thread
from osls_dask.commands.estimate.solver import Examined, Solved, Solver, result_of, solve_rows
from osls_dask.commands.estimate.target import request_summaries
from osls_dask.errors import InputError
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.classifier.estimator import CLASSIFIED_ROWS
from osls_dask.maths.coefficients import shipped
from osls_dask.maths.estimate import Hypothesis
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.scorer import hints
from osls_dask.maths.scorer.network import MATCHED_ROWS, Scorer, layer_shapes, matching_offsets
from osls_dask.maths.scorer.synthetic import SyntheticRows
from osls_dask.maths.scorer.training import TrainingData, train_scorer
from osls_dask.maths.summaries.key_summary import has_sketches
from osls_dask.maths.summaries.sample import Sample
from osls_dask.options import EstimateOptions
from osls_dask.passes.row_counts import numbered
from osls_dask.passes.sample import Sampler
from osls_dask.passes.score import Scoring, sample_probabilities
from osls_dask.passes.summarize.sweeps import SummaryRequest
from osls_dask.report.entries import Entry
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord

MOST_SCORER_BYTES = 256 << 20  # of all the groups together, which the driver and every worker hold
TRAINING_SECONDS = 0.4  # of one core, for one group
DECIMALS = 5  # kept of the shares and moves. Later digits depend on the task sizes, and training would magnify that


class ForRows(NamedTuple):
    """An estimate, and the scorers that a later pass over the same rows needs."""

    result: Result
    scoring: Scoring
    # For each of the scoring's groups: how far each class has moved, (c, d) in standardised units; None if none has.
    moves: Sequence[np.ndarray | None]


class _Trained(NamedTuple):
    scorer: Scorer
    shares: np.ndarray  # (c + 1,)
    moves: np.ndarray | None
    sampled_rows: int  # that the scorer was trained on, and matched to the shares on
    rows: int  # the group's usable rows


def estimate_for_rows(
    runner: Runner, model: ModelContents, target: Dataset, options: EstimateOptions, model_file: str | None = None
) -> ForRows:
    """Estimate the target exactly as `estimate` does, and train a scorer for each group that can be solved."""
    solver = Solver.prepare(model, options)
    request = request_summaries(runner, model, solver.source.row_features, target, options)
    _check_size(request, len(model.labels))
    runner.expect(len(request.row_counts.keys) * TRAINING_SECONDS, in_python=True)
    solved = solve_rows(replace(request, kept_rows=sys.maxsize), solver, partial(_solve_and_train, model.seed))
    entries = Solved(solved.by, solved.groups, [entry for entry, _ in solved.answers], solved.warnings)
    result = result_of(model, target, options, entries, model_file)

    places = [place for place, (_, one) in enumerate(solved.answers) if one]
    if not places:
        raise InputError("Every group's rows hold null, NaN or infinite values, so none can be scored. Fill them in.")
    trained = [one for _, one in solved.answers if one]
    groups = [solved.groups[place] for place in places]
    scorers = Scorers.stack([one.scorer for one in trained])
    scoring = Scoring(model.encoding, solved.by, groups, numbered(groups), scorers, options.closed_set)
    return ForRows(result, _matched_again(request, scoring, trained, places), [one.moves for one in trained])


def _matched_again(
    request: SummaryRequest, scoring: Scoring, trained: Sequence[_Trained], places: list[int]
) -> Scoring:
    """In one more pass, shift scorers' logits so that their mean probabilities on a larger sample match the shares.

    Only scorers that were trained on a small sample need this, since they overfit. Wide rows or a low covariance_rows
    give such samples.
    """
    n_outputs = scoring.scorers.n_outputs
    wanted_rows = min(MATCHED_ROWS, MOST_SCORER_BYTES // (4 * n_outputs * len(trained)))
    is_short = np.array([one.sampled_rows < min(one.rows, wanted_rows) for one in trained])
    if not is_short.any():
        return scoring
    row_counts = request.row_counts
    rates = is_short * wanted_rows / (row_counts.totals * row_counts.mean_weights)[places]
    sampled = sample_probabilities(request.executor, row_counts.data, scoring, Sampler(request.seed, "match", rates))
    offsets = np.zeros((len(trained), n_outputs))
    for group in np.unique(sampled.groups).tolist():
        members = np.flatnonzero(sampled.groups == group)
        logits = np.log(sampled.probabilities[members] + np.finfo(np.float32).tiny)
        weights = sampled.weights[members]
        offsets[group] = matching_offsets(logits, weights / weights.sum(), trained[group].shares)
    return replace(scoring, scorers=scoring.scorers.with_offsets(offsets))


def _check_size(request: SummaryRequest, n_classes: int) -> None:
    n_groups = len(request.row_counts.keys)
    bytes_each = 4 * sum(map(math.prod, layer_shapes(request.feature_map.n_inputs, n_classes)))
    most_groups = max(MOST_SCORER_BYTES // bytes_each, 1)
    if n_groups > most_groups:
        raise InputError(
            f"by (--by) makes {n_groups:,} groups, and this model can score the rows of {most_groups:,} in one run. "
            "Group by something coarser, or take some of the groups at a time with where (--where)."
        )


def _solve_and_train(seed: int, solver: Solver, record: KeyRecord) -> tuple[Entry, _Trained | None]:
    if not record.can_be_solved:
        return solver.describe(record, None), None
    examined = solver.examine(record)
    rng = np.random.default_rng(seed)
    shares = examined.solution.shares.round(DECIMALS)
    moves = solver.moves(examined.solution)
    moves = None if moves is None else moves.round(DECIMALS).astype(np.float32)
    with one_blas_thread():
        training_data = _training_data(solver, record, examined, shares[:-1], moves, rng)
        scorer = train_scorer(training_data, None if solver.options.closed_set else shares[-1], rng)
    trained = _Trained(scorer, shares, moves, len(training_data.sample.rows), record.rows)
    return solver.describe(record, examined.solution), trained


def _training_data(
    solver: Solver,
    record: KeyRecord,
    examined: Examined,
    shares: np.ndarray,
    moves: np.ndarray | None,
    rng: np.random.Generator,
) -> TrainingData:
    assert record.sample
    assert record.summary
    source = solver.source
    solution, fits = examined
    sample = record.sample.shuffled(rng)
    synthetic = (
        SyntheticRows.prepare(source, moves, sample.rows, record.summary.sketch)
        if has_sketches(source.classes)
        else None
    )
    if solution.diagnostics["weight_drifted"] > 0.5:
        sample = sample.first(CLASSIFIED_ROWS)
        without_new, with_new = solver.estimators.classifier.score(sample.rows).responsibilities(shipped())
        new_part = solution.weights.get(Hypothesis.DRIFTED_AND_NEW, 0) / solution.diagnostics["weight_drifted"]
        return TrainingData(
            sample, shares, synthetic, hints.by_classifier(without_new + new_part * (with_new - without_new))
        )
    if fits.neighbours and solution.diagnostics["weight_neighbours"] > 0.5:
        assert source.feature_map.prototypes
        by_neighbours = hints.by_neighbours(source.feature_map.prototypes, fits.neighbours.newness, sample.rows)
        return TrainingData(sample, shares, synthetic, by_neighbours)
    if synthetic is None and fits.kernel:
        return TrainingData(sample, shares, None, _hints_by_features(fits.kernel.problem, shares, sample))
    return TrainingData(sample, shares, synthetic, None)


def _hints_by_features(problem: Problem, shares: np.ndarray, sample: Sample) -> hints.Hints:
    backend = CpuBackend(problem.source.row_features)

    def project(weights: np.ndarray) -> np.ndarray:
        return np.hstack([weights @ features for _, features in backend.features(sample.rows.T.copy())])

    return hints.by_features(problem, shares, sample.parts, project)
