"""How far the estimates can be trusted on a source, as the JSON and the tables that docs/validate.md describes."""

import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from osls_dask.report import phrases
from osls_dask.report.html import fragment
from osls_dask.report.phrases import percent
from osls_dask.report.sections import Section, sections_html, sections_view
from osls_dask.report.tables import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


class Validation:
    """What `validate` returns."""

    def __init__(self, report: dict[str, Any]) -> None:
        self._report = report

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as strict JSON types. Errors are parts of 1, as shares are."""
        return copy.deepcopy(self._report)

    def plot(self) -> "Figure":
        """A Matplotlib figure of how much of each class is recognised when it is new, and of each batch's error."""
        from osls_dask.report.plots import plot_validation

        return plot_validation(self._report, managed=True)

    def _sections(self) -> list[Section]:
        return list(_sections(self._report))

    def _view(self) -> RenderableType:
        return sections_view(self._sections(), self._report)

    def __repr__(self) -> str:
        return as_text(self._view())

    def _repr_html_(self) -> str:
        return str(fragment(*sections_html(self._sections(), self._report, "h4")))


def _points(share: float) -> str:
    return f"{100 * share:.2f}"


def _sections(report: Mapping[str, Any]) -> Iterator[Section]:
    shifted, interval = report["shifted"], phrases.interval_name(report)
    parts = [
        [p.get("label", phrases.UNKNOWN), _points(p["error"]), percent(p["coverage"], 0)]
        for p in phrases.parts_of(shifted)
    ]
    yield Section(
        "When the shares shift",
        f"In {shifted['trials']} targets of about {shifted['target_rows']:,} rows, {_points(shifted['error'])} points "
        f"went under the wrong heading on average, and {_points(shifted['worst_error'])} at worst. The classes' "
        f"{interval}s held the truth {percent(shifted['coverage'], 0)} of the time. The models were fitted on half of "
        f"{report['rows_sampled']:,} rows, out of {report['rows']:,}.",
        [["Class", "Mean error, points", "Coverage"], *parts],
    )
    if classes := report["classes_left_out"]:
        rows = [
            [
                c["label"],
                f"{c['target_rows']:,}",
                percent(c["recognised"], 0),
                "" if c["mistaken_for"] is None else c["mistaken_for"],
            ]
            for c in classes
        ]
        yield Section(
            "When a class is new",
            "Each class was left out of the source, and made a fifth of a target.",
            [["Class", "Target rows", "Recognised as unknown", "The rest counted as"], *rows],
        )
    if batches := report["batches_left_out"]:
        rows = [
            [
                ", ".join(phrases.group_values(batch["group"])),
                f"{batch['rows']:,}",
                _points(batch["error"]),
                percent(batch["unknown"]["share"]),
                percent(batch["truly_unknown"]),
                "yes" if batch["aligned"] else "no",
            ]
            for batch in batches
        ]
        level = report["suggested_alert"]
        advice = (
            ""
            if level is None
            else f" Ordinary batches show up to {100 * level:g}% unknown: try --alert-unknown {level:g}."
        )
        yield Section(
            "When a batch is new",
            f"Each batch was estimated with a model of the others.{advice}",
            [[", ".join(report["settings"]["by"]), "Rows", "Error, points", "Unknown", "Truly so", "Aligned"], *rows],
        )
