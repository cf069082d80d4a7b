"""A result or a validation as a picture. A *managed* figure is pyplot's, so that `pyplot.show()` opens it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osls_dask.errors import counted
from osls_dask.report import phrases
from osls_dask.report.colours import KNOWN_COLOUR, SOURCE_COLOUR, UNKNOWN_COLOUR
from osls_dask.report.figures import LONGEST_NAME, axis_name, cover_all_text, new_figure, tidy
from osls_dask.report.phrases import ResultJson
from osls_dask.report.verdict import stands_out

MOST_BARS = 60
FEW_GROUPS = 60  # each of which gets a bar and whiskers of its own
TICKS_PER_INCH = 2
CHARACTERS_PER_INCH = 9  # of the groups' names that fit under an axis without slanting
NARROW_INCHES = 4.4  # the width of a figure for a phone
NARROW_NAME = 16  # the longest name in it
COLOURS = ("#4878a8", "#9cc3e4", "#5a9e6f", "#b5d9a8", "#d9b44a", "#f0e0a8", "#8272b2", "#c9bfe3", "#3f9c9c", "#a9dbd7")
OTHERS_COLOUR = "#c8c8c8"
UNCLEAR_COLOUR = "#555555"  # of an unknown share that does not stand out
INTERVAL_COLOUR = "#cfcfcf"


class _Panel(NamedTuple):
    title: str
    bars: list[tuple[object, float]]  # a name and a size
    limit: float | None = None  # of its axis; by default, just past the longest bar


class _Layer(NamedTuple):
    name: str
    colour: str
    shares: np.ndarray  # (groups,)


def plot_result(result: ResultJson, managed: bool, narrow: bool = False) -> Figure:
    """Plot the shares of Result.to_dict(), by class or by group. A narrow figure is for a phone."""
    plot = _plot_groups if result["settings"]["by"] else _plot_classes
    figure = plot(result, managed, narrow)
    cover_all_text(figure)
    return figure


def plot_validation(report: Mapping[str, Any], managed: bool) -> Figure:
    """Plot Validation.to_dict(). Each panel shows its worst cases first."""
    errors = [(part["label"], part["error"]) for part in report["shifted"]["classes"]]
    missed = [(part["label"], 1 - part["recognised"]) for part in report["classes_left_out"]]
    batches = [(phrases.group_values(batch["group"]), batch["error"]) for batch in report["batches_left_out"]]
    panels = [
        _Panel("Error at shifted shares", _longest(errors)),
        _Panel("Missed when it is new", _longest(missed), limit=1),
        _Panel("Error on a new batch", _longest(batches)),
    ]
    panels = [panel for panel in panels if panel.bars]
    figure = new_figure(10, 1.2 + 0.24 * max(len(panel.bars) for panel in panels), managed)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw_panel(axes, panel)
    cover_all_text(figure)
    return figure


def _longest(bars: Sequence[tuple[object, float]]) -> list[tuple[object, float]]:
    return sorted(bars, key=lambda bar: -bar[1])[:MOST_BARS]


def _draw_panel(axes: Axes, panel: _Panel) -> None:
    names, sizes = zip(*panel.bars, strict=True)
    axes.barh(range(len(sizes)), sizes, 0.7, color=KNOWN_COLOUR)
    axes.set_yticks(range(len(sizes)), [axis_name(name) for name in names])
    axes.set(ylim=(len(sizes) - 0.4, -0.6), xlim=(0, panel.limit or max(1.05 * max(sizes), 0.001)))
    axes.set_title(panel.title, loc="left", size=11)
    axes.tick_params(labelsize=9, length=0)
    axes.locator_params(axis="x", nbins=4)
    tidy(axes, "x")


def _figures(parts: Sequence[phrases.Part]) -> np.ndarray:
    """(3, parts): the shares, the lower ends and the upper ends, with NaN for null."""
    return np.array([[part[end] for part in parts] for end in ("share", "low", "high")], float)


def _plot_classes(result: ResultJson, managed: bool, narrow: bool) -> Figure:
    (estimate,) = result["estimates"]
    has_unknown = not result["settings"]["closed_set"]
    pairs = zip(estimate["classes"], result["settings"]["model"]["source_shares"], strict=True)
    known, in_source = zip(*sorted(pairs, key=lambda pair: -(pair[0]["share"] or 0))[:MOST_BARS], strict=True)
    parts = list(known)
    names = [axis_name(part["label"], NARROW_NAME if narrow else LONGEST_NAME) for part in known]
    colours = [KNOWN_COLOUR] * len(known)
    if has_unknown:
        parts.insert(0, estimate["unknown"])
        names.insert(0, phrases.UNKNOWN)
        colours.insert(0, UNKNOWN_COLOUR)
    shares, low, high = _figures(parts)
    places = np.arange(len(parts))

    figure = new_figure(
        NARROW_INCHES if narrow else 8, 1.5 + len(parts) * (0.36 if len(parts) <= 15 else 0.23), managed
    )
    axes = figure.subplots()
    axes.barh(places, shares, 0.56, color=colours)
    axes.errorbar(
        (low + high) / 2,
        places,
        xerr=(high - low) / 2,
        fmt="none",
        color="#222",
        linewidth=1,
        capsize=2.5,
        label=phrases.interval_name(result),
    )
    under_bars = places[int(has_unknown) :] + 0.38
    axes.hlines(under_bars, 0, in_source, SOURCE_COLOUR, linewidth=2.5, label="Share of the source")
    if (level := result["settings"].get("alert_unknown")) is not None:
        axes.vlines(level, -0.5, 0.5, **_alert_line(level))
    _add_legend(axes, narrow)
    for place, part, end in zip(places.tolist(), parts, high, strict=True):
        axes.annotate(phrases.share(part), (end, place), (5, 0), textcoords="offset points", va="center", size=9)
    axes.set_yticks(places, names)
    if stands_out(result, estimate["unknown"]):
        axes.get_yticklabels()[0].set(color=UNKNOWN_COLOUR, weight="bold")
    axes.set(
        xlim=(0, max((1.3 if narrow else 1.12) * high.max(), 1.02 * max(in_source))), ylim=(len(parts) - 0.4, -0.6)
    )
    gap = "\n" if narrow else " "
    caption = f"Share of {estimate['rows']:,} rows"
    if len(known) < len(estimate["classes"]):
        caption += f";{gap}the largest {len(known)} of {len(estimate['classes']):,} classes"
    axes.set_xlabel(caption)
    axes.tick_params(axis="y", length=0)
    tidy(axes, "x")
    return figure


def _plot_groups(result: ResultJson, managed: bool, narrow: bool) -> Figure:
    estimates = result["estimates"]
    has_unknown = not result["settings"]["closed_set"]
    width, longest = (NARROW_INCHES, NARROW_NAME) if narrow else (10, LONGEST_NAME)
    if has_unknown:
        figure = new_figure(width, 6.2, managed)
        above, below = figure.subplots(2, sharex=True, height_ratios=[3, 3])
        _draw_unknown(above, result, narrow)
    else:
        figure = new_figure(width, 4.4, managed)
        below = figure.subplots()
    _draw_mix(below, _layers(estimates, has_unknown, longest), narrow)
    name_groups(below, [estimate["group"] for estimate in estimates], width)
    return figure


def name_groups(axes: Axes, groups: Sequence[Mapping[str, Any]], width: float) -> None:
    """Write as many of the groups' names under the axes as fit a figure of this width."""
    longest = LONGEST_NAME if width > NARROW_INCHES else NARROW_NAME
    ticks = range(0, len(groups), math.ceil(len(groups) / (TICKS_PER_INCH * width)))
    names = [axis_name(phrases.group_values(groups[tick]), longest) for tick in ticks]
    if len(names) * (max(map(len, names)) + 2) > CHARACTERS_PER_INCH * width:
        axes.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, names, rotation_mode="anchor")
    axes.set(xlim=(-0.6, len(groups) - 0.4), xlabel=axis_name(", ".join(groups[0])))


