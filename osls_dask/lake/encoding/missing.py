"""Which rows are dropped for missing values, and the error and the warning when many are.

A value is missing if it is null, NaN, infinite or among the na_values. A row is dropped if it has a missing value in a
column without `keeps_missing`.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.errors import RowsLost
from osls_dask.lake.encoding.column import Column

NAMED_COLUMNS = 5  # the most that an error message names
# All of these must hold for a class to have lost many more rows than the rest.
UNEVEN_FACTOR = 1.5  # its fraction of dropped rows is this many times the other classes',
UNEVEN_MARGIN = 0.01  # and this much more;
UNEVEN_ERRORS = 4  # the difference is this many standard errors;
UNEVEN_ROWS = 5  # and it has lost this many rows


class Missing(NamedTuple):
    """The missing values of n rows."""

    rows: np.ndarray  # (n,): whether the row is dropped
    by_column: dict[int, np.ndarray]  # by the index of each examined column, (n,): whether the value is missing


def find_missing(values: Sequence[np.ndarray], wanted: np.ndarray, examined: Iterable[int]) -> Missing:
    """Find missing values in the rows that the (n,) mask `wanted` marks.

    `values` has each column's decoded values. `examined` indexes the columns to check: those without `keeps_missing`,
    less any that are known to be complete.
    """
    rows = np.zeros(len(wanted), bool)
    by_column = {}
    for index in examined:
        is_finite = np.isfinite(values[index])
        is_whole = is_finite.all(axis=1) if is_finite.ndim == 2 else is_finite
        by_column[index] = wanted & ~is_whole
        rows |= by_column[index]
    return Missing(rows, by_column)


class Losses(NamedTuple):
    """What a pass lost to missing values."""

    rows_read: int
    rows_dropped: int
    by_column: np.ndarray  # (columns,): the dropped rows in which each was missing
    of_weight: float = 0.0  # the dropped rows' fraction of the total weight, if rows are weighted

    def check(self, role: str, columns: Sequence[Column], max_missing: float) -> None:
        """Refuse data that has lost all of its rows, or a larger fraction than `max_missing`."""
        some_are_left = self.rows_dropped < self.rows_read
        part = self.rows_dropped / max(self.rows_read, 1)
        if some_are_left and max(part, self.of_weight) <= max_missing:
            return
        worst = np.argsort(-self.by_column, kind="stable")[:NAMED_COLUMNS]
        where = ", ".join(f"{columns[i].name!r} in {self.by_column[i]:,}" for i in worst if self.by_column[i])
        remedy = "raise max_missing (--max-missing)" if some_are_left else "use other data, since no row is complete"
        size = f"{part:.2%}, with {self.of_weight:.2%} of the weight" if self.of_weight else f"{part:.2%}"
        raise RowsLost(
            f"{self.rows_dropped:,} of the {self.rows_read:,} rows read from the {role} ({size}) hold null, NaN or "
            f"infinite values: column {where}. max_missing allows {max_missing:.2%}. Fit with missing set to 'keep' "
            f"(--missing keep), fill in the values, fit without those columns, or {remedy}."
        )


def uneven_losses(labels: Sequence[object], rows: np.ndarray, dropped: np.ndarray) -> list[notices.Notice]:
    """Warn of classes that lose more of their rows than the others, since they will also lose more in a target.

    `rows` is (c,), and includes those that were `dropped`.
    """
    other_rows = np.maximum(rows.sum() - rows, 1)
    own_parts = dropped / rows
    other_parts = (dropped.sum() - dropped) / other_rows
    pooled = dropped.sum() / rows.sum()
    standard_errors = np.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / other_rows))
    is_large = own_parts > UNEVEN_FACTOR * other_parts + UNEVEN_MARGIN
    is_sure = (own_parts - other_parts > UNEVEN_ERRORS * standard_errors) & (dropped >= UNEVEN_ROWS)
    uneven = np.flatnonzero(is_large & is_sure)
    if not len(uneven):
        return []
    worst = int(uneven[own_parts[uneven].argmax()])
    named = [labels[index] for index in uneven.tolist()]
    return [notices.uneven_missing(named, labels[worst], own_parts[worst], other_parts[worst])]
