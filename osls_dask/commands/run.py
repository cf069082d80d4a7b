"""`run`: `fit` and `estimate` on one cluster, with no model file between them."""

from collections.abc import Callable, Sequence

from osls_dask.commands.estimate.command import estimate_target
from osls_dask.commands.estimate.roll_up import with_roll_up_read
from osls_dask.commands.estimate.target import open_target
from osls_dask.commands.fit.command import fit_source
from osls_dask.commands.fit.source import open_source
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.outputs import check_not_input
from osls_dask.notices import Notice, lasting
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.report.result import Result


def run(
    runner: Runner,
    source_data: object,
    target_data: object,
    label: str,
    fit_options: FitOptions,
    estimate_options: EstimateOptions,
    warn: Callable[[list[Notice]], None],
    outputs: Sequence[str] = (),
) -> Result:
    """Fit the source and estimate the target. `warn` gets the fit's warnings that the result will not repeat."""
    estimate_options = with_roll_up_read(estimate_options, outputs)
    by = estimate_options.by or ()
    source = open_source(runner, source_data, label, fit_options, not_features=estimate_options.other_names)
    # The target is opened now, so that a fault in it does not wait for the fit to end.
    target = open_target(
        runner, target_data, source.layout.columns, source.label, estimate_options, by, (), source.na_values
    )
    check_not_input(outputs, source.data, target, fit_options.like)
    # A summary matches only a complete feature map, so the network may be skipped only for a target of rows.
    open_set_only = isinstance(target, Dataset) and not estimate_options.closed_set
    model = fit_source(runner, source, fit_options, open_set_only)
    warn([warning for warning in model.warnings if warning not in lasting(model.warnings)])
    return estimate_target(runner, model, target, estimate_options, outputs=outputs)
