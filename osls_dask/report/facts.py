"""What a report says of its inputs, its model and its settings, in words that need no manual."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from osls_dask.errors import counted
from osls_dask.report import phrases
from osls_dask.report.origins import Origins

DRIFT = {"auto": "Allowed for, where the data show it", "on": "Allowed for", "off": "Not allowed for"}
CLASSIFIERS = {"auto": "Chosen by the fit", "none": "None", "linear": "Linear", "forest": "A forest"}
MISSING = {"drop": "Such rows are dropped", "keep": "Such rows are kept", "auto": "Such rows are dropped, if few"}

# For each option that a reader should know of: its heading, and how its value is worded.
WORDINGS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "between": ("Conditions", str),
    "baseline": ("Baseline", str),
    "confidence": ("Intervals", lambda level: f"{100 * level:g}% confidence"),
    "closed_set": ("Unknown rows", lambda is_closed: "Assumed not to exist" if is_closed else "Allowed for"),
    "align": ("Drift of known classes", DRIFT.__getitem__),
    "published": ("Estimator", lambda is_published: "As published" if is_published else "With our additions"),
    "ridge": ("Ridge", "{:g}".format),
    "weighting": ("Weighting", str),
    "where": ("Rows used", "Those where {}".format),
    "weight": ("Column of weights", str),
    "tolerance": ("Rows used", lambda share: f"Enough that the rest would move no share by {100 * share:g} points"),
    "label": ("Label column", str),
    "by": ("Groups", ", ".join),
    "batch": ("Source's batches", ", ".join),
    "kernel": ("Kernel", str),
    "n_features": ("Kernel's features", "{:,}".format),
    "bandwidth": ("Bandwidth", "{:g}".format),
    "classifier": ("Classifier", lambda name: CLASSIFIERS.get(name, name)),
    "score_columns": ("Columns of scores", ", ".join),
    "missing": ("Missing values", MISSING.__getitem__),
    "na_values": ("Read as missing", lambda values: ", ".join(map(str, values))),
    "seed": ("Seed", str),
    "version": ("Made by", "osls-dask {}".format),
}


def opening_facts(result: phrases.ResultJson, origins: Origins | None) -> dict[str, str]:
    """The inputs, the model and the date of Result.to_dict()."""
    model = result["settings"]["model"]
    target = phrases.rows_line(result)
    source = f"{counted(model['source_rows'], 'row')} in {len(model['source_shares']):,} classes"
    identity = model["identity"]
    if origins:
        target += f", from {origins.target}"
        source += f", from {origins.source}"
        identity += f", from {origins.model_file}" if origins.model_file else ""
    return {"Target": target, "Source": source, "Model": identity, "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}


def settings_facts(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings of a result, a validation or a comparison that bear on how it is read. The JSON has them all."""
    fit = settings.get("model", {})
    values = {**fit, **settings}
    values["na_values"] = list(dict.fromkeys([*(fit.get("na_values") or ()), *(settings.get("na_values") or ())]))
    if values.get("kernel") in ("linear", "none"):  # which have no size to choose
        values["n_features"] = None
    return {
        heading: word(values[name]) for name, (heading, word) in WORDINGS.items() if values.get(name) not in (None, [])
    }
