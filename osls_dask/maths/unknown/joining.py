"""Which of a mixture's components make up one cluster, and which are no cluster at all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.k_means import nearest_centres
from osls_dask.maths.unknown.space import RESOLUTION, Space

# A valley's density is at most this fraction of the lower peak. Two equal normals have one from 3.1 deviations apart.
DEPTH = 0.6
CLEAR = 3.0  # the standard errors by which a valley must lie below that peak; high, since many places are tested
LEAST_WINDOW = 12**0.5 * RESOLUTION  # the width of a uniform window whose standard deviation is RESOLUTION
GRID = 48

AT_HOME = 2.0  # deviations. Rows whose mean is nearer to a class's are *at home*: like that class in numeric inputs
ALIKE = 4.0  # the ratio of rows, or of variances, beyond which one component is the other's fringe, not its peer
WIDE = 2.0  # times a class's variance
SURROUNDINGS = 12  # times the volume that holds half of a cluster. Uniform rows would put 5 times its rows around it

Group = tuple[int, ...]  # the numbers of some components


def gap_between(ours: np.ndarray, our_counts: np.ndarray, theirs: np.ndarray, their_counts: np.ndarray) -> float:
    """The distance between two sets of (n, q) points along Fisher's discriminant; infinite if a valley lies between.

    The (n,) counts are the points' weights, in rows.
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
    """The weighted mean, and covariance shrunk towards a sphere: few rows would show a valley in their own noise."""
    rows = counts.sum()
    mean = counts @ points / rows
    scatter = ((points - mean).T * counts) @ (points - mean) / rows
    return mean, shrunk(scatter, rows)


def shrunk(scatter: np.ndarray, rows: float) -> np.ndarray:
    """Shrink the (q, q) covariance of `rows` rows towards a multiple of the identity, as 2q more rows would."""
    width = len(scatter)
    ball = np.trace(scatter) / width * np.eye(width)
    return np.asarray(scatter + (ball - scatter) * 2 * width / (rows + 2 * width))


def _has_valley(places: np.ndarray, counts: np.ndarray, start: float, stop: float, window: float) -> bool:
    """Whether the count of rows in a window dips clearly as the window slides from one set's median to the other's."""
    order = np.argsort(places)
    before = np.append(0, np.cumsum(counts[order]))
    grid = np.linspace(start - window / 2, stop + window / 2, GRID)
    ends = np.searchsorted(places[order], [grid - window / 2, grid + window / 2])
    rows = np.maximum(before[ends[1]] - before[ends[0]], 0)
    peaks = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
    errors = np.sqrt(2) * (np.sqrt(peaks + 3 / 8) - np.sqrt(rows + 3 / 8))  # Anscombe's transform of two counts
    return bool(((rows < DEPTH * peaks) & (errors > CLEAR)).any())


class ComponentGroup(NamedTuple):
    """Statistics of the rows of some components. Distances are squared, and in within-class standard deviations."""

    rows: float
    chance: float  # their mean probability of being unknown
    from_class: float  # from their mean to the nearest class's mean
    from_middle: float  # from their mean to the mean of the classes' means
    width: float  # their median variance along the numeric axes
    is_of_classes: bool  # whether each row lies about its own nearest class, as known rows do

    @property
    def density(self) -> float:
        """Unknown rows / variance, a density as if in 2 dimensions. In all q, the variance alone would decide it."""
        return self.rows * self.chance / (self.width + RESOLUTION**2)

    @property
    def is_at_home(self) -> bool:
        return bool(self.from_class < AT_HOME**2 or self.is_of_classes)

    @property
    def is_mostly_unknown(self) -> bool:
        return bool(self.chance > 0.5)


