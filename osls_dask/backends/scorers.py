"""A compiled CPU kernel for the scorers: the small networks, one per group, that give rows their probabilities.

There is no GPU kernel: gathering a group's rows and scattering the results would cost the host more than this kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from osls_dask.backends.classifiers import NO_FLOOR, apply_layer, clipped, load_panel, softmax
from osls_dask.backends.jit import compiled, inlined
from osls_dask.backends.rows import order_by_key
from osls_dask.backends.vector import WIDE, aligned, load_wide, store
from osls_dask.maths.scorer.network import Scorer


class Scorers(NamedTuple):
    """The scorers of g groups, layer by layer."""

    layers: tuple[np.ndarray, ...]  # each is (g, units, inputs + 1), with an even number of units
    n_outputs: int  # the classes and the unknown

    @classmethod
    def stack(cls, scorers: Sequence[Scorer]) -> Self:
        """The kernel takes units in pairs, so an odd last layer gets one more."""
        *hidden, last = (np.stack(same) for same in zip(*(scorer.layers for scorer in scorers), strict=True))
        n_outputs = last.shape[1]
        return cls((*hidden, np.pad(last, [(0, 0), (0, n_outputs % 2), (0, 0)])), n_outputs)

    @property
    def n_groups(self) -> int:
        return len(self.layers[0])

    def with_offsets(self, offsets: np.ndarray) -> Self:
        """Add (g, c + 1) offsets to the logits."""
        last = self.layers[-1].copy()
        last[:, : self.n_outputs, -1] += offsets
        return self._replace(layers=(*self.layers[:-1], last))

    def probabilities(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Score (d, at least n) standardised rows by the scorers of their (n,) uint32 groups, into (c + 1, n).

        A row whose group number has no scorer is not read, and gets NaN.
        """
        probabilities = np.empty((self.n_outputs, len(groups)), np.float32)
        order, bounds = order_by_key(groups, self.n_groups)
        probabilities[:, order[bounds[-1] :]] = np.nan
        # An array that came from another process may be read-only, and Numba would compile again for it.
        layers = tuple(map(_read_only, self.layers))
        _score_groups(rows, order, bounds, np.flatnonzero(np.diff(bounds)), layers, probabilities)
        return probabilities

    def sums(self, probabilities: np.ndarray, groups: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Sum the (c + 1, n) probabilities, and each row's largest, by group and with any (n,) weights: (g, c + 2)."""
        sums = np.zeros((self.n_groups, self.n_outputs + 1))
        _add_by_group(probabilities, groups, np.ones(len(groups)) if weights is None else weights, sums)
        return sums


@compiled
def _add_by_group(probabilities: np.ndarray, groups: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(groups)):
        if groups[i] < len(sums):
            largest = probabilities[0, i]
            for k in range(len(probabilities)):
                sums[groups[i], k] += weights[i] * probabilities[k, i]
                largest = max(largest, probabilities[k, i])
            sums[groups[i], -1] += weights[i] * largest


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


@compiled
def _score_groups(
    rows: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray,
    layers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Write the probabilities of these groups' rows to `out`, a panel of WIDE rows at a time."""
    most_units = 0
    for layer in layers:
        most_units = max(most_units, layer.shape[1])
    panel = aligned(len(rows) * WIDE)
    units = (aligned(most_units * WIDE), aligned(most_units * WIDE))  # the layers write to these in turn
    logits = units[(len(layers) - 1) % 2]
    live = aligned(WIDE)
    live[:] = 1
    chosen = np.zeros(WIDE, np.uint32)
    for group in groups:
        for at in range(bounds[group], bounds[group + 1], WIDE):
            count = min(WIDE, bounds[group + 1] - at)
            first = int(order[at])
            is_run = count == WIDE and order[at + count - 1] == first + count - 1  # then no row need be gathered
            if is_run:
                _load_run(rows, first, panel)
            else:
                for i in range(WIDE):
                    chosen[i] = order[at + min(i, count - 1)]  # a panel that is not full repeats its last row
                load_panel(rows, 0, chosen, panel)
            for depth in range(len(layers)):
                inputs = units[1 - depth % 2] if depth else panel
                floor = NO_FLOOR if depth == len(layers) - 1 else 0.0
                apply_layer(inputs, layers[depth][group], floor, units[depth % 2])
            softmax(logits, len(out), live)
            if is_run:
                _store_run(logits, first, out)
            else:
                _scatter(logits, chosen[:count], out)


@inlined
def _load_run(rows: np.ndarray, first: int, panel: np.ndarray) -> None:
    flat = rows.reshape(-1)
    for column in range(len(rows)):
        store(panel, column * WIDE, clipped(load_wide(flat, column * rows.shape[1] + first)))


@inlined
def _store_run(panel: np.ndarray, first: int, out: np.ndarray) -> None:
    flat = out.reshape(-1)
    for k in range(len(out)):
        store(flat, k * out.shape[1] + first, load_wide(panel, k * WIDE))


@inlined
def _scatter(panel: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        line = out[k]
        values = panel[k * WIDE :]
        for i in range(len(chosen)):
            line[chosen[i]] = values[i]


@compiled
def likeliest(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The argmax and the max of each row's probabilities, from (k, n). NumPy's argmax is slow along this axis."""
    places = np.zeros(probabilities.shape[1], np.int32)
    largest = probabilities[0].copy()
    for k in range(1, len(probabilities)):
        line = probabilities[k]
        for i in range(len(line)):  # with no branch, so that it runs in vectors
            places[i] = max(places[i], np.int32(k) * np.int32(line[i] > largest[i]))
        for i in range(len(line)):
            largest[i] = np.maximum(largest[i], line[i])
    return places, largest
