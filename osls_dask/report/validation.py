"""How far the estimates can be trusted on a source, as the JSON and the tables that docs/validate.md describes."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from osls_dask.report import phrases
from osls_dask.report.phrases import Section, Table, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
MOST_UNFOLDED = 30  # batches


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
        sections = [_verdict_section(self._report), _shifted_section(self._report)]
        if self._report["batches_left_out"] and not self._report["settings"]["closed_set"]:
            sections.insert(1, Section("Alert level", _alert_advice(self._report)))
        if self._report["classes_left_out"]:
            sections.append(_classes_section(self._report))
        if self._report["batches_left_out"]:
            sections.append(_batches_section(self._report))
        return sections

    def __repr__(self) -> str:
        from osls_dask.report.terminal import as_text, sections_view

        return as_text(sections_view(self._sections(), self._report))

    def _repr_html_(self) -> str:
        from osls_dask.report.html import sections_html

        return sections_html(self._sections(), self._report)


def _points(share: float) -> str:
    return f"{100 * share:.2f}"


def _verdict_section(report: Mapping[str, Any]) -> Section:
    verdict = report["verdict"]
    target = (
        "a new batch like these" if verdict["basis"] == "batches" else "a target whose classes are as in the source"
    )
    text = (
        f"In {target}, expect about {_points(verdict['error'])} points of error; the worst trial had "
        f"{_points(verdict['worst_error'])}. Classifying the rows and counting them was off by "
        f"{_points(verdict['counted_error'])}, and sees nothing new."
    )
    if verdict["smallest_noticed"] is not None:
        text += f" A typical new class is noticed from {percent(verdict['smallest_noticed'], 0)} of the target."
    elif verdict["new_class_trials"]:
        text += " A typical new class was not noticed even as half of the target."
    if verdict["basis"] != "batches":
        text += " To learn what drift would cost, validate with by set to the source's batches."
    rows = [["osls-dask", _points(verdict["error"])], ["Classify and count", _points(verdict["counted_error"])]]
    return Section("Verdict", text, Table(["Method", "Mean error, points"], rows))


def _alert_advice(report: Mapping[str, Any]) -> str:
    level = report["suggested_alert"]
    if level is None:
        return (
            "No level is useful: one that spares ordinary batches misses most new classes, even as half of the target. "
            "Group by something coarser, add columns that set the classes apart, or label a sample of each batch with "
            "`osls sample` and `osls audit`."
        )
    if report["false_alarm_rate"] is None:
        return (
            f"Ordinary batches show up to {100 * level:g}% unknown: try --alert-unknown {level:g} on batches of this "
            "size. To monitor over time, validate with --in-order, by the period that you will monitor."
        )
    caught = report["smallest_caught"]
    return (
        f"Try --alert-unknown {level:g}. In a replay of {len(report['batches_left_out']):,} periods, that makes about "
        f"{100 * report['false_alarm_rate']:.2g}% of ordinary periods alert."
    ) + (f" It catches a typical new class from {percent(caught, 0)} of a period." if caught else "")


def _shifted_section(report: Mapping[str, Any]) -> Section:
    shifted = report["shifted"]
    rows = [
        [part.get("label", phrases.UNKNOWN), _points(part["error"]), percent(part["coverage"], 0)]
        for part in [*shifted["classes"], shifted["unknown"]]
    ]
    return Section(
        "When the shares shift",
        f"In {shifted['trials']} targets of about {shifted['target_rows']:,} rows, {_points(shifted['error'])} points "
        f"of the rows went to the wrong class on average, and {_points(shifted['worst_error'])} at worst. The classes' "
        f"{phrases.interval_name(report)}s held the truth {percent(shifted['coverage'], 0)} of the time. The models "
        f"were fitted on half of {report['rows_sampled']:,} rows, out of {report['rows']:,}.",
        Table(["Class", "Mean error, points", "Coverage"], rows),
    )


def _classes_section(report: Mapping[str, Any]) -> Section:
    rows = []
    for left_out in report["classes_left_out"]:
        mistaken_for = "" if left_out["mistaken_for"] is None else left_out["mistaken_for"]
        figures = [percent(left_out["recognised"], 0), mistaken_for, percent(left_out["smallest_noticed"], 0)]
        rows.append([left_out["label"], f"{left_out['target_rows']:,}", *figures])
    return Section(
        "When a class is new",
        "Each class was left out of the source, and made a fifth of a target.",
        Table(["Class", "Target rows", "Recognised as unknown", "The rest counted as", "Noticed from"], rows),
    )


def _batches_section(report: Mapping[str, Any]) -> Section:
    rows = [
        [
            phrases.group_values(batch["group"]),
            f"{batch['rows']:,}",
            _points(batch["error"]),
            phrases.share(batch["unknown"]),
            percent(batch["truly_unknown"], 1),
            "yes" if batch["aligned"] else "no",
        ]
        for batch in report["batches_left_out"]
    ]
    others = "earlier ones" if report["settings"]["in_order"] else "the others"
    text = f"Each batch was estimated with a model of {others}."
    by = ", ".join(report["settings"]["by"])
    headings = [by, "Rows", "Error, points", "Estimated unknown", "True unknown", "Drifted"]
    return Section("When a batch is new", text, Table(headings, rows), is_folded=len(rows) > MOST_UNFOLDED)
