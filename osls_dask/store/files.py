"""Write and read models and summaries: as files, and as the bytes of such a file inside a pickle."""

from osls_dask.errors import InputError
from osls_dask.lake.storage.location import Location, PathLike
from osls_dask.store.archive import Archive, archive_bytes, read_archive, read_archive_bytes, write_archive
from osls_dask.store.models import ModelContents
from osls_dask.store.summaries import SummaryContents

Contents = ModelContents | SummaryContents


def write_file(contents: Contents, path: PathLike) -> None:
    """Write a model or a summary, whole or not at all."""
    write_archive(Location.parse(path), contents.pack())


def read_file(path: PathLike | Location) -> Contents:
    """Read a model or a summary. A damaged file, or one of a newer format, raises InputError."""
    location = path if isinstance(path, Location) else Location.parse(path)
    return read_archive(location, _unpack_either)


def read_model(path: PathLike) -> ModelContents:
    """Read a model file. A summary file or a damaged file raises InputError."""
    contents = read_file(path)
    if isinstance(contents, SummaryContents):
        raise InputError(f"{Location.parse(path)} is a summary, not a model. Give the file that `osls fit` wrote.")
    return contents


def to_bytes(contents: Contents) -> bytes:
    """The bytes that `write_file` would write."""
    return archive_bytes(contents.pack())


def model_from_bytes(data: bytes) -> ModelContents:
    """Read back a model that `to_bytes` was given, by this version or an earlier one."""
    return read_archive_bytes(data, "The pickled model", ModelContents.unpack)


def summary_from_bytes(data: bytes) -> SummaryContents:
    """Read back a summary that `to_bytes` was given, by this version or an earlier one."""
    return read_archive_bytes(data, "The pickled summary", SummaryContents.unpack)


def has_same_features(one: Contents, other: Contents) -> bool:
    """Whether two models or summaries have the same features, so that they can be merged or compared."""
    return one.fingerprint == other.fingerprint and one.columns == other.columns and one.width == other.width


def _unpack_either(archive: Archive) -> Contents:
    if archive.kind == "model":
        return ModelContents.unpack(archive)
    if archive.kind == "summary":
        return SummaryContents.unpack(archive)
    raise ValueError("its manifest is of another kind")
