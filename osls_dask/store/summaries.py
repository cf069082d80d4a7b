"""The contents of a target's summary, and how they are written to an archive and read back."""

from dataclasses import dataclass, replace
from typing import Any, Self

from osls_dask.errors import InputError
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.groups import Group, sorted_groups
from osls_dask.lake.encoding.schemas import column_of, entry_of
from osls_dask.lake.identity import Input
from osls_dask.lake.row_ids import RowIds
from osls_dask.notices import Notice
from osls_dask.store.archive import FORMAT, Archive, Packed
from osls_dask.store.manifests import GroupEntry, SummaryManifest, origin_fields, read_row_ids, row_ids_arrays
from osls_dask.store.records import ROOT, KeyRecord


@dataclass(frozen=True, eq=False)
class SummaryContents:
    """All the data behind a `Summary`."""

    columns: tuple[Column, ...]
    fingerprint: str  # of the model that made it
    width: int
    by: tuple[str, ...]
    groups: dict[Group, KeyRecord]  # in order; the one group is () without `by`
    warnings: list[Notice]
    settings: dict[str, Any]  # the options of the pass
    inputs: list[Input]
    row_ids: list[RowIds]  # a sample for each pass that went into the summary, from format 3 on
    counted_by: str | None  # the identity of the model whose classifier made the groups' counts, if they have any
    format: int = FORMAT  # of the file that it was read from

    @property
    def records(self) -> list[KeyRecord]:
        return list(self.groups.values())

    @property
    def rows(self) -> int:
        return sum(record.rows for record in self.records)

    def for_model(self, identity: str | None) -> Self:
        """Drop the classifier's counts unless the model with this identity made them. The sketches are then used."""
        if identity == self.counted_by:
            return self
        groups = {group: replace(record, counts=None) for group, record in self.groups.items()}
        return replace(self, groups=groups, counted_by=None)

    def pack(self) -> Packed:
        """Collect the summary's manifest and arrays for writing."""
        arrays = row_ids_arrays(self.row_ids)
        is_compact = bool(self.by) and self.format > 1  # a float32 `Root` would round format 1's full covariances
        for index, record in enumerate(self.records):
            arrays |= (record.compact() if is_compact else record).arrays(f"groups/{index}")
        manifest = SummaryManifest(
            columns=[entry_of(column) for column in self.columns],
            fingerprint=self.fingerprint,
            width=self.width,
            by=self.by,
            counted_by=self.counted_by,
            groups=[
                GroupEntry(group=group, **record.entry_fields(f"groups/{index}"))
                for index, (group, record) in enumerate(self.groups.items())
            ],
            warnings=self.warnings,
            **origin_fields(self.settings, self.inputs, self.row_ids),
        )
        return Packed("summary", manifest, arrays, {name for name in arrays if name.endswith(ROOT)})

    @classmethod
    def unpack(cls, archive: Archive) -> Self:
        """Read a summary from an archive. Raises ValueError if its parts are inconsistent."""
        manifest = archive.manifest(SummaryManifest)
        if not _are_distinct([entry.group for entry in manifest.groups], manifest.by):
            raise ValueError("its groups are not distinct and of one type")
        if not any(entry.rows for entry in manifest.groups):
            raise ValueError("it has no rows")
        columns = tuple(column_of(entry) for entry in manifest.columns)
        groups = {
            entry.group: KeyRecord.read(archive, f"groups/{index}", entry, columns, manifest.width)
            for index, entry in enumerate(manifest.groups)
        }
        return cls(
            columns=columns,
            fingerprint=manifest.fingerprint,
            width=manifest.width,
            by=manifest.by,
            counted_by=manifest.counted_by,
            groups=groups,
            warnings=manifest.warnings,
            settings=manifest.settings,
            inputs=manifest.inputs,
            row_ids=read_row_ids(archive, manifest.row_ids),
            format=archive.format,
        )


def _are_distinct(groups: list[Group], by: tuple[str, ...]) -> bool:
    """Whether the groups are distinct and can be sorted. Their order is not checked: format 1 sorts times as text."""
    try:
        sorted_groups(groups, by)
    except (InputError, ValueError):  # an InputError would blame the user's data for a damaged file
        return False
    return len(set(by)) == len(by) and len(set(groups)) == len(groups)
