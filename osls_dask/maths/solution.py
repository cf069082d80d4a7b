"""What a solve returns: the shares, their uncertainty, a status and the evidence. Messages are worded elsewhere."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from osls_dask.maths.drift.changes import Changes
from osls_dask.maths.estimate import Hypothesis, Interval
from osls_dask.maths.kernel.confusion import Confusion


class Status(Enum):
    """How the target was accounted for."""

    MIXTURE = auto()  # the target is consistent with a mixture of the unchanged classes
    UNKNOWN_ROWS = auto()  # the target is no such mixture, and its unknown share is clearly above 0
    MOVED = auto()  # the classes have moved, and the classifier estimator allowed for that
    CHANGED = auto()  # the classes have drifted in ways that a shift does not explain
    UNEXPLAINED = auto()  # the target is no such mixture, and neither unknown rows nor drift explain why


@dataclass(frozen=True, eq=False)
class Evidence:
    """What else bears on whether the shares can be trusted. Classes are given by their indices."""

    target_rows: int
    has_weights: bool  # if so, all row counts are effective sample sizes (Kish)
    small_target: bool  # too small for more than a rough estimate
    small_classes: list[int]  # the source classes that are likewise too small
    tiny_classes: list[int]  # classes so small that their rows may be counted as unknown
    confusion: Confusion
    visibility: float  # the mean fraction of a class that would be seen as new if the source lacked it
    n_features: int
    has_kernel: bool  # without one, no unknown share can be seen
    sure_unknown: float | None = None  # the open set's unknown share, if surely above 0; even in the closed set
    weighting_gap: float | None = None  # a published weighting's largest distance from robust, if beyond chance
    drift_or_new: bool = False  # whether part of the target may be known classes that drifted, or may be new
    lacks_rows: bool = False  # whether the classes may have drifted, and the files do not let the classifier run
    has_batches: bool = False  # whether drift was learnt from named batches


@dataclass(frozen=True, eq=False)
class Solution:
    """The answer for one target. A result's warnings and `changes` are read off it."""

    shares: np.ndarray  # (c + 1,): the classes, then the unknown share
    covariance: np.ndarray  # (c + 1, c + 1): of their sampling error
    target_covariance: np.ndarray  # the part of it that is due to the target's mean of φ
    interval: Interval  # which allows for bias too
    interval_apart: Interval  # before confusable classes were widened to their total; `roll_up` starts from it
    probabilities: dict[Hypothesis, float]  # in the open set, for the hypotheses that are not ruled out
    weights: dict[Hypothesis, float]  # of each hypothesis's estimate in the shares
    status: Status
    evidence: Evidence
    changes: Changes
    diagnostics: dict[str, float | bool]
    # For `roll_up`, (2, c + 1, c + 1): each class's standard deviation, downwards and upwards, divided among the
    # classes that it is confused with.
    mixups: np.ndarray | None = None
