"""The gate: which hypothesis to believe, and how far each one's estimate may err. docs/method.md has the equations.

The gate's functions are linear in dimensionless statistics, with trained coefficients (coefficients.py).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from osls_dask.maths.classifier.estimator import Counts
from osls_dask.maths.coefficients import Coefficients, Statistics
from osls_dask.maths.estimate import Estimate, Hypothesis, Interval
from osls_dask.maths.kernel.class_misfit import ClassMisfit, Shifted
from osls_dask.maths.kernel.estimator import SPILL, KernelSigns
from osls_dask.maths.neighbours.estimator import NeighbourSigns

RULED_OUT = 0.01  # this much is taken off each probability, so that a hypothesis with less has no effect at all
SHARPNESS = 3  # the shares weigh each hypothesis by this power of its probability
LEEWAY = 2.5  # subtracted from the screen's logit for local drift, which is harder to detect
PLAIN = 7.2  # a screen's logit beyond which drift is ruled out, whatever the classifier would find
BISECTIONS = 34
LOGITS = (
    "screen",  # the classes are plainly unchanged, by the statistics that need no classifier
    "drift",  # otherwise: the whole target has drifted
    "local_drift",  # or only some classes have drifted, or all of them slightly
    "new",  # given either kind of drift: there are new rows as well
)

Probabilities = dict[Hypothesis, float]  # of the hypotheses that are not ruled out


class Batches(NamedTuple):
    """What the source's own batches show."""

    are_named: bool
    held_out_unknown: float | None  # the kernel estimator's median unknown share in held-out batches, if measured


class Unchanged(NamedTuple):
    """The fits that take the classes to be unchanged, and their joint estimate."""

    kernel: KernelSigns
    neighbours: NeighbourSigns | None
    neighbours_weight: float

    @classmethod
    def blend(cls, kernel: KernelSigns, neighbours: NeighbourSigns | None, coefficients: Coefficients) -> "Unchanged":
        """Weight the neighbours estimator against the kernel estimator, by a trained logistic function."""
        if neighbours is None:
            return cls(kernel, None, 0.0)
        logit = coefficients.apply("neighbours", neighbours_statistics(kernel, neighbours))
        return cls._adjusted(kernel, neighbours, float(special.expit(logit)), kernel.estimate.shares[-1])

    @classmethod
    def of_neighbours(cls, neighbours: NeighbourSigns, class_rows: np.ndarray) -> "Unchanged":
        """Use the neighbours estimator alone, with zeros for the kernel estimator's statistics."""
        nothing = 0 * class_rows
        blind = KernelSigns(neighbours.estimate, ClassMisfit(nothing, nothing), nothing, class_rows)
        return cls._adjusted(blind, neighbours, 1.0, 0.0)

    @classmethod
    def _adjusted(cls, kernel: KernelSigns, neighbours: NeighbourSigns, weight: float, seen: float) -> "Unchanged":
        """Adjust the kernel's class misfit and visibility for the neighbours' result.

        Unknown rows beyond the share that the kernel has `seen` may be drifted rows of any class, so the square of that
        weighted excess is added to every class's misfit.
        """
        unseen = weight * max(neighbours.estimate.shares[-1] - seen, 0)
        misfit = kernel.misfit._replace(excess=kernel.misfit.excess + unseen**2)
        visibility = kernel.visibility + weight * (neighbours.visibility - kernel.visibility)
        return cls(kernel._replace(misfit=misfit, visibility=visibility), neighbours, weight)

    @property
    def estimate(self) -> Estimate:
        """The blended open-set estimate, without the trained margins."""
        if self.neighbours is None:
            return self.kernel.estimate
        return self.kernel.estimate.blended(self.neighbours.estimate, self.neighbours_weight)

    @property
    def room_to_hide(self) -> float:
        """The weight of the trained margins, from 0 to 1.

        New rows hidden inside a class would raise its misfit, so the weight falls once the misfit is known to be small.
        """
        _, misfit, visibility, _ = self.kernel
        may_be_missed = (max(misfit.excess.max() - SPILL, 0) + misfit.chance.mean()) / SPILL
        return float(np.clip(may_be_missed, max((1 - visibility.mean()) ** 2, self.neighbours_weight), 1))


def neighbours_statistics(kernel: KernelSigns, neighbours: NeighbourSigns) -> dict[str, float]:
    """Compute the statistics that weight the neighbours estimator against the kernel estimator."""
    ratio = _own_variance(kernel.estimate, neighbours.rows) / _own_variance(neighbours.estimate, neighbours.rows)
    return {
        "neighbours_sharpness": np.log(ratio) / 2,
        "neighbours_unknown": np.arcsinh((neighbours.estimate.shares[-1] - kernel.estimate.shares[-1]) / 0.03),
        "neighbours_misfit": float(_log(neighbours.misfit, 1)),
    }


