"""An output folder to which each task writes one part. Marker files say if it is complete, and a rerun finishes it.

A part is written atomically, and its name includes the job's name. So another job's part is never mistaken for one of
this job's, even if a worker of the other job is still writing.
"""

import posixpath
import re
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Self

import msgspec

from osls_dask.errors import InputError, listing
from osls_dask.execution.capacity import TaskSizes
from osls_dask.execution.checkpoint import hash_of, read_job
from osls_dask.lake.piece import Piece
from osls_dask.lake.storage.location import DRAFT_NAME, Location
from osls_dask.store.archive import Packed, write_archive
from osls_dask.version import __version__

WHOLE = "_SUCCESS"  # as Spark, Hive and Airflow's sensors know it
# This marker is not hidden, so that reading an unfinished folder as Parquet fails instead of missing rows.
UNFINISHED = "INCOMPLETE"
UNFINISHED_TEXT = b"Some parts of this output are missing. Unless its job is still running, run the same job again.\n"
JOB_FILE = "_osls-job"
PART_NAME = re.compile(r"part-\d{15}-[0-9a-f]{12}\.parquet")


class _Job(msgspec.Struct):
    name: str
    sizes: TaskSizes
    rows: str | None = None  # a hash that identifies the target's rows


@dataclass(frozen=True)
class PartFolder:
    """One job's output."""

    folder: Location
    job: str
    sizes: TaskSizes  # of the first run, so that a rerun on another cluster cuts the same parts

    @classmethod
    def open(cls, folder: Location, rows: str, depends_on: object, sizes: TaskSizes, overwrite: bool) -> Self:
        """Mark the folder as unfinished, and remove any other job's parts.

        `depends_on` is all that decides the parts, and must fit in JSON. If it is None, no earlier part is kept.
        """
        check_folder(folder)
        if not overwrite:  # another job may have begun since this one's first check
            check_same_rows(folder, rows)
        name = (uuid.uuid4().hex if depends_on is None else hash_of([__version__, rows, depends_on]))[:12]
        earlier = read_job(_Job, folder / JOB_FILE)
        folder.make_folder()
        resumed = earlier if earlier and earlier.name == name else None
        job = resumed or _Job(name, sizes, rows)
        write_archive(folder / JOB_FILE, Packed("output", job, {}))
        (folder / UNFINISHED).write_whole(lambda stream: stream.write(UNFINISHED_TEXT))
        (folder / WHOLE).remove_file()
        if not resumed:
            _remove_parts(folder, kept=())
        return cls(folder, name, job.sizes)

    def name_of(self, pieces: Sequence[Piece]) -> str:
        """The file name of the part for one task's pieces. The names sort in the order of the rows."""
        return f"part-{pieces[0].first_row:015}-{self.job}.parquet"

    def has(self, name: str) -> bool:
        """Whether that part is written."""
        return (self.folder / name).find() is not None

    def write(self, name: str, write: Callable[[BinaryIO], None]) -> None:
        """Write one part, from a worker."""
        if not (self.folder / JOB_FILE).find():
            raise InputError(f"A worker cannot see the output {self.folder}. Give a shared folder, or a URL.")
        (self.folder / name).write_whole(write)

    def finish(self, names: Collection[str]) -> None:
        """Check that the folder holds these parts, remove any others, and mark the folder as complete."""
        job = read_job(_Job, self.folder / JOB_FILE)
        if job is None or job.name != self.job or not set(names) <= set(_names_in(self.folder)):
            raise InputError(
                f"Something else changed {self.folder} during the run, so it is not complete. Give each job a folder "
                "of its own, and run this one again."
            )
        _remove_parts(self.folder, kept=set(names))
        (self.folder / UNFINISHED).remove_file()
        (self.folder / WHOLE).write_whole(lambda stream: None)


def check_folder(folder: Location) -> None:
    """Refuse, before the job, a folder that cannot be written or that holds anything but an earlier output."""
    entry = folder.find()
    if entry and entry.size is not None:
        raise InputError(f"The output {folder} is a file. Give a folder, to which a part is written for each task.")
    names = [name for name in _names_in(folder) if not name.startswith(("_", "."))]
    foreign = sorted(name for name in names if name != UNFINISHED and not PART_NAME.fullmatch(name))
    if foreign:
        raise InputError(f"The output {folder} already holds {listing(foreign)}. Give a new folder, or an empty one.")
    (folder / JOB_FILE).check_writable()


def check_same_rows(folder: Location, rows: str) -> None:
    """Refuse a folder that holds the answers for other rows, or that a job for other rows is writing to."""
    earlier = read_job(_Job, folder / JOB_FILE)
    is_taken = any(name == UNFINISHED or PART_NAME.fullmatch(name) for name in _names_in(folder))
    if is_taken and not (earlier and earlier.rows == rows):
        raise InputError(
            f"The output {folder} holds the classes of another target, which would be lost. Give a new folder, or "
            "all the targets in one run; or set overwrite (--overwrite) to replace it."
        )


def _names_in(folder: Location) -> list[str]:
    return [posixpath.basename(entry.path) for entry in folder.entries()]


def _remove_parts(folder: Location, kept: Collection[str]) -> None:
    """Remove the parts that are not in `kept`, and the temporary files of workers that died."""
    for name in _names_in(folder):
        if DRAFT_NAME.fullmatch(name):
            (folder / name).remove_folder()
        if (PART_NAME.fullmatch(name) or DRAFT_NAME.fullmatch(name)) and name not in kept:
            (folder / name).remove_file()
