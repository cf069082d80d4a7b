"""A sketch says where some rows lie without holding any: it is the centres of small clusters, and their sizes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.summaries.k_means import cluster_means, partition, renumbered, squared_distances

LEAST_ROWS = 5  # per centre, so that no file reveals a row
MOST_CENTRES = 512
# Wide rows get fewer centres, down to LEAST_CENTRES, so that a sketch stays near a megabyte.
MOST_VALUES = 131_072
LEAST_CENTRES = 32

MOST_ROWS = 16_000  # source rows are sketched. The classifier gains little from more, and is slower for them
MOST_SOURCE_CENTRES = MOST_ROWS // LEAST_ROWS
NO_BATCH = 0.0  # stands for the batch of a row that has none
LEAST_BATCH_ROWS = 50  # the mean of a smaller batch says more of chance than of drift
LEAST_BATCHES = 3  # one to hold out, and two to show how batches differ


def most_centres(n_inputs: int) -> int:
    """The most centres that a sketch of rows with `n_inputs` values may have."""
    return int(np.clip(MOST_VALUES // n_inputs, LEAST_CENTRES, MOST_CENTRES))


@dataclass(frozen=True, eq=False)
class Sketch:
    """K clusters of standardised rows."""

    centres: np.ndarray  # (K, d)
    scatter: np.ndarray  # (K,): the mean squared distance from a cluster's rows to its centre
    sampled: np.ndarray  # (K,): each cluster's sampled rows; their effective number, if weighted
    weights: np.ndarray  # (K,): the rows, or the weight, that each cluster stands for in the whole data

    @classmethod
    def from_rows(cls, rows: np.ndarray, weights: np.ndarray | None = None) -> Self | None:
        """Sketch (n, d) rows, unless they are too few for a single centre.

        Optional (n,) weights set only the clusters' sizes: a weighted centre could reveal a heavy row.
        """
        if len(rows) < LEAST_ROWS:
            return None
        count = min(len(rows) // LEAST_ROWS, most_centres(rows.shape[1]))
        members = partition(rows, count, LEAST_ROWS)
        sketch = cls.of_clusters(rows, members)
        if weights is None:
            return sketch
        masses = np.bincount(members, weights)
        return cls(sketch.centres, sketch.scatter, masses**2 / np.bincount(members, weights**2), masses)

    @classmethod
    def of_clusters(cls, rows: np.ndarray, members: np.ndarray) -> Self:
        """Sketch (n, d) rows whose (n,) clusters are known."""
        centres = cluster_means(rows, members)
        scatter = cluster_means(((rows - centres[members]) ** 2).sum(axis=1), members)
        sampled = np.bincount(members).astype(float)
        return cls(centres, scatter, sampled, sampled)

    @property
    def parts(self) -> np.ndarray:
        """The fraction of the weight that each centre stands for, (K,)."""
        return self.weights / self.weights.sum()

    @property
    def squares(self) -> np.ndarray:
        """Σ (w / Σ w)² over each cluster's rows, (K,)."""
        return self.parts**2 / self.sampled

    @property
    def effective_rows(self) -> float:
        """Kish's effective size of the sample."""
        return float(1 / self.squares.sum())

    def standing_for(self, rows: float) -> Self:
        """Scale the weights to a total."""
        return type(self)(self.centres, self.scatter, self.sampled, self.parts * rows)

    def take(self, kept: np.ndarray) -> Self:
        """Keep the centres that a mask or some indices choose."""
        return type(self)(self.centres[kept], self.scatter[kept], self.sampled[kept], self.weights[kept])

    def __add__(self, other: "Sketch") -> "Sketch":
        """Merge two sketches, joining the nearest clusters until at most `most_centres` are left."""
        joined = join_sketches([self, other])
        while (surplus := len(joined.centres) - most_centres(joined.centres.shape[1])) > 0:
            joined = joined._pooled(_cheapest_pairs(joined, surplus))
        return joined

    def __sizeof__(self) -> int:
        return self.centres.nbytes + 3 * self.scatter.nbytes

    def _pooled(self, members: np.ndarray) -> "Sketch":
        centres = cluster_means(self.centres, members, self.weights)
        gaps = ((self.centres - centres[members]) ** 2).sum(axis=1)
        scatter = cluster_means(self.scatter + gaps, members, self.weights)
        sampled = np.bincount(members, self.parts) ** 2 / np.bincount(members, self.squares)
        return Sketch(centres, scatter, sampled, np.bincount(members, self.weights))


def join_sketches(sketches: list[Sketch]) -> Sketch:
    """Put the centres of several sketches side by side."""
    return Sketch(
        centres=np.vstack([sketch.centres for sketch in sketches]),
        scatter=np.concatenate([sketch.scatter for sketch in sketches]),
        sampled=np.concatenate([sketch.sampled for sketch in sketches]),
        weights=np.concatenate([sketch.weights for sketch in sketches]),
    )


def _cheapest_pairs(sketch: Sketch, most_pairs: int) -> np.ndarray:
    """Number the centres so that the pairs whose union adds least scatter (Ward's criterion) share a number."""
    costs = squared_distances(sketch.centres, sketch.centres) / np.add.outer(1 / sketch.weights, 1 / sketch.weights)
    np.fill_diagonal(costs, np.inf)
    partners = costs.argmin(axis=1)
    members = np.arange(len(costs))
    is_paired = np.zeros(len(costs), bool)
    # Only the cheaper half may pair in one round, so that a small, far cluster keeps its own centre.
    for index in np.argsort(costs.min(axis=1), kind="stable")[: min(most_pairs, len(costs) // 2)]:
        pair = [index, partners[index]]
        if not is_paired[pair].any():
            members[pair] = index
            is_paired[pair] = True
    return renumbered(members)


@dataclass(frozen=True, eq=False)
class SourceSketch:
    """K clusters of the source's rows, with the class and the batch of each."""

    sketch: Sketch
    class_rows: np.ndarray  # (K, c): the rows of each class in a cluster. Only format 2 has several classes in one
    batches: np.ndarray  # (K,): a number that stands for the name of a cluster's batch

    @classmethod
    def from_rows(cls, rows: np.ndarray, classes: np.ndarray, n_classes: int, batches: np.ndarray) -> Self | None:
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
        """Renumber the classes: class i becomes `places[i]`, of `n_classes` in all."""
        class_rows = np.zeros((len(self.class_rows), n_classes))
        class_rows[:, places] = self.class_rows
        return type(self)(self.sketch, class_rows, self.batches)

    def __add__(self, other: "SourceSketch") -> "SourceSketch":
        """Merge two sources. Surplus clusters are dropped, not joined, so that the rest stay as fine as a target's."""
        joined = SourceSketch(
            join_sketches([self.sketch, other.sketch]),
            np.vstack([self.class_rows, other.class_rows]),
            np.concatenate([self.batches, other.batches]),
        )
        # A cluster's turn is uniform from 0 to the number of clusters of its class and batch. The lowest turns are
        # kept, so the largest such cells lose clusters first.
        cells = np.column_stack([joined.batches, joined.class_rows.argmax(axis=1)])
        _, cell_numbers, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        turns = np.random.default_rng(0).random(len(cells)) * sizes[cell_numbers.ravel()]
        turns[joined.class_rows.argmax(axis=0)] = -1  # no class is lost
        return joined.take(np.sort(np.argsort(turns, kind="stable")[:MOST_SOURCE_CENTRES]))

    def __sizeof__(self) -> int:
        return self.sketch.__sizeof__() + self.class_rows.nbytes
