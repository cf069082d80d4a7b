"""The count, mean and covariance Σ of the features over some rows, how they merge, and a compact factor of Σ."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import blas, lapack

from osls_dask.maths.summaries.histogram import Histogram
from osls_dask.maths.summaries.profiles import NO_PROFILE, mixed_profile
from osls_dask.maths.summaries.sample import effective_rows
from osls_dask.maths.summaries.symmetric import Symmetric, add_outer, pack, packed_size, unpack

WIDEST = 16_384  # the most features of a `Root`: a small one in a file must not expand into a huge matrix
LARGEST = float(np.finfo(np.float32).max)
# Factoring stops at this fraction of the largest second moment of a feature. Smaller variances are rounding errors, and
# far below any ridge.
NEGLIGIBLE = 1e-13


def root_size(rank: float | np.ndarray, width: int) -> np.ndarray:
    """The number of values that a `Root` of this rank and width stores."""
    rank = np.minimum(rank, width)
    return rank * width - rank * (rank - 1) // 2


@dataclass(frozen=True, eq=False)
class Root:
    """A pivoted Cholesky factor R, (rank, width), with Σ = Rᵀ R. Row k is 0 at the k earlier pivots, and omits them.

    R is computed from Σ, so it reveals no more of any row than Σ does. Float32 is enough for R, though not for Σ:
    whatever the rounding, Rᵀ R has no negative variance, and a small variance keeps its digits.
    """

    width: int
    pivots: np.ndarray  # (rank,): the pivot feature of each row of R
    values: np.ndarray  # float32, row by row

    @classmethod
    def factor(cls, covariance: np.ndarray, mean: np.ndarray) -> Self | None:
        """Factor a packed covariance; the mean sets the tolerance. None if it is too wide, or overflows float32."""
        matrix = Symmetric(covariance)
        largest = (matrix.diagonal + mean**2).max(initial=0)
        if np.sqrt(largest) > LARGEST or matrix.width > WIDEST:
            return None
        lower, order, rank, _ = lapack.dpstrf(matrix.lower(), tol=NEGLIGIBLE * largest, lower=True, overwrite_a=True)
        pivots = order[:rank] - 1
        rows = lower.T[:rank].take(np.argsort(order), axis=1)
        return cls(matrix.width, pivots, rows[_is_kept(pivots, matrix.width)].astype(np.float32))

    @property
    def nbytes(self) -> int:
        return self.pivots.nbytes + self.values.nbytes

    def covariance(self) -> np.ndarray:
        """Σ, packed."""
        rows = np.zeros((max(len(self.pivots), 1), self.width))
        rows[: len(self.pivots)][_is_kept(self.pivots, self.width)] = self.values
        return lapack.dtrttp(blas.dsyrk(1.0, rows.T, lower=True), uplo="L")[0]


def _is_kept(pivots: np.ndarray, width: int) -> np.ndarray:
    last_rows = np.full(width, len(pivots))
    last_rows[pivots] = np.arange(len(pivots))
    return np.arange(len(pivots))[:, None] <= last_rows


if TYPE_CHECKING:
    Covariance = np.ndarray | Root
else:  # store/codec.py goes by the annotations, and cannot read that union. A checkpoint holds no roots
    Covariance = np.ndarray


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and covariance of φ over some rows, in float64."""

    count: int | float  # the effective sample size, if rows are weighted or were drawn at different rates
    mean: np.ndarray  # (D,)
    stored: Covariance  # the covariance: packed, or as a `Root`
    profile: np.ndarray = field(default_factory=NO_PROFILE.copy)  # (d, 32): the same rows' quantiles of the inputs
    histogram: Histogram | None = None  # of the same rows, if the feature map has prototypes
    # These two are set only for weighted rows.
    mass: float | None = None  # the total weight that the rows stand for
    noise: "Moments | None" = None  # of the same rows with squared weights, which give the error of their mean

    @classmethod
    def empty(cls, width: int) -> Self:
        """Return the moments of no rows."""
        return cls(0, np.zeros(width), np.zeros(packed_size(width)))

    @classmethod
    def from_sums(cls, count: float, total: np.ndarray, products: np.ndarray) -> Self:
        """Take the moments from Σ φ, (D,), and the upper triangle of Σ φ φᵀ, (D, D).

        Both must be float64: the weightings invert this matrix, and would magnify float32's rounding. In float64,
        subtracting the mean afterwards cancels nothing that the ridge does not cover.
        """
        mean = total / count
        return cls(count, mean, add_outer(pack(products) / count, mean[:, None], [-1]))

    @property
    def covariance(self) -> np.ndarray:
        """Σ, packed, and divided by n rather than n − 1. A `Root` is multiplied out on each call."""
        return self.stored.covariance() if isinstance(self.stored, Root) else self.stored

    @cached_property
    def second_moment(self) -> Symmetric:
        """S = Σ + μ μᵀ."""
        return mixed_second_moment([self], np.ones(1))

    @property
    def weight(self) -> float:
        """The sample's weight relative to others drawn with it: its mass, or its count if it is unweighted."""
        return self.count if self.mass is None else self.mass

    def compact(self) -> Self:
        """Store the covariances as `Root` factors."""
        stored = self.stored if isinstance(self.stored, Root) else Root.factor(self.stored, self.mean) or self.stored
        return replace(self, stored=stored, noise=self.noise and self.noise.compact())

    def expanded(self) -> Self:
        """Turn any `Root` factors back into covariances."""
        return replace(self, stored=self.covariance, noise=self.noise and self.noise.expanded())

    def select(self, kept: np.ndarray) -> Self:
        """Keep only the features that the (D,) mask marks."""
        covariance = self.covariance[pack(np.outer(kept, kept))]
        return replace(self, mean=self.mean[kept], stored=covariance, noise=self.noise and self.noise.select(kept))

    def scaled(self, factor: float) -> Self:
        """Multiply the rows' weights by a factor."""
        return replace(self, mass=factor * self.weight, noise=self.noise and self.noise.scaled(factor**2))

    def with_constant(self) -> Self:
        """Add one more feature, which is always 1."""
        covariance = np.pad(unpack(self.covariance, len(self.mean)), (0, 1))
        noise = self.noise and self.noise.with_constant()
        return replace(self, mean=np.append(self.mean, 1), stored=pack(covariance), noise=noise)

    def __sizeof__(self) -> int:
        return self.mean.nbytes + self.stored.nbytes + self.profile.nbytes + self.noise.__sizeof__()

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        return self.mixed(self.weight, other, other.weight)

    def mixed(self, weight: float, other: "Moments", other_weight: float) -> "Moments":
        """The moments of two samples that stand for `weight` and `other_weight` rows, by Chan's update."""
        if not (self.count and other.count):
            return self if self.count else other
        if math.isclose(weight / self.count, other_weight / other.count):
            count = self.count + other.count
        else:
            count = effective_rows([weight, other_weight], [self.count, other.count])
        part = other_weight / (weight + other_weight)
        step = other.mean - self.mean
        mean = self.mean + part * step
        histogram = self.histogram.mixed(other.histogram, part) if self.histogram and other.histogram else None
        mass = None if self.mass is other.mass is None else weight + other_weight
        if self.stored is other.stored:  # the covariance is shared by many classes, and stays so
            return replace(self, count=count, mean=mean, histogram=histogram, mass=mass)
        within = mixed_covariance([self, other], np.array([1 - part, part]))
        covariance = add_outer(within.packed, step[:, None], [part * (1 - part)])
        profile = mixed_profile([self.profile, other.profile], [1 - part, part])
        noise = self.noise + other.noise if self.noise and other.noise else None
        both = Moments(count, mean, covariance, profile, histogram, mass, noise)
        # Keep a low-rank result as a `Root`. A larger one stays a covariance, to spare factoring it at every merge.
        return both.compact() if self._rank + other._rank < len(mean) / 2 else both

    @property
    def _rank(self) -> int:
        """An upper bound on the rank of the covariance."""
        return len(self.stored.pivots) if isinstance(self.stored, Root) else len(self.mean)


def mixed_covariance(parts: Sequence[Moments], weights: np.ndarray) -> Symmetric:
    """Σ w_i Σ_i."""
    distinct = with_distinct_covariances(parts, weights)
    return Symmetric.mix(len(parts[0].mean), ((part.covariance, weight) for part, weight in distinct))


def with_distinct_covariances(parts: Sequence[Moments], weights: Iterable[float]) -> list[tuple[Moments, float]]:
    """One part for each distinct covariance array, with the total weight of the parts that share the array."""
    distinct: dict[int, tuple[Moments, float]] = {}
    for part, weight in zip(parts, weights, strict=True):
        _, so_far = distinct.get(id(part.stored), (part, 0.0))
        distinct[id(part.stored)] = (part, so_far + weight)
    return list(distinct.values())


def mixed_second_moment(parts: Sequence[Moments], weights: np.ndarray) -> Symmetric:
    """Σ w_i S_i, where S_i = Σ_i + μ_i μ_iᵀ is the uncentred second moment."""
    means = np.stack([part.mean for part in parts], axis=1)
    return Symmetric(add_outer(mixed_covariance(parts, weights).packed, means, weights))
