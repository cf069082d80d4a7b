"""Which of a mixture's components make up one cluster, and which are no cluster at all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.k_means import nearest_centres
from osls_dask.maths.unknown.space import RESOLUTION, Space

# A valley is at most this part of the lower peak. Two equal normal heaps have one from 3.1 deviations apart.
DEPTH = 0.6
CLEAR = 3.0  # the standard errors by which it must lie below that peak, since many are looked for
LEAST_WINDOW = 12**0.5 * RESOLUTION  # which has that deviation
GRID = 48

AT_HOME = 2.0  # deviations. Rows whose mean is nearer to a class's make no heap of their own in the measures
ALIKE = 4.0  # the ratio of rows, or of variances, beyond which one component is the other's outskirts, not its peer
WIDE = 2.0  # times a class's variance
SURROUNDINGS = 12  # times the volume that holds half of a cluster. Evenly spread rows would put 5 times its own there

Group = tuple[int, ...]  # the numbers of some components


def gap_between(ours: np.ndarray, our_counts: np.ndarray, theirs: np.ndarray, their_counts: np.ndarray) -> float:
    """Fisher's distance between two sets of (n, q) points; or infinity, if a valley parts them along his direction.

    Each point counts for one of the (n,) parts of a row.
    """
    size = ours.shape[1]
    if not size:
        return 0.0
    (our_mean, our_scatter), (their_mean, their_scatter) = shape_of(ours, our_counts), shape_of(theirs, their_counts)
    pooled = (our_scatter + their_scatter) / 2 + RESOLUTION**2 * np.eye(size)
    direction = np.linalg.solve(pooled, their_mean - our_mean)
    distance = float(np.sqrt(direction @ (their_mean - our_mean)))
    direction /= np.linalg.norm(direction) + 1e-300
    narrower = np.sqrt(min(direction @ our_scatter @ direction, direction @ their_scatter @ direction).clip(0))
    places = np.append(ours @ direction, theirs @ direction)
    start, stop = np.median(ours @ direction), np.median(theirs @ direction)
    # A few rows beyond a wide gap make a clear peak only in a wide window.
    windows = np.maximum([narrower, (stop - start) / 4, (stop - start) / 2.5], LEAST_WINDOW)
    counts = np.append(our_counts, their_counts)
    return np.inf if any(_has_valley(places, counts, start, stop, window) for window in windows) else distance


def shape_of(points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a covariance that is shrunk towards a ball: few rows would show a valley in their own noise."""
    rows = counts.sum()
    mean = counts @ points / rows
    scatter = ((points - mean).T * counts) @ (points - mean) / rows
    return mean, shrunk(scatter, rows)


def shrunk(scatter: np.ndarray, rows: float) -> np.ndarray:
    """Draw the (q, q) scatter of so many rows towards a ball, as 2q more rows would."""
    width = len(scatter)
    ball = np.trace(scatter) / width * np.eye(width)
    return np.asarray(scatter + (ball - scatter) * 2 * width / (rows + 2 * width))


def _has_valley(places: np.ndarray, counts: np.ndarray, start: float, stop: float, window: float) -> bool:
    """Slide a window along a line, from one set's median to the other's, and count the rows in it."""
    order = np.argsort(places)
    before = np.append(0, np.cumsum(counts[order]))
    grid = np.linspace(start - window / 2, stop + window / 2, GRID)
    ends = np.searchsorted(places[order], [grid - window / 2, grid + window / 2])
    rows = np.maximum(before[ends[1]] - before[ends[0]], 0)
    peaks = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
    errors = np.sqrt(2) * (np.sqrt(peaks + 3 / 8) - np.sqrt(rows + 3 / 8))  # Anscombe's transform of two counts
    return bool(((rows < DEPTH * peaks) & (errors > CLEAR)).any())


class ComponentGroup(NamedTuple):
    """What the rows of some components are like. Distances are squared, and in a class's deviations."""

    rows: float
    chance: float  # their mean chance of being unknown
    from_class: float  # from their mean to the nearest class's
    from_middle: float  # and to the middle of all the classes
    width: float  # their median variance along the measures' axes
    is_of_classes: bool  # whether its rows lie about their nearest classes, be those several, as known rows do

    @property
    def density(self) -> float:
        """Of its unknown rows, as it would be in a plane. In all the coordinates, widths alone would decide it."""
        return self.rows * self.chance / (self.width + RESOLUTION**2)

    @property
    def is_at_home(self) -> bool:
        return bool(self.from_class < AT_HOME**2 or self.is_of_classes)

    @property
    def is_mostly_unknown(self) -> bool:
        return bool(self.chance > 0.5)


