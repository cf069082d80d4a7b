"""The parents that `roll_up` puts classes under, and their figures in one estimate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.solution import Solution
from osls_dask.maths.totals import Totals

NO_PARENT = -1


class Parents(NamedTuple):
    """Which parent each of a model's classes has."""

    labels: list[Label]
    places: np.ndarray  # (c,): among those, or NO_PARENT

    @property
    def sets(self) -> np.ndarray:
        """(parents, c + 1): whether each class is each parent's. The unknown share is none's."""
        return np.asarray(np.append(self.places, NO_PARENT) == np.arange(len(self.labels))[:, None])

    def listed(self, classes: Sequence[Label]) -> dict[str, list[Label]]:
        """The option as it was applied: each parent's classes, by the model's own labels."""
        return {
            str(label): [classes[index] for index in np.flatnonzero(self.places == place).tolist()]
            for place, label in enumerate(self.labels)
        }

    def roll_up(self, solution: Solution | None, confidence: float) -> "RolledUp":
        """Add up the classes' shares. With no solution, every figure is NaN."""
        of_parent = np.full((len(self.places), 3), np.nan)
        if solution is None:
            return RolledUp(self, np.full((len(self.labels), 3), np.nan), of_parent)
        totals = Totals.from_solution(solution, confidence)
        sets = self.sets
        for members in sets:
            of_parent[members[:-1]] = totals.within(members)
        return RolledUp(self, totals.of_sets(sets), of_parent)


class RolledUp(NamedTuple):
    """A row of figures is a share and the two ends of its interval."""

    parents: Parents
    figures: np.ndarray  # (parents, 3)
    of_parent: np.ndarray  # (c, 3)

    def added_to(self, estimate: dict[str, Any]) -> dict[str, Any]:
        """The JSON of an estimate, with `parents`, and with `of_parent` in each class that has one."""
        classes = [
            part if place == NO_PARENT else {**part, "of_parent": part_of(figures)}
            for part, place, figures in zip(estimate["classes"], self.parents.places, self.of_parent, strict=True)
        ]
        parents = [
            {"label": label, **part_of(row)} for label, row in zip(self.parents.labels, self.figures, strict=True)
        ]
        return {**estimate, "classes": classes, "parents": parents}


def part_of(figures: np.ndarray) -> dict[str, float | None]:
    """Name a share and the two ends of its interval, as the JSON does."""
    return dict(zip(("share", "low", "high"), [None] * 3 if np.isnan(figures[0]) else figures.tolist(), strict=True))
