"""The classifiers whose probabilities are features: a small network, and scikit-learn's forest.

A row's fold follows from its values, not from its place in the data. So no row, nor any copy of it, is scored by a
classifier that was trained on it, and the source and the target go through exactly the same function.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from osls_dask.maths.features.block import CLIP, LIGHT_RIDGE, Block, Role
from osls_dask.maths.networks import train_on_sample

_filter_lock = threading.Lock()

FOLDS = 4
INPUT_CLIP = 10.0  # standard deviations; an extreme value must not set the fold slices, or swamp a network
# Fold slices per standard deviation of the tightest class, so that every class has rows in every fold. Much thinner
# slices would put near copies of a row in different folds, and a forest would then recognise them.
SLICES = 3
MOST_SLICES = 256  # per standard deviation of all rows

# The CUDA kernel keeps this many hidden units and classes in registers.
HIDDEN_UNITS = 32
NETWORK_CLASSES = 64
NETWORK_ROWS = 12_000
NETWORK_PENALTY = 0.3  # on the squared weights
LINEAR_PENALTY = 0.1
ABSENT = -30.0  # the logit of a class that a fold's training rows lack

FOREST_ROWS = 24_000
TREES = 48  # in a fold
MOST_TREES = 255  # per fold in a model file, since votes are counted in bytes
LEAVES = 1024
KNOTS = (0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95)
MOST_FEATURES = 512  # with many classes, there are fewer knots
COMPACT_TYPES = {"roots": "u4", "columns": "u2", "thresholds": "f4", "lefts": "u4", "votes": "u2"}


@contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    """Ignore the warnings that begin with `message`.

    Warning filters are global to the process. Without the lock, one thread could restore another's filter for good.
    """
    with _filter_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message)
        yield


@dataclass(frozen=True, eq=False)
class ClassifierBlock(Block):
    """A cross-fitted block. Row z is in fold ⌊router · z⌋ mod 4, so parallel slices go to the folds in turn.

    Unlike a hash, slices keep most near copies of a row in its fold.
    """

    role: ClassVar[Role] = Role.CLASSIFIER

    router: np.ndarray  # (d,)

    def fits(self, n_inputs: int) -> bool:
        return self.router.ndim == 1 and 0 < len(self.router) <= n_inputs


class TrainingSet(NamedTuple):
    """The rows outside one fold."""

    rows: np.ndarray  # (n, d) float32
    classes: np.ndarray  # (n,)
    seed: int


def split_into_folds(
    rows: np.ndarray, classes: np.ndarray, most_rows: int, rng: np.random.Generator, kinds: np.ndarray | None = None
) -> tuple[np.ndarray, list[TrainingSet]]:
    """The (d,) router, and each fold's training set, from up to `most_rows` of the (n, d) standardised rows.

    `kinds` are optional (n,) cluster numbers, finer than the classes. Each such cluster then has rows in every fold.
    """
    router = _choose_router(rows, classes if kinds is None else kinds, rng)
    kept = _take_evenly(classes, most_rows, rng)
    rows = rows[kept].astype(np.float32)
    classes = classes[kept]
    folds = np.floor(rows @ router).astype(np.int64) % FOLDS
    training_sets = []
    for fold in range(FOLDS):
        outside = folds != fold
        training_sets.append(TrainingSet(rows[outside], classes[outside], seed=int(rng.integers(2**31))))
    return router, training_sets


def _choose_router(rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    direction = rng.normal(size=rows.shape[1:])
    places = np.clip(rows, -INPUT_CLIP, INPUT_CLIP) @ direction
    by_class = (places[classes == index] for index in np.unique(classes))
    tightest = min((part.std() for part in by_class if len(part) >= 2 * FOLDS), default=places.std())
    thickness = max(tightest / SLICES, places.std() / MOST_SLICES, 1e-3)
    return direction / thickness


def _take_evenly(classes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of up to `most` rows, taken from the classes in turn."""
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    class_starts = np.searchsorted(classes[by_class], classes[by_class])
    turns = np.arange(len(by_class)) - class_starts
    return by_class[np.argsort(turns, kind="stable")[:most]]


