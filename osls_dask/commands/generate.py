"""`generate`: write a synthetic lake with a known answer, in parallel and in bounded memory."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from osls_dask.errors import InputError
from osls_dask.execution.progress import Meter
from osls_dask.execution.runner import Runner
from osls_dask.lake.storage.location import Location, PathLike
from osls_dask.options import GenerateOptions

ROLES = ("source", "target")
SOURCE_ROWS = 1_000_000  # by default, at most
FILES = 4  # for each role, unless that would give them too few or too many rows
LEAST_FILE_ROWS = 10_000
MOST_FILE_ROWS = 4_000_000
ROW_GROUP_ROWS = 1_000_000
ROW_GROUP_VALUES = 10_000_000
VALUE_SECONDS = 5e-8  # of one core, to draw a value and write it
UNKNOWN_DISTANCE = 8.0  # from the nearest class, in within-class standard deviations


class _File(NamedTuple):
    role: str
    number: int
    rows: int


@dataclass(frozen=True, eq=False)
class _Lake:
    root: Location
    labels: list[str]
    centres: np.ndarray  # (classes + 1, d): Gaussians of unit variance; the last is the unknown class
    shares: dict[str, np.ndarray]  # for each role
    seed: int


def generate(runner: Runner, folder: PathLike, options: GenerateOptions) -> dict[str, Any]:
    """Write source/, target/ and truth.json, and return the truth."""
    lake = _design(Location.parse(folder), options)
    for role in ROLES:
        (lake.root / role).make_folder()
    source_files = _cut_into_files("source", options.source_rows or min(options.rows, SOURCE_ROWS))
    files = [*source_files, *_cut_into_files("target", options.rows)]
    rows = sum(file.rows for file in files)
    seconds = rows * options.columns * VALUE_SECONDS
    with runner.watch("Writing the lake", rows) as meter:
        counts = runner.each("generate", partial(_write_file, lake, meter), [[file] for file in files], seconds)
    truth = _truth(lake.labels, np.sum(counts[len(source_files) :], axis=0).tolist())
    (lake.root / "truth.json").write_whole(lambda stream: stream.write(json.dumps(truth, indent=2).encode() + b"\n"))
    return truth


@contextmanager
def whole_or_nothing(folder: PathLike) -> Iterator[None]:
    """Remove the lake on failure. Enter this before starting the cluster, so that the workers have stopped by then."""
    root = Location.parse(folder)
    if any((root / name).find() for name in (*ROLES, "truth.json")):
        raise InputError(f"{root} already holds source, target or truth.json. Give a new folder, or remove them.")
    try:
        yield
    except BaseException:
        for role in ROLES:
            (root / role).remove_folder()
        raise


def _design(root: Location, options: GenerateOptions) -> _Lake:
    rng = np.random.default_rng(options.seed)
    n_classes = options.classes
    n_columns = options.columns
    # Neighbours overlap somewhat, whatever the number of columns. In few columns, many classes need more room.
    least_spread = 1.2 * n_classes ** (1 / n_columns) if n_columns <= 4 else 0.6
    centres = max(3.5 / n_columns**0.5, least_spread) * rng.normal(size=(n_classes, n_columns))
    direction = rng.normal(size=n_columns)
    unknown_centre = centres.mean(axis=0)
    while np.linalg.norm(centres - unknown_centre, axis=1).min() < UNKNOWN_DISTANCE:
        unknown_centre += 0.5 * direction / np.linalg.norm(direction)
    shares = {
        "source": np.append(np.full(n_classes, 1 / n_classes), 0),
        "target": np.append((1 - options.unknown) * rng.dirichlet(np.full(n_classes, 2.0)), options.unknown),
    }
    digits = len(str(n_classes - 1))
    labels = [f"class-{index:0{digits}}" for index in range(n_classes)]
    return _Lake(root, labels, np.vstack([centres, unknown_centre]).astype(np.float32), shares, options.seed)


def _cut_into_files(role: str, rows: int) -> list[_File]:
    size = min(MOST_FILE_ROWS, max(LEAST_FILE_ROWS, math.ceil(rows / FILES)))
    return [_File(role, number, min(size, rows - start)) for number, start in enumerate(range(0, rows, size))]


def _truth(labels: Sequence[str], counts: Sequence[int]) -> dict[str, Any]:
    total = sum(counts)
    *known, unknown = ({"share": rows / total, "rows": rows} for rows in counts)
    classes = [{"label": label, **part} for label, part in zip(labels, known, strict=True)]
    return {"rows": total, "label": "label", "classes": classes, "unknown": unknown}


def _write_file(lake: _Lake, meter: Meter, files: Sequence[_File]) -> np.ndarray:
    """Write one file, and return its number of rows of each class."""
    (file,) = files
    name = f"{file.role}/part-{file.number:05}.parquet"
    return (lake.root / name).write_whole(partial(_write_rows, lake, file, partial(meter.report, name)))


def _write_rows(lake: _Lake, file: _File, report: Callable[[int], None], stream: BinaryIO) -> np.ndarray:
    rng = np.random.default_rng([lake.seed, ROLES.index(file.role), file.number + 1])
    is_labelled = file.role == "source"
    n_columns = lake.centres.shape[1]
    fields = [(f"x{index}", pa.float32()) for index in range(n_columns)]
    schema = pa.schema([*fields, ("label", pa.string())] if is_labelled else fields)
    group_rows = min(ROW_GROUP_ROWS, ROW_GROUP_VALUES // n_columns)
    counts = np.zeros(len(lake.centres), np.int64)
    with pq.ParquetWriter(stream, schema, use_dictionary=["label"]) as writer:
        for start in range(0, file.rows, group_rows):
            rows = min(group_rows, file.rows - start)
            classes = rng.choice(len(counts), rows, p=lake.shares[file.role])
            columns = [rng.standard_normal(rows, np.float32) + centres[classes] for centres in lake.centres.T]
            if is_labelled:
                columns.append(pa.array(lake.labels).take(classes))
            writer.write_table(pa.table(columns, schema=schema))
            counts += np.bincount(classes, minlength=len(counts))
            report(start + rows)
    return counts
