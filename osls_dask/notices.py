"""The wording of every warning. The codes are stable, and docs/results.md lists them; the messages may change.

Whoever finds something decides whether to warn of it. What is said is decided here, and nowhere else.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from osls_dask.errors import DASK_MAKES_TEXT, INSTALL_CUPY, PERSIST_FIRST, listing

ID_OR_TIME_COLUMN = "id-or-time-column"
UNEVEN_MISSING = "uneven-missing"
POSSIBLE_OVERLAP = "possible-overlap"
UNSTABLE_SOURCE = "unstable-source"
FEW_BATCHES = "few-batches"
COLUMNS_LEFT_OUT = "columns-left-out"
NUMBERS_AS_TEXT = "numbers-as-text"
ODD_LABEL = "odd-label"
ODD_COLUMN = "odd-column"
COLUMN_CODES = (ID_OR_TIME_COLUMN, COLUMNS_LEFT_OUT, NUMBERS_AS_TEXT)  # which hold for any model with those columns
LASTING_CODES = (*COLUMN_CODES, ODD_LABEL, ODD_COLUMN, UNEVEN_MISSING, POSSIBLE_OVERLAP, UNSTABLE_SOURCE, FEW_BATCHES)
NAMED_COLUMNS = 30  # that were passed over, in one warning
SHOWN_CHARACTERS = 60  # of a text of the user's
NAMED_CHANGES = 3  # the classes that moved, or the columns whose unit changed, in one warning


@dataclass(frozen=True)
class Notice:
    """A warning, as results and files keep it."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        """Return it as JSON has it."""
        return asdict(self)


def lasting(warnings: Iterable[Notice]) -> list[Notice]:
    """Pick those of a model's or a summary's warnings that bear on every estimate made with it."""
    return [warning for warning in warnings if warning.code in LASTING_CODES]


# About the columns and rows that were read.


def id_or_time_columns(looks: Mapping[str, str]) -> Notice:
    """Some columns were left out for looking like ids or times. `looks` says which each one looks like."""
    findings = "; ".join(f"{name!r} looks like {look}" for name, look in list(looks.items())[:12])
    return Notice(
        ID_OR_TIME_COLUMN,
        f"These columns are not used as features, since their new values would make any target unknown: {findings}. "
        "To use one, name the features in columns (--columns). To leave it out without this warning, name it in "
        "exclude (--exclude).",
    )


def columns_left_out(reasons: Mapping[str, str], members: Sequence[str], suggests_auto: bool) -> Notice:
    """A fit by default passed over some columns. `reasons` says what each holds, and `members` are the structs'."""
    findings = ", ".join(f"{name!r} ({reason})" for name, reason in list(reasons.items())[:NAMED_COLUMNS])
    if len(reasons) > NAMED_COLUMNS:
        findings += f" and {len(reasons) - NAMED_COLUMNS:,} more"
    auto = ", or set that to 'auto' (--categorical auto)" if suggests_auto else " (--categorical)"
    structs = f" To use a struct, name its members in columns: {listing(members, 6)}." if members else ""
    return Notice(
        COLUMNS_LEFT_OUT,
        f"These columns are not used as features, so rows that are new only in them go unseen: {findings}. To use "
        f"text, name it in categorical{auto}.{structs} To leave them out without this warning, name them in "
        "exclude (--exclude).",
    )


def numbers_as_text(names: Collection[str], strays: Sequence[str], from_dask: bool) -> Notice:
    """Text columns that read like numbers were passed over. `strays` are texts among them that are none."""
    shown = listing(dict.fromkeys(text[:SHOWN_CHARACTERS] for text in strays))
    na_values = f", with na_values set to what stands for missing, such as {shown}" if strays else ""
    dask = f" {DASK_MAKES_TEXT}" if from_dask else ""
    return Notice(
        NUMBERS_AS_TEXT,
        f"Column {listing(sorted(names), NAMED_COLUMNS)} holds text that reads like numbers, and is not used as a "
        f"feature. To use it, name it in columns (--columns) beside the others{na_values}; or in categorical "
        f"(--categorical), if it holds codes.{dask}",
    )


