"""Sample a source evenly over its classes and batches, and sketch it for the classifier estimator.

A *batch* here is a value of the option `batch`, such as a patient or a site. A *sketch* is a set of cluster centres.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.backends.cpu import CpuBackend
from osls_dask.commands.fit.design import Design
from osls_dask.commands.fit.source import Source
from osls_dask.execution.executor import Executor
from osls_dask.lake.encoding.groups import Group, meaning_of, sorted_groups
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.kernel.estimator import KernelEstimator
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.summaries.key_summary import MANY_CLASSES, KeySummary
from osls_dask.maths.summaries.repeats import distinct_rows
from osls_dask.maths.summaries.sketch import (
    LEAST_BATCH_ROWS,
    LEAST_BATCHES,
    LEAST_ROWS,
    MOST_ROWS,
    NO_BATCH,
    SourceSketch,
)
from osls_dask.options import FitOptions
from osls_dask.passes.pilot import LEAST_CLASS_ROWS, TOTAL_VALUES, draw_pilot
from osls_dask.passes.row_counts import RowCounts, count_cells, numbered
from osls_dask.passes.sample import DrawnRows, Sampler, draw_sample, stable_hash

HELD_OUT_BATCHES = 5
MOST_BATCHES = 30  # so that each has hundreds of rows. More are taken only for classes that these batches lack


class Batches(NamedTuple):
    """A source's row counts by *cell*: one class in one batch. A cell's key is the batch's values, then the label."""

    row_counts: RowCounts
    names: list[Group]  # sorted
    batch_of_cell: np.ndarray  # (cells,): -1 for a cell of unlabelled rows
    class_of_cell: np.ndarray  # (cells,): likewise

    @property
    def cell_rows(self) -> np.ndarray:
        """The labelled rows of each cell, (cells,)."""
        return np.where(self.class_of_cell >= 0, self.row_counts.totals, 0)

    @property
    def batch_rows(self) -> np.ndarray:
        """The labelled rows of each batch, (batches,)."""
        return np.bincount(np.maximum(self.batch_of_cell, 0), self.cell_rows)

    @property
    def batch_masses(self) -> np.ndarray:
        """The total weight of each batch's labelled rows, (batches,)."""
        return np.bincount(np.maximum(self.batch_of_cell, 0), self.cell_rows * self.row_counts.mean_weights)

    def by_names(self, names: tuple[str, ...]) -> "Batches":
        """Redefine the batches by only some of the columns that were counted."""
        places = [self.row_counts.keying.index(name) for name in names]
        values = [tuple(cell[place] for place in places) for cell in self.row_counts.keys]
        is_labelled = self.class_of_cell >= 0
        batches = sorted_groups(list(compress(values, is_labelled)), names)
        numbers = numbered(batches)
        batch_of_cell = np.where(is_labelled, [numbers.get(meaning_of(batch), -1) for batch in values], -1)
        return self._replace(names=batches, batch_of_cell=batch_of_cell)


def count_batches(
    executor: Executor, source: Source, labels: Sequence[Label], names: tuple[str, ...], option: str
) -> Batches:
    """Count the rows of each class in each batch. `option` is the one that gave the batches' column `names`."""
    row_counts = count_cells(executor, source.data, (*names, source.label), option)
    class_numbers = {label: number for number, label in enumerate(labels)}
    class_of_cell = np.array([class_numbers.get(cell[-1], -1) for cell in row_counts.keys])
    return Batches(row_counts, [], np.zeros_like(class_of_cell), class_of_cell).by_names(names)


def draw_from_holders(
    executor: Executor, name: str, source: Source, row_counts: RowCounts, sampler: Sampler
) -> DrawnRows:
    """Draw from every piece that holds a key whose rate is above 0."""
    holders = np.flatnonzero(row_counts.counts @ sampler.rates)
    pieces = [source.data.pieces[index] for index in holders.tolist()]
    return draw_sample(executor, name, row_counts, pieces, source.layout.columns, sampler)


class Sketched(NamedTuple):
    """A source's sketch, the unknown shares of held-out batches, and a warning if the batches are too few."""

    sketch: SourceSketch | None  # None for a source of a handful of rows
    held_out_unknown: tuple[float, ...]
    warnings: list[notices.Notice]


