"""A task's partial sums, counts and samples for some keys, and how such results are merged."""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.missing import Losses
from osls_dask.lake.row_ids import RowIds
from osls_dask.maths.summaries.key_summary import KeySummary, pooled_samples
from osls_dask.maths.summaries.moments import Moments
from osls_dask.maths.summaries.repeats import Repeats
from osls_dask.maths.summaries.sample import Sample
from osls_dask.maths.summaries.sketch import Sketch
from osls_dask.maths.summaries.weighted import WeightedSums, summarize_weighted
from osls_dask.statistics import ACCUMULATORS
from osls_dask.statistics.accumulator import Accumulator
from osls_dask.store.records import KeyRecord

COUNTERS = ("used", "on_gpu", "resumed", "dropped", "set_aside", "passed_over", "missing")
TOTALS = ("masses", "sums", "swings")  # these are floats
# The columns of `masses`: the used rows' Σ w, their Σ w², Σ w of sample B minus that of A, and the dropped Σ w.
USED, SQUARES, SWING, DROPPED = range(4)
Samples = dict[int, np.ndarray]  # for each key, its standardised (d, n) rows in the order of the data


@dataclass(eq=False)
class KeySums:
    """Sums and counts for some keys, and their sampled rows or the moments of those."""

    keys: np.ndarray  # the numbers of the keys that it covers, in order
    used: np.ndarray  # (keys,): the rows in the sums
    on_gpu: np.ndarray  # (keys,): the used rows that a GPU summed
    resumed: np.ndarray  # (keys,): the used rows that came from a checkpoint
    dropped: np.ndarray  # (keys,): rows with a missing value
    set_aside: np.ndarray  # (keys,): rows that the feature map was trained on
    passed_over: np.ndarray  # (keys,): rows that early stopping skipped
    missing: np.ndarray  # (keys, columns): the dropped rows in which each column was missing
    masses: np.ndarray  # (keys, 4), and 0 unless the rows are weighted
    sums: np.ndarray  # (keys, D)
    swings: np.ndarray  # (keys, D): the sums over sample B less those over sample A; (keys, 0) without weights
    samples: Samples = field(default_factory=dict)  # on their way to the task that will take their moments
    moments: dict[int, Moments] = field(default_factory=dict)  # for each slot
    sketches: dict[int, Sketch | None] = field(default_factory=dict)  # for each key, once all of its rows are in
    repeats: dict[int, Repeats | None] = field(default_factory=dict)  # likewise
    kept: dict[int, Sample] = field(default_factory=dict)  # each key's sampled rows, if the job wants them
    accumulators: dict[str, Any] = field(default_factory=dict)  # each `Accumulator`, by its name
    statistics: dict[int, dict[str, Any]] = field(default_factory=dict)  # each key's, once all of its rows are in
    row_ids: RowIds = field(default_factory=lambda: RowIds.join([]))
    gpu_failures: set[str] = field(default_factory=set)
    not_found: int = 0  # rows that were to be set aside, and that the pass could not find again

    @classmethod
    def empty(cls, keys: np.ndarray, n_columns: int, width: int, is_weighted: bool = False) -> Self:
        """Start with no rows for these keys."""
        used, on_gpu, resumed, dropped, set_aside, passed_over = np.zeros((6, len(keys)), np.int64)
        return cls(
            *(keys, used, on_gpu, resumed, dropped, set_aside, passed_over),
            missing=np.zeros((len(keys), n_columns), np.int64),
            masses=np.zeros((len(keys), 4)),
            sums=np.zeros((len(keys), width)),
            swings=np.zeros((len(keys), width if is_weighted else 0)),
        )

    @property
    def rows_read(self) -> np.ndarray:
        """The rows of each key, used or not, (keys,)."""
        return self.used + self.dropped + self.set_aside + self.passed_over

    @property
    def losses(self) -> Losses:
        used, dropped = self.masses[:, [USED, DROPPED]].sum(axis=0)
        of_weight = float(dropped / (used + dropped)) if dropped else 0.0
        rows = int((self.rows_read - self.passed_over).sum())
        return Losses(rows, int(self.dropped.sum()), self.missing.sum(axis=0), of_weight)

    def add_moments(self, more: Iterable[tuple[int, Moments]]) -> None:
        """Add to some slots the moments of more of their rows."""
        for slot, moments in more:
            self.moments[slot] = self.moments[slot] + moments if slot in self.moments else moments

    def pool_moments(self) -> None:
        """Make the samples A share one covariance, and the samples B another."""
        for half in (0, 1):
            slots = [slot for slot in self.moments if slot % 2 == half]
            if slots:
                self.moments.update(zip(slots, pooled_samples([self.moments[slot] for slot in slots]), strict=True))

    def finish_statistics(self, encoding: Encoding) -> None:
        """Turn the accumulators into each key's statistics, once all of its rows are in."""
        for name, accumulator in self.accumulators.items():
            for key, statistic in accumulator.finish(encoding).items():
                self.statistics.setdefault(key, {})[name] = statistic
        self.accumulators = {}

    def of_keys(self, kept: np.ndarray) -> Self:
        """Keep the counts and sums of the keys that the mask marks."""
        return replace(self, **{name: getattr(self, name)[kept] for name in ("keys", *COUNTERS, *TOTALS)})

    def of_slots(self, slots: range) -> Self:
        """Keep what belongs to these slots. A key's counts and sums go with slot A, and its sampled rows with both."""
        slots_of_a = 2 * self.keys
        part = self.of_keys((slots.start <= slots_of_a) & (slots_of_a < slots.stop))
        keys = range(slots.start // 2, (slots.stop + 1) // 2)
        part.samples = {key: self.samples[key] for key in keys if key in self.samples}
        part.moments = {slot: self.moments[slot] for slot in slots if slot in self.moments}
        part.row_ids = RowIds.join([])  # they reach the driver with the counts
        first_key, last_key = (slots.start + 1) // 2, (slots.stop - 1) // 2
        part.accumulators = {name: one.of_keys(first_key, last_key + 1) for name, one in self.accumulators.items()}
        return part

    def counts_alone(self) -> Self:
        """Drop all but the counts, which are light enough for the driver however many keys there are."""
        no_sums = np.zeros((len(self.keys), 0))
        return replace(
            self,
            sums=no_sums,
            swings=no_sums,
            samples={},
            moments={},
            sketches={},
            kept={},
            accumulators={},
            statistics={},
        )

    def records(self) -> list[KeyRecord]:
        """Make a record for each key, once all of its rows are in and its samples have become moments."""
        return [self._record(index, key) for index, key in enumerate(self.keys.tolist())]

    def resume(self, decode: Callable[[Any, type], Any]) -> Self:
        """Restore the accumulators of a result that came from a checkpoint, and count all its rows as resumed."""
        accumulators = {name: decode(entry, ACCUMULATORS[name]) for name, entry in self.accumulators.items()}
        return replace(self, accumulators=accumulators, resumed=self.used.copy())

    def __sizeof__(self) -> int:
        """The size in bytes, which Dask uses when it places tasks and spills results."""
        noise = [moments.noise for moments in self.moments.values() if moments.noise]
        covariances = {id(moments.covariance): moments.covariance for moments in [*self.moments.values(), *noise]}
        arrays = [self.sums, self.swings, *self.samples.values(), *covariances.values()]
        arrays += [sample.rows for sample in self.kept.values()]
        return sum(array.nbytes for array in arrays) + len(pickle.dumps([self.accumulators, self.statistics]))

    def _record(self, index: int, key: int) -> KeyRecord:
        return KeyRecord(
            self._summary(index, key) if self.used[index] else None,
            missing=self.missing[index],
            dropped=int(self.dropped[index]),
            set_aside=int(self.set_aside[index]),
            on_gpu=int(self.on_gpu[index]),
            resumed=int(self.resumed[index]),
            passed_over=int(self.passed_over[index]),
            statistics=self.statistics.get(key, {}),
            dropped_weight=float(self.masses[index, DROPPED]),
            sample=self.kept.get(key),
        )

    def _summary(self, index: int, key: int) -> KeySummary:
        rows = int(self.used[index])
        a, b = (self.moments.get(2 * key + half) or Moments.empty(self.sums.shape[1]) for half in (0, 1))
        mass, squares, mass_swing = self.masses[index, [USED, SQUARES, SWING]].tolist()
        total = self.sums[index]
        sketch = self.sketches.get(key)
        repeats = self.repeats.get(key)
        if mass:
            sums = WeightedSums(rows, mass, squares, total, mass_swing, self.swings[index])
        elif repeats:
            swing = b.weight * b.mean - a.weight * a.mean
            sums = WeightedSums(rows, rows, rows, total, b.weight - a.weight, swing, are_own=False)
        else:
            return KeySummary.of_one_pass(rows, total, (a, b), sketch)
        return summarize_weighted(sums.with_repeats(repeats) if repeats else sums, (a, b), sketch)


def join_samples(parts: Sequence[Samples]) -> Samples:
    """Put each key's rows together, in the order of the parts."""
    keys = sorted({key for part in parts for key in part})
    return {key: np.concatenate([part[key] for part in parts if key in part], axis=1) for key in keys}


def merge_accumulators(parts: Sequence[Mapping[str, Accumulator]]) -> dict[str, Accumulator]:
    """Merge the accumulators of each name, in the order of the parts."""
    by_name = {name: [part[name] for part in parts if name in part] for name in ACCUMULATORS}
    return {name: ACCUMULATORS[name].merge(alike) for name, alike in by_name.items() if alike}


def merge_sums(parts: Sequence[KeySums]) -> KeySums:
    """Add up the counts, sums and moments, and join the sampled rows."""
    keys = np.unique(np.concatenate([part.keys for part in parts]))
    first = parts[0]
    is_weighted = first.swings.shape[1] > 0
    merged = KeySums.empty(keys, first.missing.shape[1], first.sums.shape[1], is_weighted)
    for part in parts:
        places = np.searchsorted(keys, part.keys)
        for name in (*COUNTERS, *TOTALS):
            getattr(merged, name)[places] += getattr(part, name)
        merged.not_found += part.not_found
        merged.gpu_failures |= part.gpu_failures
        merged.add_moments(part.moments.items())
        merged.sketches |= part.sketches
        merged.repeats |= part.repeats
        merged.kept |= part.kept
        merged.statistics |= part.statistics
    merged.accumulators = merge_accumulators([part.accumulators for part in parts])
    merged.row_ids = RowIds.join([part.row_ids for part in parts])
    merged.samples = join_samples([part.samples for part in parts])
    return merged


def merge_counts(parts: Sequence[KeySums]) -> KeySums:
    """Add up the counts, and drop all else."""
    return merge_sums([part.counts_alone() for part in parts])
