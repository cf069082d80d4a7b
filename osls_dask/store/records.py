"""What a model keeps of each class, and a summary of each group."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from osls_dask.lake.encoding.column import Column, count_inputs
from osls_dask.maths.classifier.estimator import Counts
from osls_dask.maths.drift.frequencies import Frequencies
from osls_dask.maths.summaries.key_summary import KeySummary, Weighted
from osls_dask.maths.summaries.moments import Moments
from osls_dask.maths.summaries.pooling import pooled
from osls_dask.maths.summaries.profiles import POINTS
from osls_dask.maths.summaries.root import Root
from osls_dask.maths.summaries.sample import Sample
from osls_dask.maths.summaries.tally import CELLS_EACH, Tally
from osls_dask.options import MAX_CLASSES
from osls_dask.store.archive import Archive
from osls_dask.store.covariances import covariance_arrays, read_covariance
from osls_dask.store.frequencies import frequencies_arrays, frequencies_entry, read_frequencies
from osls_dask.store.manifests import KeyEntry, WeightEntry
from osls_dask.store.sketches import read_sketch, sketch_arrays

SAMPLE_NAMES = ("a", "b")
POOLED = "pooled"  # the folder of what pooled classes share
Shared = list[tuple[np.ndarray | Root, np.ndarray]]  # each sample's covariance and profile


@dataclass(frozen=True, eq=False)
class KeyRecord:
    """The summary of one key's rows, with the counts of how they were read."""

    summary: KeySummary | None  # None if no row was usable
    missing: np.ndarray  # (columns,): the dropped rows in which each column was missing
    dropped: int
    set_aside: int  # rows that shaped the feature map, and are not in the summary
    on_gpu: int
    resumed: int = 0  # rows whose sums came from a checkpoint; a file does not keep this
    passed_over: int = 0  # rows that a tolerance spared, which no file has
    frequencies: Frequencies | None = None  # None if there are no levels or kept nulls, or no row was sampled
    dropped_weight: float = 0.0  # of the dropped rows, if rows are weighted
    counts: Counts | None = None  # what the classifier of a summary's model found in the sampled rows
    sample: Sample | None = None  # only if its pass was asked to keep them; neither a file nor a merge does

    @property
    def rows(self) -> int:
        return self.summary.rows if self.summary else 0

    @property
    def mass(self) -> float:
        return self.summary.mass if self.summary else 0

    @property
    def is_weighted(self) -> bool:
        return bool(self.dropped_weight or (self.summary and self.summary.weighted and self.summary.weighted.are_own))

    @property
    def can_be_solved(self) -> bool:
        """A solve needs a covariance, and so at least one sampled row."""
        return self.summary is not None and self.summary.sampled > 0

    def __add__(self, other: "KeyRecord") -> "KeyRecord":
        summaries = [summary for summary in (self.summary, other.summary) if summary]
        frequencies = self.frequencies or other.frequencies
        if self.frequencies and other.frequencies:
            frequencies = self.frequencies.mixed(other.frequencies, other.mass / (self.mass + other.mass))
        counts = (self.counts or other.counts) if len(summaries) < 2 else None
        if self.counts and other.counts:
            counts = self.counts.mixed(other.counts, other.mass / (self.mass + other.mass))
        return KeyRecord(
            summary=reduce(operator.add, summaries) if summaries else None,
            missing=self.missing + other.missing,
            dropped=self.dropped + other.dropped,
            set_aside=self.set_aside + other.set_aside,
            on_gpu=self.on_gpu + other.on_gpu,
            resumed=self.resumed + other.resumed,
            frequencies=frequencies,
            dropped_weight=self.dropped_weight + other.dropped_weight,
            counts=counts,
        )

    def __sizeof__(self) -> int:
        sample_bytes = self.sample.rows.nbytes if self.sample else 0
        return self.summary.__sizeof__() + self.frequencies.__sizeof__() + sample_bytes

    def compact(self) -> Self:
        """Keep its covariances as their roots."""
        return replace(self, summary=self.summary and self.summary.compact())

    def entry_fields(self) -> dict[str, Any]:
        """The fields of its `KeyEntry`."""
        fields: dict[str, Any] = {
            "rows": self.rows,
            "rows_dropped": self.dropped,
            "rows_set_aside": self.set_aside,
            "rows_on_gpu": self.on_gpu,
            "rows_missing": self.missing.tolist(),
            "weight_dropped": self.dropped_weight,
        }
        if self.summary:
            fields["sample_rows"] = tuple(sample.count for sample in self.summary.samples)
            fields["balance"] = self.summary.balance
            fields["sketch_centres"] = len(self.summary.sketch.centres) if self.summary.sketch else 0
            if self.summary.weighted:
                a, b = ((one.noise.count, one.noise.weight) if one.noise else None for one in self.summary.samples)
                fields["weight"] = WeightEntry(
                    self.summary.mass, self.summary.count, (a, b), self.summary.weighted.are_own
                )
            tallies = [sample.tally for sample in self.summary.samples]
            if any(tallies):
                fields["tally_cells"] = tuple(len(tally.cells) if tally else 0 for tally in tallies)
        if self.counts:
            fields["counted_classes"] = len(self.counts.doubts)
        if self.frequencies:
            fields["frequencies"] = frequencies_entry(self.frequencies)
        return fields

    def arrays(self, folder: str, is_pooled: bool = False) -> dict[str, np.ndarray]:
        """Its arrays, by their names in an archive. Those that pooled records share have the same names in each."""
        if self.summary is None:
            return {}
        arrays = {f"{folder}/total": self.summary.total, f"{folder}/held_out": self.summary.held_out}
        for name, sample in zip(SAMPLE_NAMES, self.summary.samples, strict=True):
            arrays[f"{folder}/{name}/mean"] = sample.mean
            arrays |= covariance_arrays(sample.stored, f"{POOLED if is_pooled else folder}/{name}")
            arrays[f"{POOLED if is_pooled else folder}/{name}/profile"] = sample.profile
            if sample.tally:
                arrays[f"{folder}/{name}/tally"] = np.stack(sample.tally)
            if sample.noise:
                arrays[f"{folder}/{name}/noise/mean"] = sample.noise.mean
                arrays |= covariance_arrays(sample.noise.stored, f"{folder}/{name}/noise")
        if self.summary.sketch:
            arrays |= sketch_arrays(self.summary.sketch, f"{folder}/sketch")
        if self.counts:
            arrays |= {f"{folder}/counts/{name}": np.atleast_1d(value) for name, value in self.counts._asdict().items()}
        if self.frequencies:
            arrays |= frequencies_arrays(self.frequencies, folder)
        return arrays

    @classmethod
    def read(
        cls,
        archive: Archive,
        folder: str,
        entry: KeyEntry,
        columns: Sequence[Column],
        width: int,
        shared: Shared | None = None,
    ) -> Self:
        """What `entry_fields` and `arrays` wrote, for these columns and `width` features."""
        if len(entry.rows_missing) != len(columns):
            raise ValueError(f"{folder} does not count the missing values of each column")
        summary = _read_summary(archive, folder, entry, count_inputs(columns), width, shared) if entry.rows else None
        missing = np.array(entry.rows_missing, np.int64)
        frequencies = None
        if summary and entry.frequencies:
            frequencies = read_frequencies(archive, folder, entry.frequencies, columns)
        counts = _read_counts(archive, folder, entry.counted_classes, count_inputs(columns))
        rows = (entry.rows_dropped, entry.rows_set_aside, entry.rows_on_gpu)
        return cls(summary, missing, *rows, frequencies=frequencies, dropped_weight=entry.weight_dropped, counts=counts)


