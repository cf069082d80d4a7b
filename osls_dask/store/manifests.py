"""The schema of a file's JSON manifest, and the helpers that record its inputs, settings and row identities."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field

from osls_dask.lake.encoding.categories import Levels
from osls_dask.lake.encoding.scaling import Asinh
from osls_dask.lake.encoding.schemas import ColumnEntry
from osls_dask.lake.identity import Count, FilteredInput, Input
from osls_dask.lake.row_ids import RowIds
from osls_dask.lake.selection.condition import masked
from osls_dask.notices import Notice
from osls_dask.store.archive import Archive

SampleRows = Count | Annotated[float, Meta(ge=0)]  # a fraction, after a merge of samples drawn at different rates
Positive = Annotated[float, Meta(gt=0)]


class LevelPartsEntry(Struct):
    """Format 2: the levels of one categorical column in a class or a group. Hashes and frequencies are in an array."""

    column: Count  # its index
    kept: Count
    slack: Annotated[float, Meta(ge=0)]
    names: list[tuple[float, str]]


class FrequenciesEntry(Struct):
    """Format 2: the counts of levels and kept nulls in a class or a group."""

    rows: Annotated[float, Meta(gt=0)]
    levels: list[LevelPartsEntry]


class WeightEntry(Struct, omit_defaults=True):
    """The extra totals of a class or a group of weighted rows."""

    total: Positive
    effective_rows: Positive
    noise: tuple[tuple[Positive, Positive] | None, tuple[Positive, Positive] | None]  # each sample's count and mass
    are_own: bool = True  # from format 3 on: false if the rows have no weights, and some are copies of others


class KeyEntry(Struct, kw_only=True, omit_defaults=True):
    """The counts of a class or a group. One with no rows has no samples."""

    rows: Count
    rows_dropped: Count
    rows_set_aside: Count
    rows_on_gpu: Count
    rows_missing: list[Count]
    sample_rows: tuple[SampleRows, SampleRows] | None = None
    balance: Annotated[float, Meta(ge=0, le=1)] | None = None
    # These are from format 2 on.
    sketch_centres: Count = 0
    # The number of non-empty cells in each sample's histogram, if the feature map has prototypes.
    histogram_cells: tuple[Count, Count] | None = field(default=None, name="tally_cells")
    frequencies: FrequenciesEntry | None = None  # in format 2 alone
    weight: WeightEntry | None = None
    weight_dropped: Annotated[float, Meta(ge=0)] = 0.0
    # From format 3 on, as codec.py writes them.
    statistics: dict[str, Any] = {}
    counts: Any = None


class ClassEntry(KeyEntry, kw_only=True):
    """A class of a model."""

    label: str | bool | int


class GroupEntry(KeyEntry, kw_only=True):
    """A group of a summary."""

    group: tuple[str | bool | int | float | None, ...]


class BlockEntry(Struct):
    """A block of a model's feature map. All else about it is in its arrays."""

    kind: str


class EncodingEntry(Struct, omit_defaults=True):
    """What a model's encoding has besides its centres and scales, by the columns' names."""

    asinhs: dict[str, Asinh] = field(name="squeezes")
    levels: dict[str, Levels]
    flagged: tuple[str, ...]
    normal_levels: bool = False  # from format 3 on: whether a level is hashed in the normal form of its text


class Manifest(Struct, kw_only=True):
    """What a model's manifest and a summary's share."""

    columns: list[ColumnEntry]
    fingerprint: str
    warnings: list[Notice]
    settings: dict[str, Any]
    inputs: Annotated[list[Input], Meta(min_length=1)]
    row_ids: tuple[Count, ...] = ()  # from format 3 on: the size of each pass's sample

    def __post_init__(self) -> None:
        if len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError("its columns are not distinct")


class FitSettings(Struct):
    """The settings of a model that the code reads back. The others are only displayed."""

    seed: Count
    na_values: list[str] | None = None  # from format 2 on


class ModelManifest(Manifest, kw_only=True, omit_defaults=True):
    """A model's manifest."""

    label: str
    blocks: list[BlockEntry]
    classes: Annotated[list[ClassEntry], Meta(min_length=1)]
    rows_unlabelled: Count
    pooled: bool = False  # from format 2 on: whether the classes share their covariances and profiles
    # From format 2 on.
    sketch_centres: Count = 0
    encoding: EncodingEntry | None = None
    held_out_unknown: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()  # from format 3 on


class SummaryManifest(Manifest, kw_only=True, omit_defaults=True):
    """A summary's manifest."""

    width: Count
    by: tuple[str, ...]
    groups: Annotated[list[GroupEntry], Meta(min_length=1)]
    counted_by: str | None = None  # from format 3 on: the identity of the model that made the groups' counts


def origin_fields(settings: Mapping[str, Any], inputs: Sequence[Input], row_ids: Sequence[RowIds]) -> dict[str, Any]:
    """The manifest's `settings`, `inputs` and `row_ids`. Constants in `where` are masked: they may name a person."""
    where = settings.get("where")
    return {
        "settings": {**settings, "where": masked(where)} if where else settings,
        "inputs": [
            FilteredInput(one.whole, masked(one.where)) if isinstance(one, FilteredInput) else one for one in inputs
        ],
        "row_ids": [len(sample.codes) for sample in row_ids],
    }


def row_ids_arrays(row_ids: Sequence[RowIds]) -> dict[str, np.ndarray]:
    """The passes' samples of row identities, concatenated into one named array."""
    return {"row_ids": np.concatenate([sample.codes for sample in row_ids])} if row_ids else {}


def read_row_ids(archive: Archive, sizes: Sequence[int]) -> list[RowIds]:
    """Read the passes' samples of row identities, which have these sizes. Formats 1 and 2 have none."""
    if not sizes:
        return []
    codes = archive.array("row_ids", (sum(sizes),))
    if (np.abs(codes) >= 2**53).any():
        raise ValueError("an identity of its rows is out of range")
    return [RowIds(part) for part in np.split(codes.astype(np.int64), np.cumsum(sizes)[:-1])]
