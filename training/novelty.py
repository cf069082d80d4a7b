"""Train the novelty score: a logistic regression of whether a row is new, on its signals."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from osls_dask.maths.coefficients import Coefficients
from training.episodes import Episode
from training.linear import Standardised

ROWS_EACH = 100  # of a target
MOST_UNKNOWN = 0.7  # beyond it no bulk of known rows is left to judge by, and the kernel estimator must answer
PENALTY = 50.0
# The score counts only where classes have drifted and something is new. Other targets, and simulated ones, weigh less.
UNCHANGED_WEIGHT = 0.3
NOTHING_NEW_WEIGHT = 0.2
SIMULATED_WEIGHT = 0.7
LIFT = 0.35  # added to the logit. New rows that are missed are not made up for by false ones, so it pays to be generous


def train_novelty(episodes: Sequence[Episode]) -> Coefficients:
    """Fit it on all the signals."""
    trained = [one for one in episodes if one.truth[-1] < MOST_UNKNOWN and len(one.truth) > 2]
    names = list(trained[0].scored.signals)
    each = [np.broadcast_arrays(*one.scored.signals.values()) for one in trained]
    columns = np.hstack([[signal[:ROWS_EACH] for signal in signals] for signals in each])
    table = Standardised.collect(dict(zip(names, columns, strict=True)))
    is_new = np.concatenate([one.is_new[:ROWS_EACH] for one in trained])
    weights = np.concatenate([np.full(len(one.is_new[:ROWS_EACH]), _weight(one)) for one in trained])
    fit = LogisticRegression(C=1 / PENALTY, max_iter=1000).fit(table.design(names)[:, 1:], is_new, weights)
    function = table.function(names, np.append(fit.intercept_ + LIFT, fit.coef_))
    return Coefficients({"novelty": function}, table.ranges)


def _weight(episode: Episode) -> float:
    weight = 1 if episode.is_drifted else UNCHANGED_WEIGHT
    weight *= 1 if episode.truth[-1] > 0.01 else NOTHING_NEW_WEIGHT
    return weight * (SIMULATED_WEIGHT if episode.is_simulated else 1)
