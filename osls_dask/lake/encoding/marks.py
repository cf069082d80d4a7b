"""What a reader knows of a column beyond its name and its type. It travels in the metadata of the schema's fields."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

import pyarrow as pa

ALIASES = b"osls.aliases"
ON_REQUEST = b"osls.on_request"
ELEMENTS = b"osls.elements"
ELEMENT_NAMES = b"osls.element_names"


def marked(field: pa.Field, aliases: Sequence[str] = (), on_request: bool = False) -> pa.Field:
    """Give a column other names, which no other column may have; or keep it out of the default features."""
    marks = {ALIASES: json.dumps(list(aliases)) if aliases else "", ON_REQUEST: "true" if on_request else ""}
    return field.with_metadata({key: value for key, value in marks.items() if value})


def aliases_of(field: pa.Field) -> list[str]:
    """Its other names."""
    metadata = field.metadata
    return json.loads(metadata[ALIASES]) if metadata and ALIASES in metadata else []


def is_on_request(field: pa.Field) -> bool:
    """Whether it is a feature only if an option names it."""
    return ON_REQUEST in (field.metadata or {})


def list_of_named(value_type: pa.DataType, names: Iterable[object]) -> pa.DataType:
    """The type of a list whose elements have names, as genes do. It keeps them, and a hash of them."""
    texts = [str(name) for name in names]
    listed = json.dumps(texts).encode()
    metadata = {ELEMENTS: hashlib.sha256(listed).hexdigest(), ELEMENT_NAMES: zlib.compress(listed)}
    return pa.list_(pa.field("item", value_type, metadata=metadata), len(texts))


def elements_of(data_type: pa.DataType) -> str | None:
    """That hash, if it is such a list."""
    metadata = data_type.value_field.metadata if pa.types.is_fixed_size_list(data_type) else None
    return metadata[ELEMENTS].decode() if metadata and ELEMENTS in metadata else None


def element_names_of(data_type: pa.DataType) -> tuple[str, ...]:
    """Those names; none if it is no such list."""
    return _unpacked(data_type.value_field.metadata[ELEMENT_NAMES]) if elements_of(data_type) else ()


@lru_cache(maxsize=8)
def _unpacked(names: bytes) -> tuple[str, ...]:
    return tuple(json.loads(zlib.decompress(names)))
