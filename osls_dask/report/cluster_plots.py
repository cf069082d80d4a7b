"""The classes and the unknown in a plane, and the clusters' shares over the groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from osls_dask.report import phrases
from osls_dask.report.cluster_tables import OUTLIERS, Cluster, cluster_name
from osls_dask.report.colours import CLUSTER_COLOURS, DOT_COLOURS, OUTLIERS_COLOUR, UNKNOWN_COLOUR
from osls_dask.report.figures import LONGEST_NAME, axis_name, cover_all_text, new_figure, tidy, without_font_warnings
from osls_dask.report.picture import Picture
from osls_dask.report.plots import FEW_GROUPS, NARROW_INCHES, NARROW_NAME, name_groups

WIDE_INCHES = 10
PLANE_INCHES = 5.5  # of height, in a wide figure
PANEL_INCHES = 1.15  # of height, for one cluster's shares
MOST_PANELS = 8
DOT_AREA = 9  # in points squared
OUTLYING = 0.02  # of an owner's dots at each end of an axis, which may lie beyond the picture's edge
CLEARANCE = 0.3  # of a line, between a name and its dots
NAMES_PER_INCH = 2  # of width. The smaller classes beyond that go unnamed
NAMING_DOTS = 200  # of an owner, which decide where its name stands
LABEL_STEPS = (0, 1, -1, 2, -2, 3, -3)  # the lines by which a name is moved up, until it covers no other


def plot_explanation(picture: Picture | None, labels: Sequence[object], clusters: Sequence[Cluster]) -> Figure:
    """Both plots in one figure of pyplot's."""
    panels = clusters[:MOST_PANELS] if clusters and "groups" in clusters[0] else []
    heights = [PLANE_INCHES, *([_panels_height(panels)] if panels else [])]
    figure = new_figure(WIDE_INCHES, sum(heights), managed=True)
    above, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if panels:
        _draw_growth(below[0].subplots(len(panels), sharex=True, squeeze=False)[:, 0], panels, WIDE_INCHES)
    if picture:
        _draw_plane(figure, above.subplots(), picture, labels)
    cover_all_text(figure)
    return figure


def plot_plane(picture: Picture, labels: Sequence[object], narrow: bool) -> Figure:
    """For a page. A narrow figure is for a phone."""
    width, height = (NARROW_INCHES, NARROW_INCHES) if narrow else (WIDE_INCHES, PLANE_INCHES)
    figure = new_figure(width, height, managed=False)
    _draw_plane(figure, figure.subplots(), picture, labels)
    return figure


def plot_growth(clusters: Sequence[Cluster], narrow: bool) -> Figure:
    """For a page: a panel for each of the largest clusters, with its share of each group."""
    panels = clusters[:MOST_PANELS]
    width = NARROW_INCHES if narrow else WIDE_INCHES
    figure = new_figure(width, _panels_height(panels), managed=False)
    _draw_growth(figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0], panels, width)
    cover_all_text(figure)
    return figure


def _colour_of(number: int) -> str:
    return OUTLIERS_COLOUR if number == OUTLIERS else CLUSTER_COLOURS[(number - 1) % len(CLUSTER_COLOURS)]


def _panels_height(clusters: Sequence[Cluster]) -> float:
    return 1 + PANEL_INCHES * len(clusters)


def _draw_growth(panels: np.ndarray, clusters: Sequence[Cluster], width: float) -> None:
    """Each panel has a scale of its own, or a small cluster's arrival would not show."""
    for axes, cluster in zip(panels, clusters, strict=True):
        shares, low, high = np.array(
            [[part[end] for part in cluster["groups"]] for end in ("share", "low", "high")], float
        )
        places = np.arange(len(shares))
        colour = _colour_of(cluster["cluster"])
        if len(places) <= FEW_GROUPS:
            axes.vlines(places, low, high, colour, linewidth=1.5)
            axes.scatter(places, shares, 20, colour, clip_on=False, zorder=3)
        else:
            axes.fill_between(places, low, high, step="mid", color=colour, alpha=0.2, linewidth=0)
            axes.plot(places, shares, color=colour, linewidth=1.2, drawstyle="steps-mid")
        axes.set_ylim(0, max(0.002, 1.05 * np.nan_to_num(high).max()))
        axes.set_title(cluster_name(cluster["cluster"]), loc="left", size=10, color=colour, weight="bold", pad=3)
        axes.locator_params(axis="y", nbins=3)
        tidy(axes, "y")
    name_groups(panels[-1], [part["group"] for part in clusters[0]["groups"]], width)


