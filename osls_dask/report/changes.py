"""What has changed, in the user's own columns, units and levels: the `changes` of a result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.guesses import looks_like_sentinel
from osls_dask.lake.encoding.labels import Label
from osls_dask.maths.drift.changes import LEAST_UNKNOWN
from osls_dask.maths.drift.columns import LEAST_HEAP, MOSTLY, OddColumn, Rescaling, find_factor, others_match
from osls_dask.maths.drift.levels import Frequencies, Mix, SourceFrequencies, SourceLevels
from osls_dask.maths.estimate import Hypothesis
from osls_dask.maths.features.block import CLIP
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.solution import Solution, Status
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.store.records import KeyRecord

MOST_COLUMNS = 20  # for each class that moved
READINGS = {Status.MOVED: "moved", Status.CHANGED: "tolerant"}
ROUNDING = 2.0**-23  # the part of itself by which a value may be off that has been through float32
CHORD = (0.25, 0.75)  # the quantiles between which a squeezed column's change of unit is measured

MOST_FINDINGS = 20  # under each key
DECIMALS = 12  # of a part. Those beyond are the rounding of differences, and would keep a 0 or a 1 from being exact


def describe_changes(
    solution: Solution, labels: Sequence[Label], encoding: Encoding, source: PreparedSource, target: KeySummary
) -> dict[str, Any]:
    """Describe them as docs/results.md does. Only measures are named, since levels and flags have no unit."""
    changes = solution.changes
    moves = []
    if changes.shifts is not None:
        shifts = changes.shifts * encoding.is_measure[: changes.shifts.shape[1]]
        for label, shift, profile in zip(labels, shifts, source.profiles, strict=True):
            if shift.any():
                moves.append(_describe_move(label, shift, encoding, source.class_std, profile))
    factors = _asinh_factors(solution, encoding, source, target)
    rescalings = [one for one in changes.rescalings if encoding.is_measure[one.column] and one.column not in factors]
    units = [_describe_unit(rescaling, encoding, source.profiles) for rescaling in rescalings]
    units += [{"column": encoding.name_of(i), "factor": factor, "offset": 0.0} for i, factor in factors.items()]
    odd_columns = [odd for odd in changes.odd_columns if _is_worth_naming(odd, encoding)]
    return {
        "mix_changed": changes.mix_changed and not factors,
        "something_new": changes.something_new and not factors,  # in another unit, any rows look new
        "features_moved": bool(moves or units),
        "aligned": solution.status in (Status.MOVED, Status.CHANGED),
        "moves": sorted(moves, key=lambda move: -move["distance"]),
        "units": units,
        "reading": READINGS.get(solution.status, "still"),
        "probabilities": {one.value: solution.probabilities.get(one, 0.0) for one in Hypothesis},
        "odd_columns": [_describe_odd_column(odd, encoding) for odd in odd_columns[:MOST_COLUMNS]],
        "label_codes": _column_names(changes.label_codes, encoding),
        "lone_columns": _column_names(changes.lone_misfits, encoding),
    }


def _column_names(inputs: Sequence[int], encoding: Encoding) -> list[str]:
    return list(dict.fromkeys(encoding.part_of(index).column.name for index in inputs))[:MOST_COLUMNS]


def _describe_move(
    label: Label, shift: np.ndarray, encoding: Encoding, class_std: np.ndarray, profile: np.ndarray
) -> dict[str, Any]:
    """The shift is in spreads. In a squeezed column, it is that of the class's median."""

    def in_user_units(index: int) -> float:
        if not encoding.part_of(index).asinh:
            return float(shift[index] * (class_std[index] * encoding.scale[index]))
        median = float(np.median(profile[index]))
        moved = median + shift[index] * class_std[index]
        return encoding.in_user_units(index, moved) - encoding.in_user_units(index, median)

    largest = np.argsort(-np.abs(shift))[:MOST_COLUMNS].tolist()
    columns = [{"column": encoding.name_of(i), "shift": in_user_units(i)} for i in largest if shift[i]]
    return {"label": label, "distance": float(np.linalg.norm(shift)), "columns": columns}


def _is_worth_naming(odd: OddColumn, encoding: Encoding) -> bool:
    """Whether the heap is on a value of the user's, and is large or else on a value such as -9999."""
    if not encoding.is_measure[odd.column]:
        return False
    if odd.value == 0 and encoding.part_of(odd.column).column.keeps_missing:  # where missing numbers are put
        return False
    if odd.part >= LEAST_HEAP or abs(odd.value) >= CLIP:
        return True
    return looks_like_sentinel(_shortest_value(encoding, odd.column, odd.value))


def _describe_odd_column(odd: OddColumn, encoding: Encoding) -> dict[str, Any]:
    described = {
        "column": encoding.name_of(odd.column),
        "value": _shortest_value(encoding, odd.column, odd.value),
        "part": odd.part,
        "was": None if odd.former_constant is None else _shortest_value(encoding, odd.column, odd.former_constant),
    }
    return described | {"or_beyond": True} if abs(odd.value) >= CLIP else described


