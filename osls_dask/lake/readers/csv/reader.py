"""From a list of text files to a data set: the spans are scanned, and all files get the same types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import marked
from osls_dask.lake.identity import FileInput
from osls_dask.lake.places import Arrays, Places
from osls_dask.lake.readers.csv.blocks import BadRow, Block
from osls_dask.lake.readers.csv.head import Head
from osls_dask.lake.readers.csv.scan import Examples, Needs, Scan, column_keys, merge_examples, scan_spans
from osls_dask.lake.readers.csv.text import Span, changed, has_text_name, is_packed, line_at, open_bytes
from osls_dask.lake.readers.csv.values import Conversion, Spelling, choose_conversion, unpadded
from osls_dask.lake.readers.file_piece import FilePiece, in_batches
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.storage.listing import DataFile, Paths
from osls_dask.lake.storage.location import Location

FORMER_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")  # what pandas calls an index that it has read back as a column
SPAN_BYTES = 32 << 20  # a plain file is cut into pieces of about this size
TASK_BYTES = 16 << 20  # what one task scans, or the driver by itself
FILE_BYTES = 1 << 19  # what it counts for to open a file
PARQUET_MAGIC = b"PAR1"


class CsvReader:
    """Takes files by their names, and scans all of their rows."""

    def accepts(self, data: object) -> bool:
        named = (file for file in data.files if has_text_name(file.location)) if isinstance(data, Paths) else iter(())
        first = next(named, None)
        return first is not None and not first.location.retrying(partial(_is_parquet, first))

    def open(self, data: Paths, request: Request) -> Dataset:
        files = data.files
        _refuse_mix(files, request.role)
        needs = Needs.from_request(request)
        spans = {file: _spans(file) for file in files}
        faults: dict[DataFile, BadRow] = {}
        while True:
            scans, examples = _scan([span for of_file in spans.values() for span in of_file], needs, request)
            failed = {scan.span.file: scan for scan in reversed(scans) if scan.fault}
            if not failed:
                return _dataset(request.role, files, scans, examples, needs)
            for file, scan in reversed(failed.items()):
                spans[file] = _next_attempt(scan, spans[file], faults)


@dataclass(frozen=True)
class Form:
    """What the files with one head have in common."""

    head: Head
    spelling: Spelling
    names: Mapping[int, str]  # of the columns that may be read, by their places
    conversions: Mapping[int, Conversion]

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(name, self.conversions[place].type) for place, name in self.names.items()]
        return pa.schema([marked(one, on_request=bool(FORMER_INDEX.fullmatch(one.name))) for one in fields])

    def table(self, block: Block, places: Sequence[int], has_gaps: bool) -> pa.Table:
        """Parse and convert some columns of a block."""
        columns = block.parse({place: self.conversions[place].parsed_type for place in places}, self.spelling)
        gaps = block.find_gaps(columns, self.spelling) if has_gaps else None
        arrays = []
        for place, array in columns.items():
            array = array if gaps is None else array.filter(~gaps)
            arrays.append(
                self.conversions[place].apply(unpadded(array) if self.head.is_padded else array, self.spelling)
            )
        return pa.table(arrays, [self.names[place] for place in places])


@dataclass(frozen=True)
class CsvPiece(FilePiece):
    """A span that begins and ends between rows."""

    value_seconds = 1e-7

    scan: Scan = field(repr=False)
    form: Form = field(repr=False, compare=False)

    @property
    def location(self) -> Location:
        return self.scan.span.file.location

    def reading_seconds(self, n_values: int) -> float:
        return super().reading_seconds(len(self.form.schema))  # every column is parsed, whichever are wanted

    def read_arrays(self, features: Sequence[str], others: Sequence[str], batch_rows: int) -> Iterator[Arrays]:
        places = Places.find(self.form.schema, features, others, self.partition_values)
        if not places.columns:
            yield from (Arrays(min(batch_rows, self.rows - start), [], {}) for start in range(0, self.rows, batch_rows))
            return
        batches = self.location.resuming(lambda: in_batches(self._tables(set(places.columns)), batch_rows))
        yield from map(places.arrays, batches)

    def _tables(self, names: set[str]) -> Iterator[pa.Table]:
        """One for each block."""
        span, form = self.scan.span, self.form
        places = [place for place, name in form.names.items() if name in names]
        rows = 0
        with open_bytes(span) as stream:
            stream.read(0 if span.start else form.head.size)
            for size in self.scan.block_sizes:
                try:
                    table = form.table(
                        Block(stream.read(size), 0, form.head, span.has_backslashes), places, self.scan.has_gaps
                    )
                except (pa.ArrowInvalid, BadRow):
                    raise changed(self.location) from None
                rows += len(table)
                if rows > self.scan.rows:
                    break
                yield table
        if rows != self.scan.rows:
            raise changed(self.location)


def _is_parquet(file: DataFile) -> bool:
    """Parquet is read under any name. A file that cannot be opened is refused when it is scanned."""
    try:
        with file.location.open() as stream:
            return bool(stream.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC)
    except (FileNotFoundError, PermissionError):
        return False


def _refuse_mix(files: Sequence[DataFile], role: str) -> None:
    other = next((file for file in files if not has_text_name(file.location)), None)
    if other:
        text = next(file for file in files if has_text_name(file.location))
        raise InputError(
            f"The {role} mixes formats: {text.location} is named as a text table, and {other.location} is not. "
            "Choose the files of one format, with a glob such as '**/*.csv' or '**/*.parquet'."
        )


def _spans(file: DataFile) -> list[Span]:
    count = 1 if is_packed(file.location) else max(1, round(file.size / SPAN_BYTES))
    return [Span(file, file.size * index // count, file.size * (index + 1) // count) for index in range(count)]


def _next_attempt(scan: Scan, spans: list[Span], faults: dict[DataFile, BadRow]) -> list[Span]:
    """Refuse a file by its first bad row, unless another way to read all of it may explain that."""
    file, fault = scan.span.file, scan.fault
    assert fault
    if fault.is_open and scan.span.stop < file.size:  # the cut may lie within quotes
        return [spans[0]._replace(stop=file.size)]
    if fault.has_backslashes and not scan.span.has_backslashes:
        faults[file] = fault
        return [span._replace(has_backslashes=True) for span in _spans(file)]
    fault = max(faults.get(file, fault), fault, key=lambda one: one.offset)
    raise InputError(f"Line {line_at(file, fault.offset):,} of {file.location} {fault.text}")


def _scan(spans: Sequence[Span], needs: Needs, request: Request) -> tuple[list[Scan], Examples]:
    tasks: list[list[Span]] = []
    load = TASK_BYTES
    for span in spans:
        if load >= TASK_BYTES:
            tasks.append([])
            load = 0
        tasks[-1].append(span)
        load += span.size + FILE_BYTES
    if len(tasks) == 1 and load < TASK_BYTES:
        parts = [scan_spans(needs, spans)]
    else:
        parts = request.run_tasks("scan-text", partial(scan_spans, needs), tasks)
    examples: Examples = {}
    for _, found in parts:
        merge_examples(examples, found)
    return [scan for scans, _ in parts for scan in scans], examples


def _form(head: Head, examples: Examples, needs: Needs) -> Form:
    names = needs.columns(head)
    keys = column_keys(names)
    conversions = {
        place: choose_conversion(name, examples[keys[place]], needs.use_of(name), needs.spelling, needs.nulls)
        for place, name in names.items()
    }
    return Form(head, needs.spelling, names, conversions)


def _dataset(role: str, files: Sequence[DataFile], scans: Sequence[Scan], examples: Examples, needs: Needs) -> Dataset:
    forms: dict[Head, Form] = {}
    firsts: dict[object, CsvPiece] = {}  # the first piece with each set of names and keys
    pieces = []
    first_row = 0
    for scan in scans:
        if not (scan.head and scan.rows):
            continue
        if scan.head not in forms:
            forms[scan.head] = _form(scan.head, examples, needs)
        piece = CsvPiece(first_row, scan.rows, scan, forms[scan.head])
        firsts.setdefault((scan.head.names, tuple(piece.partition_values)), piece)
        pieces.append(piece)
        first_row += scan.rows
    return Dataset(
        role,
        pieces,
        schemas={piece.origin: piece.form.schema for piece in firsts.values()},
        partition_keys={piece.origin: set(piece.partition_values) for piece in firsts.values()},
        inputs=[FileInput(str(file.location), file.size, file.modified_ns) for file in files],
        files=files,
    )