def _draw_plane(figure: Figure, axes: Axes, picture: Picture, labels: Sequence[object]) -> None:
    places, owners, parts = picture
    areas = np.full(len(places), DOT_AREA) if parts is None else np.clip(2.5 * DOT_AREA * parts * len(parts), 12, 120)
    present, counts = np.unique(owners, return_counts=True)
    is_narrow = figure.get_figwidth() <= NARROW_INCHES
    names: list[Text] = []
    for owner in present[np.lexsort((-counts, present < len(labels)))].tolist():  # the unknown's names come first
        own = owners == owner
        across, up = places[own].T
        if owner < len(labels):
            colour = DOT_COLOURS[owner % len(DOT_COLOURS)]
            axes.scatter(across, up, areas[own], colour, linewidths=0, alpha=0.55, rasterized=True)
            if len(names) < NAMES_PER_INCH * figure.get_figwidth():
                name = axis_name(labels[owner], NARROW_NAME if is_narrow else LONGEST_NAME)
                names.append(_write(axes, places[own], name, size=9, color="#222"))
            continue
        number = owner - len(labels) or OUTLIERS
        name, colour = (
            (cluster_name(number), _colour_of(number)) if parts is None else (phrases.UNKNOWN, UNKNOWN_COLOUR)
        )
        key = name if number == OUTLIERS else None  # they have no one place for a name
        axes.scatter(across, up, areas[own], colour, marker="x", linewidths=0.8, zorder=2, rasterized=True, label=key)
        if key:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0, handletextpad=0)
        else:
            names.append(_write(axes, places[own], name, size=10, color=colour, weight="bold"))
    _frame(axes, picture, len(labels))
    cover_all_text(figure)
    _keep_apart(figure, axes, names)


def _frame(axes: Axes, picture: Picture, n_classes: int) -> None:
    """Show nearly all of each class and cluster, and at least the nearer half of any strays."""
    corners = []
    for owner in np.unique(picture.owners):
        outlying = 0.25 if owner == n_classes and picture.parts is None else OUTLYING
        corners.append(np.quantile(picture.places[picture.owners == owner], [outlying, 1 - outlying], axis=0))
    least, most = np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1))
    margins = 0.1 * (most - least) + 1
    axes.set(xlim=(least[0] - margins[0], most[0] + margins[0]), ylim=(least[1] - margins[1], most[1] + margins[1]))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("#ccc")


def _write(axes: Axes, places: np.ndarray, name: str, **style: Any) -> Text:
    """Put a name just above the thickest part of some (n, 2) dots."""
    some = places[:NAMING_DOTS]
    distances = np.linalg.norm(some[:, None] - some, axis=2)
    half = some[np.argsort(distances[np.median(distances, axis=1).argmin()])[: len(some) // 2 + 1]]
    backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    return axes.text(
        half[:, 0].mean(),
        half[:, 1].max(),
        name,
        ha="center",
        va="bottom",
        zorder=3,
        bbox=backing,
        in_layout=False,
        **style,
    )


def _keep_apart(figure: Figure, axes: Axes, names: Sequence[Text]) -> None:
    """Move each name off those before it, and within the frame. One that finds no room is left out."""
    with without_font_warnings():
        figure.draw_without_rendering()
        boxes = [name.get_window_extent().padded(1.5) for name in names]
    taken: list[Bbox] = []
    frame = axes.get_window_extent()
    for name, box in zip(names, boxes, strict=True):
        across = max(frame.x0 - box.x0, 0) + min(frame.x1 - box.x1, 0)
        moves = [
            (across, (step + CLEARANCE) * box.height)
            for step in LABEL_STEPS[: None if name.get_fontweight() == "bold" else 3]
        ]
        free = [move for move in moves if not box.translated(*move).count_overlaps(taken)]
        if not free:
            name.remove()
            continue
        taken.append(box.translated(*free[0]))
        x, y = axes.transData.inverted().transform(axes.transData.transform(name.get_position()) + free[0])
        name.set_position((x, y))
