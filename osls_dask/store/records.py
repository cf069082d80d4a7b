"""The record of one key (a model's class or a summary's group), and how it is written to an archive and read back."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from osls_dask.lake.encoding.categories import CategoryColumn
from osls_dask.lake.encoding.column import Column, count_inputs
from osls_dask.maths.classifier.estimator import Counts
from osls_dask.maths.drift.levels import Frequencies, LevelParts
from osls_dask.maths.summaries.histogram import CELLS_EACH, Histogram
from osls_dask.maths.summaries.key_summary import KeySummary, Weighted, pooled
from osls_dask.maths.summaries.moments import WIDEST, Moments, Root, root_size
from osls_dask.maths.summaries.profiles import POINTS
from osls_dask.maths.summaries.sample import Sample
from osls_dask.maths.summaries.sketch import Sketch, SourceSketch
from osls_dask.maths.summaries.symmetric import packed_size
from osls_dask.options import MAX_CLASSES
from osls_dask.statistics import ACCUMULATORS
from osls_dask.store.archive import Archive
from osls_dask.store.codec import decode, encode
from osls_dask.store.manifests import FrequenciesEntry, KeyEntry, WeightEntry

ROOT = "root"  # the name of the one kind of array that is float32

SOURCE_FOLDER = "sketch"


SAMPLE_NAMES = ("a", "b")
POOLED = "pooled"  # the folder of what pooled classes share
Shared = list[tuple[np.ndarray | Root, np.ndarray]]  # each sample's covariance and profile


def covariance_arrays(stored: np.ndarray | Root, folder: str) -> dict[str, np.ndarray]:
    """The arrays of a packed covariance or a `Root`, by their names in an archive."""
    if isinstance(stored, Root):
        return {f"{folder}/pivots": stored.pivots, f"{folder}/{ROOT}": stored.values}
    return {f"{folder}/covariance": stored}


def read_covariance(archive: Archive, folder: str, width: int) -> np.ndarray | Root:
    """Read what `covariance_arrays` named."""
    if not archive.has(f"{folder}/{ROOT}"):
        return archive.array(f"{folder}/covariance", (packed_size(width),))
    pivots = archive.array(f"{folder}/pivots")
    if width > WIDEST or pivots.ndim != 1 or np.isin(np.arange(width), pivots).sum() != len(pivots):
        raise ValueError(f"the pivots of {folder} are not distinct features")
    values = archive.array(f"{folder}/{ROOT}", (int(root_size(len(pivots), width)),), "<f4")
    return Root(width, pivots.astype(int), values)


def sketch_arrays(sketch: Sketch, folder: str) -> dict[str, np.ndarray]:
    """Name a sketch's arrays."""
    return {
        f"{folder}/centres": sketch.centres,
        f"{folder}/scatter": sketch.scatter,
        f"{folder}/sampled": sketch.sampled,
        f"{folder}/weights": sketch.weights,
    }


def read_sketch(archive: Archive, folder: str, n_centres: int, n_inputs: int) -> Sketch:
    """Read what `sketch_arrays` named."""
    sketch = Sketch(
        centres=archive.array(f"{folder}/centres", (n_centres, n_inputs)),
        scatter=archive.array(f"{folder}/scatter", (n_centres,)),
        sampled=archive.array(f"{folder}/sampled", (n_centres,)),
        weights=archive.array(f"{folder}/weights", (n_centres,)),
    )
    if sketch.scatter.min() < 0 or sketch.sampled.min() <= 0 or sketch.weights.min() <= 0:
        raise ValueError(f"a cluster of {folder} has no proper size")
    return sketch


def source_sketch_arrays(source: SourceSketch) -> dict[str, np.ndarray]:
    """Name the arrays of a model's sketch."""
    labelling = {f"{SOURCE_FOLDER}/class_rows": source.class_rows, f"{SOURCE_FOLDER}/batches": source.batches}
    return sketch_arrays(source.sketch, SOURCE_FOLDER) | labelling


