"""The hot loop: Fourier features of standardised rows, computing only a quarter as many sines as features.

Rows lie along the vectors' lanes, and pass through in strips that stay in the first-level cache. For each tile,
a strip gives 16 *waves*: the cosine and sine of its 8 base frequencies. The 8 × 8 products of the u waves with the
v waves hold all 64 features, by angle addition. That step is linear, so it is applied to the products' sums.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from osls_dask.backends.jit import compiled, inlined
from osls_dask.backends.vector import (
    DOUBLE,
    NARROW,
    WIDE,
    aligned,
    lane_sum,
    load_double,
    load_narrow,
    load_wide,
    multiply_add,
    nearest_integer,
    store,
    zero_double,
    zero_wide,
)
from osls_dask.maths.features.fourier import TILE_BASES, TILE_FEATURES, FourierBlock

STRIP = 256  # rows
PANEL = 2 * WIDE  # rows that are projected together
SIDE = TILE_BASES // 2  # the base frequencies in one side of a tile: the u side or the v side
FLOAT32_RUN = 128 * NARROW  # rows between flushes to float64: a float32 lane adds up 128 terms at most

# Minimax polynomials in r² for sin(2πr) / r and cos(2πr) on |r| ≤ ½, off by 1e-7 and 8e-7 at most.
SINE = (6.283182819, -41.3414214, 81.59618388, -76.58010057, 41.20539503, -12.27126259)
COSINE = (0.9999992216, -19.73898252, 64.92872662, -85.27239701, 58.79403871, -21.07678212)


class Bases(NamedTuple):
    """The base frequencies as a compressed sparse row matrix, in turns rather than radians.

    The four bases of a *dense* side all list the same columns, so that each load of the rows serves them all.
    """

    starts: np.ndarray
    columns: np.ndarray
    turns: np.ndarray
    is_dense: np.ndarray  # (sides,)
    scale: float

    @classmethod
    def compress(cls, block: FourierBlock) -> Self:
        """Compress a block's base frequencies, most of whose entries are 0."""
        sides = block.bases.reshape(-1, SIDE, block.bases.shape[2])
        by_any = sides.any(axis=1, keepdims=True)
        # A product costs about half as much in a dense side.
        is_dense = 2 * np.count_nonzero(sides, axis=(1, 2)) > SIDE * by_any.sum(axis=(1, 2))
        listed = np.where(is_dense[:, None, None], by_any, sides != 0)
        bases, columns = np.nonzero(listed.reshape(-1, sides.shape[2]))
        starts = np.searchsorted(bases, np.arange(SIDE * len(sides) + 1))
        turns = (sides[listed] / (2 * np.pi)).astype(np.float32)
        return cls(starts.astype(np.uint32), columns.astype(np.uint32), turns, is_dense, block.scale)


@inlined
def _polynomial(x: Any, c: tuple[float, ...]) -> Any:
    value = multiply_add(x, c[5], c[4])
    value = multiply_add(value, x, c[3])
    value = multiply_add(value, x, c[2])
    value = multiply_add(value, x, c[1])
    return multiply_add(value, x, c[0])


@inlined
def _load_strip(rows: np.ndarray, start: int, count: int, strip: np.ndarray) -> None:
    """Lay the rows out as (STRIP / PANEL, d, PANEL), so that a panel is contiguous and its columns share the cache."""
    flat = rows.reshape(-1)
    d, stride = rows.shape
    whole = count - count % PANEL
    for column in range(d):
        source = column * stride + start
        for i in range(0, whole, PANEL):
            sink = i * d + column * PANEL
            store(strip, sink, load_wide(flat, source + i))
            store(strip, sink + WIDE, load_wide(flat, source + i + WIDE))
        for i in range(count - whole):
            strip[whole * d + column * PANEL + i] = flat[source + whole + i]


@inlined
def _store_phase(waves: np.ndarray, at: int, turns: Any) -> None:
    store(waves, at, turns - nearest_integer(turns))


