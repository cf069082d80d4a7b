"""The rows that look most unknown, and the columns that set them apart."""

import copy
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from rich.console import RenderableType

from osls_dask.report import phrases
from osls_dask.report.html import fragment
from osls_dask.report.result import Result
from osls_dask.report.sections import Section, sections_html, sections_view
from osls_dask.report.tables import as_text

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
SHOWN_ROWS = 5


class Explanation:
    """What `explain` returns."""

    def __init__(self, rows: pa.Table, columns: list[dict[str, Any]], result: Result) -> None:
        self._rows, self._columns, self._result = rows, columns, result

    def to_frame(self) -> "pd.DataFrame":
        """The rows, by falling score: `file`, `row`, `score`, `nearest_class`, and the columns that were kept."""
        import pandas as pd

        # With a null among them, integers would become floats, and a long id would change.
        with_nulls = {c.type for c in self._rows.columns if pa.types.is_integer(c.type) and c.null_count}
        return self._rows.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if kind in with_nulls else None)

    def to_dict(self) -> dict[str, Any]:
        """All but the rows: the columns that set them apart, the target's unknown share, and warnings."""
        whole = self._result.to_dict()
        (entry,) = whole["estimates"]
        return {
            "format": FORMAT,
            "rows": entry["rows"],
            "rows_chosen": len(self._rows),
            "unknown": entry["unknown"],
            "columns": copy.deepcopy(self._columns),
            "warnings": entry["warnings"],
            "settings": whole["settings"],
        }

    def _sections(self) -> list[Section]:
        report, shown = self.to_dict(), self._rows.select(range(4)).slice(0, SHOWN_ROWS).to_pylist()
        unknown = report["unknown"]
        rows = [[r["file"] or "(table)", r["row"], f"{r['score']:.2f}", r["nearest_class"]] for r in shown]
        columns = [
            [c["column"], f"{c['distance']:.1f}", f"{c['in_rows']:.4g}", f"{c['in_classes']:.4g}"]
            for c in self._columns
        ]
        return [
            Section(
                "The rows that look most unknown",
                f"{phrases.percent(unknown['share'])} of {report['rows']:,} rows is unknown (95% interval "
                f"{phrases.span(unknown, 2)}). These are the first of the {len(self._rows):,} that were chosen.",
                [["File", "Row", "Score", "Nearest class"], *rows],
            ),
            Section(
                "The columns that set them apart",
                "The distance from their nearest classes is in deviations within a class.",
                [["Column", "Distance", "Median of the rows", "Of their nearest classes"], *columns],
            ),
        ]

    def _view(self) -> RenderableType:
        return sections_view(self._sections(), self.to_dict())

    def __repr__(self) -> str:
        return as_text(self._view())

    def _repr_html_(self) -> str:
        return str(fragment(*sections_html(self._sections(), self.to_dict(), "h4")))
