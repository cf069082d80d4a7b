"""The total share of a set of classes, and each class's part of it, with intervals.

A reported margin is split into sampling error, which adds up by the covariance, and an *allowance* for bias, drift and
disputed hypotheses, whose correlations are unknown. The shares sum to 1, so a set's allowance is bounded both by that
of its members and by that of its complement. Sets are the rows of boolean (n, c + 1) masks. Results are (n, 3): a share
and the two ends of its interval.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.estimate import normal_quantile
from osls_dask.maths.solution import Solution, Status

HIDDEN_DRIFT = 0.04  # times √share: the standard deviation of what drift moves between two confusable sets
BELOW, ABOVE = 0, 1  # the rows of an array of margins


@dataclass(frozen=True, eq=False)
class Totals:
    """A solution's errors, in a form that can be added up."""

    shares: np.ndarray  # (c + 1,)
    margins: np.ndarray  # (2, c + 1): as reported
    sampling: np.ndarray  # (c + 1, c + 1): the covariance, scaled to that of margins
    allowances: np.ndarray  # (2, c + 1). A confusable set's joint allowance is stored under its first class
    mixups: np.ndarray  # (2, c + 1, c + 1): the part of each allowance due to confusion with each other class
    confusable: list[list[int]]  # classes that can hardly be told apart, or not at all

    @classmethod
    def from_solution(cls, solution: Solution, confidence: float) -> Self:
        """Split the margins of a solution whose intervals have this confidence."""
        shares = solution.shares
        low, high = solution.interval_apart
        reach = normal_quantile(confidence)
        sampling = reach**2 * solution.covariance
        margins = np.maximum([shares - low, high - shares], 0)
        no_mixups = np.broadcast_to(0.0, (2, *sampling.shape))
        mixups = no_mixups if solution.mixups is None else reach * solution.mixups
        mixed_up = mixups.sum(axis=2)
        allowances = _beyond(margins, np.diag(sampling))
        # An interval that is clipped at 0 or 1 hides its allowance on that side, so use the other side's allowance.
        mirrored = np.maximum(allowances - mixed_up, 0)[::-1] + mixed_up
        allowances = np.where([low <= 0, high >= 1], np.clip(mirrored, allowances, margins + mixed_up), allowances)
        allowances = _join_confusable(allowances, mixed_up, solution, reach)
        return cls(shares, margins, sampling, allowances, mixups, solution.evidence.confusion.similar)

    def of_sets(self, sets: np.ndarray) -> np.ndarray:
        """Give each set's total. If a set splits confusable classes, their whole share may lie on either side."""
        least = sets.copy()
        most = sets.copy()
        for members in self.confusable:
            least[:, members] = sets[:, members].all(axis=1, keepdims=True)
            most[:, members] = sets[:, members].any(axis=1, keepdims=True)
        total = sets @ self.shares
        below = (sets & ~least) @ self.shares + self._margin(least, BELOW)
        above = (most & ~sets) @ self.shares + self._margin(most, ABOVE)
        summed = self.margins @ sets.T
        margins = np.where((least != most).any(axis=1), np.minimum([below, above], summed), [below, above])
        # A set of one class has that class's interval, and a set of all has the mirror of the unknown share's.
        margins = np.where(sets.sum(axis=1) == 1, summed, margins)
        margins = np.where(sets[:, :-1].all(axis=1), self.margins[::-1, -1:], margins)
        return np.column_stack([total, total - margins[BELOW], total + margins[ABOVE]]).clip(0, 1)

    def within(self, members: np.ndarray) -> np.ndarray:
        """Give each class's part of the (c + 1,) set, by Fieller's method. It is NaN if their total is 0."""
        own = np.eye(len(members), dtype=bool)[members]
        if len(own) == 1:
            return np.ones((1, 3))
        rest = members & ~own
        ours = self.of_sets(own)
        theirs = self.of_sets(rest)
        total = ours[:, 0] + theirs[:, 0]
        if not total.all():
            return np.full((len(own), 3), np.nan)
        sampling = [np.sum((one @ self.sampling) * two, axis=1) for one, two in ((own, own), (rest, rest), (own, rest))]
        part = ours[:, 0] / total
        low = _least_part(ours, theirs, *sampling)
        high = 1 - _least_part(theirs, ours, sampling[1], sampling[0], sampling[2])
        return np.column_stack([part, np.minimum(low, part), np.maximum(high, part)])

    def _margin(self, sets: np.ndarray, side: int) -> np.ndarray:
        """The margin on one side, for sets that split no confusable classes."""
        sampling = np.sqrt(np.maximum(np.sum((sets @ self.sampling) * sets, axis=1), 0))
        inside = self._allowances_in(sets, side)
        outside = self._allowances_in(~sets, 1 - side)
        # Errors of many classes are correlated only through the unknown share or through one class outside the set.
        likely = np.sqrt(np.sum(inside**2, axis=1) + outside[:, -1] ** 2 + outside[:, :-1].max(axis=1) ** 2)
        margin = np.hypot(sampling, np.min([inside.sum(axis=1), outside.sum(axis=1), likely], axis=0))
        if side == ABOVE:
            return np.asarray(margin)
        # No share is below 0, so the errors of absent classes all add to a total, and do not cancel.
        may_be_absent = self.margins[BELOW] >= self.shares
        for members in self.confusable:
            may_be_absent[members] = False
        invented = np.minimum(sets * may_be_absent * self.shares, margin[:, None]).sum(axis=1)
        return np.asarray(np.hypot(margin, invented))

    def _allowances_in(self, sets: np.ndarray, side: int) -> np.ndarray:
        """(n, c + 1): each member's allowance, less the part due to confusion within its set."""
        return np.asarray(sets * np.maximum(self.allowances[side] - sets @ self.mixups[side], 0))


