"""The bounded samples of the source on which the trials run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from osls_dask.commands.fit.sketch import Batches, count_batches, draw_from_holders
from osls_dask.commands.fit.source import Source
from osls_dask.errors import InputError, RowsLost, listing
from osls_dask.execution.executor import Executor
from osls_dask.lake.encoding.groups import Group
from osls_dask.lake.encoding.labels import Label
from osls_dask.options import FitOptions
from osls_dask.passes.row_counts import RowCounts
from osls_dask.passes.sample import DrawnRows, Sampler

# The rows of a class or a batch, where it has as many.
LEAST_KEY_ROWS = 50
MOST_KEY_ROWS = 20_000
# Of a whole sample.
TOTAL_ROWS = 300_000
TOTAL_VALUES = 16_000_000
LEAST_CLASS_ROWS = 10  # for a class to be left out; and the least that the largest class must have
MOST_BATCHES = 100
LEAST_PERIODS = 4
REPLAYED_PERIODS = (100, 300)  # at least, if there are so many, and at most
IN_TIME_ORDER = r"\d+$|\D*(\d{4}|\d+\D*$)"  # a text with one number, or whose first is the year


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
    tested: np.ndarray  # the numbers of those that are to be estimated

    @property
    def tested_names(self) -> list[Group]:
        return [self.batches[number] for number in self.tested.tolist()]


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
    executor: Executor,
    source: Source,
    labels: Sequence[Label],
    by: tuple[str, ...],
    options: FitOptions,
    in_order: bool,
) -> BatchSample:
    """Draw about as many rows from each of a seeded choice of the batches; or `in_order`, from every period."""
    fit_names = options.batch or ()
    finest = count_batches(executor, source, labels, tuple(dict.fromkeys([*by, *fit_names])), "by")
    batches = finest.by_names(by)
    if in_order:
        chosen, quotas = _choose_periods(source, batches, by)
    else:
        chosen = np.random.default_rng(options.seed).permutation(len(batches.names))[:MOST_BATCHES]
        quotas = np.isin(np.arange(len(batches.names)), chosen) * _quota(source, len(chosen))
    rates = (quotas / batches.batch_masses)[batches.batch_of_cell] * (batches.batch_of_cell >= 0)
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
    tested = np.flatnonzero(np.isin(present, chosen))
    return BatchSample(rows, [batches.names[number] for number in present], len(batches.names), tested)


def _choose_periods(source: Source, batches: Batches, by: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Choose the periods to replay, among the later half, and the rows to draw from each period.

    A smaller target has wider intervals, and so alerts less. So large periods are replayed in fewer, with more rows.
    """
    for value in (value for name in batches.names for value in name):
        if value is None or (isinstance(value, str) and not re.match(IN_TIME_ORDER, value)):
            raise InputError(
                f"in_order (--in-order) needs periods that sort in time, but {listing(by)} has the value {value!r}. "
                "Use day(COL), week(COL) or month(COL), or numbers. Leave rows without a time out with where."
            )
    n_periods = len(batches.names)
    if n_periods < LEAST_PERIODS:
        raise InputError(
            f"{listing(by)} makes {n_periods} periods, and in_order (--in-order) needs {LEAST_PERIODS}. Use a finer "
            "period, or drop in_order."
        )
    later = np.arange(n_periods // 2, n_periods)
    count = int(np.clip(2 * _total_rows(source) / np.median(batches.batch_rows[later]), *REPLAYED_PERIODS))
    chosen = np.unique(later[np.linspace(0, len(later) - 1, count).round().astype(int)])
    quotas = np.full(n_periods, _total_rows(source) / n_periods)
    quotas[chosen] = _quota(source, len(chosen) / 2)
    return chosen, quotas


def _quota(source: Source, n_keys: float) -> float:
    return float(np.clip(_total_rows(source) / n_keys, LEAST_KEY_ROWS, MOST_KEY_ROWS))


def _total_rows(source: Source) -> float:
    return min(TOTAL_ROWS, TOTAL_VALUES / source.layout.n_inputs)


def _draw(
    executor: Executor, source: Source, row_counts: RowCounts, rates: np.ndarray, options: FitOptions
) -> DrawnRows:
    sample = draw_from_holders(executor, "sample", source, row_counts, Sampler(options.seed, "validate", rates))
    sample.losses.check("source", source.layout.columns, options.max_missing)
    return sample
