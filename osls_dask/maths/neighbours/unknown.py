"""The unknown share, from how much further from the prototypes the target lies than the known classes do.

The known rows are standard normal on the scale of scale.py, and new rows are a second heap further out. A grid of such
heaps and shares is weighed by Bayes' rule.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import special

PSEUDO_ROWS = 3 / 8  # added to each band. It keeps the scale finite, and with it a count's root has a steady variance

SHARES = np.linspace(0, 1, 401) ** 2  # finer near 0, where the bands pin the share more closely
NOTHING_NEW = 0.5  # the prior chance of a share of exactly 0
# New rows: their deviations, and how many of those their middle lies out. At the least, a tenth of them is as near
# as the known rows' median. Nearer ones could not be told from more known rows.
NEW_DEVIATIONS = (0.65, 0.8, 1.0, 1.25, 1.6)
NEW_DISTANCES = (1.3, 1.6, 2.0, 2.4, 3.0, 4.0, 8.0)
NARROW_DEVIATION = 0.3  # strays in wide rows are all about equally far,
NARROW_MIDDLES = (1.3, 1.7, 2.1, 2.5, 2.9)  # at any of these places
TIGHT_BANDS = 5  # a tight new cluster may also lie wholly in one of so many outermost bands
NEW_ROUGHNESS = 0.2  # by what part of itself a band of new rows may differ from those shapes


class Bands(NamedTuple):
    """The parts of the known rows and of the target in each band, and the rows that each rests on."""

    known: np.ndarray  # (BANDS,)
    source_rows: float
    target: np.ndarray  # (BANDS,)
    target_rows: float

    @classmethod
    def measure(cls, known: np.ndarray, source_rows: float, target: np.ndarray, target_rows: float) -> Self:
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


class Posterior(NamedTuple):
    """What the bands say of the unknown share."""

    probabilities: np.ndarray  # of each of SHARES, if something is new; they sum to 1
    nothing_new: float  # the probability of a share of exactly 0
    new_bands: np.ndarray  # (BANDS,): where the unknown rows lie
    known_bands: np.ndarray  # (BANDS,)
    misfit: float  # the χ² of the best heap and share, for each band

    @property
    def share(self) -> float:
        return self._quantile(0.5, self.nothing_new)

    def ends(self, confidence: float) -> tuple[float, float]:
        """Bound it. That nothing may be new lowers only the lower end, so that a small share is never ruled out."""
        return self._quantile((1 - confidence) / 2, self.nothing_new), self._quantile((1 + confidence) / 2, 0)

    def _quantile(self, level: float, at_0: float) -> float:
        return float(np.interp(level, at_0 + (1 - at_0) * np.cumsum(self.probabilities), SHARES))


def weigh_unknown_shares(bands: Bands) -> Posterior:
    """Weigh each kind of heap at each share. The square root of a count is nearly normal, with a steady variance."""
    heaps = [bands.of_normal(far * wide, wide) for far, wide in product(NEW_DISTANCES, NEW_DEVIATIONS)]
    heaps += [bands.of_normal(middle, NARROW_DEVIATION) for middle in NARROW_MIDDLES]
    kinds = np.vstack([*heaps, np.eye(len(bands.known))[-TIGHT_BANDS:]])
    prior = (1 - NOTHING_NEW) * np.gradient(SHARES)
    prior[0] = NOTHING_NEW
    # Arrays are (kinds, shares, bands).
    shares = SHARES[:, None]
    new = kinds[:, None]
    padding = PSEUDO_ROWS / bands.target_rows
    of_known = (1 - shares) * bands.known
    expected = of_known + shares * new + padding
    from_source = (1 - shares) * of_known * (1 - bands.known) / bands.source_rows
    from_shapes = (NEW_ROUGHNESS * shares * new * (1 - new)) ** 2
    variances = (1 / bands.target_rows + (from_source + from_shapes) / expected) / 4
    squares = (np.sqrt(bands.target + padding) - np.sqrt(expected)) ** 2 / variances
    logs = np.log(prior) - (squares + np.log(variances)).sum(axis=2) / 2
    if_some_new = special.softmax(logs[:, 1:])
    return Posterior(
        probabilities=np.append(0, if_some_new.sum(axis=0)),
        nothing_new=float(special.softmax(logs)[:, 0].sum()),
        new_bands=if_some_new.sum(axis=1) @ kinds,
        known_bands=bands.known,
        misfit=float(squares.mean(axis=2).min()),
    )
