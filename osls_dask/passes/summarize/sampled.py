"""From a key's sampled rows to their moments and their sketch.

Weighted rows are sent between tasks as one array: the (d, n) inputs, with WEIGHT_LINES lines of weights below.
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
    """Three (n,) weights of sampled rows, in units of the key's mean weight."""

    own: np.ndarray
    in_moments: np.ndarray  # the weight that a row represents in the moments
    in_sketch: np.ndarray  # the weight that it represents among the routed rows, which may be fewer


WEIGHT_LINES = len(SampledWeights._fields)


class SampledRows(NamedTuple):
    """Some sampled rows of one key."""

    rows: np.ndarray  # (d, n)
    weights: SampledWeights | None  # None if every row counts once

    @classmethod
    def from_lines(cls, lines: np.ndarray, n_inputs: int) -> Self:
        """Split an array that was sent between tasks into inputs and any weights."""
        if len(lines) == n_inputs:
            return cls(lines, None)
        return cls(lines[:n_inputs], SampledWeights(*lines[n_inputs:].astype(float)))

    @property
    def own_weights(self) -> np.ndarray:
        return self.weights.own if self.weights else np.ones(self.rows.shape[1])

    def as_routed(self) -> Self:
        """Reweight the routed rows to represent the whole key, as if no other rows had been sampled."""
        return self._replace(weights=self.weights and self.weights._replace(in_moments=self.weights.in_sketch))

    def take(self, indices: np.ndarray) -> Self:
        """Keep some of the rows."""
        weights = self.weights and SampledWeights(*(line[indices] for line in self.weights))
        return type(self)(self.rows.take(indices, axis=1), weights)

    def merge_copies(self, draws: Draws) -> Self:
        """Keep one row of each set of copies (maths/summaries/repeats.py), with the weight of the whole set."""
        if len(draws.firsts) == len(draws.numbers):
            return self.take(draws.firsts)
        lines = self.weights or [self.own_weights] * WEIGHT_LINES
        weights = SampledWeights(*(np.bincount(draws.numbers, line) for line in lines))
        return type(self)(self.rows.take(draws.firsts, axis=1), weights)

    def moments(self, backend: Backend, feature_map: FeatureMap, with_noise: bool, may_round: bool = False) -> Moments:
        """Take the rows' moments. `with_noise` also takes the moments under the squared weights."""
        rows, weights = self
        if not rows.size:
            return Moments.empty(feature_map.width)
        stood_for = weights.in_moments if weights else None
        with one_blas_thread():
            histogram = feature_map.prototypes.histogram(rows.T, stood_for) if feature_map.prototypes else None
        noise = _moments(backend, rows, weights.own * weights.in_moments, may_round) if weights and with_noise else None
        return replace(
            _moments(backend, rows, stood_for, may_round),
            profile=profile_of(rows, stood_for),
            histogram=histogram,
            noise=noise,
        )

    def sketch(self) -> Sketch | None:
        """Cluster the rows into a sketch, unless they are too few."""
        with one_blas_thread():
            return Sketch.from_rows(np.ascontiguousarray(self.rows.T), self.weights.in_sketch if self.weights else None)

    def sample(self) -> Sample:
        """Return the rows as a `Sample`, for the classifier estimator and for training a scorer."""
        stood_for = self.weights.in_sketch if self.weights else self.own_weights
        return Sample(np.ascontiguousarray(self.rows.T), stood_for / stood_for.sum())


def _moments(backend: Backend, rows: np.ndarray, weights: np.ndarray | None, may_round: bool) -> Moments:
    moments = backend.moments(rows, weights, may_round)
    return moments if weights is None else replace(moments, count=effective_rows(weights), mass=float(moments.count))
