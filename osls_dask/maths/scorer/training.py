"""Train a scorer to tell labelled synthetic rows from the target's rows, and to follow any hints.

In the target, class k has the probability p_k(x) = α_k P_k(x) / Q(x), and the unknown has the rest. Take as many
synthetic rows as target rows, with the class proportions κ, and let r = κ / α. A row at x is then a synthetic row of
class k with the probability r_k p_k / (1 + r·p), and a target row with 1 / (1 + r·p). This likelihood needs no target
labels and no examples of the unknown. It is maximised with the mean probability of being unknown capped at about the
estimated unknown share.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from osls_dask.maths.networks import Minibatch, train
from osls_dask.maths.scorer.hints import Hints
from osls_dask.maths.scorer.network import MATCHED_ROWS, NEVER, Scorer, layer_shapes, matching_offsets, tamed
from osls_dask.maths.scorer.synthetic import SyntheticRows
from osls_dask.maths.summaries.sample import Sample

EVEN_PART = 0.2  # of even shares is added to the synthetic rows' proportions, so that a rare class is still learnt
LEAST_SHARE = 1e-4  # replaces a share of 0
# This fraction of each step's target rows is moved far away (*wild* rows), so that a row unlike any sampled one is
# unknown.
WILD_PART = 0.03
WILD_REACH = 30.0  # the scale of those moves is from 1 to this many standard deviations
BLUR = 0.15  # of a cluster's radius: noise added to all rows, since synthetic rows lack the fine grain of real ones
# The likelihood is flat where a class has wrongly taken all of some new rows, so training might not correct that. In
# the first steps every target row is therefore also pulled towards the unknown, and a class must win its rows back.
FIRST_PULL = 0.1
PULLED_STEPS = 0.3  # the fraction of the steps over which the pull fades
SURELY_FAR = 5.0  # standard deviations. The pull does not fade for a wild row that was moved so far in some input
# With many columns a scorer can tell many known rows from the synthetic ones, and would call them unknown. So the mean
# probability of being unknown is penalised. The *price*, a Lagrange multiplier, rises while that mean exceeds the
# estimate by more than ROOM.
ROOM = 0.01  # so that the oddest rows stand out even where the estimate is 0
PRICE_RATE = 0.2  # for each step and unit of the excess, so that a price settles in some dozens of steps
# Half of r / (1 + r), which a row with no synthetic row near it gains by being unknown, so such rows stay unknown.
MOST_PRICE = 0.25
NOISE_ROWS = 4096  # noise vectors are drawn once, and then reused

# A small target is soon learnt by heart, so the steps grow with its rows: each row is seen about this often.
SIGHTINGS = 20
CLASS_ROWS = 150  # each class takes as long to learn as this many rows, however few of them the target has
STEPS = (200, 600)  # the least and the most
MATCHED_VALUES = 1_000_000  # rows × classes. With few classes, more than MATCHED_ROWS cost next to nothing
STEP_ROWS = 256  # target rows per step, and as many synthetic rows; or one per class, if that is more


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a scorer is trained on for one target."""

    sample: Sample
    shares: np.ndarray  # (c,)
    synthetic: SyntheticRows | None  # None if the model has no sketches. Then there are hints
    hints: Hints | None

    @cached_property
    def centre(self) -> np.ndarray:
        """The (d,) mean of the target's rows, which is subtracted from every training row."""
        return (self.sample.parts @ tamed(self.sample.rows)).astype(np.float32)

    def minibatches(self, steps: int, size: int, rng: np.random.Generator) -> Iterator[Minibatch]:
        """Yield minibatches: `size` target rows, the wild ones last, then as many synthetic rows if there are any."""
        rows = tamed(self.sample.rows)
        n_inputs = rows.shape[1]
        n_wild = round(WILD_PART * size)
        centre = self.centre
        noise = rng.standard_normal((NOISE_ROWS, n_inputs), np.float32) / np.float32(np.sqrt(n_inputs))
        blur = np.float32(BLUR * self.synthetic.usual_radius if self.synthetic else 0)
        mix = self.shares + EVEN_PART / len(self.shares)
        mix /= mix.sum()
        ratios = np.append(mix / ((1 - WILD_PART) * np.maximum(self.shares, LEAST_SHARE)), 0).astype(np.float32)
        drawn = rng.choice(len(rows), (steps, size), p=self.sample.parts)
        chosen = self.synthetic.choose(mix, (steps, size), rng) if self.synthetic else None
        wild = _wild_offsets(steps * n_wild, n_inputs, rng).reshape(steps, n_wild, n_inputs)
        is_surely_far = np.abs(wild).max(axis=2) > SURELY_FAR
        ceiling = Ceiling(size - n_wild, 1 - self.shares.sum() + ROOM)
        for step in range(steps):
            batch = rows[drawn[step]]
            batch[size - n_wild :] += wild[step]
            classes = None
            if self.synthetic and chosen is not None:
                made_up = self.synthetic.around(chosen[step], noise[rng.integers(NOISE_ROWS, size=size)], rng)
                batch = np.vstack([batch, made_up])
                batch += blur * noise[rng.integers(NOISE_ROWS, size=len(batch))]
                classes = self.synthetic.classes[chosen[step]]
            hinted = self.hints.take(drawn[step], n_wild) if self.hints else None
            pulls = np.full(size, FIRST_PULL * max(1 - step / (PULLED_STEPS * steps), 0), np.float32)
            pulls[size - n_wild :][is_surely_far[step]] = FIRST_PULL
            errors = partial(logit_gradients, ratios, classes, hinted, pulls)
            yield Minibatch(tamed(batch) - centre, partial(ceiling.charged, errors) if self.synthetic else errors)


