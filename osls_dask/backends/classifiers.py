"""Compiled networks and forests. Rows are sorted into their folds, so that many use the same weights at once."""

from typing import Any, NamedTuple, Self

import numpy as np

from osls_dask.backends.jit import compiled, inlined
from osls_dask.backends.vector import WIDE, aligned, lane_sum, load_wide, maximum, multiply_add, store
from osls_dask.backends.vector import zero_wide as zero
from osls_dask.maths.features.classifiers import FOLDS, INPUT_CLIP, NetworkBlock

RUN = 4096  # rows
TOGETHER = 8  # rows that go down a tree side by side, so that their loads overlap
NO_FLOOR = -1e30  # for a layer with no ReLU


class Network(NamedTuple):
    """A network's layers in float32, with an even number of units, since they are computed in pairs."""

    router: np.ndarray
    hidden: np.ndarray
    output: np.ndarray
    n_classes: int

    @classmethod
    def prepare(cls, block: NetworkBlock) -> Self:
        """Pad a layer that has an odd number of units with one unit of zeros."""
        hidden, output = (np.pad(w, [(0, 0), (0, w.shape[1] % 2), (0, 0)]) for w in (block.hidden, block.output))
        return cls(block.router.copy(), hidden.astype(np.float32), output.astype(np.float32), block.width)


@inlined
def _deal(rows: np.ndarray, start: int, count: int, router: np.ndarray, members: np.ndarray) -> np.ndarray:
    """List the rows of each fold in `members`, counting from `start`, and return how many each has."""
    places = np.zeros(count)
    sizes = np.zeros(FOLDS, np.intp)
    for column in range(len(router)):
        values = rows[column, start : start + count]
        weight = router[column]
        for i in range(count):
            places[i] += weight * values[i]
    for i in range(count):
        fold = np.uintp(np.int64(np.floor(places[i])) & (FOLDS - 1))
        members[fold, np.uintp(sizes[fold])] = i
        sizes[fold] += 1
    return sizes


