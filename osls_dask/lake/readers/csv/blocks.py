"""From the bytes of a span to tables, a *block* of whole rows at a time. That is what bounds the memory."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from osls_dask.errors import counted
from osls_dask.lake.readers.csv.head import Head
from osls_dask.lake.readers.csv.values import Spelling

BLOCK_BYTES = 2 << 20
COLUMN_BYTES = 4096  # each column of a block has a cost of its own, so a block of many grows to this for each
MOST_ROW_BYTES = 16 << 20  # past which a quote is taken to be left open
SHOWN_CHARACTERS = 80  # of a line that is at fault
# A quoted value, in which a quote is doubled; and one in which it follows a backslash, as Spark writes it.
QUOTED = {False: rb'"(?:[^"]++|"")*+"', True: rb'"(?:[^"\\]++|\\.)*+"'}


class BadRow(Exception):
    """A row that cannot be read."""

    def __init__(self, offset: int, text: str, has_backslashes: bool = False, is_open: bool = False) -> None:
        super().__init__(offset, text, has_backslashes, is_open)
        self.offset = offset  # in bytes, from the start of the file
        self.text = text  # follows "Line 7 of x.csv"
        self.has_backslashes = has_backslashes  # whether Spark's way to escape a quote may explain it
        self.is_open = is_open  # whether a quote is not closed, which a cut between two spans may explain


class Block(NamedTuple):
    """Whole rows."""

    content: bytes
    offset: int  # in the file
    head: Head
    has_backslashes: bool

    def parse(self, types: Mapping[int, pa.DataType], spelling: Spelling) -> dict[int, pa.Array]:
        """Some columns, by their places. If any value is not plainly of its type, all of them come as text."""
        try:
            return self._parse(types, spelling)
        except pa.ArrowInvalid:
            pass
        try:
            return self._parse(dict.fromkeys(types, pa.string()), spelling)
        except pa.ArrowInvalid:
            width = len(self.head.names)
            raise self.bad_row(lambda cells: len(cells) != width and not self._is_gap(cells), self._ragged) from None

    def find_gaps(self, columns: Mapping[int, pa.Array], spelling: Spelling) -> np.ndarray | None:
        """Mark the rows that are empty or repeat the header, given some parsed columns. None if there are none."""
        place, array = next(iter(columns.items()))
        if not self._are_blank_or_named(place, array).any():
            return None
        columns = self.parse(dict.fromkeys(range(len(self.head.names)), pa.string()), spelling)
        marks = np.all([self._are_blank_or_named(place, array) for place, array in columns.items()], axis=0)
        for row in np.flatnonzero(marks).tolist():
            marks[row] = self._is_gap([array[row].as_py() for array in columns.values()])
        return marks if marks.any() else None

    def bad_row(self, is_bad: Callable[[list[str]], bool], describe: Callable[[list[str]], str]) -> BadRow:
        """The error for the first row whose values are bad. pyarrow does not say where a row is, so Python finds it."""
        lines = self._standard().splitlines(keepends=True)
        offsets = list(accumulate(map(len, self.content.splitlines(keepends=True)), initial=self.offset))
        records = csv.reader(map(bytes.decode, lines), delimiter=self.head.separator)
        start = 0
        try:
            for cells in records:
                if is_bad(cells):
                    return BadRow(offsets[start], describe(cells), rb"\"" in lines[start])
                start = records.line_num
        except csv.Error:  # a value is too long for Python
            pass
        return BadRow(offsets[min(start, len(lines) - 1)], "or one after it cannot be read. Check its quotes.")

    def _parse(self, types: Mapping[int, pa.DataType], spelling: Spelling) -> dict[int, pa.Array]:
        content = self._standard()
        if content.startswith(codecs.BOM_UTF8):  # here it is part of a value, and Arrow would drop it
            content = b"\n" + content
        names = [str(place) for place in range(len(self.head.names))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.head.separator, newlines_in_values=True, invalid_row_handler=self._on_ragged
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types={names[place]: data_type for place, data_type in types.items()},
                include_columns=[names[place] for place in types],
                null_values=spelling.missing,
                decimal_point=spelling.decimal,
            ),
        )
        return {place: column.combine_chunks() for place, column in zip(types, table.columns, strict=True)}

    def _standard(self) -> bytes:
        """The rows, with each quote in a value doubled."""
        if not self.has_backslashes:
            return self.content

        def doubled(value: re.Match[bytes]) -> bytes:
            return re.sub(rb'\\(["\\])', lambda escape: b'""' if escape[1] == b'"' else b"\\", value[0])

        return re.sub(rb"(?s)(?<![^%b\r\n])%b" % (_escaped(self.head.separator), QUOTED[True]), doubled, self.content)

    def _on_ragged(self, row: pyarrow.csv.InvalidRow) -> str:
        cells = [cell.strip('"') for cell in row.text.split(self.head.separator)]
        return "skip" if self._is_gap(cells) else "error"

    def _is_gap(self, cells: list[str]) -> bool:
        """Where files were joined, the header comes again."""
        stated = [text for cell in cells if (text := cell.strip(' \t"\ufeff'))]
        return not "".join(cells).strip() or stated == [name for name in self.head.names if name]

    def _are_blank_or_named(self, place: int, array: pa.Array) -> np.ndarray:
        if array.type != pa.string():
            return np.asarray(array.is_null())
        return np.asarray(pc.is_in(pc.utf8_trim(array, ' \t"\ufeff'), pa.array(["", self.head.names[place]])))

    def _ragged(self, cells: list[str]) -> str:
        return (
            f"has {counted(len(cells), 'value')}, where the table has {counted(len(self.head.names), 'column')}: "
            f"{self.head.separator.join(cells)[:SHOWN_CHARACTERS]!r}. Remove it if it is a note, write the file again "
            "if it was cut short, and quote any value that holds the separator, as a number with a decimal comma may."
        )


def cut_blocks(stream: IO[bytes], offset: int, head: Head, has_backslashes: bool) -> Iterator[Block]:
    """Cut what is left of a stream between its rows, and check its quotes. pyarrow would let one swallow later rows."""
    size = max(BLOCK_BYTES, COLUMN_BYTES * len(head.names))
    held = b""
    while (more := stream.read(size)) or held:
        held += more
        if b'"' in held:
            match = _whole_rows(head.separator, has_backslashes).match(held if more else held + b"\n")
            end = min(match.end(), len(held)) if match else 0
        else:
            end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1 if more else len(held)
        if end:
            yield Block(held[:end], offset, head, has_backslashes)
            held = held[end:]
            offset += end
        elif not more or len(held) > MOST_ROW_BYTES:
            line = io.StringIO(held[: 4 * SHOWN_CHARACTERS].decode(errors="replace"), None).readline().rstrip("\n")
            text = (
                f"opens a quote that is not closed at the end of a value, or has over {MOST_ROW_BYTES >> 20} MiB: "
                f"{line[:SHOWN_CHARACTERS]!r}. Put a value that holds a quote in quotes, and double the quote in it."
            )
            raise BadRow(offset, text, rb"\"" in held, is_open=not more)


@cache
def _whole_rows(separator: str, has_backslashes: bool) -> re.Pattern[bytes]:
    """A quote opens a value only at its start, and must then close it at its end."""
    other = rb"[^%b\r\n]" % _escaped(separator)
    quoted = rb"(?<!%b)%b *+(?!%b)" % (other, QUOTED[has_backslashes], other)
    return re.compile(rb'(?s)(?:(?:[^"\r\n]++|%b|(?<=%b)"++)*+[\r\n]++)*+' % (quoted, other))


def _escaped(separator: str) -> bytes:
    return re.escape(separator.encode())
