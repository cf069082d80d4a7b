"""Exact row counts for each key in each piece. They fix the sampling rates, the pilot and the routing beforehand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from osls_dask.errors import InputError
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.labels import Label, check_labels
from osls_dask.lake.piece import Piece
from osls_dask.options import MAX_CLASSES
from osls_dask.pipeline.checkpoint import Checkpoint, Codec
from osls_dask.pipeline.chunks import bundle, piece_rows
from osls_dask.pipeline.progress import Meter
from osls_dask.pipeline.runner import Runner
from osls_dask.store.archive import Archive


@dataclass(frozen=True, eq=False)
class Census:
    label: str | None  # the column or partition key that gives each row its key; None puts all under one
    keys: Sequence[Label | None]
    counts: np.ndarray  # (pieces, keys)

    @classmethod
    def whole(cls, target: Dataset) -> Self:
        return cls(None, [None], piece_rows(target.pieces)[:, None])


def count_labels(runner: Runner, source: Dataset, label: str, checkpoint: Checkpoint) -> Census:
    """The classes, sorted, and their counts. Rows with a null label belong to none."""
    if any(label in schema.names for schema in source.schemas.values()):
        loads = checkpoint.cut.loads(piece_rows(source.pieces), 1)
        parts = [source.pieces[chunk] for chunk in bundle(loads if checkpoint.cut.chunk_rows else loads / 2)]
        with runner.watch("Counting labels", source.rows) as meter:
            task = checkpoint.keeping("labels", Codec(_encode, _decode), partial(_count, label))
            chunks = runner.each("count-labels", partial(task, meter), parts)
        found = [counter for chunk in chunks for counter in chunk]
    else:
        found = [Counter({piece.partition(label): piece.rows}) for piece in source.pieces]
    # Paired with its type, since True and 1 are equal as keys.
    labels = [value for _, value in {(type(value), value) for piece in found for value in piece if value is not None}]
    check_labels(labels, label)
    if not labels:
        raise InputError(f"The label {label!r} is null in every row of the source. Use a source with labelled rows.")
    labels.sort()
    return Census(label, labels, np.array([[piece[value] for value in labels] for piece in found], np.int64))


def _count(label: str, meter: Meter, pieces: Sequence[Piece]) -> list[Counter[Label | None]]:
    found: dict[int, Counter[Label | None]] = {id(piece): Counter() for piece in pieces}
    for piece, batch in meter.read(pieces, (), label):
        counter, counts = found[id(piece)], np.bincount(batch.codes)
        for code in np.flatnonzero(counts):
            counter[batch.labels[code]] += int(counts[code])
        if len(counter) > MAX_CLASSES:  # stop early on a column of ids
            check_labels((value for value in counter if value is not None), label)
    return list(found.values())


def _encode(counters: list[Counter[Label | None]]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return {"counts": [list(counter.items()) for counter in counters]}, {}


def _decode(archive: Archive) -> list[Counter[Label | None]]:
    return [Counter(dict(pairs)) for pairs in archive.manifest["counts"]]