def unchanged_statistics(unchanged: Unchanged) -> dict[str, np.ndarray | float]:
    """Compute the statistics that need no classifier. Arrays have one entry per share, and feed the margins."""
    (_, misfit, visibility, class_rows), neighbours, weight = unchanged
    estimate = unchanged.estimate
    known, unknown = estimate.shares[:-1], estimate.shares[-1]
    mix = (known + 1e-6) / (known + 1e-6).sum()
    of_small_classes = (known + estimate.above[:-1]) / class_rows**2

    def of_kernel(values: np.ndarray, usual: float) -> np.ndarray:
        """Move a kernel statistic towards its `usual` value, by the neighbours' weight."""
        return values + weight * (usual - values)

    return {
        "unknown": unknown,
        "log_unknown": _log(unknown, 0.01),
        "worst_misfit": _log(misfit.excess.max(), 0.003),
        "known_misfit": _log(mix @ misfit.excess, 0.003),
        "misfit_by_chance": _log(mix @ misfit.chance, 0.001),
        "quiet_share": _log(unchanged.kernel.quiet_share, 0.01),
        "standard_error": _log(np.maximum(estimate.below, estimate.above).sum(), 0.02),
        "class_error": _log(np.quantile(estimate.above[:-1], 0.25) * np.sqrt(len(known)), 0.005),
        "hidden_part": _log(1 - visibility.mean(), 0.01) - _log(visibility.mean(), 0.03),
        "class_smallness": _log(mix @ (1 / class_rows), 0.001),
        "is_one_class": float(len(known) == 1),
        "log_classes": np.log(len(known)),
        "neighbours_weight": weight,
        "weighted_neighbours_misfit": weight * _log(neighbours.misfit, 1) if neighbours else 0.0,
        "share": _log(estimate.shares, 0.003),
        "class_misfit": of_kernel(_log(np.append(misfit.excess, mix @ misfit.excess), 0.0005), usual=-6),
        "small_class": of_kernel(_log(np.append(of_small_classes, of_small_classes.sum()), 1e-6), usual=-12),
    }


def statistics(
    unchanged: Unchanged, counts: Counts, batches: Batches, shifted: Shifted | None
) -> dict[str, np.ndarray | float]:
    """Compute all the statistics for the hypotheses' logits and margins."""
    shares = unchanged.estimate.shares
    counted = counts.without_new[:-1]
    misfit = counted @ unchanged.kernel.misfit.excess
    # Drift leaves part of every class unexplained by the kernel, whereas a new class inflates the count of just one.
    unexplained = np.maximum(counted - shares[:-1], 0) + 1e-6
    blamed = unexplained @ unchanged.kernel.misfit.excess / unexplained.sum()
    # The share that the kernel alone calls unknown, in places where the classes' own rows lie.
    disputed = max(shares[-1] - counts.with_new[-1], 0) * -np.expm1(-blamed / 0.1)
    held_out = batches.held_out_unknown
    by_chance = counted @ unchanged.kernel.misfit.chance
    moved = Shifted(misfit + by_chance, shares[-1]) if shifted is None else shifted
    return unchanged_statistics(unchanged) | {
        "shift_gain": _log(misfit, 0.003) - _log(moved.misfit - by_chance, 0.003),
        "shifted_away": _log(shares[-1], 0.03) - _log(moved.unknown, 0.03),
        "counted_misfit": _log(misfit, 0.003),
        "relative_misfit": _log(misfit / (shares[-1] + 0.02), 0.01),
        "blamed_misfit": _log(blamed, 0.003),
        "disputed": _log(disputed, 0.03),
        "counted_unknown": _log(counts.with_new[-1], 0.005),
        "unexplained_spread": _log(unexplained.sum() - unexplained.max(), 0.02),
        "unexplained_entropy": special.entr(unexplained / unexplained.sum()).sum(),
        "unknown_gap": shares[-1] - counts.with_new[-1],
        "disagreement": _log(np.abs(shares - counts.with_new).sum() / 2, 0.02),
        "high_novelty": np.arcsinh(counts.high_novelty),
        "total_novelty_doubt": _log(counts.novelty_doubts.sum(), 0.005),
        "counted_rows": np.log(counts.rows),
        "surely_known": _log(1 - shares[-1] - 2 * unchanged.estimate.above[-1], 0.02),
        "doubt": _log(counts.doubts.sum(), 0.01),
        "has_batches": float(batches.are_named),
        "held_out_unknown": 0.0 if held_out is None else _log(held_out, 0.03) + 1.5,
        "counted_share": _log(np.append(counted, counts.with_new[-1]), 0.005),
        "class_doubt": _log(np.append(counts.doubts, counts.doubts.sum()), 0.002),
        "novelty_doubt": _log(np.append(counts.novelty_doubts, counts.novelty_doubts.sum()), 0.002),
    }


