"""Choose the feature columns and the kind of each, and warn of the columns that are left out."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from osls_dask import notices
from osls_dask.errors import DASK_MAKES_TEXT, InputError, listing
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.guesses import Impression, Look, find_ids_and_times
from osls_dask.lake.encoding.names import stored_names
from osls_dask.lake.encoding.numbers import is_number
from osls_dask.lake.encoding.schemas import (
    category_column,
    check_columns,
    columns_that_are,
    feature_types,
    has_members,
    is_numeric,
    numeric_column,
    with_members,
)
from osls_dask.lake.encoding.text import is_text
from osls_dask.maths.summaries.sketch import LEAST_ROWS
from osls_dask.options import KernelOptions
from osls_dask.passes.survey import find_empty, find_strays, measure_length, survey_numbers, survey_texts


class Choice(NamedTuple):
    """The names of the feature columns, and the warnings about the columns that were left out."""

    features: Sequence[str]
    categories: Sequence[str]  # the features that are categorical, by option or by detection
    warnings: Sequence[notices.Notice] = ()
    vectors: Sequence[str] = ()  # the features that hold vectors written as text


def named_features(options: KernelOptions) -> Choice:
    """Take the features in `columns`, followed by any others that `categorical` names."""
    columns = options.columns or ()
    categories = stored_names(options.named_categories, columns)
    return Choice(list(dict.fromkeys([*columns, *categories])), categories)


def default_features(runner: Runner, data: Dataset, left_out: Collection[str], options: KernelOptions) -> Choice:
    """Take the numeric columns and the categories that were asked for, in the order of the data."""
    data.check_excluded(options.exclude or ())
    left_out = [*left_out, *(options.exclude or ()), *([] if options.weight is None else [options.weight])]
    left_out = {spelling for name in left_out for spelling in data.stored_names(name)}
    candidates = columns_that_are(lambda _: True, data.schemas, left_out)
    categories = stored_names(options.named_categories, candidates)
    left_out |= {spelling for name in categories if name not in candidates for spelling in data.stored_names(name)}
    numeric = columns_that_are(is_numeric, data.schemas, left_out)
    others = columns_that_are(lambda _: True, data.schemas, [*left_out, *numeric, *categories])
    texts = [name for name in columns_that_are(is_text, data.schemas, left_out) if name in others]
    impressions = survey_texts(runner, data, [name for name in texts if _is_in_every_file(data, name)])
    if options.categorical == "auto":
        categories = [name for name, one in impressions.items() if one.look is Look.LEVELS]
    vectors = [name for name, one in impressions.items() if one.look is Look.VECTORS]
    judged = [name for name in numeric if name not in categories and _is_in_every_file(data, name)]
    ids_and_times, empty = _find_unfit(runner, data, judged)
    features = [name for name in numeric if name not in ids_and_times and name not in empty]
    if categories or vectors:
        places = {name: place for place, name in enumerate(candidates)}
        features = sorted(
            dict.fromkeys([*features, *vectors, *categories]), key=lambda name: places.get(name, len(places))
        )
    passed_over = [name for name in [*others, *empty] if name not in features]
    impressions |= dict.fromkeys(empty, Impression(Look.EMPTY, False, None))
    warnings = _about_passed_over(data, passed_over, impressions, options.categorical == "auto")
    warnings += [notices.id_or_time_columns(ids_and_times)] if ids_and_times else []
    if not features:
        advice = "".join(f" {warning.message}" for warning in warnings)
        raise InputError(
            "There is no numeric column to use as a feature. Store the features as numbers; or, to use score_columns "
            f"(--score-columns) alone, set kernel to 'none' (--kernel none).{advice}"
        )
    return Choice(features, categories, warnings, vectors)


def choose_layout(
    runner: Runner, data: Dataset, label: str, choice: Choice, options: KernelOptions, scores: Sequence[str] = ()
) -> tuple[Layout, list[notices.Notice]]:
    """Find the kind of each column, and check its type in every file. Return the layout and all the warnings."""
    names = [*choice.features, *scores]
    check_not_excluded(data, options, names)
    check_no_feature(data, "label", label, names)
    check_no_feature(data, "weight", options.weight, names)
    types_by_file = [feature_types(origin, schema, names, label) for origin, schema in data.schemas.items()]
    types = dict(zip(names, zip(*types_by_file, strict=True), strict=True))
    undecided = [name for name in choice.features if name not in choice.categories]
    texts = [name for name in options.columns or () if name in undecided and any(map(is_text, types[name]))]
    text_categories, vectors, strays = _sort_out_texts(runner, data, texts)
    categories = {*choice.categories, *text_categories}
    if options.categorical == "auto":
        categories.update(name for name in undecided if any(map(_is_dictionary_of_codes, types[name])))

    columns = [
        category_column(name, null_is_level=options.missing != "drop")
        if name in categories
        else numeric_column(
            name, types[name], partial(measure_length, runner, data), name in (*vectors, *choice.vectors)
        )
        for name in names
    ]
    layout = Layout(tuple(columns[: len(choice.features)]), tuple(columns[len(choice.features) :]))
    layout.check_size()
    check_columns(data.schemas, layout.columns, label)
    warnings = [*choice.warnings, *([notices.numbers_as_category(strays)] if strays else [])]
    return (layout.keeping_missing() if options.missing == "keep" else layout), warnings


def check_no_feature(data: Dataset, option: str, name: str | None, features: Sequence[str]) -> None:
    """Refuse features that include the column which an option names."""
    if name is not None and data.is_among(name, features):
        raise InputError(
            f"The {option} {name!r} cannot also be a feature. Fit without it in columns (--columns) and categorical "
            "(--categorical), or copy it to a column of its own."
        )


def check_not_excluded(data: Dataset, options: KernelOptions, features: Sequence[str]) -> None:
    """Refuse a name in `exclude` that another option makes a feature."""
    both = [name for name in options.exclude or () if data.is_among(name, features)]
    if both:
        raise InputError(
            f"{listing(both)} is in exclude (--exclude), but columns, categorical, score_columns or like makes it a "
            "feature. Take it out of one of them."
        )


def _find_unfit(runner: Runner, data: Dataset, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Find the numeric columns whose values would be new in any later target: ids, times and empty ones."""
    schema = next(iter(data.schemas.values()))
    types = [schema.field(stored).type for stored in stored_names(names, schema.names)]
    samples = survey_numbers(runner, data, [name for name, one in zip(names, types, strict=True) if is_number(one)])
    doubtful = [name for name in names if len(samples.get(name, ())) < LEAST_ROWS < data.rows]
    return find_ids_and_times(samples, data.rows), find_empty(runner, data, doubtful)


