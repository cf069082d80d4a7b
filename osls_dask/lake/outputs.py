"""Refuse an output that would overwrite one of the job's own inputs, or become part of one."""

import os
from collections.abc import Sequence

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.storage.listing import Paths, is_hidden, is_path
from osls_dask.lake.storage.location import Location


def check_not_input(outputs: Sequence[str], *inputs: object) -> None:
    """Refuse an output that is one of these paths, or a file of one of these data sets. Other inputs are safe."""
    existing = [written for written in map(Location.parse, outputs) if written.find()]
    if not existing:
        return
    read = [Location.parse(one) for one in inputs if is_path(one)]
    read += [file.location for one in inputs if isinstance(one, Dataset) for file in one.files]
    addresses = set(map(_resolved, read))
    for written in existing:
        if _resolved(written) in addresses:
            raise InputError(
                f"The output {written} is one of the files that are read, and would be lost. Name another."
            )


def check_outside(folder: Location, data: object) -> None:
    """Refuse an output folder that later jobs would read as part of the target. A hidden folder is allowed."""
    written = _resolved(folder)
    for root in given_paths(data):
        steps = written.removeprefix(f"{root}/").split("/")
        if written.startswith(f"{root}/") and not any(map(is_hidden, steps)):
            raise InputError(
                f"The output {folder} is inside the target, and the next job would read it as rows. Name a folder "
                "elsewhere."
            )


def check_not_read_from(folder: Location, target: Dataset) -> None:
    """Refuse an output folder that holds one of the target's files, whether a path, a glob or a link led to it."""
    root = f"{_resolved(folder)}/"
    if folder.find() and any(_resolved(file.location).startswith(root) for file in target.files):
        raise InputError(f"The output {folder} holds files that are read, which would be lost. Name another folder.")


def given_paths(data: object) -> list[str]:
    """The paths, globs and URLs that the user gave, in one spelling. A table in memory has none."""
    paths = Paths.from_argument(data, "target")
    return sorted({_resolved(Location.parse(path)) for path in paths.given}) if paths else []


def _resolved(location: Location) -> str:
    return (str(location) if location.is_remote else os.path.realpath(location.path)).rstrip("/")
