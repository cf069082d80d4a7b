"""The map and reduce that both jobs share: a data set and a feature map in, a summary of each key out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from osls_dask.errors import InputError
from osls_dask.lake.columns import Column
from osls_dask.lake.dataset import Dataset
from osls_dask.maths.feature_map import FeatureMap
from osls_dask.maths.summary import KeySummary, Moments
from osls_dask.maths.warnings import Notice
from osls_dask.options import PassOptions
from osls_dask.pipeline.census import Census
from osls_dask.pipeline.checkpoint import Checkpoint, Codec
from osls_dask.pipeline.chunks import bundle, piece_rows
from osls_dask.pipeline.embed import Sweep, embed_chunk, sample_moments
from osls_dask.pipeline.notices import gpu_failed
from osls_dask.pipeline.plan import BUNDLE_BYTES, Plan
from osls_dask.pipeline.progress import Meter
from osls_dask.pipeline.runner import Pending, Runner, in_groups
from osls_dask.pipeline.sampling import Sampler
from osls_dask.pipeline.tally import Tally, merge_tallies, merge_totals, take_samples


@dataclass(frozen=True, eq=False)
class Summaries:
    by_key: list[KeySummary | None]  # None for a key with no usable row
    tally: Tally  # for its counts
    warnings: list[Notice]


def summarise(
    runner: Runner,
    data: Dataset,
    census: Census,
    columns: Sequence[Column],
    feature_map: FeatureMap,
    seed: int,
    options: PassOptions,
    checkpoint: Checkpoint,
    aside: Sampler | None = None,
    sampled: bool = True,
) -> Summaries:
    plan = Plan.make(census.counts, feature_map.n_inputs, feature_map.width, options.covariance_rows if sampled else 0)
    sampler = Sampler(seed, "sample", plan.rates)
    blank = Sweep(feature_map, options.device, columns, census.label, {}, sampler, plan.in_place, aside)
    tallies = []
    for keys in plan.sweeps:
        sweep = replace(blank, numbers={census.keys[key]: int(key) for key in keys})
        counts = census.counts * np.isin(np.arange(len(census.keys)), keys)
        with runner.watch(f"Reading the {data.role}", int(piece_rows(data.pieces)[counts.any(axis=1)].sum())) as meter:
            tally, *moments = runner.run(partial(_start, runner, data, counts, plan, sweep, meter, checkpoint))
        tally.add_moments(item for shard in moments for item in shard.items())
        tallies.append(tally)
    total = merge_tallies(tallies)
    if (total.counts + total.dropped + total.set_aside != census.counts.sum(axis=0)).any():
        raise InputError(f"The {data.role} changed during the run. Run again when its files are complete.")
    check_missing(data.role, int(total.dropped.sum()), int(census.counts.sum()), columns, total.missing, options)
    by_key = [_finish(total, key) for key in range(len(census.keys))]
    return Summaries(by_key, total, [*checkpoint.warnings, *gpu_failed(total.gpu_failures)])


def _start(
    runner: Runner, data: Dataset, counts: np.ndarray, plan: Plan, sweep: Sweep, meter: Meter, checkpoint: Checkpoint
) -> list[Pending]:
    """Start one sweep. It gives the total, then the moments of each shard of the routed samples."""
    wanted = np.flatnonzero(counts.any(axis=1)).tolist()
    pieces, routed = [data.pieces[index] for index in wanted], counts[wanted] * plan.row_bytes
    loads = checkpoint.cut.loads(piece_rows(pieces), sweep.feature_map.n_inputs)
    chunks = bundle(np.maximum(loads, routed.sum(axis=1) / BUNDLE_BYTES))
    stage = f"sums-{sweep.feature_map.fingerprint[:16]}-{min(sweep.numbers.values())}"
    task = partial(checkpoint.keeping(stage, Codec(Tally.encode, Tally.decode), partial(embed_chunk, sweep)), meter)
    tallies = runner.map(f"embed-{data.role}", task, [pieces[chunk] for chunk in chunks])
    routed = _add_up(routed, chunks)

    # Merge neighbours for as long as their sampled rows stay light, so that few bundles are left to route.
    while len(groups := bundle(np.maximum(routed.sum(axis=1) / BUNDLE_BYTES, 1 / plan.fan_in))) < len(tallies):
        tallies = runner.then("merge-sums", [merge_tallies] * len(groups), [tallies[group] for group in groups])
        routed = _add_up(routed, groups)

    totals = runner.then("merge-sums", [merge_totals] * len(tallies), in_groups(tallies, 1))
    shards = _route(runner, tallies, routed, plan, sweep) if routed.any() else []
    return [runner.reduce("merge-sums", merge_tallies, totals, plan.fan_in), *shards]


def _add_up(rows: np.ndarray, groups: Sequence[slice]) -> np.ndarray:
    return np.add.reduceat(rows, [group.start for group in groups])


def _route(runner: Runner, tallies: Sequence[Pending], routed: np.ndarray, plan: Plan, sweep: Sweep) -> list[Pending]:
    """Cut the slots into shards, and bring each shard's rows together from the tallies that hold some."""
    slot_bytes = np.repeat(routed.sum(axis=0) / 2, 2)
    slots = np.flatnonzero(slot_bytes)
    work = slot_bytes[slots] / slot_bytes.sum() * 2 * runner.capacity.threads
    shards = [slots[run] for run in bundle(np.maximum(work, (slot_bytes[slots] + plan.key_bytes / 2) / BUNDLE_BYTES))]
    holders = [np.flatnonzero(routed[:, shard // 2].any(axis=1)).tolist() for shard in shards]
    takers = [partial(take_samples, shard.tolist()) for shard, held in zip(shards, holders, strict=True) for _ in held]
    taken = iter(runner.then("route-samples", takers, [[tallies[index]] for held in holders for index in held]))
    inputs = [[next(taken) for _ in held] for held in holders]
    return runner.then("covariances", [partial(sample_moments, sweep.feature_map, sweep.device)] * len(shards), inputs)


def _finish(total: Tally, key: int) -> KeySummary | None:
    if not total.counts[key]:
        return None
    a, b = (total.moments.get(2 * key + half) or Moments.empty(total.sums.shape[1]) for half in (0, 1))
    return KeySummary.finish(int(total.counts[key]), total.sums[key], (a, b))


def check_missing(
    role: str, dropped: int, rows: int, columns: Sequence[Column], missing: np.ndarray, options: PassOptions
) -> None:
    if dropped < rows and dropped / rows <= options.max_missing:
        return
    worst = [index for index in np.argsort(-missing, kind="stable")[:5] if missing[index]]
    where = ", ".join(f"{columns[index].name!r} in {missing[index]:,}" for index in worst)
    remedy = "raise max_missing (--max-missing)" if dropped < rows else "use other data; no max_missing leaves a row"
    raise InputError(
        f"{dropped:,} of the {rows:,} rows read from the {role} ({dropped / rows:.2%}) hold null, NaN or infinite "
        f"values: column {where}. max_missing allows {options.max_missing:.2%}. "
        f"Fill in the values, fit without those columns, or {remedy}."
    )
