"""What the terminal, the notebook and the report all say. It is plain text, for each to escape in its own way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Entry = Mapping[str, Any]  # one of the estimates of Result.to_dict()
UNKNOWN = "(unknown)"
NO_FIGURE = "n/a"
NAMED_GROUPS = 3  # in one warning


def printable(value: object) -> str:
    """The user's text, with control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def group_values(group: Mapping[str, Any]) -> list[str]:
    return ["null" if value is None else str(value) for value in group.values()]


def group_name(group: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in zip(group, group_values(group), strict=True))


def parts_of(entry: Entry) -> list[Mapping[str, Any]]:
    return [*entry["classes"], entry["unknown"]]


def digits_for(entries: Iterable[Entry]) -> int:
    """Enough decimals of a percentage to show the width of the intervals."""
    widths = [part["high"] - part["low"] for entry in entries for part in parts_of(entry) if part["share"] is not None]
    return min(max(2, -math.floor(math.log10(max([*widths, 1e-9]))) - 1), 5)


def percent(share: float | None, digits: int = 2) -> str:
    return NO_FIGURE if share is None else f"{share:.{digits}%}"


def span(part: Mapping[str, Any], digits: int) -> str:
    return NO_FIGURE if part["share"] is None else f"{part['low']:.{digits}%} to {part['high']:.{digits}%}"


def interval_name(result: Mapping[str, Any]) -> str:
    return f"{100 * result['settings']['confidence']:g}% interval"


def largest_classes(entries: Sequence[Entry], most: int) -> list[int]:
    """The places of the classes with the largest shares over the groups, in the model's order."""
    totals = [sum(part["share"] or 0 for part in parts) for parts in zip(*(e["classes"] for e in entries), strict=True)]
    return sorted(sorted(range(len(totals)), key=lambda place: -totals[place])[:most])


def heading(result: Mapping[str, Any]) -> str:
    entries, settings = result["estimates"], result["settings"]
    missing: dict[str, int] = {}
    for entry in entries:
        for name, count in entry["diagnostics"]["missing_by_column"].items():
            missing[name] = missing.get(name, 0) + count
    rows, dropped = (sum(entry[name] for entry in entries) for name in ("rows", "rows_dropped"))
    on_gpu = sum(entry["diagnostics"]["rows_by_device"]["gpu"] for entry in entries)
    return "".join(
        [
            f"{rows:,} rows",
            f" in {len(entries):,} group{'s' * (len(entries) > 1)}" * bool(settings["by"]),
            f" ({on_gpu:,} on GPUs, {rows - on_gpu:,} on CPUs)" * bool(on_gpu),
            f", {dropped:,} dropped for missing values ({_missing(missing)})" * bool(dropped),
            f"; {settings['weighting']} weighting, {'closed' if settings['closed_set'] else 'open'} set",
        ]
    )


def changes_line(entries: Sequence[Entry]) -> str:
    """The three ways in which a target can differ from the source."""
    sayings = {"mix_changed": "the mix changed", "something_new": "something new appeared"}
    sayings["features_moved"] = "the features moved"
    counts = {text: sum(bool(e["changes"] and e["changes"][key]) for e in entries) for key, text in sayings.items()}
    found = [text + f" in {count:,} of the groups" * (len(entries) > 1) for text, count in counts.items() if count]
    return f"Against the source: {'; '.join(found) or 'no clear change'}."


def _missing(by_column: Mapping[str, int]) -> str:
    worst = sorted((name for name in by_column if by_column[name]), key=lambda name: -by_column[name])
    return ", ".join([*(f"{name!r} in {by_column[name]:,}" for name in worst[:5]), *["..."] * (len(worst) > 5)])


def warning_lines(entries: Sequence[Entry]) -> list[str]:
    """A warning that every group has is said once. Of the others, each code is, with the groups that have it."""
    holders: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        for warning in entry["warnings"]:
            holders.setdefault((warning["code"], warning["message"]), []).append(entry)
    lines, by_code = [], dict[str, tuple[str, dict[str, None]]]()
    for (code, message), having in holders.items():
        if len(having) >= len(entries):
            lines.append(f"Warning ({code}): {message}")
        else:
            by_code.setdefault(code, (message, {}))[1].update((group_name(entry["group"]), None) for entry in having)
    for code, (message, groups) in by_code.items():
        first, *others = groups
        rest = f" and {len(others) - NAMED_GROUPS:,} more" * (len(others) > NAMED_GROUPS)
        likewise = f" Likewise in {'; '.join(others[:NAMED_GROUPS])}{rest}." * bool(others)
        lines.append(f"Warning ({code}) in {first}: {message}{likewise}")
    return lines


def settings_line(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def file_facts(description: Mapping[str, Any]) -> dict[str, str]:
    """Of a model or a summary."""
    inputs, columns, is_model = description["inputs"], description["columns"], description["kind"] == "model"
    first = inputs[0].get("uri", "a table in memory")
    facts = {
        description["kind"].title(): f"format {description['format']}, feature map {description['fingerprint'][:12]}"
    }
    facts |= {"Label": description["label"]} if is_model else {"By": ", ".join(description["by"]) or "nothing"}
    facts["Columns"] = ", ".join(
        f"{c['name']} (a list of {c['length']})" if c["length"] else c["name"] for c in columns
    )
    if is_model:
        facts["Features"] = ", ".join(f"{block['width']:,} {block['kind']}" for block in description["blocks"])
    facts["Settings"] = settings_line(description["settings"])
    facts["Source" if is_model else "Target"] = first + f" and {len(inputs) - 1:,} more" * (len(inputs) > 1)
    if is_model:
        facts["Null labels"] = f"{description['rows_unlabelled']:,} rows"
    facts["Missing values"] = _missing({column["name"]: column["rows_missing"] for column in columns}) or "none"
    return facts | {"On GPUs": f"{description['rows_on_gpu']:,} rows"}


def file_rows(description: Mapping[str, Any]) -> list[list[str]]:
    """The headings, and then the counts of each class of a model, or of each group of a summary."""
    counts = {"Rows": "rows", "Sampled": "rows_sampled", "Set aside": "rows_set_aside", "Dropped": "rows_dropped"}
    if description["kind"] == "model":
        first, keys = "Class", [(str(entry["label"]), entry) for entry in description["classes"]]
    else:
        first, keys = "Group", [(group_name(entry["group"]) or "(all)", entry) for entry in description["groups"]]
        del counts["Set aside"]
    return [[first, *counts], *([name, *(f"{entry[key]:,}" for key in counts.values())] for name, entry in keys)]


def rate(done: float, seconds: float | None, unit: str) -> str:
    speed = done / seconds if seconds else 0
    return f"{speed / 1e6:.1f} M {unit}/s" if speed >= 1e6 else f"{speed:,.{int(speed < 10)}f} {unit}/s"
