"""Write any dataclass or named tuple of numbers, texts and arrays to an archive, and read it back by its types."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from osls_dask.store.archive import Archive

Value = TypeVar("Value")
ARRAY_TYPES = {name: np.dtype(name) for name in ("float64", "float32", "int64")}  # an int64 must be below 2⁵³


def encode(value: object, folder: str) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the value's entry for a manifest, and its arrays, which are numbered within the folder."""
    arrays: dict[str, np.ndarray] = {}

    def encode_array(array: np.ndarray | pa.Array) -> object:
        if isinstance(array, pa.Array):  # of bytes; Latin-1 maps every byte to a character
            return [None if text is None else text.decode("latin-1") for text in array.to_pylist()]
        if isinstance(array, np.generic):
            return array.item()
        arrays[name := f"{folder}/{len(arrays)}"] = array
        return {"array": name, "type": array.dtype.name}

    return msgspec.to_builtins(value, enc_hook=encode_array, str_keys=True), arrays


def decode(entry: Any, kind: type[Value], archive: Archive) -> Value:
    """Read what `encode` gave. Raises ValueError or msgspec.ValidationError if it is not of that kind."""

    def decode_array(array_kind: type, stored: Any) -> object:
        if array_kind is pa.Array:
            return pa.array([None if text is None else text.encode("latin-1") for text in stored], pa.large_binary())
        return archive.array(stored["array"]).astype(ARRAY_TYPES[stored["type"]])

    return msgspec.convert(entry, kind, dec_hook=decode_array, str_keys=True)
