"""A local path or a URL, and the file operations on it. Operations on a remote store retry through short outages."""

import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeVar

import pyarrow as pa
from pyarrow import fs

from osls_dask.errors import InputError
from osls_dask.lake.storage.stores import (
    AZURE_SCHEMES,
    OBJECT_SCHEMES,
    Outage,
    connect,
    requester_pays,
    s3_endpoint,
    s3_region,
)

PathLike = str | os.PathLike[str]
Value = TypeVar("Value")

REMOTE_LOOKUPS = 16  # at a time
DRAFT_NAME = re.compile(r"\.osls-[0-9a-f]{32}\.tmp")  # of a file that is being written, or of its folder


def check_can_create(path: str) -> None:
    """Refuse a path that cannot be created, by trying to create the file and its folders under a hidden folder.

    Permissions alone do not reveal a name that is too long, or what root may do. The real folders are left alone, since
    another job may be about to write in them.
    """
    file = Path(os.path.realpath(path))
    existing = file.parents[len(_missing_folders(file))]
    if not existing.is_dir():
        raise InputError(f"Cannot write {path}: {existing} is a file, and not a folder. Write elsewhere.")
    try:
        with tempfile.TemporaryDirectory(".tmp", ".osls-", existing) as hidden:
            trial = hidden / file.relative_to(existing)
            trial.parent.mkdir(parents=True, exist_ok=True)
            trial.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: nothing can be created in {existing} ({error.strerror}). Check its permissions, or "
            "write elsewhere."
        ) from None


