"""The network that gives a row its probabilities, and the offsets that bring their means to the estimated shares.

The chances have evidence of their own, and the shares have an error. So an offset u is held back by a penalty under
which the mean stays LEEWAY × u / √(1 + u²) short of the share. A share of 0 then leaves a plainly strange row its
chance, and no mean is ever further from its share than the leeway.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import optimize, special

from osls_dask.maths.features.classifiers import INPUT_CLIP
from osls_dask.maths.networks import activations

# Two layers cost a row about as much as estimating it. That is less for a row of few inputs, which needs less too.
SMALL_LAYERS = (48, 24)
FEW_INPUTS = 16
USUAL_LAYERS = (64, 32)
WIDE_LAYERS = (256,)  # for many classes, which do not fit through those
MANY_CLASSES = 32
NEVER = -1e4  # a logit whose chance is exactly 0

LEEWAY = 0.004  # about the error of a mean over MATCHED_ROWS, so that a closer match would gain nothing
MATCHED_ROWS = 20_000  # are enough to match a scorer on


def layer_shapes(n_inputs: int, n_classes: int) -> list[tuple[int, int]]:
    """The units of each layer, and its inputs with one more for the bias. The last has the classes and the unknown."""
    narrow = SMALL_LAYERS if n_inputs <= FEW_INPUTS else USUAL_LAYERS
    hidden = WIDE_LAYERS if n_classes >= MANY_CLASSES else narrow
    return [(units, inputs + 1) for inputs, units in pairwise([n_inputs, *hidden, n_classes + 1])]


def tamed(rows: np.ndarray) -> np.ndarray:
    """Standardised rows as a scorer reads them."""
    return np.clip(rows, -INPUT_CLIP, INPUT_CLIP).astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Rectified layers, whose last gives the logits of the classes and then of the unknown."""

    layers: tuple[np.ndarray, ...]  # float32, of `layer_shapes`

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """From (n, d) standardised rows to (n, c + 1)."""
        return activations(self.layers, tamed(rows))[-1]

    def with_offsets(self, offsets: np.ndarray) -> Self:
        """Add (c + 1,) offsets to the logits."""
        last = self.layers[-1].copy()
        last[:, -1] += offsets
        return type(self)((*self.layers[:-1], last))


def matching_offsets(logits: np.ndarray, parts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Find the (k,) offsets for (n, k) logits, whose rows have (n,) parts that sum to 1, and for (k,) shares."""
    leeway = LEEWAY + float(parts @ parts) / 2  # a share of a few rows is no finer than half a row
    lines = np.ascontiguousarray(logits.T, float)

    def loss_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        shifted = lines + offsets[:, None]
        totals = special.logsumexp(shifted, axis=0)
        means = np.exp(shifted - totals) @ parts
        lengths = np.hypot(1, offsets)
        loss = totals @ parts - shares @ offsets + leeway * lengths.sum()
        return float(loss), means - shares + leeway * offsets / lengths

    options = {"gtol": leeway / 100, "ftol": 0}
    found = optimize.minimize(loss_and_gradient, np.zeros(len(shares)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x)
