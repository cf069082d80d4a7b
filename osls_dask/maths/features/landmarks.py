"""Nyström features, for the kernels that have no Fourier form."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from osls_dask.maths.features.block import Block, NoFeatures, Role
from osls_dask.maths.summaries.k_means import cluster_means, partition
from osls_dask.maths.summaries.sketch import LEAST_ROWS

MOST_LANDMARKS = 1024
MOST_ROWS = 20_000  # that are clustered
JITTER = 0.01  # so that not even the centre of equal rows is a source row
REACH = 10  # standard deviations; an extreme row must not become a landmark and dominate the kernel matrix
SMALLEST_EIGENVALUE = 1e-9  # relative to the largest


class NoPositivePart(NoFeatures):
    """The landmarks' kernel matrix has no positive eigenvalue."""


@dataclass(frozen=True, eq=False)
class LandmarkBlock(Block):
    """φ(z) = k(z, landmarks) U Λ^(−1/2), where U Λ Uᵀ is the kernel matrix of the landmarks."""

    role: ClassVar[Role] = Role.KERNEL

    landmarks: np.ndarray  # (L, d)
    constants: np.ndarray  # γ, c₀ and the degree
    whitener: np.ndarray  # (L, width)

    @classmethod
    def on(cls, landmarks: np.ndarray, constants: np.ndarray) -> Self:
        """Build the block of (L, d) landmarks, keeping the positive eigenvalues of their kernel matrix."""
        unwhitened = cls(landmarks, constants, np.eye(len(landmarks)))
        values, vectors = np.linalg.eigh(unwhitened.kernel(landmarks.T))
        kept = values > SMALLEST_EIGENVALUE * np.abs(values).max()
        if not kept.any():
            raise NoPositivePart
        return cls(landmarks, constants, vectors[:, kept] / np.sqrt(values[kept]))

    @property
    def width(self) -> int:
        return self.whitener.shape[1]

    def fits(self, n_inputs: int) -> bool:
        if self.landmarks.ndim != 2 or self.whitener.ndim != 2 or self.constants.shape != (3,):
            return False
        return len(self.landmarks) == len(self.whitener) and 0 < self.landmarks.shape[1] <= n_inputs

    @abstractmethod
    def kernel(self, rows: np.ndarray) -> np.ndarray:
        """The (L, n) kernel between the landmarks and (d, n) rows."""

    def _affine(self, rows: np.ndarray) -> np.ndarray:
        """γ x·y + c₀."""
        gamma, coef0, _ = self.constants
        products = (gamma * self.landmarks) @ rows
        products += coef0
        return products


@dataclass(frozen=True, eq=False)
class PolynomialBlock(LandmarkBlock):
    """(γ x·y + c₀)^degree."""

    kind: ClassVar[str] = "polynomial"

    def fits(self, n_inputs: int) -> bool:
        return super().fits(n_inputs) and 1 <= self.constants[2] <= 64

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        degree = int(self.constants[2])
        base = self._affine(rows)
        power = base.copy()
        for _ in range(degree - 1):  # many times as fast as **
            power *= base
        return power


@dataclass(frozen=True, eq=False)
class SigmoidBlock(LandmarkBlock):
    """tanh(γ x·y + c₀)."""

    kind: ClassVar[str] = "sigmoid"

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        return np.tanh(self._affine(rows))


@dataclass(frozen=True, eq=False)
class EnergyBlock(LandmarkBlock):
    """‖x‖ + ‖y‖ − ‖x − y‖."""

    kind: ClassVar[str] = "energy"

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        landmark_squares = (self.landmarks**2).sum(axis=1)[:, None]
        row_squares = (rows.astype(float) ** 2).sum(axis=0)
        distances = np.sqrt(np.maximum(landmark_squares + row_squares - 2 * self.landmarks @ rows, 0))
        return np.sqrt(landmark_squares) + np.sqrt(row_squares) - distances


LANDMARK_KINDS: dict[str, type[LandmarkBlock]] = {
    block.kind: block for block in (PolynomialBlock, SigmoidBlock, EnergyBlock)
}


def cluster_centres(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` landmarks, (L, d), from (n, d) standardised rows. Each is the mean of LEAST_ROWS rows or more."""
    rows = np.clip(rng.permutation(rows)[:MOST_ROWS], -REACH, REACH)
    centres = cluster_means(rows, partition(rows, max(1, min(count, len(rows) // LEAST_ROWS)), LEAST_ROWS))
    return centres + JITTER * rng.normal(size=centres.shape)
