"""Run the estimators on a case's targets, and keep all that the trained functions would be shown."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import osls_dask as osls
from osls_dask.commands.estimate.solver import Solver
from osls_dask.commands.estimate.target import open_rows, request_summaries
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import Wanted
from osls_dask.maths import gate
from osls_dask.maths.classifier.estimator import Counts, ScoredRows, count
from osls_dask.maths.coefficients import Coefficients
from osls_dask.maths.fits import Fits, TargetSummary
from osls_dask.maths.kernel.class_misfit import Shifted
from osls_dask.maths.kernel.estimator import KernelSigns
from osls_dask.maths.neighbours.estimator import NeighbourSigns
from osls_dask.options import EstimateOptions
from osls_dask.passes.summarize.sweeps import summarize_keys
from osls_dask.store.models import ModelContents
from training.cases import BATCH, LABEL, Case

SCORED_ROWS = 5000  # of a target, so that all the episodes fit in some 4 GB
OPTIONS = EstimateOptions(device="cpu", max_missing=1)


class Episode(NamedTuple):
    """One target."""

    data_set: str
    is_drifted: bool
    truth: np.ndarray  # (c + 1,)
    has_kernel: bool  # if not, there are more classes than features
    kernel: KernelSigns
    neighbours: NeighbourSigns | None
    batches: gate.Batches
    scored: ScoredRows
    is_new: np.ndarray  # (n,): for each scored row
    effective_rows: float
    shifted: Shifted | None

    @property
    def is_simulated(self) -> bool:
        return self.data_set.startswith("simulated")

    @property
    def situation(self) -> str:
        """The kinds of target among which the training shares out its weight."""
        unknown = self.truth[-1]
        if self.is_drifted:
            return ("named" if self.batches.are_named else "unnamed") + ("+new" if unknown else "")
        if len(self.truth) == 2:
            return "one-class"
        return "mostly-new" if unknown > 0.7 else "still+new" if unknown else "still"

    def unchanged(self, coefficients: Coefficients) -> gate.Unchanged:
        """Weigh its fits of unchanged classes."""
        if self.neighbours and not self.has_kernel:
            return gate.Unchanged.of_neighbours(self.neighbours, self.kernel.class_rows)
        return gate.Unchanged.blend(self.kernel, self.neighbours, coefficients)

    def counts(self, coefficients: Coefficients) -> Counts:
        """Count its rows with a novelty score."""
        signals = {name: np.asarray(signal, np.float32) for name, signal in self.scored.signals.items()}
        return count(
            self.scored._replace(signals=signals), np.zeros((len(self.is_new), 0)), self.effective_rows, coefficients
        )


def observe(case: Case) -> list[Episode]:
    """Fit the source at the defaults, and examine each target."""
    batch = BATCH if BATCH in case.source else None
    with warnings.catch_warnings(action="ignore"):
        model = osls.fit(
            case.source, LABEL, categorical="auto", classifier="none", device="cpu", batch=batch, **case.options
        )._contents
    solver = Solver.prepare(model, OPTIONS)
    return [_examine(case.data_set, model, solver, *target) for target in case.targets]


def _examine(data_set: str, model: ModelContents, solver: Solver, frame: pd.DataFrame, is_drifted: bool) -> Episode:
    runner = Runner.within_task()
    classes = pd.Index(model.labels).get_indexer(frame[LABEL]) % (len(model.labels) + 1)
    request = request_summaries(runner, model, model.feature_map, open_rows(runner, frame, model, OPTIONS), OPTIONS)
    (record,), _, _ = summarize_keys(request)
    assert record.summary
    fits = Fits(solver.estimators, TargetSummary(record.summary))

    chosen = np.random.default_rng(0).permutation(len(frame))[:SCORED_ROWS]
    pieces = open_rows(runner, frame.iloc[chosen], model, OPTIONS).pieces
    values = np.vstack([batch.decoded(slice(None)) for piece in pieces for batch in piece.read(Wanted(model.columns))])
    rows = model.encoding.standardise(values).astype(np.float32)
    is_usable = np.isfinite(rows).all(axis=1)
    scored = model.classifier.score(rows[is_usable])
    return Episode(
        data_set,
        is_drifted,
        truth=np.bincount(classes, minlength=len(model.labels) + 1) / len(classes),
        has_kernel=fits.kernel is not None,
        kernel=fits.kernel.signs if fits.kernel else fits.unchanged.kernel,
        neighbours=fits.neighbours.signs if fits.neighbours else None,
        batches=solver.estimators.batches,
        scored=scored._replace(
            signals={name: np.asarray(signal, np.float16) for name, signal in scored.signals.items()}
        ),
        is_new=classes[chosen][is_usable] == len(model.labels),
        effective_rows=min(is_usable.sum(), record.summary.count),
        shifted=fits.shifted,
    )