def numbers_as_category(strays: Mapping[str, str]) -> Notice:
    """Text columns that are nearly all numbers became categories. `strays` has a text of each that is none."""
    findings = [f"{name!r} holds {text[:SHOWN_CHARACTERS]!r}" for name, text in strays.items()]
    return Notice(
        NUMBERS_AS_TEXT,
        f"Column {_first_few(findings)} among text that reads like numbers, so it was taken as a category. If that "
        "stands for a missing number, name it in na_values (--na-values). If the column holds codes, name it in "
        "categorical (--categorical).",
    )


def heaps_in_source(heaps: Mapping[str, tuple[float, float]]) -> Notice:
    """Some columns of the source are heaped on a value such as -9999. Each has that value, and its part of the rows."""
    findings = [f"{name!r} is {value:.15g} in about {part:.1%}" for name, (value, part) in heaps.items()]
    return Notice(
        ODD_COLUMN,
        f"Column {_first_few(findings)} of the source's rows, far from its other values, which then hardly count. If "
        "the value stands for a missing one, fit again with it in na_values (--na-values).",
    )


def odd_labels(name: str, labels: Sequence[object]) -> Notice:
    """Some values of the label column `name` look as if they marked rows that have no label."""
    first = labels[0]
    return Notice(
        ODD_LABEL,
        f"The label {listing(labels)} looks like a mark of unlabelled rows, but was fitted as a class, which then "
        "takes rows from the others. If it is not a class, leave its rows out of the source with where (--where), as "
        f'in "{name} <> {first!r}", or name it in na_values (--na-values).',
    )


def respelt_labels(labels: Sequence[object]) -> Notice:
    """Some labels may be spellings of one."""
    return Notice(
        ODD_LABEL,
        f"The labels {listing(labels)} differ only in letter case, spaces or a full stop, but were fitted as separate "
        "classes. If they name one class, spell them alike in the source.",
    )


def uneven_missing(labels: Sequence[object], worst_label: object, worst_part: float, others_part: float) -> Notice:
    """The parts are those that were dropped of the worst class's rows, and of all the other classes'."""
    return Notice(
        UNEVEN_MISSING,
        f"Class {listing(labels)} lost many more rows to missing values than the rest ({worst_part:.1%} of "
        f"{worst_label!r}, against {others_part:.1%}). Shares are of the complete rows, so such a class is "
        "understated. Fit with missing set to 'keep' (--missing keep), or without those columns.",
    )


SOURCE_CHANGED_BETWEEN_PASSES = Notice(
    UNSTABLE_SOURCE,
    "A partition of the source held other rows or values when it was computed again. So the fit could not keep the "
    f"rows that it learnt from apart from the rest, which biases the shares. {PERSIST_FIRST}",
)


def no_usable_rows(dropped: int, rows: int) -> Notice:
    """A group has no estimate."""
    return Notice(
        "no-usable-rows",
        f"There are no shares: {dropped:,} of the group's {rows:,} rows hold null, NaN or infinite values. Fill in "
        "the values, or fit without those columns or with missing set to 'keep' (--missing keep).",
    )


def many_rows_dropped(part: float, by_weight: bool = False) -> Notice:
    """A group, or a summary, lost more of its rows than max_missing allows."""
    rows = "these rows, by weight," if by_weight else "these rows"
    return Notice(
        "many-rows-dropped",
        f"{part:.2%} of {rows} were dropped for null, NaN or infinite values, which is above max_missing "
        "(--max-missing). The shares are those of the rest. Fill in the values, or fit without those columns or with "
        "missing set to 'keep' (--missing keep).",
    )


def different_versions(one: str, other: str, of: str) -> Notice:
    """Two merged files were made from the same input, which changed in between."""
    return _possible_overlap(f"{one} and {other} hold different versions of {of}")


def unchecked_conditions(one: str, other: str, of: str) -> Notice:
    """Two merged files were made from the same input under two conditions, and one has no identities of its rows."""
    return _possible_overlap(f"{one} and {other} hold parts of {of}, and one is too old to say which rows")


def same_rows(one: str, other: str) -> Notice:
    """Two merged files have as many rows, and the same mean."""
    return _possible_overlap(f"{one} and {other} seem to hold the same rows")


def _possible_overlap(finding: str) -> Notice:
    return Notice(
        POSSIBLE_OVERLAP, f"{finding}. If they share rows, those count twice: merge again without one of the two."
    )


# About how the job ran.


