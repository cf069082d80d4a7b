"""What the first lines of a file say: its separator, which line is the header, and what the columns are called.

The header is the first row that holds the names which the job asks for. So titles above it need no guessing. If no row
holds any, the header is the first row that reaches across the table.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from osls_dask.errors import InputError, listing
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.readers.csv.text import SAVE_AS_UTF8, Span, open_bytes
from osls_dask.lake.readers.csv.values import ANY_NUMBER, Spelling
from osls_dask.lake.storage.listing import DataFile

SEPARATORS = ",;\t|"
EXCEL_HINT = re.compile(r'(?i)\ufeff?"?sep=(.)"?')
HEAD_LINES = 200  # that are not blank, so a title may have about 100
HEAD_CHARACTERS = 1 << 20  # which the head passes only to reach its least lines
LEAST_HEAD_LINES = 16
RISING_NAMES = 8  # so many numbers in rising order are names, such as wavelengths; a row of data hardly ever has them


class Head(NamedTuple):
    """How a file's rows are laid out."""

    separator: str
    size: int  # the bytes before the first row of data
    names: tuple[str, ...]  # one for each value of a row, and "" where the header has none
    is_padded: bool  # whether spaces follow the separators, and so are no part of the values

    @property
    def index_columns(self) -> int:
        """pandas and R leave the first columns without a name, if those hold the rows' own names."""
        return next(place for place, name in enumerate(self.names) if name)


class _Row(NamedTuple):
    """One that is not empty."""

    start: int  # the lines before it
    stop: int
    cells: list[str]  # without the spaces around them, and without empty ones at the end
    width: int  # with those


class _Table(NamedTuple):
    """The head, as one separator would have it."""

    separator: str
    header: _Row
    rows: list[_Row]  # below it
    width: int
    found: int  # how many of the wanted names the header has


def read_head(file: DataFile, wanted: Collection[str], spelling: Spelling) -> Head | None:
    """Find the header, given the folded names that the job asks for. Returns None if the file has only empty rows."""
    lines = _first_lines(file)
    if lines and "\0" in lines[0]:
        raise InputError(
            f"{file.location} is not text. {SAVE_AS_UTF8} If it is compressed, end its name as in .csv.gz."
        )
    hint = EXCEL_HINT.match(lines[0]) if lines else None
    separators = hint[1] if hint else [one for one in SEPARATORS if any(one in line for line in lines)]
    tables = [_split(lines, separator, wanted, first=bool(hint)) for separator in separators or ","]
    if not all(tables):
        return None
    if separators == [","]:  # it may be one column of numbers with decimal commas
        tables.append(_split(lines, ";", wanted, first=0))
    table = max(filter(None, tables), key=_plausibility)
    names = _names(table, spelling, str(file.location))
    spaced = [_is_padded(lines[row.start], table.separator) for row in [table.header, *table.rows[:LEAST_HEAD_LINES]]]
    is_padded = spaced[0] or (len(spaced) > 1 and all(spaced[1:]))
    return Head(table.separator, len("".join(lines[: table.header.stop]).encode()), names, is_padded)


def _first_lines(file: DataFile) -> list[str]:
    lines: list[str] = []
    characters = stated = 0
    with open_bytes(Span.whole(file)) as stream:
        for line in io.TextIOWrapper(stream, "utf-8", newline=""):
            lines.append(line)
            characters += len(line)
            stated += bool(line.strip())
            if stated >= HEAD_LINES or (characters > HEAD_CHARACTERS and len(lines) >= LEAST_HEAD_LINES):
                break
    return lines


