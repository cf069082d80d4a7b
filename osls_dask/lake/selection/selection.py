"""The options `where` and `weight`, as each piece carries them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.selection.condition import Condition

MOST_WEIGHT = 1e100  # so that the sum of any number of squares is finite
LEAST_MEAN_WEIGHT = 1e-100  # and so that it is above 0


@dataclass(frozen=True)
class Selection:
    """Which rows are part of the data, and what each counts for."""

    where: Condition | None = None
    weight: str | None = None  # the name of a column or a partition key

    @classmethod
    def parse(cls, where: str | None, weight: str | None) -> Self:
        """Parse the options' values."""
        return cls(None if where is None else Condition.parse(where), weight)

    def __bool__(self) -> bool:
        return self.where is not None or self.weight is not None

    @property
    def names(self) -> list[str]:
        """What must be read to apply it."""
        return [*(self.where.names if self.where else ()), *([] if self.weight is None else [self.weight])]

    def apply(
        self, columns: Mapping[str, pa.Array], selected: np.ndarray, origin: str, na_values: NaValues
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Narrow an (n,) mask, and return it with the weights. A row that weighs nothing is not selected."""
        if self.where:
            selected = selected & self.where.holds(columns, len(selected), origin)
        if self.weight is None:
            return selected, None
        decode = NumberColumn(self.weight).decode
        if selected.all():
            weights = decode(columns[self.weight], origin, na_values).astype(float)
        else:
            weights = np.zeros(len(selected))
            weights[selected] = decode(_only(columns[self.weight], selected), origin, na_values)
        self._check(weights, origin)
        return weights > 0, weights

    def _check(self, weights: np.ndarray, origin: str) -> None:
        is_valid = (weights >= 0) & (weights <= MOST_WEIGHT)
        if is_valid.all():
            return
        first = weights[is_valid.argmin()]
        fault = "missing" if np.isnan(first) else f"negative ({first:g})" if first < 0 else f"too large ({first:g})"
        raise InputError(
            f"The weight {self.weight!r} is {fault} in a row of {origin}. Give each row a finite weight of at least "
            "0, or leave such rows out with where (--where)."
        )


def check_mean_weights(means: np.ndarray, name: str) -> None:
    """Refuse weights of which some class or group has only vanishingly small ones."""
    if (means < LEAST_MEAN_WEIGHT).any():
        raise InputError(
            f"The weight {name!r} averages {means.min():g} in a class or a group, and the least that can be used is "
            f"{LEAST_MEAN_WEIGHT:g}. Multiply all the weights by a constant."
        )


def _only(array: pa.Array, selected: np.ndarray) -> pa.Array:
    """What stands in the other rows need not even be a number."""
    return array.filter(pa.array(selected))


EVERY_ROW = Selection()
