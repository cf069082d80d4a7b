"""The answer, as Python objects and as the JSON that docs/results.md describes."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from osls_dask.lake.labels import Label
from osls_dask.maths.estimate import Estimate
from osls_dask.maths.warnings import Notice

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1


@dataclass(frozen=True, eq=False)
class GroupEstimate:
    group: dict[str, Label | None]
    rows: int
    rows_dropped: int
    estimate: Estimate
    # About the reading; the estimate has its own of both.
    diagnostics: dict[str, Any]
    warnings: Sequence[Notice]


class Result:
    """Each class's share of the target and the unknown share, with intervals, diagnostics and warnings."""

    def __init__(self, labels: Sequence[Label], groups: Sequence[GroupEstimate], settings: dict[str, Any]) -> None:
        self._labels, self._groups, self._settings = labels, groups, settings

    def to_dict(self) -> dict[str, Any]:
        """The whole result, as strict JSON types."""
        estimates = [self._entry(group) for group in self._groups]
        return {"format": FORMAT, "estimates": estimates, "settings": copy.deepcopy(self._settings)}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each class, then one for the unknown share, whose `kind` is "unknown" and whose label is null."""
        import pandas as pd

        records = [
            {
                **{f"group.{name}": value for name, value in entry["group"].items()},
                **{"kind": "class" if "label" in part else "unknown", "label": None, **part},
                "rows": entry["rows"],
            }
            for entry in self.to_dict()["estimates"]
            for part in (*entry["classes"], entry["unknown"])
        ]
        # A nullable type, or the unknown row's null would turn integer labels into floats.
        return pd.DataFrame(records).assign(label=pd.array([*self._labels, None] * len(self._groups)))

    def _entry(self, group: GroupEstimate) -> dict[str, Any]:
        estimate = group.estimate
        *known, unknown = (
            {"share": share, "low": low, "high": high}
            for share, low, high in zip(*(a.tolist() for a in (estimate.shares, *estimate.interval)), strict=True)
        )
        return {
            "group": dict(group.group),
            "rows": group.rows,
            "rows_dropped": group.rows_dropped,
            "classes": [{"label": label, **part} for label, part in zip(self._labels, known, strict=True)],
            "unknown": unknown,
            "diagnostics": {
                **{name: _strict(value) for name, value in estimate.diagnostics.items()},
                **copy.deepcopy(group.diagnostics),
            },
            "warnings": [warning._asdict() for warning in (*group.warnings, *estimate.warnings)],
        }

    def __repr__(self) -> str:
        from osls_dask.report.tables import as_text, result_view

        return as_text(result_view(self.to_dict()))


def _strict(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