@dataclass
class Ceiling:
    """Keeps the mean probability of being unknown under `most`, among the first `n_rows` rows of each minibatch."""

    n_rows: int
    most: float
    price: float = 0.0

    def charged(self, logit_gradients: Callable[[np.ndarray], np.ndarray], probabilities: np.ndarray) -> np.ndarray:
        """Update the price from (n, c + 1) probabilities. Return the loss's gradient plus that of price × mean."""
        unknown = probabilities[: self.n_rows, -1]
        self.price = float(np.clip(self.price + PRICE_RATE * (unknown.mean() - self.most), 0, MOST_PRICE))
        charges = np.float32(self.price / self.n_rows) * unknown
        errors = logit_gradients(probabilities)
        errors[: self.n_rows] -= charges[:, None] * probabilities[: self.n_rows]
        errors[: self.n_rows, -1] += charges
        return errors


def logit_gradients(
    ratios: np.ndarray, classes: np.ndarray | None, hints: Hints | None, pulls: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The gradient of a minibatch's mean loss in its logits. `classes` labels the synthetic rows, which come last."""
    size = len(probabilities) - (0 if classes is None else len(classes))
    errors = np.zeros_like(probabilities)
    if classes is not None:
        errors = probabilities * (1 + ratios)
        errors /= errors.sum(axis=1, keepdims=True)
        errors[:size] -= (1 - pulls[:, None]) * probabilities[:size]
        errors[:size, -1] -= pulls
        errors[np.arange(size, len(probabilities)), classes] -= 1
    if hints:
        errors[:size] += hints.weight * (probabilities[:size] - hints.beside(probabilities[:size]))
    return errors / np.float32(size)


def _wild_offsets(count: int, n_inputs: int, rng: np.random.Generator) -> np.ndarray:
    """(count, d) random moves. Each changes a random subset of the inputs, from one to all, at a random scale."""
    is_moved = rng.random((count, n_inputs), np.float32) < float(n_inputs) ** -rng.random((count, 1))
    is_moved[np.arange(count), rng.integers(n_inputs, size=count)] = True
    scales = WILD_REACH ** rng.random((count, 1), np.float32)
    return np.asarray(scales * is_moved * rng.standard_normal((count, n_inputs), np.float32))


def train_scorer(training_data: TrainingData, unknown: float | None, rng: np.random.Generator) -> Scorer:
    """Train a scorer, and match its means to the class shares and the `unknown` share (None in a closed set)."""
    n_rows, n_inputs = training_data.sample.rows.shape
    n_classes = len(training_data.shares)
    size = max(STEP_ROWS, n_classes)
    steps = int(np.clip(SIGHTINGS * max(n_rows, CLASS_ROWS * n_classes) / size, *STEPS))
    layers = train(layer_shapes(n_inputs, n_classes), training_data.minibatches(steps, size, rng), steps, rng)
    layers[0][:, -1] -= layers[0][:, :-1] @ training_data.centre
    if unknown is None:
        layers[-1][-1] = np.append(np.zeros(layers[-1].shape[1] - 1), NEVER)
    shares = np.append(training_data.shares, unknown or 0)
    return _matched(
        Scorer(tuple(layers)), training_data.sample.first(max(MATCHED_ROWS, MATCHED_VALUES // n_classes)), shares
    )


def _matched(scorer: Scorer, sample: Sample, shares: np.ndarray) -> Scorer:
    return scorer.with_offsets(matching_offsets(scorer.logits(sample.rows), sample.parts, shares))
