"""A case is one source with some targets whose truth is known."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LABEL = "label"
BATCH = "sample"


class Target(NamedTuple):
    """Its rows keep their labels. A label that the source lacks is new."""

    rows: pd.DataFrame
    is_drifted: bool


class Case(NamedTuple):
    """If the source has the column BATCH, the fit is told of it."""

    data_set: str
    source: pd.DataFrame
    targets: list[Target]
    options: Mapping[str, Any] = {}  # of the fit


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_unknown_share(rng: np.random.Generator) -> float:
    """Nothing is new in two targets of five. Of the others, one in five is mostly new."""
    shares = [0, log_uniform(rng, 0.01, 0.15), rng.uniform(0.1, 0.6), min(rng.uniform(0.6, 1.05), 1)]
    return float(rng.choice(shares, p=[0.4, 0.13, 0.35, 0.12]))


def draw_mix(rng: np.random.Generator, usual: np.ndarray) -> np.ndarray:
    """Draw the classes' shares of the known rows: mostly somewhat unlike their usual ones, and now and then wholly."""
    mix = usual * rng.uniform(0.05, 1, len(usual)) ** rng.choice([1, 2, 8], p=[0.45, 0.45, 0.1])
    return np.asarray(mix / mix.sum())
