"""What the terminal, the notebook and the report all say. It is plain text, for each to escape in its own way.

Everything here is made from the JSON of docs/results.md, and imports nothing heavy.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

from osls_dask.errors import counted
from osls_dask.notices import level_finding, missing_finding


class Part(TypedDict):
    """A class, a parent or the unknown. Its figures are None if its group has no usable row."""

    label: NotRequired[str | int | bool]
    share: float | None
    low: float | None
    high: float | None
    of_parent: NotRequired["Part"]


class Estimate(TypedDict):
    """One of a result's `estimates`."""

    group: dict[str, Any]
    rows: int
    rows_dropped: int
    rows_unread: int
    classes: list[Part]
    unknown: Part
    parents: NotRequired[list[Part]]
    changes: dict[str, Any] | None
    diagnostics: dict[str, Any]
    warnings: list[dict[str, str]]
    audit: NotRequired[dict[str, Any] | None]


class ResultJson(TypedDict):
    """What `Result.to_dict()` gives."""

    format: int
    estimates: list[Estimate]
    settings: dict[str, Any]


UNKNOWN = "(unknown)"
NO_FIGURE = "n/a"
NAMED_GROUPS = 3  # in one warning, after the first
NAMED_COLUMNS = 5  # of those with missing values
NAMED_FINDINGS = 5  # about levels and nulls, each of which gets a line
CHANGES = {
    "mix_changed": "the mix changed",
    "features_moved": "the features moved",
    "levels": "the levels changed",
    "missing": "the missing values changed",
}
PROBABILITIES = (
    "The known classes are unchanged ({unchanged:.0%} likely), have drifted with nothing new ({drifted:.0%}), or have "
    "drifted beside something new ({drifted_and_new:.0%})."
)


class Table(NamedTuple):
    """Cells of plain text."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    marked: Collection[int] = ()  # the rows that stand out, for a clear unknown share or an alert
    bars: Sequence[Part] = ()  # one for each row, which HTML draws beside it


class Section(NamedTuple):
    """A part of a report, which the terminal, the notebook and the page each draw in their own way."""

    title: str
    text: str
    table: Table | None = None
    notes: Sequence[str] = ()  # further lines of text
    is_folded: bool = False  # whether HTML hides it until it is asked for


def printable(value: object) -> str:
    """The user's text, with control characters spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def group_values(group: Mapping[str, Any]) -> str:
    """Write a group's values, as in "mon, 3"."""
    return ", ".join(map(_group_value, group.values()))


def group_name(group: Mapping[str, Any]) -> str:
    """Write a group's names and values, as in "day=mon, shop=3"."""
    return ", ".join(f"{name}={_group_value(value)}" for name, value in group.items())


def parts_of(estimate: Estimate) -> list[Part]:
    """The classes, and then the unknown."""
    return [*estimate["classes"], estimate["unknown"]]


def digits_for(part: Part) -> int:
    """The decimals of a percentage that its interval bears: none from a width of 10 points, one from 1, and so on."""
    width = (part["high"] or 0) - (part["low"] or 0)
    return min(max(0, -math.floor(math.log10(width)) - 1), 5) if width > 0 else 2


def percent(share: float | None, digits: int = 2) -> str:
    """Write a share, as in "12.30%"."""
    return NO_FIGURE if share is None else f"{share:.{digits}%}"


def share(part: Part) -> str:
    """Write a share with the digits that its interval bears."""
    return percent(part["share"], digits_for(part))


def interval(part: Part) -> str:
    """Write an interval, as in "12.10% to 12.50%"."""
    digits = digits_for(part)
    return NO_FIGURE if part["share"] is None else f"{percent(part['low'], digits)} to {percent(part['high'], digits)}"


def figures(part: Part) -> list[str]:
    """Write the two cells of a share and its interval."""
    return [share(part), interval(part)]


def interval_name(result: Mapping[str, Any]) -> str:
    """Name the result's intervals, as in "95% interval"."""
    return f"{100 * result['settings']['confidence']:g}% interval"


def largest_classes(estimates: Sequence[Estimate], most: int) -> list[int]:
    """The indices of the classes with the largest shares over the groups, in the model's order."""
    by_class = zip(*(estimate["classes"] for estimate in estimates), strict=True)
    totals = [sum(part["share"] or 0 for part in parts) for parts in by_class]
    by_size = sorted(range(len(totals)), key=lambda index: -totals[index])
    return sorted(by_size[:most])


def heading(result: ResultJson) -> str:
    """The rows that were used and dropped, and how they were estimated."""
    settings = result["settings"]
    return (
        f"{rows_line(result)}; {settings['weighting']} weighting, {'closed' if settings['closed_set'] else 'open'} set"
    )


