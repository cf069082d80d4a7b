"""`compare`: sort a result's groups into conditions, and test each condition against the baseline. No rows are read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from osls_dask import notices
from osls_dask.errors import InputError, counted, listing
from osls_dask.lake.arguments import find_file, meant_by, read_json
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.names import stored_name
from osls_dask.lake.outputs import check_not_input
from osls_dask.lake.storage.listing import is_path
from osls_dask.maths.differences import LEAST_REPLICATES, Replicates, are_paired, find_differences
from osls_dask.notices import Notice
from osls_dask.options import column_name
from osls_dask.report.comparison import Comparison, Contrast
from osls_dask.report.phrases import group_name
from osls_dask.report.result import FORMAT, Result

REMEDY = "Give the JSON that `osls estimate -o RESULT.json` writes, or in Python what `estimate` returns."

DISPUTE = "drift-or-new"  # the code of the warning that drift and a new class cannot be told apart


class Part(msgspec.Struct):
    """The share and interval of a class, a parent or the unknown."""

    share: float | None
    low: float | None
    high: float | None
    label: Label | None = None


class Remark(msgspec.Struct):
    """One of an estimate's warnings."""

    code: str
    message: str = ""


class Estimate(msgspec.Struct):
    """One group's estimate, as a result's JSON holds it."""

    group: dict[str, str | int | float | bool | None]
    classes: list[Part]
    unknown: Part
    parents: list[Part] = []
    warnings: list[Remark] = []

    @property
    def parts(self) -> list[Part]:
        return [*self.classes, self.unknown, *self.parents]

    @property
    def headings(self) -> list[tuple[str, Label | None]]:
        """The kind and the label of each of `parts`."""
        kinds = ["class"] * len(self.classes) + ["unknown"] + ["parent"] * len(self.parents)
        return [(kind, part.label) for kind, part in zip(kinds, self.parts, strict=True)]


class Settings(msgspec.Struct):
    """The estimate's settings that affect what its figures mean."""

    confidence: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.95
    closed_set: bool = False


class Finished(msgspec.Struct):
    """The fields of a result's JSON (docs/results.md) that `compare` needs."""

    estimates: Annotated[list[Estimate], msgspec.Meta(min_length=1)]
    settings: Settings = msgspec.field(default_factory=Settings)
    format: int = FORMAT


def open_result(given: object) -> Finished:
    """Read and validate a result, which may have been edited or put together from several results."""
    if is_path(given):
        whole = read_json(find_file(given, "a result in JSON").location, REMEDY)
    else:
        whole = given.to_dict() if isinstance(given, Result) else given
    try:
        result = msgspec.convert(msgspec.to_builtins(whole, enc_hook=_plain), Finished)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"What was given to compare is no result of an estimate: {error}. {REMEDY}") from None
    if result.format != FORMAT:
        raise InputError(f"The result has format {result.format}, and this version reads {FORMAT}. Upgrade osls-dask.")
    first = result.estimates[0]
    if any(one.headings != first.headings or one.group.keys() != first.group.keys() for one in result.estimates):
        raise InputError(
            "The result's estimates differ in their classes, their parents or the names of their groups. "
            "Estimate all the groups with one model and the same options."
        )
    return result


def _plain(value: Any) -> object:
    """Convert a NumPy scalar, which a hand-made dict may hold, to a Python number."""
    if getattr(value, "shape", None) != ():
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.item()


class _Condition(NamedTuple):
    """The groups that have one value of `between`, and that have shares."""

    value: Any
    estimates: list[Estimate]
    places: dict[tuple[Any, ...], int]  # each group's index in `estimates`, keyed by its other `by` values
    replicates: Replicates


def compare(given: object, between: object, baseline: object, outputs: Sequence[str] = ()) -> Comparison:
    """Compare the mean shares of each condition's groups with the baseline's."""
    check_not_input(outputs, given)
    result = open_result(given)
    name = _find_name(between, list(result.estimates[0].group))
    conditions = _conditions(result, name)
    base = conditions.pop(_find_baseline(baseline, name, list(conditions)))
    others = list(conditions.values())
    n_testable = sum(len(other.estimates) >= LEAST_REPLICATES for other in others)
    if len(base.estimates) < LEAST_REPLICATES or not n_testable:
        raise _too_few(name, [base, *others])
    headings = result.estimates[0].headings
    n_tests = n_testable * (len(headings) - result.settings.closed_set)
    contrasts = [_contrast(result, base, other, n_tests) for other in others if other.estimates]
    warnings = [*_about_the_design(result, name, base, others, contrasts), *_of_the_estimates(result.estimates)]
    return Comparison(name, base.value, headings, contrasts, result.settings.confidence, n_tests, warnings)


def _find_name(between: object, names: Sequence[str]) -> str:
    name = stored_name(column_name(between) or "", names)
    if name not in names:
        has = f"is grouped by {listing(names)}" if names else "has no groups"
        raise InputError(
            f"Cannot compare between {between!r}, since the result {has}. Estimate with by set to the condition and "
            "the replicate, as in --by treatment,patient, and name the condition in between, as in --between "
            "treatment."
        )
    return name