@dataclass(frozen=True, eq=False)
class NetworkBlock(ClassifierBlock):
    """The softmax probabilities of a network with one ReLU layer, or with none (logistic regression)."""

    kind: ClassVar[str] = "network"

    hidden: np.ndarray  # (folds, units, d + 1); a bias comes last
    output: np.ndarray  # (folds, classes, (units or d) + 1)

    @property
    def width(self) -> int:
        return self.output.shape[1]

    @property
    def units(self) -> int:
        return self.hidden.shape[1]

    def fits(self, n_inputs: int) -> bool:
        n_read = self.router.size
        return (
            super().fits(n_inputs)
            and self.hidden.shape == (FOLDS, self.units, n_read + 1)
            and self.output.shape == (FOLDS, self.width, (self.units or n_read) + 1)
        )

    def ridge_unit(self, mean_square: float) -> float:
        return LIGHT_RIDGE


def train_network(rows: np.ndarray, classes: np.ndarray, units: int, rng: np.random.Generator) -> NetworkBlock:
    """Train a network per fold on (n, d) standardised rows and (n,) classes. `units=0` is logistic regression."""
    n_classes = int(classes.max()) + 1
    router, training_sets = split_into_folds(rows, classes, NETWORK_ROWS, rng)
    # With more threads, sums would round differently from one machine to the next.
    with threadpool_limits(1):
        layers = [_train_layers(training_set, n_classes, units) for training_set in training_sets]
    hidden, output = zip(*layers, strict=True)
    return NetworkBlock(router, np.stack(hidden), np.stack(output))


def _train_layers(training_set: TrainingSet, n_classes: int, units: int) -> tuple[np.ndarray, np.ndarray]:
    """One fold's hidden layer and output layer."""
    rows, classes, seed = training_set
    rows = np.clip(rows, -INPUT_CLIP, INPUT_CLIP)
    present = np.unique(classes)
    hidden = np.zeros((units, rows.shape[1] + 1))
    output = np.zeros((n_classes, (units or rows.shape[1]) + 1))
    output[:, -1] = ABSENT
    output[present] = 0
    if len(present) < 2:
        return hidden, output
    sizes = [units, len(present)] if units else [len(present)]
    penalty = NETWORK_PENALTY if units else LINEAR_PENALTY
    network = train_on_sample(rows, np.searchsorted(present, classes), sizes, penalty, np.random.default_rng(seed))
    output[present] = network.layers[-1]
    if units:
        hidden[:] = network.layers[0]
    return hidden, output


@dataclass(frozen=True, eq=False)
class ForestBlock(ClassifierBlock):
    """The hinge features (p − t)₊ / (1 − t), for each knot t and each class's fraction p of the trees' votes.

    The first knot is 0. Higher knots let a weighting count only rows on which the trees agree, which are seldom
    unknown.
    """

    kind: ClassVar[str] = "forest"

    knots: np.ndarray
    classes: np.ndarray  # 0, 1, …
    roots: np.ndarray  # (folds, trees)
    # For each node: go to node left + (z[column] > threshold). A leaf leads to itself, and votes for a class.
    columns: np.ndarray
    thresholds: np.ndarray
    lefts: np.ndarray
    votes: np.ndarray

    def __post_init__(self) -> None:
        """Shrink the float64 arrays of a file to compact types, since the forest is sent with every task."""
        for name, compact_type in COMPACT_TYPES.items():
            with np.errstate(invalid="ignore", over="ignore"):
                object.__setattr__(self, name, getattr(self, name).astype(compact_type))

    @property
    def width(self) -> int:
        return len(self.knots) * len(self.classes)

    def fits(self, n_inputs: int) -> bool:
        return super().fits(n_inputs) and self._has_right_shapes() and self._stays_in_bounds()

    def ridge_unit(self, mean_square: float) -> float:
        return 0.015

    def _has_right_shapes(self) -> bool:
        node_arrays = (self.columns, self.thresholds, self.lefts, self.votes)
        return (
            self.knots.ndim == self.classes.ndim == 1
            and all(array.shape == (self.lefts.size,) for array in node_arrays)
            and self.roots.ndim == 2
            and len(self.roots) == FOLDS
            and 0 < self.roots.shape[1] <= MOST_TREES
        )

    def _stays_in_bounds(self) -> bool:
        """Whether every path from a root ends at a leaf, and reads only columns and classes that exist."""
        nodes = np.arange(self.lefts.size)
        is_leaf = (self.lefts == nodes) & (self.thresholds > CLIP)
        leads_onward = (nodes < self.lefts) & (self.lefts + 1.0 < len(nodes))
        return bool(
            (is_leaf | leads_onward).all()
            and (self.knots < 1).all()
            and self.roots.max() < len(nodes)
            and self.columns.max() < len(self.router)
            and self.votes.max() < len(self.classes)
        )


