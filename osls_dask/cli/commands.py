"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import json
import tempfile
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from osls_dask.cli.flags import ClusterOptions, expand_list, with_flags
from osls_dask.cli.output import ResultFormat, deliverer
from osls_dask.options import EstimateOptions, FitOptions, GenerateOptions
from osls_dask.version import __version__

if TYPE_CHECKING:
    from osls_dask.pipeline.runner import Runner
    from osls_dask.report.result import Result

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class ModelFormat(StrEnum):
    table = "table"
    json = "json"


Source = Annotated[str, typer.Argument(metavar="SOURCE", help="Labelled Parquet: a file, folder, glob, URL or @LIST.")]
Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="Unlabelled Parquet: a file, folder, glob, URL or @LIST.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that `osls fit` wrote.")]
Label = Annotated[str, typer.Option("--label", metavar="COL", help="The column or partition key with the classes.")]
Format = Annotated[ResultFormat, typer.Option("--format", help="How the result is printed.")]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the result: .json, .csv or .parquet.")
]
Alert = Annotated[
    float | None,
    typer.Option(
        "--alert-unknown", metavar="SHARE", help="Exit with 3 if an unknown share's whole interval is above this."
    ),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"osls-dask {__version__}")
        raise typer.Exit


@app.callback()
def osls(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """What is this unlabelled data made of, and how much of it is something we have never seen?"""


@app.command()
@with_flags
def demo(*, style: Format = ResultFormat.table, output: Output = None, cluster: ClusterOptions) -> None:
    """Generate a small lake, run on it, and show the estimate beside the truth."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.pipeline.generate import generate_lake

    deliver = deliverer(style, output)
    with tempfile.TemporaryDirectory(prefix="osls-demo-") as lake, cluster_runner(cluster, "auto") as runner:
        truth = generate_lake(runner, lake, GenerateOptions(rows=2_000_000, source_rows=200_000))
        deliver(_run(runner, f"{lake}/source", f"{lake}/target", "label", FitOptions(), EstimateOptions()), truth)


@app.command()
@with_flags
def generate(
    folder: Annotated[str, typer.Argument(metavar="DIR")], *, options: GenerateOptions, cluster: ClusterOptions
) -> None:
    """Write a synthetic lake: DIR/source, DIR/target and DIR/truth.json."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import say
    from osls_dask.pipeline.generate import generate_lake, whole_or_nothing

    with whole_or_nothing(folder), cluster_runner(cluster, "cpu") as runner:
        generate_lake(runner, folder, options)
    say(f"Wrote source, target and truth.json in {folder}")


@app.command()
@with_flags
def fit(
    source: Source,
    *,
    label: Label,
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    options: FitOptions,
    cluster: ClusterOptions,
) -> None:
    """Summarise each class of a labelled source, and save the model."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import say, warn
    from osls_dask.lake.location import Location
    from osls_dask.model import Model
    from osls_dask.pipeline.fit import fit_model, open_source

    Location.parse(output).check_writable()
    with cluster_runner(cluster, options.device) as runner:
        model = Model(fit_model(runner, *open_source(runner, expand_list(source), label, options), label, options))
        model.save(output)
    warn(model._describe())
    say(f"Wrote {output}: {repr(model).strip('<>')}")


@app.command()
@with_flags
def estimate(
    model: ModelFile,
    target: Target,
    *,
    style: Format = ResultFormat.table,
    output: Output = None,
    alert: Alert = None,
    options: EstimateOptions,
    cluster: ClusterOptions,
) -> None:
    """Estimate each class's share of a target, and the unknown share."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.pipeline.estimate import estimate_target, open_target
    from osls_dask.store import read_model

    deliver, contents = deliverer(style, output, alert, options.closed_set), read_model(model)
    with cluster_runner(cluster, options.device) as runner:
        deliver(
            estimate_target(
                runner, contents, open_target(runner, expand_list(target), contents.columns, contents.label), options
            ),
            None,
        )


@app.command()
@with_flags
def run(
    source: Source,
    target: Target,
    *,
    label: Label,
    style: Format = ResultFormat.table,
    output: Output = None,
    alert: Alert = None,
    fitting: FitOptions,
    estimating: EstimateOptions,
    cluster: ClusterOptions,
) -> None:
    """Fit and estimate on one cluster."""
    from osls_dask.cli.cluster import cluster_runner

    deliver = deliverer(style, output, alert, estimating.closed_set)
    with cluster_runner(cluster, fitting.device) as runner:
        deliver(_run(runner, source, target, label, fitting, estimating), None)


@app.command()
def inspect(
    file: ModelFile,
    style: Annotated[ModelFormat, typer.Option("--format", help="How it is printed.")] = ModelFormat.table,
) -> None:
    """Show what a model file holds."""
    from osls_dask.model import Model
    from osls_dask.report.tables import model_view
    from osls_dask.store import read_model

    description = Model(read_model(file))._describe()
    if style == ModelFormat.json:
        print(json.dumps(description, indent=2))
    else:
        Console().print(model_view(description))


def _run(
    runner: "Runner", source: str, target: str, label: str, fitting: FitOptions, estimating: EstimateOptions
) -> "Result":
    from osls_dask.cli.console import warn
    from osls_dask.pipeline.estimate import estimate_target, open_target
    from osls_dask.pipeline.fit import fit_model, open_source
    from osls_dask.pipeline.notices import lasting

    labelled, columns = open_source(runner, expand_list(source), label, fitting)
    unlabelled = open_target(runner, expand_list(target), columns, label)  # so that a bad one is refused before the fit
    model = fit_model(runner, labelled, columns, label, fitting)
    warn({"warnings": [warning._asdict() for warning in model.warnings if warning not in lasting(model.warnings)]})
    return estimate_target(runner, model, unlabelled, estimating)