def sketch_source(
    executor: Executor, source: Source, row_counts: RowCounts, design: Design, options: FitOptions
) -> Sketched:
    """Sketch about as many rows of each class, and of each batch if batches are named."""
    n_classes = len(row_counts.keys)
    n_rows = max(min(MOST_ROWS, TOTAL_VALUES // design.encoding.layout.n_inputs), LEAST_CLASS_ROWS * n_classes)
    batches = count_batches(executor, source, row_counts.keys, options.batch, "batch") if options.batch else None
    if batches:
        values, classes, batch_ids = _draw_by_batch(executor, source, batches, n_rows, options.seed)
    else:
        pilot = design.pilot or draw_pilot(executor, row_counts, source.layout.columns, options)
        rates = _even_rates(np.bincount(pilot.keys), n_rows)
        kept = np.random.default_rng(options.seed).random(len(pilot.keys)) < rates[pilot.keys]
        values = pilot.values[kept]
        classes = pilot.keys[kept]
        batch_ids = np.full(len(classes), NO_BATCH)
    rows = design.encoding.standardise(values)
    kept, _ = distinct_rows(rows, classes, options.seed)
    sketch = SourceSketch.from_rows(rows[kept], classes[kept], n_classes, batch_ids[kept])
    if batches is None:
        return Sketched(sketch, (), [])
    if sketch and sketch.has_batches:
        return Sketched(sketch, _held_out_unknown(rows[kept], classes[kept], batch_ids[kept], design), [])
    n_large = int((batches.batch_rows >= LEAST_BATCH_ROWS).sum())
    return Sketched(sketch, (), [notices.few_batches(n_large, LEAST_BATCHES, LEAST_BATCH_ROWS)])


def _held_out_unknown(rows: np.ndarray, classes: np.ndarray, batches: np.ndarray, design: Design) -> tuple[float, ...]:
    """Hold some batches out in turn, and see how much of each the kernel estimator calls unknown."""
    if design.feature_map.fourier is None or classes.max() >= MANY_CLASSES:
        return ()
    feature_map = replace(design.feature_map, blocks=(design.feature_map.fourier,))
    backend = CpuBackend(feature_map)

    def summarize(chosen: np.ndarray) -> KeySummary:
        lines = rows[chosen].T.astype(np.float32)
        a, b = (backend.moments(np.ascontiguousarray(lines[:, half::2]), None) for half in (0, 1))
        return KeySummary.of_one_pass(lines.shape[1], a.count * a.mean + b.count * b.mean, (a, b))

    shares = []
    for name in np.unique(batches[batches != NO_BATCH])[-HELD_OUT_BATCHES:]:  # the ids are hashes, so in random order
        is_held = batches == name
        known = np.flatnonzero(np.bincount(classes[~is_held]) >= LEAST_ROWS)
        is_target = is_held & np.isin(classes, known)
        if is_target.sum() >= LEAST_ROWS:
            source = PreparedSource(
                [summarize(~is_held & (classes == one)) for one in known], feature_map, design.class_std
            )
            shares.append(round(KernelEstimator(source).fit(summarize(is_target)).open_set.projection.unknown, 4))
    return tuple(shares)


def _draw_by_batch(
    executor: Executor, source: Source, batches: Batches, n_rows: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw rows evenly by cell, and return their values, classes and batch ids. Small batches are pooled."""
    is_large = batches.batch_rows >= LEAST_BATCH_ROWS
    is_wanted = ~is_large | _choose_batches(batches, is_large, seed)
    wanted_rows = batches.cell_rows * is_wanted[batches.batch_of_cell]
    # A class's cells in all the small batches count as one.
    in_small = ~is_large[batches.batch_of_cell]
    pooled_cells = np.where(in_small, len(wanted_rows) + batches.class_of_cell + 1, np.arange(len(wanted_rows)))
    rates = _even_rates(np.bincount(pooled_cells, wanted_rows), n_rows)[pooled_cells] / batches.row_counts.mean_weights
    sample = draw_from_holders(executor, "batches", source, batches.row_counts, Sampler(seed, "sketch", rates))
    # 52 bits fit a float64. A batch has the same number in every model, so it stays one batch in a merge.
    ids = np.array([float(int(stable_hash(name)) >> 12) for name in batches.names])
    ids[~is_large] = NO_BATCH
    return sample.values, batches.class_of_cell[sample.keys], ids[batches.batch_of_cell[sample.keys]]


def _choose_batches(batches: Batches, is_large: np.ndarray, seed: int) -> np.ndarray:
    """Choose large batches at random. For each class that those nearly lack, add the batch with most of the class."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(is_large))
    is_chosen = np.zeros(len(is_large), bool)
    is_chosen[shuffled[:MOST_BATCHES]] = True
    cell_rows = batches.cell_rows
    for number in range(batches.class_of_cell.max() + 1):
        class_rows = cell_rows * (batches.class_of_cell == number)
        if class_rows[is_chosen[batches.batch_of_cell]].sum() < LEAST_CLASS_ROWS:
            is_chosen[batches.batch_of_cell[class_rows.argmax()]] = True
    return is_chosen


def _even_rates(sizes: np.ndarray, n_rows: int) -> np.ndarray:
    """Sampling rates that take `n_rows` in all: the whole of each small stratum, and equally many from the others."""
    ordered = np.sort(sizes)
    taken_below = np.cumsum(ordered) - ordered
    quota = ((n_rows - taken_below) / np.arange(len(sizes), 0, -1)).max()
    return np.where(sizes > 0, np.minimum(quota / np.maximum(sizes, 1), 1), 0)
