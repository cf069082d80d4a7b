"""Small ReLU networks, as plain float32 arrays, and their training: by L-BFGS on a sample, or by Adam on a stream."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import optimize

RATE = 0.01  # the peak learning rate. The rate rises during the warm-up, then falls linearly to 0
WARM_UP = 0.05  # as a fraction of the steps
DECAY = 0.1  # decoupled weight decay, which keeps the probabilities smooth where there are few rows
MOMENTUM = 0.9
SQUARES_MOMENTUM = 0.99
ITERATIONS = 100  # of L-BFGS
FLAT = 1e-4  # a gradient at which it stops sooner


class Minibatch(NamedTuple):
    """One minibatch, and the gradient of its loss."""

    rows: np.ndarray  # (n, d) float32
    errors: Callable[[np.ndarray], np.ndarray]  # maps (n, k) probabilities to the loss's gradient in the logits


class Network(NamedTuple):
    """Each layer is (units, inputs + 1), with its biases last."""

    layers: list[np.ndarray]

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Map (n, d) float32 rows to (n, k) class probabilities."""
        return _softmax(activations(self.layers, rows)[-1])


def activations(layers: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Take (n, d) rows through the layers. Returns the rows, each hidden layer's (n, units), and last the logits."""
    found = [rows]
    for layer in layers:
        sums = (layer[:, :-1] @ found[-1].T).T  # a unit's values lie together, which NumPy's loops are quickest on
        sums += layer[:, -1]
        found.append(sums if layer is layers[-1] else np.maximum(sums, 0, out=sums))
    return found


def train_on_sample(
    rows: np.ndarray, labels: np.ndarray, units: Sequence[int], penalty: float, rng: np.random.Generator
) -> Network:
    """Minimise the log loss of (n, d) float32 rows, plus penalty / 2 times the squared weights, by L-BFGS."""
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise([rows.shape[1], *units])]
    start = np.concatenate([rng.uniform(-1, 1, math.prod(shape)) * math.sqrt(6 / sum(shape)) for shape in shapes])
    penalties, gradient = np.zeros((2, len(start)), np.float32)
    for layer in _as_layers(penalties, shapes):
        layer[:, :-1] = penalty
    truths = np.arange(len(rows)), labels

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss = float(penalties @ weights**2 / 2)

        def errors(probabilities: np.ndarray) -> np.ndarray:
            nonlocal loss
            loss -= np.log(probabilities[truths]).sum(dtype=float)
            probabilities[truths] -= 1
            return probabilities

        layers = _as_layers(weights.astype(np.float32), shapes)
        write_gradients(layers, Minibatch(rows, errors), _as_layers(gradient, shapes))
        return loss / len(rows), (gradient + penalties * weights) / len(rows)

    options = {"maxiter": ITERATIONS, "gtol": FLAT}
    found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return Network(_as_layers(found.x.astype(np.float32), shapes))


def train_on_labels(
    rows: np.ndarray, labels: np.ndarray, units: Sequence[int], steps: int, rng: np.random.Generator
) -> Network:
    """Train for one epoch of `steps` minibatches on (n, d) float32 rows. `units[-1]` is the number of classes."""

    def errors(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        probabilities[np.arange(len(truth)), truth] -= 1
        return probabilities / np.float32(len(truth))

    scale = np.sqrt(rows[: len(rows) // steps * 8].var(axis=0).mean())
    batches = zip(np.array_split(rows / scale, steps), np.array_split(labels, steps), strict=True)
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise([rows.shape[1], *units])]
    layers = train(shapes, (Minibatch(batch, partial(errors, truth)) for batch, truth in batches), steps, rng)
    layers[0][:, :-1] /= scale
    return Network(layers)


def train(
    shapes: Sequence[tuple[int, int]], minibatches: Iterable[Minibatch], steps: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Train float32 layers of these shapes by Adam. `minibatches` must yield `steps` minibatches."""
    weights, gradient, momentum, squares, decays = np.zeros((5, sum(map(math.prod, shapes))), np.float32)
    layers = _as_layers(weights, shapes)
    gradients = _as_layers(gradient, shapes)
    for layer, decay in zip(layers, _as_layers(decays, shapes), strict=True):
        layer[:, :-1] = rng.normal(0, math.sqrt(1 / layer.shape[1]), layer[:, :-1].shape)
        decay[:, :-1] = DECAY
    for step, exercise in enumerate(minibatches, 1):
        write_gradients(layers, exercise, gradients)
        momentum += (1 - MOMENTUM) * (gradient - momentum)
        squares += (1 - SQUARES_MOMENTUM) * (gradient * gradient - squares)
        unbiasing = math.sqrt(1 - SQUARES_MOMENTUM**step) / (1 - MOMENTUM**step)
        rate = RATE * min(step / (WARM_UP * steps), 1 - step / (steps + 1))
        weights -= rate * (unbiasing * momentum / (np.sqrt(squares) + 1e-8) + decays * weights)
    return layers


def write_gradients(layers: Sequence[np.ndarray], exercise: Minibatch, gradients: Sequence[np.ndarray]) -> None:
    """Backpropagate one minibatch, writing the result into `gradients`."""
    *inputs, logits = activations(layers, exercise.rows)
    errors = exercise.errors(_softmax(logits))
    for depth in reversed(range(len(layers))):
        gradients[depth][:, :-1] = errors.T @ inputs[depth]
        gradients[depth][:, -1] = errors.sum(axis=0)
        if depth:
            errors = (layers[depth][:, :-1].T @ errors.T).T
            errors *= inputs[depth] > 0


def _softmax(logits: np.ndarray) -> np.ndarray:
    """The floor keeps float32 away from its subnormal numbers, which are very slow."""
    probabilities = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -25))
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def _as_layers(flat: np.ndarray, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    """Views of one array, so that a step of Adam is a few operations however many layers there are."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
