"""Train the gate and the margins together, for the answers that they give.

The loss is the logarithm of the interval score plus that of the shares' error, as means for each data set in each
situation. It is a sum over single shares, and each trained function gives one number for each share. So nudging
that number for all the shares at once gives the whole gradient, through the product's own code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from osls_dask.maths import gate
from osls_dask.maths.coefficients import Coefficients
from osls_dask.maths.estimate import Hypothesis
from training.episodes import Episode
from training.linear import Standardised

SCREEN = "worst_misfit known_misfit misfit_by_chance unknown quiet_share standard_error weighted_neighbours_misfit"
DRIFT = (
    "has_batches held_out_unknown is_one_class log_classes class_smallness standard_error neighbours_weight "
    "relative_misfit quiet_share surely_known unexplained_spread unexplained_entropy unknown_gap doubt "
    "total_novelty_doubt shift_gain"
)
LOCAL_DRIFT = "disputed shift_gain doubt is_one_class log_classes total_novelty_doubt blamed_misfit shifted_away"
NEW = "high_novelty counted_unknown total_novelty_doubt doubt disagreement counted_rows surely_known"
UNCHANGED_MARGIN = "share log_unknown class_misfit hidden_part small_class is_one_class neighbours_weight class_error"
DRIFTED_MARGIN = "class_doubt counted_share novelty_doubt log_classes counted_misfit doubt"

# The terms of the loss, beside the interval score.
ERROR_WEIGHT = 4.0
TRUTH_WEIGHT = 0.25  # of the cross-entropy, which keeps the probabilities true to their names
FALSE_ALERT_WEIGHT = 2.0
MISSED_ALERT_WEIGHT = 3.8
CLASSIFIER_WEIGHT = 0.38  # of the time that the classifier takes where the screen does not spare it
PENALTY = 2e-4
ALERT_LEVEL = 0.02
WORTH_AN_ALERT = 0.1
# The others have 1. A target that is nearly all new is rare, and looks like one whose classes have all drifted.
SITUATION_WEIGHTS = {
    "still": 2,
    "still+new": 2,
    "mostly-new": 0.16,
    "unnamed": 3.5,
    "unnamed+new": 1.5,
    "named+new": 1.5,
}
SIMULATED_WEIGHT = 0.35

DIFFICULTIES = (0.007, 0.015, 0.03, 0.1)
MOST_CLASSES = 12  # of a target. A random few stand for the others
STEPS = 250
RATE = 0.1
NUDGE = 1e-4


def train_neighbours(episodes: Sequence[Episode]) -> Coefficients:
    """Fit the weight of the neighbours estimator, for the least error where classes are unchanged."""
    trained = [(one, one.neighbours) for one in episodes if one.neighbours and one.has_kernel and not one.is_drifted]
    found = pd.DataFrame([gate.neighbours_statistics(one.kernel, neighbours) for one, neighbours in trained])
    table = Standardised.collect({name: found[name].to_numpy() for name in found})
    design = table.design(list(found))
    owners = np.repeat(np.arange(len(trained)), [len(one.truth) for one, _ in trained])
    errors = np.concatenate([one.kernel.estimate.shares - one.truth for one, _ in trained])
    steps = np.concatenate([neighbours.estimate.shares - one.kernel.estimate.shares for one, neighbours in trained])
    groups, group_weights = _groups([one for one, _ in trained], [one.data_set for one, _ in trained])

    def loss(weights: np.ndarray) -> float:
        blended = np.abs(errors + special.expit(design @ weights)[owners] * steps)
        means = np.bincount(groups[owners], blended) / np.bincount(groups)
        return float(group_weights @ np.log(means + 0.004) + PENALTY * weights @ weights)

    best = optimize.minimize(loss, np.zeros(design.shape[1])).x
    return Coefficients({"neighbours": table.function(list(found), best)}, table.ranges)


class Shares(NamedTuple):
    """A row for each share of each episode."""

    statistics: dict[str, np.ndarray]
    centres: np.ndarray  # (n, 3): for each hypothesis
    below: np.ndarray
    above: np.ndarray
    about: pd.DataFrame

    @classmethod
    def collect(cls, episodes: Sequence[Episode], coefficients: Coefficients, most: int = MOST_CLASSES) -> "Shares":
        """Compute what the gate is shown, given the novelty score and the neighbours' weight."""
        rng = np.random.default_rng(0)
        statistics, estimates, about = [], [], []
        for number, one in enumerate(episodes):
            unchanged, counts = one.unchanged(coefficients), one.counts(coefficients)
            size = len(one.truth)
            kept = np.append(rng.permutation(size - 1)[:most], size - 1)
            found = gate.statistics(unchanged, counts, one.batches, one.shifted)
            statistics.append([np.broadcast_to(values, size)[kept] for values in found.values()])
            each = [unchanged.estimate, *counts.estimates(closed_set=False).values()]
            estimates.append(np.array([(shares, below, above) for shares, _, below, above in each])[..., kept])
            hypothesis = one.is_drifted * (1 + (one.truth[-1] > 0.005))
            stands_for = (size - 1) / (len(kept) - 1)
            about += [(number, one.truth[k], k == size - 1, stands_for, size, hypothesis) for k in kept]
        table = pd.DataFrame(about, columns=["episode", "truth", "is_unknown", "stands_for", "size", "hypothesis"])
        table.loc[table.is_unknown, "stands_for"] = 1
        centres, below, above = np.concatenate(estimates, axis=-1).transpose(1, 2, 0)
        return cls(dict(zip(found, np.hstack(statistics), strict=True)), centres, below, above, table)

    @property
    def difficulties(self) -> np.ndarray:
        """Name each episode's level of error under its true hypothesis. Hard ones would else drown out the easy."""
        errors = np.abs(np.choose(self.about.hypothesis.to_numpy(), self.centres.T) - self.about.truth)
        totals = np.bincount(self.about.episode, errors * self.about.stands_for) / 2
        return np.digitize(totals, DIFFICULTIES).astype(str)

    def mixture(self, outputs: dict[str, np.ndarray]) -> gate.Mixture:
        """Believe what the trained functions say."""
        probabilities = gate.probabilities(outputs)
        below, above = (
            gate.add_margin(getattr(self, side), np.column_stack([outputs[f"{one}_{side}"] for one in Hypothesis]))
            for side in ("below", "above")
        )
        return gate.Mixture(probabilities, gate.share_weights(probabilities), self.centres, below, above)


