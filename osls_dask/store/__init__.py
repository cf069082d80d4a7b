"""Model and summary files, as docs/files.md describes them."""

from osls_dask.store.archive import FORMAT
from osls_dask.store.files import Contents, is_archive, read_file, read_model
from osls_dask.store.models import ModelContents, write_model
from osls_dask.store.parts import Reading, column_rows
from osls_dask.store.summaries import SummaryContents, write_summary

__all__ = [
    "FORMAT",
    "Contents",
    "ModelContents",
    "Reading",
    "SummaryContents",
    "column_rows",
    "is_archive",
    "read_file",
    "read_model",
    "write_model",
    "write_summary",
]