@dataclass(frozen=True, eq=False)
class Components:
    """A sample of n rows, with each in its likeliest component."""

    space: Space
    whitened: np.ndarray  # (n, m)
    coordinates: np.ndarray  # (n, q)
    counts: np.ndarray  # (n,): the part of a row that each counts for
    probabilities: np.ndarray  # (n,)
    components: np.ndarray  # (n,)
    _heaps: dict[Group, ComponentGroup] = field(default_factory=dict)
    _gaps: dict[tuple[Group, Group], float] = field(default_factory=dict)

    def clusters(self, n_components: int) -> list[Group]:
        """The clusters that the first so many components make, the largest first."""
        singles: list[Group] = [(one,) for one in np.unique(self.components).tolist() if one < n_components]
        singles = [one for one in singles if self._heap(one).is_mostly_unknown or not self._heap(one).is_at_home]
        # Strays join only their like at first, or they would be taken for the outskirts of a cluster among them.
        groups = self._joined(self._chained(singles), self._are_as_wide)
        groups = self._joined([group for group in groups if not self._is_scattered(group)], lambda *_: True)
        groups = [group for group in groups if self._heap(group).is_mostly_unknown]
        groups.sort(key=lambda group: -self._heap(group).rows)
        for group in groups[::-1]:
            if not self._stands_out(group, groups):
                groups.remove(group)
        return groups

    def _chained(self, singles: list[Group]) -> list[Group]:
        """Link peers that no valley parts, the densest first. Seen whole, a bent cluster would seem to have a valley.

        A component links two chains only if it is nearly as dense as the peak of one, so a thin fringe is no bridge.
        """
        chains: list[list[Group]] = []  # each begins with its peak, and they are in the order of those
        for single in sorted(singles, key=lambda one: -self._heap(one).density):
            gaps = [min(self._gap_to_peer(single, other) for other in chain) for chain in chains]
            reached = [chain for chain, gap in zip(chains, gaps, strict=True) if np.isfinite(gap)]
            if not reached:
                chains.append([single])
                continue
            chains[int(np.argmin(gaps))].append(single)
            for chain in reached[1:]:
                if self._heap(chain[0]).density < ALIKE * self._heap(single).density:
                    reached[0] += chain
                    chains.remove(chain)
        return [sum(chain, ()) for chain in chains]

    def _gap_to_peer(self, first: Group, second: Group) -> float:
        fewer, more = sorted(self._heap(one).rows for one in (first, second))
        return self._gap(first, second) if more < ALIKE * fewer and self._are_as_wide(first, second) else np.inf

    def _joined(self, groups: list[Group], may_join: Callable[[Group, Group], bool]) -> list[Group]:
        """Join the nearest two groups that no valley parts, until there are no such two."""
        while True:
            gaps = {pair: self._gap(*pair) for pair in combinations(groups, 2) if may_join(*pair)}
            if np.isinf(min(gaps.values(), default=np.inf)):
                return groups
            first, second = min(gaps, key=gaps.__getitem__)
            groups = [*(group for group in groups if group not in (first, second)), first + second]

    def _are_as_wide(self, first: Group, second: Group) -> bool:
        def typical_width(group: Group) -> float:
            heaps = [self._heap((component,)) for component in group]
            return max(float(np.average([one.width for one in heaps], weights=[one.rows for one in heaps])), 1)

        narrower, wider = sorted(map(typical_width, (first, second)))
        return wider < ALIKE * narrower

    def _is_scattered(self, group: Group) -> bool:
        """Whether it is far wider than a class, and lies around one of them, or all over them."""
        heap = self._heap(group)
        excess = (heap.width - 1) * self.space.measure_axes.size
        between_classes = self.space.measure_axes.along(self.space.known.whitened_centres).var(axis=0).sum()
        is_all_over = excess > max(heap.from_middle, between_classes / 2)
        return bool(heap.width > WIDE and not heap.is_of_classes and (excess > heap.from_class or is_all_over))

    def _stands_out(self, group: Group, clusters: list[Group]) -> bool:
        """Whether its rows outnumber the strays around it. A mere patch of strays has as many on every side."""
        is_member = np.isin(self.components, group)
        mean, scatter = shape_of(self.coordinates[is_member], self.counts[is_member])
        gaps = self.coordinates - mean
        squares = (gaps @ np.linalg.inv(scatter + RESOLUTION**2 * np.eye(len(mean))) * gaps).sum(axis=1)
        is_around = squares < np.median(squares[is_member]) * SURROUNDINGS ** (2 / len(mean))
        is_outlier = ~np.isin(self.components, sum(clusters, ()))
        return bool(self._heap(group).rows > (self.counts * self.probabilities)[is_around & is_outlier].sum())

    def _gap(self, first: Group, second: Group) -> float:
        """Known classes with one new level are one cluster, and so is a new class with several new levels."""
        if (first, second) not in self._gaps:
            _, usual, new = self.space.blocks
            by_homes = [slice(new.start), slice(None), slice(usual.start, None)]
            points = self.coordinates[:, by_homes[self._heap(first).is_at_home + self._heap(second).is_at_home]]
            ours, theirs = np.isin(self.components, first), np.isin(self.components, second)
            self._gaps[first, second] = gap_between(
                points[ours], self.counts[ours], points[theirs], self.counts[theirs]
            )
        return self._gaps[first, second]

    def _heap(self, group: Group) -> ComponentGroup:
        if group not in self._heaps:
            self._heaps[group] = self._measured(np.isin(self.components, group))
        return self._heaps[group]

    def _measured(self, is_member: np.ndarray) -> ComponentGroup:
        counts = self.counts[is_member]
        parts = counts / counts.sum()
        rows = self.whitened[is_member]
        centres = self.space.known.whitened_centres
        mean, noise, width = self._spread(rows, parts)
        offset, offset_noise, offset_width = self._spread(rows - centres[nearest_centres(rows, centres)], parts)
        return ComponentGroup(
            rows=counts.sum(),
            chance=parts @ self.probabilities[is_member],
            from_class=((mean - centres) ** 2).sum(axis=1).min() - noise,
            from_middle=((mean - centres.mean(axis=0)) ** 2).sum() - noise,
            width=width,
            is_of_classes=bool(offset @ offset - offset_noise < AT_HOME**2 and offset_width < WIDE),
        )

    def _spread(self, rows: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The mean of (n, m) rows, the square by which chance puts that further from anything, and their width."""
        mean = parts @ rows
        gaps = rows - mean
        axes = self.space.measure_axes
        squares = ((gaps @ axes.directions) ** 2).sum(axis=1) / max(axes.size, 1)
        width = np.quantile(squares, 0.5, weights=parts, method="inverted_cdf")
        return mean, float(parts**2 @ (gaps**2).sum(axis=1)), float(width)