@contextmanager
def folders_above(path: str) -> Iterator[None]:
    """Make the missing folders of a file that is about to be written, and remove them again if that fails."""
    file = Path(os.path.realpath(path))
    missing = _missing_folders(file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise


def _missing_folders(file: Path) -> list[Path]:
    """The folders above a file that do not exist, deepest first."""
    return [folder for folder in file.parents if not os.path.lexists(folder)]


class PathInfo(NamedTuple):
    """A file or a folder in a listing."""

    path: str
    size: int | None  # None for a folder, and -1 for a link to nothing
    modified_ns: int | None = None
    linked: bool = False  # reached through a symbolic link below the folder that was listed


@dataclass(frozen=True)
class Location:
    """A path or URL. It holds only text, so that it is cheap to send and no secret enters a task graph."""

    store: str  # "" for the local disk, else such as "s3://bucket"
    path: str  # absolute, within the store
    endpoint: str | None = None  # the driver's S3 endpoint, for workers that name none

    @classmethod
    def parse(cls, given: PathLike) -> Self:
        """Read what the user typed. Nothing is looked up."""
        text = re.sub(r"^file:(//|(?=/))", "", os.fspath(given))  # Hadoop writes file:/tmp
        if not text:
            raise InputError("The path is empty. Give a file, a folder, a glob or a URL.")
        if "://" not in text:
            return cls("", _absolute(text))
        scheme, rest = text.split("://", 1)
        if scheme in ("s3a", "s3n"):
            scheme = "s3"
        host, _, path = rest.partition("/")
        # A name before an @ is an Azure container or a user; a colon anywhere but before a port starts a password.
        has_credentials = re.search(r":(?!\d+$)", host) or (scheme == "s3" and "@" in host)
        has_query = re.search(r"\?\w[\w-]*=", rest)
        if has_credentials or has_query:
            raise InputError(f"A {scheme}:// URL must hold no credentials and no query. Put them in the environment.")
        if not host and scheme in ("s3", "gs"):
            raise InputError(f"{text} names no bucket. Give {scheme}://BUCKET/PATH.")
        path = re.sub("/+", "/", f"/{path.rstrip('/')}")
        return cls(f"{scheme}://{host}", path, s3_endpoint() if scheme == "s3" else None)

    def __str__(self) -> str:
        return self.store + self.path

    @property
    def is_remote(self) -> bool:
        return bool(self.store)

    @property
    def _scheme(self) -> str:
        return self.store.partition("://")[0]

    @property
    def region(self) -> str:
        """The region of the location's S3 bucket."""
        return s3_region() if requester_pays() else str(self._native()[0].region)

    def at(self, path: str) -> Self:
        """Another path in the same store."""
        return type(self)(self.store, path, self.endpoint)

    def __truediv__(self, name: str) -> Self:
        return self.at(posixpath.join(self.path, name))

    @property
    def parent(self) -> Self:
        return self.at(posixpath.dirname(self.path))

    def _native(self) -> tuple[fs.FileSystem, str]:
        """pyarrow's file system, and its name for this path."""
        endpoint = (s3_endpoint() or self.endpoint) if self.endpoint else None
        filesystem, prefix = connect(self.store, endpoint)
        return filesystem, (prefix + self.path).rstrip("/") or "/"

    def retrying(self, operation: Callable[[], Value]) -> Value:
        """Retry an operation while the remote store's errors may be transient, up to the time limit."""
        outage = Outage(str(self))
        while True:
            try:
                return operation()
            except OSError as error:
                if not self.is_remote:
                    raise
                outage.wait_or_raise(error)

    def resuming(self, read: Callable[[], Iterator[Value]]) -> Iterator[Value]:
        """Yield the values of `read`. After an outage, call `read` again and skip those already yielded."""
        given = 0
        outage = Outage(str(self))
        while True:
            try:
                for value in islice(read(), given, None):
                    given += 1
                    outage.end()
                    yield value
                return
            except OSError as error:
                if not self.is_remote:
                    raise
                outage.wait_or_raise(error)

    def _apply(self, operation: Callable[[fs.FileSystem, str], Value]) -> Value:
        return self.retrying(lambda: operation(*self._native()))

    def open(self) -> pa.NativeFile:
        """Open the file for reading. The caller must retry, since the reads that follow can fail too."""
        filesystem, path = self._native()
        return filesystem.open_input_file(path)

    def find(self) -> PathInfo | None:
        """The file or folder that is here, if any."""
        info = self._apply(lambda filesystem, path: filesystem.get_file_info(path))
        return None if info.type == fs.FileType.NotFound else _entry(self.path, info)

    def entries(self, enter: Callable[[str], bool] | None = None) -> list[PathInfo]:
        """List this folder. With `enter`, also list at least the subfolders that `enter` accepts, recursively."""
        if not self.is_remote:
            return list(_walk(self.path, enter)) if os.path.isdir(self.path) else []

        def list_remote(filesystem: fs.FileSystem, root: str) -> list[PathInfo]:
            infos = filesystem.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=enter is not None))
            return [_entry(posixpath.join(self.path, info.path[len(root) :].lstrip("/")), info) for info in infos]

        return self._apply(list_remote)

    def make_folder(self) -> None:
        """Create this folder and those above it. One that exists is left as it is."""
        if self._scheme in OBJECT_SCHEMES:  # object stores need no folders, and making one needs rights on its parents
            return
        try:
            self._apply(lambda filesystem, path: filesystem.create_dir(path))
        except ConnectionError:
            raise
        except OSError as error:
            raise InputError(f"Cannot create {self}: {error}. Give a folder that can be written to.") from None

    def remove_folder(self) -> None:
        """Delete this folder and all that it holds, as far as that can be done."""
        filesystem, path = self._native()
        with suppress(OSError):
            filesystem.delete_dir(path)

    def remove_file(self) -> None:
        """Delete this file, if it is there."""
        if self.find():
            with suppress(FileNotFoundError):
                self._apply(lambda filesystem, path: filesystem.delete_file(path))

    def check_writable(self) -> None:
        """Refuse an output path that cannot work, before the job rather than after it. Its folders may be missing."""
        if self.is_remote:
            self._refuse_folder()
            self._draft()._apply(_write_and_delete)
        else:
            check_can_create(self.path)
            self._refuse_folder()

    def making_folders(self) -> AbstractContextManager[None]:
        """Enter this to write a file whose folders may be missing. An object store needs none."""
        return nullcontext() if self.is_remote else folders_above(self.path)

    def write_whole(self, write: Callable[[BinaryIO], Value]) -> Value:
        """Write under a hidden name and rename at the end, so that a failure leaves the old file as it was.

        The folder must exist: a worker that does not see it has another disk than the driver.
        """
        if self.is_remote:
            self._refuse_folder()
            write_once = self._write_and_copy if self._scheme in AZURE_SCHEMES else self._write_once
            return self.retrying(lambda: write_once(write))
        real = self.at(os.path.realpath(self.path))
        real._refuse_folder()
        folder = real.parent.path
        if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {self}: {folder} is missing or read-only. Create it, or write elsewhere.")
        try:
            return real._write_once(write)
        except OSError as error:
            cause = error.strerror or error
            raise OSError(error.errno, f"Cannot write {self}, which is left as it was: {cause}") from None

    def _refuse_folder(self) -> None:
        entry = self.find()
        if entry and entry.size is None:
            raise InputError(f"{self} is a folder or a device. Give the name of the file to write.")

    def _write_once(self, write: Callable[[BinaryIO], Value]) -> Value:
        filesystem, path = self._native()
        _, draft = self._draft()._native()
        try:
            with filesystem.open_output_stream(draft) if self.is_remote else open(draft, "wb") as stream:
                value = write(stream)
                if not self.is_remote:
                    stream.flush()
                    os.fsync(stream.fileno())
                    with suppress(OSError):
                        shutil.copymode(path, draft)
            filesystem.move(draft, path)
        except BaseException:
            with suppress(OSError):
                filesystem.delete_file(draft)
            raise
        return value

    def _write_and_copy(self, write: Callable[[BinaryIO], Value]) -> Value:
        """Write a draft and copy it into place, since Azure renames only in accounts with a hierarchical namespace.

        The draft has a folder of its own, since pyarrow locks a file's folder to delete it, and other writers would
        wait.
        """
        filesystem, path = self._native()
        folder = self._draft()
        _, draft = (folder / "_draft")._native()
        try:
            with filesystem.open_output_stream(draft) as stream:
                value = write(stream)
            filesystem.copy_file(draft, path)
        finally:
            folder.remove_folder()
        return value

    def _draft(self) -> Self:
        return self.parent / f".osls-{uuid.uuid4().hex}.tmp"


