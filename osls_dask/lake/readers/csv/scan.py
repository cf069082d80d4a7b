"""The first reading of a span: it counts the rows, checks their form, and finds what the wanted columns hold."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from osls_dask.lake.batch import with_period_columns
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.readers.csv.blocks import BadRow, Block, cut_blocks
from osls_dask.lake.readers.csv.head import Head, read_head
from osls_dask.lake.readers.csv.text import Span, at_lines, open_bytes
from osls_dask.lake.readers.csv.values import FLOATS, NULLS, Example, Kind, Spelling, Use, find_kinds, unpadded
from osls_dask.lake.readers.reader import Request, needed_columns

LEAST_TOTALLED = 10  # rows; fewer might add up to the next by chance
ROUNDING = 1e-4  # of a total, as a spreadsheet shows it
Examples = dict[str, dict[Kind, Example]]  # for each column, under its `column_keys`


@dataclass(frozen=True)
class Needs:
    """What the scan must know of a `Request`, which itself does not pickle."""

    features: Sequence[str] | None
    others: Sequence[str]
    uses: Mapping[str, Use]  # by folded name. Any other column may be a number
    spelling: Spelling
    nulls: tuple[str, ...]  # even in a name

    @classmethod
    def from_request(cls, request: Request) -> Self:
        selection = request.selection
        numbers = [*(request.features or ()), *([] if selection.weight is None else [selection.weight])]
        names = [*with_period_columns(request.naming), *(selection.where.text_names if selection.where else ())]
        uses = {
            folded(name): use
            for use, listed in ((Use.NAME, names), (Use.NUMBER, numbers), (Use.CODE, request.codes))
            for name in listed
        }
        spelling = Spelling.from_options(request.decimal, request.na_values)
        return cls(request.features, request.others, uses, spelling, (*NULLS, *request.na_values.words))

    def columns(self, head: Head) -> dict[int, str]:
        """The names of those that may be read, by their places. An index is named as pandas does in Parquet."""
        names = [f"__index_level_{place}__" for place in range(head.index_columns)]
        names += head.names[head.index_columns :]
        needed = needed_columns(names, self.features, self.others)
        return {place: name for place, name in enumerate(names) if name and needed[place]}

    def use_of(self, name: str) -> Use:
        is_unasked = self.features is not None and folded(name) not in map(folded, self.others)
        return self.uses.get(folded(name), Use.NAME if is_unasked or name.startswith("__index_") else Use.NUMBER)


class Scan(NamedTuple):
    """Of one span."""

    span: Span  # moved to where lines begin
    head: Head | None = None
    rows: int = 0
    block_sizes: tuple[int, ...] = ()
    has_gaps: bool = False  # whether any row is empty or repeats the header
    fault: BadRow | None = None  # at which the scan ended


def column_keys(columns: Mapping[int, str]) -> dict[int, str]:
    """Columns of different files are one if their names differ only in case, and those of one file are not."""
    spellings = Counter(map(folded, columns.values()))
    return {place: folded(name) if spellings[folded(name)] == 1 else name for place, name in columns.items()}


def merge_examples(examples: Examples, later: Examples) -> None:
    """Add the later ones to the first."""
    for key, of_column in later.items():
        examples[key] = of_column | examples.get(key, {})


def scan_spans(needs: Needs, spans: Sequence[Span]) -> tuple[list[Scan], Examples]:
    """A task."""
    scans = []
    examples: Examples = {}
    heads: dict[Head | None, Head | None] = {}  # so that equal ones are pickled once
    for span in spans:
        scan, found = span.file.location.retrying(partial(_scan, span, needs))
        scans.append(scan._replace(head=heads.setdefault(scan.head, scan.head)))
        merge_examples(examples, found)
    return scans, examples


def _scan(span: Span, needs: Needs) -> tuple[Scan, Examples]:
    span = at_lines(span)
    wanted = {folded(name) for name in with_period_columns([*(needs.features or ()), *needs.others])}
    head = read_head(span.file, wanted, needs.spelling) if span.size else None
    if not head:
        return Scan(span), {}
    scanner = _Scanner(head, needs, str(span.file.location))
    try:
        with open_bytes(span) as stream:
            offset = span.start or len(stream.read(head.size))
            sizes = [scanner.add(block) for block in cut_blocks(stream, offset, head, span.has_backslashes)]
        if span.size == span.file.size:
            scanner.refuse_totals()
    except BadRow as fault:
        return Scan(span, fault=fault), {}
    return Scan(span, head, scanner.rows, tuple(sizes), scanner.has_gaps), scanner.examples if scanner.rows else {}


class _Scanner:
    def __init__(self, head: Head, needs: Needs, origin: str) -> None:
        columns = needs.columns(head)
        self._needs = needs
        self._origin = origin
        self._keys = column_keys(columns)
        self._are_numbers = {place for place, name in columns.items() if needs.use_of(name) is Use.NUMBER}
        self._unnamed = [place for place in range(head.index_columns, len(head.names)) if not head.names[place]]
        self._first: tuple[Block, dict[int, pa.Array]] | None = None
        self.examples: Examples = {key: {} for key in self._keys.values()}
        self.rows = 0
        self.has_gaps = False

    def add(self, block: Block) -> int:
        """Scan the next block, and return its size."""
        if not block.content.isascii():
            block.content.decode()
        spelling = self._needs.spelling
        columns = block.parse(self._types(block), spelling)
        if (gaps := block.find_gaps(columns, spelling)) is not None:
            columns = {place: array.filter(~gaps) for place, array in columns.items()}
            self.has_gaps = True
        if block.head.is_padded:
            columns = {place: unpadded(array) for place, array in columns.items()}
        for place in self._unnamed:
            _check_empty(block, place, columns[place])
        for place, key in self._keys.items():
            if columns[place].type == pa.string() and Kind.WORD not in self.examples[key]:
                found = find_kinds(columns[place], spelling, self._needs.nulls)
                for kind, text in found.items():
                    self.examples[key].setdefault(kind, Example(text, self._origin))
        self._first = self._first or (block, columns)
        self.rows += len(next(iter(columns.values())))
        return len(block.content)

    def refuse_totals(self) -> None:
        """Refuse a last row that holds the sums of the others in two columns or more, in a file of one block."""
        if not self._first or self.rows < LEAST_TOTALLED:
            return
        block, columns = self._first
        numbers = [self._numbers(array) for array in columns.values() if len(array) == self.rows]
        last = np.array([one[-1] for one in numbers])
        with np.errstate(all="ignore"):
            gaps = np.array([np.nansum(one[:-1]) for one in numbers]) / last - 1
        if (np.abs(gaps) <= ROUNDING).sum() > max(np.isfinite(gaps).sum() / 2, 1):
            content = block.content.rstrip(b"\r\n \t" + block.head.separator.encode())
            start = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
            raise BadRow(block.offset + start, "is the last, and holds the totals of the rows above it. Remove it.")

    def _numbers(self, array: pa.Array) -> np.ndarray:
        """A column's numbers, with NaN for any other value."""
        if array.type == pa.string():
            texts = pc.utf8_trim_whitespace(array)
            is_number = pc.match_substring_regex(texts, self._needs.spelling.number)
            array = self._needs.spelling.with_points(pc.if_else(is_number, texts, None)).cast(pa.float64())
        return np.asarray(array.to_numpy(zero_copy_only=False))

    def _types(self, block: Block) -> dict[int, pa.DataType]:
        """Numbers tell nothing new of a column that has had fractions, so the parser can check those by itself."""
        if not self.rows:
            self._look_ahead(block)
        types = dict.fromkeys([*self._keys, *self._unnamed] or [0], pa.string())
        for place in self._are_numbers:
            kinds = self.examples[self._keys[place]].keys()
            if kinds & FLOATS and not kinds & {Kind.BOOLEAN, Kind.MARKED, Kind.WORD}:
                types[place] = pa.float64()
        return types

    def _look_ahead(self, block: Block) -> None:
        """Note the fractions of the first row, so that even a small file is checked the quick way."""
        line = re.match(rb'[^\r\n"]*', block.content)
        cells = line[0].decode().split(block.head.separator) if line else []
        spelling = self._needs.spelling
        for place, cell in enumerate(cells):
            if place in self._are_numbers and spelling.decimal in cell and re.match(spelling.number, cell):
                self.examples[self._keys[place]][Kind.FRACTION] = Example(cell, self._origin)


def _check_empty(block: Block, place: int, texts: pa.Array) -> None:
    """Separators at the ends of the rows do no harm, but a value there may mean that the others have shifted."""
    if pc.max(pc.binary_length(pc.utf8_trim_whitespace(texts))).as_py():
        text = f"has a value in column {place + 1}, which has no name. Give each column a name, or remove that one."
        raise block.bad_row(lambda cells: any(map(str.strip, cells[place : place + 1])), lambda _: text)
