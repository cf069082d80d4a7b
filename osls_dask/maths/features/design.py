"""Choose the feature map from the pilot sample."""

from typing import NamedTuple

import numpy as np

from osls_dask.maths.features import fourier
from osls_dask.maths.features.block import Block, LinearBlock, NoFeatures, ScoresBlock
from osls_dask.maths.features.classifiers import HIDDEN_UNITS, NETWORK_CLASSES, train_forest, train_network
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.features.fourier import TILE_FEATURES, FourierBlock
from osls_dask.maths.features.landmarks import LANDMARK_KINDS, MOST_LANDMARKS, cluster_centres
from osls_dask.maths.features.prototypes import PrototypeBlock
from osls_dask.maths.summaries.key_summary import MANY_CLASSES
from osls_dask.options import FitOptions, KernelOptions

DISTINCT_ROWS_EACH = 10  # needed per class, if a classifier is used without a kernel
HEAP = 0.5  # a column with this fraction of its rows at one value is taken for a level, a flag or a sparse count


def within_class_std(rows: np.ndarray, classes: np.ndarray, is_measure: np.ndarray | bool = True) -> np.ndarray:
    """The (d,) within-class standard deviations, from (n, d) standardised rows and their (n,) classes.

    They are 0 where the (d,) mask `is_measure` is false, so that no drift moves an input that encodes a level or a
    null.
    """
    rows = np.clip(rows, -10, 10)  # one extreme value must not set the deviation
    variances = [rows[classes == index].var(axis=0) for index in np.unique(classes)]
    return np.asarray(np.sqrt(np.mean(variances, axis=0)) * is_measure)


class ConstantColumns(NoFeatures):
    """Every column is constant, and the kernel has no features of such rows."""


class TooFewDistinctRows(NoFeatures):
    """A classifier without a kernel needs more distinct rows: cross-fitting never scores a value it was trained on."""


class TrainingRows(NamedTuple):
    """The pilot sample that the feature map is chosen from, with about equally many rows of each class."""

    rows: np.ndarray  # (n, d): the standardised features, without any scores
    classes: np.ndarray  # (n,): from 0 to c − 1
    set_aside: np.ndarray  # (n,): whether the row stays out of the summaries, so that a block may fit it closely
    is_measure: np.ndarray | None = None  # (d,): false for the inputs that stand for levels and nulls


def design_feature_map(
    training: TrainingRows, options: FitOptions, n_scores: int = 0, open_set_only: bool = False
) -> FeatureMap:
    """Build the kernel, classifier, scores and prototype blocks, as far as the options and the rows call for each.

    The map reads the d features and then `n_scores` scores. If it will serve the open set only, nothing is trained that
    `FeatureMap.for_open_set` would drop. Raises NoFeatures if the rows cannot give such a map.
    """
    rng = np.random.default_rng(options.seed)
    n_columns = training.rows.shape[1]
    blocks: list[Block] = []
    if options.kernel != "none":
        blocks.append(_kernel_block(training, options, rng))
    classifier = _choose_classifier(options, int(training.classes.max()) + 1, open_set_only)
    if classifier != "none":
        if options.kernel == "none":
            _check_distinct_rows(training)
        blocks.append(_classifier_block(classifier, training, rng))
    if n_scores:
        blocks.append(ScoresBlock(np.array([n_columns, n_columns + n_scores])))
    if may_have_prototypes(options) and _needs_prototypes(training):
        blocks.append(PrototypeBlock.train(training.rows, training.classes, rng))
    return FeatureMap(n_columns + n_scores, tuple(blocks))


def may_have_prototypes(options: FitOptions) -> bool:
    """Whether the fit may add prototypes. It adds none if the user chose the kernel or the bandwidth."""
    return _is_default_kernel(options)


def sets_rows_aside(n_columns: int, options: FitOptions) -> bool:
    """Whether the kernel's block is fitted so closely to some rows that they must stay out of the summaries."""
    # Up to a point, a forest finds what sets the classes apart by itself, and at no cost in rows.
    most_columns = fourier.WIDE_COLUMNS * (4 if options.classifier == "forest" else 1)
    is_wide = n_columns > most_columns and options.n_features > TILE_FEATURES
    return options.kernel == "energy" or (is_wide and _is_default_kernel(options))


