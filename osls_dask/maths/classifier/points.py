"""A model holds no rows. So the classifier learns from the centres of the source's small clusters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.source_sketch import NO_BATCH, SourceSketch

POINTS_FROM_QUANTILES = 256  # of a class that has no sketch


class Points(NamedTuple):
    """K clusters of standardised rows."""

    centres: np.ndarray  # (K, d)
    scatter: np.ndarray  # (K,): the mean squared distance from a cluster's rows to its centre
    rows: np.ndarray  # (K,)
    classes: np.ndarray  # (K,)
    batches: np.ndarray  # (K,): a number that stands for the batch's name


def source_points(sketch: SourceSketch | None, classes: Sequence[KeySummary]) -> Points | None:
    """Take the best points that a model has of each class. A class of under five rows has none."""
    parts = [part for number, summary in enumerate(classes) if (part := _class_points(sketch, number, summary))]
    return Points(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _class_points(sketch: SourceSketch | None, number: int, summary: KeySummary) -> Points | None:
    own = summary.whole_sketch
    if own and sketch and (rows := sketch.class_rows[:, number]).any():
        ours = sketch.take(rows > 0)
        return Points(
            ours.sketch.centres, ours.sketch.scatter, rows[rows > 0], np.full(len(ours.batches), number), ours.batches
        )
    if own:
        centres, scatter, rows = own.centres, own.scatter, own.parts * own.effective_rows
    elif len(summary.profile):  # format 1 has only each column's quantiles, so the columns are taken as independent
        repeated = np.tile(summary.profile.T, (POINTS_FROM_QUANTILES // summary.profile.shape[1], 1))
        centres = np.random.default_rng(number).permuted(repeated, axis=0)
        scatter, rows = np.zeros(len(centres)), np.full(len(centres), summary.sampled / len(centres))
    else:
        return None
    return Points(centres, scatter, rows, np.full(len(rows), number), np.full(len(rows), NO_BATCH))
