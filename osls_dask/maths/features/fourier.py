"""Random Fourier features, the default kernel's block, and how their frequencies are chosen."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from osls_dask.maths.features.block import Block, Role

TILE_BASES = 8  # u_1..u_4, then v_1..v_4
TILE_FEATURES = 64  # a cosine and a sine for each of the 32 frequencies u_a ± v_b

BANDWIDTH = 0.5  # the central bandwidth of the mixture, as a fraction of the median distance between rows
SPREAD = 3.0  # each base frequency is scaled by SPREAD^U(−1, 1); the weighting then picks among the scales
DENSE_PART = 0.25  # the fraction of tiles that read all columns; other tiles' base frequencies read two columns each
EVEN_PART = 0.25  # of the columns' weight is shared equally: an unknown class may differ in any column
# Rows with more columns than there are base frequencies lose most of what sets the classes apart to any random
# projection. So some of their frequencies lie along the differences of the classes' means.
WIDE_COLUMNS = 64
LEARNED_PART = 0.375  # the fraction of tiles that follow those differences
LEVEL_PART = 0.25  # the fraction of tiles that read only the inputs of levels and nulls, if there are any
LEVEL_RATE = 3.5  # radians per standardised unit: the phases of two levels then have little in common
DENSE_LEVELS = 4  # the mean number of level inputs that a dense base frequency reads
BINS = 16  # per column, to measure its mutual information with the class
PAIRS = 4000  # of rows, to measure their median distance


@dataclass(frozen=True, eq=False)
class FourierBlock(Block):
    """√(2/D) [cos ω·z …, sin ω·z …], with the frequencies ω = u_a ± v_b.

    By angle addition, the 64 features of a tile follow from the sines and cosines of its 8 base frequencies.
    """

    kind: ClassVar[str] = "fourier"
    role: ClassVar[Role] = Role.KERNEL

    bases: np.ndarray  # (tiles, 8, d), in radians per standardised unit

    @property
    def width(self) -> int:
        return len(self.bases) * TILE_FEATURES

    def fits(self, n_inputs: int) -> bool:
        return self.bases.ndim == 3 and self.bases.shape[1] == TILE_BASES and 0 < self.bases.shape[2] <= n_inputs

    def ridge_unit(self, mean_square: float) -> float:
        return 1 / self.width

    @property
    def scale(self) -> float:
        """The factor that gives the block's features a norm of 1."""
        return (2 / self.width) ** 0.5

    @property
    def frequencies(self) -> np.ndarray:
        """The (D/2, d) frequencies in the features' order: by tile, then a, then b, then + before −."""
        u = self.bases[:, :4, None]
        v = self.bases[:, None, 4:]
        return np.stack([u + v, u - v], axis=3).reshape(self.width // 2, -1)


def default_bases(
    rows: np.ndarray, classes: np.ndarray, set_aside: np.ndarray, tiles: int, rng: np.random.Generator
) -> np.ndarray:
    """A mixture of bandwidths, and some learned directions if there are rows to learn them from.

    Directions are learned only from the rows that `set_aside` marks, which must then stay out of the summaries: along
    a direction that was fitted to those rows, their classes lie further apart than those of new rows would.
    """
    bases = _mixture_bases(rows, classes, tiles, rng)
    if len(np.unique(classes[set_aside])) > 1:
        learned = round(LEARNED_PART * tiles)  # in the place of sparse tiles, which come first
        bases[:learned] = _learned_bases(rows[set_aside], classes[set_aside], learned, rng)
    return bases


def with_level_bases(
    bases: np.ndarray, rows: np.ndarray, classes: np.ndarray, is_measure: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Give the last sparse tiles to the inputs of levels and nulls, for which the (d,) mask `is_measure` is false.

    Each base frequency reads two such inputs, so that u ± v sees pairs of levels. Distances between levels mean
    nothing, so all have one high rate. A dense base keeps only a few level inputs, since each costs time for every row.
    """
    tiles = len(bases)
    if is_measure.all() or tiles == 1:
        return bases
    count = math.ceil(LEVEL_PART * tiles)
    weights = _column_weights(rows[:, ~is_measure], classes)
    of_levels = np.zeros((count * TILE_BASES, len(is_measure)))
    of_levels[:, ~is_measure] = LEVEL_RATE * _two_column_directions(weights, len(of_levels), rng)
    end = tiles - math.ceil(DENSE_PART * tiles)
    dense = bases[end:].copy()
    kept_part = min(DENSE_LEVELS / len(weights), 1)
    dense[:, :, ~is_measure] *= (rng.random((len(dense), TILE_BASES, len(weights))) < kept_part) / kept_part**0.5
    return np.concatenate([bases[: end - count], of_levels.reshape(count, TILE_BASES, -1), dense])


def kernel_bases(kernel: str, bandwidth: float, tiles: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Base frequencies such that each u ± v follows the kernel's exact spectral distribution, for the bandwidth ℓ."""
    shape = (tiles, TILE_BASES, n_columns)
    if kernel == "laplacian":  # each coordinate is Cauchy(1/ℓ), and Cauchy scales add
        return rng.standard_cauchy(shape) / (2 * bandwidth)
    bases = rng.normal(size=shape) / (bandwidth * 2**0.5)  # N(0, I/ℓ²), of which u and v each take half
    if kernel == "cauchy":  # N(0, 2s I/ℓ²) with s ~ Exp(1). A tile shares its s, so the few draws are stratified
        levels = (np.arange(tiles) + rng.random(tiles)) / tiles
        s = -np.log1p(-levels)
        bases *= np.sqrt(2 * s)[:, None, None]
    return bases


def spread_bases(kernel: str, rows: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Base frequencies of the named kernel, at a mixture of bandwidths."""
    bandwidth = BANDWIDTH * kernel_distance(kernel, rows, rng)
    bases = kernel_bases(kernel, bandwidth, tiles, rows.shape[1], rng)
    return bases * SPREAD ** rng.uniform(-1, 1, (tiles, TILE_BASES, 1))


def kernel_distance(kernel: str, rows: np.ndarray, rng: np.random.Generator) -> float:
    """The median distance between rows, in the kernel's own norm."""
    return _median_distance(rows, np.ones(rows.shape[1]), rng, power=1 if kernel == "laplacian" else 2)


def _mixture_bases(rows: np.ndarray, classes: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Sparse frequencies resolve a few columns finely, and dense ones see every column."""
    n_columns = rows.shape[1]
    weights = _column_weights(rows, classes)
    n_dense = TILE_BASES * math.ceil(DENSE_PART * tiles)
    sparse = _two_column_directions(weights, TILE_BASES * tiles - n_dense, rng)
    dense = rng.normal(size=(n_dense, n_columns)) * np.sqrt(weights)
    scales = SPREAD ** rng.uniform(-1, 1, (TILE_BASES * tiles, 1))
    bandwidth = BANDWIDTH * _median_distance(rows, weights, rng)
    bases = np.vstack([sparse, dense]) * scales / (bandwidth * 2**0.5)
    return bases.reshape(tiles, TILE_BASES, n_columns)


def _column_weights(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(d,) weights that favour the columns in which the classes differ. One number per column cannot overfit."""
    information = np.array([_information(column, classes) for column in rows.T]) + 1e-9
    return (1 - EVEN_PART) * information / information.sum() + EVEN_PART / rows.shape[1]


def _two_column_directions(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, d) unit vectors on two columns each. Systematic sampling uses the columns in proportion to `weights`."""
    points = (np.arange(2 * count) + rng.random()) / max(2 * count, 1)
    columns = np.minimum(np.searchsorted(np.cumsum(weights), points), len(weights) - 1)
    first, second = np.split(rng.permutation(columns), 2)
    angles = rng.uniform(0, 2 * np.pi, count)
    directions = np.zeros((count, len(weights)))
    directions[np.arange(count), first] = np.cos(angles)
    directions[np.arange(count), second] = np.sin(angles)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _learned_bases(rows: np.ndarray, classes: np.ndarray, tiles: int, rng: np.random.Generator) -> np.ndarray:
    """Base frequencies along random blends of a few classes' linear discriminants, with a diagonal covariance."""
    rows = np.clip(rows, -10, 10)  # one extreme value must not become a class's mean
    present, classes = np.unique(classes, return_inverse=True)
    means = np.stack([rows[classes == index].mean(axis=0) for index in range(len(present))])
    variances = (rows - means[classes]).var(axis=0) + 0.1
    discriminants = (means - means.mean(axis=0)) / variances

    count = tiles * TILE_BASES
    classes_each = max(2, math.ceil(len(present) / count))
    rounds = math.ceil(count * classes_each / len(present))
    turns = np.concatenate([rng.permutation(len(present)) for _ in range(rounds)])
    blended = discriminants[np.resize(turns, (count, classes_each))]
    directions = np.einsum("be,bed->bd", rng.normal(size=(count, classes_each)), blended)

    distances = np.maximum(2**0.5 * (rows @ directions.T).std(axis=0), 1e-6)
    scales = SPREAD ** rng.uniform(-1, 1, count) / (BANDWIDTH * distances * 2**0.5)
    return (directions * scales[:, None]).reshape(tiles, TILE_BASES, -1)


def _information(column: np.ndarray, classes: np.ndarray) -> float:
    """The mutual information of a binned column and the class, with classes equally likely, less its chance level."""
    edges = np.unique(np.quantile(column, np.arange(1, BINS) / BINS))
    bins = np.searchsorted(edges, column)
    table = np.bincount(classes * BINS + bins, minlength=(classes.max() + 1) * BINS).reshape(-1, BINS)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    class_rows = table.sum(axis=1)
    shares = table / class_rows[:, None]
    observed = (shares * np.log(np.maximum(shares, 1e-300) / shares.mean(axis=0))).sum(axis=1).mean()
    chance = (table.shape[1] - 1) / 2 * (1 - 1 / len(table)) * (1 / class_rows).mean()
    return max(float(observed - chance), 0.0)


def _median_distance(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator, power: int = 2) -> float:
    left, right = rng.integers(len(rows), size=(2, min(PAIRS, 4 * len(rows))))
    distances = (np.abs(rows[left] - rows[right]) ** power @ weights) ** (1 / power)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