def _draw_unknown(axes: Axes, result: ResultJson, narrow: bool) -> None:
    unknowns = [estimate["unknown"] for estimate in result["estimates"]]
    shares, low, high = _figures(unknowns)
    places = np.arange(len(unknowns))
    level = result["settings"].get("alert_unknown")
    is_few = len(unknowns) <= FEW_GROUPS
    if is_few:
        axes.vlines(places, low, high, INTERVAL_COLOUR, linewidth=3, label=phrases.interval_name(result))
    else:
        axes.fill_between(
            places, low, high, step="mid", color=INTERVAL_COLOUR, linewidth=0, label=phrases.interval_name(result)
        )
    is_marked = np.array([stands_out(result, unknown) for unknown in unknowns])
    names = ("Clearly above zero", "Could be zero") if level is None else ("Alert", "No alert")
    for chosen, colour, name in zip((is_marked, ~is_marked), (UNKNOWN_COLOUR, UNCLEAR_COLOUR), names, strict=True):
        if chosen.any():
            axes.scatter(
                places[chosen],
                shares[chosen],
                25 if is_few or colour == UNKNOWN_COLOUR else 8,
                colour,
                linewidths=0,
                clip_on=False,
                zorder=3,
                label=name,
            )
    if level is not None:
        axes.axhline(level, **_alert_line(level))
    axes.set(ylim=(0, 1.08 * max(0.01, np.nan_to_num(high).max(), level or 0)), ylabel="Unknown share")
    _add_legend(axes, narrow)
    tidy(axes, "y")


