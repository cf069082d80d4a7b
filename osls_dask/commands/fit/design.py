"""Fit the encoding and design the feature map from a pilot sample of the source, or copy both from another model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.commands.fit.source import Source, doubts_about_columns, may_keep_missing
from osls_dask.errors import InputError, RowsLost
from osls_dask.execution.executor import Executor
from osls_dask.lake.encoding.column import count_inputs, count_values
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.maths.features import design
from osls_dask.maths.features.design import within_class_std
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.features.landmarks import NoPositivePart
from osls_dask.maths.summaries.key_summary import is_worth_pooling
from osls_dask.maths.summaries.repeats import distinct_rows
from osls_dask.options import FitOptions
from osls_dask.passes.pilot import SetAside, draw_pilot, surely_loses_too_many
from osls_dask.passes.row_counts import RowCounts
from osls_dask.passes.sample import DrawnRows
from osls_dask.passes.summarize.memory import check_memory
from osls_dask.store.models import ModelContents


class Design(NamedTuple):
    """What a fit must have before it can summarize the classes."""

    encoding: Encoding
    feature_map: FeatureMap
    class_std: np.ndarray  # (d,): each standardised input's within-class standard deviation
    set_aside: SetAside | None  # the rows that the feature map was trained on, which the summaries leave out
    warnings: list[notices.Notice]  # about the columns
    pilot: DrawnRows | None = None  # if one was drawn


def design_from_pilot(
    executor: Executor, source: Source, row_counts: RowCounts, options: FitOptions, open_set_only: bool
) -> Design:
    """Draw the pilot, fit the encoding, and choose the feature map."""
    has_prototypes = design.may_have_prototypes(options)
    if options.kernel not in ("linear", "none") and not has_prototypes:
        _check_room(
            len(row_counts.keys), options.n_features, "Fit with the default kernel (--kernel gaussian) and no bandwidth"
        )
    least_width = design.least_width(count_values(source.layout.features), options)
    pools = has_prototypes and is_worth_pooling(row_counts.totals, least_width)
    check_memory(executor.runner.capacity, len(row_counts.keys), least_width, pools=pools)

    pilot = draw_pilot(executor, row_counts, source.layout.columns, options, set_aside=True)
    if may_keep_missing(source, options) and surely_loses_too_many(pilot, row_counts, options.max_missing):
        raise RowsLost("The pilot has lost more of its rows than max_missing allows.")
    encoding = Encoding.fit(source.layout, pilot.values, pilot.keys, pilot.level_texts)
    # With so many classes that covariances are pooled, no directions are learnt, and so no rows are set aside.
    sets_aside = not pools and design.sets_rows_aside(count_inputs(encoding.layout.features), options)
    # Duplicated rows count once in what is learnt. If a row is set aside, so are its copies.
    distinct, firsts = distinct_rows(encoding.standardise(pilot.values), pilot.keys, options.seed)
    pilot = pilot._replace(in_subsample=pilot.in_subsample[firsts] & sets_aside)
    set_aside = SetAside.from_pilot(pilot, row_counts)
    pilot = pilot.take(distinct)
    if len(distinct) < len(firsts):
        encoding = Encoding.fit(source.layout, pilot.values, pilot.keys, pilot.level_texts)
    layout = encoding.layout
    rows = encoding.standardise(pilot.values)
    features = layout.feature_inputs
    training = design.TrainingRows(rows[:, features], pilot.keys, pilot.in_subsample, encoding.is_measure[features])
    with explaining_no_features(options.kernel):
        feature_map = design.design_feature_map(training, options, count_inputs(layout.scores), open_set_only)
    return Design(
        encoding,
        feature_map,
        class_std=within_class_std(rows, pilot.keys, encoding.is_measure),
        set_aside=set_aside,
        warnings=doubts_about_columns(source, pilot.values),
        pilot=pilot,
    )


def design_like(like: ModelContents, row_counts: RowCounts) -> Design:
    """Take the design of an earlier model, if it has room for these classes."""
    check_room_for_classes(like.feature_map, len(row_counts.keys))
    return Design(like.encoding, like.feature_map, like.class_std, set_aside=None, warnings=[])


def check_room_for_classes(feature_map: FeatureMap, n_classes: int) -> None:
    """Refuse more classes than a Fourier map has features, or prototypes for. Other kernels have no limit here."""
    if feature_map.fourier:
        of_prototypes = feature_map.prototypes.n_classes if feature_map.prototypes else 0
        _check_room(
            n_classes, max(feature_map.fourier.width, of_prototypes), "Fit all of them at once, without like (--like)"
        )


@contextmanager
def explaining_no_features(kernel: str) -> Iterator[None]:
    """Turn the errors of designing a feature map into InputErrors that give a remedy."""
    try:
        yield
    except design.ConstantColumns:
        raise InputError(
            f"Every column is constant, so nothing sets the source's classes apart for the {kernel} kernel. Name "
            "columns that vary in columns (--columns)."
        ) from None
    except design.TooFewDistinctRows:
        raise InputError(
            "The source has too few distinct rows for a classifier alone, which is never asked about values that it "
            "was trained on. Fit with a kernel too (--kernel gaussian)."
        ) from None
    except NoPositivePart:
        raise InputError(
            f"The {kernel} kernel has no positive part on these rows, and so gives no features. Change bandwidth "
            "(--bandwidth) or coef0 (--coef0), or use the default kernel."
        ) from None


def _check_room(n_classes: int, room: int, remedy: str) -> None:
    """Refuse too many classes. The message does not suggest a higher n_features, which would need too much memory."""
    if n_classes > room:
        raise InputError(
            f"The source has {n_classes:,} classes, more than the {room} that these features can tell apart. "
            f"{remedy}, which works for any number of classes up to the limit; or give several classes one label."
        )
