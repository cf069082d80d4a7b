"""Each reading task leaves its result in a folder, so that a rerun of the same job reads only what is missing.

A job has a folder of its own, named by a hash of everything that its results depend on. So results for other files or
other options are never reused, and never destroyed.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

import msgspec

from osls_dask import notices
from osls_dask.errors import InputError
from osls_dask.execution.capacity import TaskSizes
from osls_dask.lake.identity import Input
from osls_dask.lake.piece import Piece
from osls_dask.lake.storage.location import Location
from osls_dask.store.archive import Archive, Packed, read_archive, write_archive
from osls_dask.store.codec import decode, encode
from osls_dask.version import __version__

Part = TypeVar("Part")
Manifest = TypeVar("Manifest")

KIND = "checkpoint"
LAYOUT = 7  # raise it whenever what a task saves changes, so that no older work is misread
JOB_FILE = "job"
JOBS_COMPARED = 20  # other jobs in the folder that are compared with this one, to say what has changed


@dataclass(frozen=True)
class Saving(Generic[Part]):
    """How a pass's results are kept."""

    stage: str  # the prefix of the results' file names, which must differ between two passes of one job
    kind: type[Part]  # the results' type, which store/codec.py must be able to write
    # Applied to a result that is read back. It is given a function that decodes an untyped entry as some type.
    resume: Callable[[Part, Callable[[Any, type], Any]], Part]


class _PartManifest(msgspec.Struct):
    part: Any


class _AnyJobManifest(msgspec.Struct):
    """The fields of a job's manifest that every version of the package writes."""

    job: dict[str, str]  # what the results depend on, keyed by the words that a warning uses


class _JobManifest(_AnyJobManifest):
    sizes: TaskSizes


@dataclass(frozen=True)
class Checkpoint:
    """One job's folder."""

    folder: Location
    sizes: TaskSizes  # of the run that made the folder
    warnings: Sequence[notices.Notice] = ()

    @classmethod
    def open(cls, path: str, role: str, inputs: Sequence[Input], settings: object, sizes: TaskSizes) -> Self:
        """Find or make the folder below `path` of the job with these inputs and settings, which must fit in JSON."""
        root = Location.parse(path)
        prefix = f"_osls-{role}-"  # hidden, in case it is inside a lake
        job = {
            "version of osls-dask": f"{__version__}, layout {LAYOUT}",
            "files": hash_of(inputs),
            "options or model": hash_of(settings),
        }
        folder = root / (prefix + hash_of(job))
        earlier = read_job(_JobManifest, folder / JOB_FILE)
        if earlier is not None:
            return cls(folder, earlier.sizes)
        folder.make_folder()
        differences = _fewest_differences(root, prefix, job)
        write_archive(folder / JOB_FILE, Packed(KIND, _JobManifest(job, sizes), {}))
        warnings = [] if differences is None else [notices.checkpoint_stale(str(root), role, differences)]
        return cls(folder, sizes, warnings)

    def load(self, saving: Saving[Part], pieces: Sequence[Piece]) -> Part | None:
        """A task's earlier result, or None if that is missing or damaged."""

        def parse(archive: Archive) -> Part:
            part = decode(archive.manifest(_PartManifest).part, saving.kind, archive)
            return saving.resume(part, partial(decode, archive=archive))

        try:
            return read_archive(self._file(saving, pieces), parse)
        except InputError:
            return None

    def check_visible(self) -> None:
        """Refuse a folder that the worker does not share with the driver, since no rerun would find the work."""
        if not (self.folder / JOB_FILE).find():
            raise InputError(
                f"A worker cannot see the checkpoint {self.folder.parent}. Give a shared folder, or a URL."
            )

    def save(self, saving: Saving[Part], pieces: Sequence[Piece], part: Part) -> None:
        """Keep the result of the task that read these pieces."""
        entry, arrays = encode(part, "part")
        write_archive(self._file(saving, pieces), Packed(KIND, _PartManifest(entry), arrays))

    def _file(self, saving: Saving[Part], pieces: Sequence[Piece]) -> Location:
        return self.folder / f"{saving.stage}-{hash_of([(piece.first_row, piece.rows) for piece in pieces])}"


def hash_of(value: object) -> str:
    """Hash any value that fits in JSON."""
    text = json.dumps(msgspec.to_builtins(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def read_job(manifest_type: type[Manifest], file: Location) -> Manifest | None:
    """What an earlier run recorded of itself, or None if that is missing or damaged."""
    try:
        return read_archive(file, lambda archive: archive.manifest(manifest_type))
    except InputError:
        return None


def _fewest_differences(root: Location, prefix: str, job: dict[str, str]) -> list[str] | None:
    """What differs between this job and the most similar other job below the root; None if there is no other."""
    folders = [root.at(entry.path) for entry in root.entries() if entry.path.rpartition("/")[2].startswith(prefix)]
    others = [read_job(_AnyJobManifest, folder / JOB_FILE) for folder in folders[-JOBS_COMPARED:]]
    differences = [[name for name in job if other.job.get(name) != job[name]] for other in others if other]
    return min(differences, key=len, default=None)
