"""A tally says how near some rows lie to the source.

A row's cell is given by the class that is nearest, by whether the next class is all but as near, which makes the row
*unclear*, and by a band of distances.
"""

from typing import NamedTuple, Self

import numpy as np

BANDS = 16
CELLS_EACH = 2 * BANDS  # of a nearest class: the bands of its clear rows, and then those of its unclear ones


class Histogram(NamedTuple):
    """The cells that hold rows. A small class fills few of them, so the others are not kept."""

    cells: np.ndarray  # in order; each is CELLS_EACH times the nearest class, plus its place among those
    parts: np.ndarray  # of the rows, in each
    squares: np.ndarray  # the sum of the squares of its rows' own parts, which says how surely each is counted

    @classmethod
    def from_cells(cls, cells: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Count rows by their (n,) cells, or add up their weights."""
        weights = np.ones(len(cells)) if weights is None else weights
        return cls._added_up(cells, weights, weights**2)

    @classmethod
    def _added_up(cls, cells: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> Self:
        present, places = np.unique(cells, return_inverse=True)
        totals = np.bincount(places, weights)
        return cls(present, totals / totals.sum(), np.bincount(places, squares) / totals.sum() ** 2)

    @classmethod
    def of_stacked(cls, stacked: np.ndarray) -> Self:
        """Take it from the (3, any) floats that a file holds."""
        cells, parts, squares = stacked
        return cls(cells.astype(int), parts, squares)

    def mixed(self, other: "Histogram", other_part: float) -> Self:
        """Of both sets of rows, of which the other makes up this part."""
        weights = np.append((1 - other_part) * self.parts, other_part * other.parts)
        squares = np.append((1 - other_part) ** 2 * self.squares, other_part**2 * other.squares)
        return self._added_up(np.append(self.cells, other.cells), weights, squares)

    def table(self, n_classes: int) -> np.ndarray:
        """The parts in all cells, (n_classes, 2, BANDS)."""
        return np.bincount(self.cells, self.parts, n_classes * CELLS_EACH).reshape(n_classes, 2, BANDS)

    def table_of_squares(self, n_classes: int) -> np.ndarray:
        """The squares in all cells, likewise."""
        return self._replace(parts=self.squares).table(n_classes)
