"""Compiled steps between the columns and the feature map: hash and encode categories, standardise, sample, sort."""

import numpy as np

from osls_dask.backends.jit import compiled, inlined
from osls_dask.maths.features.block import CLIP

HASH_RANGE = 2**53  # a row is drawn when its hash, from 0 up to this, is below this times its probability
LEAST_LEVEL_HASH = 2**52  # a level's hash is a whole number from this up to twice this, which a float64 holds exactly
STRIP = 1024  # rows that are worked on at a time, so that they stay in the cache
SLOTS_EACH = 16  # hash-table slots per level of a vocabulary, at least, so that collisions are rare
LOWER_CASE = 0x20  # the bit that makes an ASCII letter lower case
TRUE = int.from_bytes(b"true")
FALSE = int.from_bytes(b"false")


@compiled
def standardise_column(values: np.ndarray, centre: float, inverse_scale: float, out: np.ndarray) -> bool:
    """Write one column's standardised values. Return False if any is NaN or too large; the caller must then clip."""
    wild = np.uint32(0)
    for i in range(len(values)):
        z = np.float32((np.float64(values[i]) - centre) * inverse_scale)  # float32 would lose the data to an offset
        wild = np.uint32(wild | (not abs(z) <= np.float32(CLIP)))
        out[i] = z
    return not wild


@compiled
def standardise_lists(values: np.ndarray, centre: np.ndarray, inverse_scale: np.ndarray, out: np.ndarray) -> bool:
    """Do as `standardise_column` does for a list column: `values` is (n, width), and `out` (width, at least n)."""
    tame = True
    line = np.empty(256, values.dtype)
    for start in range(0, len(values), len(line)):  # transposed in strips that stay in the cache
        strip = values[start : start + len(line)]
        for j in range(values.shape[1]):
            for i in range(len(strip)):
                line[i] = strip[i, j]
            tame &= standardise_column(line[: len(strip)], centre[j], inverse_scale[j], out[j, start:])
    return tame


@compiled
def flag_missing(values: np.ndarray, flag: np.float32, measures: np.ndarray, flags: np.ndarray) -> None:
    """Where (n, width) values are not finite, write 0 to the (width, at least n) measures and `flag` to the flags."""
    for start in range(0, len(values), STRIP):
        strip = values[start : start + STRIP]
        strip_flags = flags[start:]
        for j in range(values.shape[1]):
            line = measures[j, start:]
            for i in range(len(strip)):
                is_there = abs(strip[i, j]) < np.inf
                line[i] = line[i] if is_there else np.float32(0)
                strip_flags[i] = strip_flags[i] if is_there else flag


@compiled
def asinh_column(values: np.ndarray, origin: float, inverse_knee: float) -> np.ndarray:
    """Return asinh((values − origin) × inverse_knee) in float64, with NaN for what is not finite."""
    out = np.empty(len(values))
    for i in range(len(values)):
        value = np.float64(values[i])
        ratio = (value - origin) * inverse_knee
        size = min(abs(ratio), 1e150)  # whose square is finite
        out[i] = np.copysign(_log(size + np.sqrt(size * size + 1)), ratio) + (value - value)
    return out


@inlined
def _log(x: float) -> float:
    """The logarithm of x ≥ 1, to 13 digits. Unlike the C library's, it lets a loop be vectorised."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # those are the bits of √½, so the mantissa is from √½ to √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    t = (mantissa - 1) / (mantissa + 1)
    s = t * t
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13 + s * (1 / 15)))))))
    return float(np.int32(exponent) * np.log(2.0) + 2 * t * series)


@compiled
def hash_texts(data: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Hash the bytes between each two of the n + 1 bounds, by FNV-1a. Models depend on it, so it cannot change.

    A whole number is hashed without any zeros after a point, so that "7.0" is "7". The words true and false are
    "1" and "0" in any letter case, since a CSV file that has no other word in the column gives them as booleans.
    """
    out = np.empty(len(bounds) - 1)
    for i in range(len(out)):
        state = seed
        digit = _digit_of_truth(data, bounds[i], bounds[i + 1])
        stop = bounds[i] + 1 if digit else _end_of_level(data, bounds[i], bounds[i + 1])
        for place in range(bounds[i], stop):
            state = (state ^ np.uint64(digit if digit else data[np.uintp(place)])) * np.uint64(0x100000001B3)
        out[i] = LEAST_LEVEL_HASH + np.int64(_hash(state) >> np.uint64(12))
    return out


