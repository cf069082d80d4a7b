"""A file for each kind of input, behind the protocol of reader.py."""

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.readers.annotated.files import H5adReader
from osls_dask.lake.readers.annotated.objects import AnnDataReader
from osls_dask.lake.readers.csv.reader import CsvReader
from osls_dask.lake.readers.dask_arrays import DaskArrayReader
from osls_dask.lake.readers.dask_frames import DaskFrameReader
from osls_dask.lake.readers.date_formats import with_date_formats
from osls_dask.lake.readers.fcs.reader import FcsReader
from osls_dask.lake.readers.ipc import IpcReader
from osls_dask.lake.readers.parquet import ParquetReader
from osls_dask.lake.readers.partitions import open_partitioned, paths_of
from osls_dask.lake.readers.reader import Reader, Request, is_instance
from osls_dask.lake.readers.snapshots.reader import SnapshotReader
from osls_dask.lake.readers.streams import StreamReader
from osls_dask.lake.readers.tables import TableReader

# The first that accepts the data reads it. Parquet takes any paths, so a reader of other files goes before it.
# A table is recognised first, since its folder cannot be listed as files.
READERS: list[Reader] = [
    SnapshotReader(),
    DaskFrameReader(),
    DaskArrayReader(),
    TableReader(),
    StreamReader(),
    AnnDataReader(),
    FcsReader(),
    H5adReader(),
    IpcReader(),
    CsvReader(),
    ParquetReader(),
]


def open_dataset(data: object, request: Request) -> Dataset:
    """Find the pieces and the schemas of whatever the user gave."""
    paths = paths_of(data, request)
    dataset = open_partitioned(paths, request, _open) if paths else _open(data, request)
    return with_date_formats(dataset.taken_with(request.na_values, request.selection, request.others), request)


def _open(data: object, request: Request) -> Dataset:
    for reader in READERS:
        if reader.accepts(data):
            return reader.open(data, request)
    if is_instance(data, "scipy.sparse", "sparray") or is_instance(data, "scipy.sparse", "spmatrix"):
        raise InputError(
            f"The {request.role} is a sparse matrix. Make it dense, after reducing its columns if they are many."
        )
    raise InputError(
        f"The {request.role} is a {type(data).__module__}.{type(data).__name__}. Pass a path or a list of paths "
        "(Parquet, CSV, Arrow, Delta, Iceberg, FCS or .h5ad), a pandas, Dask or Polars DataFrame, a LazyFrame, a "
        "DuckDB relation, an Arrow table or stream, or an AnnData; for arrays, use Quantifier."
    )
