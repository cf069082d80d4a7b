"""The one verdict on a result: how much is unknown, and whether that raises the alert. It imports nothing heavy."""

import re
from collections.abc import Sequence
from statistics import mean

from osls_dask.errors import counted
from osls_dask.report.phrases import Estimate, Part, ResultJson, group_name, interval, interval_name, percent, share

LEAST_WRITTEN = 0.00005  # a smaller share is 0.00% to two decimals
TIME_WORDS = r"(?i)(^|[\W_])(hour|day|date|week|month|quarter|year|time|period|dt|ds)s?($|[\W_])"
LEAST_FOR_TREND = 4  # periods


def raises_alert(low: float | None, level: float | None) -> bool:
    """Whether an unknown share's interval, which starts at `low`, lies wholly above the alert level, if any."""
    return level is not None and (low or 0) > level


def alerting(result: ResultJson, level: float) -> list[Estimate]:
    """Pick the estimates that raise the alert at this level."""
    return [estimate for estimate in result["estimates"] if raises_alert(estimate["unknown"]["low"], level)]


def alert_message(estimates: Sequence[Estimate], level: float) -> str:
    """Word the alert for what `alerting` gave. It names the group whose unknown share is most surely high."""
    worst = most_unknown(estimates)
    message = (
        f"Alert: the unknown share{_where(worst)} is {share(worst['unknown'])} ({interval(worst['unknown'])}), which "
        f"is surely above {100 * level:g}%."
    )
    if len(estimates) > 1:
        message += f" The unknown share is above that level in {counted(len(estimates) - 1, 'more group')} too."
    return message


def stands_out(result: ResultJson, unknown: Part) -> bool:
    """Whether an unknown share raises the result's alert; or if it has no alert level, is clearly above zero."""
    level = result["settings"].get("alert_unknown")
    return (unknown["low"] or 0) >= LEAST_WRITTEN if level is None else raises_alert(unknown["low"], level)


def most_unknown(estimates: Sequence[Estimate]) -> Estimate:
    """Find the estimate whose unknown share is most surely high. One with no usable rows comes last."""
    return max(estimates, key=lambda one: (one["rows"] > 0, one["unknown"]["low"] or 0, one["unknown"]["share"] or 0))


def periods_of(result: ResultJson) -> list[Estimate]:
    """List the estimates that have shares and a time, if the groups are periods: dates, or numbers such as years."""
    timed = [
        one for one in result["estimates"] if one["unknown"]["share"] is not None and None not in one["group"].values()
    ]
    values = [(name, str(value)) for estimate in timed for name, value in estimate["group"].items()]
    are_times = (
        re.match(r"\d{4}-(\d\d|[WQ]\d)", value) or (re.search(TIME_WORDS, name) and value.isdecimal())
        for name, value in values
    )
    return timed if len(timed) > 1 and all(are_times) else []


def focus_of(result: ResultJson) -> Estimate:
    """Choose the estimate that a report explains: the latest period that stands out, or the one with most unknown."""
    periods = periods_of(result)
    standing_out = [one for one in periods if stands_out(result, one["unknown"])]
    return (standing_out or periods)[-1] if periods else most_unknown(result["estimates"])


def verdict(result: ResultJson) -> str:
    """Say how much is unknown: in the latest period, with the trend; or else in the group that stands out most."""
    estimates = result["estimates"]
    periods = periods_of(result)
    first = periods[-1] if periods else most_unknown(estimates)
    unknown = first["unknown"]
    if unknown["share"] is None:
        return "No group has a usable row, so there are no shares."
    if result["settings"]["closed_set"]:
        return "Nothing is taken to be unknown, since the set is closed."

    level = result["settings"].get("alert_unknown")
    where = f" in the latest period, {group_name(first['group'])}" if periods else _where(first)
    text = f"{share(unknown)} is unknown{where} ({interval_name(result)} {interval(unknown)})"
    if level is None:
        text += "." if stands_out(result, unknown) else ", which cannot be told from none."
    elif stands_out(result, unknown):
        text = f"Alert: {text}, which is surely above {100 * level:g}%."
    else:
        text += f", which does not raise the alert at {100 * level:g}%."
    if len(estimates) == 1:
        return text
    standing_out = [one for one in periods or estimates if stands_out(result, one["unknown"])]
    count = f"{len(standing_out) or 'None'} of the {len(periods or estimates):,} {'periods' if periods else 'groups'}"
    finding = "had a clear unknown share" if level is None else "alerted"
    latest = f", most recently {group_name(standing_out[-1]['group'])}" if periods and standing_out else ""
    return f"{text}{_trend(periods)} {count} {finding}{latest * (first not in standing_out)}."


def _trend(periods: Sequence[Estimate]) -> str:
    """Compare the first quarter of the periods with the last. In a trend, the higher one is surely above the other."""
    if len(periods) < LEAST_FOR_TREND:
        return ""
    count = len(periods) // LEAST_FOR_TREND
    (before, low_before), (now, low_now) = (
        (mean(one["unknown"]["share"] or 0 for one in part), mean(one["unknown"]["low"] or 0 for one in part))
        for part in (periods[:count], periods[-count:])
    )
    has_risen, has_fallen = low_now > before, low_before > now
    if not (has_risen or has_fallen):
        return " There is no clear trend."
    digits = int(max(before, now) < 0.1)
    return (
        f" The unknown share has {'risen' if has_risen else 'fallen'}, from about {percent(before, digits)} in the "
        f"first {counted(count, 'period')} to {percent(now, digits)} in the last {count}."
    )


def _where(estimate: Estimate) -> str:
    return f" in {group_name(estimate['group'])}" if estimate["group"] else ""