@inlined
def _digit_of_truth(data: np.ndarray, start: int, stop: int) -> int:
    """The byte "1" if the bytes spell true, "0" if they spell false, and else 0."""
    if not 4 <= stop - start <= 5 or data[stop - 1] | LOWER_CASE != ord("e"):
        return 0
    word = 0
    for place in range(start, stop):
        word = word << 8 | (data[place] | LOWER_CASE)
    return ord("1") if word == TRUE else ord("0") if word == FALSE else 0


@inlined
def _end_of_level(data: np.ndarray, start: int, stop: int) -> int:
    """The index of the decimal point, if the bytes are a whole number such as "7.00"; otherwise `stop`."""
    point = stop - 1
    while point > start and data[point] == ord("0"):
        point -= 1
    if not start < point < stop - 1 or data[point] != ord("."):
        return stop
    for place in range(start, point):
        if not (ord("0") <= data[place] <= ord("9") or (place == start and data[place] == ord("-"))):
            return stop
    return point


@compiled
def look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return table[indices], with the last entry for an index that is out of range."""
    out = np.empty(len(indices))
    last = np.uintp(len(table) - 1)
    for i in range(len(indices)):
        out[i] = table[min(np.uintp(indices[i]), last)]
    return out


@compiled
def place_one_hot(hashes: np.ndarray, listed: np.ndarray, height: np.float32, out: np.ndarray) -> None:
    """One-hot encode: write `height` to the input of each row's level, or to the last of k + 1 inputs if not listed."""
    for start in range(0, len(hashes), STRIP):
        strip = hashes[start : start + STRIP]
        other = out[len(listed), start:]
        other[: len(strip)] = height
        for j in range(len(listed)):
            line = out[j, start:]
            level = listed[j]
            for i in range(len(strip)):
                line[i] = height if strip[i] == level else np.float32(0)
                other[i] -= line[i]


@compiled
def place_on_sphere(
    bits: np.ndarray, vocabulary: np.ndarray, radius: np.float32, outer_radius: np.float32, out: np.ndarray
) -> None:
    """Map each of n level hashes (as uint64) to a pseudo-random point on a sphere, in the (k, at least n) `out`.

    If a vocabulary of hashes is given, a level that is not in the vocabulary lies at `outer_radius`.
    """
    table = _hash_table(vocabulary)
    lows = np.empty(STRIP, np.uint32)
    highs = np.empty(STRIP, np.uint32)
    sizes = np.empty(STRIP, np.float32)
    for start in range(0, len(bits), STRIP):
        strip = bits[start : start + STRIP]
        for i in range(len(strip)):
            lows[i] = strip[i]
            highs[i] = strip[i] >> np.uint64(32)
            sizes[i] = 0
        for j in range(len(out)):
            line = out[j, start:]
            step = np.uint32(j * 0x9E3779B9)
            for i in range(len(strip)):
                line[i] = _coordinate(np.uint32(lows[i] + step), highs[i])
                sizes[i] += line[i] * line[i]
        for i in range(len(strip)):
            sizes[i] = radius / np.sqrt(sizes[i])
        if len(vocabulary):
            for i in range(len(strip)):
                if table[_slot_of(table, strip[i])] == 0:
                    sizes[i] *= outer_radius / radius
        for j in range(len(out)):
            line = out[j, start:]
            for i in range(len(strip)):
                line[i] *= sizes[i]


