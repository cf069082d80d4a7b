"""Which target rows to label, and the shares that their labels give. docs/audit.md has the method in words.

For a row, f is its predicted probabilities, y its one-hot label and π its probability of being sampled. Over N rows,

    α̂ = mean of f over all rows + (1/N) Σ over the sample (y − f) / π

is unbiased however wrong f is. This is the difference estimator of survey sampling. Here the weights 1 / (N π) are
also calibrated, so that they reproduce the mean of f. That takes out the errors that the model makes systematically.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.estimate import normal_quantile

# The fraction of the labels that is spread evenly; the rest go to uncertain rows. A smaller fraction gives slightly
# more accurate shares but wider intervals, since more errors could hide among confident predictions.
EVEN_PART = 0.5
BISECTIONS = 24
GROWTHS = np.geomspace(1, 32, 101)  # the multiples of a sample's size among which `rows_to_halve` looks
RISK = 1e-6  # the probability of wrongly rejecting a simple random sample


class Predictions(NamedTuple):
    """What the sampling design needs of n rows' predicted probabilities. Each array is (n,)."""

    likeliest: np.ndarray
    runner_up: np.ndarray
    doubt: np.ndarray  # √(1 − Σ f²), the expected length of y − f

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray) -> Self:
        """Reduce (n, c + 1) probabilities. Even a sure prediction is left a little doubt."""
        runner_up, likeliest = np.argpartition(probabilities, -2, axis=1)[:, -2:].T
        return cls(likeliest, runner_up, np.sqrt(1.01 - (probabilities**2).sum(axis=1)))


def draw_systematic(
    predictions: Predictions, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `count` of n weighted rows, or all if there are no more. Returns their indices and their probabilities.

    The rows are laid along a line in the order of their predictions, each as long as its probability, and one is taken
    from every unit of its length. So each predicted class gets its due number of labels.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), np.ones(len(weights))
    doubt = predictions.doubt / np.average(predictions.doubt, weights=weights)
    probabilities = _scaled_to_sum(weights * (EVEN_PART + (1 - EVEN_PART) * doubt), count)
    order = np.lexsort((rng.random(len(weights)), predictions.doubt, predictions.runner_up, predictions.likeliest))
    drawn = np.unique(order[_one_from_each_unit(np.cumsum(probabilities[order]), count, rng)])
    return drawn, probabilities[drawn]