def _find_baseline(baseline: object, name: str, values: Sequence[Any]) -> Any:
    found = meant_by(baseline, values)
    if len(found) != 1:
        raise InputError(f"The baseline {baseline!r} is no value of {name!r}. Give one of {listing(values)}.")
    if len(values) == 1:
        raise InputError(f"Every group has {name}={found[0]!r}. Estimate a target that holds another condition too.")
    return found[0]


def _conditions(result: Finished, name: str) -> dict[Any, _Condition]:
    other_names = [other for other in result.estimates[0].group if other != name]
    by_value: dict[Any, dict[tuple[Any, ...], Estimate]] = {}
    for estimate in result.estimates:
        groups = by_value.setdefault(estimate.group[name], {})
        replicate = tuple(estimate.group[other] for other in other_names)
        if groups.setdefault(replicate, estimate) is not estimate:
            raise InputError(f"The result has the group {group_name(estimate.group)} twice. Keep one of them.")
    return {value: _condition(result, value, groups) for value, groups in by_value.items()}


def _condition(result: Finished, value: Any, groups: Mapping[tuple[Any, ...], Estimate]) -> _Condition:
    usable = {replicate: estimate for replicate, estimate in groups.items() if _has_shares(estimate)}
    estimates = list(usable.values())
    figures = np.reshape([_figures(one) for one in estimates], (-1, len(result.estimates[0].parts), 3))
    is_disputed = np.array([any(warning.code == DISPUTE for warning in one.warnings) for one in estimates])
    replicates = Replicates.from_figures(figures, is_disputed, result.settings.confidence)
    return _Condition(value, estimates, {replicate: place for place, replicate in enumerate(usable)}, replicates)


def _figures(estimate: Estimate) -> np.ndarray:
    return np.array([[part.share, part.low, part.high] for part in estimate.parts], float)


def _has_shares(estimate: Estimate) -> bool:
    return bool(np.isfinite(_figures(estimate)).all())


def _too_few(name: str, conditions: Sequence[_Condition]) -> InputError:
    base, *others = conditions
    most = max(len(other.estimates) for other in others)
    return InputError(
        f"The baseline {name}={base.value!r} has {counted(len(base.estimates), 'group')} with shares, and no other "
        f"condition has more than {most:,}. It takes {LEAST_REPLICATES} on each side to tell a real difference from "
        f"the variation between groups. Estimate with by set to the replicate too, as in --by {name},patient."
    )


def _contrast(result: Finished, base: _Condition, other: _Condition, n_tests: int) -> Contrast:
    both = [replicate for replicate in base.places if replicate in other.places]
    before, after = (side.replicates.take([side.places[replicate] for replicate in both]) for side in (base, other))
    paired = are_paired(before, after, len(base.places | other.places))
    if not paired:
        before = base.replicates
        after = other.replicates
    differences = find_differences(
        before,
        after,
        paired=paired,
        n_classes=len(result.estimates[0].classes),
        n_tests=n_tests,
        confidence=result.settings.confidence,
    )
    means = before.means, after.means
    return Contrast(other.value, before.size, after.size, paired, *means, differences)


def _about_the_design(
    result: Finished, name: str, base: _Condition, others: Sequence[_Condition], contrasts: Sequence[Contrast]
) -> Iterator[Notice]:
    empty = [group_name(estimate.group) for estimate in result.estimates if not _has_shares(estimate)]
    if empty:
        yield notices.groups_left_out(empty)
    untested = [other.value for other in others if len(other.estimates) < LEAST_REPLICATES]
    if untested:
        yield notices.no_replicates(name, untested)
    paired = {contrast.value for contrast in contrasts if contrast.paired}
    for other in others:
        sides = [(base, other), (other, base)] if other.value in paired else []
        single = [one.estimates[at] for one, two in sides for key, at in one.places.items() if key not in two.places]
        if single:
            yield notices.unpaired_groups(name, other.value, [group_name(estimate.group) for estimate in single])
    repeated = [
        column
        for column in result.estimates[0].group
        if column != name and any(_repeats(column, condition.estimates) for condition in [base, *others])
    ]
    if repeated:
        yield notices.related_replicates(repeated)


def _repeats(column: str, estimates: Sequence[Estimate]) -> bool:
    """Whether a condition's groups share values of this column, as several visits share a patient."""
    return 1 < len({estimate.group[column] for estimate in estimates}) < len(estimates)


def _of_the_estimates(estimates: Sequence[Estimate]) -> Iterator[Notice]:
    """Yield the estimates' warnings, once per code, with the message of the first group that has the code."""
    by_code: dict[str, dict[str, str]] = {}
    for estimate in filter(_has_shares, estimates):
        for warning in estimate.warnings:
            by_code.setdefault(warning.code, {}).setdefault(group_name(estimate.group), warning.message)
    for code, messages in by_code.items():
        group, message = next(iter(messages.items()))
        yield Notice(code, f"In {len(messages):,} of the {len(estimates):,} groups, such as {group}: {message}")
