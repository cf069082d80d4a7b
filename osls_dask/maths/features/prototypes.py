"""Prototypes: the centres of small clusters within each class, and the histogram of rows' distances to the nearest.

Distances show what a few hundred random frequencies cannot: scattered outliers in many columns, and hundreds of
classes. They cost far more per row, so the block has no features, and only the sampled rows are measured.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from osls_dask.maths.features.block import Role
from osls_dask.maths.features.classifiers import FOLDS, INPUT_CLIP, ClassifierBlock, TrainingSet, split_into_folds
from osls_dask.maths.summaries.histogram import BANDS, CELLS_EACH, Histogram
from osls_dask.maths.summaries.k_means import BLOCK_VALUES, cluster_means, partition, squared_distances
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.sketch import LEAST_ROWS

PROTOTYPES = 1024  # per fold, which sets the cost of a row
LEAST_EACH = 2  # the prototypes that a class may always have, however many classes there are
# A class may consist of tight clusters (*kinds*). The fold slices must cut each of them: the rows of a cluster that lay
# in one fold would have no prototype near them.
KINDS = 128
KIND_ROWS = 30
MOST_TO_PLACE = 12_000  # pilot rows that are used to set the band edges and choose the blend
SHRINKAGE = 0.3  # of the mean variance within the classes, added in every direction
# Candidate weights of the distance to prototypes in choosing a row's class. A linear discriminant has the rest.
BLENDS = (0.0, 0.1, 0.3, 0.6, 1.0)
# The band edges, as quantiles of the source rows' own distances. Most are in the tail, where even a few new rows show.
LEVELS = (0.05, 0.12, 0.25, 0.375, 0.5, 0.625, 0.75, 0.84, 0.91, 0.95, 0.975, 0.99, 0.997, 0.999)
LAST_EDGE = 1.5  # times the edge before it: rows of unchanged classes almost never reach the last band
CLEAR = 0.4  # of the median margin. Most rows keep a larger margin under drift that leaves the classes apart
EDGE_MARGIN = 1e-4  # keeps an edge off a distance that many rows share, where rounding would decide their band


class Nearness(NamedTuple):
    """How near n rows lie to the source."""

    classes: np.ndarray  # (n,), or (blends, n)
    distances: np.ndarray  # (n,): squared, to the nearest prototype of any class
    margins: np.ndarray  # (n,): the squared distance to the second nearest class, less that to the nearest


@dataclass(frozen=True, eq=False)
class PrototypeBlock(ClassifierBlock):
    """Each fold has its own prototypes and linear discriminant, made from the other folds' rows."""

    kind: ClassVar[str] = "prototypes"
    role: ClassVar[Role] = Role.PROTOTYPES

    centres: np.ndarray  # (any, d): by fold, and within that by class
    counts: np.ndarray  # (folds, classes): the number of centres, at least 1
    planes: np.ndarray  # (folds, classes, d + 1): discriminants, bias last; they give squared distances less a constant
    blend: np.ndarray  # (1,)
    edges: np.ndarray  # (BANDS − 1,): squared distances, in order
    clear_margin: np.ndarray  # (1,): a row is unclear unless its margin is larger

    def __post_init__(self) -> None:
        """Shrink the float64 arrays of a file to compact types, since the block is sent with every task."""
        for name, compact_type in {"centres": "f4", "planes": "f4", "counts": "i8"}.items():
            with np.errstate(invalid="ignore", over="ignore"):
                object.__setattr__(self, name, getattr(self, name).astype(compact_type, copy=False))

    @property
    def width(self) -> int:
        return 0

    @property
    def n_classes(self) -> int:
        """The number of classes when the block was trained. A model that reuses it through `like` may have others."""
        return int(self.counts.shape[1])

    def fits(self, n_inputs: int) -> bool:
        n_read = self.router.size
        return (
            super().fits(n_inputs)
            and self.planes.shape == (FOLDS, self.n_classes, n_read + 1)
            and self.counts.shape == (FOLDS, self.n_classes)
            and self.counts.min() > 0
            and self.centres.shape == (self.counts.sum(), n_read)
            and self.blend.shape == self.clear_margin.shape == (1,)
            and self.edges.shape == (BANDS - 1,)
        )

    def could_give(self, summary: KeySummary) -> bool:
        """Whether each non-empty sample of a summary has a histogram, with only cells that this block can produce."""
        histograms = [sample.histogram for sample in summary.samples if sample.count]
        return all(histogram and histogram.cells.max() < self.n_classes * CELLS_EACH for histogram in histograms)

    def histogram(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Histogram:
        """The histogram of (n, d) standardised rows, with optional (n,) weights."""
        (classes,), distances, margins = self.measure(rows)
        return Histogram.from_cells(
            classes * CELLS_EACH + BANDS * (margins <= self.clear_margin) + self.bands(distances), weights
        )

    def bands(self, distances: np.ndarray) -> np.ndarray:
        """Find the band of each squared distance."""
        return np.searchsorted(self.edges, distances)

    def measure(self, rows: np.ndarray) -> Nearness:
        """Find the class of (n, d) standardised rows at each of the block's blends, and their distances."""
        rows = rows[:, : self.router.size]
        folds = np.floor(rows @ self.router).astype(np.int64) % FOLDS
        classes = np.empty((len(self.blend), len(rows)), int)
        distances, margins = np.empty((2, len(rows)))
        step = max(BLOCK_VALUES // self.counts.sum(axis=1).max(), 256)
        for fold in range(FOLDS):
            members = np.flatnonzero(folds == fold)
            for start in range(0, len(members), step):
                run = members[start : start + step]
                classes[:, run], distances[run], margins[run] = self._measure_in_fold(rows[run], fold)
        return Nearness(classes, distances, margins)

    def _measure_in_fold(self, rows: np.ndarray, fold: int) -> Nearness:
        counts = self.counts[fold]
        centres = self.centres[self.counts[:fold].sum() :][: counts.sum()]
        tame = np.clip(rows, -INPUT_CLIP, INPUT_CLIP).astype(np.float32)  # an extreme value must not choose the class
        squares = squared_distances(tame, centres)
        by_prototypes = np.minimum.reduceat(squares, np.cumsum(counts) - counts, axis=1)
        by_planes = tame @ self.planes[fold, :, :-1].T + self.planes[fold, :, -1]
        classes = [(blend * by_prototypes + (1 - blend) * by_planes).argmin(axis=1) for blend in self.blend]
        # Distances from dot products round too badly for a row that is very near its prototype, so subtract instead.
        gaps = tame - centres[squares.argmin(axis=1)]
        nearest_two = np.partition(by_prototypes, min(1, self.n_classes - 1), axis=1)[:, :2]
        distances = np.einsum("nd,nd->n", gaps, gaps, dtype=float)
        return Nearness(np.array(classes), distances, nearest_two[:, -1] - nearest_two[:, 0])

    @classmethod
    def train(cls, rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Self:
        """Train the block on (n, d) standardised rows and their (n,) classes."""
        kinds = partition(rows, min(KINDS, max(len(rows) // KIND_ROWS, 1)), min(KIND_ROWS, len(rows)))
        router, training_sets = split_into_folds(rows, classes, len(rows), rng, kinds)
        fallbacks = _fallback_centres(rows, classes)
        centres, counts, planes = zip(*(_train_fold(one, fallbacks) for one in training_sets), strict=True)
        unset = np.zeros(0)
        trial = cls(router, np.vstack(centres), np.stack(counts), np.stack(planes), np.array(BLENDS), unset, unset)
        placed = rng.permutation(len(rows))[:MOST_TO_PLACE]
        found, distances, margins = trial.measure(rows[placed].astype(np.float32))
        best = (found == classes[placed]).mean(axis=1).argmax()
        edges = np.quantile(distances, LEVELS)
        edges = np.append(edges, LAST_EDGE * edges[-1]) * (1 + EDGE_MARGIN) + EDGE_MARGIN**2
        return replace(trial, blend=trial.blend[[best]], edges=edges, clear_margin=CLEAR * np.median(margins)[None])


def _fallback_centres(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The (c, d) prototypes for classes that have too few rows outside a fold: the mean of all their rows.

    A file must not reveal a row, so a class with fewer than LEAST_ROWS rows gets a point far from every row.
    """
    means = np.full((classes.max() + 1, rows.shape[1]), 3 * INPUT_CLIP)
    for number in np.flatnonzero(np.bincount(classes) >= LEAST_ROWS):
        means[number] = np.clip(rows[classes == number], -INPUT_CLIP, INPUT_CLIP).mean(axis=0)
    return means


def _train_fold(training_set: TrainingSet, fallbacks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One fold's centres, their count for each class, and its linear discriminants."""
    rows = np.clip(training_set.rows, -INPUT_CLIP, INPUT_CLIP)
    most_each = max(PROTOTYPES // len(fallbacks), LEAST_EACH)
    centres = list(fallbacks[:, None])
    means = fallbacks.copy()
    deviations = np.zeros_like(rows)
    for number in range(len(fallbacks)):
        inside = np.flatnonzero(training_set.classes == number)
        if len(inside) >= LEAST_ROWS:
            own = rows[inside]
            members = partition(own, min(len(own) // LEAST_ROWS, most_each), LEAST_ROWS)
            centres[number] = cluster_means(own, members)
            means[number] = own.mean(axis=0)
            deviations[inside] = own - means[number]
    return np.vstack(centres), np.array([len(one) for one in centres]), _discriminant(means, deviations)


def _discriminant(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The (c, d + 1) linear discriminants, from (c, d) class means and (n, d) rows' deviations from their class's.

    They give Mahalanobis distances in the within-class covariance, scaled to about the size of Euclidean distances.
    """
    n_rows, n_columns = deviations.shape
    deviations = deviations.astype(float)
    deviations /= np.sqrt((deviations**2).sum() / n_columns) or 1.0
    if n_rows >= n_columns:
        directions = np.linalg.solve(deviations.T @ deviations + SHRINKAGE * np.eye(n_columns), means.T)
    else:  # by Woodbury's identity, with no d × d matrix
        inner = np.linalg.solve(deviations @ deviations.T + SHRINKAGE * np.eye(n_rows), deviations @ means.T)
        directions = (means.T - deviations.T @ inner) / SHRINKAGE
    return np.column_stack([-2 * directions.T, (directions.T * means).sum(axis=1)])
