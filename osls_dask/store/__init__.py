"""Model files, as docs/files.md describes them."""

from osls_dask.store.archive import FORMAT
from osls_dask.store.models import ModelContents, read_model, write_model

__all__ = ["FORMAT", "ModelContents", "read_model", "write_model"]