def gpu_failed(causes: Collection[str]) -> Notice:
    """Some hosts have a GPU that could not be used. There is a cause for each."""
    others = f", and on {len(causes) - 1:,} more hosts" if len(causes) > 1 else ""
    return Notice(
        "gpu-failed",
        f"The GPU could not be used on {min(causes)}{others}. The CPU took its rows, so the shares are not affected. "
        f"{INSTALL_CUPY}, or set device to 'cpu' (--device cpu).",
    )


def checkpoint_stale(folder: str, role: str, differences: Sequence[str]) -> Notice:
    """The folder holds the work of another job."""
    return Notice(
        "checkpoint-stale",
        f"The checkpoint {folder} holds work on a {role}, but these have changed: {', '.join(differences)}. That work "
        "was not used, and the job started afresh. Delete the folder when no job needs it.",
    )


# About how far the shares can be trusted.


def confusable_classes(labels: Sequence[object]) -> Notice:
    """These classes resemble each other."""
    return Notice(
        "confusable-classes",
        f"Classes {listing(labels)} can hardly be told apart in these columns. Trust their total, which roll_up "
        "(--roll-up) gives with its interval, but not how it is divided. Give them one label, or add columns or rows "
        "that separate them.",
    )


def few_class_rows(limit: int, small: Sequence[object], tiny: Sequence[object]) -> Notice:
    """The `small` classes have fewer rows than the limit, and the `tiny` ones have only a handful."""
    worse = f" Rows of {listing(tiny)} may be counted as unknown, since so few are known." if tiny else ""
    return Notice(
        "few-class-rows",
        f"The source has fewer than {limit} rows of {listing(small)}, so the shares are rough.{worse} Label more "
        "rows, or give several small classes one label.",
    )


def counting_weights(about_few_rows: Notice) -> Notice:
    """Say of a warning about few rows that it does not count them as they stand."""
    remark = "Copies of rows, and rows with uneven weights, count as the fewer equal rows that they are worth."
    return Notice(about_few_rows.code, f"{about_few_rows.message} {remark}")


def few_target_rows(rows: int) -> Notice:
    """A target or a group is small."""
    return Notice(
        "few-target-rows",
        f"The target has too few rows ({rows}) for more than a rough estimate. "
        "Go by the intervals, or estimate more rows together.",
    )


NO_KERNEL = Notice(
    "no-kernel",
    "A classifier's probabilities alone cannot see an unknown share: unknown rows are counted as the classes that "
    "they resemble most. Fit with the default kernel (--kernel gaussian), or set closed_set (--closed-set) if "
    "nothing can be unknown.",
)


def too_few_features(n_classes: int, n_features: int) -> Notice:
    """The shares are not determined."""
    return Notice(
        "too-few-features",
        f"There are {n_classes} classes but only {n_features} features, so different shares can explain the target "
        "equally well. Fit with the default kernel (--kernel gaussian).",
    )


def closed_set_contradicted(unknown: float | None) -> Notice:
    """The target is no mixture. `unknown` is the open set's unknown share, if that is surely above 0."""
    finding = "is not a mixture of the known classes" if unknown is None else f"looks {100 * unknown:.3g}% unknown"
    return Notice(
        "closed-set-contradicted",
        f"closed_set assumes that nothing is unknown, but the target {finding}. The shares and their intervals may be "
        "far off. Estimate again without closed_set (--closed-set).",
    )


UNEXPLAINED_MISFIT = Notice(
    "unexplained-misfit",
    "The target differs from the known classes by more than chance, yet no clear unknown share was found. The "
    "classes may have changed since the source was collected, or new rows may resemble a known class. To settle it, "
    "label the rows that `osls sample` draws, and pass them to `osls audit`.",
)


def weighting_biased(weighting: str, gap: float) -> Notice:
    """A published weighting is far from robust. `gap` is the largest difference between two shares."""
    return Notice(
        "weighting-biased",
        f"The {weighting} weighting is up to {100 * gap:.3g} points away from the robust one, more than chance "
        "explains. Unknown rows bias it, and the intervals are widened to match. Use the robust weighting "
        "(--weighting robust).",
    )


# About drift.


def few_batches(n_large: int, least_batches: int, least_rows: int) -> Notice:
    """Drift cannot be learnt from the batches that `batch` names, of which `n_large` are large enough."""
    if n_large < least_batches:
        cause = f"{least_batches} batches of {least_rows} rows or more, and the source has {n_large}"
    else:
        cause = "classes that occur in several batches, and most of the source's are in only one"
    return Notice(
        FEW_BATCHES,
        f"To learn how batches differ takes {cause}. So drift is guessed from the rows alone, and estimates under "
        "drift are rougher. Label more batches, or set batch (--batch) to another column.",
    )