@inlined
def _project_sparse(strip: np.ndarray, panel: int, bases: Bases, base: int, waves: np.ndarray, at: int) -> None:
    """Write a panel's phases for the side that starts with this base, in the places of their cosines."""
    starts, columns, turns, _, _ = bases
    for j in range(SIDE):
        left = right = zero_wide()
        for k in range(starts[base + j], starts[base + j + 1]):
            left = multiply_add(load_wide(strip, panel + columns[k] * PANEL), turns[k], left)
            right = multiply_add(load_wide(strip, panel + columns[k] * PANEL + WIDE), turns[k], right)
        _store_phase(waves, at + 2 * j * STRIP, left)
        _store_phase(waves, at + 2 * j * STRIP + WIDE, right)


@inlined
def _project_dense(strip: np.ndarray, panel: int, bases: Bases, base: int, waves: np.ndarray, at: int) -> None:
    """Do as `_project_sparse` does, faster, for a dense side."""
    starts, columns, turns, _, _ = bases
    size = np.uintp(starts[base + 1] - starts[base])
    for i in range(0, PANEL, DOUBLE):
        first = second = third = fourth = zero_double()
        for k in range(np.uintp(starts[base]), np.uintp(starts[base + 1])):
            values = load_double(strip, panel + columns[k] * PANEL + i)
            first = multiply_add(values, turns[k], first)
            second = multiply_add(values, turns[k + size], second)
            third = multiply_add(values, turns[k + size + size], third)
            fourth = multiply_add(values, turns[k + size + size + size], fourth)
        _store_phase(waves, at + i, first)
        _store_phase(waves, at + i + 2 * STRIP, second)
        _store_phase(waves, at + i + 4 * STRIP, third)
        _store_phase(waves, at + i + 6 * STRIP, fourth)


