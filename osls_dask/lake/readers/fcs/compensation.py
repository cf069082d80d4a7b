"""The spillover matrix of a file, which FlowIO does not apply."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from osls_dask.errors import InputError, listing
from osls_dask.lake.readers.fcs.channels import COMPENSATED, Channel, offered

KEYWORDS = ("spillover", "spill", "comp")  # as FlowIO spells them: without any $, in lower case
MOST_CONDITION = 1e12  # beyond it, the inverse of a matrix is mostly rounding
EXPORT_COMPENSATED = "Export the file again with its compensated channels."


class Compensation(NamedTuple):
    """The inverse of a spillover matrix."""

    places: list[int]
    inverse: np.ndarray

    def apply(self, events: np.ndarray) -> None:
        """Compensate (n, channels) scaled events in place."""
        with np.errstate(invalid="ignore", over="ignore"):  # such events are missing values
            events[:, self.places] = events[:, self.places] @ self.inverse


def compensation_of(
    version: str, keywords: Mapping[str, str], channels: Sequence[Channel], origin: str
) -> Compensation | None:
    """What is still to be applied to the file's events, if anything."""
    if version == "2.0" and keywords.get("apply compensation", "").strip().upper() == "TRUE":
        return None  # FACSDiva compensates what it exports in this version, and only in this one
    names, spillover = _spillover(keywords, channels, origin)
    if np.array_equal(spillover, np.eye(len(names))):
        return None
    found = [_channel_called(name, channels) for name in names]
    kept = offered(channels)
    is_raw = np.array([channel is not None for channel in found])
    if not any(channel in kept for channel in found) and any(channel.is_compensated for channel in channels):
        return None
    if not is_raw.any() or spillover[np.ix_(~is_raw, is_raw)].any():
        lacking = [name for name, channel in zip(names, found, strict=True) if channel is None]
        raise InputError(
            f"{origin} cannot be compensated: its spillover matrix needs the channels {listing(lacking)}, whose raw "
            f"values it lacks. {EXPORT_COMPENSATED}"
        )
    spillover = spillover[np.ix_(is_raw, is_raw)]
    places = [channel.place for channel in found if channel]
    if len(set(places)) < len(places) or not np.linalg.cond(spillover) < MOST_CONDITION:
        raise InputError(f"The spillover matrix of {origin} cannot be inverted. {EXPORT_COMPENSATED}")
    return Compensation(places, np.linalg.inv(spillover))


def _spillover(keywords: Mapping[str, str], channels: Sequence[Channel], origin: str) -> tuple[list[str], np.ndarray]:
    """The names of n channels, and (n, n): the part of each row's dye that each column's detector sees."""
    for keyword in KEYWORDS:
        count, *entries = (entry.strip() for entry in keywords.get(keyword, "").strip().rstrip(",").split(","))
        size = int(count) if count.isdecimal() else 0
        if keyword == "comp" and len(entries) == size**2 and size == len(channels):  # in the parameters' order
            entries = [*(channel.stored_name for channel in channels), *entries]
        # Any other $COMP without names, like $DFCiTOj, records what the instrument has subtracted already.
        if not entries or (keyword == "comp" and len(entries) != size + size**2):
            continue
        try:
            matrix = np.array(entries[size:], float).reshape(size, size)
            return entries[:size], np.asarray_chkfinite(matrix)
        except ValueError:
            raise InputError(
                f"The keyword {keyword.upper()} of {origin} is no spillover matrix: a count n, n channels and n × n "
                f"numbers. {EXPORT_COMPENSATED}"
            ) from None
    return [], np.eye(0)


def _channel_called(name: str, channels: Sequence[Channel]) -> Channel | None:
    """The raw channel that a matrix means. Some writers give its marker or its number."""
    name = COMPENSATED.sub("", name)
    raw = [channel for channel in channels if not channel.is_compensated]
    matches = (
        [channel for channel in raw if channel.name == name]
        or [channel for channel in raw if channel.marker == name]
        or [channel for channel in raw if str(channel.place + 1) == name]
    )
    return matches[0] if len(matches) == 1 else None
