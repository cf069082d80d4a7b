"""The contents of a model, how they are written to an archive and read back, and its fingerprint and identity.

Users keep fingerprints and identities, so the way that they are computed must not change.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from osls_dask.lake.encoding.categories import CategoryColumn, VerbatimLevels
from osls_dask.lake.encoding.column import Column, Layout, count_inputs, input_places
from osls_dask.lake.encoding.encoding import Encoding, Part
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.schemas import column_of, entry_of
from osls_dask.lake.encoding.text import normal_text
from osls_dask.lake.identity import Input
from osls_dask.lake.row_ids import RowIds
from osls_dask.maths.classifier.estimator import ClassifierEstimator
from osls_dask.maths.features.block import Block, Role
from osls_dask.maths.features.feature_map import BLOCK_KINDS, FeatureMap
from osls_dask.maths.summaries.key_summary import KeySummary, is_pooled
from osls_dask.maths.summaries.sketch import SourceSketch
from osls_dask.notices import Notice
from osls_dask.store.archive import FORMAT, Archive, Packed
from osls_dask.store.manifests import (
    BlockEntry,
    ClassEntry,
    EncodingEntry,
    FitSettings,
    ModelManifest,
    origin_fields,
    read_row_ids,
    row_ids_arrays,
)
from osls_dask.store.records import KeyRecord, read_shared, read_source_sketch, source_sketch_arrays


def encoding_arrays(encoding: Encoding) -> dict[str, np.ndarray]:
    """An encoding's arrays, by their names in an archive."""
    return {"scaling/centre": encoding.centre, "scaling/scale": encoding.scale}


def encoding_entry(encoding: Encoding) -> EncodingEntry | None:
    """The rest of an encoding, for the manifest. None if it only centres and scales."""
    if encoding.is_plain:
        return None
    is_normal = not any(isinstance(column, CategoryColumn) and column.verbatim for column in encoding.columns)
    return EncodingEntry(
        dict(encoding.asinhs), dict(encoding.levels), encoding.flagged, is_normal and bool(encoding.levels)
    )


def read_encoding(archive: Archive, layout: Layout, entry: EncodingEntry | None) -> Encoding:
    """Read what `encoding_arrays` and `encoding_entry` gave. Raises ValueError if they are inconsistent."""
    entry = entry or EncodingEntry({}, {}, ())
    centre = archive.array("scaling/centre", (layout.n_inputs,))
    scale = archive.array("scaling/scale", (layout.n_inputs,))
    if not (scale > 0).all() or not all(asinh.knee > 0 for asinh in entry.asinhs.values()):
        raise ValueError("a column's scale is not above 0")
    if not entry.normal_levels:
        layout = replace(layout, features=tuple(_as_verbatim(column, entry) for column in layout.features))
    return Encoding(layout, centre, scale, entry.asinhs, entry.levels, entry.flagged)


def _as_verbatim(column: Column, entry: EncodingEntry) -> Column:
    if not isinstance(column, CategoryColumn):
        return column
    levels = entry.levels[column.name]
    texts = {text: code for code, text in reversed(levels.named) if text is not None}
    named = {normal_text(text): code for text, code in texts.items()}
    return replace(column, verbatim=VerbatimLevels(frozenset(levels.known.tolist()), named, named == texts))


def fingerprint_of(encoding: Encoding, feature_map: FeatureMap) -> str:
    """A hash of an encoding and a feature map. Equal fingerprints mean that every row gets the same features."""
    named_arrays = [("centre", encoding.centre), ("scale", encoding.scale)]
    for block in feature_map.blocks:
        named_arrays.extend(block.arrays().items())
    digest = hashlib.sha256(" ".join(block.kind for block in feature_map.blocks).encode())
    for name, array in named_arrays:
        digest.update(f"{name}{array.shape}".encode())
        digest.update(array.astype("<f8").tobytes())
    if not encoding.is_plain:
        digest.update(ascii([_beyond_scaling(part) for part in encoding.parts]).encode())
    return digest.hexdigest()


def identity_of(fingerprint: str, labels: Sequence[Label], summaries: Sequence[KeySummary]) -> str:
    """A short name for a model. Its second part tells apart models that share a feature map, as merged ones do.

    That part hashes each class's label, count, and mean projected on one fixed direction. The projection is rounded,
    since its last digits depend on the order in which the workers' sums were added.
    """
    direction = np.cos(np.arange(len(summaries[0].mean)))
    figures = [f"{summary.count:.8g} {summary.mean @ direction:z.4f}" for summary in summaries]
    classes = hashlib.sha256(ascii([*map(str, labels), *figures]).encode())
    return f"{fingerprint[:12]}-{classes.hexdigest()[:8]}"


def _beyond_scaling(part: Part) -> tuple[object, ...]:
    """What a fingerprint takes from a column besides its scaling. A category's name counts: it seeds level hashes."""
    asinh = part.asinh and (part.asinh.origin, part.asinh.knee)
    levels = part.levels and (part.column.name, part.levels.listed, part.levels.vocabulary)
    return part.column.keeps_missing, part.flag, asinh, levels