def _join_confusable(allowances: np.ndarray, mixed_up: np.ndarray, solution: Solution, reach: float) -> np.ndarray:
    """Replace the allowances of confusable classes by an allowance for their total.

    Their own margins describe how the total is divided. The total can err only by as much as another class or the
    unknown share can gain or lose.
    """
    shares = solution.shares
    confusable = solution.evidence.confusion.similar
    # The classifier estimator may give confusable classes ordinary upper ends. Its mixups then say how much of each
    # margin is due to the division.
    high = solution.interval_apart.high
    kept_apart = [each for each in confusable if solution.mixups is not None and high[each].min() <= shares[each].sum()]
    spanned = [each for each in confusable if each not in kept_apart]
    own = np.maximum(allowances - mixed_up, 0)
    for members in spanned:
        own[:, members] = 0
    for members in kept_apart:
        own[BELOW, members] = own[ABOVE, members]
    largest = own[:, :-1].max()
    to_unknown, from_unknown = own[::-1, -1]
    # No margin covers the share that drift moves between two confusable sets.
    is_hidden = len(confusable) > 1 and solution.status in (Status.MOVED, Status.CHANGED)
    for members in spanned:
        hidden = is_hidden * reach * HIDDEN_DRIFT * np.sqrt(shares[members].sum())
        own[:, members[0]] = np.hypot([to_unknown, from_unknown], np.hypot(largest, hidden))
    for members in kept_apart:  # their lower ends are 0, which hides how much their total could fall
        at_stake = np.hypot(largest, solution.evidence.drift_or_new * to_unknown)
        own[BELOW, members[0]] += max(at_stake - own[BELOW, members].sum(), 0)
    return np.asarray(own + mixed_up)


def _beyond(margins: np.ndarray, squared_sampling: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(margins**2 - squared_sampling, 0))


def _least_part(
    ours: np.ndarray, theirs: np.ndarray, our_sampling: np.ndarray, their_sampling: np.ndarray, together: np.ndarray
) -> np.ndarray:
    """The lower end of a / (a + b): the odds t at which a − t b is just within its margin of 0.

    The allowances of a and b are treated as perfectly anticorrelated: rows that one loses, the other gains.
    """
    a, a_low, _ = ours.T
    b, _, b_high = theirs.T
    fall = a - a_low
    rise = b_high - b
    opposed = np.clip(_beyond(fall, our_sampling) * _beyond(rise, their_sampling) - together, -fall * rise, fall * rise)
    clear = a**2 - fall**2
    middle = a * b + opposed
    root = np.sqrt(np.maximum(middle**2 - clear * (b**2 - rise**2), 0))
    return np.asarray(clear / np.maximum(clear + middle + root, 1e-300))
