"""The rows that a table has deleted from a data file without writing the file again."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol, Self

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.lake.readers.parquet_files import open_parquet
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location

PUFFIN_TAIL = 12  # bytes after the footer's JSON: its size, some flags and a magic number


class Deletions(Protocol):
    """Those of one file. They must pickle."""

    def from_row(self, start: int, rows: int) -> "Deletions":
        """What a piece needs to know of them. Its own first row is then row 0."""

    def kept(self, rows: int) -> np.ndarray:
        """(rows,): whether each of the first rows is still in the table."""


@dataclass(frozen=True)
class DeletionVector:
    """Delta's, which its library reads only on the driver. So pieces carry them, as compressed bits."""

    bits: bytes

    @classmethod
    def from_mask(cls, is_deleted: np.ndarray) -> Self:
        """Any rows after the end of the mask are kept."""
        return cls(zlib.compress(np.packbits(is_deleted).tobytes(), 1))

    def from_row(self, start: int, rows: int) -> Self:
        return self.from_mask(self._is_deleted(start + rows)[start:])

    def kept(self, rows: int) -> np.ndarray:
        return ~self._is_deleted(rows)

    def _is_deleted(self, rows: int) -> np.ndarray:
        packed = zlib.decompress(self.bits).ljust(rows // 8 + 1, b"\0")
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=rows).view(bool)


class Blob(NamedTuple):
    """Where one of Iceberg's deletion vectors lies in a Puffin file."""

    location: Location
    offset: int
    length: int

    def places(self) -> np.ndarray:
        """The deleted rows. pyiceberg would not check the CRC, and a flipped bit would delete another row."""
        from pyroaring import BitMap64

        with _opened_puffin(self.location) as stream:
            stream.seek(self.offset)
            framed = stream.read(self.length)  # a length, a magic number, the bitmap, and the CRC of those two
            if zlib.crc32(framed[4:-4]) != int.from_bytes(framed[-4:], "big"):
                raise ValueError("a checksum does not match")
            return np.asarray(BitMap64.deserialize(framed[8:-4]).to_array(), np.int64)


def blobs_by_data_file(location: Location) -> dict[str, list[Blob]]:
    """Read the footer of a Puffin file."""
    with _opened_puffin(location) as stream:
        stream.seek(-PUFFIN_TAIL, os.SEEK_END)
        size = int.from_bytes(stream.read(4), "little")
        stream.seek(-PUFFIN_TAIL - size, os.SEEK_END)
        blobs = defaultdict(list)
        for blob in json.loads(stream.read(size))["blobs"]:
            blobs[blob["properties"]["referenced-data-file"]].append(Blob(location, blob["offset"], blob["length"]))
        return blobs


@contextmanager
def _opened_puffin(location: Location) -> Iterator[BinaryIO]:
    try:
        with location.open() as stream:
            yield stream
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot read the deletion vectors in {location} ({error}). Restore it, or compact the table."
        ) from None


@dataclass(frozen=True)
class PositionDeletes:
    """Iceberg's, which are in files of their own that a worker reads."""

    data_path: str  # as those files spell it
    parquet_files: tuple[DataFile, ...]
    blobs: tuple[Blob, ...]
    start: int = 0

    def from_row(self, start: int, rows: int) -> Self:
        return replace(self, start=self.start + start)

    def kept(self, rows: int) -> np.ndarray:
        kept = np.ones(rows, bool)
        for file in self.parquet_files:
            kept[file.location.retrying(partial(self._read_parquet, file, rows)) - self.start] = False
        for blob in self.blobs:
            places = blob.location.retrying(blob.places) - self.start
            kept[places[(places >= 0) & (places < rows)]] = False
        return kept

    def _read_parquet(self, file: DataFile, rows: int) -> np.ndarray:
        place = pc.field("pos")
        is_ours = (pc.field("file_path") == self.data_path) & (place >= self.start) & (place < self.start + rows)
        with open_parquet(file) as stream:
            return np.asarray(pq.read_table(stream, columns=["pos"], filters=is_ours, use_threads=False)["pos"])