class Function(NamedTuple):
    """One of the linear functions that are trained."""

    output: str
    statistics: list[str]
    start: Sequence[float]  # the intercept, and the first few slopes. The others start at 0
    rows: np.ndarray | slice  # the shares for which it gives the output


def train_gate(episodes: Sequence[Episode], shares: Shares) -> Coefficients:
    """Descend by Adam, at a falling rate."""
    table = Standardised.collect(shares.statistics)
    functions = _functions(shares.about.is_unknown.to_numpy())
    designs = {name: table.design(one.statistics)[one.rows] for name, one in functions.items()}
    weights = {
        name: np.pad(np.array(one.start, float), (0, len(one.statistics) + 1 - len(one.start)))
        for name, one in functions.items()
    }
    momenta = {name: np.zeros((2, len(one))) for name, one in weights.items()}
    levels = shares.difficulties
    groups = _groups(episodes, [levels[k] if one.is_simulated else one.data_set for k, one in enumerate(episodes)])
    for step in range(1, STEPS + 1):
        outputs = {one.output: np.zeros(len(shares.about)) for one in functions.values()}
        for name, one in functions.items():
            outputs[one.output][one.rows] = designs[name] @ weights[name]
        slopes = _slopes(shares, outputs, *groups)
        for name, one in functions.items():
            gradient = slopes[one.output][one.rows] @ designs[name] + 2 * PENALTY * np.append(0, weights[name][1:])
            momenta[name] += [[0.1], [0.01]] * ([gradient, gradient**2] - momenta[name])
            mean, square = momenta[name] / (1 - np.array([[0.9], [0.99]]) ** step)
            weights[name] -= RATE * np.cos(step / STEPS * np.pi / 2) ** 2 * mean / (np.sqrt(square) + 1e-8)
    used = {name for one in functions.values() for name in one.statistics}
    return Coefficients(
        {name: table.function(one.statistics, weights[name]) for name, one in functions.items()},
        {name: ends for name, ends in table.ranges.items() if name in used},
    )