def _shortest_value(encoding: Encoding, index: int, standardised: float) -> float:
    """The value with the fewest digits that a measure could stand for, so that it can be typed as one of na_values."""
    value = encoding.in_user_units(index, standardised)
    doubt = abs(encoding.in_user_units(index, standardised * (1 + ROUNDING)) - value)
    guesses = [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 17))]
    return next((guess for guess in guesses if abs(guess - value) <= doubt), value)


def _asinh_factors(
    solution: Solution, encoding: Encoding, source: PreparedSource, target: KeySummary
) -> dict[int, float]:
    """Find the squeezed measures that are the source's times a plain factor, unless known rows stand still."""
    unknown = solution.shares[-1]
    has_still_rows = solution.status is Status.UNKNOWN_ROWS and unknown < MOSTLY
    looks_new = solution.diagnostics["unknown_unaligned"] > LEAST_UNKNOWN
    is_rough = solution.evidence.small_target or not len(target.profile)
    if not encoding.asinhs or is_rough or has_still_rows or not looks_new:
        return {}
    profiles = np.stack(source.distinct_profiles, axis=1)
    shares = solution.shares[:-1] if unknown < MOSTLY else source.own_shares
    shares = shares if profiles.shape[1] == len(shares) else np.ones(1)  # pooled classes have one profile
    target_profile = target.profile
    factors = {}
    for index in [part.inputs.start for part in encoding.parts if part.asinh]:
        standardised = target_profile[index]
        values = np.array([_shortest_value(encoding, index, value) for value in standardised])
        factor = find_factor(profiles[index], partial(_divided, encoding, index, standardised, values), shares)
        if factor:
            factors[index] = factor
    # Where other columns differ too, new rows are the likelier cause.
    rescaled = {*factors, *(one.column for one in solution.changes.rescalings)}
    return factors if factors and others_match(source.distinct_profiles, target_profile, rescaled) else {}


def _divided(encoding: Encoding, index: int, profile: np.ndarray, values: np.ndarray, factor: float) -> np.ndarray:
    """A squeezed measure's profile, had the user's `values` that it stands for been divided by the factor."""
    part = encoding.part_of(index)
    assert part.asinh
    with np.errstate(over="ignore"):
        divided = (part.asinh.apply(values / factor) - encoding.centre[index]) / encoding.scale[index]
    is_missing = (profile == 0) & part.column.keeps_missing
    return np.sort(np.where(is_missing, 0, np.clip(divided, -CLIP, CLIP)))


def _describe_unit(rescaling: Rescaling, encoding: Encoding, profiles: Sequence[np.ndarray]) -> dict[str, Any]:
    """A line between squeezed values is a curve between the user's, so its chord over the source's values is given."""
    index, factor, standardised_offset = rescaling
    offset = encoding.centre[index] * (1 - factor) + encoding.scale[index] * standardised_offset
    if encoding.part_of(index).asinh:
        ends = np.quantile(np.unique([profile[index] for profile in profiles]), CHORD)
        before = [encoding.in_user_units(index, end) for end in ends]
        after = [encoding.in_user_units(index, factor * end + standardised_offset) for end in ends]
        factor = (after[1] - after[0]) / (before[1] - before[0])
        offset = after[0] - factor * before[0]
    return {"column": encoding.name_of(index), "factor": factor, "offset": float(offset)}


def source_frequencies(classes: Sequence[KeyRecord], encoding: Encoding) -> SourceFrequencies | None:
    """Set a model's classes side by side, if each has counted its levels and its nulls."""
    counted = [record.frequencies for record in classes if record.frequencies]
    if len(counted) < len(classes):
        return None
    levels = {}
    for index, one in encoding.levels_by_index.items():
        names = {level: name for level, name in one.named if name is not None}
        levels[index] = SourceLevels.collect([each.levels[index] for each in counted], one.known, names)
    rows = np.array([each.rows for each in counted])
    return SourceFrequencies(rows, np.stack([each.missing for each in counted]), levels)


def describe_level_changes(
    solution: Solution,
    target: Frequencies | None,
    source: SourceFrequencies | None,
    source_shares: np.ndarray,
    encoding: Encoding,
) -> dict[str, list[dict[str, Any]]]:
    """Describe them as docs/results.md does."""
    if target is None or source is None:
        return {"levels": [], "missing": []}
    unchanged = 1 - solution.diagnostics["unknown_unaligned"]
    mix = Mix.from_shares(solution.shares, solution.interval, source_shares, source.counted, unchanged)
    names = [column.name for column in encoding.columns]
    levels = [
        {"column": names[odd.column], "level": odd.name, **_parts(odd.part, odd.expected), "seen": odd.seen}
        for odd in source.odd_levels(target, mix)
    ]
    missing = [
        {"column": names[odd.column], **_parts(odd.part, odd.expected)} for odd in source.odd_missing(target, mix)
    ]
    return {"levels": levels[:MOST_FINDINGS], "missing": missing[:MOST_FINDINGS]}


def _parts(part: float, expected: float) -> dict[str, float]:
    return {"part": round(part, DECIMALS), "expected": round(expected, DECIMALS)}
