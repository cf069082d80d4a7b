"""A result as the bytes of a JSON, CSV, Parquet or HTML file."""

import json
import re
from collections.abc import Callable

from osls_dask.errors import InputError
from osls_dask.lake.location import Location
from osls_dask.report.result import Result

FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")  # a spreadsheet would run it; a signed number is harmless


def as_json(result: Result) -> bytes:
    return json.dumps(result.to_dict(), indent=2, allow_nan=False).encode() + b"\n"


def as_csv(result: Result) -> bytes:
    frame = result.to_frame().astype(object).map(_inert, na_action="ignore")
    return bytes(frame.to_csv(index=False, lineterminator="\n").encode())


def as_parquet(result: Result) -> bytes:
    return bytes(result.to_frame().to_parquet(index=False))


def as_html(result: Result) -> bytes:
    from osls_dask.report.page import result_page

    return result_page(result.to_dict())


def _inert(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else str(value)


ENCODERS = {"json": as_json, "csv": as_csv, "parquet": as_parquet, "html": as_html}


def result_writer(path: str) -> Callable[[Result], None]:
    """Check the path now, so that no job is run for a file that cannot be written."""
    location = Location.parse(path)
    encode = ENCODERS.get(location.path.rpartition(".")[2].lower())
    if encode is None:
        raise InputError(f"Cannot tell the format of {location}. End its name in .json, .csv, .parquet or .html.")
    location.check_writable()

    def write(result: Result) -> None:
        location.write_whole(lambda stream: stream.write(encode(result)))

    return write
