"""The tasks that run the feature map: over every row for the sums, and over the samples for the moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from osls_dask.backends.base import PADDING, Factors
from osls_dask.backends.devices import gpu_failures, open_backend
from osls_dask.backends.rows import gather, order_by_key
from osls_dask.execution.executor import Chunk
from osls_dask.lake.batch import Batch, Key, add_up_by
from osls_dask.lake.dataset import RowPlaces
from osls_dask.lake.encoding.encoding import Encoder, Encoding
from osls_dask.lake.encoding.missing import Missing
from osls_dask.lake.row_ids import RowIds
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.summaries.repeats import find_draws, measure_repeats
from osls_dask.passes.pilot import SetAside
from osls_dask.passes.sample import Sampler, stable_hash
from osls_dask.passes.summarize.key_sums import SWING, KeySums, Samples, join_samples, merge_accumulators, merge_sums
from osls_dask.passes.summarize.memory import summary_bytes
from osls_dask.passes.summarize.sampled import SampledRows, SampledWeights
from osls_dask.passes.summarize.weighing import Weigher
from osls_dask.statistics import ACCUMULATORS
from osls_dask.statistics.accumulator import Accumulator, KeyedRows

HELD_BYTES = 16 << 20  # of sampled rows that wait in a task before they are sorted into their slots
MOST_COPIED = 0.25  # the fraction of routed rows with a duplicate, above which in-place moments are taken again
POOLED_BYTES = 32 << 20  # of the keys' own covariances that exist at one time, where they are to be pooled


class Identifying(NamedTuple):
    """How a pass samples row ids, by which `merge` detects overlaps (lake/row_ids.py)."""

    places: RowPlaces
    rate: float

    def sample(self, batch: Batch, uri: str | None, is_used: np.ndarray, rows: np.ndarray) -> RowIds:
        """Draw among a batch's (d, at least n) standardised rows, by their places in their file."""
        first = int(self.places.in_files(batch.first_row))
        drawn, _ = Sampler(0, f"identity {uri}", np.array([self.rate])).draw(first, (~is_used).astype(np.uint32))
        return RowIds.of_rows(stable_hash(uri), first + drawn, rows.take(drawn, axis=1))


@dataclass(frozen=True, eq=False)
class Sweep:
    """One pass over the rows of some keys. It travels with every task."""

    encoding: Encoding
    feature_map: FeatureMap
    device: str
    number_of_key: dict[Key, int]  # the keys that it covers, numbered from 0
    sampler: Sampler  # draws the samples A and B
    in_place: np.ndarray  # (keys,): whether a sample is too large to send, and becomes moments where it is read
    set_aside: SetAside | None
    sketch_sampler: Sampler  # draws the rows of an in-place sample that are routed anyway, for the sketch
    pools: bool = False  # whether the keys are to share their covariances
    mean_weights: np.ndarray | None = None  # (keys,), if rows are weighted. Sampling rates are per mean weight
    kept_rows: int = 0  # the most sampled rows that each key's record is to hold
    thinning: Sampler | None = None  # with early stopping, draws the rows that are used
    identifying: Identifying | None = None  # if the summaries are to be kept, and so may be merged


def embed_chunk(sweep: Sweep, chunk: Chunk) -> KeySums:
    """The sums of the features of a task's rows, and the rows that it sampled."""
    embedder = _Embedder(sweep, chunk)
    for batch in chunk.batches():
        embedder.add(batch)
    return embedder.finish()


@dataclass(frozen=True, eq=False)
class Shard:
    """What the task that finishes a run of slots must know."""

    slots: range
    in_place: np.ndarray  # for the sweep's keys: whether their moments were taken already
    device: str
    seed: int
    encoding: Encoding
    mean_weights: np.ndarray | None  # of the sweep's keys
    pools: bool  # whether its keys are to share their covariances
    kept_rows: int
    may_round: bool  # whether covariances may come from rounded features. Those taken in place never do


