"""From a target's sampled rows and its shares to its scorer."""

import numpy as np

from osls_dask.maths.chances.lesson import Lesson
from osls_dask.maths.chances.matching import MATCHED_ROWS, matching_offsets
from osls_dask.maths.chances.scorer import NEVER, Scorer, layer_shapes
from osls_dask.maths.networks import train
from osls_dask.maths.summaries.sample import Sample

# A small target is soon learnt by heart, so the steps grow with its rows: each row is seen about this often.
SIGHTINGS = 20
CLASS_ROWS = 150  # each class takes as long to learn as this many rows, however few of them the target has
STEPS = (200, 600)  # the least and the most
MATCHED_VALUES = 1_000_000  # rows × classes. With few classes, more than MATCHED_ROWS cost next to nothing
STEP_ROWS = 256  # of each side; or one for each class, if that is more


def teach(lesson: Lesson, unknown: float | None, rng: np.random.Generator) -> Scorer:
    """Train a scorer, and match it to the lesson's shares and the unknown one, which is None in a closed set."""
    n_rows, n_inputs = lesson.sample.rows.shape
    n_classes = len(lesson.shares)
    size = max(STEP_ROWS, n_classes)
    steps = int(np.clip(SIGHTINGS * max(n_rows, CLASS_ROWS * n_classes) / size, *STEPS))
    layers = train(layer_shapes(n_inputs, n_classes), lesson.exercises(steps, size, rng), steps, rng)
    layers[0][:, -1] -= layers[0][:, :-1] @ lesson.centre
    if unknown is None:
        layers[-1][-1] = np.append(np.zeros(layers[-1].shape[1] - 1), NEVER)
    shares = np.append(lesson.shares, unknown or 0)
    return _matched(Scorer(tuple(layers)), lesson.sample.first(max(MATCHED_ROWS, MATCHED_VALUES // n_classes)), shares)


def _matched(scorer: Scorer, sample: Sample, shares: np.ndarray) -> Scorer:
    return scorer.with_offsets(matching_offsets(scorer.logits(sample.rows), sample.parts, shares))
