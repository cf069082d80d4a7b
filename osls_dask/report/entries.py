"""One estimate of a result, for a whole target or for one group, in the user's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.groups import GroupValue
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.drift.levels import SourceFrequencies
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.solution import Solution
from osls_dask.notices import Notice
from osls_dask.options import EstimateOptions
from osls_dask.report.changes import describe_changes, describe_level_changes
from osls_dask.report.parents import RolledUp
from osls_dask.report.picture import Picture
from osls_dask.report.warnings import about_the_rows, about_the_solution
from osls_dask.store.records import KeyRecord


@dataclass(frozen=True, eq=False)
class Entry:
    """One of the `estimates` of a result. It is light, since the driver may hold one for each of very many groups."""

    rows: int
    rows_dropped: int
    # Each is (c + 1,), with the unknown share's last. They are NaN if no row was usable.
    shares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    changes: dict[str, Any] | None
    diagnostics: dict[str, Any]
    warnings: list[Notice]
    group: dict[str, GroupValue] = field(default_factory=dict)
    rolled_up: RolledUp | None = None
    rows_unread: int = 0  # that `tolerance` spared
    audit: dict[str, Any] | None = None  # only if labels gave the shares
    picture: Picture | None = None  # only for a report

    @property
    def mass(self) -> float:
        """The sum of its rows' weights."""
        return float(self.diagnostics.get("total_weight", self.rows))

    @property
    def figures(self) -> np.ndarray:
        """A row for each class, the unknown and each parent: the share, and the ends of its interval."""
        own = np.column_stack([self.shares, self.low, self.high])
        return np.vstack([own, self.rolled_up.figures]) if self.rolled_up else own

    def with_diagnostics(self, **more: object) -> Self:
        """Add to its diagnostics."""
        return replace(self, diagnostics={**self.diagnostics, **more})

    def in_group(self, group: dict[str, GroupValue], shared_warnings: Sequence[Notice]) -> Self:
        """Give it its group's values, and put the warnings that the whole result shares before its own."""
        return replace(self, group=group, warnings=[*shared_warnings, *self.warnings])


def solved_among(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out those of the groups that had no usable row, and so have no shares."""
    return [entry for entry in entries if not np.isnan(entry.shares[-1])]


def make_entry(
    record: KeyRecord,
    solution: Solution | None,
    labels: Sequence[Label],
    encoding: Encoding,
    source: PreparedSource,
    frequencies: SourceFrequencies | None,
    options: EstimateOptions,
) -> Entry:
    """Describe a key's record, and its solution if it could be solved."""
    missing = zip(encoding.columns, record.missing.tolist(), strict=True)
    diagnostics: dict[str, Any] = {
        "missing_by_column": {column.name: rows for column, rows in missing if rows},
        "rows_by_device": {"cpu": record.rows - record.on_gpu, "gpu": record.on_gpu},
        "rows_resumed": record.resumed,
    }
    if record.summary and record.is_weighted:
        diagnostics["total_weight"] = record.mass
    if record.summary and record.summary.weighted:
        diagnostics["effective_rows"] = record.summary.count
    warnings = list(about_the_rows(record, options.max_missing))
    if solution is None:
        nothing = np.full(len(labels) + 1, np.nan)
        return Entry(record.rows, record.dropped, nothing, nothing, nothing, None, diagnostics, warnings)
    assert record.summary
    changes = describe_changes(solution, labels, encoding, source, record.summary)
    changes |= describe_level_changes(solution, record.frequencies, frequencies, source.own_shares, encoding)
    return Entry(
        rows=record.rows,
        rows_dropped=record.dropped,
        shares=solution.shares,
        low=solution.interval.low,
        high=solution.interval.high,
        changes=changes,
        diagnostics={**solution.diagnostics, **diagnostics},
        warnings=[*warnings, *about_the_solution(solution, changes, labels, options)],
    )
