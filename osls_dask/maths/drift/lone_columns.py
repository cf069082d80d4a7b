"""Columns that can make a target look new all by themselves."""

from collections.abc import Sequence

import numpy as np

from osls_dask.maths.drift.units import MATCH, MISMATCH, distribution_functions, mixture_shares

MOST_COLUMNS = 100  # of a table in which each is left out in turn. One element of an embedding decides nothing


def find_label_codes(classes: Sequence[np.ndarray]) -> list[int]:
    """Find the columns that have one value in each class, and not the same in all. Each profile is (d, 32)."""
    profiles = np.stack(classes)
    return np.flatnonzero(~np.ptp(profiles, axis=2).any(axis=0) & (np.ptp(profiles[..., 0], axis=0) > 0)).tolist()


def find_lone_misfit(classes: Sequence[np.ndarray], target: np.ndarray) -> list[int]:
    """Find the column, if there is just one, that does not fit the mixture of the classes that all the others fit."""
    if not 1 < len(target) <= MOST_COLUMNS:
        return []
    designs, goals = map(np.stack, zip(*map(distribution_functions, np.stack(classes, axis=1), target), strict=True))
    found = []
    for column in range(len(target)):
        others = np.arange(len(target)) != column
        shares = mixture_shares(np.vstack(designs[others]), goals[others].ravel())
        gaps = np.sqrt(np.mean((designs @ shares - goals) ** 2, axis=1))
        if gaps[others].max() < MATCH and gaps[column] > MISMATCH:
            found.append(column)
    return found if len(found) == 1 else []
