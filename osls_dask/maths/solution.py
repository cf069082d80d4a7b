"""What a solve returns: the shares, how sure they are, a status, and the evidence for it. It holds no sentences."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from osls_dask.maths.drift.changes import Changes
from osls_dask.maths.estimate import Hypothesis, Interval
from osls_dask.maths.kernel.confusion import Confusion


class Status(Enum):
    """How the target was accounted for."""

    MIXTURE = auto()  # it differs from a mixture of the classes as they were by no more than chance
    UNKNOWN_ROWS = auto()  # it differs by more, and an unknown share that is clearly above 0 accounts for that
    MOVED = auto()  # the classes have moved, and the classifier estimator allowed for that
    CHANGED = auto()  # they have changed in other ways too
    UNEXPLAINED = auto()  # it differs by more than chance, and neither unknown rows nor movement account for that


@dataclass(frozen=True, eq=False)
class Evidence:
    """What else bears on whether the shares can be trusted. Classes are given by their indices."""

    target_rows: int
    has_weights: bool  # if so, all counts of rows are the equal rows that they are worth
    small_target: bool  # too small for more than a rough estimate
    small_classes: list[int]  # the same, of the source's classes
    tiny_classes: list[int]  # those so small that their rows may be counted as unknown
    confusion: Confusion
    visibility: float  # the mean part of a class that would be seen as new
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
    interval_apart: Interval  # before twins were given their total, which says nothing of a parent's error
    probabilities: dict[Hypothesis, float]  # in the open set, of those that are not ruled out
    weights: dict[Hypothesis, float]  # of their estimates in the shares
    status: Status
    evidence: Evidence
    changes: Changes
    diagnostics: dict[str, float | bool]
    # For `roll_up`, (2, c + 1, c + 1): the deviations, downwards and upwards, that each class owes to each other one.
    mixups: np.ndarray | None = None