def _alert_line(level: float) -> dict[str, Any]:
    return {"color": "#222", "linestyle": "--", "linewidth": 1.2, "label": f"Alert level, {100 * level:g}%"}


def _add_legend(axes: Axes, narrow: bool) -> None:
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=2 if narrow else 4, frameon=False, fontsize=9, borderaxespad=0
    )


def _layers(estimates: Sequence[phrases.Estimate], has_unknown: bool, longest: int) -> list[_Layer]:
    """From the bottom up: the unknown, the largest classes, and the others together."""
    by_group = np.array([[part["share"] or 0.0 for part in phrases.parts_of(estimate)] for estimate in estimates])
    *known, unknown = by_group.T
    layers = [_Layer(phrases.UNKNOWN, UNKNOWN_COLOUR, unknown)] if has_unknown else []
    shown = phrases.largest_classes(estimates, len(COLOURS))
    for index, colour in zip(shown, COLOURS, strict=False):
        layers.append(_Layer(axis_name(estimates[0]["classes"][index]["label"], longest), colour, known[index]))
    others = [shares for index, shares in enumerate(known) if index not in shown]
    if others:
        layers.append(_Layer(counted(len(others), "other"), OTHERS_COLOUR, np.sum(others, axis=0)))
    return layers


def _draw_mix(axes: Axes, layers: Sequence[_Layer], narrow: bool) -> None:
    n_groups = len(layers[0].shares)
    floor = np.zeros(n_groups)
    drawn: list[Any] = []
    for _, colour, shares in layers:
        if n_groups <= FEW_GROUPS:
            drawn.append(axes.bar(np.arange(n_groups), shares, 0.86, bottom=floor, color=colour))
        else:
            edges = np.arange(n_groups + 1) - 0.5
            drawn.append(axes.stairs(floor + shares, edges, baseline=floor, fill=True, color=colour, linewidth=0))
        floor = floor + shares
    # The names are put in afterwards, since a legend leaves out any that begins with an underscore.
    names = ["x"] * len(layers)
    if narrow:
        legend = axes.figure.legend(drawn[::-1], names, loc="outside lower center", ncols=2, frameon=False)
    else:
        legend = axes.legend(drawn[::-1], names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, layer in zip(legend.get_texts(), reversed(layers), strict=True):
        text.set(text=layer.name, size=9)
    axes.set_ylim(0, 1)
    axes.set_title("All shares", loc="left", size=11)
    tidy(axes, "y")
