"""The sketch of a source: each class is cut into small clusters within each batch. The classifier learns from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.summaries.clusters import partition
from osls_dask.maths.summaries.sketch import LEAST_ROWS, Sketch, join_sketches

MOST_ROWS = 16_000  # that are sketched. The classifier gains little from more, and is slower for them
MOST_CENTRES = MOST_ROWS // LEAST_ROWS
NO_BATCH = 0.0  # stands for the batch of a row that has none
LEAST_BATCH_ROWS = 50  # the mean of a smaller batch says more of chance than of drift
LEAST_BATCHES = 3  # one to hold out, and two to show how batches differ


@dataclass(frozen=True, eq=False)
class SourceSketch:
    """K clusters of the source's rows."""

    sketch: Sketch
    class_rows: np.ndarray  # (K, c): the rows of each class in a cluster. Only format 2 has several classes in one
    batches: np.ndarray  # (K,): a number that stands for the name of a cluster's batch

    @classmethod
    def of(cls, rows: np.ndarray, classes: np.ndarray, n_classes: int, batches: np.ndarray) -> Self | None:
        """Sketch (n, d) rows with their (n,) classes and batches. Rows too few for a centre lose their batch."""
        _, cells, sizes = np.unique([classes, batches], axis=1, return_inverse=True, return_counts=True)
        batches = np.where(sizes[cells.ravel()] < LEAST_ROWS, NO_BATCH, batches)
        parts = []
        for number, name in np.unique([classes, batches], axis=1).T:
            own = rows[(classes == number) & (batches == name)]
            if len(own) >= LEAST_ROWS:
                sketch = Sketch.of_clusters(own, partition(own, len(own) // LEAST_ROWS, LEAST_ROWS))
                class_rows = np.outer(sketch.sampled, np.arange(n_classes) == number)
                parts.append((sketch, class_rows, np.full(len(class_rows), name)))
        if not parts:
            return None
        sketches, all_class_rows, names = zip(*parts, strict=True)
        return cls(join_sketches(list(sketches)), np.vstack(all_class_rows), np.concatenate(names))

    @property
    def n_classes(self) -> int:
        return int(self.class_rows.shape[1])

    @property
    def has_batches(self) -> bool:
        """Whether drift can be learnt from the named batches: there are enough, and most classes are in several."""
        named = np.unique(self.batches[self.batches != NO_BATCH])
        if len(named) < LEAST_BATCHES:
            return False
        holders = sum(self.class_rows[self.batches == name].sum(axis=0) >= LEAST_ROWS for name in named)
        return bool(np.median(holders) >= 2)

    def take(self, kept: np.ndarray) -> Self:
        """Keep the clusters that a mask or some indices choose."""
        return type(self)(self.sketch.take(kept), self.class_rows[kept], self.batches[kept])

    def among_classes(self, places: list[int], n_classes: int) -> Self:
        """Give its classes these places among more classes."""
        class_rows = np.zeros((len(self.class_rows), n_classes))
        class_rows[:, places] = self.class_rows
        return type(self)(self.sketch, class_rows, self.batches)

    def __add__(self, other: "SourceSketch") -> "SourceSketch":
        """Of both sources. Surplus clusters are dropped, not pooled, so that the rest stay as fine as a target's."""
        joined = SourceSketch(
            join_sketches([self.sketch, other.sketch]),
            np.vstack([self.class_rows, other.class_rows]),
            np.concatenate([self.batches, other.batches]),
        )
        # A cluster's turn is a random place within its class in its batch, so the crowded ones lose theirs first.
        cells = np.column_stack([joined.batches, joined.class_rows.argmax(axis=1)])
        _, cell_numbers, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        turns = np.random.default_rng(0).random(len(cells)) * sizes[cell_numbers.ravel()]
        turns[joined.class_rows.argmax(axis=0)] = -1  # no class is lost
        return joined.take(np.sort(np.argsort(turns, kind="stable")[:MOST_CENTRES]))

    def __sizeof__(self) -> int:
        return self.sketch.__sizeof__() + self.class_rows.nbytes
