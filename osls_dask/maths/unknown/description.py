"""What is said of each cluster of unknown rows: its share, some varied examples, and the columns that set it apart."""

from typing import NamedTuple

import numpy as np
from scipy import special

from osls_dask.maths.summaries.profiles import POINTS

SHARPNESS = 12  # a row is drawn as a candidate example in proportion to P(unknown) to this power
VARIED_ROWS = (
    500  # examples per cluster are chosen for variety; any more come in the order of their `draw_priorities` tickets
)
# An example's merit is P(in the cluster)^SURENESS_POWER × (squared distance to the examples so far)^DISTANCE_POWER.
SURENESS_POWER = 8
DISTANCE_POWER = 0.2

WILD_QUANTILE = 0.98  # larger gaps are clipped, so that a few extreme rows do not choose the columns
ROUNDING = 1e-5  # the tolerance in comparing a level's inputs, which have been through float32


class Whole(NamedTuple):
    """What is known of the unknown share as a whole."""

    scored: float  # the mean of the rows' probabilities of being unknown
    share: float  # the estimate, and the ends of its interval
    low: float
    high: float


def cluster_shares(
    whole: Whole, masses: np.ndarray, probabilities: np.ndarray, memberships: np.ndarray, confidence: float
) -> np.ndarray:
    """(k + 1, 3): the share and its interval's ends, for each cluster and last for the outliers.

    The n sampled rows have (n,) unknown masses, (n,) probabilities of being unknown and (n, k + 1) memberships. An
    interval adds three errors in squares: the cluster's part of the whole share's error, the sampling error, and the
    *doubt*. That is the mean of q (1 − q), where q is a row's probability of being unknown and in the cluster.
    """
    if not masses.sum():
        figures = np.zeros((memberships.shape[1], 3))
        figures[:, 2] = whole.high
        return figures
    weights = masses / masses.sum()
    parts = weights @ memberships
    least, most = _wilson(parts, 1 / (weights @ weights), confidence)
    # Errors in the probabilities affect many rows at once, and most where q is near a half. So they do not average out.
    doubts = whole.scored * weights @ (memberships * (1 - probabilities[:, None] * memberships))
    scored = whole.scored * np.append(parts[:-1], weights @ (memberships[:, -1] * (probabilities > 0.5)))
    # Many known rows each get a small probability of being unknown, at the cost of the truly unknown rows. So the part
    # of the estimate that the clusters and likely outliers leave goes back to the clusters, each up to its doubt.
    left = max(whole.share - scored.sum(), 0)
    given = min(left, doubts[:-1].sum())
    shares = scored + np.append(given * doubts[:-1] / max(doubts[:-1].sum(), 1e-300), left - given)
    below = np.hypot(parts * max(shares.sum() - whole.low, 0), np.hypot(whole.scored * (parts - least), doubts))
    # Rows that the scores have missed may be of any cluster, so the variance is shared out, and not the error.
    missed = np.hypot(np.sqrt(parts) * max(whole.high - min(whole.share, whole.scored), 0), left - given)
    above = np.hypot(missed, np.hypot(whole.scored * (most - parts), doubts))
    above[-1] = max(above[-1], whole.high - shares.sum())
    lows = np.clip(scored - below, 0, whole.low)  # a cluster's lower end cannot exceed that of the whole
    return np.column_stack([shares, lows, np.minimum(shares + above, 1)])