@inlined
def _make_waves(strip: np.ndarray, count: int, bases: Bases, tile: int, waves: np.ndarray) -> None:
    """Wave 2j is the cosine of the tile's base frequency j, and wave 2j + 1 its sine, for `count` rows at least."""
    # Two loops, because the first one's unpredictable length would stall the second one's long chains.
    for i in range(0, count, PANEL):
        panel = i * (len(strip) // STRIP)
        for j in range(0, TILE_BASES, SIDE):
            base = tile * TILE_BASES + j
            if bases.is_dense[base // SIDE]:
                _project_dense(strip, panel, bases, base, waves, 2 * j * STRIP + i)
            else:
                _project_sparse(strip, panel, bases, base, waves, 2 * j * STRIP + i)
    for j in range(TILE_BASES):
        for i in range(2 * j * STRIP, 2 * j * STRIP + count, WIDE):
            phase = load_wide(waves, i)
            square = phase * phase
            store(waves, i, _polynomial(square, COSINE))
            store(waves, i + STRIP, _polynomial(square, SINE) * phase)


@inlined
def _load_four(array: np.ndarray, at: int, step: int) -> Any:
    first = load_narrow(array, at)
    second = load_narrow(array, at + step)
    return first, second, load_narrow(array, at + 2 * step), load_narrow(array, at + 3 * step)


@inlined
def _add_four(u: Any, v: Any, sums: Any) -> Any:
    first = multiply_add(u, v[0], sums[0])
    second = multiply_add(u, v[1], sums[1])
    return first, second, multiply_add(u, v[2], sums[2]), multiply_add(u, v[3], sums[3])


@inlined
def _add_products(waves: np.ndarray, count: int, lanes: np.ndarray, tile: int) -> None:
    """lanes[tile, a, b, :] += u wave a × v wave b, 2 × 4 at a time so that 16 registers are enough."""
    for a in range(0, 8, 2):
        for b in range(0, 8, 4):
            at = (tile * TILE_FEATURES + a * 8 + b) * NARROW
            upper = _load_four(lanes, at, NARROW)
            lower = _load_four(lanes, at + 8 * NARROW, NARROW)
            for i in range(0, count, NARROW):
                v = _load_four(waves, (8 + b) * STRIP + i, STRIP)
                upper = _add_four(load_narrow(waves, a * STRIP + i), v, upper)
                lower = _add_four(load_narrow(waves, (a + 1) * STRIP + i), v, lower)
            for k in range(4):
                store(lanes, at + k * NARROW, upper[k])
                store(lanes, at + (8 + k) * NARROW, lower[k])


@inlined
def _scale_u_waves(waves: np.ndarray, factors: np.ndarray) -> None:
    """Multiply each row's u waves by its factor. Every feature is linear in those waves, so all are scaled."""
    for wave in range(8):
        line = waves[wave * STRIP :]
        for i in range(len(factors)):
            line[i] *= factors[i]


@inlined
def _add_angles(cos_cos: float, cos_sin: float, sin_cos: float, sin_sin: float) -> tuple[float, float, float, float]:
    """cos(u + v), cos(u − v), sin(u + v) and sin(u − v), from the products of u's waves with v's."""
    return cos_cos - sin_sin, cos_cos + sin_sin, sin_cos + cos_sin, sin_cos - cos_sin


@compiled
def feature_sums(rows: np.ndarray, bounds: np.ndarray, factors: np.ndarray, bases: Bases) -> np.ndarray:
    """The sum of the features over rows[:, bounds[k]:bounds[k + 1]], for each k.

    `rows` is (d, n) float32. `factors` is (n,) float32, or empty if every row counts once. The result is (keys, D)
    float64.
    """
    tiles = len(bases.starts) // TILE_BASES
    width = tiles * TILE_FEATURES
    strip = aligned(len(rows) * STRIP)
    waves = aligned(16 * STRIP)
    lanes = aligned(width * NARROW)
    sums = np.zeros((len(bounds) - 1, width))
    products = np.empty(width)
    for key in range(len(bounds) - 1):
        products[:] = 0
        for run in range(bounds[key], bounds[key + 1], FLOAT32_RUN):
            stop = min(run + FLOAT32_RUN, bounds[key + 1])
            for start in range(run, stop, STRIP):
                count = min(STRIP, stop - start)
                _load_strip(rows, start, count, strip)
                for tile in range(tiles):
                    _make_waves(strip, count, bases, tile, waves)
                    if count % NARROW:  # the last vector holds stale rows; zero u waves take them out
                        for wave in range(8):
                            waves[wave * STRIP + count : wave * STRIP + count + -count % NARROW] = 0
                    if len(factors):
                        _scale_u_waves(waves, factors[start : start + count])
                    _add_products(waves, count, lanes, tile)
            for product in range(width):
                products[product] += lane_sum(load_narrow(lanes, product * NARROW))
            lanes[:] = 0
        for pair in range(16 * tiles):  # one u with one v
            at = pair // 4 * 16 + pair % 4 * 2
            four = _add_angles(products[at], products[at + 1], products[at + 8], products[at + 9])
            for k in range(4):
                sums[key, k // 2 * (width // 2) + 2 * pair + k % 2] = bases.scale * four[k]
    return sums


@compiled
def write_features(rows: np.ndarray, first: int, bases: Bases, out: np.ndarray) -> None:
    """Fill `out`, (D, m) float64, with the features of rows[:, first:first + m]. Only the samples need them."""
    strip = aligned(len(rows) * STRIP)
    waves = aligned(16 * STRIP)
    wave = waves.reshape(16, STRIP)
    half = len(out) // 2
    scale = bases.scale
    for start in range(0, out.shape[1], STRIP):
        count = min(STRIP, out.shape[1] - start)
        _load_strip(rows, first + start, count, strip)
        for tile in range(len(out) // TILE_FEATURES):
            _make_waves(strip, count, bases, tile, waves)
            for pair in range(16):
                u = pair // 4 * 2
                v = 8 + pair % 4 * 2
                at = 2 * (16 * tile + pair)
                cos_u = wave[u]
                sin_u = wave[u + 1]
                cos_v = wave[v]
                sin_v = wave[v + 1]
                cos_plus = out[at, start:]
                cos_minus = out[at + 1, start:]
                sin_plus = out[half + at, start:]
                sin_minus = out[half + at + 1, start:]
                for i in range(count):
                    cos = scale * cos_u[i]
                    sin = scale * sin_u[i]
                    four = _add_angles(cos * cos_v[i], cos * sin_v[i], sin * cos_v[i], sin * sin_v[i])
                    cos_plus[i], cos_minus[i], sin_plus[i], sin_minus[i] = four
