"""Symmetric (D, D) matrices, kept as one triangle, which halves the memory and the work on them.

The upper triangle row by row is what LAPACK calls the lower one, packed by columns.
"""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

FEW_COLUMNS = 8  # are multiplied one at a time. For a block of columns, BLAS first copies the whole matrix


def packed_size(width: int) -> int:
    """The length of a packed (width, width) matrix."""
    return width * (width + 1) // 2


def pack(symmetric: np.ndarray) -> np.ndarray:
    """The upper triangle, row by row."""
    if symmetric.dtype == float and symmetric.size:
        return lapack.dtrttp(symmetric.T, uplo="L")[0]
    return symmetric[_upper(len(symmetric))]


def unpack(packed: np.ndarray, width: int) -> np.ndarray:
    """The (width, width) matrix that `pack` was given."""
    return packed.take(packed_places(width))


def add_outer(packed: np.ndarray, columns: np.ndarray, weights: Iterable[float]) -> np.ndarray:
    """Add w v vᵀ for each of the (D, k) columns and its weight. `packed` is overwritten."""
    for column, weight in zip(columns.T, weights, strict=True):
        packed = blas.dspr(len(columns), weight, column, packed, lower=True, overwrite_ap=True)
    return packed


@cache
def packed_places(width: int) -> np.ndarray:
    """Where each entry of a (width, width) matrix stands once it is packed."""
    places = np.empty((width, width), np.intp)
    places[_upper(width)] = places.T[_upper(width)] = np.arange(packed_size(width))
    return places


@cache
def _diagonal_places(width: int) -> np.ndarray:
    return packed_size(width) - np.cumsum(np.arange(1, width + 1))[::-1]


@cache
def _upper(width: int) -> np.ndarray:
    return np.triu(np.ones((width, width), bool))


