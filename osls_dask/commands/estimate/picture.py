"""The dots of the picture in an estimate's report, which are the centres of the target's sketch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osls_dask.commands.estimate.solver import Answering, Solver
from osls_dask.maths.summaries.k_means import nearest_centres, partition
from osls_dask.maths.summaries.sketch import Sketch
from osls_dask.maths.unknown.plane import flattened
from osls_dask.report.class_centres import ClassCentres
from osls_dask.report.entries import Entry
from osls_dask.report.picture import Picture
from osls_dask.report.verdict import LEAST_WRITTEN
from osls_dask.store.records import KeyRecord

MOST_PICTURES = 2000  # the group to show is known only after all are solved, so every group gets a picture
UNKNOWN_HEAPS = 6


def answering_for(outputs: Sequence[str], n_groups: int) -> Answering[Entry]:
    """Choose the function that solves each group. Pictures are drawn only for an HTML report."""
    is_report = any(output.lower().endswith(".html") for output in outputs)
    return _solve_and_picture if is_report and n_groups <= MOST_PICTURES else Solver.solve


def _solve_and_picture(solver: Solver, record: KeyRecord) -> Entry:
    sketch = record.summary.whole_sketch if record.summary and record.can_be_solved else None
    if not (sketch and any(summary.sketch for summary in solver.source.classes)):
        return solver.solve(record)
    examined = solver.examine(record)
    entry = solver.describe(record, examined.solution)
    unknown = entry.shares[-1] if entry.low[-1] >= LEAST_WRITTEN else 0
    return replace(entry, picture=_picture_of_sketch(solver, sketch, solver.moves(examined.solution), unknown))


def _picture_of_sketch(solver: Solver, sketch: Sketch, moves: np.ndarray | None, unknown: float) -> Picture:
    """Assign each centre to its nearest class, except the furthest centres, which make up the unknown share."""
    source = solver.source
    units = ClassCentres.prepare(solver.encoding, source.classes, source.class_std, ()).units
    known = {index: summary.sketch.centres for index, summary in enumerate(source.classes) if summary.sketch}
    classes = np.repeat(list(known), list(map(len, known.values())))
    known_points = (np.vstack(list(known.values())) + (0 if moves is None else moves[classes])) / units
    points = sketch.centres / units
    nearest = nearest_centres(points, known_points)
    furthest = np.argsort(-((points - known_points[nearest]) ** 2).sum(axis=1), kind="stable")
    parts = sketch.parts[furthest]
    owners = classes[nearest]
    owners[furthest[np.cumsum(parts) - parts / 2 < unknown]] = len(source.classes)
    is_unknown = owners == len(source.classes)
    heaps = owners.copy()  # the unknown may lie in several places, each of which should show
    if is_unknown.any():
        heaps[is_unknown] += partition(points[is_unknown], UNKNOWN_HEAPS, 1)
    places = flattened(points, heaps, is_unknown)
    return Picture(places.astype(np.float32), owners.astype(np.int16), sketch.parts.astype(np.float32))