@dataclass(frozen=True, eq=False)
class Components:
    """A sample of n rows, each in its likeliest component, and the rules that join components into clusters."""

    space: Space
    whitened: np.ndarray  # (n, m)
    coordinates: np.ndarray  # (n, q)
    counts: np.ndarray  # (n,): each row's weight; they sum to the effective sample size
    probabilities: np.ndarray  # (n,): of being unknown
    components: np.ndarray  # (n,)
    _stats_by_group: dict[Group, ComponentGroup] = field(default_factory=dict)
    _gaps: dict[tuple[Group, Group], float] = field(default_factory=dict)

    def clusters(self, n_components: int) -> list[Group]:
        """Group the components below `n_components`, which leaves out the background, into clusters, largest first."""
        singles: list[Group] = [(one,) for one in np.unique(self.components).tolist() if one < n_components]
        singles = [one for one in singles if self._stats(one).is_mostly_unknown or not self._stats(one).is_at_home]
        # At first only groups of like width join, or outliers would be taken for the fringe of a cluster among them.
        groups = self._joined(self._chained(singles), self._are_as_wide)
        groups = self._joined([group for group in groups if not self._is_scattered(group)], lambda *_: True)
        groups = [group for group in groups if self._stats(group).is_mostly_unknown]
        groups.sort(key=lambda group: -self._stats(group).rows)
        for group in groups[::-1]:
            if not self._stands_out(group, groups):
                groups.remove(group)
        return groups

    def _chained(self, singles: list[Group]) -> list[Group]:
        """Chain components of like size and width that have no valley between them, the densest first.

        Seen whole, a curved cluster would seem to have a valley. A component links two chains only if it is nearly as
        dense as the peak of one, so a thin fringe is no bridge.
        """
        chains: list[list[Group]] = []  # each begins with its densest component; the densest chain is first
        for single in sorted(singles, key=lambda one: -self._stats(one).density):
            gaps = [min(self._gap_to_peer(single, other) for other in chain) for chain in chains]
            reached = [chain for chain, gap in zip(chains, gaps, strict=True) if np.isfinite(gap)]
            if not reached:
                chains.append([single])
                continue
            chains[int(np.argmin(gaps))].append(single)
            for chain in reached[1:]:
                if self._stats(chain[0]).density < ALIKE * self._stats(single).density:
                    reached[0] += chain
                    chains.remove(chain)
        return [sum(chain, ()) for chain in chains]

    def _gap_to_peer(self, first: Group, second: Group) -> float:
        fewer, more = sorted(self._stats(one).rows for one in (first, second))
        return self._gap(first, second) if more < ALIKE * fewer and self._are_as_wide(first, second) else np.inf

    def _joined(self, groups: list[Group], may_join: Callable[[Group, Group], bool]) -> list[Group]:
        """Join the nearest two groups with no valley between them, until there are no such two."""
        while True:
            gaps = {pair: self._gap(*pair) for pair in combinations(groups, 2) if may_join(*pair)}
            if np.isinf(min(gaps.values(), default=np.inf)):
                return groups
            first, second = min(gaps, key=gaps.__getitem__)
            groups = [*(group for group in groups if group not in (first, second)), first + second]

    def _are_as_wide(self, first: Group, second: Group) -> bool:
        def typical_width(group: Group) -> float:
            members = [self._stats((component,)) for component in group]
            return max(float(np.average([one.width for one in members], weights=[one.rows for one in members])), 1)

        narrower, wider = sorted(map(typical_width, (first, second)))
        return wider < ALIKE * narrower

    def _is_scattered(self, group: Group) -> bool:
        """Whether the group is far wider than a class, and surrounds one class or spreads over all of them."""
        stats = self._stats(group)
        excess = (stats.width - 1) * self.space.measure_axes.size
        between_classes = self.space.measure_axes.along(self.space.known.whitened_centres).var(axis=0).sum()
        is_all_over = excess > max(stats.from_middle, between_classes / 2)
        return bool(stats.width > WIDE and not stats.is_of_classes and (excess > stats.from_class or is_all_over))

    def _stands_out(self, group: Group, clusters: list[Group]) -> bool:
        """Whether the group's rows outnumber the outliers around it. A mere patch of outliers has as many nearby."""
        is_member = np.isin(self.components, group)
        mean, scatter = shape_of(self.coordinates[is_member], self.counts[is_member])
        gaps = self.coordinates - mean
        squares = (gaps @ np.linalg.inv(scatter + RESOLUTION**2 * np.eye(len(mean))) * gaps).sum(axis=1)
        is_around = squares < np.median(squares[is_member]) * SURROUNDINGS ** (2 / len(mean))
        is_outlier = ~np.isin(self.components, sum(clusters, ()))
        return bool(self._stats(group).rows > (self.counts * self.probabilities)[is_around & is_outlier].sum())

    def _gap(self, first: Group, second: Group) -> float:
        """`gap_between` two groups, in coordinates that depend on how many of the two are at home.

        If neither is, new levels are ignored, so a new class with several new levels is one cluster. If both are,
        numeric inputs are ignored, so known classes that share a new level are one cluster.
        """
        if (first, second) not in self._gaps:
            _, usual, new = self.space.blocks
            by_homes = [slice(new.start), slice(None), slice(usual.start, None)]
            points = self.coordinates[:, by_homes[self._stats(first).is_at_home + self._stats(second).is_at_home]]
            ours, theirs = np.isin(self.components, first), np.isin(self.components, second)
            self._gaps[first, second] = gap_between(
                points[ours], self.counts[ours], points[theirs], self.counts[theirs]
            )
        return self._gaps[first, second]

    def _stats(self, group: Group) -> ComponentGroup:
        if group not in self._stats_by_group:
            self._stats_by_group[group] = self._measured(np.isin(self.components, group))
        return self._stats_by_group[group]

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
        """The mean of (n, m) weighted rows, its expected squared error, and their median variance along the axes."""
        mean = parts @ rows
        gaps = rows - mean
        axes = self.space.measure_axes
        squares = ((gaps @ axes.directions) ** 2).sum(axis=1) / max(axes.size, 1)
        width = np.quantile(squares, 0.5, weights=parts, method="inverted_cdf")
        return mean, float(parts**2 @ (gaps**2).sum(axis=1)), float(width)
