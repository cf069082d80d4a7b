"""The bounded samples of the source on which the trials run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from osls_dask.commands.fit.sketch import count_batches, draw_from_holders
from osls_dask.commands.fit.source import Source
from osls_dask.errors import InputError, RowsLost, listing
from osls_dask.execution.executor import Executor
from osls_dask.lake.encoding.groups import Group
from osls_dask.lake.encoding.labels import Label
from osls_dask.options import FitOptions
from osls_dask.passes.row_counts import RowCounts
from osls_dask.passes.sample import Sample, Sampler

# The rows of a class or a batch, where it has as many.
LEAST_KEY_ROWS = 50
MOST_KEY_ROWS = 20_000
# Of a whole sample.
TOTAL_ROWS = 300_000
TOTAL_VALUES = 16_000_000
LEAST_CLASS_ROWS = 10  # for a class to be left out; and the least that the largest class must have
MOST_BATCHES = 100


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows that were not dropped. Each worker that runs trials is sent them once."""

    values: np.ndarray  # as they were decoded
    classes: np.ndarray  # (n,): their numbers
    weights: np.ndarray | None  # (n,): what each stands for, if the source is weighted
    batches: np.ndarray | None = None  # (n,): their numbers
    fit_batches: np.ndarray | None = None  # (n,): the numbers of the batches that the option `batch` names

    def weights_of(self, indices: np.ndarray) -> np.ndarray | None:
        """The weights of some of the rows."""
        return None if self.weights is None else self.weights[indices]

    def evened(self, pools: Sequence[np.ndarray]) -> Self:
        """Give the rows at each array of indices a mean weight of 1, so that shares of rows are shares of weight."""
        if self.weights is None:
            return self
        weights = self.weights.copy()
        for pool in filter(len, pools):
            weights[pool] /= weights[pool].mean()
        return replace(self, weights=weights)

    def __sizeof__(self) -> int:
        return self.values.nbytes


class BatchSample(NamedTuple):
    """Some of the source's batches, each at its own mix of classes."""

    rows: LabelledRows
    batches: list[Group]  # by their numbers
    n_batches_in_source: int


def sample_classes(executor: Executor, source: Source, row_counts: RowCounts, options: FitOptions) -> LabelledRows:
    """Draw about as many rows of each class."""
    rates = _quota(source, len(row_counts.keys)) / row_counts.masses.sum(axis=0)
    sample = _draw(executor, source, row_counts, rates, options)
    sizes = np.bincount(sample.keys, minlength=len(row_counts.keys))
    if not sizes.all() or sizes.max() < LEAST_CLASS_ROWS:
        refusal = RowsLost if np.isin(np.flatnonzero(sizes == 0), sample.dropped[0]).any() else InputError
        raise refusal(
            f"Class {row_counts.keys[int(sizes.argmin())]!r} has {sizes.min()} usable rows, too few to validate on. "
            "Label more rows, or fill in missing values."
        )
    return LabelledRows(sample.values, sample.keys.astype(int), sample.weights if row_counts.is_weighted else None)


def sample_batches(
    executor: Executor, source: Source, labels: Sequence[Label], by: tuple[str, ...], options: FitOptions
) -> BatchSample:
    """Draw about as many rows from each of a seeded choice of the batches."""
    fit_names = options.batch or ()
    finest = count_batches(executor, source, labels, tuple(dict.fromkeys([*by, *fit_names])), "by")
    batches = finest.by_names(by)
    chosen = np.random.default_rng(options.seed).permutation(len(batches.names))[:MOST_BATCHES]
    rates = _quota(source, len(chosen)) / batches.batch_masses[batches.batch_of_cell]
    rates[~np.isin(batches.batch_of_cell, chosen)] = 0
    sample = _draw(executor, source, batches.row_counts, rates, options)

    present, numbers = np.unique(batches.batch_of_cell[sample.keys], return_inverse=True)
    fit_batches = finest.by_names(fit_names).batch_of_cell[sample.keys] if fit_names else None
    if len(present) < 2:
        raise InputError(
            f"{listing(by)} makes one batch, so none can be left out. Name a column with several values in by (--by) "
            "or batch (--batch), or drop that option."
        )
    weights = sample.weights if batches.row_counts.is_weighted else None
    rows = LabelledRows(sample.values, batches.class_of_cell[sample.keys], weights, numbers, fit_batches)
    return BatchSample(rows, [batches.names[number] for number in present], len(batches.names))


def _quota(source: Source, n_keys: int) -> float:
    total = min(TOTAL_ROWS, TOTAL_VALUES / source.layout.n_inputs)
    return float(np.clip(total / n_keys, LEAST_KEY_ROWS, MOST_KEY_ROWS))


def _draw(executor: Executor, source: Source, row_counts: RowCounts, rates: np.ndarray, options: FitOptions) -> Sample:
    sample = draw_from_holders(executor, "sample", source, row_counts, Sampler(options.seed, "validate", rates))
    sample.losses.check("source", source.layout.columns, options.max_missing)
    return sample
