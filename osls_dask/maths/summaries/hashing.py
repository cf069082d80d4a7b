"""A hash of whole numbers that is the same in every process and every release."""

import numpy as np


def scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64 of each of some integers, as uint64."""
    state = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