def _one_from_each_unit(ends: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """Deville's systematic sampling, from the cumulative probabilities `ends`. It is safe from periodic orders.

    A row that straddles two units is never drawn twice. If the first unit skips the row, the second unit draws it with
    a higher probability to compensate.
    """
    starts = np.append(0, ends[:-1])
    drawn = [-1]
    for unit, (luck, place) in enumerate(rng.random((count, 2)).tolist()):
        first = int(np.searchsorted(starts, unit, side="right")) - 1
        before, inside = unit - starts[first], ends[first] - unit
        if drawn[-1] != first and luck * (1 - before) < inside:
            drawn.append(first)
        else:
            drawn.append(int(np.searchsorted(starts, unit + inside + place * (1 - inside), side="right")) - 1)
    return drawn[1:]


def _scaled_to_sum(sizes: np.ndarray, count: int) -> np.ndarray:
    """min(1, t × sizes), with the t for which these sum to `count`."""
    rest = np.cumsum(np.sort(sizes))[::-1][:count]  # without the 0, 1, 2, ... largest, which are then certain
    return np.minimum(sizes * ((count - np.arange(count)) / rest).max(), 1)


@dataclass(frozen=True, eq=False)
class LabelledSample:
    """n labelled rows of a target, which estimate the target's means of m indicators such as "is of class k"."""

    parts: np.ndarray  # (n,): the fraction of the target that each row represents; they sum to 1
    sampling_probabilities: np.ndarray  # (n,)
    is_blank: np.ndarray  # (n,): whether the row's label is missing
    probabilities: np.ndarray  # (n, c + 1): f
    mean_probabilities: np.ndarray  # (c + 1,): of f over the whole target
    confidence: float

    def estimate(self, truths: np.ndarray, predicted: np.ndarray, predicted_means: np.ndarray) -> np.ndarray:
        """Give (m, 3) means with their intervals, from the (n, m) indicators and predictions of them.

        A blank row counts as predicted in the mean, as 0 in the lower end and as 1 in the upper end.
        """
        if not len(truths):
            return np.column_stack([predicted_means, np.zeros_like(predicted_means), np.ones_like(predicted_means)])
        is_blank = self.is_blank[:, None]
        means, _ = self._fit(np.where(is_blank, predicted, truths), predicted, predicted_means)
        low = self._lower_ends(np.where(is_blank, 0, truths), predicted, predicted_means)
        high = 1 - self._lower_ends(np.where(is_blank, 0, 1 - truths), 1 - predicted, 1 - predicted_means)
        return np.column_stack([means, np.minimum(low, means), np.maximum(high, means)])

    def rows_to_halve(self, truths: np.ndarray) -> int:
        """Count the further labels that would halve the total width of the (n, c + 1) shares' intervals."""
        filled = np.where(self.is_blank[:, None], self.probabilities, truths)
        means, errors = self._fit(filled, self.probabilities, self.mean_probabilities)
        room = np.append(means, 1 - means)
        seen = self._score_margins(np.hstack([errors, -errors])) / np.sqrt(GROWTHS[:, None])
        unseen = self._unseen_margins(room, GROWTHS[:, None])
        widths = np.minimum(np.maximum(seen, unseen), room).sum(axis=1)
        return round(len(truths) * (GROWTHS[np.argmax(widths <= max(widths[0] / 2, widths[-1]))] - 1))

    @cached_property
    def _regression(self) -> np.ndarray:
        """(c + 1, n): maps the rows' values to the coefficients of their regression on f, with a ridge of one row."""
        weighted = self.probabilities.T * self.parts
        ridge = np.eye(len(weighted)) / len(self.parts)
        return np.linalg.solve(weighted @ self.probabilities + ridge, weighted)

    def _fit(
        self, truths: np.ndarray, predicted: np.ndarray, predicted_means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (m,) means, and each row's (n, m) contribution to their errors, by leave-one-out residuals."""
        weights = self.parts + (self.mean_probabilities - self.parts @ self.probabilities) @ self._regression
        differences = truths - predicted
        leverages = (self.probabilities * self._regression.T).sum(axis=1)
        residuals = differences - self.probabilities @ (self._regression @ differences)
        errors = residuals * (weights * np.sqrt(1 - self.sampling_probabilities) / (1 - leverages))[:, None]
        return np.clip(predicted_means + weights @ differences, 0, 1), errors

    def _lower_ends(self, truths: np.ndarray, predicted: np.ndarray, predicted_means: np.ndarray) -> np.ndarray:
        means, errors = self._fit(truths, predicted, predicted_means)
        margins = np.maximum(self._score_margins(errors), self._unseen_margins(means))
        return np.maximum(means - margins, 0) * truths.any(axis=0)

    def _score_margins(self, errors: np.ndarray) -> np.ndarray:
        """How far each mean may be too high, given its (n, m) errors x. Unlike z σ, this margin allows for skew.

        If rows like the i-th were 1 / (1 + t x_i) times as common as in the sample, the mean would be lower by t V,
        with the variance V = Σ x² / (1 + t x). The margin is t V = z² / t, at the t where that is z deviations.
        Half of a typical x is added, as the correction for continuity.
        """
        squared_z = normal_quantile(self.confidence) ** 2
        # 1 / t lies between the largest −x and a value at which the left side is surely below z².
        low = np.maximum(-errors.min(axis=0), 0)
        high = low + np.sqrt((errors**2).sum(axis=0) / squared_z) + 1e-12
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_short = (errors**2 / (middle * (middle + errors))).sum(axis=0) > squared_z
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        typical = (np.abs(errors) ** 3).sum(axis=0) / ((errors**2).sum(axis=0) + 1e-24)
        return np.asarray(squared_z * high + typical / 2)

    def _unseen_margins(self, means: np.ndarray, growth: np.ndarray | float = 1) -> np.ndarray:
        """How much of each mean may be mispredicted, though no sampled row was: Clopper and Pearson's bound for 0.

        The worst case is that the mispredicted rows lie where the sampling rate is lowest.
        """
        thinnest = (self.parts * (1 - self.sampling_probabilities)).max() / growth
        return np.asarray(means * (1 - ((1 - self.confidence) / 2) ** (thinnest / np.maximum(means, 1e-12))))


def may_be_random(parts: np.ndarray, values: np.ndarray, means: np.ndarray) -> bool:
    """Test whether n weighted rows may be a simple random sample, from (n, m) values in [0, 1] with known means.

    By Hoeffding's inequality, a sample's mean lies at the divergence D from the truth with a chance below exp(−n D).
    """
    found, means = (np.clip(each, 1e-12, 1 - 1e-12) for each in (parts @ values, means))
    divergences = special.rel_entr(found, means) + special.rel_entr(1 - found, 1 - means)
    return bool(divergences.max() / (parts @ parts) < np.log(2 * len(means) / RISK))
