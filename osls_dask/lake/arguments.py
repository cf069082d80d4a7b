"""Read small arguments: find a file, parse JSON, and match a value that the user typed as text."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar
from unicodedata import normalize

from osls_dask.errors import InputError, listing
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location, PathLike

Value = TypeVar("Value")


def find_file(path: PathLike, role: str) -> DataFile:
    """The one file at a path or URL. `role` is what a refusal calls it."""
    location = Location.parse(path)
    found = location.find()
    if found is None or found.size is None:
        raise InputError(f"There is no file at {location}. Give the path of {role}.")
    return DataFile(location, found.size, found.modified_ns)


def read_json(location: Location, remedy: str) -> Any:
    """Read a JSON file. A repeated key is refused, since all but its last value would be lost."""

    def read() -> bytes:
        with location.open() as stream:
            return bytes(stream.read())

    try:
        return json.loads(location.retrying(read), object_pairs_hook=_without_repeats)
    except (ValueError, PermissionError) as error:
        raise InputError(f"Cannot read {location} as JSON: {error}. {remedy}") from None


def meant_by(given: object, values: Iterable[Value]) -> list[Value]:
    """Find the values whose text equals `given`; or failing that, those that `given` spells in another way."""
    values = list(values)
    return [value for value in values if str(value) == str(given)] or [
        value for value in values if _spells(str(given).strip(), value)
    ]


def _spells(text: str, value: object) -> bool:
    if isinstance(value, str):  # an accent can be written in two ways that look the same
        return normalize("NFC", text) == normalize("NFC", value.strip())
    if value is None:
        return text.lower() == "null"
    if isinstance(value, bool):
        return text.lower() in (str(value).lower(), str(int(value)))
    if isinstance(value, int | float):
        with suppress(InvalidOperation):
            return Decimal(text) == Decimal(str(value))
    return False


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    whole = dict(pairs)
    if len(whole) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        raise ValueError(f"it has the key {listing(key for key in counts if counts[key] > 1)} more than once")
    return whole
