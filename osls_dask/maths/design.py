"""Choose the feature map from the pilot: the scaling of the columns, and the base frequencies."""

import numpy as np

from osls_dask.maths.feature_map import TILE_BASES, TILE_FEATURES, FeatureMap, FourierBlock, Scaling
from osls_dask.options import FitOptions

BANDWIDTH = 0.5  # the middle of the mixture, as a part of the median distance between rows
SPREAD = 3.0  # each base frequency is scaled by SPREAD^U(−1, 1); the weighting then picks among the scales
DENSE_PART = 0.25  # of the tiles; the frequencies of the others look at two columns each
EVEN_PART = 0.25  # of the columns' weight is shared equally: an unknown class may differ where the known do not
# Rows with more columns than there are base frequencies lose most of what sets the classes apart to any random
# projection. So some of their frequencies lie along the differences of the classes' means.
WIDE_COLUMNS = 64
LEARNED_PART = 0.375  # of the tiles
BINS = 16
PAIRS = 4000


def learns_directions(n_columns: int, options: FitOptions) -> bool:
    return options.bandwidth is None and n_columns > WIDE_COLUMNS and options.n_features > TILE_FEATURES


def design_feature_map(
    rows: np.ndarray, classes: np.ndarray, options: FitOptions, set_aside: np.ndarray | None = None
) -> FeatureMap:
    """`rows` is (n, d) and finite, with about as many rows of each class.

    Directions are learned only from the rows that `set_aside` marks, which must then stay out of the summaries:
    along a direction that they shaped, they lie further apart than new rows would.
    """
    rng = np.random.default_rng(options.seed)
    scaling, tiles = robust_scaling(rows), options.n_features // TILE_FEATURES
    if options.bandwidth is None:
        standardised = scaling(rows)
        bases = _mixture_bases(standardised, classes, tiles, rng)
        if set_aside is not None and len(np.unique(classes[set_aside])) > 1:
            learned = round(LEARNED_PART * tiles)  # in the place of sparse tiles, which come first
            bases[:learned] = _learned_bases(standardised[set_aside], classes[set_aside], learned, rng)
    else:  # ω ~ N(0, I/ℓ²) gives exp(−‖r‖²/2ℓ²), so u and v each take half of that variance
        bases = rng.normal(size=(tiles, TILE_BASES, rows.shape[1])) / (options.bandwidth * 2**0.5)
    return FeatureMap(scaling, (FourierBlock(bases),))


def robust_scaling(rows: np.ndarray) -> Scaling:
    """The median, and the standard deviation once wild values are pulled in to near the others."""
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    return Scaling(centre, np.array([_scale(column, middle) for column, middle in zip(rows.T, centre, strict=True)]))


def _scale(column: np.ndarray, centre: float) -> float:
    offsets = column / 2 - centre / 2  # halved, so that no difference of finite numbers overflows
    low, high = np.quantile(offsets, 0.005, method="higher"), np.quantile(offsets, 0.995, method="lower")
    if not offsets.any():  # constant: only a change in proportion to the value itself should count
        return max(abs(centre), 1e-300) if centre else 1.0
    reach = (high / 2 - low / 2) or np.median(np.abs(offsets[offsets != 0])) / 2  # the second, if nearly constant
    with np.errstate(over="ignore"):
        pulled_in = np.clip(offsets / reach, low / reach - 2, high / reach + 2)
        return float(np.clip(2 * pulled_in.std() * reach, 1e-300, 1e300))


def _mixture_bases(rows: np.ndarray, classes: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Sparse frequencies resolve a few columns finely, and dense ones see every column. Both favour the columns
    in which the classes differ. Labels enter through one number a column, too little to overfit."""
    n_columns = rows.shape[1]
    information = np.array([_information(column, classes) for column in rows.T]) + 1e-9
    weights = (1 - EVEN_PART) * information / information.sum() + EVEN_PART / n_columns

    n_dense = TILE_BASES * int(np.ceil(DENSE_PART * tiles))
    n_sparse = TILE_BASES * tiles - n_dense
    # Systematic sampling: each column is used as often as its weight says, to within one use.
    points = (np.arange(2 * n_sparse) + rng.random()) / max(2 * n_sparse, 1)
    picks = rng.permutation(np.minimum(np.searchsorted(np.cumsum(weights), points), n_columns - 1))
    angles, sparse = rng.uniform(0, 2 * np.pi, n_sparse), np.zeros((n_sparse, n_columns))
    sparse[np.arange(n_sparse), picks[:n_sparse]] = np.cos(angles)
    sparse[np.arange(n_sparse), picks[n_sparse:]] = np.sin(angles)
    sparse /= np.linalg.norm(sparse, axis=1, keepdims=True)
    dense = rng.normal(size=(n_dense, n_columns)) * np.sqrt(weights)

    scales = SPREAD ** rng.uniform(-1, 1, (n_sparse + n_dense, 1))
    bases = np.vstack([sparse, dense]) * scales / (BANDWIDTH * _median_distance(rows, weights, rng) * 2**0.5)
    return bases.reshape(tiles, TILE_BASES, n_columns)


def _learned_bases(rows: np.ndarray, classes: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Each is a random blend of the discriminants of a few classes, taken as if the columns were independent."""
    rows = np.clip(rows, -10, 10)  # one wild value must not become a class's mean
    present, classes = np.unique(classes, return_inverse=True)
    means = np.stack([rows[classes == index].mean(axis=0) for index in range(len(present))])
    discriminants = (means - means.mean(axis=0)) / ((rows - means[classes]).var(axis=0) + 0.1)
    count = tiles * TILE_BASES
    each = max(2, -(-len(present) // count))
    picks = np.concatenate([rng.permutation(len(present)) for _ in range(-(-count * each // len(present)))])
    bases = np.einsum("be,bed->bd", rng.normal(size=(count, each)), discriminants[np.resize(picks, (count, each))])
    distances = np.maximum(2**0.5 * (rows @ bases.T).std(axis=0), 1e-6)
    scales = SPREAD ** rng.uniform(-1, 1, count) / (BANDWIDTH * distances * 2**0.5)
    return (bases * scales[:, None]).reshape(tiles, TILE_BASES, -1)


def _information(column: np.ndarray, classes: np.ndarray) -> float:
    """The mutual information of a binned column and the class, with classes equally likely, less its chance level."""
    edges = np.unique(np.quantile(column, np.arange(1, BINS) / BINS))
    table = np.bincount(classes * BINS + np.searchsorted(edges, column), minlength=(classes.max() + 1) * BINS)
    table = table.reshape(-1, BINS)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    sizes = table.sum(axis=1)
    shares = table / sizes[:, None]
    observed = (shares * np.log(np.maximum(shares, 1e-300) / shares.mean(axis=0))).sum(axis=1).mean()
    chance = (table.shape[1] - 1) / 2 * (1 - 1 / len(table)) * (1 / sizes).mean()
    return max(float(observed - chance), 0.0)


def _median_distance(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> float:
    left, right = rng.integers(len(rows), size=(2, min(PAIRS, 4 * len(rows))))
    distances = np.sqrt((rows[left] - rows[right]) ** 2 @ weights)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