def probabilities(logits: Statistics) -> np.ndarray:
    """Give the (..., 3) probabilities of the hypotheses, from the LOGITS by name."""
    whole = special.expit(-logits["screen"]) * special.expit(logits["drift"])
    local = special.expit(LEEWAY - logits["screen"]) * special.expit(logits["local_drift"])
    drifted, new = 1 - (1 - whole) * (1 - local), special.expit(logits["new"])
    return without_ruled_out(np.stack([1 - drifted, drifted * (1 - new), drifted * new], axis=-1))


def without_ruled_out(raw: np.ndarray) -> np.ndarray:
    """Take RULED_OUT off each of the (..., k) probabilities, and scale them to a sum of 1 again."""
    left = np.maximum(raw - RULED_OUT, 0)
    return np.asarray(left / left.sum(axis=-1, keepdims=True))


def by_hypothesis(probabilities: np.ndarray) -> Probabilities:
    """Key the (3,) probabilities by hypothesis, dropping zeros."""
    return {one: chance for one, chance in zip(Hypothesis, probabilities.tolist(), strict=True) if chance}


def with_margins(estimate: Estimate, hypothesis: Hypothesis, found: Statistics, coefficients: Coefficients) -> Estimate:
    """Add the errors that an estimator cannot measure by itself. Their logarithms are linear in the statistics."""
    is_unknown = np.arange(len(estimate.shares)) == len(estimate.shares) - 1

    def log_margins(side: str) -> np.ndarray:
        of_class, of_unknown = (coefficients.apply(f"{hypothesis}_{of}_{side}", found) for of in ("class", "unknown"))
        return np.where(is_unknown, of_unknown, of_class)

    below, above = add_margin(estimate.below, log_margins("below")), add_margin(estimate.above, log_margins("above"))
    return estimate._replace(below=below, above=above)


def add_margin(deviations: np.ndarray, log_margins: np.ndarray) -> np.ndarray:
    """Add an independent error, whose standard deviation is at most 1."""
    return np.asarray(np.hypot(deviations, np.exp(np.minimum(log_margins, 0))))


class Mixture(NamedTuple):
    """The distribution of each of n shares: a mixture of k split normals, one for each hypothesis."""

    # Each is (n, k).
    probabilities: np.ndarray
    weights: np.ndarray  # of each hypothesis in the point estimate
    centres: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def weigh(cls, estimates: Mapping[Hypothesis, Estimate], probabilities: Mapping[Hypothesis, float]) -> "Mixture":
        """Put the estimates of some hypotheses side by side."""
        shares, _, below, above = zip(*(estimates[hypothesis] for hypothesis in probabilities), strict=True)
        tiled = np.tile(list(probabilities.values()), (len(shares[0]), 1))
        return cls(tiled, share_weights(tiled), *map(np.column_stack, (shares, below, above)))

    @property
    def shares(self) -> np.ndarray:
        """The point estimates: a weighted mean that favours the likeliest hypothesis."""
        return np.asarray((self.weights * self.centres).sum(axis=1))

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """P(share_i ≤ values_i) for each of the n shares."""
        gaps = values[..., None] - self.centres
        deviations = np.where(gaps < 0, self.below, self.above) + 1e-12
        return np.asarray((self.probabilities * special.ndtr(gaps / deviations)).sum(axis=-1))

    def quantile(self, level: float | np.ndarray, steps: int = BISECTIONS) -> np.ndarray:
        """Invert `cdf` within the range from 0 to 1, at one level or at a column of them."""
        low = np.zeros(len(self.centres)) * level
        for step in range(1, steps + 1):
            low += 0.5**step * (self.cdf(low + 0.5**step) < level)
        return np.where(low + 0.5**steps < 1, low, 1)

    def interval(self, confidence: float) -> Interval:
        """The central interval, widened if needed to contain the point estimates."""
        low, high = self.quantile(np.array([[1 - confidence], [1 + confidence]]) / 2)
        return Interval(np.minimum(low, self.shares), np.maximum(high, self.shares))


def share_weights(probabilities: np.ndarray) -> np.ndarray:
    """Give the weight of each hypothesis in the shares, from their (..., k) probabilities."""
    weights = probabilities**SHARPNESS
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _log(value: np.ndarray | float, floor: float) -> np.ndarray:
    """log(max(value, 0) + floor)."""
    return np.asarray(np.log(np.maximum(value, 0) + floor))


def _own_variance(estimate: Estimate, rows: float) -> float:
    """The total variance of the class shares, less the target's multinomial variance, which all estimators share."""
    of_draw = (estimate.shares * (1 - estimate.shares) / rows)[:-1]
    variances = np.minimum(np.maximum(estimate.below, estimate.above) ** 2, 1 / 12)[:-1]
    return float(np.maximum(variances - of_draw, 0.05 * of_draw + 1e-18).sum())
