"""What the pieces of all file formats have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from osls_dask.lake.piece import Piece
from osls_dask.lake.storage.listing import partition_keys
from osls_dask.lake.storage.location import Location

REMOTE_SLOWNESS = 10  # how many times as long a request to a store takes, and so do its bytes


class FilePiece(Piece):
    """A piece whose name and partition keys come from its file's path."""

    @property
    @abstractmethod
    def location(self) -> Location:
        """Where its file is."""

    @property
    def origin(self) -> str:
        return str(self.location)

    @property
    def uri(self) -> str:
        return str(self.location)

    @property
    def partition_values(self) -> Mapping[str, str | None]:
        return partition_keys(self.location.path)

    def reading_seconds(self, n_values: int) -> float:
        return super().reading_seconds(n_values) * (REMOTE_SLOWNESS if self.location.is_remote else 1)


def in_batches(tables: Iterable[pa.Table], batch_rows: int) -> Iterator[pa.RecordBatch]:
    """Cut by rows, however a file is stored, so that another form of the same rows gives the same sums."""
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= batch_rows:
            joined = pa.concat_tables(held)
            whole = len(joined) - len(joined) % batch_rows
            for start in range(0, whole, batch_rows):
                yield from joined.slice(start, batch_rows).combine_chunks().to_batches()
            held = [joined.slice(whole)]
    if sum(map(len, held)):
        yield from pa.concat_tables(held).combine_chunks().to_batches()