def read_source_sketch(archive: Archive, n_centres: int, n_inputs: int, n_classes: int) -> SourceSketch:
    """Read what `source_sketch_arrays` named."""
    sketch = read_sketch(archive, SOURCE_FOLDER, n_centres, n_inputs)
    class_rows = archive.array(f"{SOURCE_FOLDER}/class_rows", (n_centres, n_classes))
    if class_rows.min() < 0 or (class_rows.sum(axis=1) != sketch.sampled).any():
        raise ValueError("the classes of its sketch do not add up")
    return SourceSketch(sketch, class_rows, archive.array(f"{SOURCE_FOLDER}/batches", (n_centres,)))


def _read_format_2_frequencies(archive: Archive, folder: str, entry: FrequenciesEntry) -> Frequencies:
    levels = {}
    for one in entry.levels:
        hashes, parts = archive.array(f"{folder}/levels/{one.column}", (2, one.kept))
        levels[one.column] = LevelParts(hashes, parts, one.slack, dict(one.names))
    return Frequencies(entry.rows, archive.array(f"{folder}/missing"), levels)


@dataclass(frozen=True, eq=False)
class KeyRecord:
    """The summary of one key's rows, with the counts of how they were read."""

    summary: KeySummary | None  # None if no row was usable
    missing: np.ndarray  # (columns,): the dropped rows in which each column was missing
    dropped: int
    set_aside: int  # rows that shaped the feature map, and are not in the summary
    on_gpu: int
    resumed: int = 0  # rows whose sums came from a checkpoint; a file does not keep this
    passed_over: int = 0  # rows that early stopping left unread; a file does not keep this
    statistics: Mapping[str, Any] = field(default_factory=dict)  # each `Statistic` of the key, by its name
    dropped_weight: float = 0.0  # of the dropped rows, if rows are weighted
    counts: Counts | None = None  # what the classifier of a summary's model found in the sampled rows
    sample: Sample | None = None  # the sampled rows, if the pass was asked to keep them; files and merges drop them

    @property
    def rows(self) -> int:
        return self.summary.rows if self.summary else 0

    @property
    def frequencies(self) -> Frequencies | None:
        """None if there are no levels or kept nulls, or no row was sampled."""
        return self.statistics.get("frequencies")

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
        statistics = {**self.statistics, **other.statistics}
        for name in self.statistics.keys() & other.statistics.keys():
            statistics[name] = self.statistics[name].mixed(
                other.statistics[name], other.mass / (self.mass + other.mass)
            )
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
            statistics=statistics,
            dropped_weight=self.dropped_weight + other.dropped_weight,
            counts=counts,
        )

    def __sizeof__(self) -> int:
        sample_bytes = self.sample.rows.nbytes if self.sample else 0
        return self.summary.__sizeof__() + self.frequencies.__sizeof__() + sample_bytes

    def compact(self) -> Self:
        """Store the covariances as `Root` factors."""
        return replace(self, summary=self.summary and self.summary.compact())

    def entry_fields(self, folder: str) -> dict[str, Any]:
        """The fields of the record's `KeyEntry`, given the folder of its arrays."""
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
            histograms = [sample.histogram for sample in self.summary.samples]
            if any(histograms):
                fields["histogram_cells"] = tuple(len(histogram.cells) if histogram else 0 for histogram in histograms)
        fields["counts"], _ = encode(self.counts, f"{folder}/counts")
        fields["statistics"], _ = encode(self.statistics, f"{folder}/statistics")
        return fields

    def arrays(self, folder: str, is_pooled: bool = False) -> dict[str, np.ndarray]:
        """The record's arrays, by their names in an archive. Shared arrays have the same names in every record."""
        if self.summary is None:
            return {}
        arrays = {f"{folder}/total": self.summary.total, f"{folder}/held_out": self.summary.held_out}
        for name, sample in zip(SAMPLE_NAMES, self.summary.samples, strict=True):
            arrays[f"{folder}/{name}/mean"] = sample.mean
            arrays |= covariance_arrays(sample.stored, f"{POOLED if is_pooled else folder}/{name}")
            arrays[f"{POOLED if is_pooled else folder}/{name}/profile"] = sample.profile
            if sample.histogram:
                arrays[f"{folder}/{name}/tally"] = np.stack(sample.histogram)
            if sample.noise:
                arrays[f"{folder}/{name}/noise/mean"] = sample.noise.mean
                arrays |= covariance_arrays(sample.noise.stored, f"{folder}/{name}/noise")
        if self.summary.sketch:
            arrays |= sketch_arrays(self.summary.sketch, f"{folder}/sketch")
        return arrays | encode(self.counts, f"{folder}/counts")[1] | encode(self.statistics, f"{folder}/statistics")[1]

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
        statistics: dict[str, Any] = {
            name: decode(stored, ACCUMULATORS[name].statistic, archive) for name, stored in entry.statistics.items()
        }
        if summary and entry.frequencies:
            statistics["frequencies"] = _read_format_2_frequencies(archive, folder, entry.frequencies)
        counts = None if entry.counts is None else decode(entry.counts, Counts, archive)
        rows = (entry.rows_dropped, entry.rows_set_aside, entry.rows_on_gpu)
        record = cls(summary, missing, *rows, statistics=statistics, dropped_weight=entry.weight_dropped, counts=counts)
        if record.frequencies:
            _check_frequencies(record.frequencies, columns)
        if counts:
            _check_counts(counts, count_inputs(columns))
        return record


