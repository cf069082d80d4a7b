"""A result or a validation as a picture. Red is kept for the unknown share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osls_dask.report import phrases
from osls_dask.report.figures import name, new_figure, tidy
from osls_dask.report.html import KNOWN_COLOUR, UNKNOWN_COLOUR

MOST_BARS = 60
FEW_GROUPS = 60  # each of which gets a bar and whiskers of its own
MOST_TICKS = 20
COLOURS = ("#4878a8", "#9cc3e4", "#5a9e6f", "#b5d9a8", "#d9b44a", "#f0e0a8", "#8272b2", "#c9bfe3", "#3f9c9c", "#a9dbd7")
OTHERS_COLOUR = "#c8c8c8"


def plot_result(result: Mapping[str, Any], managed: bool) -> Figure:
    return (_plot_groups if result["settings"]["by"] else _plot_classes)(result, managed)


def plot_validation(report: Mapping[str, Any], managed: bool) -> Figure:
    """Each panel shows its worst cases first."""
    errors = [(part["label"], part["error"]) for part in report["shifted"]["classes"]]
    missed = [(part["label"], 1 - part["recognised"]) for part in report["classes_left_out"]]
    batches = [(", ".join(phrases.group_values(b["group"])), b["error"]) for b in report["batches_left_out"]]
    titles = ("Error at shifted shares", "Missed when it is new", "Error on a new batch")
    panels = {
        title: sorted(bars, key=lambda bar: -bar[1])[:MOST_BARS]
        for title, bars in zip(titles, (errors, missed, batches), strict=True)
        if bars
    }
    figure = new_figure(10, 1.2 + 0.24 * max(map(len, panels.values())), managed)
    for axes, (title, bars) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.barh(range(len(bars)), [size for _, size in bars], 0.7, color=KNOWN_COLOUR)
        axes.set_yticks(range(len(bars)), [name(label) for label, _ in bars])
        axes.set(ylim=(len(bars) - 0.4, -0.6), xlim=(0, 1 if title == titles[1] else max(1.05 * bars[0][1], 0.001)))
        axes.set_title(title, loc="left", size=11)
        axes.tick_params(labelsize=9, length=0)
        axes.locator_params(axis="x", nbins=4)
        tidy(axes, "x")
    return figure


def _figures(parts: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """The shares, the lower ends and the upper ends, with NaN for null."""
    return np.array([[part[end] for part in parts] for end in ("share", "low", "high")], float)


def _plot_classes(result: Mapping[str, Any], managed: bool) -> Figure:
    (entry,) = result["estimates"]
    known = sorted(entry["classes"], key=lambda part: -part["share"])[:MOST_BARS]
    unknown = [] if result["settings"]["closed_set"] else [entry["unknown"]]
    (shares, low, high), places = _figures([*unknown, *known]), np.arange(len(unknown) + len(known))
    figure = new_figure(8, 1.2 + len(places) * (0.36 if len(places) <= 15 else 0.2), managed)
    axes = figure.subplots()
    axes.barh(places, shares, 0.7, color=[UNKNOWN_COLOUR] * len(unknown) + [KNOWN_COLOUR] * len(known))
    axes.errorbar((low + high) / 2, places, xerr=(high - low) / 2, fmt="none", color="#222", linewidth=1, capsize=2.5)
    for place, share, end in zip(places.tolist(), shares, high, strict=True):
        axes.annotate(phrases.percent(share), (end, place), (5, 0), textcoords="offset points", va="center", size=9)
    axes.set_yticks(places, [phrases.UNKNOWN] * len(unknown) + [name(part["label"]) for part in known])
    if unknown:
        axes.get_yticklabels()[0].set(color=UNKNOWN_COLOUR, weight="bold")
    axes.set(xlim=(0, 1.12 * high.max()), ylim=(len(places) - 0.4, -0.6))
    rest = f"; the largest {len(known)} of {len(entry['classes']):,} classes" * (len(known) < len(entry["classes"]))
    axes.set_xlabel(f"Share of {entry['rows']:,} rows, with its {phrases.interval_name(result)}{rest}")
    axes.tick_params(axis="y", length=0)
    tidy(axes, "x")
    return figure


def _plot_groups(result: Mapping[str, Any], managed: bool) -> Figure:
    entries, closed = result["estimates"], result["settings"]["closed_set"]
    figure = new_figure(10, 4.4 if closed else 6.2, managed)
    *above, below = figure.subplots(2 - closed, squeeze=False, sharex=True, height_ratios=[2, 3][closed:])[:, 0]
    for axes in above:
        _draw_unknown(axes, entries)
        axes.set_title(f"Unknown share, with its {phrases.interval_name(result)}", loc="left", size=11)
    _draw_mix(below, entries, closed)
    ticks = range(0, len(entries), -(-len(entries) // MOST_TICKS))
    names = [name(", ".join(phrases.group_values(entries[tick]["group"]))) for tick in ticks]
    slanted = len(names) * (max(map(len, names)) + 2) > 90
    below.set_xticks(ticks, names, rotation=40 * slanted, ha="right" if slanted else "center", rotation_mode="anchor")
    below.set(xlim=(-0.6, len(entries) - 0.4), xlabel=name(", ".join(result["settings"]["by"])))
    return figure


def _draw_unknown(axes: Axes, entries: Sequence[phrases.Entry]) -> None:
    (shares, low, high), places = _figures([entry["unknown"] for entry in entries]), np.arange(len(entries))
    if len(entries) <= FEW_GROUPS:
        axes.vlines(places, low, high, UNKNOWN_COLOUR, linewidth=1.5)
        axes.plot(places, shares, "o", color=UNKNOWN_COLOUR, markersize=5, clip_on=False, zorder=3)
    else:
        axes.fill_between(places, low, high, step="mid", color=UNKNOWN_COLOUR, alpha=0.3, linewidth=0)
        axes.plot(places, shares, drawstyle="steps-mid", color=UNKNOWN_COLOUR, linewidth=1)
    axes.set_ylim(0, max(0.01, 1.08 * np.nan_to_num(high).max()))
    tidy(axes, "y")


def _draw_mix(axes: Axes, entries: Sequence[phrases.Entry], closed: bool) -> None:
    *known, unknown = np.nan_to_num(np.array([_figures(phrases.parts_of(entry))[0] for entry in entries]).T)
    shown = phrases.largest_classes(entries, len(COLOURS))
    layers = [] if closed else [(phrases.UNKNOWN, UNKNOWN_COLOUR, unknown)]
    layers += [(name(entries[0]["classes"][p]["label"]), c, known[p]) for p, c in zip(shown, COLOURS, strict=False)]
    if others := [shares for place, shares in enumerate(known) if place not in shown]:
        layers.append((f"{len(others):,} other{'s' * (len(others) > 1)}", OTHERS_COLOUR, np.sum(others, axis=0)))
    places, floor, drawn = np.arange(len(entries)), np.zeros(len(entries)), list[Any]()
    for _, colour, shares in layers:
        if len(entries) <= FEW_GROUPS:
            drawn.append(axes.bar(places, shares, 0.86, bottom=floor, color=colour))
        else:
            edges = np.arange(len(entries) + 1) - 0.5
            drawn.append(axes.stairs(floor + shares, edges, baseline=floor, fill=True, color=colour, linewidth=0))
        floor = floor + shares
    names = [layer[0] for layer in layers]
    legend = axes.legend(drawn[::-1], ["x"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, wanted in zip(legend.get_texts(), names[::-1], strict=True):  # given at first, "_a" would be left out
        text.set(text=wanted, size=9)
    axes.set_ylim(0, 1)
    axes.set_title("All shares", loc="left", size=11)
    tidy(axes, "y")
