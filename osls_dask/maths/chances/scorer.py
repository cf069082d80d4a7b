"""The network that gives a row its chances, as plain arrays."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from osls_dask.maths.features.classifiers import INPUT_CLIP
from osls_dask.maths.networks import activations

# Two layers cost a row about as much as estimating it. That is less for a row of few inputs, which needs less too.
SMALL_LAYERS = (48, 24)
FEW_INPUTS = 16
USUAL_LAYERS = (64, 32)
WIDE_LAYERS = (256,)  # for many classes, which do not fit through those
MANY_CLASSES = 32
NEVER = -1e4  # a logit whose chance is exactly 0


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
