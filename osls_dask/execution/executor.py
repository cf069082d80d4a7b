"""Run a pass over the rows: cut the pieces into tasks, show progress, map, reduce, and resume from a checkpoint.

A `RowPass` declares what to read and what to compute. The `Executor` decides how that work is scheduled.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from osls_dask.execution.capacity import TaskSizes, bundle
from osls_dask.execution.checkpoint import Checkpoint, Saving
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Pending, Runner
from osls_dask.lake.batch import Batch, Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.schemas import entry_of
from osls_dask.lake.piece import Piece, piece_rows
from osls_dask.notices import Notice
from osls_dask.options import PassOptions

Part = TypeVar("Part")
# Starts the tasks that combine a pass's results, given the pending results and each task's slice of the pieces.
Reduce = Callable[[Runner, list[Pending], list[slice]], Sequence[Pending]]

REPORT_SECONDS = 0.5
PIECE_SECONDS = 1e-3  # of Python, for a piece however small
VALUE_SECONDS = 1e-8  # what a pass usually spends on a value, as the default features do


@dataclass(frozen=True)
class Chunk:
    """The pieces that one task reads."""

    pieces: Sequence[Piece]
    wanted: Wanted
    meter: Meter

    def batches(self) -> Iterator[Batch]:
        """Yield the pieces' batches in order. They count towards the progress as they are used."""
        done = 0
        due = time.monotonic() + REPORT_SECONDS
        for piece in self.pieces:
            for batch in piece.read(self.wanted):
                yield batch
                done += batch.rows
                if time.monotonic() > due:
                    self.report(done)
                    due = time.monotonic() + REPORT_SECONDS
        self.report(done)

    def report(self, rows_done: int) -> None:
        """Tell the progress display."""
        self.meter.report(str(self.pieces[0].first_row), rows_done)


def gather_all(runner: Runner, parts: list[Pending], chunks: list[slice]) -> list[Pending]:
    """The `Reduce` that combines nothing: every task's result comes to the driver."""
    return parts


def in_tree(name: str, combine: Callable[[list[Part]], Part]) -> Reduce:
    """The `Reduce` that combines the results on the workers, in their order, until one is left."""
    return lambda runner, parts, _: [runner.reduce(name, combine, parts)]


@dataclass(frozen=True, eq=False)
class RowPass(Generic[Part]):
    """What to do with the rows, apart from how it is scheduled."""

    name: str  # of its tasks, on Dask's dashboard
    title: str  # of its progress bar
    wanted: Wanted
    read: Callable[[Chunk], Part]  # runs on the workers
    reduce: Reduce = gather_all
    saving: Saving[Part] | None = None  # without it, the pass is done again on a rerun
    least_loads: np.ndarray | float = 0.0  # for each piece, where the result's size should limit a task
    seconds: float | None = None  # of one core, for the work after reading, if known

    def cost(self, pieces: Sequence[Piece]) -> float:
        """Estimate the seconds of one core that the pass needs to read and process these pieces."""
        n_values = self.wanted.row_cost + len(self.wanted.other_names)
        usual = float(piece_rows(pieces).sum()) * n_values * VALUE_SECONDS
        return sum(piece.reading_seconds(n_values) for piece in pieces) + (self.seconds or usual)


@dataclass(frozen=True)
class Executor:
    """Runs the passes of one job over one data set."""

    runner: Runner
    chunk_rows: int | None
    fixed_sizes: TaskSizes | None = None  # set where a rerun must cut the tasks in the same way
    checkpoint: Checkpoint | None = None

    @classmethod
    def start(cls, runner: Runner, options: PassOptions) -> Self:
        """Make an executor with no checkpoint."""
        return cls(runner, options.chunk_rows)

    @classmethod
    def resume(cls, runner: Runner, options: PassOptions, data: Dataset, wanted: Wanted, settings: object) -> Self:
        """Make an executor with the options' checkpoint, if any. `settings` is all else that the results depend on."""
        executor = cls.start(runner, options)
        if options.checkpoint is None:
            return executor
        depends_on = [[entry_of(column) for column in wanted.columns], wanted.keying, settings]
        depends_on += [options.where, options.weight, options.decimal]
        checkpoint = Checkpoint.open(options.checkpoint, data.role, data.identity(wanted), depends_on, executor.sizes)
        return cls(runner, options.chunk_rows, checkpoint.sizes, checkpoint)

    @property
    def sizes(self) -> TaskSizes:
        """The task sizes for the cluster as it is now. This may start the cluster, so check the input first."""
        return self.fixed_sizes or TaskSizes.choose(self.runner.capacity, self.chunk_rows)

    @property
    def warnings(self) -> Sequence[Notice]:
        return self.checkpoint.warnings if self.checkpoint else ()

    def run(self, row_pass: RowPass[Any], pieces: Sequence[Piece]) -> list[Any]:
        """Run the pass, and return the results of the tasks that its `reduce` starts."""
        self.runner.expect(row_pass.cost(pieces))
        self.runner.expect(len(pieces) * PIECE_SECONDS, in_python=True)
        with self.runner.watch(row_pass.title, int(piece_rows(pieces).sum())) as meter:
            return self.runner.run(partial(self.submit, row_pass, pieces, meter))

    def submit(self, row_pass: RowPass[Any], pieces: Sequence[Piece], meter: Meter) -> Sequence[Pending]:
        """Start the pass's tasks, and do not wait for them."""
        loads = self.sizes.loads(piece_rows(pieces), row_pass.wanted.row_cost)
        chunks = bundle(np.maximum(loads, row_pass.least_loads))
        read = row_pass.read
        if self.checkpoint and row_pass.saving:
            read = partial(_load_or_read, self.checkpoint, row_pass.saving, read)
        task = partial(_read_chunk, read, row_pass.wanted, meter)
        parts = self.runner.map(row_pass.name, task, [pieces[chunk] for chunk in chunks])
        return row_pass.reduce(self.runner, parts, chunks)


def _read_chunk(read: Callable[[Chunk], Part], wanted: Wanted, meter: Meter, pieces: Sequence[Piece]) -> Part:
    return read(Chunk(pieces, wanted, meter))


def _load_or_read(checkpoint: Checkpoint, saving: Saving[Part], read: Callable[[Chunk], Part], chunk: Chunk) -> Part:
    part = checkpoint.load(saving, chunk.pieces)
    if part is not None:
        chunk.report(sum(piece.rows for piece in chunk.pieces))
        return part
    checkpoint.check_visible()
    part = read(chunk)
    checkpoint.save(saving, chunk.pieces, part)
    return part
