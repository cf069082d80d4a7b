"""The network that gives a row its probabilities, and the offsets that bring their means to the estimated shares.

The shares have errors too, so the match is not exact. Each logit offset u has the penalty LEEWAY × √(1 + u²), which
leaves the mean LEEWAY × u / √(1 + u²) short of the share. A plainly odd row can then be unknown even at a share of 0,
and no mean is further from its share than the leeway.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import optimize, special

from osls_dask.maths.features.classifiers import INPUT_CLIP
from osls_dask.maths.networks import activations

# The layers are sized so that scoring a row costs about as much as estimating from it. Fewer inputs need fewer units.
SMALL_LAYERS = (48, 24)
FEW_INPUTS = 16
USUAL_LAYERS = (64, 32)
WIDE_LAYERS = (256,)  # for many classes, which the narrow layers cannot tell apart
MANY_CLASSES = 32
NEVER = -1e4  # a logit whose probability is exactly 0

LEEWAY = 0.004  # about the error of a mean over MATCHED_ROWS, so that a closer match would gain nothing
MATCHED_ROWS = 20_000  # are enough to find the offsets


def layer_shapes(n_inputs: int, n_classes: int) -> list[tuple[int, int]]:
    """Each layer's (units, inputs + 1 for the bias). The last layer has a unit per class and one for the unknown."""
    narrow = SMALL_LAYERS if n_inputs <= FEW_INPUTS else USUAL_LAYERS
    hidden = WIDE_LAYERS if n_classes >= MANY_CLASSES else narrow
    return [(units, inputs + 1) for inputs, units in pairwise([n_inputs, *hidden, n_classes + 1])]


def tamed(rows: np.ndarray) -> np.ndarray:
    """Clip standardised rows and cast them to float32, as a scorer reads them."""
    return np.clip(rows, -INPUT_CLIP, INPUT_CLIP).astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A ReLU network whose last layer gives the logits of the classes and then of the unknown."""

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
    """Find (k,) offsets to (n, k) logits that bring the mean probabilities near the (k,) shares.

    `parts` are the rows' (n,) weights, which sum to 1.
    """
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
