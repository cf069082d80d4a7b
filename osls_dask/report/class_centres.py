"""A model's classes as unknown rows are set beside them: where they lie in each group, and in what units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.maths.summaries.k_means import nearest_centres
from osls_dask.maths.summaries.key_summary import KeySummary, is_pooled

LEAST_STD = 0.05  # stands in for that of a column that hardly varies within a class
LEVEL_STD = 0.5  # for levels and flags: another level then lies 4 spreads off, as a clearly odd value does


@dataclass(frozen=True, eq=False)
class ClassCentres:
    """Of c classes and d inputs, all standardised."""

    encoding: Encoding
    classes: Sequence[KeySummary]
    units: np.ndarray  # (d,). Beside any features, score_columns say nothing of where a row lies, so theirs is infinite
    moves: Sequence[np.ndarray | None]  # for each group: how far each class has moved, (c, d)

    @classmethod
    def prepare(
        cls,
        encoding: Encoding,
        classes: Sequence[KeySummary],
        class_std: np.ndarray,
        moves: Sequence[np.ndarray | None],
    ) -> Self:
        """Take the units from the inputs' (d,) deviation within a class."""
        units = np.where(encoding.is_measure, np.maximum(class_std, LEAST_STD), LEVEL_STD)
        if encoding.layout.features:
            units[encoding.layout.score_inputs] = np.inf
        return cls(encoding, classes, units, moves)

    @cached_property
    def profiles(self) -> np.ndarray:
        """(c, d, any). Pooled classes have no profiles of their own, so the mean of each one's sketch stands for it."""
        if not is_pooled(self.classes):
            return np.array([summary.profile_or_centre(len(self.units)) for summary in self.classes])
        of_all = self.classes[0].profile_or_centre(len(self.units)).mean(axis=1)
        means = [one.sketch.parts @ one.sketch.centres if one.sketch else of_all for one in self.classes]
        return np.array(means)[..., None]

    @cached_property
    def centres(self) -> np.ndarray:
        """(c, d): each class's median in the source. Of levels and flags, it is the mean."""
        return np.where(self.encoding.is_measure, np.median(self.profiles, axis=2), self.profiles.mean(axis=2))

    def nearest(self, inputs: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (n, d) rows of (n,) groups: the class whose centre is nearest after any drift, and that (n, d) centre."""
        classes = np.empty(len(inputs), int)
        centres = np.empty(inputs.shape)
        for group in np.unique(groups).tolist():
            moves = self.moves[group]
            moved = self.centres if moves is None else self.centres + moves
            inside = groups == group
            classes[inside] = nearest_centres(inputs[inside] / self.units, moved / self.units)
            centres[inside] = moved[classes[inside]]
        return classes, centres

    def steadied(self, inputs: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Take out of (n, d) rows the drift that their groups' classes have in common, which a new one has too."""
        return np.asarray(inputs - self._common_moves[groups])

    @cached_property
    def _common_moves(self) -> np.ndarray:
        still = np.zeros(len(self.units))
        moves = [still if moves is None else np.median(moves, axis=0) for moves in self.moves]
        return np.array(moves, np.float32) * self.encoding.is_measure