def rows_line(result: ResultJson) -> str:
    """The rows that were used, dropped and left unread."""
    estimates = result["estimates"]
    rows = sum(estimate["rows"] for estimate in estimates)
    dropped = sum(estimate["rows_dropped"] for estimate in estimates)
    on_gpu = sum(estimate["diagnostics"]["rows_by_device"]["gpu"] for estimate in estimates)
    text = f"{rows:,} rows"
    if result["settings"]["by"]:
        text += f" in {counted(len(estimates), 'group')}"
    worth = sum(estimate["diagnostics"].get("effective_rows", 0) for estimate in estimates)
    if worth:
        is_weighted = any("total_weight" in estimate["diagnostics"] for estimate in estimates)
        text += f", {'weighted' if is_weighted else 'partly repeated'} and worth {worth:,.0f}"
    if on_gpu:
        text += f" ({on_gpu:,} on GPUs, {rows - on_gpu:,} on CPUs)"
    if dropped:
        missing: Counter[str] = Counter()
        for estimate in estimates:
            missing.update(estimate["diagnostics"]["missing_by_column"])
        text += f", {dropped:,} dropped for missing values ({missing_line(missing)})"
    if tolerance := result["settings"].get("tolerance"):
        unread = sum(estimate["rows_unread"] for estimate in estimates)
        text += f", {f'{unread:,}' if unread else 'none'} passed over at a tolerance of {tolerance:g}"
    return text


def changes_line(estimates: Sequence[Estimate]) -> str:
    """Say how the known classes differ from the source's. What is new is left to the verdict."""
    found = []
    for key, text in CHANGES.items():
        count = sum(bool(estimate["changes"].get(key)) for estimate in estimates if estimate["changes"])
        if count:
            found.append(f"{text} in {count:,} of the groups" if len(estimates) > 1 else text)
    return f"Against the source: {'; '.join(found) or 'no clear change in the known classes'}."


def hypothesis_lines(estimates: Sequence[Estimate]) -> list[str]:
    """Say how likely drift is, if there is one estimate and its classes may have drifted."""
    probabilities = (estimates[0]["changes"] or {}).get("probabilities") if len(estimates) == 1 else None
    return [PROBABILITIES.format(**probabilities)] if probabilities and probabilities["unchanged"] < 1 else []


def level_lines(estimates: Sequence[Estimate]) -> list[str]:
    """Say which levels and nulls changed most. One that did in several groups is said once, of its largest change."""
    found = []
    for estimate in estimates:
        changes = estimate["changes"] or {}
        for key, word in (("levels", level_finding), ("missing", missing_finding)):
            found += [(key, odd, word(odd), estimate["group"]) for odd in changes.get(key, ())]
    found.sort(key=lambda one: (one[1].get("seen", False), -abs(one[1]["part"] - one[1]["expected"])))
    lines: dict[object, str] = {}
    groups: defaultdict[object, list[str]] = defaultdict(list)
    for key, odd, finding, group in found:
        if odd["column"] not in group:
            subject = key, odd["column"], odd.get("level")
            lines.setdefault(subject, f"In {group_name(group)}, column {finding}." if group else f"Column {finding}.")
            groups[subject].append(group_name(group))
    shown = [line + _likewise(groups[subject][1:]) for subject, line in list(lines.items())[:NAMED_FINDINGS]]
    if len(lines) > NAMED_FINDINGS:
        shown.append(f"A JSON result has {len(lines) - NAMED_FINDINGS:,} more.")
    return shown


def missing_line(by_column: Mapping[str, int]) -> str:
    """The columns with the most missing values."""
    worst = sorted((name for name in by_column if by_column[name]), key=lambda name: -by_column[name])
    named = ", ".join(f"{name!r} in {by_column[name]:,}" for name in worst[:NAMED_COLUMNS])
    return f"{named}, ..." if len(worst) > NAMED_COLUMNS else named


def warning_lines(estimates: Sequence[Mapping[str, Any]]) -> list[str]:
    """Word the gathered warnings."""
    return [f"Warning ({code}){group and ' in '}{group}: {text}" for code, group, text in gathered_warnings(estimates)]


def gathered_warnings(estimates: Sequence[Mapping[str, Any]]) -> list[tuple[str, str, str]]:
    """Each warning that every group has, and each other code once: the code, its first group if any, and a message."""
    by_warning: defaultdict[tuple[str, str], list[Mapping[str, Any]]] = defaultdict(list)
    for estimate in estimates:
        for warning in estimate["warnings"]:
            by_warning[warning["code"], warning["message"]].append(estimate)
    lines = []
    first_messages: dict[str, str] = {}
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for (code, message), with_it in by_warning.items():
        if len(with_it) >= len(estimates):
            lines.append((code, "", message))
        else:
            first_messages.setdefault(code, message)
            groups[code] += [group_name(estimate["group"]) for estimate in with_it]
    for code, message in first_messages.items():
        first, *others = dict.fromkeys(groups[code])
        lines.append((code, first, message + _likewise(others)))
    return lines


def settings_line(settings: Mapping[str, Any]) -> str:
    """List the settings that have a value."""
    return ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def rate(done: float, seconds: float | None, unit: str) -> str:
    """Write a speed, as in "12.3 M rows/s"."""
    speed = done / seconds if seconds else 0
    if speed >= 1e6:
        return f"{speed / 1e6:.1f} M {unit}/s"
    return f"{speed:.1f} {unit}/s" if speed < 10 else f"{speed:,.0f} {unit}/s"


def _group_value(value: object) -> str:
    return "null" if value is None else str(value)


def _likewise(groups: Sequence[str]) -> str:
    if not groups:
        return ""
    rest = f" and {len(groups) - NAMED_GROUPS:,} more" if len(groups) > NAMED_GROUPS else ""
    return f" Likewise in {'; '.join(groups[:NAMED_GROUPS])}{rest}."
