"""What sets some rows apart from their nearest classes, in the user's terms: numbers, levels and missing values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.lake.batch import Rows
from osls_dask.lake.encoding.categories import CategoryColumn, level_name
from osls_dask.lake.encoding.encoding import FLAG, Encoding, Part
from osls_dask.maths.unknown.description import DistinctiveGroup, distinctive_columns, distinctive_group, parts_at
from osls_dask.report.class_centres import ClassCentres

MOST_COLUMNS = 10
MOST_NAMED_ELEMENTS = 15  # a longer list is an embedding, and no reader knows what one of its elements means

Finding = dict[str, Any]  # one of an explanation's `columns`


class _Compared(NamedTuple):
    """Some rows, and the classes that they are set beside."""

    values: np.ndarray  # as they were decoded
    level_texts: pa.Table
    nearest: np.ndarray  # (n,): the number of each row's class
    centres: np.ndarray  # (n, d): of that class
    profiles: np.ndarray  # (c, d, points)


def describe_differences(known_classes: ClassCentres, rows: Rows, groups: np.ndarray) -> list[Finding]:
    """List them as docs/rows.md does, the most telling first, for rows of (n,) groups."""
    encoding = known_classes.encoding
    inputs = encoding.standardise(rows.values)
    compared = _Compared(rows.values, rows.level_texts, *known_classes.nearest(inputs, groups), known_classes.profiles)
    findings = list(_of_measures(encoding, compared, inputs, known_classes.units))
    for part in encoding.parts:
        if part.levels:
            findings.append(_of_levels(part, compared, inputs[:, part.inputs]))
        elif part.flag is not None:
            findings += _of_missing(part, compared, has_own_flag=part.column.name in encoding.flagged)
    return sorted(findings, key=lambda finding: -finding["distance"])[:MOST_COLUMNS]


def missing_inputs(encoding: Encoding, values: np.ndarray) -> np.ndarray:
    """The (n, d) mask of the measures that decoded rows lack."""
    is_missing = np.zeros((len(values), encoding.layout.n_inputs), bool)
    for part in encoding.parts:
        if not part.levels:
            is_missing[:, part.inputs] = ~np.isfinite(values[:, part.values])
    return is_missing


def _of_measures(
    encoding: Encoding, compared: _Compared, inputs: np.ndarray, class_std: np.ndarray
) -> Iterator[Finding]:
    centres = compared.centres
    is_missing = missing_inputs(encoding, compared.values)
    rows = np.where(is_missing, centres, inputs)  # a missing number is no distance from anything
    units = np.where(encoding.is_measure & ~is_missing.all(axis=0), class_std, np.inf)
    for part in encoding.parts:
        if part.column.width > MOST_NAMED_ELEMENTS:
            units[part.inputs] = np.inf
    if np.isinf(units).all():
        return
    for distinctive in distinctive_columns(rows, centres, units, MOST_COLUMNS):
        yield {
            "column": encoding.name_of(distinctive.column),
            "distance": distinctive.distance,
            "in_rows": encoding.in_user_units(distinctive.column, distinctive.in_rows),
            "in_classes": encoding.in_user_units(distinctive.column, distinctive.in_classes),
            "kind": "number",
        }


def _of_levels(part: Part, compared: _Compared, places: np.ndarray) -> Finding:
    """`places` are the rows' (n, k) inputs. The levels that have no input of their own count as one."""
    assert isinstance(part.column, CategoryColumn)
    _, groups = np.unique(places, axis=0, return_inverse=True)
    groups = groups.ravel()
    usual = parts_at(places, compared.profiles[compared.nearest, part.inputs])
    distinctive = distinctive_group(groups, usual)
    members = np.flatnonzero(groups == distinctive.group)
    member_hashes = compared.values[members, part.values.start]
    hashes, firsts, counts = np.unique(member_hashes, return_index=True, return_counts=True)
    commonest = np.argmax(np.where(hashes == part.column.null_hash, 0, counts))
    if hashes[commonest] == part.column.null_hash:
        return _finding(part, distinctive, "missing")
    text = compared.level_texts[part.column.name][members[firsts[commonest]]].as_py()
    return _finding(part, distinctive, "level" if len(hashes) == 1 else "other-levels") | {"level": level_name(text)}


def _of_missing(part: Part, compared: _Compared, has_own_flag: bool) -> list[Finding]:
    """A column without a flag of its own was never missing in the pilot."""
    is_missing = ~np.isfinite(compared.values[:, part.values]).all(axis=1)
    if not has_own_flag and not is_missing.any():
        return []
    class_parts = compared.profiles[:, part.flag].mean(axis=1) / FLAG * has_own_flag
    usually_missing = class_parts[compared.nearest]
    distinctive = distinctive_group(is_missing.astype(int), np.where(is_missing, usually_missing, 1 - usually_missing))
    return [_finding(part, distinctive, "missing" if distinctive.group else "present")]


def _finding(part: Part, distinctive: DistinctiveGroup, kind: str) -> Finding:
    return {
        "column": part.column.name,
        "distance": distinctive.distance,
        "in_rows": distinctive.in_rows,
        "in_classes": distinctive.in_classes,
        "kind": kind,
    }
