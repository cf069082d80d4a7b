"""What the classifier estimator learns from a source, and how it classifies the rows of a drifted target."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from osls_dask.maths.classifier.batch_effects import BatchEffects, batch_effects, fit_shifts
from osls_dask.maths.classifier.coordinates import Coordinates, Points, fit_coordinates
from osls_dask.maths.networks import Network, train_on_labels
from osls_dask.maths.summaries.k_means import cluster_means, k_means, nearest_centres, renumbered, squared_distances

HIDDEN_LAYERS = (64, 32)
STEPS = 350
STEP_ROWS = 256
# Training rows get normal noise with these multiples of two covariances: that of a class's shift, and the diagonal of
# the within-class covariance.
CLASS_JITTER = 0.5
COLUMN_JITTER = 0.05
# They also get these multiples of the batch shift's covariance: more for the raw network than for the aligned one.
RAW_JITTER = 0.5
ALIGNED_JITTER = 0.09
PROTOTYPES = 300  # in total, divided evenly among the classes
LEAST_PROTOTYPES = 8  # the least allowance for one class, however many classes there are
WIDEST_SCATTER = 0.95  # the quantile at which scatter is cut off, since one wild value can make a cluster's vast
RIDGE = 0.02  # added before whitening, as a fraction of the mean variance
NOISE_ROWS = 4096  # the size of a pool of noise vectors, which is drawn once and then resampled
REFERENCE_ROWS = 3000  # synthetic source rows, which give the reference distances and probabilities
SEARCH_ROWS = 1000  # the target rows that are used to find its shift
SEARCH_STEPS = 4
SEARCH_PENALTIES = (-0.01, 0, 0.02)  # on the mean log distance: for no shift, and for the two searches' shifts
ALIGNED_WEIGHT = 4  # the aligned network's weight is 1 plus up to this much, where the shift helps
PRIOR_POWER = 0.25  # how far the probabilities follow the target's mix. Full EM would multiply the errors of drift
WHITE = 1  # the index of the whitened metric in `Prototypes.metrics`


class Clusters(NamedTuple):
    """The source's points in the classifier's coordinates. Only the c' classes that have points are numbered."""

    centres: np.ndarray  # (K, p)
    radii: np.ndarray  # (K,): the root mean square distance of a cluster's rows from its centre
    classes: np.ndarray  # (K,)
    probabilities: np.ndarray  # (K,): of being drawn, half way from the source's mix to an even one
    offsets: np.ndarray  # (NOISE_ROWS, p): noise of the shape that clusters have, with a mean square length of 1

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw synthetic source rows, and give their classes."""
        chosen = rng.choice(len(self.probabilities), count, p=self.probabilities)
        offsets = self.radii[chosen, None] * self.offsets[rng.integers(NOISE_ROWS, size=count)]
        return (self.centres[chosen] + offsets).astype(np.float32), self.classes[chosen]


class Prototypes(NamedTuple):
    """Typical points of each class, and three metrics: Euclidean, whitened, and along the discriminants."""

    points: np.ndarray  # (P, p), in the order of the classes
    starts: np.ndarray  # (c',): the index of each class's first prototype
    metrics: list[np.ndarray]  # each is (p, any)
    floors: np.ndarray  # (3,): added to a distance, so that its logarithm is finite

    def log_distances(self, rows: np.ndarray, metric: int, outside: np.ndarray | float = 0) -> np.ndarray:
        """The (n, c') log distances to each class's nearest prototype. `outside` adds to squared Euclidean ones."""
        matrix = self.metrics[metric]
        squares = squared_distances(self.points @ matrix, rows @ matrix)
        squares = np.stack([of_class.min(axis=0) for of_class in np.split(squares, self.starts[1:])]).T
        if metric == 0:
            squares += np.reshape(outside, (-1, 1))
        return np.asarray(np.log(np.sqrt(squares) + self.floors[metric]))


class Reference(NamedTuple):
    """The distances and probabilities of synthetic source rows, with which a target's are compared."""

    distances: np.ndarray  # (c', 3): the median log distance of each class's rows, in each metric
    units: np.ndarray  # (3,): how far the 90% quantile lies beyond the median
    probabilities: np.ndarray  # (n, c')
    rows: np.ndarray  # (n, p)


class Classified(NamedTuple):
    """The n rows of a target."""

    rows: np.ndarray  # (n, p), with the target's shift taken out
    outside: np.ndarray  # (n,): their squared distances from the span of the coordinates
    probabilities: np.ndarray  # (n, c')
    gain: float  # the fall in mean log distance to the prototypes due to the shift, in `Reference.units`


@dataclass(frozen=True, eq=False)
class Classifier:
    """A network for raw rows, a network for rows with their batch's shift taken out, and the classes' prototypes."""

    coordinates: Coordinates
    known: np.ndarray  # (c',): the model's numbers for the classes that have points
    clusters: Clusters  # with their batches' shifts taken out
    means: np.ndarray  # (c', p)
    effects: BatchEffects
    raw_network: Network
    aligned_network: Network
    prototypes: Prototypes
    reference: Reference

    def classify(self, standardised: np.ndarray) -> Classified:
        """Align (n, d) rows, which must be in random order, and average the two networks."""
        raw, outside = self.coordinates.apply(standardised)
        shift, gain = self._find_shift(raw[:SEARCH_ROWS])
        rows = raw - shift
        weight = 1 + ALIGNED_WEIGHT * min(gain, 1)
        mixed = (self.raw_network.probabilities(raw) + weight * self.aligned_network.probabilities(rows)) / (1 + weight)
        prior = np.bincount(self.clusters.classes, self.clusters.probabilities)
        probabilities = mixed
        for _ in range(2):
            probabilities = mixed * ((probabilities.mean(axis=0) + 0.02 / len(prior)) / prior) ** PRIOR_POWER
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return Classified(rows, outside, probabilities, gain)

    def _find_shift(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Choose among no shift, a search from none, and a search from the difference of the means."""
        by_means = self._likeliest_shift(rows.mean(axis=0) - self.means.mean(axis=0), 1000)
        none = np.zeros_like(by_means)
        shifts = [
            none,
            self._search(rows, none, self.raw_network.probabilities(rows)),
            self._search(rows, by_means, self.aligned_network.probabilities(rows - by_means)),
        ]
        misfits = [self.prototypes.log_distances(rows - shift, WHITE).min(axis=1).mean() for shift in shifts]
        penalised = np.add(misfits, SEARCH_PENALTIES)
        return shifts[penalised.argmin()], float((penalised[0] - penalised.min()) / self.reference.units[WHITE])

    def _search(self, rows: np.ndarray, shift: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Alternately classify the rows and re-estimate the shift. Atypical rows, which may be new, get less weight."""
        for _ in range(SEARCH_STEPS):
            votes = probabilities.argmax(axis=1)
            distances = self.prototypes.log_distances(rows - shift, WHITE) - self.reference.distances[:, WHITE]
            oddness = distances[np.arange(len(rows)), votes] / self.reference.units[WHITE]
            trust = np.exp(-1.5 * np.maximum(oddness - np.median(oddness), 0))
            weights = np.eye(len(self.means))[votes] * trust[:, None]
            sizes = weights.sum(axis=0)
            gaps = weights.T @ rows / np.maximum(sizes, 1e-3)[:, None] - self.means
            presence = sizes / (sizes + 0.03 * len(rows) + 1)  # saturates, so that large classes do not dominate
            shift = self._likeliest_shift(presence @ gaps / presence.sum(), presence.sum())
            probabilities = self.aligned_network.probabilities(rows - shift)
        return shift

    def _likeliest_shift(self, gap: np.ndarray, n_classes: float) -> np.ndarray:
        """The posterior mean of a batch's shift, B (B + T / n_classes)⁻¹ gap, for the batch effects B and T."""
        of_batch, of_class = self.effects
        return np.asarray(of_batch @ np.linalg.solve(of_batch + of_class / n_classes, gap), np.float32)


def train_classifier(points: Points, is_measure: np.ndarray, has_batches: bool) -> Classifier:
    """Train on a source's points. Inputs where the (d,) `is_measure` is false, such as levels, are never shifted."""
    rng = np.random.default_rng(0)
    known, classes = np.unique(points.classes, return_inverse=True)
    batches = np.unique(points.batches, return_inverse=True)[1]
    coordinates = fit_coordinates(points.centres, renumbered(batches * len(known) + classes), is_measure)
    raw, outside = coordinates.apply(points.centres)
    movable = (coordinates.components.T * is_measure) @ coordinates.components
    shifts = fit_shifts(raw, classes, batches, movable) if has_batches else None
    centres = raw - shifts.of_batches[batches] if shifts else raw

    probabilities = points.rows / np.sqrt(np.bincount(classes, points.rows))[classes]
    probabilities /= probabilities.sum()
    means = cluster_means(centres, classes, probabilities)
    members = _assign_prototypes(centres, classes, rng)
    prototype_points = cluster_means(centres, members)
    between = _covariance(centres - means[classes], probabilities)
    scatter, usual_outside = _scatter_in(coordinates, points, np.trace(between), outside, probabilities)
    # A sketch does not store its clusters' shapes, so use the covariance of the centres about their prototypes.
    local = _covariance(centres - prototype_points[members], probabilities)
    shape = local + 0.05 * (probabilities @ scatter) * between / np.trace(between)
    shape /= np.trace(shape)
    within = between + (probabilities @ scatter) * shape + 1e-4 * np.eye(len(shape))
    local += (probabilities @ scatter) * shape
    effects = batch_effects(shifts, within, movable)
    clusters = Clusters(centres, np.sqrt(scatter), classes, probabilities, _noise(shape, rng))

    jitter = CLASS_JITTER * effects.of_class + COLUMN_JITTER * np.diag(np.diag(within))
    raw_network = _train_network(clusters._replace(centres=raw), jitter + RAW_JITTER * effects.of_batch, rng)
    aligned_network = _train_network(clusters, jitter + ALIGNED_JITTER * effects.of_batch, rng)

    discriminants = _discriminants(means, prototype_points, within + effects.of_class)
    metrics = [np.eye(len(shape)), whitener(local + effects.of_class), discriminants]
    starts = np.array([members[classes == number].min() for number in range(len(known))])
    prototypes = Prototypes(
        prototype_points.astype(np.float32), starts, [metric.astype(np.float32) for metric in metrics], np.zeros(3)
    )
    prototypes, reference = _calibrate(prototypes, clusters, aligned_network, usual_outside, rng)
    return Classifier(coordinates, known, clusters, means, effects, raw_network, aligned_network, prototypes, reference)


def whitener(covariance: np.ndarray) -> np.ndarray:
    """W such that Wᵀ (covariance + ridge) W = I."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 0) + RIDGE * values.mean()))


def _covariance(deviations: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return np.asarray((deviations.T * probabilities) @ deviations + 1e-6 * np.eye(deviations.shape[1]))


def _noise(covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    return np.asarray(rng.standard_normal((NOISE_ROWS, len(root))) @ root, np.float32)


def _scatter_in(
    coordinates: Coordinates, points: Points, variance: float, outside: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each cluster's scatter within the coordinates' span, and a row's mean squared distance from that span.

    The fraction of the scatter inside the span is taken as the geometric mean of p / d, which a random subspace would
    hold, and the fraction of the centres' variance that the span holds.
    """
    scatter = points.scatter * (coordinates.asinh.slopes(points.centres) ** 2).mean(axis=1)
    scatter = np.minimum(scatter, np.quantile(scatter, WIDEST_SCATTER)) * (1 + 1 / np.maximum(points.rows - 1, 4))
    n_inputs, n_dimensions = coordinates.components.shape
    inside = np.sqrt(variance / (variance + probabilities @ outside) * n_dimensions / n_inputs)
    return inside * scatter, float(probabilities @ (outside + (1 - inside) * scatter))


def _assign_prototypes(centres: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cluster each class's centres, and number the clusters through all the classes."""
    members = np.empty(len(centres), int)
    used = 0
    for number in range(classes.max() + 1):
        own = centres[classes == number]
        count = np.clip(2 * len(own) // 5, 1, max(PROTOTYPES // (classes.max() + 1), LEAST_PROTOTYPES))
        members[classes == number] = used + renumbered(nearest_centres(own, k_means(own, count, rng)))
        used = members[classes == number].max() + 1
    return members


def _train_network(clusters: Clusters, jitter: np.ndarray, rng: np.random.Generator) -> Network:
    n_classes = clusters.classes.max() + 1
    rows, classes = clusters.draw(STEPS * max(STEP_ROWS, 2 * n_classes), rng)
    rows += _noise(jitter, rng)[rng.integers(NOISE_ROWS, size=len(rows))]
    return train_on_labels(rows, classes, (*HIDDEN_LAYERS, n_classes), STEPS, rng)


def _discriminants(means: np.ndarray, prototypes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Fisher's discriminant directions. With under four classes, the prototypes' main axes fill them up to three."""
    white = whitener(covariance)
    offsets = np.vstack([means - means.mean(axis=0), 0.01 * (prototypes - means.mean(axis=0))])
    return np.asarray(white @ np.linalg.svd(offsets @ white, full_matrices=False)[2][: max(len(means) - 1, 3)].T)


def _calibrate(
    prototypes: Prototypes, clusters: Clusters, network: Network, outside: float, rng: np.random.Generator
) -> tuple[Prototypes, Reference]:
    """Measure how far synthetic source rows lie from their own classes' prototypes."""
    n_classes = len(prototypes.starts)
    rows, classes = clusters.draw(max(REFERENCE_ROWS, 20 * n_classes), rng)
    least = prototypes._replace(floors=np.full(3, 1e-9))
    own = np.exp([least.log_distances(rows, metric, outside)[np.arange(len(rows)), classes] for metric in range(3)]).T
    floors = 0.1 * np.median(own, axis=0) + 1e-3
    logs = np.log(own + floors)
    is_drawn = np.bincount(classes, minlength=n_classes) > 2
    usual = np.array([np.median(logs[classes == one] if is_drawn[one] else logs, axis=0) for one in range(n_classes)])
    units = np.quantile(logs - usual[classes], 0.9, axis=0) + 0.02
    return prototypes._replace(floors=floors.astype(np.float32)), Reference(
        usual, units, network.probabilities(rows), rows
    )
