"""From decoded values to the standardised inputs that a feature map reads. It is fitted once, and kept in a model."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from osls_dask.backends.rows import asinh_column, flag_missing, standardise_column, standardise_lists
from osls_dask.errors import InputError
from osls_dask.lake.encoding.categories import CategoryColumn, Levels
from osls_dask.lake.encoding.column import Column, Layout, input_places, value_places
from osls_dask.lake.encoding.missing import Missing, find_missing
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.encoding.scaling import Asinh, fit_asinh, robust_scaling
from osls_dask.maths.features.block import CLIP

SCORE_ROUNDING = 1e-4  # by which a stored probability may lie outside 0 to 1
FLAG = 2.0  # a missing-value flag's input when set, which moves a row as far as a different level would


class Part(NamedTuple):
    """How one column becomes inputs."""

    column: Column
    values: slice  # its place in a decoded row
    inputs: slice  # the place of its inputs, without any flag
    levels: Levels | None  # of a category
    asinh: Asinh | None
    flag: int | None  # the index of its missing-value flag, which other columns may share


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column's decoded values become standardised inputs.

    A number x becomes a *measure*, z = clip((x − centre) / scale, ±CLIP), after an asinh transform if the column has
    one. A missing number that is kept becomes 0, and sets a flag. Levels are encoded as categories.py says. Scores,
    flags and the inputs of levels have a centre of 0 and a scale of 1.
    """

    layout: Layout
    centre: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)
    # These are keyed by column name.
    asinhs: Mapping[str, Asinh] = field(default_factory=dict)
    levels: Mapping[str, Levels] = field(default_factory=dict)
    flagged: tuple[str, ...] = ()  # columns with their own flag. Other features that keep missing numbers share one

    @classmethod
    def fit(cls, layout: Layout, values: np.ndarray, classes: np.ndarray, level_texts: pa.Table | None = None) -> Self:
        """Fit to the pilot sample's decoded rows and (n,) class numbers. `level_texts` gives the levels their names."""
        places = zip(layout.columns, value_places(layout.columns), strict=True)
        own = {column.name: values[:, place] for column, place in places}
        numbers = [column.name for column in layout.features if isinstance(column, NumberColumn)]
        found = {name: fit_asinh(own[name][:, 0], classes) for name in numbers}
        asinhs = {name: asinh for name, asinh in found.items() if asinh}
        levels = {}
        for column in layout.features:
            if isinstance(column, CategoryColumn):
                texts = None if level_texts is None else level_texts[column.name]
                levels[column.name] = Levels.fit(column, own[column.name][:, 0], texts)
        flagged = tuple(name for name in _may_be_flagged(layout) if not np.isfinite(own[name]).all())
        layout = _with_added_inputs(layout, levels, flagged)
        layout.check_size()

        encoding = cls(layout, np.zeros(layout.n_inputs), np.ones(layout.n_inputs), asinhs, levels, flagged)
        for part in encoding.parts[: len(layout.features)]:
            if not part.levels:
                encoding.centre[part.inputs], encoding.scale[part.inputs] = robust_scaling(_transformed(part, values))
        return encoding

    def __post_init__(self) -> None:
        """Validate the encoding, since it may come from a file and the compiled steps check no bounds."""
        categories = {column.name for column in self.columns if isinstance(column, CategoryColumn)}
        numbers = {column.name for column in self.layout.features if isinstance(column, NumberColumn)}
        if set(self.levels) != categories or not set(self.asinhs) <= numbers:
            raise ValueError("its encoding is of other columns")
        if self.layout != _with_added_inputs(self.layout, self.levels, self.flagged):
            raise ValueError("its columns do not have the inputs of its encoding")

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.layout.columns

    @property
    def keeps_missing(self) -> bool:
        """Whether no row is ever dropped."""
        return all(column.keeps_missing for column in self.columns)

    @property
    def is_plain(self) -> bool:
        """Whether the encoding only centres and scales."""
        return not (self.asinhs or self.levels or any(column.keeps_missing for column in self.columns))

    @cached_property
    def parts(self) -> list[Part]:
        """A part for each column. A flag follows its column's measures; the shared flag follows its last column's."""
        places = dict(zip((column.name for column in self.columns), input_places(self.columns), strict=True))
        sharing = [name for name in _may_be_flagged(self.layout) if name not in self.flagged]
        flags = {name: places[name].stop - 1 for name in self.flagged}
        if sharing:
            flags |= dict.fromkeys(sharing, places[sharing[-1]].stop - 1)
        parts = []
        for column, values in zip(self.columns, value_places(self.columns), strict=True):
            levels = self.levels.get(column.name)
            start = places[column.name].start
            inputs = slice(start, start + (levels.n_inputs if levels else column.width))
            parts.append(Part(column, values, inputs, levels, self.asinhs.get(column.name), flags.get(column.name)))
        return parts

    @cached_property
    def is_measure(self) -> np.ndarray:
        """(d,): False for the inputs of levels and for flags, which have no unit and cannot drift."""
        is_measure = np.zeros(self.layout.n_inputs, bool)
        for part in self.parts:
            is_measure[part.inputs] = part.levels is None
        return is_measure

    @property
    def levels_by_index(self) -> dict[int, Levels]:
        """The levels of each category, under its index among the columns."""
        return {index: part.levels for index, part in enumerate(self.parts) if part.levels}

    def part_of(self, index: int) -> Part:
        """The part that the input at this index belongs to."""
        return self.parts[bisect_right(self.parts, index, key=lambda part: part.inputs.start) - 1]

    def name_of(self, index: int) -> str:
        """The name of a measure in a result."""
        part = self.part_of(index)
        return part.column.value_names[index - part.inputs.start]

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Turn n decoded rows into (n, d) inputs in float64, as the driver does."""
        inputs = np.zeros((len(values), self.layout.n_inputs))
        for part in self.parts:
            if part.levels:
                placed = np.empty((part.levels.n_inputs, len(values)), np.float32)
                part.levels.place(values[:, part.values.start].copy(), placed)
                inputs[:, part.inputs] = placed.T
                continue
            with np.errstate(over="ignore"):
                measures = (_transformed(part, values) - self.centre[part.inputs]) / self.scale[part.inputs]
            is_missing = ~np.isfinite(values[:, part.values])
            inputs[:, part.inputs] = np.where(is_missing, 0, np.clip(measures, -CLIP, CLIP))
            if part.flag is not None:
                inputs[is_missing.any(axis=1), part.flag] = FLAG
        return inputs

    def in_user_units(self, index: int, standardised: float) -> float:
        """Convert a standardised value of one measure back to the column's own units."""
        value = float(self.centre[index] + self.scale[index] * standardised)
        asinh = self.part_of(index).asinh
        return asinh.undo(value) if asinh else value


