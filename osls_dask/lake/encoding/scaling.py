"""A centre and a scale for each numeric input that are robust to outliers, and an asinh transform for heavy tails."""

from dataclasses import dataclass

import numpy as np

from osls_dask.maths.summaries.sketch import LEAST_ROWS

TAIL = 0.005  # the fraction of the rows, at each end, that may be outliers
# If one value fills NEARLY_ALWAYS of a column, the scale is raised until the ORDINARY quantile of the other values'
# distances from the centre is at most REACH standardised units.
NEARLY_ALWAYS = 0.8
ORDINARY = 0.9
REACH = 4.0

# A tail is judged by the distances from a class's median at these quantiles, each of which halves the rows beyond it.
RUNGS = 1 - 0.5 ** np.arange(1, 7)
# The tail is heavy if the distances grow by this factor, leaving out the largest step (a second mode, or outliers).
# A normal column grows by 2, an exponential by 4, a log-normal by 6 at σ = 1 and 25 at σ = 2, and a Cauchy by 16.
HEAVY_GROWTH = 12.0
LEAST_DISTANCES = 40  # nonzero distances, of all the classes together
LEAST_CLASS_DISTANCES = 500  # for one class to be judged alone
# Positive values also get the transform if their 90th percentile is over this many times their 10th, whether that is
# within the classes or between them. The factor is 9 for a uniform column, 22 for an exponential, 13 for a log-normal.
WIDE_SPAN = 100.0
ONE_SIDED = 10.0  # if one tail is this many times as long as the other, the origin is the short tail's end
KNEE = 0.1  # the fraction of the values, apart from those at the origin, that stay in the transform's linear range


@dataclass(frozen=True)
class Asinh:
    """asinh((x − origin) / knee), which is linear up to the knee, and logarithmic beyond it on either side."""

    origin: float
    knee: float

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Transform values of any shape."""
        with np.errstate(over="ignore"):
            return np.arcsinh((values - self.origin) / self.knee)

    def undo(self, transformed: float) -> float:
        """Invert the transform."""
        with np.errstate(over="ignore"):
            return float(np.nan_to_num(self.origin + self.knee * np.sinh(transformed)))


def fit_asinh(values: np.ndarray, classes: np.ndarray) -> Asinh | None:
    """Fit a transform if the (n,) values span orders of magnitude, or have heavy tails within their (n,) classes."""
    is_there = np.abs(values) < 1e300  # so that no difference overflows
    values = values[is_there]
    if _spans_magnitudes(values):
        return Asinh(0.0, _blurred_quantile(values[values > 0], KNEE))
    if not _has_heavy_tails(values, classes[is_there]):
        return None
    low, middle, high = (_blurred_quantile(values, level) for level in (TAIL, 0.5, 1 - TAIL))
    origin = middle
    if high - middle > ONE_SIDED * (middle - low):
        origin = low
    elif middle - low > ONE_SIDED * (high - middle):
        origin = high
    distances = np.abs(values[values != origin] - origin)
    return Asinh(float(origin), max(_blurred_quantile(distances, KNEE), 1e-300))


def robust_scaling(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (d,) medians of (n, d) rows, and their (d,) standard deviations after clipping outliers.

    Missing values are ignored. A column with fewer than LEAST_ROWS finite values gets centre 0 and scale 1.
    """
    centre = np.zeros(rows.shape[1])
    scale = np.ones(rows.shape[1])
    for index, column in enumerate(rows.T):
        values = column[np.isfinite(column)]
        if len(values) >= LEAST_ROWS:
            centre[index] = _blurred_quantile(values, 0.5)
            scale[index] = _scale(values, centre[index])
    return centre, scale


def _blurred_quantile(values: np.ndarray, level: float) -> float:
    """The mean of the LEAST_ROWS values around a quantile, since a model must not keep the value of one row."""
    start = int(np.clip(level * (len(values) - 1) - LEAST_ROWS // 2, 0, max(len(values) - LEAST_ROWS, 0)))
    run = np.sort(values)[start : start + LEAST_ROWS]
    middle = run[len(run) // 2]
    return float(middle + (run / len(run) - middle / len(run)).sum())  # exact if they are equal, and never infinite


def _scale(values: np.ndarray, centre: float) -> float:
    offsets = values / 2 - centre / 2  # halved, so that no difference of finite numbers overflows
    if not offsets.any():  # constant: only a change in proportion to the value itself should count
        return max(abs(centre), 1e-300) if centre else 1.0
    low = np.quantile(offsets, TAIL, method="higher")
    high = np.quantile(offsets, 1 - TAIL, method="lower")
    distances = np.abs(offsets[offsets != 0])
    reach = high / 2 - low / 2
    if not reach:  # nearly constant
        reach = np.median(distances) / 2
    with np.errstate(over="ignore"):
        pulled_in = np.clip(offsets / reach, low / reach - 2, high / reach + 2)
        scale = 2 * pulled_in.std() * reach
    if len(distances) <= (1 - NEARLY_ALWAYS) * len(values):
        scale = max(scale, _blurred_quantile(distances, ORDINARY) / REACH * 2)
    return float(np.clip(scale, 1e-300, 1e300))


def _spans_magnitudes(values: np.ndarray) -> bool:
    """Whether the values are amounts so widely spread that a linear scale would crush the small ones."""
    positive = values[values > 0]
    if len(positive) < LEAST_DISTANCES or (values < 0).mean() > TAIL:
        return False
    small, large = np.quantile(positive, [KNEE, 1 - KNEE], method="lower")
    return bool(large > WIDE_SPAN * small)


def _has_heavy_tails(values: np.ndarray, classes: np.ndarray) -> bool:
    """Test each large class, and all classes together, with distances in units of each class's median distance."""
    distances = np.abs(values - _class_medians(values, classes))
    classes = classes[distances > 0]
    distances = distances[distances > 0]
    if len(distances) < LEAST_DISTANCES:
        return False
    logs = np.log(distances)
    logs -= _class_medians(logs, classes)
    large = np.flatnonzero(np.bincount(classes) >= LEAST_CLASS_DISTANCES)
    return _is_heavy(logs) or any(_is_heavy(logs[classes == number]) for number in large)


def _is_heavy(log_distances: np.ndarray) -> bool:
    steps = np.diff(np.quantile(log_distances, RUNGS, method="lower"))
    return bool(steps.sum() - steps.max() > np.log(HEAVY_GROWTH))


def _class_medians(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each of (n,) values, the median of those of its class."""
    by_value = np.argsort(values)
    order = by_value[np.argsort(classes[by_value].astype(np.uint16), kind="stable")]  # 16 bits are sorted by radix
    sizes = np.bincount(classes)
    middles = np.cumsum(sizes) - sizes + (sizes - 1) // 2
    return values[order[middles[classes]]]
