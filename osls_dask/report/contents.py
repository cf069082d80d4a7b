"""What a model or a summary holds, as `osls inspect` and a notebook show it."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from osls_dask.errors import counted
from osls_dask.lake.encoding.encoding import Encoding, Part
from osls_dask.lake.encoding.schemas import entry_of
from osls_dask.report import phrases
from osls_dask.store.files import Contents
from osls_dask.store.models import ModelContents
from osls_dask.store.records import KeyRecord
from osls_dask.store.summaries import SummaryContents

Description = Mapping[str, Any]

SHOWN_LEVELS = 7  # of a category, the most frequent first


def describe_model(model: ModelContents) -> dict[str, Any]:
    """Describe a model in JSON types."""
    either = _describe_either(model)
    for column, part in zip(either["columns"], model.encoding.parts, strict=True):
        column |= _how_taken(part, model.encoding)
    return {
        "kind": "model",
        "identity": model.identity,
        "label": model.label,
        "classes": [{"label": label, **_counts(record)} for label, record in model.classes.items()],
        "rows_unlabelled": model.rows_unlabelled,
        "blocks": [{"kind": block.kind, "width": block.width} for block in model.feature_map.blocks],
        **either,
    }


def describe_summary(summary: SummaryContents) -> dict[str, Any]:
    """Describe a summary in JSON types."""
    groups = [
        {"group": dict(zip(summary.by, group, strict=True)), **_counts(record)}
        for group, record in summary.groups.items()
    ]
    return {
        "kind": "summary",
        "by": list(summary.by),
        "groups": groups,
        "rows": summary.rows,
        **_describe_either(summary),
    }


def facts(description: Description) -> dict[str, str]:
    """What is shown above the table, by its heading."""
    columns = description["columns"]
    file = f"format {description['format']}, feature map {description['fingerprint'][:12]}"
    names = ", ".join(map(_column_name, columns))
    settings = phrases.settings_line(description["settings"])
    first = description["inputs"][0]
    inputs = first.get("whole", first).get("uri", "a table in memory")
    if len(description["inputs"]) > 1:
        inputs += f" and {len(description['inputs']) - 1:,} more"
    if description["kind"] == "model":
        own = {
            "Model": file,
            "Identity": description["identity"],
            "Label": description["label"],
            "Columns": names,
            "Features": ", ".join(f"{block['width']:,} {block['kind']}" for block in description["blocks"]),
            "Settings": settings,
            "Source": inputs,
            "Null labels": f"{description['rows_unlabelled']:,} rows",
        }
    else:
        by = ", ".join(description["by"]) or "nothing"
        own = {"Summary": file, "By": by, "Columns": names, "Settings": settings, "Target": inputs}
    missing = phrases.missing_line({column["name"]: column["rows_missing"] for column in columns})
    return {**own, "Missing values": missing or "none dropped", "On GPUs": f"{description['rows_on_gpu']:,} rows"}


def columns_taken(description: Description) -> dict[str, str]:
    """How a model takes its columns, under their names. Those that are taken alike stand together."""
    names: dict[str, list[str]] = {}
    for column in description["columns"] if description["kind"] == "model" else ():
        names.setdefault(_taken_phrase(column), []).append(column["name"])
    return {", ".join(alike): phrase for phrase, alike in names.items()}


def counts_table(description: Description) -> phrases.Table:
    """A row for each class of a model, or for each group of a summary."""
    counts = {"Rows": "rows", "Sampled": "rows_sampled", "Set aside": "rows_set_aside", "Dropped": "rows_dropped"}
    if description["kind"] == "model":
        heading = "Class"
        named = [(str(entry["label"]), entry) for entry in description["classes"]]
    else:
        heading = "Group"
        named = [(phrases.group_name(entry["group"]) or "(all)", entry) for entry in description["groups"]]
        del counts["Set aside"]
    rows = [[name, *(f"{entry[key]:,}" for key in counts.values())] for name, entry in named]
    return phrases.Table([heading, *counts], rows)


def _describe_either(contents: Contents) -> dict[str, Any]:
    missing = np.sum([record.missing for record in contents.records], axis=0).tolist()
    columns = [
        {**msgspec.to_builtins(entry_of(column)), "rows_missing": rows}
        for column, rows in zip(contents.columns, missing, strict=True)
    ]
    return {
        "format": contents.format,
        "columns": columns,
        "rows_on_gpu": sum(record.on_gpu for record in contents.records),
        "warnings": [warning.to_dict() for warning in contents.warnings],
        "fingerprint": contents.fingerprint,
        "settings": contents.settings,
        "inputs": msgspec.to_builtins(contents.inputs),
    }


def _counts(record: KeyRecord) -> dict[str, float]:
    weighted = (
        {"total_weight": record.mass, "effective_rows": record.summary.count}
        if record.summary and record.is_weighted
        else {}
    )
    return {
        "rows": record.rows,
        "rows_sampled": round(record.summary.sampled) if record.summary else 0,
        "rows_set_aside": record.set_aside,
        "rows_dropped": record.dropped,
        **weighted,
    }


def _how_taken(part: Part, encoding: Encoding) -> dict[str, Any]:
    if part.levels:
        named = [name for _, name in part.levels.named]
        return {"taken_as": "category", "levels": part.levels.count, "frequent_levels": named}
    if part.asinh:
        return {"taken_as": "number", "squeeze": msgspec.to_builtins(part.asinh)}
    return {"taken_as": "score" if part.column in encoding.layout.scores else "number"}


def _taken_phrase(column: Mapping[str, Any]) -> str:
    phrase = column["taken_as"]
    if column["length"]:
        phrase = f"list of {counted(column['length'], phrase)}"
    if "squeeze" in column:
        phrase += ", squeezed beyond {knee:.3g} from {origin:.3g}".format(**column["squeeze"])
    if "levels" in column:
        shown = ["null" if name is None else repr(name) for name in column["frequent_levels"][:SHOWN_LEVELS]]
        phrase += f" of {counted(column['levels'], 'level')} in a sample"
        if shown:
            phrase += f": {', '.join(shown)}{', …' if len(shown) < column['levels'] else ''}"
    return f"{phrase}; missing values {'are kept' if column.get('keeps_missing') else 'drop the row'}"


def _column_name(column: Mapping[str, Any]) -> str:
    if column.get("is_category"):
        return f"{column['name']} (a category)"
    return f"{column['name']} (a list of {column['length']})" if column["length"] else column["name"]