def take_moments(shard: Shard, feature_map: FeatureMap, parts: Sequence[KeySums]) -> KeySums:
    """Merge all the parts of a shard, and turn their sampled rows into moments, sketches and statistics."""
    backend = open_backend(feature_map, shard.device)
    merged = merge_sums(parts)
    weigher = None if shard.mean_weights is None else Weigher(shard.mean_weights[merged.keys], merged)
    places = {key: place for place, key in enumerate(merged.keys.tolist())}
    at_once = max(POOLED_BYTES // summary_bytes(feature_map.width), 1)
    for number, key in enumerate(list(merged.samples), 1):
        sampled = SampledRows.from_lines(merged.samples.pop(key), feature_map.n_inputs).as_routed()
        draws = find_draws(sampled.rows, shard.seed)
        distinct = sampled.merge_copies(draws)
        # Moments that were taken in place have copies of a row in both samples.
        takes_moments = not shard.in_place[key] or draws.copied_part > MOST_COPIED
        for slot in (2 * key, 2 * key + 1):
            if takes_moments and slot in shard.slots:
                half = distinct.take(np.flatnonzero(draws.halves == slot % 2))
                with_noise = bool(weigher) and not shard.pools
                merged.moments[slot] = half.moments(backend, feature_map, with_noise, shard.may_round)
        if shard.pools and number % at_once == 0:
            merged.pool_moments()
        if key not in places:  # this shard has only the key's sample B
            continue
        if weigher and takes_moments:
            merged.swings[places[key]] = merged.masses[places[key], SWING] = 0
            slots = 2 * places[key] + draws.halves
            weigher.add_swings(backend, distinct.rows, slots, distinct.own_weights.astype(np.float32))
        repeats = measure_repeats(draws, sampled.own_weights, int(merged.used[places[key]]))
        merged.repeats[key] = repeats if takes_moments else repeats and repeats._replace(reach=1)
        merged.sketches[key] = distinct.sketch()
        if shard.kept_rows:
            merged.kept[key] = distinct.sample().thinned(shard.kept_rows)
    if shard.pools:
        merged.pool_moments()
    merged.finish_statistics(shard.encoding)
    return merged


class _RunningSums(NamedTuple):
    keys: np.ndarray
    wait: Callable[[], np.ndarray]


class _Drawn(NamedTuple):
    """The rows of a batch that are in the samples A and B."""

    indices: np.ndarray
    halves: np.ndarray
    is_to_sketch: np.ndarray

    def take(self, mask: np.ndarray) -> "_Drawn":
        return _Drawn(*(part[mask] for part in self))

    def among(self, used: np.ndarray) -> "_Drawn":
        """Keep the drawn rows that are in `used`, and renumber them as indices into `used`."""
        kept = self.take(np.isin(self.indices, used))
        return kept._replace(indices=np.searchsorted(used, kept.indices))


class _Embedder:
    """Takes a task's batches one by one. A row that is left out gets the key number `n_keys`."""

    def __init__(self, sweep: Sweep, chunk: Chunk) -> None:
        self._sweep = sweep
        self._n_keys = len(sweep.number_of_key)
        self._encoder = Encoder(sweep.encoding)
        self._backend = open_backend(sweep.feature_map, sweep.device)
        self._rows = self._backend.buffer((sweep.feature_map.n_inputs, chunk.wanted.batch_rows + PADDING))
        is_weighted = sweep.mean_weights is not None
        self._found = KeySums.empty(
            np.arange(self._n_keys), len(sweep.encoding.columns), sweep.feature_map.width, is_weighted
        )
        self._weigher = None if sweep.mean_weights is None else Weigher(sweep.mean_weights, self._found)
        self._set_aside = np.zeros(0, int)  # row numbers
        if sweep.set_aside:
            self._set_aside, self._found.not_found = sweep.set_aside.find(chunk.pieces, chunk.wanted)
        self._running: _RunningSums | None = None
        self._drawn_slots: list[np.ndarray] = []
        self._drawn_rows: list[np.ndarray] = []  # each is (d, n)
        self._drawn_to_sketch: list[np.ndarray] = []  # each is a mask
        self._drawn_bytes = 0
        self._samples: list[Samples] = []
        self._accumulators: list[dict[str, Accumulator]] = []
        self._uris = {piece.first_row: piece.uri for piece in chunk.pieces}
        self._row_ids: list[RowIds] = []

    def add(self, batch: Batch) -> None:
        self._collect_sums()
        keys = batch.key_numbers(self._sweep.number_of_key)
        factors = self._weigher.factors(batch.weights, keys) if self._weigher and batch.weights is not None else None
        drawn = self._draw_sample(batch, keys, factors)
        if thinning := self._sweep.thinning:
            used, _ = thinning.draw(batch.first_row, keys, factors)
            self._found.passed_over += self._count_by_key(keys) - self._count_by_key(keys[used])
            if not len(used):
                return
            batch, keys, drawn = batch.only(used), keys[used], drawn.among(used)
            factors = None if factors is None else thinning.stood_for(keys, factors[used]).astype(np.float32)
        missing = self._encoder.encode(batch.values, keys < self._n_keys, self._rows, batch.origin)
        self._drop(missing, keys, factors)
        self._leave_out(batch.indices_of(self._set_aside), keys, self._found.set_aside)
        self._start_sums(keys, factors)
        self._keep_sample(batch, drawn.take(keys[drawn.indices] < self._n_keys), keys, factors)
        if identifying := self._sweep.identifying:
            uri = self._uris[batch.piece_start]
            self._row_ids.append(identifying.sample(batch, uri, keys < self._n_keys, self._rows))

    def finish(self) -> KeySums:
        self._collect_sums()
        self._sort_drawn_rows()
        found = self._found
        found.samples = join_samples(self._samples)
        found.accumulators = merge_accumulators(self._accumulators)
        found.moments = {slot: moments.expanded() for slot, moments in found.moments.items()}
        found.row_ids = RowIds.join(self._row_ids)
        if self._backend.on_gpu:
            found.on_gpu += found.used
        found.gpu_failures = gpu_failures(self._sweep.device)
        return found.of_keys(found.rows_read > 0)

    @cached_property
    def _sorted_rows(self) -> np.ndarray:
        """A second buffer, which a batch in the order of its keys does not need."""
        return self._backend.buffer((self._rows.shape[0], self._rows.shape[1]))

    def _drop(self, missing: Missing, keys: np.ndarray, factors: Factors) -> None:
        for column, lacking in missing.by_column.items():
            self._found.missing[:, column] += np.bincount(keys[lacking], minlength=self._n_keys)
        dropped = np.flatnonzero(missing.rows)
        if self._weigher and factors is not None:
            self._weigher.add_dropped(factors[dropped], keys[dropped])
        self._leave_out(dropped, keys, self._found.dropped)

    def _leave_out(self, indices: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
        """Add the rows to their keys' counts, unless they were left out already."""
        counts += self._count_by_key(keys[indices])
        keys[indices] = self._n_keys

    def _count_by_key(self, keys: np.ndarray) -> np.ndarray:
        return add_up_by(keys, None, self._n_keys)

    def _start_sums(self, keys: np.ndarray, factors: Factors) -> None:
        """Sort the rows by key, so that key k has those from bounds[k] to bounds[k + 1], and start summing features."""
        if self._weigher and factors is not None:
            self._weigher.add_used(factors, keys)
        order, bounds = order_by_key(keys, self._n_keys)
        rows = self._rows
        if (keys[1:] < keys[:-1]).any():
            rows = self._sorted_rows
            gather(self._rows, order[: bounds[-1]], rows)
            factors = None if factors is None else factors.take(order)
        counts = np.diff(bounds)
        self._found.used += counts
        present = np.flatnonzero(counts)
        if len(present):
            wait = self._backend.start_sums(rows, np.append(bounds[present], bounds[-1]), factors)
            self._running = _RunningSums(present, wait)

    def _collect_sums(self) -> None:
        """Wait for the previous batch's sums, which frees the buffers. A GPU works while the next batch decodes."""
        if self._running:
            keys, wait = self._running
            self._found.sums[keys] += self._weigher.as_weights(wait(), keys) if self._weigher else wait()
            self._running = None

    def _draw_sample(self, batch: Batch, keys: np.ndarray, factors: Factors) -> _Drawn:
        drawn, halves = self._sweep.sampler.draw(batch.first_row, keys, factors)
        if not self._sweep.in_place.any():
            return _Drawn(drawn, halves, np.zeros(len(drawn), bool))
        to_sketch, _ = self._sweep.sketch_sampler.draw(batch.first_row, keys, factors)
        return _Drawn(drawn, halves, np.isin(drawn, to_sketch))

    def _keep_sample(self, batch: Batch, sample: _Drawn, keys: np.ndarray, factors: Factors) -> None:
        drawn, halves, is_to_sketch = sample
        if not len(drawn):
            return
        rows = self._rows.take(drawn, axis=1)
        slots = 2 * keys[drawn] + halves
        stood_for = np.ones(len(drawn))
        if self._weigher and factors is not None:
            here = self._sweep.in_place[keys[drawn]]
            if here.any():
                self._weigher.add_swings(self._backend, rows[:, here], slots[here], factors[drawn][here])
            weights = self._sampled_weights(keys[drawn], factors[drawn])
            rows = np.vstack([rows, *weights], dtype=np.float32)
            stood_for = weights.in_sketch
        self._drawn_slots.append(slots)
        self._drawn_rows.append(rows)
        self._drawn_to_sketch.append(is_to_sketch)
        is_routed = is_to_sketch | ~self._sweep.in_place[keys[drawn]]
        if is_routed.any():  # the plan bounds the number of routed rows
            self._accumulate(KeyedRows(batch, drawn[is_routed], keys[drawn[is_routed]], stood_for[is_routed]))
        self._drawn_bytes += rows.nbytes
        if self._drawn_bytes > HELD_BYTES:
            self._sort_drawn_rows()

    def _sampled_weights(self, keys: np.ndarray, factors: np.ndarray) -> SampledWeights:
        in_moments = self._sweep.sampler.stood_for(keys, factors)
        in_sketch = in_moments.copy()
        in_place = self._sweep.in_place[keys]
        in_sketch[in_place] = self._sweep.sketch_sampler.stood_for(keys[in_place], factors[in_place])
        return SampledWeights(factors, in_moments, in_sketch)

    def _accumulate(self, rows: KeyedRows) -> None:
        found = {name: kind.from_rows(self._sweep.encoding, rows) for name, kind in ACCUMULATORS.items()}
        self._accumulators.append({name: one for name, one in found.items() if one})

    def _sort_drawn_rows(self) -> None:
        """Each slot's rows become moments here, or are kept to be routed."""
        if not self._drawn_slots:
            return
        slots = np.concatenate(self._drawn_slots)
        rows = np.concatenate(self._drawn_rows, axis=1)
        is_to_sketch = np.concatenate(self._drawn_to_sketch)
        self._drawn_to_sketch.clear()
        self._drawn_slots.clear()
        self._drawn_rows.clear()
        self._drawn_bytes = 0
        self._accumulators = [merge_accumulators(self._accumulators)]
        order = np.argsort(slots // 2, kind="stable")
        present, starts = np.unique(slots[order] // 2, return_index=True)
        routed = {}
        for key, indices in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
            if self._sweep.in_place[key]:
                for slot in np.unique(slots[indices]).tolist():
                    self._take_in_place(slot, rows.take(indices[slots[indices] == slot], axis=1))
                indices = indices[is_to_sketch[indices]]
            if len(indices):
                routed[key] = rows.take(indices, axis=1)
        self._samples.append(routed)

    def _take_in_place(self, slot: int, lines: np.ndarray) -> None:
        feature_map = self._sweep.feature_map
        sampled = SampledRows.from_lines(lines, feature_map.n_inputs)
        self._found.add_moments([(slot, sampled.moments(self._backend, feature_map, not self._sweep.pools))])
