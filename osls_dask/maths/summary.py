"""What is kept of a class or a target: the mean of φ over every row, and the moments of two disjoint samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np


@cache
def _upper(width: int) -> np.ndarray:
    return np.triu(np.ones((width, width), bool))


def packed_size(width: int) -> int:
    return width * (width + 1) // 2


def pack(symmetric: np.ndarray) -> np.ndarray:
    """The upper triangle, row by row: half of the memory, traffic and file size."""
    return symmetric[_upper(len(symmetric))]


def unpack(packed: np.ndarray, width: int) -> np.ndarray:
    symmetric = np.empty((width, width))
    symmetric[_upper(width)] = packed
    symmetric.T[_upper(width)] = packed
    return symmetric


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and covariance of φ over some rows, in float64."""

    count: int
    mean: np.ndarray  # (D,)
    covariance: np.ndarray  # packed; divided by the count, not by the count less 1

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(0, np.zeros(width), np.zeros(packed_size(width)))

    @classmethod
    def from_sums(cls, count: int, total: np.ndarray, products: np.ndarray) -> Self:
        """From Σ φ and the upper triangle of Σ φ φᵀ.

        Both must be float64: the weightings invert this matrix, and would magnify float32's rounding. In float64,
        subtracting the mean afterwards cancels nothing that the ridge does not cover.
        """
        mean = total / count
        return cls(count, mean, pack(products) / count - pack(np.outer(mean, mean)))

    def leading(self, width: int) -> Self:
        """Of the first features alone."""
        kept = np.zeros((len(self.mean),) * 2, bool)
        kept[:width, :width] = True
        return type(self)(self.count, self.mean[:width], self.covariance[pack(kept)])

    def with_constant(self) -> Self:
        return type(self)(
            self.count, np.append(self.mean, 1), pack(np.pad(unpack(self.covariance, len(self.mean)), (0, 1)))
        )

    def __sizeof__(self) -> int:
        return self.mean.nbytes + self.covariance.nbytes

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by Chan's update."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        part, step = other.count / count, other.mean - self.mean
        covariance = pack(np.outer(step, part * (1 - part) * step))
        covariance += (1 - part) * self.covariance
        covariance += part * other.covariance
        return Moments(count, self.mean + part * step, covariance)


@dataclass(frozen=True, eq=False)
class KeySummary:
    """The summary of one key: a class of the source, or a target."""

    count: int
    total: np.ndarray  # (D,): the sum of φ over every row
    samples: tuple[Moments, Moments]  # A and B
    # (2, D): the sum of φ outside A, and outside B, scaled up to `count` rows. Unlike total − sum_A, these can be
    # added between summaries that were sampled at different rates.
    held_out: np.ndarray

    @classmethod
    def finish(cls, count: int, total: np.ndarray, samples: tuple[Moments, Moments]) -> Self:
        held_out = [
            (total - sample.count * sample.mean) * (count / (count - sample.count)) if sample.count < count else total
            for sample in samples
        ]
        return cls(count, total, samples, np.stack(held_out))

    def leading(self, width: int) -> Self:
        if width == len(self.total):
            return self
        a, b = (sample.leading(width) for sample in self.samples)
        return type(self)(self.count, self.total[:width], (a, b), self.held_out[:, :width])

    def with_constant(self) -> Self:
        """With one more feature, which is always 1."""
        a, b = (sample.with_constant() for sample in self.samples)
        held_out = np.column_stack([self.held_out, [self.count] * 2])
        return type(self)(self.count, np.append(self.total, self.count), (a, b), held_out)

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count

    @property
    def sampled(self) -> int:
        return self.samples[0].count + self.samples[1].count


def mixed_covariance(parts: Sequence[Moments], weights: np.ndarray) -> np.ndarray:
    """Σ w_i Σ_i, as a full matrix."""
    packed = np.zeros_like(parts[0].covariance)
    for part, weight in zip(parts, weights, strict=True):
        if weight:
            packed += weight * part.covariance
    return unpack(packed, len(parts[0].mean))


def mixed_second_moment(parts: Sequence[Moments], weights: np.ndarray) -> np.ndarray:
    """Σ w_i S_i, where S_i = Σ_i + μ_i μ_iᵀ is the uncentred second moment."""
    means = np.stack([part.mean for part in parts], axis=1)
    return mixed_covariance(parts, weights) + (means * weights) @ means.T
