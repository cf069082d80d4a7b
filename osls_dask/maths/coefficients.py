"""The trained coefficients that ship in coefficients.json. `python -m training` writes that file."""

import json
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

Statistics = Mapping[str, np.ndarray | float]  # by name. Arrays must broadcast against each other


class Coefficients(NamedTuple):
    """Linear functions of named statistics."""

    functions: Mapping[str, Mapping[str, float]]  # each has an intercept, and a coefficient for some statistics
    ranges: Mapping[str, list[float]]  # each statistic's range in training; inputs are clipped to it

    def joined(self, other: "Coefficients") -> "Coefficients":
        """Merge two sets of coefficients. Where names clash, `other` wins."""
        return Coefficients({**self.functions, **other.functions}, {**self.ranges, **other.ranges})

    def apply(self, function: str, statistics: Statistics) -> np.ndarray:
        """Compute intercept + Σ coefficient × statistic."""
        terms = dict(self.functions[function])
        total: np.ndarray | float = terms.pop("intercept")
        for name, coefficient in terms.items():
            low, high = self.ranges[name]
            total = total + coefficient * np.minimum(np.maximum(statistics[name], low), high)
        return np.asarray(total)


@cache
def shipped() -> Coefficients:
    """Load the package's coefficients.json."""
    return Coefficients(**json.loads(resources.files(__package__).joinpath("coefficients.json").read_text("utf-8")))
