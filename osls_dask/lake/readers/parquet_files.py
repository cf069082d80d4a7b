"""Opening a Parquet file and its footer, and what its faults are called."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location
from osls_dask.lake.storage.stores import is_outside_fault

WHOLE_FILE_BYTES = 1 << 20  # a remote file this small is fetched in one request
TAIL_BYTES = 1 << 16  # hold most footers whole


@contextmanager
def open_parquet(file: DataFile) -> Iterator[pa.NativeFile]:
    """Whatever pyarrow raises while the file is open becomes a refusal that names it, unless the store is at fault."""
    location = file.location
    try:
        with location.open() as stream:
            if stream.size() != file.size or _was_modified(file):
                raise changed_error(location)
            yield pa.BufferReader(stream.read()) if location.is_remote and file.size <= WHOLE_FILE_BYTES else stream
    except FileNotFoundError:
        raise InputError(
            f"Cannot open {location}: it was deleted during the run, or a worker does not see it. Every worker needs "
            "to read it at this path. Keep old files, and put off a table's vacuum, until the job ends."
        ) from None
    except PermissionError as error:
        raise InputError(f"Cannot open {location}: {error}. Every worker needs to read it at this path.") from None
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"pyarrow cannot read {location} ({error}). Write it again with other types.") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if is_outside_fault(error) or isinstance(error, MemoryError):
            raise
        raise InputError(
            f"{location} is damaged or is not Parquet ({str(error).strip()}). Write it again, or leave it out with "
            "a glob such as '*.parquet'. A file of another format must have its extension, such as .csv, .fcs or .h5ad."
        ) from None


def with_footer(file: DataFile, stream: pa.NativeFile) -> pq.ParquetFile:
    """Open a file for its footer alone. A long one is parsed once for all its pieces that a process reads in a row."""
    tail_bytes = min(file.size, TAIL_BYTES)
    tail = stream.read_at(tail_bytes, file.size - tail_bytes)
    footer_bytes = int.from_bytes(tail[-8:-4], "little")  # the file ends with this length, and a mark of four bytes
    if footer_bytes + 8 <= tail_bytes:
        return pq.ParquetFile(pa.BufferReader(tail))
    return pq.ParquetFile(stream, metadata=_long_footer(file, tail))


@lru_cache(maxsize=2)
def _long_footer(file: DataFile, tail: bytes) -> pq.FileMetaData:
    """The tail tells apart two versions of one size, which a store's clock of whole seconds may not."""
    with open_parquet(file) as stream:
        return pq.read_metadata(stream)


def _was_modified(file: DataFile) -> bool:
    if file.location.is_remote or file.modified_ns is None:  # asking a store would cost a request for each piece
        return False
    entry = file.location.find()
    return entry is None or entry.modified_ns != file.modified_ns


def changed_error(location: Location) -> InputError:
    """The refusal of a file that is not as it was listed."""
    return InputError(f"{location} changed during the run, or is damaged. Run again when it is complete.")
