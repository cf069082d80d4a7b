"""The unknown share, from how much further from the prototypes the target lies than the known classes do.

Distances are binned into bands, whose edges are put on a probit scale so that the known rows are standard normal. New
rows are a second component further out. Bayes' rule weighs a grid of that component's shapes and shares.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import special

PSEUDO_ROWS = 3 / 8  # added to each band, to keep the probit scale finite and stabilise the variance of √count

SHARES = np.linspace(0, 1, 401) ** 2  # finer near 0, where the bands pin the share more closely
NOTHING_NEW = 0.5  # the prior probability of a share of exactly 0
# Normal components for new rows: their standard deviations, and their means in units of those deviations. At most a
# tenth of a component lies below the known rows' median; nearer ones could not be told from known rows.
NEW_DEVIATIONS = (0.65, 0.8, 1.0, 1.25, 1.6)
NEW_DISTANCES = (1.3, 1.6, 2.0, 2.4, 3.0, 4.0, 8.0)
NARROW_DEVIATION = 0.3  # outliers in many dimensions are all about equally far, so narrow components are tried too
NARROW_MIDDLES = (1.3, 1.7, 2.1, 2.5, 2.9)  # the means of the narrow components
TIGHT_BANDS = 5  # a tight new cluster may also lie wholly in one of so many outermost bands
NEW_ROUGHNESS = 0.2  # the relative error allowed between a band's new rows and these shapes


class Bands(NamedTuple):
    """The fractions of the known rows and of the target in each distance band, with their sample sizes."""

    known: np.ndarray  # (BANDS,)
    source_rows: float
    target: np.ndarray  # (BANDS,)
    target_rows: float

    @classmethod
    def measure(cls, known: np.ndarray, source_rows: float, target: np.ndarray, target_rows: float) -> Self:
        """Add pseudo-rows to the known rows, so that no band is empty."""
        padded = known + PSEUDO_ROWS / source_rows
        return cls(padded / padded.sum(), source_rows, target, target_rows)

    @property
    def edges(self) -> np.ndarray:
        """The (BANDS − 1,) edges between the bands, on the probit scale."""
        return np.asarray(special.ndtri(np.cumsum(self.known)[:-1]))

    def of_normal(self, middle: float, deviation: float) -> np.ndarray:
        """The (BANDS,) fractions of a normal distribution on the probit scale.

        No known row marks the last edge, so the last two bands divide their rows as the target's do.
        """
        parts = np.diff(special.ndtr((self.edges - middle) / deviation), prepend=0, append=1)
        outermost = self.target[-2:] + 1e-12
        parts[-2:] = parts[-2:].sum() * outermost / outermost.sum()
        return parts


class Posterior(NamedTuple):
    """The posterior distribution of the unknown share, given the bands."""

    probabilities: np.ndarray  # of each of SHARES, if something is new; they sum to 1
    nothing_new: float  # the probability of a share of exactly 0
    new_bands: np.ndarray  # (BANDS,): where the unknown rows lie
    known_bands: np.ndarray  # (BANDS,)
    misfit: float  # χ² per band of the best component and share

    @property
    def share(self) -> float:
        return self._quantile(0.5, self.nothing_new)

    def ends(self, confidence: float) -> tuple[float, float]:
        """Give the credible interval. The upper end ignores the point mass at 0, so a small share stays possible."""
        return self._quantile((1 - confidence) / 2, self.nothing_new), self._quantile((1 + confidence) / 2, 0)

    def _quantile(self, level: float, at_0: float) -> float:
        return float(np.interp(level, at_0 + (1 - at_0) * np.cumsum(self.probabilities), SHARES))


def weigh_unknown_shares(bands: Bands) -> Posterior:
    """Compute the posterior over components and shares. The likelihood takes the roots of the counts as normal."""
    components = [bands.of_normal(far * wide, wide) for far, wide in product(NEW_DISTANCES, NEW_DEVIATIONS)]
    components += [bands.of_normal(middle, NARROW_DEVIATION) for middle in NARROW_MIDDLES]
    kinds = np.vstack([*components, np.eye(len(bands.known))[-TIGHT_BANDS:]])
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