def _split(lines: Sequence[str], separator: str, wanted: Collection[str], first: int) -> _Table | None:
    rows = [row for row in _rows(lines, separator) if row.start >= first]
    if not rows:
        return None
    body = rows[len(rows) // 2 :]
    ((width, _),) = Counter(row.width for row in body).most_common(1)
    filled = sorted(len(row.cells) for row in body)[len(body) // 2]
    fitting = [row for row in rows if width - 1 <= row.width and len(row.cells) <= width] or rows
    found = [len({folded(cell) for cell in row.cells}.intersection(wanted)) for row in fitting]
    spanning = (row for row in fitting if len(row.cells) >= filled - (row.width < width))
    header = fitting[found.index(max(found))] if any(found) else next(spanning, rows[0])
    return _Table(separator, header, rows[rows.index(header) + 1 :], width, max(found))


def _rows(lines: Sequence[str], separator: str) -> list[_Row]:
    rows = []
    records = csv.reader((line.removeprefix("\ufeff") for line in lines), delimiter=separator, skipinitialspace=True)
    while (start := records.line_num) < len(lines):
        try:
            cells = [cell.strip() for cell in next(records)]
        except csv.Error:  # a value is too long for Python, though not for pyarrow
            break
        if any(cells):
            end = max(place for place, cell in enumerate(cells) if cell) + 1
            rows.append(_Row(start, records.line_num, [cells[0].removeprefix("# "), *cells[1:end]], len(cells)))
    return rows


def _plausibility(table: _Table) -> tuple[int, ...]:
    """A wrong separator makes one column, or finds its header among the data."""
    header = table.header
    is_table = table.width > 1 or all(_is_number(row.cells[0]) for row in table.rows[-LEAST_HEAD_LINES:])
    is_named = is_table and not _is_data(table)
    return table.found, is_named, is_table, -header.start, header.width, header.width == table.width


def _names(table: _Table, spelling: Spelling, origin: str) -> tuple[str, ...]:
    header, rows = table.header, table.rows
    if _is_data(table):
        raise InputError(
            f"{origin} has no header that names its {table.width} columns: line {header.start + 1} has the data "
            f"{listing(header.cells, 6)}. Put a row of names above it."
        )
    words = [cell for cell in _above_numbers(rows[0], rows[1:]) if cell not in spelling.missing] if rows else []
    if len(words) > 1 and not any(map(_is_number, rows[0].cells)) and rows[0].cells != header.cells:
        raise InputError(
            f"{origin} seems to have a header of two rows, or a row of units: line {header.start + 1} has "
            f"{listing(header.cells, 6)}, and line {rows[0].start + 1} has {listing(rows[0].cells, 6)}. Keep one row "
            "of names above the data. If those are missing values, name them in na_values (--na-values)."
        )
    # R's write.table puts the rows' names first, and has nothing in the header for them.
    firsts = [row.cells[0] for row in rows]
    has_row_names = len(set(firsts)) == len(firsts) and not any("." in name and _is_number(name) for name in firsts)
    is_short = header.width == table.width - 1 and any(len(row.cells) == table.width for row in rows)
    names = [""] * (is_short and has_row_names) + header.cells
    return (*names, *[""] * (table.width - len(names)))


def _is_data(table: _Table) -> bool:
    """Whether the header has only numbers where the rows do, unless they are plainly names, as pandas' 0, 1, 2 are."""
    cells = _above_numbers(table.header, table.rows) if table.rows else table.header.cells
    if not cells or not all(map(_is_number, cells)) or table.found > min(1, len(table.header.cells) - len(cells) - 1):
        return False
    try:
        steps = [later - earlier for earlier, later in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return True
    return not (set(steps) == {1} or (len(cells) >= RISING_NAMES and min(steps) > 0))


def _above_numbers(row: _Row, below: Sequence[_Row]) -> list[str]:
    """A row's values in the columns where most of the next rows have numbers."""
    below = below[:LEAST_HEAD_LINES]
    counts = Counter(place for other in below for place, cell in enumerate(other.cells) if _is_number(cell))
    return [cell for place, cell in enumerate(row.cells) if cell and 2 * counts[place] > len(below)]


def _is_number(text: str) -> bool:
    return bool(re.match(ANY_NUMBER, text))


def _is_padded(line: str, separator: str) -> bool:
    _, *later = re.sub('"[^"]*"', '""', line.rstrip("\r\n")).split(separator)
    return bool(later) and all(cell.startswith(" ") for cell in later)