def _wilson(parts: np.ndarray, rows: float, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval with the correction for continuity, so that under half a row has a lower end of 0."""
    z = special.ndtri((1 + confidence) / 2)

    def end(part: np.ndarray, side: int) -> np.ndarray:
        reach = z * np.sqrt(part * (1 - part) / rows + (z / (2 * rows)) ** 2)
        return np.asarray((part + z**2 / (2 * rows) + side * reach) / (1 + z**2 / rows))

    least = np.where(parts > 0.5 / rows, end(np.clip(parts - 0.5 / rows, 0, 1), -1), 0)
    return least, end(np.clip(parts + 0.5 / rows, 0, 1), 1)


def draw_priorities(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random ticket for each of (n,) probabilities p, by the Gumbel trick.

    The highest tickets are a sample with the weights p^SHARPNESS. The highest p themselves would all lie at one peak.
    """
    return SHARPNESS * np.log(np.maximum(probabilities, 1e-12)) - np.log(
        rng.standard_exponential(len(probabilities)) + 1e-300
    )


def marks_of_copies(rows: np.ndarray) -> np.ndarray:
    """A hash of each of (n, d) rows: a sum with irrational weights, so that only copies have the same."""
    return np.asarray((np.ascontiguousarray(rows) * np.sqrt(np.pi + np.arange(rows.shape[1]))).sum(axis=1))


def choose_examples(owners: np.ndarray, sureness: np.ndarray, coordinates: np.ndarray, count: int) -> np.ndarray:
    """The indices of at most `count` examples among n rows, which are sorted by their `draw_priorities` tickets.

    Each row has a cluster number (`owners`), a probability of being in that cluster (`sureness`) and q coordinates.
    Clusters take turns in proportion to √(their confident rows), so that a small one has enough examples to be
    labelled.
    """
    turns = np.empty(len(owners))
    for owner in np.unique(owners):
        members = np.flatnonzero(owners == owner)
        order = _varied_order(sureness[members], coordinates[members], count)
        merits = sureness[members] ** SURENESS_POWER
        turns[members[order]] = np.arange(0.5, len(members)) / (np.sqrt(merits.sum()) * merits[order])
    return np.argsort(turns, kind="stable")[:count]


def _varied_order(sureness: np.ndarray, coordinates: np.ndarray, count: int) -> np.ndarray:
    """Order rows greedily: each next row is likely to be in the cluster, and lies far from the rows before it."""
    merits = sureness**SURENESS_POWER
    squared_distances = np.full(len(merits), 1e30)  # to the nearest chosen row
    ranks = np.full(len(merits), len(merits))
    for rank in range(min(count, len(merits), VARIED_ROWS)):
        best = np.where(ranks > rank, merits * (squared_distances + 1e-12) ** DISTANCE_POWER, -1).argmax()
        ranks[best] = rank
        squared_distances = np.minimum(squared_distances, ((coordinates - coordinates[best]) ** 2).sum(axis=1))
    return np.argsort(ranks, kind="stable")


class DistinctiveColumn(NamedTuple):
    """A column in which some rows lie far from their nearest classes. The medians are standardised."""

    column: int
    distance: float  # the root mean square, in within-class standard deviations
    in_rows: float
    in_classes: float


class DistinctiveGroup(NamedTuple):
    """A level, or a missing value, that is common in some rows and rare in their nearest classes."""

    group: int
    distance: float  # the root mean square over all rows, in standard deviations of the indicator within a class
    in_rows: float  # the fraction of the rows that are in the group
    in_classes: float  # the same fraction in their nearest classes


def distinctive_columns(
    rows: np.ndarray, centres: np.ndarray, class_std: np.ndarray, most: int
) -> list[DistinctiveColumn]:
    """The columns in which (n, d) rows lie furthest from their own (n, d) centres. Infinite `class_std` bars one."""
    gaps = np.abs(rows - centres) / class_std
    tame_gaps = np.minimum(gaps, np.quantile(gaps, WILD_QUANTILE, axis=0))
    distances = np.sqrt((tame_gaps**2).mean(axis=0))
    count = min(most, np.isfinite(class_std).sum())
    found = []
    for column in np.argsort(-distances, kind="stable")[:count].tolist():
        # With several new clusters, these are the rows that this column is about.
        far = gaps[:, column] >= distances[column] / 2
        in_rows = float(np.median(rows[far, column]))
        in_classes = float(np.median(centres[far, column]))
        found.append(DistinctiveColumn(column, float(distances[column]), in_rows, in_classes))
    return found


def parts_at(points: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """For each of n rows, the largest fraction of its class that can equal its (n, k) point, by (n, k, 32) profiles."""
    return (np.abs(profiles - points[:, :, None]) < ROUNDING).mean(axis=2).min(axis=1)


def distinctive_group(groups: np.ndarray, usual_parts: np.ndarray) -> DistinctiveGroup:
    """The most surprising of the rows' (n,) groups. `usual_parts` is the frequency of a row's group in its class."""
    variances = usual_parts * (1 - usual_parts) + 1 / POINTS  # a profile cannot resolve a smaller fraction
    squared_distances = np.bincount(groups, (1 - usual_parts) ** 2 / variances) / len(groups)
    present = np.unique(groups)
    group = int(present[squared_distances[present].argmax()])
    is_member = groups == group
    distance = float(np.sqrt(squared_distances[group]))
    return DistinctiveGroup(group, distance, float(is_member.mean()), float(usual_parts[is_member].mean()))
