"""Check that a manifest has the types that its readers count on."""

from typing import Any


def check_shape(value: Any, shape: Any, name: str = "manifest") -> None:
    """A shape is a dict or a list of one shape, or a type or a tuple of them. `int` stands for a count."""
    if isinstance(shape, dict) and isinstance(value, dict):
        for key, inner in shape.items():
            check_shape(value[key], inner, key)
    elif isinstance(shape, list) and isinstance(value, list):
        for item in value:
            check_shape(item, shape[0], name)
    elif isinstance(shape, dict | list) or not any(
        _is(value, kind) for kind in (shape if isinstance(shape, tuple) else [shape])
    ):
        raise ValueError(f"its {name} has the wrong type")


def _is(value: Any, kind: type) -> bool:
    return type(value) is int and 0 <= value < 2**63 if kind is int else isinstance(value, kind)
