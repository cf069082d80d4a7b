"""A result or a report as the bytes of a JSON, CSV, Parquet or HTML file."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.lake.storage.location import Location
from osls_dask.report.comparison import Comparison
from osls_dask.report.explanation import Explanation
from osls_dask.report.phrases import printable
from osls_dask.report.result import Result
from osls_dask.report.validation import Validation

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")  # a spreadsheet would run it; a signed number is harmless


def as_json(result: Result | Validation | Comparison | Explanation) -> bytes:
    """Write its `to_dict()` as JSON."""
    return json.dumps(result.to_dict(), indent=2, allow_nan=False).encode() + b"\n"


def as_csv(result: Result | Comparison) -> bytes:
    """Write its `to_frame()` as CSV, with no cell that a spreadsheet would run."""
    return _csv(_cells(result))


def as_csv_for_terminal(result: Result | Comparison) -> bytes:
    """Write the same CSV with control characters spelt out, since a terminal would obey them."""
    return _csv(_cells(result).map(printable, na_action="ignore").rename(columns=printable))


def as_parquet(result: Result | Comparison) -> bytes:
    """Write its `to_frame()` as Parquet. Labels become text if the classes' and the parents' differ in type."""
    frame = result.to_frame()
    if frame["label"].dtype == object:
        frame["label"] = frame["label"].astype("string")
    return bytes(frame.to_parquet(index=False))


def as_html(result: Result) -> bytes:
    """The report."""
    from osls_dask.report.html import result_page

    return result_page(result._json(), result._origins, [entry.picture for entry in result._entries]).encode()


def _table_as_parquet(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def _sample_as_csv(table: pa.Table) -> bytes:
    """A vector is written as [0.1, 0.2]. Without a byte order mark, Excel would garble any letter beyond ASCII."""
    import pandas as pd

    content = _csv(pd.DataFrame(table.to_pydict(), dtype=object).map(_inert, na_action="ignore").rename(columns=_inert))
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _cells(result: Result | Comparison) -> "pd.DataFrame":
    return result.to_frame().astype(object).map(_inert, na_action="ignore")


def _csv(cells: "pd.DataFrame") -> bytes:
    text = cells.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # older Pythons leave such a cell unquoted, and a reader would end the row there
        text = cells.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_ALL)
    return bytes(text.encode())


def _inert(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else str(value)


def _validation_as_html(validation: Validation) -> bytes:
    from osls_dask.report.html import validation_page

    return validation_page(validation.to_dict(), validation._sections()).encode()


def _comparison_as_html(comparison: Comparison) -> bytes:
    from osls_dask.report.html import comparison_page

    return comparison_page(comparison.to_dict(), comparison._sections()).encode()


def _explanation_as_parquet(explanation: Explanation) -> bytes:
    return _table_as_parquet(explanation._rows)


def _explanation_as_html(explanation: Explanation) -> bytes:
    from osls_dask.report.html import explanation_page

    result = explanation._result
    report = explanation.to_dict()
    return explanation_page(
        report, explanation._sections(), explanation._picture, result._json(), result._origins
    ).encode()


Formats = Mapping[str, Callable[[Any], bytes]]  # by the ending of a file's name
RESULT_FORMATS: Formats = {"json": as_json, "csv": as_csv, "parquet": as_parquet, "html": as_html}
COMPARISON_FORMATS: Formats = {"json": as_json, "csv": as_csv, "parquet": as_parquet, "html": _comparison_as_html}
SAMPLE_FORMATS: Formats = {"csv": _sample_as_csv, "parquet": _table_as_parquet}
VALIDATION_FORMATS: Formats = {"json": as_json, "html": _validation_as_html}
EXPLANATION_FORMATS: Formats = {"parquet": _explanation_as_parquet, "json": as_json, "html": _explanation_as_html}


def file_writer(paths: Sequence[str], formats: Formats) -> Callable[[Any], None]:
    """What writes a report to each of the paths. They are checked now, so that no job is run in vain."""
    writers = [_writer(path, formats) for path in paths]

    def write(report: Any) -> None:
        for writer in writers:
            writer(report)

    return write


def _writer(path: str, formats: Formats) -> Callable[[Any], None]:
    location = Location.parse(path)
    as_bytes = formats.get(location.path.rpartition(".")[2].lower())
    if as_bytes is None:
        *others, last = (f".{ending}" for ending in formats)
        endings = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"Cannot tell the format of {location}. End its name in {endings}.")
    location.check_writable()

    def write(report: Any) -> None:
        with location.making_folders():
            location.write_whole(lambda stream: stream.write(as_bytes(report)))

    return write