class Encoder:
    """An encoding, ready to run on one batch after another."""

    def __init__(self, encoding: Encoding) -> None:
        self._layout = encoding.layout
        self._parts = encoding.parts
        self._flags = sorted({part.flag for part in self._parts if part.flag is not None})
        self._centre = encoding.centre.copy()  # an array from a file is read-only, and Numba would compile again for it
        self._inverse_scale = 1 / encoding.scale
        self._scalings = list(zip(self._centre.tolist(), self._inverse_scale.tolist(), strict=True))

    def encode(self, values: Sequence[np.ndarray], wanted: np.ndarray, out: np.ndarray, origin: str) -> Missing:
        """Write n rows to the first columns of `out`, (d, at least n) float32, and say which must be dropped.

        `values` has an entry for each column. Only the rows that the (n,) mask marks as wanted are checked.
        """
        out[self._flags, : len(wanted)] = 0
        doubtful = []  # `_standardise` fails on any missing value, so the other columns need no second look
        for index, part in enumerate(self._parts):
            if part.levels:
                part.levels.place(values[index], out[part.inputs])
            elif self._standardise(part, values[index], out):
                continue
            else:
                _clip_and_flag(part, values[index], out)
            if not part.column.keeps_missing:
                doubtful.append(index)
        missing = find_missing(values, wanted, doubtful)
        if self._layout.scores:
            _check_scores(out[self._layout.score_inputs, : len(wanted)], wanted & ~missing.rows, origin)
        return missing

    def _standardise(self, part: Part, values: np.ndarray, out: np.ndarray) -> bool:
        """Write a column's measures to their place in `out`. Return False if any is NaN or beyond the clip."""
        inputs = part.inputs
        if values.ndim == 2:
            return standardise_lists(values, self._centre[inputs], self._inverse_scale[inputs], out[inputs])
        if part.asinh:
            values = asinh_column(values, part.asinh.origin, 1 / part.asinh.knee)
        centre, inverse_scale = self._scalings[inputs.start]
        return standardise_column(values, centre, inverse_scale, out[inputs.start])


def _clip_and_flag(part: Part, values: np.ndarray, out: np.ndarray) -> None:
    """Clip a column's measures. If the column keeps missing values, set those to 0 and flag them."""
    written = out[part.inputs, : len(values)]
    np.clip(written, -CLIP, CLIP, out=written)
    if part.column.keeps_missing:
        flags = np.empty(len(values), np.float32) if part.flag is None else out[part.flag]  # a score has no flag
        flag_missing(values.reshape(len(values), -1), np.float32(FLAG), out[part.inputs], flags)


def _transformed(part: Part, values: np.ndarray) -> np.ndarray:
    """One column's (n, width) values from decoded rows, after any asinh transform."""
    own = values[:, part.values]
    return part.asinh.apply(own) if part.asinh else own


def _may_be_flagged(layout: Layout) -> list[str]:
    keeping = [column for column in layout.features if column.keeps_missing]
    return [column.name for column in keeping if not isinstance(column, CategoryColumn)]


def _with_added_inputs(layout: Layout, levels: Mapping[str, Levels], flagged: Sequence[str]) -> Layout:
    """Set each column's `added_inputs`. The shared flag counts for the last column that shares it."""
    sharing = [name for name in _may_be_flagged(layout) if name not in flagged]
    added = dict.fromkeys([*flagged, *sharing[-1:]], 1) | {name: one.n_inputs - 1 for name, one in levels.items()}
    features = tuple(replace(column, added_inputs=added.get(column.name, 0)) for column in layout.features)
    return Layout(features, layout.scores)


def _check_scores(scores: np.ndarray, used: np.ndarray, origin: str) -> None:
    """Refuse scores outside 0 to 1. Logits, percentages or a code for "none" would otherwise be silently misread."""
    outside = used & (np.abs(scores - 0.5) > 0.5 + SCORE_ROUNDING)
    if outside.any():
        raise InputError(
            f"The score_columns (--score-columns) of {origin} hold {scores[outside][0]:g}, which is outside 0 to 1. "
            "Store probabilities in them, and null where there is none."
        )
