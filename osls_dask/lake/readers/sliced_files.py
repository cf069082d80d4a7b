"""What the readers of FCS, AnnData and IPC files share: a file is described once, and then read in slices."""

import importlib
import io
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import BinaryIO, NamedTuple, TypeVar

import pyarrow as pa

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.identity import FileInput
from osls_dask.lake.readers.file_piece import FilePiece
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location
from osls_dask.lake.storage.stores import is_outside_fault

Value = TypeVar("Value")

# The files that one task describes. The driver describes as many itself.
LOCAL_FILES = 64
REMOTE_FILES = 8
BUFFER_BYTES = 1 << 16  # the libraries make many small reads, each of which would be a request to a store


class FileFormat(NamedTuple):
    """A format, and the optional library that reads it."""

    name: str
    suffix: str
    module: str
    extra: str

    def library(self) -> ModuleType:
        """Import it, or say how to install it."""
        try:
            return importlib.import_module(self.module)
        except ImportError:
            raise InputError(
                f"Reading {self.name} needs {self.module}. Install it on the driver and the workers with "
                f"pip install 'osls-dask[{self.extra}]'."
            ) from None

    def is_among(self, files: Sequence[DataFile]) -> bool:
        """Whether any has its suffix."""
        return any(file.location.path.lower().endswith(self.suffix) for file in files)

    def read(self, file: DataFile, read: Callable[[BinaryIO], Value]) -> Value:
        """Call a function on the open file, again after an outage. What the library raises becomes a refusal."""
        self.library()
        return file.location.retrying(partial(self._read_once, file, read))

    def describe_each(
        self, files: Sequence[DataFile], describe: Callable[[DataFile], Value], request: Request
    ) -> list[Value]:
        """Call a function on each file, on the workers if there are many."""
        self.library()
        size = REMOTE_FILES if files[0].location.is_remote else LOCAL_FILES
        if len(files) <= size:
            return _each(describe, files)
        groups = [files[start : start + size] for start in range(0, len(files), size)]
        return [one for part in request.run_tasks("read-headers", partial(_each, describe), groups) for one in part]

    def _read_once(self, file: DataFile, read: Callable[[BinaryIO], Value]) -> Value:
        with self.opened(file) as stream:
            return read(stream)

    @contextmanager
    def opened(self, file: DataFile) -> Iterator[BinaryIO]:
        """Open a file once. What goes wrong while it is open becomes a refusal, unless the store is at fault."""
        location = file.location
        try:
            with location.open() as stream:
                _check_unchanged(file, stream.size())
                yield io.BufferedReader(stream, BUFFER_BYTES)
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Cannot open {location}: {error}. Every worker needs to read it at this path.") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:  # no library has an error of its own for bad bytes
            if is_outside_fault(error):
                raise
            raise InputError(
                f"{location} is damaged or is not {self.name} ({type(error).__name__}: {error}). Write it again, "
                f"or leave it out with a glob such as '**/*{self.suffix}'."
            ) from None


@dataclass(frozen=True)
class FileSlice(FilePiece):
    """Some consecutive rows of one file."""

    value_seconds = 2e-8  # whole rows are read, and then compensated or made dense

    file: DataFile
    start: int  # within the file

    @property
    def location(self) -> Location:
        return self.file.location


class Described(NamedTuple):
    """What one file holds, and how it is cut."""

    rows: int
    piece_rows: int
    schema: pa.Schema
    make_piece: Callable[[int, int, DataFile, int], FileSlice]  # from the fields of a FileSlice


def files_dataset(role: str, files: Sequence[DataFile], descriptions: Sequence[Described]) -> Dataset:
    """Make a data set of some files, in their order."""
    pieces = []
    examples: dict[Hashable, tuple[FileSlice, pa.Schema]] = {}
    first_row = 0
    for file, described in zip(files, descriptions, strict=True):
        for start in range(0, described.rows, described.piece_rows):
            rows = min(described.piece_rows, described.rows - start)
            pieces.append(described.make_piece(first_row + start, rows, file, start))
        if described.rows:  # schemas that differ only in their marks compare equal, but their bytes do not
            layout = (described.schema.serialize().to_pybytes(), tuple(pieces[-1].partition_values))
            examples.setdefault(layout, (pieces[-1], described.schema))
        first_row += described.rows
    return Dataset(
        role,
        pieces,
        schemas={piece.origin: schema for piece, schema in examples.values()},
        partition_keys={piece.origin: set(piece.partition_values) for piece, _ in examples.values()},
        inputs=[FileInput(str(file.location), file.size, file.modified_ns) for file in files],
        files=files,
    )


def _each(describe: Callable[[DataFile], Value], files: Sequence[DataFile]) -> list[Value]:
    return [describe(file) for file in files]


def _check_unchanged(file: DataFile, size: int) -> None:
    is_same = size == file.size
    if is_same and not file.location.is_remote:  # asking a store would cost a request for each piece
        entry = file.location.find()
        is_same = entry is not None and entry.modified_ns == file.modified_ns
    if not is_same:
        raise InputError(f"{file.location} changed during the run. Run again when it is complete.")
