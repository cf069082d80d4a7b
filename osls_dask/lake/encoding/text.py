"""Arrow text columns: the normal form in which texts are compared, their buffers, and texts that read as numbers."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.lake.encoding.na_values import NaValues

NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"  # the text that Arrow casts to a float

# The types whose bytes can be read without a copy, and the type of their offsets.
OFFSET_TYPES = {pa.string(): np.int32, pa.binary(): np.int32, pa.large_string(): np.int64, pa.large_binary(): np.int64}


def normal_text(text: str) -> str:
    """The form in which labels, groups and levels are compared: without spaces around them, and in Unicode's NFC."""
    return unicodedata.normalize("NFC", text.strip())


def normal_texts(array: pa.Array) -> pa.Array:
    """Put a column of text or bytes into the form of `normal_text`. Trimmed ASCII text is returned unchanged."""
    if pa.types.is_dictionary(array.type):
        values = normal_texts(array.dictionary)
        return array if values is array.dictionary else values.take(array.indices)
    array = array if array.type in OFFSET_TYPES else plain_values(array)
    data, bounds = bytes_and_bounds(array)
    is_stated = bounds[:-1] < bounds[1:]
    ends = np.minimum(data.take(bounds[:-1][is_stated]), data.take(bounds[1:][is_stated] - 1))
    if ends.min(initial=255) > ord(" ") and data[bounds[0] : bounds[-1]].max(initial=0) < 128:
        return array
    coded = array.cast(pa.large_binary()).dictionary_encode()
    texts = (normal_text(text.decode(errors="surrogateescape")) for text in coded.dictionary.to_pylist())
    normal = pa.array([text.encode(errors="surrogateescape") for text in texts], pa.large_binary())
    return (normal.view(pa.large_string()) if is_text(array.type) else normal).take(coded.indices)


def bytes_and_bounds(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The buffer of n texts of one of the OFFSET_TYPES, and the n + 1 places at which they begin and end."""
    _, offsets, data = texts.buffers()
    offset_type = np.dtype(OFFSET_TYPES[texts.type])
    if not len(texts):
        return np.zeros(0, np.uint8), np.zeros(1, offset_type)
    bounds = np.frombuffer(offsets, offset_type, len(texts) + 1, offset_type.itemsize * texts.offset)
    return np.frombuffer(data or b"", np.uint8), bounds


def value_type(data_type: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not they are stored in a dictionary."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def is_text(data_type: pa.DataType) -> bool:
    """Whether a column of this type holds one text a row."""
    return value_type(data_type) in (pa.string(), pa.large_string(), pa.string_view())


def plain_values(array: pa.Array) -> pa.Array:
    """Decode any dictionary, and cast text to large_string, which every Arrow function accepts."""
    if pa.types.is_dictionary(array.type):
        return plain_values(array.dictionary).take(array.indices)
    if pa.types.is_binary_view(array.type):
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if is_text(array.type) else array


def stated_texts(array: pa.Array, na_values: NaValues) -> pa.Array:
    """Text without the spaces around it, and with null for what is blank or stands for missing."""
    trimmed = pc.ascii_trim_whitespace(na_values.as_null(plain_values(array)))
    return NaValues.join(na_values.texts, [""]).as_null(trimmed)


def not_numbers(texts: pa.Array) -> pa.Array:
    """The texts that do not read as numbers."""
    return texts.filter(pc.invert(pc.match_substring_regex(texts, NUMBER)))


def without_views(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast away the string views that Polars and deltalake use, since pyarrow cannot take rows from views."""
    data_type = _type_without_views(column.type)
    return column if data_type == column.type else column.cast(data_type)


def _type_without_views(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(data_type):
        return pa.large_string()
    if pa.types.is_binary_view(data_type):
        return pa.large_binary()
    if pa.types.is_dictionary(data_type) and pa.types.is_string_view(data_type.value_type):
        return pa.dictionary(data_type.index_type, pa.large_string())
    if pa.types.is_struct(data_type):
        return pa.struct([member.with_type(_type_without_views(member.type)) for member in data_type])
    if pa.types.is_list(data_type):
        return pa.list_(data_type.value_field.with_type(_type_without_views(data_type.value_type)))
    if pa.types.is_large_list(data_type):
        return pa.large_list(data_type.value_field.with_type(_type_without_views(data_type.value_type)))
    return data_type


def as_numpy(array: pa.Array) -> np.ndarray:
    """View an array of numbers, or copy it with NaN for its nulls."""
    if array.null_count or not len(array):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    # Arrow's own conversion imports pandas, which would be a sixth of a small job's time.
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    size = array.type.byte_width
    view = np.frombuffer(array.buffers()[1], f"{kind}{size}", len(array), array.offset * size)
    view.flags.writeable = False
    return view