def pool_records(records: Sequence[KeyRecord]) -> list[KeyRecord]:
    """Make all of their summaries share their covariances."""
    summaries = iter(pooled([record.summary for record in records if record.summary]))
    return [replace(record, summary=next(summaries)) if record.summary else record for record in records]


def read_shared(archive: Archive, n_inputs: int, width: int) -> Shared:
    """Read what pooled records share."""
    return [_read_spread(archive, f"{POOLED}/{name}", n_inputs, width) for name in SAMPLE_NAMES]


def _read_spread(archive: Archive, folder: str, n_inputs: int, width: int) -> tuple[np.ndarray | Root, np.ndarray]:
    profile = archive.array(f"{folder}/profile")
    if profile.shape not in ((n_inputs, POINTS), (0, POINTS)):
        raise ValueError(f"the profile of {folder} has the wrong shape")
    return read_covariance(archive, folder, width), profile


def _read_counts(archive: Archive, folder: str, n_classes: int, n_inputs: int) -> Counts | None:
    if not n_classes:
        return None

    def read(name: str, *shape: int) -> np.ndarray:
        return archive.array(f"{folder}/counts/{name}", shape)

    counts = Counts(
        rows=read("rows", 1).item(),
        without_new=read("without_new", n_classes + 1),
        with_new=read("with_new", n_classes + 1),
        doubts=read("doubts", n_classes),
        novelty_doubts=read("novelty_doubts", n_classes),
        high_novelty=read("high_novelty", 1).item(),
        centres=read("centres", n_classes, n_inputs),
        variances=read("variances", n_classes),
    )
    if counts.rows <= 0 or not all(one.min() >= 0 and np.isclose(one.sum(), 1) for one in counts[1:3]):
        raise ValueError(f"the counts of {folder} do not add up")
    return counts