@inlined
def _hash_table(bits: np.ndarray) -> np.ndarray:
    """A table of these hashes, whose size is a power of two, and whose free slots are 0."""
    size = 1
    while size < SLOTS_EACH * len(bits):
        size *= 2
    table = np.zeros(size, np.uint64)
    for level in bits:
        table[_slot_of(table, level)] = level
    return table


@inlined
def _slot_of(table: np.ndarray, level: np.uint64) -> np.uint64:
    """The slot that holds a hash, or else the free slot where the hash would go."""
    mask = np.uint64(len(table) - 1)
    slot = level & mask
    while table[slot] != level and table[slot] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inlined
def _coordinate(low: np.uint32, high: np.uint32) -> np.float32:
    """A bell-shaped number that is never 0: the sum of the halves of a 32-bit hash, which vectorises well."""
    state = np.uint32(np.uint32(low ^ (low >> np.uint32(16))) * np.uint32(0x85EBCA6B) + high)
    state = np.uint32(np.uint32(state ^ (state >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    state = np.uint32(state ^ (state >> np.uint32(16)))
    return np.float32(np.int32((state & np.uint32(0xFFFF)) + (state >> np.uint32(16)))) - np.float32(65535.5)


@inlined
def _hash(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@compiled
def draw(stream: np.uint64, first_row: int, keys: np.ndarray, rates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, 0 if it is not drawn, 1 for sample A and 2 for sample B.

    The outcome depends on the stream, the row's number, its key's rate and its weight, and on nothing else. `weights`
    is empty if every row weighs 1.
    """
    out = np.empty(len(keys), np.uint8)
    highest = 0.0
    for rate in rates:  # an array's own max takes longer to compile than all the rest of this
        highest = max(highest, rate)
    step = np.uint64(0x9E3779B97F4A7C15)
    start = stream + np.uint64(first_row) * step
    for block in range(0, len(keys), 64):
        # Nearly every block of a large job has no drawn row, which this vectorised loop finds without the keys.
        stop = min(block + 64, len(keys))
        lowest = np.uint64(HASH_RANGE)
        for i in range(64):
            lowest = min(lowest, _hash(start + np.uint64(block + i) * step) >> np.uint64(11))
        heaviest = 0.0 if len(weights) else 1.0
        for weight in weights[block:stop]:
            heaviest = max(heaviest, weight)
        out[block:stop] = 0
        if lowest < highest * heaviest * HASH_RANGE:
            for i in range(block, stop):
                bits = _hash(start + np.uint64(i) * step)
                probability = rates[keys[i]] * (weights[i] if len(weights) else 1.0)
                is_drawn = np.int64(bits >> np.uint64(11)) + 1 <= probability * HASH_RANGE
                out[i] = is_drawn * (np.uint64(1) + (bits & np.uint64(1)))
    return out


def order_by_key(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort row indices stably, so that key k has order[bounds[k]:bounds[k + 1]]. Rows with higher keys come last."""
    if len(keys) and keys.min() == keys.max():
        return np.arange(len(keys), dtype=np.uint32), np.where(np.arange(n_keys + 1) > keys[0], len(keys), 0)
    order, bounds = np.empty(len(keys), np.uint32), np.zeros(n_keys + 3, np.int64)
    _counting_sort(keys, order, bounds)
    return order, bounds[: n_keys + 1]


@compiled
def _counting_sort(keys: np.ndarray, order: np.ndarray, bounds: np.ndarray) -> None:
    """bounds[k + 1] moves from the start of key k's rows to their end."""
    n_keys = len(bounds) - 3
    for key in keys:
        bounds[np.uintp(min(key, n_keys) + 2)] += 1
    for k in range(1, len(bounds)):
        bounds[k] += bounds[k - 1]
    for i in range(len(keys)):
        cursor = np.uintp(min(keys[i], n_keys) + 1)
        order[np.uintp(bounds[cursor])] = i
        bounds[cursor] += 1


@compiled
def gather(rows: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """Copy rows[:, order] to the start of `out`. Both are (d, any)."""
    for column in range(len(rows)):
        source = rows[column]
        sink = out[column]
        for i in range(len(order)):
            sink[i] = source[order[i]]
