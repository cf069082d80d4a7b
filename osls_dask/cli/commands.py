"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import tempfile
from typing import Annotated

import typer

from osls_dask.cli.flags import ClusterOptions, expand_lists, only_value, output_flag, with_flags
from osls_dask.cli.output import (
    Delivery,
    ReportFormat,
    ResultFormat,
    check_writable,
    print_comparison,
    print_contents,
    print_report,
    save,
)
from osls_dask.options import (
    ClassifyOptions,
    EstimateOptions,
    ExplainOptions,
    FitOptions,
    GenerateOptions,
    SampleOptions,
    SourceRowsOptions,
    TargetOptions,
    ValidateOptions,
)
from osls_dask.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="Labelled data: a file, folder, glob, URL or @LIST.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="Unlabelled data: a file, folder, glob, URL or @LIST.")]
RowTargets = Annotated[
    list[str], typer.Argument(metavar="TARGET...", help="Unlabelled data: files, folders, globs, URLs or @LIST.")
]
Targets = Annotated[
    list[str],
    typer.Argument(metavar="TARGET...", help="Unlabelled data, or summaries: files, folders, globs, URLs or @LIST."),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that `osls fit` wrote.")]
Label = Annotated[str, typer.Option("--label", metavar="COL", help="The column or partition key with the classes.")]
Format = Annotated[ResultFormat, typer.Option("--format", help="How the result is printed.")]
PlainFormat = Annotated[ReportFormat, typer.Option("--format", help="How it is printed.")]
Outputs = Annotated[list[str], output_flag("FILE", "Also write the result: .json, .csv, .parquet or .html.")]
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
def demo(*, style: Format = ResultFormat.table, outputs: Outputs = [], cluster: ClusterOptions) -> None:
    """Generate a small lake, run on it, and show the estimate beside the truth."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import print_warnings
    from osls_dask.commands.generate import generate
    from osls_dask.commands.run import run

    delivery = Delivery(style, outputs)
    with tempfile.TemporaryDirectory(prefix="osls-demo-") as lake, cluster_runner(cluster, "auto") as runner:
        truth = generate(runner, lake, GenerateOptions(rows=2_000_000, source_rows=200_000))
        source, target = f"{lake}/source", f"{lake}/target"
        result = run(runner, source, target, "label", FitOptions(), EstimateOptions(), print_warnings, outputs)
        delivery.deliver(result, truth)


@app.command()
@with_flags
def generate(
    folder: Annotated[str, typer.Argument(metavar="DIR")], *, options: GenerateOptions, cluster: ClusterOptions
) -> None:
    """Write a synthetic lake: DIR/source, DIR/target and DIR/truth.json."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import say
    from osls_dask.commands.generate import generate, whole_or_nothing

    with whole_or_nothing(folder), cluster_runner(cluster, "cpu") as runner:
        generate(runner, folder, options)
    say(f"Wrote source, target and truth.json in {folder}")


@app.command()
@with_flags
def fit(
    source: Source,
    *,
    label: Label,
    outputs: Annotated[list[str], output_flag("MODEL", "The model file to write.")],
    options: FitOptions,
    cluster: ClusterOptions,
) -> None:
    """Summarize each class of a labelled source, and save the model."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.fit.command import fit

    check_writable(outputs)
    with cluster_runner(cluster, options.device) as runner:
        save(fit(runner, expand_lists(source), label, options, outputs=outputs), outputs)


@app.command()
@with_flags
def estimate(
    model: ModelFile,
    targets: Targets,
    *,
    style: Format = ResultFormat.table,
    outputs: Outputs = [],
    alert: Alert = None,
    options: EstimateOptions,
    cluster: ClusterOptions,
) -> None:
    """Estimate each class's share of a target, and the unknown share."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.estimate.command import estimate

    delivery = Delivery(style, outputs, alert, options.closed_set)
    with cluster_runner(cluster, options.device) as runner:
        delivery.deliver(estimate(runner, model, expand_lists(*targets), options, outputs))


@app.command()
@with_flags
def classify(
    model: ModelFile,
    targets: RowTargets,
    *,
    outputs: Annotated[
        list[str], typer.Option("--output", "-o", metavar="DIR", help="The folder of Parquet to write.")
    ],
    style: Format = ResultFormat.table,
    alert: Alert = None,
    options: ClassifyOptions,
    cluster: ClusterOptions,
) -> None:
    """Write each row's class and its chance of being unknown, and print the estimate."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import say
    from osls_dask.commands.classify.command import classify

    output = only_value("--output", outputs)
    delivery = Delivery(style, [], alert, options.closed_set)
    with cluster_runner(cluster, options.device) as runner:
        result = classify(runner, model, expand_lists(*targets), output, options)
        say(f"Wrote the rows' classes to {output}")
        delivery.deliver(result)


@app.command()
@with_flags
def run(
    source: Source,
    target: Target,
    *,
    label: Label,
    style: Format = ResultFormat.table,
    outputs: Outputs = [],
    alert: Alert = None,
    fit_options: FitOptions,
    estimate_options: EstimateOptions,
    source_rows: SourceRowsOptions,
    cluster: ClusterOptions,
) -> None:
    """Fit and estimate in one go."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import print_warnings
    from osls_dask.commands.run import run

    delivery = Delivery(style, outputs, alert, estimate_options.closed_set)
    with cluster_runner(cluster, fit_options.device) as runner:
        result = run(
            runner,
            expand_lists(source),
            expand_lists(target),
            label,
            source_rows.applied_to(fit_options),
            estimate_options,
            print_warnings,
            outputs,
        )
        delivery.deliver(result)


@app.command()
@with_flags
def summarize(
    model: ModelFile,
    targets: RowTargets,
    *,
    outputs: Annotated[list[str], output_flag("SUMMARY", "The summary file to write.")],
    options: TargetOptions,
    cluster: ClusterOptions,
) -> None:
    """Read a target once, and save a summary that `estimate` takes in its place."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.summarize import summarize

    check_writable(outputs)
    with cluster_runner(cluster, options.device) as runner:
        save(summarize(runner, model, expand_lists(*targets), options, outputs), outputs)


@app.command()
def merge(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Summaries or models: files, folders, globs or @LIST.")
    ],
    outputs: Annotated[list[str], output_flag("FILE", "The file to write.")],
) -> None:
    """Add up summaries, or models that share a feature map."""
    from osls_dask.commands.merge.command import merge

    check_writable(outputs)
    save(merge(expand_lists(*files)), outputs)


@app.command()
@with_flags
def validate(
    source: Source,
    *,
    label: Label,
    style: PlainFormat = ReportFormat.table,
    outputs: Annotated[list[str], output_flag("FILE", "Also write the report: .json or .html.")] = [],
    fit_options: FitOptions,
    estimate_options: ValidateOptions,
    cluster: ClusterOptions,
) -> None:
    """Test how far the estimates can be trusted on this data. --by names batches to leave out in turn."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.validate.command import validate
    from osls_dask.report.files import VALIDATION_FORMATS, file_writer

    write = file_writer(outputs, VALIDATION_FORMATS)
    with cluster_runner(cluster, fit_options.device) as runner:
        validation = validate(runner, expand_lists(source), label, fit_options, estimate_options, outputs)
        write(validation)
        print_report(validation, style)


@app.command()
@with_flags
def explain(
    model: ModelFile,
    targets: RowTargets,
    *,
    outputs: Annotated[
        list[str], output_flag("FILE", "Write the rows to .parquet, the report to .html or the clusters to .json.")
    ],
    style: PlainFormat = ReportFormat.table,
    options: ExplainOptions,
    cluster: ClusterOptions,
) -> None:
    """Split the unknown into clusters, each with its share, some rows, and the columns that set it apart."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.explain.command import explain
    from osls_dask.report.files import EXPLANATION_FORMATS, file_writer

    write = file_writer(outputs, EXPLANATION_FORMATS)
    with cluster_runner(cluster, options.device) as runner:
        explanation = explain(runner, model, expand_lists(*targets), options, outputs)
        write(explanation)
        print_report(explanation, style)


@app.command()
@with_flags
def sample(
    model: ModelFile,
    targets: RowTargets,
    *,
    outputs: Annotated[list[str], output_flag("FILE", "The table to write: .csv or .parquet.")],
    options: SampleOptions,
    cluster: ClusterOptions,
) -> None:
    """Draw the rows that are most worth labelling, for `audit`."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.cli.console import say
    from osls_dask.commands.audit.sample import sample
    from osls_dask.report.files import SAMPLE_FORMATS, file_writer

    write = file_writer(outputs, SAMPLE_FORMATS)
    with cluster_runner(cluster, options.device) as runner:
        table = sample(runner, model, expand_lists(*targets), options, outputs)
        write(table)
    say(f"Wrote {len(table):,} rows to {', '.join(outputs)}. Fill in the column label, and pass it to `osls audit`.")


@app.command()
@with_flags
def audit(
    model: ModelFile,
    target: Target,
    labelled: Annotated[
        list[str], typer.Argument(metavar="LABELLED...", help="Tables from `osls sample`, with label filled in.")
    ],
    *,
    style: Format = ResultFormat.table,
    outputs: Outputs = [],
    alert: Alert = None,
    options: EstimateOptions,
    cluster: ClusterOptions,
) -> None:
    """Correct the shares by a labelled sample of the target, whatever has drifted."""
    from osls_dask.cli.cluster import cluster_runner
    from osls_dask.commands.audit.command import audit

    delivery = Delivery(style, outputs, alert, options.closed_set)
    with cluster_runner(cluster, options.device) as runner:
        delivery.deliver(audit(runner, model, expand_lists(target), expand_lists(*labelled), options, outputs))


@app.command()
def compare(
    result: Annotated[str, typer.Argument(metavar="RESULT.json", help="An estimate by condition and replicate.")],
    between: Annotated[str, typer.Option("--between", metavar="COL", help="The name in --by that is the condition.")],
    baseline: Annotated[str, typer.Option("--baseline", metavar="V", help="The condition to compare the rest with.")],
    style: Format = ResultFormat.table,
    outputs: Outputs = [],
) -> None:
    """Test which shares differ between conditions, with the groups as replicates."""
    from osls_dask.commands.compare import compare
    from osls_dask.report.files import COMPARISON_FORMATS, file_writer

    write = file_writer(outputs, COMPARISON_FORMATS)
    comparison = compare(result, between, baseline, outputs)
    write(comparison)
    print_comparison(comparison, style)


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A model or a summary.")],
    style: PlainFormat = ReportFormat.table,
) -> None:
    """Show what a model or a summary holds."""
    from osls_dask.commands.merge.command import load

    print_contents(load(file), style)
