"""Which files are text tables, by their names; and the bytes of a file, or of a span of it, in UTF-8."""

import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, takewhile
from typing import NamedTuple

import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location
from osls_dask.lake.storage.stores import is_outside_fault

NAME = re.compile(r"(?i)\.(csv|tsv|tab|psv|txt|dat|data)(\.(?P<packing>gz|gzip|bz2|zst|zstd|lz4|xz|zip))?$")
CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4"}  # pyarrow's
BUFFER_BYTES = 1 << 20  # the least that one request to a store asks for
SEARCH_BYTES = 1 << 16  # read at a time, in search of the end of a line
SAVE_AS_UTF8 = 'Save it as UTF-8 text ("CSV UTF-8" in Excel).'


class Span(NamedTuple):
    """Some bytes of a file. Only a plain file in UTF-8 has more than one span."""

    file: DataFile
    start: int
    stop: int
    has_backslashes: bool = False  # whether a quote in a value is \", as Spark writes it, and not ""

    @classmethod
    def whole(cls, file: DataFile) -> "Span":
        return cls(file, 0, file.size)

    @property
    def size(self) -> int:
        return self.stop - self.start


def has_text_name(location: Location) -> bool:
    """Whether its name ends as a text table's does, as in .csv or .TSV.gz."""
    return bool(NAME.search(location.path))


def is_packed(location: Location) -> bool:
    """Whether its name says that it is a compressed text table."""
    return bool(_packing(location))


def at_lines(span: Span) -> Span:
    """Move each end on to where a line begins. Text in UTF-16 is not cut so, and goes whole to the first span."""
    if span.size == span.file.size:
        return span
    with _open(span.file) as stream:
        first_bytes = stream.read(SEARCH_BYTES)
        if not json.detect_encoding(first_bytes).startswith("utf-8"):
            return span._replace(start=span.start and span.file.size, stop=span.file.size)
        return span._replace(start=_next_line(stream, span.start), stop=_next_line(stream, span.stop))


@contextmanager
def open_bytes(span: Span) -> Iterator[io.BufferedReader]:
    """Unpack it, and give it in UTF-8. That is its encoding, unless its first bytes say otherwise."""
    with _open(span.file) as stream, _unpacked(stream, span) as unpacked:
        encoding = json.detect_encoding(unpacked.peek(4)[:4]).removesuffix("-sig")
        if encoding == "utf-8":
            yield unpacked
        else:
            yield io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(unpacked, "r"), encoding, "utf-8"))


def line_at(file: DataFile, offset: int) -> int:
    """The number of the line that begins after so many bytes of `open_bytes`, counting from 1."""
    with open_bytes(Span.whole(file)) as stream:
        ends = accumulate(map(len, io.TextIOWrapper(stream, "latin-1", newline="")))
        return 1 + sum(1 for _ in takewhile(lambda end: end <= offset, ends))


def changed(location: Location) -> InputError:
    """The refusal of a file that is no longer what was listed or scanned."""
    return InputError(f"{location} changed during the run. Run again when it is complete.")


def _packing(location: Location) -> str:
    match = NAME.search(location.path)
    return (match["packing"] or "").lower() if match else ""


def _next_line(stream: pa.NativeFile, offset: int) -> int:
    if not offset:
        return 0
    while offset < stream.size():
        found = stream.read_at(SEARCH_BYTES, offset).find(b"\n")
        if found >= 0:
            return int(offset + found + 1)
        offset += SEARCH_BYTES
    return int(stream.size())


def _unpacked(stream: pa.NativeFile, span: Span) -> io.BufferedReader:
    packing = _packing(span.file.location)
    if packing == "zip":
        return io.BufferedReader(_only_member(zipfile.ZipFile(stream), span.file.location))
    source = pa.BufferedInputStream(stream.get_stream(span.start, span.size), BUFFER_BYTES)
    if packing == "xz":
        return io.BufferedReader(lzma.LZMAFile(source))
    return io.BufferedReader(pa.CompressedInputStream(source, CODECS[packing]) if packing else source)


def _only_member(archive: zipfile.ZipFile, location: Location) -> pa.NativeFile:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"{location} must hold one file, but it holds {listing(names)}. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method of compression that Python lacks
        raise InputError(f"Cannot read {location}: {error}. Unpack it.") from None


@contextmanager
def _open(file: DataFile) -> Iterator[pa.NativeFile]:
    """What goes wrong while the file is open becomes a refusal that names it, unless the store is at fault."""
    location = file.location
    try:
        with location.open() as stream:
            entry = None if location.is_remote else location.find()
            if stream.size() != file.size or (entry and entry.modified_ns != file.modified_ns):
                raise changed(location)
            yield stream
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot open {location}: {error}. Every worker needs to read it at this path.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise InputError(
            f"{location} is not text in the encoding {error.encoding.upper()}, near {near!r}. {SAVE_AS_UTF8} "
            "If it is compressed, end its name as in .csv.gz."
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        if is_outside_fault(error):
            raise
        raise InputError(
            f"{location} is cut short, or is not compressed as its name says ({error}). Copy or write it again."
        ) from None