@inlined
def load_panel(rows: np.ndarray, start: int, chosen: np.ndarray, panel: np.ndarray) -> None:
    """Gather WIDE rows, counted from `start`, column by column, and clip them."""
    for column in range(len(panel) // WIDE):
        values = rows[column, start:]
        line = panel[column * WIDE :]
        for i in range(WIDE):
            line[i] = values[chosen[i]]
    for i in range(0, len(panel), WIDE):
        store(panel, i, clipped(load_wide(panel, i)))


@inlined
def clipped(values: Any) -> Any:
    """Clip a vector of a network's inputs to ±INPUT_CLIP."""
    limit = np.float32(INPUT_CLIP)
    raised = maximum(values, -limit)
    return maximum(raised * -1.0, -limit) * -1.0  # min(x, limit) is −max(−x, −limit)


@inlined
def apply_layer(inputs: np.ndarray, weights: np.ndarray, floor: float, out: np.ndarray) -> None:
    """out = max(weights · inputs + bias, floor), for a panel of WIDE rows."""
    size = weights.shape[1] - 1
    for unit in range(0, len(weights), 2):
        upper = weights[unit]
        lower = weights[unit + 1]
        first = zero() + upper[size]
        second = zero() + lower[size]
        for j in range(size):
            values = load_wide(inputs, j * WIDE)
            first = multiply_add(values, upper[j], first)
            second = multiply_add(values, lower[j], second)
        store(out, unit * WIDE, maximum(first, floor))
        store(out, (unit + 1) * WIDE, maximum(second, floor))


@inlined
def _exp(x: Any) -> Any:
    """exp(x) for x ≤ 0, to about 1e-7: the series of exp(x/64) − 1, squared six times without adding the 1."""
    t = maximum(x, -30.0) * (1 / 64)
    series = multiply_add(t, 1 / 120, 1 / 24)
    series = multiply_add(series, t, 1 / 6)
    series = multiply_add(series, t, 0.5)
    series = multiply_add(series, t, 1.0) * t
    for _ in range(6):
        series = multiply_add(series, series, series + series)
    return series + 1.0


@inlined
def softmax(logits: np.ndarray, n_classes: int, live: np.ndarray) -> None:
    """Turn a panel's logits into probabilities, and multiply each row's probabilities by its entry in `live`."""
    largest = load_wide(logits, 0)
    total = zero()
    for k in range(1, n_classes):
        largest = maximum(largest, load_wide(logits, k * WIDE))
    for k in range(n_classes):
        store(logits, k * WIDE, _exp(load_wide(logits, k * WIDE) - largest))
        total = total + load_wide(logits, k * WIDE)
    factor = load_wide(live, 0) / total
    for k in range(n_classes):
        store(logits, k * WIDE, load_wide(logits, k * WIDE) * factor)


@compiled
def run_network(
    rows: np.ndarray, first: int, stop: int, factors: np.ndarray, network: Network, out: np.ndarray
) -> np.ndarray:
    """Sum the class probabilities over rows[:, first:stop], and write them to `out`, (c, m), unless that is empty.

    Each row's probabilities are multiplied by the row's factor, unless `factors` is empty.
    """
    router, hidden, output, n_classes = network
    panel = aligned(len(router) * WIDE)
    units = aligned(hidden.shape[1] * WIDE)
    logits = aligned(output.shape[1] * WIDE)
    live = aligned(WIDE)
    lanes = aligned(n_classes * WIDE)
    sums = np.zeros(n_classes)
    members = np.zeros((FOLDS, RUN + WIDE), np.uint16)
    for start in range(first, stop, RUN):
        sizes = _deal(rows, start, min(RUN, stop - start), router, members)
        for fold in range(FOLDS):
            for at in range(0, sizes[fold], WIDE):
                chosen = members[fold, at : at + WIDE]
                count = min(WIDE, sizes[fold] - at)
                # A panel that is not full is filled up with a row that counts for nothing.
                chosen[count:] = 0
                live[:count] = 1
                live[count:] = 0
                for i in range(count if len(factors) else 0):
                    live[i] = factors[start + chosen[i]]
                load_panel(rows, start, chosen, panel)
                apply_layer(panel, hidden[fold], 0.0, units)
                apply_layer(units if len(units) else panel, output[fold], NO_FLOOR, logits)
                softmax(logits, n_classes, live)
                for k in range(n_classes):
                    store(lanes, k * WIDE, load_wide(lanes, k * WIDE) + load_wide(logits, k * WIDE))
                    for i in range(count if out.size else 0):
                        out[k, start - first + chosen[i]] = logits[k * WIDE + i]
            for k in range(n_classes):
                sums[k] += lane_sum(load_wide(lanes, k * WIDE))
            lanes[:] = 0
    return sums


@compiled
def count_votes(
    rows: np.ndarray, first: int, router: np.ndarray, roots: np.ndarray, nodes: tuple[np.ndarray, ...], out: np.ndarray
) -> None:
    """Add to `out`, (c, m), the trees that vote for each class on each of rows[:, first:first + m]."""
    columns, thresholds, lefts, votes = nodes
    members = np.zeros((FOLDS, RUN + TOGETHER), np.uint16)
    at = np.empty(TOGETHER, np.uint32)
    for start in range(0, out.shape[1], RUN):
        sizes = _deal(rows, first + start, min(RUN, out.shape[1] - start), router, members)
        values = rows[:, first + start :]
        for fold in range(FOLDS):
            members[fold, sizes[fold] : sizes[fold] + TOGETHER] = 0
            for root in roots[fold]:
                for group in range(0, sizes[fold], TOGETHER):
                    chosen = members[fold, group : group + TOGETHER]
                    moved = True
                    at[:] = root
                    while moved:
                        moved = False
                        for i in range(TOGETHER):
                            node = at[i]
                            at[i] = lefts[node] + np.uint32(values[columns[node], chosen[i]] > thresholds[node])
                            moved |= at[i] != node
                    for i in range(min(TOGETHER, sizes[fold] - group)):
                        out[votes[at[i]], start + chosen[i]] += 1
