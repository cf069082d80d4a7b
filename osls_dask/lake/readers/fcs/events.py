"""One file's keywords, checked where FlowIO would misread them in silence; and its events, a slice at a time."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, Self

import numpy as np

from osls_dask.errors import InputError
from osls_dask.lake.readers.fcs.channels import Channel, offered
from osls_dask.lake.readers.fcs.compensation import Compensation, compensation_of
from osls_dask.lake.readers.sliced_files import FileFormat
from osls_dask.lake.storage.listing import DataFile

FCS = FileFormat("FCS", ".fcs", module="flowio", extra="fcs")
VERSIONS = ("2.0", "3.0", "3.1")
BITS = {"I": {8, 16, 32}, "F": {32}, "D": {64}}  # of a number, for each $DATATYPE
BYTE_ORDERS = ("1,2,3,4", "4,3,2,1", "1,2", "2,1")
HEADER_BYTES = 58
MOST_SUPPLEMENT_BYTES = 1 << 22  # that are searched for keywords; some instruments keep whole archives there
DECISIVE = r"(p\d+[egns]|spill|spillover|timestep)"  # optional keywords that change a channel's values or its names
EXPORT_AGAIN = "Export it again as FCS 3.1."


@dataclass(frozen=True)
class EventFile:
    """All that is needed to read any of a file's events."""

    file: DataFile
    rows: int
    channels: list[Channel]  # those that are offered as columns
    data_start: int
    event_bytes: int
    decoding: dict[str, object]  # the keywords that turn bytes into scaled numbers
    compensation: Compensation | None

    @classmethod
    def open(cls, file: DataFile) -> Self:
        """Read its keywords. Raises InputError if its events cannot be read as they say."""
        origin = str(file.location)
        flow = FCS.read(file, _keywords)
        return FCS.read(file, partial(cls._checked, file, flow, origin))

    def read(self, start: int, rows: int) -> np.ndarray:
        """(rows, all channels): scaled and compensated."""
        events = FCS.read(self.file, partial(self._scaled, start, rows))
        if self.compensation:
            self.compensation.apply(events)
        return events

    @classmethod
    def _checked(cls, file: DataFile, flow: Any, origin: str, stream: BinaryIO) -> Self:
        _check_supported(flow, origin)
        _check_nothing_hidden(flow, stream, origin)
        numbers = range(1, flow.channel_count + 1)
        channels = [Channel(n - 1, flow.channels[n]["pnn"].strip(), flow.channels[n]["pns"].strip()) for n in numbers]
        event_bytes = sum(int(flow.text[f"p{number}b"]) for number in numbers) // 8
        data_start = _data_start(flow, event_bytes) if flow.event_count else 0
        compensation = compensation_of(flow.version, flow.text, channels, origin)
        return cls(file, flow.event_count, offered(channels), data_start, event_bytes, _decoding(flow), compensation)

    def _scaled(self, start: int, rows: int, stream: BinaryIO) -> np.ndarray:
        """FlowIO reads only whole files, so it is given a small one that holds just these events."""
        stream.seek(self.data_start + start * self.event_bytes)
        data = stream.read(rows * self.event_bytes)
        text = "/" + "".join(f"{key}/{value}/" for key, value in (self.decoding | {"tot": rows}).items())
        text_end = HEADER_BYTES + len(text)
        offsets = [HEADER_BYTES, text_end - 1, text_end, text_end + len(data) - 1, 0, 0]
        header = "FCS2.0    " + "".join(f"{offset:8}" for offset in offsets)
        flow = FCS.library().FlowData(io.BytesIO((header + text).encode() + data))
        with np.errstate(over="ignore", invalid="ignore"):  # such events are missing values
            return flow.as_array().reshape(rows, flow.channel_count)


def _keywords(stream: BinaryIO) -> Any:
    """FlowIO closes the stream."""

    class Lenient(FCS.library().FlowData):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, _optional_keywords(self.header, value) | value if name == "text" else value)

    return Lenient(stream, only_text=True, ignore_offset_discrepancy=True, nextdata_offset=0)


