"""k-means, as sketches need it: quick, seeded, and with a minimum cluster size."""

import numpy as np
from scipy import sparse

STEPS = 4  # of Lloyd's algorithm. A sketch needs tight clusters, not the best ones
TRAINING_ROWS = 8  # for each centre; any other rows are only assigned
FLAT_CENTRES = 512  # more than this are found within coarse clusters, so that the cost stays linear
COARSE_CENTRES = 8
TAIL = 0.005  # the fraction of the rows, furthest from their centres, that is clustered again
TAIL_CENTRES = 16
BLOCK_VALUES = 1 << 17  # distances that are held at one time, in the cache


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The (n, k) squared distances from (n, d) points to (k, d) centres."""
    squares = _padded(points, 1, _square_norms(points)) @ _padded(-2 * centres, _square_norms(centres), 1).T
    return np.asarray(np.maximum(squares, 0, out=squares))


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Find the index of the nearest of (k, d) centres for each of (n, d) points."""
    with_norms = _padded(centres, -_square_norms(centres) / 2).T
    step = max(BLOCK_VALUES // len(centres), 1)
    nearest = np.empty(len(points), int)
    for start in range(0, len(points), step):
        (_padded(points[start : start + step], 1) @ with_norms).argmax(axis=1, out=nearest[start : start + step])
    return nearest


def _square_norms(points: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", points, points))


def _padded(points: np.ndarray, *columns: np.ndarray | float) -> np.ndarray:
    """Append columns, so that one matrix product also adds the norms. A pass over its result would cost as much."""
    return np.column_stack([points, *(np.full(len(points), column, points.dtype) for column in columns)])


def cluster_means(points: np.ndarray, members: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Average (n, ...) points over each cluster. `members` is (n,), and holds every number from 0 to its largest."""
    weights = np.ones(len(points)) if weights is None else weights
    parts = weights / np.bincount(members, weights)[members]
    averaging = sparse.csc_array((parts, members, np.arange(len(points) + 1)))
    return np.asarray(averaging @ points)


def k_means(points: np.ndarray, count: int, rng: np.random.Generator, steps: int = STEPS) -> np.ndarray:
    """Find at most `count` centres of (n, d) points, from a start at random ones."""
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    for _ in range(steps):
        members = renumbered(nearest_centres(points, centres))
        centres = cluster_means(points, members).astype(points.dtype)
    return centres


def partition(rows: np.ndarray, count: int, least_rows: int) -> np.ndarray:
    """Assign (n, d) rows to about `count` clusters, each with at least `least_rows` rows if n allows. Returns (n,)."""
    rng = np.random.default_rng(0)
    # Distances are found from products, which would round badly far from the origin.
    rows = (rows - np.median(rows[:: len(rows) // 100 + 1], axis=0)).astype(np.float32)
    if count <= FLAT_CENTRES:
        return _flat_partition(rows, count, least_rows, rng)
    coarse = _flat_partition(rows, COARSE_CENTRES, least_rows, rng)
    members = np.empty(len(rows), int)
    used = 0
    for number in range(coarse.max() + 1):
        inside = coarse == number
        fine = _flat_partition(rows[inside], max(int(count * inside.mean()), 1), least_rows, rng)
        members[inside] = used + fine
        used += fine.max() + 1
    return members


def renumbered(members: np.ndarray) -> np.ndarray:
    """Renumber the non-empty clusters 0, 1, 2, … in their order."""
    return np.cumsum(np.bincount(members) > 0)[members] - 1


def _flat_partition(rows: np.ndarray, count: int, least_rows: int, rng: np.random.Generator) -> np.ndarray:
    training = rows[rng.permutation(len(rows))[: max(TRAINING_ROWS * count, FLAT_CENTRES)]]
    centres = k_means(training, count, rng)
    members = nearest_centres(rows, centres)
    centres = _split_tail(rows, centres, members, least_rows, rng)
    return _dissolve_small(rows, centres, members, least_rows)


def _split_tail(
    rows: np.ndarray, centres: np.ndarray, members: np.ndarray, least_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Give the furthest rows centres of their own, and change `members` to match. Random starts miss a rare class."""
    n_tail = int(TAIL * len(rows))
    if n_tail < least_rows:
        return centres
    gaps = _square_norms(rows - centres.take(members, axis=0))
    furthest = np.flatnonzero(gaps >= np.partition(gaps, -n_tail)[-n_tail])
    tail = furthest[np.argsort(gaps[furthest], kind="stable")[-n_tail:]]
    own_centres = k_means(rows[tail], min(TAIL_CENTRES, n_tail // least_rows), rng)
    all_centres = np.vstack([centres, own_centres])
    members[tail] = nearest_centres(rows[tail], all_centres)
    return all_centres


def _dissolve_small(rows: np.ndarray, centres: np.ndarray, members: np.ndarray, least_rows: int) -> np.ndarray:
    """Hand the rows of small clusters to their neighbours. The smallest go first, so that the others may fill up."""
    while True:
        sizes = np.bincount(members, minlength=len(centres))
        small = np.flatnonzero((sizes > 0) & (sizes < least_rows))
        if not len(small) or np.count_nonzero(sizes) == 1:
            return renumbered(members)
        smallest = small[np.argsort(sizes[small], kind="stable")[: len(small) // 3 + 1]]
        sizes[smallest] = 0
        staying = np.flatnonzero(sizes)
        homeless = sizes[members] == 0
        members[homeless] = staying[nearest_centres(rows[homeless], centres[staying])]


def members_of(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """For each value in range(count), the sorted indices at which the (n,) `numbers` have that value."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.searchsorted(numbers[order], np.arange(1, count)))
