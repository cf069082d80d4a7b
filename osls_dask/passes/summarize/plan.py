"""How the samples become covariances within the workers' memory, planned from the row counts before the pass.

A key's covariances take 2 MB at D = 512, far more than the few of its rows that one task samples. So sampled rows
are *routed*: gathered by key, and turned into moments once. A key whose sample is itself too large to gather is
taken *in place*, by every task that reads its rows. A *sweep* is a pass over the rows of as many keys as fit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from osls_dask.execution.capacity import BUNDLE_BYTES, bundle
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.key_summary import MANY_CLASSES
from osls_dask.passes.summarize.memory import sketch_bytes, summary_bytes
from osls_dask.passes.summarize.sampled import WEIGHT_LINES

# The cost of one feature of one row, by the block's kind. Other kinds evaluate a kernel at landmarks.
FEATURE_SECONDS = {"fourier": 1e-10, "linear": 1e-9, "scores": 1e-9, "constant": 0, "network": 1e-8, "forest": 1e-6}
LANDMARK_SECONDS = 1e-8
INPUT_SECONDS = 5e-9  # to standardise and project one input
PRODUCT_SECONDS = 1e-11  # of two features of a sampled row, for the covariances

PIECE_BYTES = 256 << 20  # the most sampled rows that a single piece, which cannot be split, may send
SUMS_BYTES = 32 << 20  # the limit on the sums of a sweep's keys, since one task may meet them all
SKETCHED_BYTES = 8 << 20  # of an in-place sample, this much is routed anyway, for the sketch
SHARDS_EACH = 2  # for each thread, at least


def embedding_seconds(feature_map: FeatureMap, rows: float, sampled_rows: float = 0) -> float:
    """Estimate the seconds of one core for the features of all rows, and the covariances of the sampled rows."""
    features = sum(
        block.width * FEATURE_SECONDS.get(block.kind, LANDMARK_SECONDS) for block in feature_map.with_features
    )
    each_row = features + feature_map.n_inputs * INPUT_SECONDS
    return rows * each_row + sampled_rows * feature_map.width**2 * PRODUCT_SECONDS


@dataclass(frozen=True, eq=False)
class Plan:
    """How each key is sampled, and in which sweep."""

    rates: np.ndarray  # (keys,): the probability that a row of mean weight is sampled, before capping at 1
    in_place: np.ndarray  # (keys,): whether the sample becomes moments where it is read, and is not routed
    sketch_rates: np.ndarray  # (keys,): for an in-place sample, the probability that a row is routed for the sketch
    row_bytes: np.ndarray  # (keys,): the routed bytes to expect for each row read
    key_bytes: int  # of one key's moments and sketch
    sweeps: list[np.ndarray]  # the keys of each pass over the rows
    pools: bool = False  # whether the keys of a shard share their covariances

    @classmethod
    def make(
        cls,
        counts: sparse.csr_array,
        feature_map: FeatureMap,
        sampled_rows: float,
        held_bytes: float,
        is_weighted: bool = False,
    ) -> Self:
        """Plan from the (pieces, keys) counts, the rows to sample of each key, and the most routed bytes to hold."""
        totals = counts.sum(axis=0)
        rates = np.minimum(sampled_rows / totals, 1)
        key_bytes = summary_bytes(feature_map.width, is_weighted)
        bytes_each = 4 * (feature_map.n_inputs + WEIGHT_LINES * is_weighted)  # of a sampled row
        sampled_bytes = rates * bytes_each  # for each row read
        in_place = totals * sampled_bytes > max(BUNDLE_BYTES, key_bytes)
        if (counts @ (sampled_bytes * ~in_place)).max() > PIECE_BYTES:
            in_place[:] = True
        row_bytes = sampled_bytes * ~in_place
        sketch_rates = in_place * np.minimum(rates, SKETCHED_BYTES / (bytes_each * totals))
        heaviest_piece = (counts @ sketch_rates).max() * bytes_each
        sketch_rates *= PIECE_BYTES / max(heaviest_piece, PIECE_BYTES)
        row_bytes += sketch_rates * bytes_each
        key_bytes += sketch_bytes(feature_map.n_inputs)

        # The fraction that each key takes of each of a sweep's three limits.
        n_sums = 1 + is_weighted
        of_sums = np.full(len(totals), 8 * (n_sums * feature_map.width + feature_map.n_inputs) / SUMS_BYTES)
        of_moments = in_place * min(key_bytes / BUNDLE_BYTES, 1)
        of_routed_rows = totals * row_bytes / held_bytes
        sweeps = _fill_sweeps(np.stack([of_sums, of_moments, of_routed_rows], axis=1))
        return cls(sampled_rows / totals, in_place, sketch_rates, row_bytes, key_bytes, sweeps)

    def shards(self, routed_bytes: np.ndarray, threads: int, whole_keys: bool) -> list[range]:
        """Cut a sweep's slots into shards that are small, and enough for every thread. `routed_bytes` is (keys,).

        Unless the shards must hold `whole_keys`, a key's two samples may go to two tasks.
        """
        key_sizes = routed_bytes + (1 if self.pools else self.key_bytes)
        if self.pools:  # each shard has a pair of covariances, however few its keys
            threads = min(threads, MANY_CLASSES // SHARDS_EACH)
        sizes = key_sizes if whole_keys else np.repeat(key_sizes / 2, 2)
        runs = bundle(np.maximum(sizes / sizes.sum() * SHARDS_EACH * threads, sizes / BUNDLE_BYTES))
        slots_each = 2 if whole_keys else 1
        return [range(slots_each * run.start, slots_each * run.stop) for run in runs]

    @property
    def fan_in(self) -> int:
        """How many results one task merges. Results that hold moments are large, so fewer are merged at a time."""
        return 2 if self.in_place.any() else 8


def _fill_sweeps(loads: np.ndarray) -> list[np.ndarray]:
    """Cut the keys into sweeps by (keys, limits) loads. Adjacent keys often share files, so they stay together."""
    starts = []
    used = np.zeros(loads.shape[1])
    for key, load in enumerate(loads):
        used += load
        if key and used.max() > 1:
            starts.append(key)
            used = load.copy()
    return np.split(np.arange(len(loads)), starts)
