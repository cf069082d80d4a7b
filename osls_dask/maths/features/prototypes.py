"""Prototypes are the centres of small clusters within each class. A row is tallied by its distance to the nearest.

Distance sees what a few hundred random frequencies cannot: scattered strays in wide rows, and hundreds of classes.
It costs far more a row than they do, so the block has no features, and only the sampled rows meet it.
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

PROTOTYPES = 1024  # in a fold, which sets the cost of a row;
LEAST_EACH = 2  # but a class may have this many, however many classes there are
# A class may be made of tight kinds of row. A kind that lay in one fold would never meet a prototype of its own.
KINDS = 128
KIND_ROWS = 30
MOST_TO_PLACE = 12_000  # of the pilot's rows, to place the bands and choose the blend
SHRINKAGE = 0.3  # of the mean variance within the classes, added in every direction
# The prototypes' say in a row's class, to choose among. The rest is a linear discriminant's.
BLENDS = (0.0, 0.1, 0.3, 0.6, 1.0)
# The parts of the source's own rows below each edge between bands. They crowd in the tail, where few new rows show.
LEVELS = (0.05, 0.12, 0.25, 0.375, 0.5, 0.625, 0.75, 0.84, 0.91, 0.95, 0.975, 0.99, 0.997, 0.999)
LAST_EDGE = 1.5  # times the edge before it: still classes all but never reach the last band
CLEAR = 0.4  # of the median margin. Drift that leaves the classes apart leaves most rows more than this
EDGE_MARGIN = 1e-4  # keeps an edge off a distance that many rows share, where rounding would decide their band


class Nearness(NamedTuple):
    """How near n rows lie to the source."""

    classes: np.ndarray  # (n,), or (blends, n)
    distances: np.ndarray  # (n,): squared, to the nearest prototype of any class
    margins: np.ndarray  # (n,): by which the squared distance to the next class is larger


@dataclass(frozen=True, eq=False)
class PrototypeBlock(ClassifierBlock):
    """Each fold of the space has prototypes and a discriminant of its own, made from the other folds' rows."""

    kind: ClassVar[str] = "prototypes"
    role: ClassVar[Role] = Role.PROTOTYPES

    centres: np.ndarray  # (any, d): by fold, and within that by class
    counts: np.ndarray  # (folds, classes): of those centres, at least 1
    planes: np.ndarray  # (folds, classes, d + 1): a bias comes last. They give squared distances, less a constant
    blend: np.ndarray  # (1,)
    edges: np.ndarray  # (BANDS − 1,): squared distances, in order
    clear_margin: np.ndarray  # (1,): a row is unclear unless its margin is larger

    def __post_init__(self) -> None:
        """Files hold float64, but the block travels with every task."""
        for name, compact_type in {"centres": "f4", "planes": "f4", "counts": "i8"}.items():
            with np.errstate(invalid="ignore", over="ignore"):
                object.__setattr__(self, name, getattr(self, name).astype(compact_type, copy=False))

    @property
    def width(self) -> int:
        return 0

    @property
    def n_classes(self) -> int:
        """The classes of the fit that made it. A model that was fitted `like` that one may have others."""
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
        """Whether a summary from a file has a tally, and only such cells as these classes have."""
        histograms = [sample.histogram for sample in summary.samples if sample.count]
        return all(histogram and histogram.cells.max() < self.n_classes * CELLS_EACH for histogram in histograms)

    def histogram(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Histogram:
        """Tally (n, d) standardised rows, with any (n,) weights."""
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
        tame = np.clip(rows, -INPUT_CLIP, INPUT_CLIP).astype(np.float32)  # one wild value must not choose the class
        squares = squared_distances(tame, centres)
        by_prototypes = np.minimum.reduceat(squares, np.cumsum(counts) - counts, axis=1)
        by_planes = tame @ self.planes[fold, :, :-1].T + self.planes[fold, :, -1]
        classes = [(blend * by_prototypes + (1 - blend) * by_planes).argmin(axis=1) for blend in self.blend]
        # Products round too badly for the distance of a row that all but lies on its prototype.
        gaps = tame - centres[squares.argmin(axis=1)]
        nearest_two = np.partition(by_prototypes, min(1, self.n_classes - 1), axis=1)[:, :2]
        distances = np.einsum("nd,nd->n", gaps, gaps, dtype=float)
        return Nearness(np.array(classes), distances, nearest_two[:, -1] - nearest_two[:, 0])

    @classmethod
    def train(cls, rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Self:
        """Make it from (n, d) standardised rows and their (n,) classes."""
        kinds = partition(rows, min(KINDS, max(len(rows) // KIND_ROWS, 1)), min(KIND_ROWS, len(rows)))
        router, training_sets = split_into_folds(rows, classes, len(rows), rng, kinds)
        synthetic = _stand_ins(rows, classes)
        centres, counts, planes = zip(*(_train_fold(one, synthetic) for one in training_sets), strict=True)
        unset = np.zeros(0)
        trial = cls(router, np.vstack(centres), np.stack(counts), np.stack(planes), np.array(BLENDS), unset, unset)
        placed = rng.permutation(len(rows))[:MOST_TO_PLACE]
        found, distances, margins = trial.measure(rows[placed].astype(np.float32))
        best = (found == classes[placed]).mean(axis=1).argmax()
        edges = np.quantile(distances, LEVELS)
        edges = np.append(edges, LAST_EDGE * edges[-1]) * (1 + EDGE_MARGIN) + EDGE_MARGIN**2
        return replace(trial, blend=trial.blend[[best]], edges=edges, clear_margin=CLEAR * np.median(margins)[None])


def _stand_ins(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The (c, d) prototypes of the classes that have too few rows outside a fold: the mean of all their rows.

    A file must give no row away, so a class with too few even for that gets a point that no row is near.
    """
    means = np.full((classes.max() + 1, rows.shape[1]), 3 * INPUT_CLIP)
    for number in np.flatnonzero(np.bincount(classes) >= LEAST_ROWS):
        means[number] = np.clip(rows[classes == number], -INPUT_CLIP, INPUT_CLIP).mean(axis=0)
    return means


def _train_fold(training_set: TrainingSet, synthetic: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One fold's centres, their count for each class, and its planes."""
    rows = np.clip(training_set.rows, -INPUT_CLIP, INPUT_CLIP)
    most_each = max(PROTOTYPES // len(synthetic), LEAST_EACH)
    centres = list(synthetic[:, None])
    means = synthetic.copy()
    deviations = np.zeros_like(rows)
    for number in range(len(synthetic)):
        inside = np.flatnonzero(training_set.classes == number)
        if len(inside) >= LEAST_ROWS:
            own = rows[inside]
            members = partition(own, min(len(own) // LEAST_ROWS, most_each), LEAST_ROWS)
            centres[number] = cluster_means(own, members)
            means[number] = own.mean(axis=0)
            deviations[inside] = own - means[number]
    return np.vstack(centres), np.array([len(one) for one in centres]), _discriminant(means, deviations)


def _discriminant(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The (c, d + 1) planes, from (c, d) means and (n, d) rows' deviations from theirs.

    Distances are in the covariance within the classes, scaled so that they are about as large as plain ones.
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