CANNOT_ALIGN = Notice(
    "cannot-align",
    "align is 'on' (--align on), but no drift could be allowed for. Fit with a kernel, and give rows or a summary that "
    "this version has written.",
)


def could_go_unseen(visibility: float) -> Notice:
    """The classes overlap so much that a new one would largely hide among them."""
    return Notice(
        "could-go-unseen",
        f"A new class could go unseen. If one of the known classes were new, only about {visibility:.0%} of it would "
        "be recognised as such. So a low unknown share does not show that nothing is new. Add columns that set the "
        "classes apart, or label the rows that `osls sample` draws and pass them to `osls audit`.",
    )


def label_codes(columns: Sequence[str]) -> Notice:
    """Some features give the source's labels away, and the target looks new."""
    return Notice(
        "one-column",
        f"Column {_first_few([repr(name) for name in columns])} has one value in each class of the source, like a code "
        "for the label. Unless the target has it filled in the same way, known rows look new. Fit again with it in "
        "exclude (--exclude).",
    )


def lone_column(column: str) -> Notice:
    """All the other columns fit a mixture of the classes."""
    return Notice(
        "one-column",
        f"Column {column!r} alone makes rows look new: each of the others fits a mixture of the known classes. If its "
        "meaning has changed, or it is no real feature, fit again with it in exclude (--exclude).",
    )


def unit_changed(units: Sequence[Mapping[str, Any]]) -> Notice:
    """Some columns are in another unit. They are given as in the `units` of a result's `changes`."""
    findings = [
        f"{unit['column']!r} looks roughly like {unit['factor']:.3g} × the source's values {unit['offset']:+.3g}"
        for unit in units
    ]
    return Notice(
        "unit-changed",
        f"Column {_first_few(findings)}. If its unit has changed, the shares mean little: convert it, and estimate "
        "again.",
    )


def odd_columns(
    numbers: Sequence[Mapping[str, Any]], levels: Sequence[Mapping[str, Any]], missing: Sequence[Mapping[str, Any]]
) -> Notice:
    """Some columns look broken. They are given as in the `odd_columns`, `levels` and `missing` of `changes`."""
    findings = [level_finding(odd) for odd in levels] + [missing_finding(odd) for odd in missing]
    for odd in numbers:
        where = "all or nearly all" if odd["part"] == 1 else f"about {odd['part']:.0%}"
        before = "seldom was" if odd["was"] is None else f"was always {odd['was']:.12g}"
        value = f"{odd['value']:.12g}" + (" or beyond" if odd.get("or_beyond") else "")
        findings.append(f"{odd['column']!r} is {value} in {where} of the rows, and in the source {before}")
    remedies = ["Check whether the column broke upstream."] if levels or missing else []
    if numbers or any(odd["level"] is not None for odd in levels):
        remedies.append("If the value stands for a missing one, name it in na_values (--na-values).")
    return Notice(
        ODD_COLUMN,
        f"Column {_first_few(findings)}. That can make known rows look new. {' '.join(remedies)} If the column is not "
        "a real feature, fit again without it.",
    )


def level_finding(odd: Mapping[str, Any]) -> str:
    """Word one of the `levels` of a result's `changes`."""
    if odd["level"] is None:
        return f"{odd['column']!r} has scattered unseen levels {_against(odd)}"
    unseen = "" if odd["seen"] else "the unseen level "
    return f"{odd['column']!r} is {unseen}{odd['level']!r} {_against(odd)}"


def missing_finding(odd: Mapping[str, Any]) -> str:
    """Word one of the `missing` of a result's `changes`."""
    return f"{odd['column']!r} is missing {_against(odd)}"


def _against(odd: Mapping[str, Any]) -> str:
    return f"in {odd['part']:.1%} of the rows, against {odd['expected']:.1%} expected"


