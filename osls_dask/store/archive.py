"""The container: an uncompressed ZIP of a JSON manifest and .npy arrays, with checksums and no pickle."""

import hashlib
import io
import json
import math
import struct
import zipfile
from collections.abc import Callable, Collection, Mapping
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar

import msgspec
import numpy as np

from osls_dask.errors import InputError
from osls_dask.lake.identity import Input
from osls_dask.lake.readers.csv.text import is_packed
from osls_dask.lake.storage.location import Location
from osls_dask.lake.storage.stores import is_outside_fault
from osls_dask.version import __version__

FORMAT = 3
MANIFEST = "manifest.json"
ZIP_MAGIC = b"PK\x03\x04"
# What zipfile, json, msgspec, NumPy and the readers above them raise on bytes that are not what they claim to be.
DAMAGE = (
    *(zipfile.BadZipFile, struct.error, msgspec.ValidationError, EOFError, OSError, RuntimeError, SyntaxError),
    *(TokenError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)
Value = TypeVar("Value")


class Packed(NamedTuple):
    """What goes into an archive."""

    kind: str  # model, summary or checkpoint
    manifest: msgspec.Struct
    arrays: Mapping[str, np.ndarray]
    single: Collection[str] = ()  # the names of the arrays that are written as float32, and not as float64


class _Version(msgspec.Struct):
    """The one field that the manifest of every format has."""

    format: int


class _Header(msgspec.Struct):
    kind: str
    sha256: dict[str, str]


class Archive:
    """An open file. No member is allowed to claim more bytes than the file has, so memory stays bounded."""

    def __init__(self, members: zipfile.ZipFile, size: int, name: str) -> None:
        listed = members.infolist()
        if any(one.compress_type != zipfile.ZIP_STORED or one.compress_size != one.file_size for one in listed):
            raise ValueError("a member is compressed or has two sizes")
        if sum(one.file_size for one in listed) > size:
            raise ValueError("its members claim more bytes than it has")
        self._members = members
        # msgspec's own parser would refuse the lone surrogates by which Python keeps a path that is not UTF-8.
        self._manifest = json.loads(members.read(MANIFEST), parse_constant=_refuse_constant)
        self.format = self.manifest(_Version).format
        if self.format > FORMAT:
            raise InputError(
                f"{name} has format {self.format}, newer than the format {FORMAT} that osls-dask {__version__} reads. "
                "Upgrade osls-dask."
            )
        self._header = self.manifest(_Header)

    @property
    def kind(self) -> str:
        return self._header.kind

    def manifest(self, manifest_type: type[Value]) -> Value:
        """The part of the manifest that a type describes, checked against it."""
        return msgspec.convert(self._manifest, manifest_type, dec_hook=_decode_input)

    def has(self, name: str) -> bool:
        """Whether the manifest lists this array."""
        return name in self._header.sha256

    def array(self, name: str, shape: tuple[int, ...] | None = None, kind: str = "<f8") -> np.ndarray:
        """A finite array of floats, which cannot be written to."""
        data = self._members.read(f"{name}.npy")
        if hashlib.sha256(data).hexdigest() != self._header.sha256[name]:
            raise ValueError(f"the checksum of {name} is wrong")
        header = io.BytesIO(data)
        np.lib.format.read_magic(header)
        claimed, transposed, dtype = np.lib.format.read_array_header_1_0(header)
        array = np.frombuffer(data, kind, offset=header.tell())
        if transposed or dtype != array.dtype or math.prod(claimed) != array.size or shape not in (None, claimed):
            raise ValueError(f"{name} has the wrong shape or type")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array.reshape(claimed)


def write_archive(location: Location, packed: Packed) -> None:
    """Write a file, whole or not at all."""
    location.write_whole(lambda stream: _write(stream, packed))


def archive_bytes(packed: Packed) -> bytes:
    """What `write_archive` would write."""
    stream = io.BytesIO()
    _write(stream, packed)
    return stream.getvalue()


def read_archive(location: Location, parse: Callable[[Archive], Value]) -> Value:
    """Open a file and parse it. Whatever goes wrong in `parse` is reported as damage to the file."""

    def read_once() -> Value:
        with location.open() as file:
            stream = io.BufferedReader(file, 1 << 20) if location.is_remote else file
            return _read(stream, file.size(), str(location), parse, location.is_remote)

    try:
        return location.retrying(read_once)
    except ConnectionError:
        raise
    except OSError as error:
        raise InputError(f"Cannot open {location}: {error}. Give the path of a file that osls-dask wrote.") from None


def read_archive_bytes(data: bytes, name: str, parse: Callable[[Archive], Value]) -> Value:
    """Parse what `archive_bytes` gave. `name` is what a refusal calls it."""
    return _read(io.BytesIO(data), len(data), name, parse, is_remote=False)


def is_archive(location: Location) -> bool:
    """Whether a file starts like a model or a summary. False if it cannot be opened: its reader reports that."""
    if is_packed(location):  # a zipped CSV file has the same first bytes
        return False

    def begins_so() -> bool:
        with location.open() as stream:
            return bool(stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC)

    try:
        return location.retrying(begins_so)
    except ConnectionError:
        raise
    except OSError:
        return False


def _write(stream: BinaryIO, packed: Packed) -> None:
    checksums = {}
    with zipfile.ZipFile(stream, "w") as members:
        for name, array in packed.arrays.items():
            buffer = io.BytesIO()
            kind = "<f4" if name in packed.single else "<f8"
            np.lib.format.write_array(buffer, np.ascontiguousarray(array, kind), version=(1, 0))
            checksums[name] = hashlib.sha256(buffer.getvalue()).hexdigest()
            members.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue())
        manifest = {
            "format": FORMAT,
            "written_by": f"osls-dask {__version__}",
            "kind": packed.kind,
            **msgspec.to_builtins(packed.manifest),
            "sha256": checksums,
        }
        members.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))


def _read(stream: BinaryIO, size: int, name: str, parse: Callable[[Archive], Value], is_remote: bool) -> Value:
    try:
        with zipfile.ZipFile(stream) as members:
            return parse(Archive(members, size, name))
    except InputError:
        raise
    except DAMAGE as error:
        for cause in (error, error.__context__):  # zipfile reports an outage while opening as BadZipFile
            if is_remote and cause is not None and is_outside_fault(cause):
                raise cause from None
        raise InputError(
            f"{name} is damaged, or is not an osls-dask model or summary ({str(error)[:200]}). "
            "Copy it again, or make it again."
        ) from None


def _decode_input(_: type, entry: Any) -> Input:
    """Decode an `Input`, the one part of a manifest that msgspec cannot decode from its type."""
    return Input.from_dict(entry)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"its manifest holds {name}")
