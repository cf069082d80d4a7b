"""Σ φ φᵀ from features that are rounded to 12 bits, which is several times as quick as in float64.

Each run of a feature's values is scaled to fill the range, and rounded to whole numbers. Their products add up exactly,
so the result is a true covariance, of slightly noisy features. The noise has a variance of 4e-8 times the square of
the largest value, which is far below the sampling error of a covariance, and far below the ridge.
"""

from typing import Any

import numpy as np

from osls_dask.backends.jit import compiled, inlined, reordered
from osls_dask.backends.vector import PAIRED, add_pair_products, load_pairs, pair_sum, zero_pair_sums

RUN = 1024  # rows at most, so that the rounded features stay in the second-level cache
LARGEST = 1448  # RUN products of two such numbers fit in an int32
STRIDE = RUN + 32  # a power of two would put every feature in the same cache sets


def rounding_buffer(width: int) -> np.ndarray:
    """Room for a run's rounded features, starting on a cache line. Spare lines of zeros fill up the last tile."""
    raw = np.zeros((width + 4) * STRIDE + 32, np.int16)
    return raw[-raw.ctypes.data // 2 % 32 :]


@compiled
def add_rounded(
    features: np.ndarray, roots: np.ndarray, whole: np.ndarray, total: np.ndarray, products: np.ndarray
) -> None:
    """Round (D, n) features times the (n,) square roots of their weights, into the buffer `whole`.

    Add the weighted sums of the rounded features to `total`, and of their products to the lower triangle of `products`.
    """
    width, count = features.shape
    steps = np.empty(width)
    for i in range(width):
        steps[i], line_total = _round(features[i], roots, whole[i * STRIDE : (i + 1) * STRIDE])
        total[i] += steps[i] * line_total
    for j in range(0, width, 4):  # these four lines stay in the first-level cache
        for i in range(0, min(j + 4, width), 2):
            upper, lower = _tile(whole, i * STRIDE, j * STRIDE, count)
            for k in range(min(4, width - j)):
                products[j + k, i] += steps[i] * steps[j + k] * upper[k]
                if i + 1 < width:
                    products[j + k, i + 1] += steps[i + 1] * steps[j + k] * lower[k]


@reordered
def _round(values: np.ndarray, roots: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Write values × roots as multiples of a step, and then zeros. Return the step, and Σ multiple × root."""
    largest = np.int64(0)  # floats of one sign are ordered as their bits are, and a maximum of those vectorises
    for i in range(len(values)):
        largest = max(largest, np.float64(abs(values[i] * roots[i])).view(np.int64))
    step = max(np.int64(largest).view(np.float64), 1e-150) / LARGEST
    inverse = 1 / step
    total = 0.0
    for i in range(len(values)):
        multiple = np.rint(values[i] * roots[i] * inverse)
        out[i] = np.int32(multiple)
        total += multiple * roots[i]
    for i in range(len(values), len(out)):
        out[i] = 0
    return step, total


@inlined
def _tile(whole: np.ndarray, left: int, right: int, count: int) -> Any:
    """The dot products of two lines with four, which need no more than 16 registers."""
    zero = zero_pair_sums()
    upper = lower = (zero, zero, zero, zero)
    for at in range(0, count, PAIRED):
        first, second = load_pairs(whole, right + at), load_pairs(whole, right + STRIDE + at)
        four = (first, second, load_pairs(whole, right + 2 * STRIDE + at), load_pairs(whole, right + 3 * STRIDE + at))
        upper = _add_four(load_pairs(whole, left + at), four, upper)
        lower = _add_four(load_pairs(whole, left + STRIDE + at), four, lower)
    return _sum_four(upper), _sum_four(lower)


@inlined
def _add_four(one: Any, four: Any, sums: Any) -> Any:
    first, second = add_pair_products(one, four[0], sums[0]), add_pair_products(one, four[1], sums[1])
    return first, second, add_pair_products(one, four[2], sums[2]), add_pair_products(one, four[3], sums[3])


@inlined
def _sum_four(sums: Any) -> Any:
    return pair_sum(sums[0]), pair_sum(sums[1]), pair_sum(sums[2]), pair_sum(sums[3])
