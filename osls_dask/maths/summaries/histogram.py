"""A histogram of how near some rows lie to the source's prototypes.

A row's cell is given by its nearest class, by whether the second class is almost as near (the row is then *unclear*),
and by the band that its distance falls in.
"""

from typing import NamedTuple, Self

import numpy as np

BANDS = 16
CELLS_EACH = 2 * BANDS  # per nearest class: the bands of its clear rows, and then those of its unclear rows


class Histogram(NamedTuple):
    """A sparse histogram: only the cells that hold rows are kept, since a small class fills few."""

    cells: np.ndarray  # sorted; CELLS_EACH × the nearest class + the cell's index within that class
    parts: np.ndarray  # the fraction of the weight in each cell
    squares: np.ndarray  # Σ (w / Σ w)² over each cell's rows, which gives the variance of its fraction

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
        """Build a histogram from the (3, cells) array that a file holds."""
        cells, parts, squares = stacked
        return cls(cells.astype(int), parts, squares)

    def mixed(self, other: "Histogram", other_part: float) -> Self:
        """The histogram of both sets of rows, where `other` has the fraction `other_part` of the weight."""
        weights = np.append((1 - other_part) * self.parts, other_part * other.parts)
        squares = np.append((1 - other_part) ** 2 * self.squares, other_part**2 * other.squares)
        return self._added_up(np.append(self.cells, other.cells), weights, squares)

    def table(self, n_classes: int) -> np.ndarray:
        """`parts` as a dense (n_classes, 2, BANDS) array."""
        return np.bincount(self.cells, self.parts, n_classes * CELLS_EACH).reshape(n_classes, 2, BANDS)

    def table_of_squares(self, n_classes: int) -> np.ndarray:
        """`squares` as a dense (n_classes, 2, BANDS) array."""
        return self._replace(parts=self.squares).table(n_classes)
