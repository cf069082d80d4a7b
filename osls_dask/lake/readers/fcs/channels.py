"""What a file's channels are called, and which of them are no measurements of a cell."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.column import marked
from osls_dask.lake.encoding.names import folded

COMPENSATED = re.compile(r"^(FJ)?Comp-", re.IGNORECASE)  # as FlowJo exports a channel that it has compensated
# The clock, and the numbers of events and of concatenated files. HDR-* are those of a MACSQuant.
BOOKKEEPING = re.compile(
    r"time([\W_].*|stamp)?|hdr-(t|ce|se|v)|index"
    r"|(event|cell|file|sample|original)s?[\W_]*(n[or]|num(ber)?|count(er)?|id|index)?\W*",
    re.IGNORECASE,
)


class Channel(NamedTuple):
    """One parameter of a file."""

    place: int  # among the numbers of an event
    stored_name: str  # $PnN
    marker: str  # $PnS, which may be empty

    @property
    def name(self) -> str:
        """The same in a raw file and in a compensated export of it."""
        return COMPENSATED.sub("", self.stored_name)

    @property
    def is_compensated(self) -> bool:
        return self.name != self.stored_name


def offered(channels: Sequence[Channel]) -> list[Channel]:
    """An export may hold a channel both raw and compensated. Then only the latter counts."""
    compensated = {channel.name for channel in channels if channel.is_compensated}
    return [channel for channel in channels if channel.is_compensated or channel.name not in compensated]


def names_without_markers(files: Iterable[Sequence[Channel]]) -> set[str]:
    """The channels that some file does not know by a marker. They go by their names in all of the files."""
    names = set()
    for channels in files:
        markers = _markers(channels)
        names |= {folded(channel.name) for channel in channels if channel not in markers}
    return names


def schema_of(channels: Sequence[Channel], without_markers: Collection[str] = ()) -> pa.Schema:
    """A column for each channel. It is called by its marker, which another panel may put on another detector."""
    markers = _markers(channels)
    uses = Counter(folded(channel.name) for channel in channels)
    fields = []
    for channel in channels:
        names = [channel.name, channel.stored_name] if uses[folded(channel.name)] == 1 else []
        if channel in markers:
            is_first = folded(channel.name) not in without_markers
            names.insert(0 if is_first else len(names), channel.marker)
        first, *aliases = dict.fromkeys(names or [channel.name])
        is_bookkeeping = bool(BOOKKEEPING.fullmatch(channel.name))
        fields.append(marked(pa.field(first, pa.float64()), aliases, on_request=is_bookkeeping))
    return pa.schema(fields)


def check_unambiguous(channels: Sequence[Channel], asked: Iterable[str], origin: str) -> None:
    """Refuse a marker that several channels have, as the area and the height of one detector often do."""
    for name in set(map(folded, asked)) - {folded(channel.name) for channel in channels}:
        bearers = [channel for channel in channels if folded(channel.marker) == name]
        if len(bearers) > 1:
            raise InputError(
                f"The marker {bearers[0].marker!r} is on the channels {listing(one.name for one in bearers)} of "
                f"{origin}. Name one of those instead, in the fit too if it is a feature."
            )


def _markers(channels: Sequence[Channel]) -> set[Channel]:
    """Those whose marker is no other channel's, and is no channel's name."""
    names = {folded(name) for channel in channels for name in (channel.name, channel.stored_name)}
    uses = Counter(folded(channel.marker) for channel in channels)
    return {one for one in channels if one.marker and uses[folded(one.marker)] == 1 and folded(one.marker) not in names}