def _read_tally(archive: Archive, folder: str, n_cells: int) -> Tally | None:
    if not n_cells:
        return None
    stacked = archive.array(f"{folder}/tally", (3, n_cells))
    if (stacked < 0).any() or stacked[0].max() >= MAX_CLASSES * CELLS_EACH or not np.isclose(stacked[1].sum(), 1):
        raise ValueError(f"the tally of {folder} does not add up")
    return Tally.of_stacked(stacked)


def _read_summary(
    archive: Archive, folder: str, entry: KeyEntry, n_inputs: int, width: int, shared: Shared | None
) -> KeySummary:
    if entry.sample_rows is None or entry.balance is None or sum(entry.sample_rows) > entry.rows * (1 + 1e-9):
        raise ValueError(f"the counts of {folder} do not add up")
    samples = []
    for half, (name, count) in enumerate(zip(SAMPLE_NAMES, entry.sample_rows, strict=True)):
        if count and not (entry.balance, 1 - entry.balance)[half]:
            raise ValueError(f"a sample of {folder} stands for no rows")
        mean = archive.array(f"{folder}/{name}/mean", (width,))
        spread = shared[half] if shared else _read_spread(archive, f"{folder}/{name}", n_inputs if count else 0, width)
        tally = _read_tally(archive, f"{folder}/{name}", entry.tally_cells[half] if entry.tally_cells else 0)
        samples.append(Moments(count, mean, *spread, tally))
    total = archive.array(f"{folder}/total", (width,))
    held_out = archive.array(f"{folder}/held_out", (2, width))
    sketch = read_sketch(archive, f"{folder}/sketch", entry.sketch_centres, n_inputs) if entry.sketch_centres else None
    summary = KeySummary(entry.rows, total, (samples[0], samples[1]), held_out, entry.balance, sketch)
    return _with_weights(archive, folder, summary, entry.weight) if entry.weight else summary


def _with_weights(archive: Archive, folder: str, summary: KeySummary, entry: WeightEntry) -> KeySummary:
    samples = []
    for half, part in enumerate((summary.balance, 1 - summary.balance)):
        sample = summary.samples[half]
        if sample.count:
            sample = replace(sample, mass=part * entry.total)
        if sizes := entry.noise[half]:
            mean = archive.array(f"{folder}/{SAMPLE_NAMES[half]}/noise/mean", sample.mean.shape)
            covariance = read_covariance(archive, f"{folder}/{SAMPLE_NAMES[half]}/noise", len(mean))
            sample = replace(sample, noise=Moments(sizes[0], mean, covariance, mass=sizes[1]))
        samples.append(sample)
    weighted = Weighted(summary.rows, entry.total, entry.are_own)
    return replace(summary, count=entry.effective_rows, samples=(samples[0], samples[1]), weighted=weighted)
