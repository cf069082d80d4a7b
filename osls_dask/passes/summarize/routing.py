"""The reduce of one sweep: merge the tasks' results, check their counts, and bring each key's samples together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from osls_dask.execution.capacity import BUNDLE_BYTES, bundle
from osls_dask.execution.runner import Pending, Runner
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.passes.summarize.embed import Shard, Sweep, take_moments
from osls_dask.passes.summarize.key_sums import KeySums, merge_counts, merge_sums
from osls_dask.passes.summarize.plan import Plan
from osls_dask.store.records import KeyRecord

# A further stage of tasks, such as the solves of groups. The argument has each shard's pending list of KeyRecords,
# keyed by the number of the shard's first key. The result has a task for each shard, which gives an item per record.
NextStage = Callable[[dict[int, Pending]], list[Pending]]


class _Results(NamedTuple):
    """Some tasks' pending KeySums, and the row counts that each should hold."""

    pending: list[Pending]
    counts: sparse.csr_array  # (results, the sweep's keys)


@dataclass(frozen=True, eq=False)
class Routing:
    """A `Reduce` whose results are the sweep's counts, then each shard's KeySums or the next stage's output for it."""

    sweep: Sweep
    plan: Plan
    key_numbers: np.ndarray  # the indices of the sweep's keys in `RowCounts.keys`
    piece_counts: sparse.csr_array  # (pieces, the sweep's keys)
    keeps_order: bool  # if not, a key's rows may have moved to another piece since they were counted
    check: Callable[[KeySums], None]  # raises an error if the job should not go on with these counts
    next_stage: NextStage | None

    def __call__(self, runner: Runner, pending: list[Pending], chunks: list[slice]) -> list[Pending]:
        results = self._merge_neighbours(runner, _Results(pending, _add_up(self.piece_counts, chunks)))
        checked_counts = self._check_counts(runner, results.pending)
        routed_bytes = results.counts.sum(axis=0) * self.plan.row_bytes[self.key_numbers]
        shards = self.plan.shards(routed_bytes, runner.capacity.threads, whole_keys=self.next_stage is not None)
        shard_parts = self._route(runner, results, shards)
        return [checked_counts, *self._finish(runner, shards, shard_parts)]

    def _merge_neighbours(self, runner: Runner, results: _Results) -> _Results:
        """Merge adjacent results while their sampled rows stay small, so that few results are left to route."""
        while True:
            loads = results.counts @ self.plan.row_bytes[self.key_numbers] / BUNDLE_BYTES
            runs = bundle(np.maximum(loads, 1 / self.plan.fan_in))
            if len(runs) == len(results.pending):
                return results
            merged = runner.then("merge-sums", [merge_sums] * len(runs), [results.pending[run] for run in runs])
            results = _Results(merged, _add_up(results.counts, runs))

    def _check_counts(self, runner: Runner, pending: list[Pending]) -> Pending:
        """Check in a task, so that bad data ends the job before its covariances and solves have all run."""
        counts_alone = runner.then("check-counts", [merge_counts] * len(pending), [[one] for one in pending])
        total = runner.reduce("check-counts", merge_sums, counts_alone)
        (checked,) = runner.then("check-counts", [partial(_checked, self.check)], [[total]])
        return checked

    def _route(self, runner: Runner, results: _Results, shards: Sequence[range]) -> list[list[Pending]]:
        """For each shard, cut its part out of every result that may hold rows of its keys."""
        by_key = results.counts.tocsc()
        functions = []
        inputs: list[list[Pending]] = []
        runs = []
        for shard in shards:
            if self.keeps_order:
                holders = np.unique(by_key[:, shard.start // 2 : (shard.stop + 1) // 2].indices).tolist()
            else:
                holders = list(range(len(results.pending)))
            runs.append(slice(len(inputs), len(inputs) + len(holders)))
            functions += [partial(_take_slots, shard)] * len(holders)
            inputs += [[results.pending[index]] for index in holders]
        parts = runner.then("route-samples", functions, inputs)
        return [parts[run] for run in runs]

    def _finish(self, runner: Runner, shards: Sequence[range], shard_parts: list[list[Pending]]) -> list[Pending]:
        """Take each shard's covariances, and hand its records to the next stage if there is one."""
        take = take_moments if self.next_stage is None else _take_records
        tasks = [partial(take, self._shard(slots)) for slots in shards]
        finished = runner.then("covariances", tasks, shard_parts, common=self.sweep.feature_map)
        if self.next_stage is None:
            return finished
        first_keys = [int(self.key_numbers[shard.start // 2]) for shard in shards]
        return self.next_stage(dict(zip(first_keys, finished, strict=True)))

    def _shard(self, slots: range) -> Shard:
        sweep = self.sweep
        return Shard(
            slots,
            sweep.in_place,
            sweep.device,
            sweep.sampler.seed,
            sweep.encoding,
            sweep.mean_weights,
            sweep.pools,
            sweep.kept_rows,
            may_round=bool(np.isfinite(sweep.sampler.rates).all()),  # covariance_rows='all' is exact
        )


def _add_up(counts: sparse.csr_array, runs: Sequence[slice]) -> sparse.csr_array:
    """Sum each run of the matrix's rows."""
    edges = [0, *(run.stop for run in runs)]
    membership = sparse.csr_array((np.ones(edges[-1], np.int64), np.arange(edges[-1]), edges))
    return membership @ counts


def _checked(check: Callable[[KeySums], None], inputs: Sequence[KeySums]) -> KeySums:
    (total,) = inputs
    check(total)
    return total


def _take_slots(slots: range, inputs: Sequence[KeySums]) -> KeySums:
    (whole,) = inputs
    return whole.of_slots(slots)


def _take_records(shard: Shard, feature_map: FeatureMap, parts: Sequence[KeySums]) -> list[KeyRecord]:
    return take_moments(shard, feature_map, parts).records()