def look_up_each(look_up: Callable[[Location], Value], locations: Sequence[Location]) -> list[Value]:
    """Call a function on each of one store's locations, on several at a time if the store is remote."""
    if len(locations) < 2 or not locations[0].is_remote:
        return [look_up(location) for location in locations]
    pool = ThreadPoolExecutor(REMOTE_LOOKUPS)
    try:
        return list(pool.map(look_up, locations))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _absolute(path: str) -> str:
    """Make a path absolute. abspath keeps two leading slashes, which mean something on Windows alone."""
    whole = os.path.abspath(os.path.expanduser(path))
    return whole.replace("//", "/").replace(os.sep, "/")


def _write_and_delete(filesystem: fs.FileSystem, path: str) -> None:
    filesystem.open_output_stream(path).close()
    filesystem.delete_file(path)


def _entry(path: str, info: fs.FileInfo) -> PathInfo:
    return PathInfo(path, info.size, info.mtime_ns) if info.is_file else PathInfo(path, None)


def _walk(folder: str, enter: Callable[[str], bool] | None, linked: bool = False) -> Iterator[PathInfo]:
    """List a local folder. pyarrow's own listing enters every subfolder, and silently skips a broken link."""
    with os.scandir(folder) as found:
        children = list(found)
    for child in children:
        path = posixpath.join(folder, child.name)
        if child.is_dir():
            yield PathInfo(path, None, linked=linked or child.is_symlink())
            if enter and enter(path):
                yield from _walk(path, enter, linked or child.is_symlink())
        elif child.is_file():
            with suppress(FileNotFoundError):  # a draft that has just been renamed
                status = child.stat()
                yield PathInfo(path, status.st_size, status.st_mtime_ns, linked or child.is_symlink())
        elif child.is_symlink():
            yield PathInfo(path, -1)
