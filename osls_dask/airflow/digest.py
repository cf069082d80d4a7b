"""The part of a result that goes into Airflow's database: a few kilobytes, however many groups and classes it has."""

from collections.abc import Mapping
from typing import Any

from osls_dask.report.phrases import Estimate, ResultJson
from osls_dask.report.verdict import alert_message, alerting, most_unknown

MOST_CLASSES = 20
MOST_CHARACTERS = 100  # of a label, or of a group's value


def digest(whole: ResultJson, alert_unknown: float | None) -> dict[str, Any]:
    """Cut the JSON result down to the group whose unknown share is most surely high, and a few totals."""
    estimates = whole["estimates"]
    worst = most_unknown(estimates)
    alerts = [] if alert_unknown is None else [_with_short_group(entry) for entry in alerting(whole, alert_unknown)]
    return {
        "groups": len(estimates),
        "rows": sum(entry["rows"] for entry in estimates),
        **_brief(worst),
        "warnings": sorted({warning["code"] for entry in estimates for warning in entry["warnings"]}),
        "alert": alert_message(alerts, alert_unknown) if alerts and alert_unknown is not None else None,
    } | ({"audit": _brief_audit(audit)} if (audit := worst.get("audit")) else {})


def comparison_digest(whole: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Cut the JSON comparison down to the clearest of the differences whose intervals leave out 0."""
    clear = [
        {"value": _short(comparison["value"]), **row, "label": _short(row["label"])}
        for comparison in whole["comparisons"]
        for row in comparison["differences"]
        if row["p_value"] is not None and (row["low"] > 0 or row["high"] < 0)
    ]
    return {
        "comparison": path,
        "differences": sorted(clear, key=lambda row: row["p_value"])[:MOST_CLASSES],
        "warnings": _codes(whole),
    }


def explanation_digest(whole: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Cut the JSON explanation down to the shares and the names of the columns that set its rows apart."""
    columns = [_short(finding["column"]) for finding in whole["columns"]]
    clusters = [{name: one[name] for name in ("cluster", "share", "low", "high")} for one in whole["clusters"]]
    return {
        "rows": path,
        "unknown": whole["unknown"],
        "clusters": clusters,
        "columns": columns,
        "warnings": _codes(whole),
    }


def validation_digest(whole: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Cut the JSON validation down to its verdict."""
    return {
        "report": path,
        "verdict": whole["verdict"],
        **{name: whole[name] for name in ("suggested_alert", "false_alarm_rate", "smallest_caught")},
        "warnings": _codes(whole),
    }


def _codes(whole: Mapping[str, Any]) -> list[str]:
    return sorted({warning["code"] for warning in whole["warnings"]})


def _with_short_group(entry: Estimate) -> Estimate:
    return {**entry, "group": {name: _short(value) for name, value in entry["group"].items()}}


def _brief(entry: Estimate) -> dict[str, Any]:
    largest = sorted(entry["classes"], key=lambda part: -(part["share"] or 0))[:MOST_CLASSES]
    return {
        "group": _with_short_group(entry)["group"],
        "unknown": entry["unknown"],
        "classes": [{**part, "label": _short(part["label"])} for part in largest],
    }


def _brief_audit(audit: Mapping[str, Any]) -> dict[str, Any]:
    new_classes = [{**part, "label": _short(part["label"])} for part in audit["new_classes"][:MOST_CLASSES]]
    return {**audit, "new_classes": new_classes}


def _short(value: object) -> object:
    return f"{value[: MOST_CHARACTERS - 1]}…" if isinstance(value, str) and len(value) > MOST_CHARACTERS else value
