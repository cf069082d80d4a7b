"""Summarize every class or group: plan the sweeps, and run each as a pass. __init__.py defines the words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.errors import InputError
from osls_dask.execution.capacity import BUNDLE_BYTES
from osls_dask.execution.checkpoint import Saving
from osls_dask.execution.executor import Executor, RowPass
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.column import Column, count_values
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.piece import Piece
from osls_dask.lake.row_ids import SAMPLED, RowIds
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.options import PassOptions
from osls_dask.passes.pilot import SetAside
from osls_dask.passes.row_counts import RowCounts, numbered
from osls_dask.passes.sample import Sampler, stable_hash
from osls_dask.passes.summarize.embed import Identifying, Sweep, embed_chunk
from osls_dask.passes.summarize.key_sums import KeySums, merge_counts, merge_sums
from osls_dask.passes.summarize.plan import Plan, embedding_seconds
from osls_dask.passes.summarize.routing import NextStage, Routing
from osls_dask.store.models import fingerprint_of
from osls_dask.store.records import pool_records

LIGHT_BYTES = 64 << 20  # of sampled rows per thread, which are always held rather than make another sweep
WORK_A_READING = 10  # a sweep's work should cost at least this many times as much as reading all the rows
GPU_SECONDS = 2.0  # of one core. Less work ends sooner than a card can be opened and its kernels compiled
KEY_SECONDS = 0.01  # the least time that a key's sketch and solve take


@dataclass(frozen=True, eq=False)
class SummaryRequest:
    """Which rows to summarize, and with which features."""

    executor: Executor
    row_counts: RowCounts
    encoding: Encoding
    feature_map: FeatureMap
    seed: int
    options: PassOptions
    set_aside: SetAside | None = None
    means_only: bool = False  # if so, no rows are sampled
    pools: bool = False  # if so, the keys share their covariances
    kept_rows: int = 0  # the most sampled rows that each key's record is to hold
    identifies: bool = False  # if so, the pass samples row ids, for `merge`
    used_parts: np.ndarray | None = None  # (keys,): for early stopping, the fraction of each key's rows to use

    def plan(self) -> Plan:
        """Choose the sampling rates and the sweeps."""
        covariance_rows = math.inf if self.options.covariance_rows == "all" else self.options.covariance_rows
        sampled_rows = 0 if self.means_only else covariance_rows
        held_bytes = self._held_bytes(sampled_rows)
        row_counts = self.row_counts
        plan = Plan.make(row_counts.counts, self.feature_map, sampled_rows, held_bytes, row_counts.is_weighted)
        return replace(plan, pools=self.pools)

    def _held_bytes(self, sampled_rows: float) -> float:
        """The bytes of sampled rows that a sweep holds: just enough to justify rereading the data, within the limit."""
        sizes = self.executor.sizes
        n_values = count_values(self.encoding.columns)
        reading_seconds = sum(piece.reading_seconds(n_values) for piece in self.row_counts.data.pieces)
        sampled = np.minimum(self.row_counts.totals, sampled_rows)
        work_seconds = embedding_seconds(self.feature_map, 0, sampled.sum()) + KEY_SECONDS * len(sampled)
        worthwhile = 4 * self.feature_map.n_inputs * sampled.sum() * WORK_A_READING * reading_seconds / work_seconds
        return min(max(float(worthwhile), LIGHT_BYTES * sizes.threads), sizes.held_bytes)


class Summarized(NamedTuple):
    """What the passes of a request gave."""

    items: list[Any]  # for each key, in the order of `RowCounts.keys`: its record, or a further stage's result
    warnings: list[notices.Notice]
    row_ids: RowIds


def summarize_keys(request: SummaryRequest) -> Summarized:
    """Bring a record of each key to the driver."""
    found = _run_sweeps(request, next_stage=None)
    records = [record for shards in found.items for record in merge_sums(shards).records()]
    return found._replace(items=pool_records(records) if request.pools else records)


def summarize_then(request: SummaryRequest, next_stage: NextStage) -> Summarized:
    """Hand the keys' records to a further stage on the workers, and bring only that stage's items to the driver."""
    found = _run_sweeps(request, next_stage)
    return found._replace(items=[item for shards in found.items for shard in shards for item in shard])


def _run_sweeps(request: SummaryRequest, next_stage: NextStage | None) -> Summarized:
    """Run every sweep. The returned items are nested: a list of shards for each sweep."""
    plan = request.plan()
    shards_by_sweep = []
    counts = []
    for number, key_numbers in enumerate(plan.sweeps):
        row_pass, pieces = declare_sweep(request, plan, number, next_stage)
        sweep_counts, *shards = request.executor.run(row_pass, pieces)
        shards_by_sweep.append(shards)
        counts.append(replace(sweep_counts, keys=key_numbers))  # back to indices into `RowCounts.keys`
    total = merge_counts(counts)
    total.losses.check(request.row_counts.data.role, request.encoding.columns, request.options.max_missing)
    warnings = list(request.executor.warnings)
    if total.not_found:
        warnings.append(notices.SOURCE_CHANGED_BETWEEN_PASSES)
    if total.gpu_failures:
        warnings.append(notices.gpu_failed(total.gpu_failures))
    return Summarized(shards_by_sweep, warnings, total.row_ids)


def declare_sweep(
    request: SummaryRequest, plan: Plan, number: int, next_stage: NextStage | None
) -> tuple[RowPass[KeySums], list[Piece]]:
    """Declare one of the plan's sweeps as a pass, and list the pieces to read. A sweep numbers its keys from 0."""
    row_counts = request.row_counts
    data = row_counts.data
    keys = plan.sweeps[number]
    is_only_sweep = len(plan.sweeps) == 1
    holders = np.flatnonzero(row_counts.counts[:, keys].sum(axis=1))
    counts = row_counts.counts[:, keys][holders]
    pieces = [data.pieces[index] for index in holders.tolist()]
    seconds = embedding_seconds(request.feature_map, counts.sum(), counts.sum(axis=0) @ plan.rates[keys].clip(max=1))
    is_small = request.options.device == "auto" and seconds < GPU_SECONDS
    sweep = Sweep(
        encoding=request.encoding,
        feature_map=request.feature_map,
        device="cpu" if is_small else request.options.device,
        number_of_key=numbered([row_counts.keys[key] for key in keys.tolist()]),
        sampler=Sampler(request.seed, "sample", plan.rates[keys]),
        in_place=plan.in_place[keys],
        set_aside=request.set_aside,
        sketch_sampler=Sampler(request.seed, "sample", plan.sketch_rates[keys]),
        pools=request.pools,
        mean_weights=row_counts.mean_weights[keys] if row_counts.is_weighted else None,
        thinning=None if request.used_parts is None else Sampler(request.seed, "sample", request.used_parts[keys]),
        kept_rows=request.kept_rows,
        identifying=Identifying(data.places, SAMPLED / row_counts.totals.sum()) if request.identifies else None,
    )
    # max_missing is a limit on all rows together, so only a sweep that has them all can apply it.
    max_missing = request.options.max_missing if is_only_sweep else None
    check = partial(_check_counts, data.role, counts.sum(axis=0), request.encoding.columns, max_missing)
    # A fit designs its map after its checkpoint is opened, and another processor may round that map differently.
    fingerprint = fingerprint_of(request.encoding, request.feature_map)[:16]
    thinned = "" if request.used_parts is None else f"-{stable_hash(row_counts.keys, request.used_parts.tolist()):x}"
    stage = f"sums{'-ids' * request.identifies}{thinned}-{keys[0]}-{fingerprint}"
    which = "" if is_only_sweep else f" ({number + 1} of {len(plan.sweeps)})"
    row_pass = RowPass(
        name=f"read-{data.role}",
        title=f"Reading the {data.role}{which}",
        wanted=Wanted(request.encoding.columns, row_counts.keying),
        read=partial(embed_chunk, sweep),
        reduce=Routing(sweep, plan, keys, counts, data.keeps_order, check, next_stage),
        saving=Saving(stage, KeySums, KeySums.resume),
        least_loads=counts @ plan.row_bytes[keys] / BUNDLE_BYTES,
        seconds=seconds,
    )
    return row_pass, pieces


def _check_counts(
    role: str, expected: np.ndarray, columns: Sequence[Column], max_missing: float | None, total: KeySums
) -> None:
    if not np.array_equal(total.rows_read, expected):
        raise InputError(f"The {role} changed during the run. Run again when its files are complete.")
    if max_missing is not None:
        total.losses.check(role, columns, max_missing)