def _optional_keywords(header: Mapping[str, Any], text: Mapping[str, str]) -> dict[str, str]:
    """FlowIO needs $PnN, which is optional before FCS 3.1, and $TOT, which is optional in 2.0."""
    numbers = range(1, int(text["par"]) + 1)
    keywords = {f"p{number}n": f"P{number}" for number in numbers if f"p{number}b" in text}
    if header["version"] == "2.0" and "tot" not in text:
        event_bytes = sum(int(text[f"p{number}b"]) for number in numbers) // 8
        keywords["tot"] = str((header["data_stop"] + 1 - header["data_start"]) // event_bytes)
    return keywords


def _check_supported(flow: Any, origin: str) -> None:
    text = flow.text
    if flow.version not in VERSIONS:
        raise InputError(f"{origin} is FCS {flow.version}, and only 2.0 to 3.1 are read. {EXPORT_AGAIN}")
    if int(text.get("nextdata", 0)):
        raise InputError(f"{origin} holds several data sets ($NEXTDATA). Export each as an FCS file of its own.")
    if text["mode"].strip().upper() != "L":
        raise InputError(f"{origin} holds histograms ($MODE {text['mode']}), not events. Export it in list mode.")
    data_type = flow.data_type.strip().upper()
    widths = {text[f"p{number}b"].strip() for number in flow.channels}
    if data_type not in BITS or not set(map(int, widths)) <= BITS[data_type]:
        raise InputError(
            f"{origin} has $DATATYPE {data_type} with $PnB {', '.join(sorted(widths))}. Only floats, and integers of "
            f"8, 16 or 32 bits, are read. {EXPORT_AGAIN}"
        )
    if text["byteord"].strip() not in BYTE_ORDERS:
        raise InputError(f"{origin} has the mixed byte order {text['byteord']} ($BYTEORD). {EXPORT_AGAIN}")


def _check_nothing_hidden(flow: Any, stream: BinaryIO, origin: str) -> None:
    """FlowIO joins a keyword that has no value to the next one, and does not read a supplemental TEXT segment."""
    stream.seek(flow.header["text_start"])
    delimiter = re.escape(stream.read(1).decode("latin-1"))
    for keyword in flow.text:
        if match := re.fullmatch(f".+{delimiter}{DECISIVE}", keyword):
            raise InputError(
                f"{origin} has a keyword with no value before ${match[1].upper()}, which the standard forbids. "
                f"{EXPORT_AGAIN}"
            )
    start, end = (int(flow.text.get(keyword, "").strip() or 0) for keyword in ("beginstext", "endstext"))
    if 0 < start < end:
        stream.seek(start)
        supplement = stream.read(min(end + 1 - start, MOST_SUPPLEMENT_BYTES)).decode("latin-1").lower()
        for keyword in re.findall(rf"{delimiter}\$?{DECISIVE}{delimiter}", supplement):
            if keyword not in flow.text:
                raise InputError(
                    f"{origin} keeps ${keyword.upper()} in a supplemental TEXT segment, which is not read. "
                    f"{EXPORT_AGAIN}"
                )


def _data_start(flow: Any, event_bytes: int) -> int:
    """FlowIO takes whatever the offsets span for events, whether or not $TOT agrees."""
    start, end = flow.header["data_start"], flow.header["data_stop"]
    if flow.version != "2.0":  # the header has zeros where the offsets need more than its eight digits
        if start not in (0, int(flow.text["begindata"])):
            raise ValueError("its header and $BEGINDATA disagree on where the events begin")
        start, end = int(flow.text["begindata"]), int(flow.text["enddata"])
    size = flow.event_count * event_bytes
    # Many writers give the byte after the last one as the end.
    if size <= 0 or start < HEADER_BYTES or end - start not in (size - 1, size) or start + size > flow.file_size:
        raise ValueError(f"its DATA segment does not hold the {flow.event_count:,} events of $TOT")
    return start


def _decoding(flow: Any) -> dict[str, object]:
    text: Mapping[str, str] = flow.text
    is_integer = flow.data_type.strip().upper() == "I"
    keywords: dict[str, object] = {key: text[key].strip() for key in ("datatype", "byteord", "mode", "par")}
    keywords["timestep"] = float(text.get("timestep", "").strip() or 1)
    for number, channel in flow.channels.items():
        decades, at_zero = channel["pne"]
        keywords |= {
            f"p{number}n": "time" if number - 1 == flow.time_index else number,
            f"p{number}b": int(text[f"p{number}b"]),
            f"p{number}r": int(channel["pnr"]) if is_integer else channel["pnr"],
            f"p{number}e": f"{decades},{at_zero}",
            f"p{number}g": 1 if decades > 0 else channel["png"],  # a gain is for linear amplifiers only
        }
    return keywords