def drift_or_new(low: float, high: float, has_sketches: bool, has_batches: bool) -> Notice:
    """Drift and a new class cannot be told apart. The figures are the ends of the unknown share's interval."""
    if not has_sketches:
        further = (
            " Or fit and summarize again, since these files lack what drift is read from, as those of older versions "
            "do."
        )
    elif not has_batches:
        further = " Or fit on several batches, such as patients or days, and name them with batch (--batch)."
    else:
        further = " Or add batches more like this one to the source."
    return Notice(
        "drift-or-new",
        "Part of the target may be known classes that have drifted, or may be new, and the data cannot say which. So "
        f"anything from {low:.0%} to {high:.0%} is unknown, and the share given is the more plausible one. To "
        f"settle it, label the rows that `osls sample` draws, and pass them to `osls audit`.{further}",
    )


def classes_changed(has_batches: bool) -> Notice:
    """The classifier estimator gave the shares, and the classes have not merely moved."""
    if has_batches:
        basis = "learnt from how the source's batches differ"
    else:
        basis = "rough, since the fit had no batches (--batch) to learn from"
    return Notice(
        "classes-changed",
        "Known classes are not quite as they were in the source, so rows were counted under the class that they "
        f"resemble. The intervals are {basis}. New rows that resemble a known class can be missed.",
    )


def features_moved(moves: Sequence[Mapping[str, Any]]) -> Notice:
    """Some classes have moved. They are given as in the `moves` of a result's `changes`."""
    findings = []
    for move in moves:
        shifts = ", ".join(f"{part['shift']:+.3g} in {part['column']!r}" for part in move["columns"][:2])
        findings.append(f"{move['label']!r} by {shifts}")
    return Notice(
        "features-moved",
        f"Known classes have moved since the source was collected: {_first_few(findings)}. That was allowed for, and "
        "the intervals are wider for it. New rows close to a class can pass for its movement.",
    )


def _first_few(findings: Sequence[str]) -> str:
    named = "; ".join(findings[:NAMED_CHANGES])
    if len(findings) > NAMED_CHANGES:
        return f"{named}; and {len(findings) - NAMED_CHANGES:,} more"
    return named


# Of audit, explain and validate.


def blank_labels(blank: int, rows: int) -> Notice:
    """Some rows of a labelled sample have no label."""
    return Notice(
        "blank-labels",
        f"{blank:,} of the {rows:,} sampled rows have no label. They may all be of any one class, and the intervals "
        "allow for that. Label them to narrow the intervals.",
    )


NOTHING_UNKNOWN = Notice(
    "nothing-unknown",
    "The unknown share's interval includes 0, so these rows may be merely the least typical of the known classes.",
)

NONE_LEFT_OUT = Notice(
    "none-left-out",
    "No class was left out: score_columns (--score-columns), or the classifier of the model in like (--like), have "
    "seen every class, so none would be new to them. Validate without that option to see how well a new class is "
    "recognised.",
)


def some_batches(tested: int, total: int) -> Notice:
    """There are more batches than validate tests."""
    return Notice(
        "some-batches",
        f"{tested} of the {total:,} batches were tested, chosen at random. Another seed (--seed) tests others.",
    )


# Of compare. Groups are given by their names.


def groups_left_out(groups: Sequence[str]) -> Notice:
    """Some groups have null shares."""
    return Notice(
        "groups-left-out",
        f"These groups have no usable row, and so no shares to compare: {_first_few(groups)}. Fit with missing set to "
        "'keep' (--missing keep) to include them.",
    )


def no_replicates(name: str, values: Sequence[object]) -> Notice:
    """Some conditions have one group with shares, or none."""
    return Notice(
        "no-replicates",
        f"Where {name!r} is {listing(values)}, fewer than two groups have shares, so no difference could be tested. "
        "Add groups under those conditions.",
    )


def unpaired_groups(name: str, value: object, groups: Sequence[str]) -> Notice:
    """A condition was compared pair by pair, and these groups have no partner."""
    return Notice(
        "unpaired-groups",
        f"{name}={value!r} was compared with the baseline pair by pair, which left out the groups that have no "
        f"partner: {_first_few(groups)}. If they have one, give it the same name.",
    )


def related_replicates(columns: Sequence[str]) -> Notice:
    """Within a condition, several groups have the same value in each of these columns."""
    return Notice(
        "related-replicates",
        f"Several groups of one condition share a value of {listing(columns)}, yet each counted as a replicate of its "
        "own. If they are related, as one patient's visits are, the p-values are too small: estimate with by (--by) "
        "set to the condition and the patient alone.",
    )
