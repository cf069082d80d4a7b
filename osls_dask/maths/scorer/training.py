"""Train a scorer to tell labelled synthetic rows from the target's rows, and to follow any hints.

In the target, class k has the chance p_k(x) = α_k P_k(x) / Q(x), and the unknown has the rest. Take as many stand-ins,
in the mix κ, as target rows. With r = κ / α, a row at x is then a stand-in of class k with the chance
r_k p_k / (1 + r·p), and the target's with 1 / (1 + r·p). That likelihood needs no label of any target row, and no
example of the unknown. It is maximised under a ceiling on the unknown's mean, which is about the estimate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from osls_dask.maths.networks import Exercise, train
from osls_dask.maths.scorer.hints import Hints
from osls_dask.maths.scorer.network import MATCHED_ROWS, NEVER, Scorer, layer_shapes, matching_offsets, tamed
from osls_dask.maths.scorer.synthetic import SyntheticRows
from osls_dask.maths.summaries.sample import Sample

EVEN_PART = 0.2  # of even shares, in the stand-ins' mix, so that a rare class is still learnt
LEAST_SHARE = 1e-4  # stands for a share of 0
# This part of the target is made up of rows far from the rest, so that a row unlike any that was sampled is unknown.
WILD_PART = 0.03
WILD_REACH = 30.0  # their offsets are from 1 to this many deviations
BLUR = 0.15  # of a cluster's radius. It is added to both sides, since made-up rows lack the fine grain of real ones
# The likelihood is flat where a class has wrongly taken all of some new rows, so that it might keep them. In the first
# steps, every target row is therefore also drawn to the unknown, and a class must win its rows back.
FIRST_PULL = 0.1
PULLED_STEPS = 0.3  # the part of the steps over which that fades
SURELY_FAR = 5.0  # deviations. It does not fade for a wild row that was moved so far in some input
# In wide rows a scorer can tell many known rows from their stand-ins, and would call them unknown. So unknown rows are
# charged for, at a price that rises while their mean is over the estimate by more than ROOM: a Lagrange multiplier.
ROOM = 0.01  # so that the oddest rows stand out even where the estimate is 0
PRICE_RATE = 0.2  # for each step and unit of the excess, so that a price settles in some dozens of steps
# Half of what a row with no stand-in near it gains, r / (1 + r), so that such rows are never given up.
MOST_PRICE = 0.25
NOISE_ROWS = 4096  # are drawn once, and then picked from

# A small target is soon learnt by heart, so the steps grow with its rows: each row is seen about this often.
SIGHTINGS = 20
CLASS_ROWS = 150  # each class takes as long to learn as this many rows, however few of them the target has
STEPS = (200, 600)  # the least and the most
MATCHED_VALUES = 1_000_000  # rows × classes. With few classes, more than MATCHED_ROWS cost next to nothing
STEP_ROWS = 256  # of each side; or one for each class, if that is more


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that is known of one target."""

    sample: Sample
    shares: np.ndarray  # (c,)
    synthetic: SyntheticRows | None  # None if the model has no sketches. Then there are hints
    hints: Hints | None

    @cached_property
    def centre(self) -> np.ndarray:
        """(d,): the exercises' rows are measured from it."""
        return (self.sample.parts @ tamed(self.sample.rows)).astype(np.float32)

    def exercises(self, steps: int, size: int, rng: np.random.Generator) -> Iterator[Exercise]:
        """Each has `size` rows of the target, the wild ones last, and then as many stand-ins if there are any."""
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
            errors = partial(errors_of, ratios, classes, hinted, pulls)
            yield Exercise(tamed(batch) - centre, partial(ceiling.charged, errors) if self.synthetic else errors)


@dataclass
class Ceiling:
    """Holds down the mean chance of being unknown, among the first rows of each exercise."""

    n_rows: int
    most: float
    price: float = 0.0

    def charged(self, errors_of: Callable[[np.ndarray], np.ndarray], probabilities: np.ndarray) -> np.ndarray:
        """Set the price by these (n, c + 1) chances, and add to their errors the gradient of price × mean."""
        unknown = probabilities[: self.n_rows, -1]
        self.price = float(np.clip(self.price + PRICE_RATE * (unknown.mean() - self.most), 0, MOST_PRICE))
        charges = np.float32(self.price / self.n_rows) * unknown
        errors = errors_of(probabilities)
        errors[: self.n_rows] -= charges[:, None] * probabilities[: self.n_rows]
        errors[: self.n_rows, -1] += charges
        return errors


def errors_of(
    ratios: np.ndarray, classes: np.ndarray | None, hints: Hints | None, pulls: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The gradient of an exercise's mean negative log-likelihood in its logits. Its stand-ins have `classes`."""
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
    """(count, d). Each is in a random part of the inputs, from one of them to all, and at a random scale."""
    is_moved = rng.random((count, n_inputs), np.float32) < float(n_inputs) ** -rng.random((count, 1))
    is_moved[np.arange(count), rng.integers(n_inputs, size=count)] = True
    scales = WILD_REACH ** rng.random((count, 1), np.float32)
    return np.asarray(scales * is_moved * rng.standard_normal((count, n_inputs), np.float32))


def train_scorer(training_data: TrainingData, unknown: float | None, rng: np.random.Generator) -> Scorer:
    """Train a scorer, and match it to the lesson's shares and the unknown one, which is None in a closed set."""
    n_rows, n_inputs = training_data.sample.rows.shape
    n_classes = len(training_data.shares)
    size = max(STEP_ROWS, n_classes)
    steps = int(np.clip(SIGHTINGS * max(n_rows, CLASS_ROWS * n_classes) / size, *STEPS))
    layers = train(layer_shapes(n_inputs, n_classes), training_data.exercises(steps, size, rng), steps, rng)
    layers[0][:, -1] -= layers[0][:, :-1] @ training_data.centre
    if unknown is None:
        layers[-1][-1] = np.append(np.zeros(layers[-1].shape[1] - 1), NEVER)
    shares = np.append(training_data.shares, unknown or 0)
    return _matched(
        Scorer(tuple(layers)), training_data.sample.first(max(MATCHED_ROWS, MATCHED_VALUES // n_classes)), shares
    )


def _matched(scorer: Scorer, sample: Sample, shares: np.ndarray) -> Scorer:
    return scorer.with_offsets(matching_offsets(scorer.logits(sample.rows), sample.parts, shares))