class _Tree(NamedTuple):
    """The arrays of one tree's nodes, which are numbered from 0."""

    columns: np.ndarray
    thresholds: np.ndarray
    lefts: np.ndarray
    votes: np.ndarray


def train_forest(rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> ForestBlock:
    """Train a forest for each fold, on (n, d) standardised rows and their (n,) classes."""
    n_classes = int(classes.max()) + 1
    router, training_sets = split_into_folds(rows, classes, FOREST_ROWS, rng)
    trees = [tree for training_set in training_sets for tree in _train_trees(training_set)]
    roots = np.cumsum([0, *(len(tree.lefts) for tree in trees[:-1])])
    return ForestBlock(
        router=router,
        knots=_choose_knots(n_classes),
        classes=np.arange(n_classes),
        roots=roots.reshape(FOLDS, -1),
        columns=np.concatenate([tree.columns for tree in trees]),
        thresholds=np.concatenate([tree.thresholds for tree in trees]),
        lefts=np.concatenate([root + tree.lefts for root, tree in zip(roots, trees, strict=True)]),
        votes=np.concatenate([tree.votes for tree in trees]),
    )


def _choose_knots(n_classes: int) -> np.ndarray:
    count = int(np.clip(MOST_FEATURES // n_classes, 1, len(KNOTS)))
    chosen = np.linspace(0, len(KNOTS) - 1, count).round().astype(int)
    return np.array(KNOTS, float)[chosen]


def _train_trees(training_set: TrainingSet) -> list[_Tree]:
    from sklearn.ensemble import RandomForestClassifier

    rows, classes, seed = training_set
    if not len(rows):  # every row lies in this fold
        rows = np.zeros((1, rows.shape[1]))
        classes = np.zeros(1, int)
    with ignoring_warnings("The number of unique classes"):
        forest = RandomForestClassifier(TREES, max_leaf_nodes=LEAVES, random_state=seed, n_jobs=-1).fit(rows, classes)
    return [_as_arrays(estimator.tree_, forest.classes_) for estimator in forest.estimators_]


def _as_arrays(tree: Any, classes: np.ndarray) -> _Tree:
    """A scikit-learn tree, renumbered so that each right child follows its left."""
    is_leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])[~is_leaf]
    order = np.append(0, children)
    new_numbers = np.argsort(order)
    # Rounded down to float32, a threshold divides float32 values as before.
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds)
    return _Tree(
        columns=np.where(is_leaf, 0, tree.feature)[order],
        thresholds=np.where(is_leaf, 2 * CLIP, thresholds)[order],
        lefts=np.where(is_leaf, new_numbers, new_numbers[tree.children_left])[order],
        votes=classes[tree.value[:, 0].argmax(axis=1)][order],
    )