def _sort_out_texts(runner: Runner, data: Dataset, names: Sequence[str]) -> tuple[list[str], list[str], dict[str, str]]:
    """Split text columns into categories and vectors, and find a non-numeric text in any that are mostly numbers."""
    impressions = survey_texts(runner, data, names)
    vectors = [name for name, one in impressions.items() if one.is_lists]
    others = [name for name in names if name not in vectors]
    made_text = [name for name in stored_names(others, list(data.made_text)) if name in data.made_text]
    if made_text:
        raise InputError(
            f"Column {listing(made_text)} holds text, not numbers. Convert it, or name it in categorical. "
            f"{DASK_MAKES_TEXT}"
        )
    may_be_numbers = [name for name, one in impressions.items() if one.is_numbers or one.look is Look.EMPTY]
    late_strays = find_strays(runner, data, may_be_numbers)
    categories = [name for name in others if name not in may_be_numbers or name in late_strays]
    strays = {name: one.stray for name, one in impressions.items() if one.stray is not None}
    strays |= {name: text for name, text in late_strays.items() if impressions[name].is_numbers}
    return categories, vectors, strays


def _is_dictionary_of_codes(data_type: pa.DataType) -> bool:
    return pa.types.is_dictionary(data_type) and pa.types.is_integer(data_type.value_type)


def _is_in_every_file(data: Dataset, name: str) -> bool:
    spellings = ((schema, stored_names([name], schema.names)[0]) for schema in data.schemas.values())
    return all(schema.names.count(stored) == 1 for schema, stored in spellings)


def _about_passed_over(
    data: Dataset, names: Sequence[str], impressions: Mapping[str, Impression], is_auto: bool
) -> list[notices.Notice]:
    numbers = [name for name in names if name in data.made_text or _reads_as_numbers(impressions.get(name))]
    fields = {field.name: field for schema in reversed(data.schemas.values()) for field in schema}
    reasons = {name: _reason(fields[name], impressions.get(name)) for name in names if name not in numbers}
    warnings = []
    if reasons:
        structs = pa.schema([fields[name] for name in reasons if has_members(fields[name].type)])
        members = [field.name for field in with_members(structs) if not has_members(field.type)]
        has_levels = any(name in impressions and impressions[name].look is Look.LEVELS for name in reasons)
        warnings.append(notices.columns_left_out(reasons, members, suggests_auto=has_levels and not is_auto))
    if numbers:
        strays = [one.stray for name, one in impressions.items() if name in numbers and one.stray is not None]
        warnings.append(notices.numbers_as_text(numbers, strays, from_dask=not data.keeps_order))
    return warnings


def _reads_as_numbers(impression: Impression | None) -> bool:
    return impression is not None and (impression.is_numbers or impression.stray is not None)


def _reason(field: pa.Field, impression: Impression | None) -> str:
    """Say in a word or two what a left-out column holds."""
    if impression:
        return impression.look.value
    if is_text(field.type):
        return "text that not every file has once"
    if has_members(field.type):
        return "a struct"
    if pa.types.is_temporal(field.type):
        return "dates or times"
    return Look.EMPTY.value if pa.types.is_null(field.type) else str(field.type)
