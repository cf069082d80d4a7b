"""The error for bad input, and how messages quote the user's text."""

from collections.abc import Iterable


class InputError(ValueError):
    """The data, a file or an option cannot be used. The message gives the cause and the remedy."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote some names for a message, and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"