class Cholesky(NamedTuple):
    """The factor L of a matrix L Lᵀ. Its methods take a (D,) vector or (D, k) columns."""

    width: int
    folded: np.ndarray  # L in LAPACK's rectangular full packed form: half the memory of a square, and as quick

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹ times the columns."""
        return self._divide(columns, "N")

    def weigh(self, whitened: np.ndarray) -> np.ndarray:
        """L⁻ᵀ times the columns, which turns a direction among whitened features into weights of the features."""
        return self._divide(whitened, "T")

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """(L Lᵀ)⁻¹ times the columns."""
        return self.weigh(self.whiten(columns))

    def colour(self, whitened: np.ndarray) -> np.ndarray:
        """L times (D, k) columns."""
        return blas.dtrmm(1.0, lapack.dtfttr(self.width, self.folded, uplo="L")[0], whitened, lower=True)

    def _divide(self, columns: np.ndarray, trans: str) -> np.ndarray:
        quotient = lapack.dtfsm(1.0, self.folded, columns.reshape(self.width, -1), uplo="L", trans=trans)
        return quotient.reshape(columns.shape)


class Symmetric:
    """An immutable packed symmetric matrix, with +, −, * by a number, and @."""

    __array_priority__ = 1.0  # so that a NumPy number leaves a product to this class

    def __init__(self, packed: np.ndarray) -> None:
        self.packed = packed
        self.width = math.isqrt(2 * len(packed))
        self._triangle: np.ndarray | None = None
        self._products = 0

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        """Take the upper triangle of a (D, D) array."""
        return cls(pack(matrix))

    @classmethod
    def diagonal_of(cls, values: np.ndarray) -> Self:
        """Put (D,) values on the diagonal."""
        packed = np.zeros(packed_size(len(values)))
        packed[_diagonal_places(len(values))] = values
        return cls(packed)

    @classmethod
    def mix(cls, width: int, terms: Iterable[tuple[np.ndarray, float]]) -> Self:
        """Add up packed matrices, each times its weight."""
        total = None
        for packed, weight in terms:
            if weight:
                total = weight * packed if total is None else blas.daxpy(packed, total, a=weight)
        return cls(np.zeros(packed_size(width)) if total is None else total)

    @classmethod
    def sum_of(cls, *terms: tuple[float, "Symmetric"]) -> Self:
        """Add up multiples of some matrices, with none of the copies that the operators would make on the way."""
        return cls.mix(terms[0][1].width, ((matrix.packed, weight) for weight, matrix in terms))

    @classmethod
    def of_products(cls, left: np.ndarray, right: np.ndarray) -> Self:
        """The symmetric part of left rightᵀ, which are both (D, k)."""
        return cls(lapack.dtrttp(blas.dsyr2k(0.5, left, right, lower=True), uplo="L")[0])

    @property
    def diagonal(self) -> np.ndarray:
        return self.packed[_diagonal_places(self.width)]

    @property
    def trace(self) -> float:
        return float(self.diagonal.sum())

    def trace_with(self, other: "Symmetric") -> float:
        """tr(A B), for this matrix A and another B."""
        return float(2 * (self.packed @ other.packed) - self.diagonal @ other.diagonal)

    def forms(self, vectors: np.ndarray) -> np.ndarray:
        """vᵀ A v, for each of the (D, k) columns."""
        return np.einsum("ij,ij->j", self @ vectors, vectors)

    def form(self, vector: np.ndarray) -> float:
        """vᵀ A v, for a (D,) vector."""
        return float(vector @ blas.dspmv(self.width, 1.0, self.packed, vector, lower=True))

    def trace_of_cube(self) -> float:
        """tr A³, to float32's precision. With A = T + Tᵀ for a triangular T, it is 2 tr T³ + 6 tr T² Tᵀ."""
        scale = np.abs(self.diagonal).max() or 1.0  # which keeps the entries within float32's range
        scaled = np.multiply(self.packed, 1 / scale, out=np.empty(len(self.packed), np.float32), casting="same_kind")
        scaled[_diagonal_places(self.width)] /= 2
        triangle, _ = lapack.stpttr(self.width, scaled, uplo="L")
        square = blas.strmm(1.0, triangle, triangle, lower=True)
        by_column = np.einsum("ij,ij->j", square, triangle)
        return float(np.sum(self.diagonal**3) / 4 + 6 * scale**3 * by_column.sum(dtype=float))

    def factor(self) -> Cholesky:
        """The Cholesky factor. Raises LinAlgError unless the matrix is positive definite."""
        folded, _ = lapack.dtpttf(self.width, self.packed, uplo="L")
        folded, failed = lapack.dpftrf(self.width, folded, uplo="L", overwrite_a=True)
        if failed or not np.isfinite(self.trace):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return Cholesky(self.width, folded)

    def lower(self) -> np.ndarray:
        """A new (D, D) array of its lower triangle, with zeros above, in LAPACK's order."""
        return lapack.dtpttr(self.width, self.packed, uplo="L")[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return unpack(np.asarray(self.packed, dtype), self.width)

    def __add__(self, other: "Symmetric") -> "Symmetric":
        return Symmetric(self.packed + other.packed)

    def __sub__(self, other: "Symmetric") -> "Symmetric":
        return Symmetric(self.packed - other.packed)

    def __mul__(self, factor: float) -> "Symmetric":
        return Symmetric(factor * self.packed)

    __rmul__ = __mul__

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        """Multiply (D, k) columns. The matrix is unpacked once that pays: for many columns, or a third product."""
        self._products += 1
        is_few = 0 < columns.shape[1] <= FEW_COLUMNS
        if is_few and self._products < 3:
            return np.array([blas.dspmv(self.width, 1.0, self.packed, column, lower=True) for column in columns.T]).T
        if self._triangle is None:
            self._triangle = self.lower()
        if is_few:
            return np.array([blas.dsymv(1.0, self._triangle, column, lower=True) for column in columns.T]).T
        return blas.dsymm(1.0, self._triangle, columns, lower=True)
