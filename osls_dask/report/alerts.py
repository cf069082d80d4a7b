"""When an unknown share calls for an alert."""

from collections.abc import Mapping
from typing import Any

from osls_dask.report.phrases import group_name


def alerting(result: Mapping[str, Any], share: float) -> list[dict[str, Any]]:
    """The estimates of Result.to_dict() whose unknown share's interval lies wholly above `share`."""
    return [entry for entry in result["estimates"] if (entry["unknown"]["low"] or 0) > share]


def alert_message(entries: list[dict[str, Any]], share: float) -> str:
    worst = max(entries, key=lambda entry: entry["unknown"]["low"])
    where = f" in {group_name(worst['group'])}" if worst["group"] else ""
    others = f" So is that of {len(entries) - 1:,} more." if len(entries) > 1 else ""
    return (
        f"Alert: the unknown share{where} is {worst['unknown']['share']:.2%}, and at least "
        f"{worst['unknown']['low']:.2%}, which is above {100 * share:g}%.{others}"
    )
