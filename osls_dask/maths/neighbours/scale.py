"""The scale on which the known rows' distances are standard normal. Each band is a stretch of it."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

PSEUDO_ROWS = 3 / 8  # added to each band. It keeps the scale finite, and with it a count's root has a steady variance


class Bands(NamedTuple):
    """The parts of the known rows and of the target in each band, and the rows that each rests on."""

    known: np.ndarray  # (BANDS,)
    source_rows: float
    target: np.ndarray  # (BANDS,)
    target_rows: float

    @classmethod
    def of(cls, known: np.ndarray, source_rows: float, target: np.ndarray, target_rows: float) -> Self:
        """Give every band some of the known rows."""
        padded = known + PSEUDO_ROWS / source_rows
        return cls(padded / padded.sum(), source_rows, target, target_rows)

    @property
    def edges(self) -> np.ndarray:
        """The (BANDS − 1,) edges, on the scale."""
        return np.asarray(special.ndtri(np.cumsum(self.known)[:-1]))

    def of_normal(self, middle: float, deviation: float) -> np.ndarray:
        """The (BANDS,) parts of rows that are normal on the scale.

        No known row marks the last edge, so the last two bands divide their rows as the target's do.
        """
        parts = np.diff(special.ndtr((self.edges - middle) / deviation), prepend=0, append=1)
        outermost = self.target[-2:] + 1e-12
        parts[-2:] = parts[-2:].sum() * outermost / outermost.sum()
        return parts
