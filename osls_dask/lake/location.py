"""A local path or a URL, and the file system behind it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO, Self

import pyarrow as pa
from pyarrow import fs

from osls_dask.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """Only text, so that it is cheap to send and no secret enters a task graph: each process connects by itself."""

    store: str  # "" for the local disk, else such as "s3://bucket"
    path: str  # as the store's file system names it

    @classmethod
    def parse(cls, given: PathLike) -> Self:
        text = os.fspath(given).removeprefix("file://")
        if not text:
            raise InputError("The path is empty. Give a file, a folder, a glob or a URL.")
        if "://" not in text:
            return cls("", os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/"))
        scheme, path = text.split("://", 1)
        bucket = path.partition("/")[0]
        if scheme not in ("s3", "gs"):
            raise InputError(f"{scheme}:// is not supported. Use a local path, s3:// or gs://.")
        if "@" in bucket or ":" in bucket:
            raise InputError(f"A {scheme}:// URL must not hold credentials. Put them in the environment.")
        return cls(f"{scheme}://{bucket}", path.rstrip("/"))

    def __str__(self) -> str:
        return f"{self.store.partition('://')[0]}://{self.path}" if self.store else self.path

    @property
    def filesystem(self) -> fs.FileSystem:
        return _connect(self.store, os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"))

    def at(self, path: str) -> Self:
        return type(self)(self.store, path)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def check_writable(self) -> None:
        """Refuse a local output path that cannot work, before the job rather than after it."""
        if self.store:
            return
        folder = os.path.dirname(self.path)
        if os.path.isdir(self.path):
            raise InputError(f"{self} is a folder. Give the name of the file to write.")
        if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {self}: {folder} is missing or read-only. Create it, or write elsewhere.")

    @contextmanager
    def write_whole(self) -> Iterator[BinaryIO]:
        """Write under a hidden name and rename at the end, so that a failure leaves the old file as it was."""
        self.check_writable()
        draft = f"{self.path.rpartition('/')[0]}/.osls-{uuid.uuid4().hex}.tmp"
        try:
            with self.filesystem.open_output_stream(draft) if self.store else open(draft, "wb") as stream:
                yield stream
                if not self.store:
                    stream.flush()
                    os.fsync(stream.fileno())
            self.filesystem.move(draft, self.path)
        except BaseException:
            with suppress(OSError):
                self.filesystem.delete_file(draft)
            raise


@cache
def _connect(store: str, s3_endpoint: str | None) -> fs.FileSystem:
    if not store:
        return fs.LocalFileSystem()
    if store.startswith("s3://") and s3_endpoint:  # pyarrow does not read these variables itself
        return fs.S3FileSystem(endpoint_override=s3_endpoint)
    return fs.FileSystem.from_uri(store)[0]