@dataclass(frozen=True, eq=False)
class ModelContents:
    """All the data behind a `Model`."""

    label: str
    encoding: Encoding
    feature_map: FeatureMap
    class_std: np.ndarray  # (d,): the within-class standard deviations of the standardised inputs
    classes: dict[Label, KeyRecord]  # in order; each can be solved
    sketch: SourceSketch | None  # format 1 has none
    held_out_unknown: tuple[float, ...]  # the kernel estimator's unknown share in some of the source's own batches
    rows_unlabelled: int
    warnings: list[Notice]
    settings: dict[str, Any]  # the options of the fit
    inputs: list[Input]
    row_ids: list[RowIds]  # a sample for each pass that went into the model, from format 3 on
    format: int = FORMAT  # of the file that it was read from

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.encoding.columns

    @property
    def labels(self) -> list[Label]:
        return list(self.classes)

    @property
    def records(self) -> list[KeyRecord]:
        return list(self.classes.values())

    @property
    def summaries(self) -> list[KeySummary]:
        return [record.summary for record in self.records if record.summary]

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    @property
    def na_values(self) -> NaValues:
        return NaValues.join(self.settings.get("na_values"))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.encoding, self.feature_map)

    @cached_property
    def identity(self) -> str:
        return identity_of(self.fingerprint, self.labels, self.summaries)

    @cached_property
    def classifier(self) -> ClassifierEstimator:
        """The classifier estimator. It is cached, so that it is trained once for all estimates."""
        return ClassifierEstimator(self.sketch, self.summaries, self.class_std > 0)

    @property
    def width(self) -> int:
        return self.feature_map.width

    def pack(self) -> Packed:
        """Collect the model's manifest and arrays for writing."""
        arrays = encoding_arrays(self.encoding) | {"spread": self.class_std} | row_ids_arrays(self.row_ids)
        for index, block in enumerate(self.feature_map.blocks):
            arrays |= {f"blocks/{index}/{name}": array for name, array in block.arrays().items()}
        pooled = is_pooled(self.summaries)
        for index, record in enumerate(self.records):
            arrays |= record.arrays(f"classes/{index}", pooled)
        if self.sketch:
            arrays |= source_sketch_arrays(self.sketch)
        manifest = ModelManifest(
            label=self.label,
            columns=[entry_of(column) for column in self.columns],
            blocks=[BlockEntry(block.kind) for block in self.feature_map.blocks],
            fingerprint=self.fingerprint,
            classes=[
                ClassEntry(label=label, **record.entry_fields(f"classes/{index}"))
                for index, (label, record) in enumerate(self.classes.items())
            ],
            rows_unlabelled=self.rows_unlabelled,
            pooled=pooled,
            held_out_unknown=self.held_out_unknown,
            sketch_centres=len(self.sketch.batches) if self.sketch else 0,
            encoding=encoding_entry(self.encoding),
            warnings=self.warnings,
            **origin_fields(self.settings, self.inputs, self.row_ids),
        )
        return Packed("model", manifest, arrays)

    @classmethod
    def unpack(cls, archive: Archive) -> Self:
        """Read a model from an archive. Raises ValueError if its parts are inconsistent."""
        manifest = archive.manifest(ModelManifest)
        msgspec.convert(manifest.settings, FitSettings)
        columns = tuple(column_of(entry) for entry in manifest.columns)
        blocks = tuple(_read_block(archive, index, entry) for index, entry in enumerate(manifest.blocks))
        feature_map = FeatureMap(count_inputs(columns), blocks)
        sketch = None
        if manifest.sketch_centres:
            sketch = read_source_sketch(archive, manifest.sketch_centres, feature_map.n_inputs, len(manifest.classes))
        model = cls(
            label=manifest.label,
            encoding=read_encoding(archive, _find_layout(columns, feature_map), manifest.encoding),
            feature_map=feature_map,
            class_std=archive.array("spread", (feature_map.n_inputs,)),
            classes=_read_classes(archive, manifest, columns, feature_map),
            sketch=sketch,
            held_out_unknown=manifest.held_out_unknown,
            rows_unlabelled=manifest.rows_unlabelled,
            warnings=manifest.warnings,
            settings=manifest.settings,
            inputs=manifest.inputs,
            row_ids=read_row_ids(archive, manifest.row_ids),
            format=archive.format,
        )
        if model.fingerprint != manifest.fingerprint:
            raise ValueError("its feature map does not match its fingerprint")
        return model


def _read_block(archive: Archive, index: int, entry: BlockEntry) -> Block:
    block_type = BLOCK_KINDS[entry.kind]
    return block_type(**{field.name: archive.array(f"blocks/{index}/{field.name}") for field in fields(block_type)})


def _find_layout(columns: tuple[Column, ...], feature_map: FeatureMap) -> Layout:
    """The scores are the last columns, as many as their block reads."""
    scores = feature_map.find(Role.SCORES)
    if scores is None:
        return Layout(columns)
    starts = [place.start for place in input_places(columns)]
    first_score = starts.index(feature_map.n_inputs - scores.width)
    return Layout(columns[:first_score], columns[first_score:])


def _read_classes(
    archive: Archive, manifest: ModelManifest, columns: Sequence[Column], feature_map: FeatureMap
) -> dict[Label, KeyRecord]:
    entries = manifest.classes
    width = feature_map.width
    shared = read_shared(archive, feature_map.n_inputs, width) if manifest.pooled else None
    labels = [entry.label for entry in entries]
    if len({type(label) for label in labels}) > 1 or labels != sorted(set(labels)):
        raise ValueError("its labels are not sorted, distinct and of one type")
    records = [
        KeyRecord.read(archive, f"classes/{i}", entry, columns, width, shared) for i, entry in enumerate(entries)
    ]
    if not all(record.can_be_solved for record in records):
        raise ValueError("a class has no rows")
    prototypes = feature_map.prototypes
    if prototypes and not all(record.summary and prototypes.could_give(record.summary) for record in records):
        raise ValueError("a class has no histogram among its prototypes")
    return dict(zip(labels, records, strict=True))