def least_width(n_columns: int, options: FitOptions) -> int:
    """The number of the kernel's features, which is known before the pilot sample is drawn."""
    return {"linear": n_columns, "none": 1}.get(options.kernel, options.n_features)


def plain_kernel(
    rows: np.ndarray, options: KernelOptions, rng: np.random.Generator, may_hold_rows: bool = False
) -> Block:
    """The features of exactly the named kernel, from (n, d) standardised rows.

    With `may_hold_rows`, the rows themselves may be the landmarks. Such a block must never be stored.
    """
    n_columns = rows.shape[1]
    if options.kernel == "linear":
        return LinearBlock(np.array([0, n_columns]))
    if options.kernel in LANDMARK_KINDS:
        gamma = (options.bandwidth or n_columns**0.5) ** -2
        count = min(options.n_features, MOST_LANDMARKS)
        landmarks = rows if may_hold_rows and len(rows) <= count else cluster_centres(rows, count, rng)
        return LANDMARK_KINDS[options.kernel].on(landmarks, np.array([gamma, options.coef0, options.degree], float))
    bandwidth = options.bandwidth or fourier.kernel_distance(options.kernel, rows, rng)
    tiles = options.n_features // TILE_FEATURES
    return FourierBlock(fourier.kernel_bases(options.kernel, bandwidth, tiles, n_columns, rng))


def _is_default_kernel(options: KernelOptions) -> bool:
    return options.kernel == "gaussian" and options.bandwidth is None


def _needs_prototypes(training: TrainingRows) -> bool:
    """Whether the rows have many columns, many classes, or levels and counts. Otherwise features alone do well."""
    rows = training.rows
    if rows.shape[1] > fourier.WIDE_COLUMNS or training.classes.max() >= MANY_CLASSES:
        return True
    at_median = (rows == np.median(rows, axis=0)).mean(axis=0)
    is_level = training.is_measure is not None and not training.is_measure.all()
    return is_level or bool(((at_median >= HEAP) & (at_median < 1)).any())


def _kernel_block(training: TrainingRows, options: FitOptions, rng: np.random.Generator) -> Block:
    rows, classes, set_aside, is_measure = training
    tiles = options.n_features // TILE_FEATURES
    if _is_default_kernel(options):
        bases = fourier.default_bases(rows, classes, set_aside, tiles, rng)
        if is_measure is not None:
            bases = fourier.with_level_bases(bases, rows, classes, is_measure, rng)
        return FourierBlock(bases)
    if options.kernel in ("laplacian", "cauchy") and options.bandwidth is None:
        return FourierBlock(fourier.spread_bases(options.kernel, rows, tiles, rng))
    if options.kernel in ("linear", *LANDMARK_KINDS) and not rows.any():
        raise ConstantColumns
    return plain_kernel(rows[set_aside] if set_aside.any() else rows, options, rng)


def _choose_classifier(options: FitOptions, n_classes: int, open_set_only: bool) -> str:
    """One of none, linear, network and forest. `auto` adds none to the user's own kernel, bandwidth or scores."""
    if options.classifier != "auto":
        return options.classifier
    if options.score_columns:
        return "none"
    if options.kernel == "none":
        return "network" if n_classes <= NETWORK_CLASSES else "linear"
    if _is_default_kernel(options) and 1 < n_classes <= NETWORK_CLASSES and not open_set_only:
        return "network"
    return "none"


def _classifier_block(classifier: str, training: TrainingRows, rng: np.random.Generator) -> Block:
    if classifier == "forest":
        return train_forest(training.rows, training.classes, rng)
    units = HIDDEN_UNITS if classifier == "network" else 0
    return train_network(training.rows, training.classes, units, rng)


def _check_distinct_rows(training: TrainingRows) -> None:
    needed = min(DISTINCT_ROWS_EACH * (training.classes.max() + 1), len(training.rows) / 2)
    if len(np.unique(training.rows, axis=0)) < needed:
        raise TooFewDistinctRows