def _functions(is_unknown: np.ndarray) -> dict[str, Function]:
    logits = (
        ("screen", SCREEN, [0, -1.5, -1.5]),
        ("drift", DRIFT, [0]),
        ("local_drift", LOCAL_DRIFT, [-2, 1, 1, -2, -2]),
        ("new", NEW, [0]),
    )
    functions = {name: Function(name, names.split(), start, slice(None)) for name, names, start in logits}
    for hypothesis in Hypothesis:
        names, start = (UNCHANGED_MARGIN, -5) if hypothesis is Hypothesis.UNCHANGED else (DRIFTED_MARGIN, -3.3)
        for of, rows in (("class", ~is_unknown), ("unknown", is_unknown)):
            for side in ("below", "above"):
                functions[f"{hypothesis}_{of}_{side}"] = Function(f"{hypothesis}_{side}", names.split(), [start], rows)
    return functions


def _groups(episodes: Sequence[Episode], kinds: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Give each episode its group, which is its kind in its situation, and each group its weight."""
    keys = pd.MultiIndex.from_arrays(
        [[one.is_simulated for one in episodes], [one.situation for one in episodes], kinds]
    )
    groups, names = keys.factorize()
    worth = pd.Series(np.bincount(groups) / (np.bincount(groups) + 8), names)  # a few episodes make a noisy mean
    weights = (worth / worth.groupby(level=[0, 1]).transform("sum")).to_numpy() * [
        SITUATION_WEIGHTS.get(situation, 1) * (SIMULATED_WEIGHT if is_simulated else 1)
        for is_simulated, situation, _ in names
    ]
    return groups, weights / weights.sum()


def _slopes(
    shares: Shares, outputs: dict[str, np.ndarray], groups: np.ndarray, group_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Differentiate the loss by each output for each share."""
    episode, truth, is_unknown, stands_for, size, hypothesis = (shares.about[name].to_numpy() for name in shares.about)
    group = groups[episode]
    part = stands_for / np.bincount(groups)[group]  # of its group's mean
    mixture = shares.mixture(outputs)
    ends = [mixture.quantile(level, steps=13) for level in (0.025, 0.975)]
    levels = [mixture.cdf(end) for end in ends]
    densities = [(mixture.cdf(end + NUDGE) - level) / NUDGE for end, level in zip(ends, levels, strict=True)]
    alert_cost = FALSE_ALERT_WEIGHT * (truth == 0) - MISSED_ALERT_WEIGHT * (truth >= WORTH_AN_ALERT)

    def losses(outputs: dict[str, np.ndarray]) -> np.ndarray:
        """The interval score, the error and the other terms. The ends move by one step of Newton's method."""
        nudged = shares.mixture(outputs)
        estimate = nudged.shares
        low, high = (
            end - ((end > 0) & (end < 1)) * (nudged.cdf(end) - level) / np.maximum(density, 0.05)
            for end, level, density in zip(ends, levels, densities, strict=True)
        )
        low, high = np.minimum(low, estimate), np.maximum(high, estimate)
        score = high - low + 40 * np.maximum(np.maximum(low - truth, truth - high), 0)
        of_unknown = gate.Mixture(*(array[is_unknown] for array in nudged))
        below_alert = of_unknown.cdf(np.full(is_unknown.sum(), ALERT_LEVEL))
        others = np.zeros(len(truth))
        others[is_unknown] = (
            alert_cost[is_unknown] / (1 + ((below_alert + 0.004) / 0.029) ** 1.5)  # a smooth step at 2.5%
            - TRUTH_WEIGHT * np.log(np.choose(hypothesis[is_unknown], of_unknown.probabilities.T) + gate.RULED_OUT)
            + CLASSIFIER_WEIGHT * special.expit((gate.PLAIN - outputs["screen"][is_unknown]) / 1.5)
        )
        return np.array([score / size, np.abs(estimate - truth) / 2, others]) * part

    now = losses(outputs)
    scores, errors = (np.bincount(group, terms)[group] for terms in now[:2])
    by_term = group_weights[group] * [1 / (scores + 0.005), ERROR_WEIGHT / (errors + 0.002), np.ones(len(group))]
    return {
        name: (by_term * (losses(outputs | {name: values + NUDGE}) - now)).sum(axis=0) / NUDGE
        for name, values in outputs.items()
    }
