"""The clusters of the unknown, rows of each, and the columns that set them apart."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from osls_dask import notices
from osls_dask.report.cluster_tables import sections_of
from osls_dask.report.entries import solved_among
from osls_dask.report.phrases import Section, gathered_warnings
from osls_dask.report.picture import Picture
from osls_dask.report.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT = 1


def as_frame(rows: pa.Table) -> "pd.DataFrame":
    """Convert rows with kept columns. With a null among them, integers would become floats, and a long id change."""
    import pandas as pd

    frame = rows.to_pandas()
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            frame[name] = column.to_pandas(types_mapper=pd.ArrowDtype)
    return frame


class Explanation:
    """What `explain` returns."""

    def __init__(
        self,
        rows: pa.Table,
        columns: list[dict[str, Any]],
        clusters: list[dict[str, Any]],
        picture: Picture | None,
        result: Result,
        settings: dict[str, Any],
    ) -> None:
        self._rows = rows
        self._columns = columns
        self._clusters = clusters
        self._picture = picture
        self._result = result
        self._settings = settings

    def to_frame(self) -> "pd.DataFrame":
        """The rows, by falling score: `file`, `row`, `score`, `nearest_class`, any kept, and `unknown_cluster`."""
        return as_frame(self._rows).astype({"unknown_cluster": "Int64"})

    def to_dict(self) -> dict[str, Any]:
        """All but the rows: the clusters, the columns that set the rows apart, the unknown share, and warnings."""
        entries = self._result._entries
        solved = solved_among(entries)
        masses = np.array([entry.mass for entry in solved])
        share, low, high = (masses / masses.sum() @ [entry.figures[-1] for entry in solved]).tolist()
        of_groups = [{"group": one.group, "warnings": [each.to_dict() for each in one.warnings]} for one in entries]
        warnings = [
            {"code": code, "message": f"In {group}: {message}" if group else message}
            for code, group, message in gathered_warnings(of_groups)
        ]
        return {
            "format": FORMAT,
            "rows": sum(entry.rows for entry in entries),
            "rows_chosen": len(self._rows),
            "unknown": {"share": share, "low": low, "high": high},
            "columns": copy.deepcopy(self._columns),
            "clusters": copy.deepcopy(self._clusters),
            "warnings": warnings if low else [*warnings, notices.NOTHING_UNKNOWN.to_dict()],
            "settings": copy.deepcopy(self._settings),
        }

    def plot(self) -> "Figure":
        """A Matplotlib figure of the classes and the clusters in a plane; with `by`, of the clusters' shares too."""
        from osls_dask.report.cluster_plots import plot_explanation

        return plot_explanation(self._picture, self._result._labels, self._clusters)

    def _sections(self) -> list[Section]:
        return sections_of(self.to_dict(), self._rows)

    def __repr__(self) -> str:
        from osls_dask.report.terminal import as_text, sections_view

        return as_text(sections_view(self._sections(), self.to_dict()))

    def _repr_html_(self) -> str:
        from osls_dask.report.html import sections_html

        return sections_html(self._sections(), self.to_dict())
