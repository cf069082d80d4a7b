"""Each row's signals of being new. They are dimensionless, so one trained novelty score serves any source.

Each signal comes three ways: the row's own, the mean over its neighbourhood, and the lower quartile of the target. A
new class then shows as a neighbourhood that is more atypical than the rest of the target, even under drift.
"""

import numpy as np
from scipy import sparse

from osls_dask.maths.classifier.model import WHITE, Classified, Classifier, whitener
from osls_dask.maths.summaries.k_means import BLOCK_VALUES, squared_distances

ANCHORS = 1000  # the first rows, among which neighbours are sought
NEIGHBOURS = (4, 26)  # the least and the most neighbours; in between, one for every 50 rows
SMOOTHING_STEPS = 3  # further means over the neighbours, which widen a neighbourhood along the data
CORE = 0.15  # a class's core is this fraction of its target rows, those nearest to its prototypes
BULK = 0.25  # the quantile of the target that the `bulk_` signals give
DISCRIMINANT = 2  # the index of the discriminant metric in `Prototypes.metrics`


def novelty_signals(classifier: Classifier, classified: Classified) -> dict[str, np.ndarray | float]:
    """Compute the novelty signals of each of a target's rows, by name."""
    rows, outside, probabilities, gain = classified
    reference = classifier.reference
    every = np.arange(len(rows))
    votes = probabilities.argmax(axis=1)
    n_classes = probabilities.shape[1]
    neighbours = _find_neighbours(rows, classifier.prototypes.metrics[DISCRIMINANT], n_classes)
    averaging = _averaging(neighbours)

    logs = [classifier.prototypes.log_distances(rows, metric, outside) for metric in range(3)]
    own_logs = np.column_stack([each[every, votes] for each in logs])
    distances = own_logs - reference.distances[votes]
    logs[DISCRIMINANT][every, votes] = np.inf
    oddness = (distances / reference.units).mean(axis=1)
    beyond_core, class_moves = _against_cores(classifier, rows, votes, averaging @ oddness[:ANCHORS])
    usual_confidence = np.median(_confidence(reference.probabilities))
    own = {
        "plain_distance": distances[:, 0],
        "white_distance": distances[:, WHITE],
        "discriminant_distance": distances[:, DISCRIMINANT],
        "oddness": oddness,
        "margin": np.minimum(logs[DISCRIMINANT].min(axis=1) - own_logs[:, DISCRIMINANT], 2),
        "confidence": _confidence(probabilities) - usual_confidence,
        "agreement": (votes[neighbours] == votes[:, None]).mean(axis=1),
        "beyond_core": beyond_core,
        "class_move": class_moves,
        "class_size": np.log(n_classes * np.bincount(votes)[votes] / len(votes) + 0.02),
    }
    of_anchors = np.column_stack(list(own.values()))[:ANCHORS]
    bulk = np.quantile(averaging @ of_anchors, BULK, axis=0)
    for _ in range(SMOOTHING_STEPS):
        of_anchors = averaging[:ANCHORS] @ of_anchors
    return {
        **own,
        **{f"nearby_{name}": values for name, values in zip(own, (averaging @ of_anchors).T, strict=True)},
        **{f"bulk_{name}": value for name, value in zip(own, bulk, strict=True)},
        "log_classes": np.log(n_classes),
        "distance_unit": reference.units[WHITE],
        "alignment_gain": gain,
    }


def _confidence(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(-np.log(1.005 - probabilities.max(axis=1)))


def _find_neighbours(rows: np.ndarray, discriminants: np.ndarray, n_classes: int) -> np.ndarray:
    """Find each row's nearest anchors, along the discriminants and, with less weight, in all the coordinates."""
    weight = 0.5 * min(4 * n_classes / rows.shape[1], 1) ** 0.5 / (rows.std() + 1e-6)
    places = np.hstack([rows @ discriminants, np.float32(weight) * rows], dtype=np.float32)
    count = min(int(np.clip(len(rows) // 50 + 1, *NEIGHBOURS)), len(rows))
    blocks = np.array_split(places, len(places) * ANCHORS // BLOCK_VALUES + 1)
    return np.vstack([_least(squared_distances(block, places[:ANCHORS]), count) for block in blocks])


def _least(squares: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` least float32 values, which are overwritten.

    NumPy partitions values much faster than indices. So each value's last bits are replaced by its column.
    """
    mask = 2 ** ANCHORS.bit_length() - 1
    tagged = squares.view(np.int32)  # ordered as the values are, since none is negative
    tagged &= ~mask
    tagged |= np.arange(squares.shape[1], dtype=np.int32)
    tagged.partition(count - 1)
    return np.asarray(tagged[:, :count] & mask)


def _averaging(neighbours: np.ndarray) -> sparse.csr_array:
    """The (n, anchors) matrix that takes the mean over each row's neighbours."""
    n_rows, count = neighbours.shape
    entries = np.full(neighbours.size, 1 / count), neighbours.ravel(), np.arange(n_rows + 1) * count
    return sparse.csr_array(entries, shape=(n_rows, min(n_rows, ANCHORS)))


def _against_cores(
    classifier: Classifier, rows: np.ndarray, votes: np.ndarray, oddness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure how much more atypical each row is than its class's core, and how far the core is from the class mean.

    The first measure reveals a new class beside a known one. The second reveals a new class that is classified as an
    absent one.
    """
    white = whitener(classifier.effects.of_class)
    beyond, moves = np.zeros((2, len(rows)))
    for vote in np.unique(votes):
        inside = votes == vote
        beyond[inside] = oddness[inside] - np.quantile(oddness[inside], CORE)
        core = np.average(rows[inside], axis=0, weights=np.exp(-3 * np.maximum(beyond[inside], 0)))
        moves[inside] = np.log(np.sqrt(np.mean(((core - classifier.means[vote]) @ white) ** 2)) + 0.1)
    return beyond, moves
