"""What a map task returns, and how such results combine. Nothing here knows how the tasks are scheduled.

A *slot* numbers one sample of one key: 2 × key for A, 2 × key + 1 for B.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from osls_dask.maths.summary import Moments

Samples = dict[int, np.ndarray]  # for each slot, its standardised (d, n) rows in the order of their positions


@dataclass(eq=False)
class Tally:
    counts: np.ndarray  # (keys,): rows used
    on_gpu: np.ndarray  # (keys,): those of them that a GPU took
    dropped: np.ndarray  # (keys,): rows with a missing value
    set_aside: np.ndarray  # (keys,): rows that shaped the feature map
    missing: np.ndarray  # (columns,): the dropped rows in which each column was missing
    sums: np.ndarray  # (keys, D)
    samples: Samples = field(default_factory=dict)  # on their way to the task that will take their moments
    moments: dict[int, Moments] = field(default_factory=dict)  # for each slot
    gpu_failures: set[str] = field(default_factory=set)

    @classmethod
    def empty(cls, n_keys: int, n_columns: int, width: int) -> Self:
        counts, on_gpu, dropped, set_aside = np.zeros((4, n_keys), np.int64)
        return cls(counts, on_gpu, dropped, set_aside, np.zeros(n_columns, np.int64), np.zeros((n_keys, width)))

    def add_moments(self, more: Iterable[tuple[int, Moments]]) -> None:
        for slot, moments in more:
            self.moments[slot] = self.moments[slot] + moments if slot in self.moments else moments

    def __sizeof__(self) -> int:
        """Dask goes by this when it places tasks and spills results."""
        arrays = [self.sums, *self.samples.values(), *(moments.covariance for moments in self.moments.values())]
        return sum(array.nbytes for array in arrays)


def join_samples(parts: Sequence[Samples]) -> Samples:
    slots = sorted({slot for part in parts for slot in part})
    return {slot: np.concatenate([part[slot] for part in parts if slot in part], axis=1) for slot in slots}


def merge_tallies(tallies: Sequence[Tally]) -> Tally:
    merged = Tally.empty(len(tallies[0].counts), len(tallies[0].missing), tallies[0].sums.shape[1])
    for tally in tallies:
        merged.counts += tally.counts
        merged.on_gpu += tally.on_gpu
        merged.gpu_failures |= tally.gpu_failures
        merged.dropped += tally.dropped
        merged.set_aside += tally.set_aside
        merged.missing += tally.missing
        merged.sums += tally.sums
        merged.add_moments(tally.moments.items())
    merged.samples = join_samples([tally.samples for tally in tallies])
    return merged


def merge_totals(tallies: Sequence[Tally]) -> Tally:
    """Merge all but the sampled rows, which take their own route."""
    return merge_tallies([replace(tally, samples={}) for tally in tallies])


def take_samples(slots: Sequence[int], tallies: Sequence[Tally]) -> Samples:
    return join_samples([{slot: t.samples[slot] for slot in slots if slot in t.samples} for t in tallies])
