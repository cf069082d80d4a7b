"""Turn the option dataclasses into Typer's flags, so that no option is declared twice."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from typing import Annotated, Any, Optional

import typer

from osls_dask.errors import BadValue, InputError, listing
from osls_dask.options import CONDITION, NAME_LIST, NAME_LIST_OR_AUTO, Options, flag_of, option

REPEATABLE = (NAME_LIST, NAME_LIST_OR_AUTO, CONDITION)  # the flags of which every occurrence is looked at


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    """Where a command runs."""

    workers: int | None = option(
        None,
        "Start a local cluster of so many processes. By default one a core or a GPU, or none for a small job.",
        int,
    )
    scheduler: str | None = option(None, "Attach to this Dask scheduler, and start no cluster.", str, "ADDRESS")
    scheduler_file: str | None = option(None, "Attach to the scheduler that wrote this file.", str, "FILE")

    def __post_init__(self) -> None:
        if self.workers is not None:
            self._whole("workers", 1)
        if sum(value is not None for value in self.values().values()) > 1:
            raise InputError("--workers, --scheduler and --scheduler-file each choose the cluster. Give only one.")


def expand_lists(*arguments: str) -> list[str]:
    """The paths that the arguments stand for. @FILE stands for those in FILE, one a line."""
    paths = []
    for argument in arguments:
        is_list = argument.startswith("@") and not os.path.lexists(argument)
        paths += _read_list(argument[1:]) if is_list else [argument]
    return paths


def output_flag(metavar: str, text: str) -> Any:
    """-o, for a command that writes every file that it names."""
    return typer.Option("--output", "-o", metavar=metavar, help=f"{text} It may be repeated.", show_default=False)


def only_value(flag: str, values: list[str]) -> str:
    """Refuse a flag that was repeated with other values, since all but the last would be ignored."""
    if len(set(values)) > 1:
        remedy = "Join the conditions with AND or OR" if flag.endswith("where") else "Give it once"
        raise InputError(f"{flag} takes one value, but was given {listing(values)}. {remedy}.")
    return values[0]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is annotated with an Options class by a flag for each of its fields."""
    parameters = inspect.signature(command).parameters
    stages = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Options)
    }
    flags = {field.name: _flag(field, stage) for stage in stages.values() for field in fields(stage)}
    metavars = {field.name: field.metadata["metavar"] for stage in stages.values() for field in fields(stage)}

    @functools.wraps(command)
    def wrapper(context: typer.Context, **values: Any) -> None:
        typed = [name for name in flags if _was_typed(context, name)]
        for name, metavar in metavars.items():
            if metavar in REPEATABLE:
                values[name] = _joined(name, metavar, values[name]) if name in typed else None
        own = {name: value for name, value in values.items() if name not in flags}
        command(**own, **{name: _pick(stage, values, typed) for name, stage in stages.items()})

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    shown = [*(parameter for name, parameter in parameters.items() if name not in stages), *flags.values(), context]
    wrapper.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return wrapper


def _joined(name: str, metavar: str, given: list[str]) -> list[str] | str:
    """--by a --by b is --by a,b."""
    if metavar == CONDITION or (metavar == NAME_LIST_OR_AUTO and given == ["auto"]):
        return only_value(flag_of(name), given)
    return [entry for text in given if text for entry in text.split(",")]


def _pick(stage: type[Options], values: dict[str, Any], typed: list[str]) -> Options:
    try:
        return stage.pick(values, typed)
    except BadValue as error:
        raise InputError(f"Invalid value for {flag_of(str(error).split()[0])}: {error}") from None


def _read_list(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig") as lines:
            return [line.rstrip("\n") for line in lines if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the list {path}: {error}. Give a text file with one path a line.") from None


def _was_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _flag(field: Field[Any], stage: type[Options]) -> inspect.Parameter:
    flag = typer.Option(
        flag_of(field.name),
        help=field.metadata["help"],
        metavar=field.metadata["metavar"],
        rich_help_panel="Cluster" if stage is ClusterOptions else "Settings",
    )
    kind = list[str] if field.metadata["metavar"] in REPEATABLE else field.metadata["type"]
    annotation = Annotated[Optional[kind], flag]  # type: ignore[valid-type]  # noqa: UP045
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