def pool_records(records: Sequence[KeyRecord]) -> list[KeyRecord]:
    """Make the records' summaries share their covariances."""
    summaries = iter(pooled([record.summary for record in records if record.summary]))
    return [replace(record, summary=next(summaries)) if record.summary else record for record in records]


def read_shared(archive: Archive, n_inputs: int, width: int) -> Shared:
    """Read the covariance and profile that pooled records share, for samples A and B."""
    return [_read_covariance_and_profile(archive, f"{POOLED}/{name}", n_inputs, width) for name in SAMPLE_NAMES]


def _read_covariance_and_profile(
    archive: Archive, folder: str, n_inputs: int, width: int
) -> tuple[np.ndarray | Root, np.ndarray]:
    profile = archive.array(f"{folder}/profile")
    if profile.shape not in ((n_inputs, POINTS), (0, POINTS)):
        raise ValueError(f"the profile of {folder} has the wrong shape")
    return read_covariance(archive, folder, width), profile


def _check_frequencies(frequencies: Frequencies, columns: Sequence[Column]) -> None:
    categories = [index for index, column in enumerate(columns) if isinstance(column, CategoryColumn)]
    if list(frequencies.levels) != categories or len(frequencies.missing) != len(columns):
        raise ValueError("its frequencies are of other columns")


def _check_counts(counts: Counts, n_inputs: int) -> None:
    c = len(counts.doubts)
    has_shapes = [np.asarray(one).shape for one in counts] == [
        (),
        (c + 1,),
        (c + 1,),
        (c,),
        (c,),
        (),
        (c, n_inputs),
        (c,),
    ]
    are_shares = all(one.min() >= 0 and np.isclose(one.sum(), 1) for one in (counts.without_new, counts.with_new))
    if not (has_shapes and are_shares and counts.rows > 0):
        raise ValueError("its classifier's counts do not add up")


def _read_histogram(archive: Archive, folder: str, n_cells: int) -> Histogram | None:
    if not n_cells:
        return None
    stacked = archive.array(f"{folder}/tally", (3, n_cells))
    if (stacked < 0).any() or stacked[0].max() >= MAX_CLASSES * CELLS_EACH or not np.isclose(stacked[1].sum(), 1):
        raise ValueError(f"the histogram of {folder} does not add up")
    return Histogram.of_stacked(stacked)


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
        covariance_and_profile = (
            shared[half]
            if shared
            else _read_covariance_and_profile(archive, f"{folder}/{name}", n_inputs if count else 0, width)
        )
        histogram = _read_histogram(
            archive, f"{folder}/{name}", entry.histogram_cells[half] if entry.histogram_cells else 0
        )
        samples.append(Moments(count, mean, *covariance_and_profile, histogram))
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
