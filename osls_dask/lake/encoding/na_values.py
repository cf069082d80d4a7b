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
    """The user's codes for missing values, as text. A text that reads as a number also matches that number."""

    texts: tuple[str, ...] = ()

    @classmethod
    def join(cls, *lists: Iterable[str] | None) -> Self:
        """Join several lists of na_values, such as a model's and an estimate's."""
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
        """The texts that do not read as numbers."""
        return [text for text in self.texts if not NaValues((text,)).numbers]

    def holds(self, value: object) -> bool:
        """Whether one value, such as a label, stands for a missing one."""
        if isinstance(value, str):
            return any(text.strip() in (value, value.removesuffix(".0")) for text in self.texts)
        return not isinstance(value, bool) and value in self.numbers

    def as_nan(self, values: np.ndarray) -> np.ndarray:
        """Replace the na_values by NaN in an array of floats, comparing at the array's own precision."""
        for number in self.numbers:
            with np.errstate(over="ignore"):
                is_missing = values == values.dtype.type(number)
            if is_missing.any():
                values = np.where(is_missing, np.nan, values)
        return values

    def as_null(self, texts: pa.Array) -> pa.Array:
        """Replace the na_values by null in an array of text."""
        return pc.if_else(pc.is_in(texts, self.as_bytes().cast(texts.type)), None, texts) if self.texts else texts

    def as_bytes(self) -> pa.LargeBinaryArray:
        """The texts as an Arrow array of bytes."""
        return pa.array([text.encode(errors="replace") for text in self.texts], pa.large_binary())


NO_NA_VALUES = NaValues()
