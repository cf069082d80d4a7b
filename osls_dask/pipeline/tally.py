"""What a map task returns, and how such results combine. Nothing here knows how the tasks are scheduled.

A *slot* numbers one sample of one key: 2 × key for A, 2 × key + 1 for B.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from osls_dask.maths.summary import Moments
from osls_dask.store.archive import Archive

COUNTERS = ("counts", "on_gpu", "resumed", "dropped", "set_aside", "missing")
Samples = dict[int, np.ndarray]  # for each slot, its standardised (d, n) rows in the order of their positions


@dataclass(eq=False)
class Tally:
    counts: np.ndarray  # (keys,): rows used
    on_gpu: np.ndarray  # (keys,): those of them that a GPU took
    resumed: np.ndarray  # (keys,): those of them that came from a checkpoint
    dropped: np.ndarray  # (keys,): rows with a missing value
    set_aside: np.ndarray  # (keys,): rows that shaped the feature map
    missing: np.ndarray  # (columns,): the dropped rows in which each column was missing
    sums: np.ndarray  # (keys, D)
    samples: Samples = field(default_factory=dict)  # on their way to the task that will take their moments
    moments: dict[int, Moments] = field(default_factory=dict)  # for each slot
    gpu_failures: set[str] = field(default_factory=set)

    @classmethod
    def empty(cls, n_keys: int, n_columns: int, width: int) -> Self:
        counts, on_gpu, resumed, dropped, set_aside = np.zeros((5, n_keys), np.int64)
        missing = np.zeros(n_columns, np.int64)
        return cls(counts, on_gpu, resumed, dropped, set_aside, missing, np.zeros((n_keys, width)))

    def encode(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As a checkpoint keeps it."""
        arrays = {"sums": self.sums, **{f"samples/{slot}": rows for slot, rows in self.samples.items()}}
        for slot, moments in self.moments.items():
            arrays |= {f"mean/{slot}": moments.mean, f"covariance/{slot}": moments.covariance}
        manifest = {name: getattr(self, name).tolist() for name in COUNTERS}
        return manifest | {
            "samples": list(self.samples),
            "moments": [(s, m.count) for s, m in self.moments.items()],
        }, arrays

    @classmethod
    def decode(cls, archive: Archive) -> Self:
        manifest = {**archive.manifest, "resumed": archive.manifest["counts"]}
        counters: dict[str, Any] = {name: np.array(manifest[name], np.int64) for name in COUNTERS}
        tally = cls(**counters, sums=archive.array("sums"))
        tally.samples = {slot: archive.array(f"samples/{slot}").astype(np.float32) for slot in manifest["samples"]}
        for slot, count in manifest["moments"]:
            tally.moments[slot] = Moments(count, archive.array(f"mean/{slot}"), archive.array(f"covariance/{slot}"))
        return tally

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
        for name in (*COUNTERS, "sums"):
            getattr(merged, name)[...] += getattr(tally, name)
        merged.gpu_failures |= tally.gpu_failures
        merged.add_moments(tally.moments.items())
    merged.samples = join_samples([tally.samples for tally in tallies])
    return merged


def merge_totals(tallies: Sequence[Tally]) -> Tally:
    """Merge all but the sampled rows, which take their own route."""
    return merge_tallies([replace(tally, samples={}) for tally in tallies])


def take_samples(slots: Sequence[int], tallies: Sequence[Tally]) -> Samples:
    return join_samples([{slot: t.samples[slot] for slot in slots if slot in t.samples} for t in tallies])
