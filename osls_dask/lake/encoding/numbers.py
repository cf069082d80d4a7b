"""The plain kind of column: one integer, float, boolean or decimal a row, or a text that reads as one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.text import as_numpy, is_text, not_numbers, stated_texts, value_type

SHOWN_CHARACTERS = 60  # of a text that is no number


def is_number(data_type: pa.DataType) -> bool:
    """Whether a column of this type holds one number a row."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(value_type(data_type)) for check in checks)


def stored_array(array: pa.Array) -> pa.Array:
    """The storage array of an extension type, such as a tensor. Any other array is returned unchanged."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def as_floats(array: pa.Array) -> np.ndarray:
    """Convert to (n,) float32 or float64, with NaN for null. Floats without nulls are not copied."""
    if array.type not in (pa.float32(), pa.float64()):
        array = array.cast(pa.float64(), safe=False)
    return as_numpy(array)


@dataclass(frozen=True)
class NumberColumn(Column):
    """A column of one number a row. Its values are (n,)."""

    @property
    def width(self) -> int:
        return 1

    @property
    def expected(self) -> str:
        return "one number"

    def takes(self, data_type: pa.DataType) -> bool:
        return is_number(data_type) or is_text(data_type)

    def decode(self, array: pa.Array, origin: str, na_values: NaValues) -> np.ndarray:
        if isinstance(array, pa.FloatArray | pa.DoubleArray):  # the usual case, which wide rows meet very often
            return na_values.as_nan(as_floats(array))
        array = stored_array(array)
        self.check_type(array.type, origin)
        if pa.types.is_null(array.type):
            return np.full(len(array), np.nan)
        if is_text(array.type):
            array = self._read_text(array, origin, na_values)
        return na_values.as_nan(as_floats(array))

    def _read_text(self, array: pa.Array, origin: str, na_values: NaValues) -> pa.Array:
        texts = stated_texts(array, na_values)
        try:
            return texts.cast(pa.float64())
        except pa.ArrowInvalid:
            text = pa.concat_arrays([not_numbers(texts), texts.drop_null()])[0].as_py()
            raise InputError(
                f"Column {self.name!r} of {origin} holds the string {text[:SHOWN_CHARACTERS]!r}, which is no number. "
                "If it stands for a missing one, name it in na_values (--na-values). If the column is a category, "
                "fit with it in categorical (--categorical)."
            ) from None
