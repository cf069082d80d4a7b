"""From a key's sampled rows to their moments and their sketch.

Weighted rows travel with their weights, as WEIGHT_LINES more lines below their (d, n) inputs.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from osls_dask.backends.base import Backend
from osls_dask.backends.threads import one_blas_thread
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.moments import Moments
from osls_dask.maths.summaries.profiles import profile_of
from osls_dask.maths.summaries.repeats import Draws
from osls_dask.maths.summaries.sample import Sample, effective_rows
from osls_dask.maths.summaries.sketch import Sketch


class SampledWeights(NamedTuple):
    """Each is (n,), and in units of the key's mean weight."""

    own: np.ndarray
    in_moments: np.ndarray  # what a row stands for among those whose moments are taken
    in_sketch: np.ndarray  # and among those that are routed, which may be fewer


WEIGHT_LINES = len(SampledWeights._fields)


class SampledRows(NamedTuple):
    """Some sampled rows of one key."""

    rows: np.ndarray  # (d, n)
    weights: SampledWeights | None  # None if every row counts once

    @classmethod
    def from_lines(cls, lines: np.ndarray, n_inputs: int) -> Self:
        """Take apart rows as they travel."""
        if len(lines) == n_inputs:
            return cls(lines, None)
        return cls(lines[:n_inputs], SampledWeights(*lines[n_inputs:].astype(float)))

    @property
    def own_weights(self) -> np.ndarray:
        return self.weights.own if self.weights else np.ones(self.rows.shape[1])

    def as_routed(self) -> Self:
        """Let them stand for the key by themselves, as if no other rows had been sampled."""
        return self._replace(weights=self.weights and self.weights._replace(in_moments=self.weights.in_sketch))

    def take(self, indices: np.ndarray) -> Self:
        """Keep some of the rows."""
        weights = self.weights and SampledWeights(*(line[indices] for line in self.weights))
        return type(self)(self.rows.take(indices, axis=1), weights)

    def merge_copies(self, draws: Draws) -> Self:
        """Keep one row for each draw, with the weight of all its copies."""
        if len(draws.firsts) == len(draws.numbers):
            return self.take(draws.firsts)
        lines = self.weights or [self.own_weights] * WEIGHT_LINES
        weights = SampledWeights(*(np.bincount(draws.numbers, line) for line in lines))
        return type(self)(self.rows.take(draws.firsts, axis=1), weights)

    def moments(self, backend: Backend, feature_map: FeatureMap, with_noise: bool) -> Moments:
        """Take their moments; `with_noise`, under the squares of their weights too."""
        rows, weights = self
        if not rows.size:
            return Moments.empty(feature_map.width)
        stood_for = weights.in_moments if weights else None
        with one_blas_thread():
            histogram = feature_map.prototypes.histogram(rows.T, stood_for) if feature_map.prototypes else None
        noise = _moments(backend, rows, weights.own * weights.in_moments) if weights and with_noise else None
        return replace(
            _moments(backend, rows, stood_for), profile=profile_of(rows, stood_for), histogram=histogram, noise=noise
        )

    def sketch(self) -> Sketch | None:
        """Cluster them, unless they are too few."""
        with one_blas_thread():
            return Sketch.from_rows(np.ascontiguousarray(self.rows.T), self.weights.in_sketch if self.weights else None)

    def sample(self) -> Sample:
        """Keep them for a job that reads the rows again."""
        stood_for = self.weights.in_sketch if self.weights else self.own_weights
        return Sample(np.ascontiguousarray(self.rows.T), stood_for / stood_for.sum())


def _moments(backend: Backend, rows: np.ndarray, weights: np.ndarray | None) -> Moments:
    moments = backend.moments(rows, weights)
    return moments if weights is None else replace(moments, count=effective_rows(weights), mass=float(moments.count))
