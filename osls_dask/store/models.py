"""What a model holds, and its place in the archive."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from osls_dask.lake.encoding.column import Column, count_inputs, input_places
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.kinds import column_of, entry_of
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.layout import Layout
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.identity import Input
from osls_dask.lake.row_ids import RowIds
from osls_dask.maths.classifier.estimator import ClassifierEstimator
from osls_dask.maths.features.block import Block, Role
from osls_dask.maths.features.feature_map import BLOCK_KINDS, FeatureMap
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.pooling import is_pooled
from osls_dask.maths.summaries.source_sketch import SourceSketch
from osls_dask.notices import Notice
from osls_dask.store.archive import FORMAT, Archive, Packed
from osls_dask.store.encodings import encoding_arrays, encoding_entry, read_encoding
from osls_dask.store.fingerprint import fingerprint_of, identity_of
from osls_dask.store.manifests import BlockEntry, ClassEntry, FitSettings, ModelManifest
from osls_dask.store.origins import origin_fields, read_row_ids, row_ids_arrays
from osls_dask.store.records import KeyRecord, read_shared
from osls_dask.store.sketches import read_source_sketch, source_sketch_arrays


@dataclass(frozen=True, eq=False)
class ModelContents:
    """All that a `Model` is."""

    label: str
    encoding: Encoding
    feature_map: FeatureMap
    spread: np.ndarray  # (d,): the standardised columns' deviation within a class
    classes: dict[Label, KeyRecord]  # in order; each can be solved
    sketch: SourceSketch | None  # format 1 has none
    held_out_unknown: tuple[float, ...]  # the kernel estimator's unknown share in some of the source's own batches
    rows_unlabelled: int
    warnings: list[Notice]
    settings: dict[str, Any]  # the options of the fit
    inputs: list[Input]
    row_ids: list[RowIds]  # of each pass that went into it, from format 3 on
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
        return NaValues.of(self.settings.get("na_values"))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.encoding, self.feature_map)

    @cached_property
    def identity(self) -> str:
        return identity_of(self.fingerprint, self.labels, self.summaries)

    @cached_property
    def classifier(self) -> ClassifierEstimator:
        """What it learns is kept from one estimate to the next."""
        return ClassifierEstimator(self.sketch, self.summaries, self.spread > 0)

    @property
    def width(self) -> int:
        return self.feature_map.width

    def pack(self) -> Packed:
        """Pack it for a file."""
        arrays = encoding_arrays(self.encoding) | {"spread": self.spread} | row_ids_arrays(self.row_ids)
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
            classes=[ClassEntry(label=label, **record.entry_fields()) for label, record in self.classes.items()],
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
        """Read it from a file. Raises ValueError for whatever does not hold together."""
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
            spread=archive.array("spread", (feature_map.n_inputs,)),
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
        raise ValueError("a class has no tally among its prototypes")
    return dict(zip(labels, records, strict=True))
