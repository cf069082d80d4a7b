"""What a model, a summary or a checkpoint records of its inputs, so that the same data can be recognised later."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Input(ABC):
    """The identity of one file or table. Equal inputs hold the same rows."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Where the input is, which is the same for all of its versions."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The input's name in messages."""

    @staticmethod
    def from_dict(entry: Any) -> "Input":
        """Read a manifest's entry. Raises msgspec.ValidationError if it is of no known form."""
        for key, kind in (("snapshot", SnapshotInput), ("uri", FileInput)):
            if key in entry:
                return msgspec.convert(entry, kind)
        if "where" in entry:
            return FilteredInput(Input.from_dict(entry.get("whole", {})), msgspec.convert(entry["where"], str))
        return msgspec.convert(entry, TableInput)


@dataclass(frozen=True)
class _StoredInput(Input):
    """An input that is identified by a path or URL."""

    uri: str

    @property
    def address(self) -> str:
        return self.uri

    @property
    def name(self) -> str:
        return self.uri


@dataclass(frozen=True)
class FileInput(_StoredInput):
    """A file, identified by its path, its size and its modification time."""

    size: Count
    modified_ns: int | float | None


@dataclass(frozen=True)
class TableInput(Input):
    """A table or a DataFrame is known by its content."""

    sha256: str
    rows: Count

    @property
    def address(self) -> str:
        return self.sha256

    @property
    def name(self) -> str:
        return "the same table in memory"


@dataclass(frozen=True)
class SnapshotInput(_StoredInput):
    """A Delta or Iceberg table at one snapshot. Its data files are inputs too."""

    snapshot: str


@dataclass(frozen=True)
class FilteredInput(Input):
    """The rows of an input that a condition selects."""

    whole: Input
    where: str

    @property
    def address(self) -> str:
        return self.whole.address

    @property
    def name(self) -> str:
        return self.whole.name


def sha256_of(parts: Iterable[Any]) -> str:
    """Hash the bytes of some buffers, one after the other."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
