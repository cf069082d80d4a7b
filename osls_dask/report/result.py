"""The answer, as Python objects and as the JSON that docs/results.md describes."""

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from osls_dask.lake.encoding.labels import Label
from osls_dask.report.entries import Entry
from osls_dask.report.origins import Origins
from osls_dask.report.phrases import Estimate, ResultJson
from osls_dask.report.verdict import raises_alert

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT = 1


class Result:
    """Each class's share of the target and the unknown share, with intervals, diagnostics and warnings."""

    def __init__(
        self,
        labels: Sequence[Label],
        entries: Sequence[Entry],
        settings: dict[str, Any],
        origins: Origins | None = None,
    ) -> None:
        self._labels = labels
        self._entries = entries
        self._settings = settings
        self._origins = origins

    def to_dict(self) -> dict[str, Any]:
        """The whole result, as strict JSON types."""
        return dict(self._json())

    def _json(self) -> ResultJson:
        estimates = [self._entry_dict(entry) for entry in self._entries]
        settings = copy.deepcopy(self._settings)
        if rolled_up := self._entries[0].rolled_up:
            settings["roll_up"] = rolled_up.parents.listed(self._labels)
        return {"format": FORMAT, "estimates": cast(list[Estimate], estimates), "settings": settings}

    def to_frame(self) -> "pd.DataFrame":
        """In each group, a row for each class, one of `kind` "unknown" with no label, and one for each parent."""
        import pandas as pd

        entries = self._entries
        parents = entries[0].rolled_up.parents.labels if entries[0].rolled_up else []
        kinds = ["class"] * len(self._labels) + ["unknown"] + ["parent"] * len(parents)
        rows_each = len(kinds)
        shares, low, high = np.vstack([entry.figures for entry in entries]).T
        # pd.array gives nullable types, or a null would turn integers into floats.
        groups = {name: pd.array([entry.group[name] for entry in entries]) for name in entries[0].group}
        codes = np.array([" ".join(dict.fromkeys(one.code for one in entry.warnings)) for entry in entries], object)
        alerts = [raises_alert(entry.low[-1], self._settings.get("alert_unknown")) for entry in entries]
        return pd.DataFrame(
            {
                **{f"group.{name}": values.repeat(rows_each) for name, values in groups.items()},
                "kind": kinds * len(entries),
                "label": pd.array([*self._labels, None, *parents] * len(entries)),
                "share": shares,
                "low": low,
                "high": high,
                "rows": np.repeat([entry.rows for entry in entries], rows_each),
                "warnings": codes.repeat(rows_each),
                "alert": np.repeat(alerts, rows_each),
                "model": self._settings["model"]["identity"],
            }
        )

    def plot(self) -> "Figure":
        """A Matplotlib figure of the shares and their intervals; with `by`, of the shares over the groups."""
        from osls_dask.report.plots import plot_result

        return plot_result(self._json(), managed=True)

    def _with_alert(self, share: float | None) -> Self:
        """The same result, whose groups raise an alert above this unknown share, if there is one."""
        result = copy.copy(self)
        if share is not None:
            result._settings = {**self._settings, "alert_unknown": share}
        return result

    def _with_audit(self, entries: Sequence[Entry]) -> Self:
        """The result of the same target, with the entries that labels gave."""
        return type(self)(self._labels, entries, {**self._settings, "audit": True}, self._origins)

    def _entry_dict(self, entry: Entry) -> dict[str, Any]:
        figures = zip(entry.shares.tolist(), entry.low.tolist(), entry.high.tolist(), strict=True)
        *known, unknown = (
            {"share": _strict(share), "low": _strict(low), "high": _strict(high)} for share, low, high in figures
        )
        whole = {
            "group": dict(entry.group),
            "rows": entry.rows,
            "rows_dropped": entry.rows_dropped,
            "rows_unread": entry.rows_unread,
            "classes": [{"label": label, **part} for label, part in zip(self._labels, known, strict=True)],
            "unknown": unknown,
            "changes": copy.deepcopy(entry.changes),
            "diagnostics": {name: _strict(value) for name, value in copy.deepcopy(entry.diagnostics).items()},
            "warnings": [warning.to_dict() for warning in entry.warnings],
        }
        if self._settings.get("audit"):
            whole["audit"] = copy.deepcopy(entry.audit)
        return entry.rolled_up.added_to(whole) if entry.rolled_up else whole

    def __repr__(self) -> str:
        from osls_dask.report.terminal import as_text, result_view

        return as_text(result_view(self._json()))

    def _repr_html_(self) -> str:
        from osls_dask.report.html import result_html

        return result_html(self._json())


def _strict(value: object) -> object:
    """JSON has no NaN and no infinity."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
