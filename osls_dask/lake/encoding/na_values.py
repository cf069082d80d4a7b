"""The values that a user says stand for missing ones, such as -9999 or "n/a"."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# What programs write for a missing number or date.
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "Null", "None", "NaT")


@dataclass(frozen=True)
class NaValues:
    """Each is kept as text, as a command line gives it. One that reads as a number stands for that number too."""

    texts: tuple[str, ...] = ()

    @classmethod
    def join(cls, *lists: Iterable[str] | None) -> Self:
        """Join those of several places, such as a model and an estimate's options."""
        return cls(tuple(dict.fromkeys(text for texts in lists for text in texts or ())))

    @cached_property
    def numbers(self) -> list[float]:
        numbers = []
        for text in self.texts:
            with suppress(ValueError):
                numbers.append(float(text))
        return numbers

    @cached_property
    def words(self) -> list[str]:
        """Those that are no numbers."""
        return [text for text in self.texts if not NaValues((text,)).numbers]

    def holds(self, value: object) -> bool:
        """Whether one value, such as a label, stands for a missing one."""
        if isinstance(value, str):
            return any(text.strip() in (value, value.removesuffix(".0")) for text in self.texts)
        return not isinstance(value, bool) and value in self.numbers

    def as_nan(self, values: np.ndarray) -> np.ndarray:
        """Put NaN in their places among floats, which are compared at their own precision."""
        for number in self.numbers:
            with np.errstate(over="ignore"):
                is_missing = values == values.dtype.type(number)
            if is_missing.any():
                values = np.where(is_missing, np.nan, values)
        return values

    def as_null(self, texts: pa.Array) -> pa.Array:
        """Put null in their places among text."""
        return pc.if_else(pc.is_in(texts, self.as_bytes().cast(texts.type)), None, texts) if self.texts else texts

    def as_bytes(self) -> pa.LargeBinaryArray:
        """Their text, as Arrow holds it."""
        return pa.array([text.encode(errors="replace") for text in self.texts], pa.large_binary())


NO_NA_VALUES = NaValues()
