"""The dots of a report's picture: sampled rows for an explanation, and the centres of a sketch for an estimate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osls_dask.jobs.steps.solving import Answering, Solver
from osls_dask.jobs.steps.surroundings import Surroundings
from osls_dask.jobs.steps.unknown_sample import UnknownSample
from osls_dask.maths.summaries.clusters import nearest_centres, partition
from osls_dask.maths.summaries.sketch import Sketch
from osls_dask.maths.unknown.plane import flattened
from osls_dask.passes.unknown_rows import Found
from osls_dask.report.entries import Entry
from osls_dask.report.picture import Picture
from osls_dask.report.verdict import LEAST_WRITTEN
from osls_dask.store.records import KeyRecord

MOST_PICTURES = 2000  # which group will be shown is not known until all are solved, so each is drawn
UNKNOWN_HEAPS = 6
CLUSTER_DOTS = 250
UNKNOWN_DOTS = 1500  # of all the clusters together


def picture_of_rows(surroundings: Surroundings, sample: UnknownSample, found: Found) -> Picture | None:
    """Known rows by their likeliest classes, and some rows of each cluster. Drift is taken out."""
    n_classes = len(surroundings.classes)
    is_known = found.backdrop_keys[:, 1] < n_classes
    groups, classes = found.backdrop_keys[is_known].T
    inputs = [surroundings.steadied(found.backdrop[is_known], groups)]
    owners = [classes]
    for owner, number in enumerate(sample.numbers.tolist()):
        members = sample.placed.members(owner, min(CLUSTER_DOTS, UNKNOWN_DOTS // len(sample.numbers)))
        standardised = surroundings.encoding.standardise(sample.placed.rows.values[members])
        inputs.append(surroundings.steadied(standardised, sample.placed.scored.groups[members]))
        owners.append(np.full(len(members), n_classes + max(number, 0)))
    points, all_owners = np.vstack(inputs) / surroundings.units, np.concatenate(owners)
    if not len(points):
        return None
    places = flattened(points, np.where(all_owners == n_classes, -1, all_owners), all_owners >= n_classes)
    return Picture(places, all_owners, None)


def answering_for(outputs: Sequence[str], n_groups: int) -> Answering[Entry]:
    """How the groups of an estimate are solved. Only a report has a use for pictures."""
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
    """Each centre goes to the nearest class, but for the furthest, which make up the unknown share."""
    source = solver.source
    units = Surroundings.of(solver.encoding, source.classes, source.spread, ()).units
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
