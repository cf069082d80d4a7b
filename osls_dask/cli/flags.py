"""Turn the option dataclasses into Typer's flags, so that no option is declared twice."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from typing import Annotated, Any, Optional

import typer

from osls_dask.errors import InputError
from osls_dask.options import Options, option


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    workers: int | None = option(
        None, "Worker processes of the local cluster. By default, one a core or one a GPU.", int
    )
    scheduler: str | None = option(None, "Attach to this Dask scheduler, and start no cluster.", str, "ADDRESS")
    scheduler_file: str | None = option(None, "Attach to the scheduler that wrote this file.", str, "FILE")

    def __post_init__(self) -> None:
        if self.workers is not None:
            self._whole("workers", 1)
        if sum(value is not None for value in vars(self).values()) > 1:
            raise InputError("--workers, --scheduler and --scheduler-file each choose the cluster. Give only one.")


def expand_list(argument: str) -> str | list[str]:
    """@FILE stands for the paths in FILE, one a line."""
    if not argument.startswith("@") or os.path.lexists(argument):
        return argument
    try:
        with open(argument[1:], encoding="utf-8-sig") as lines:
            return [line.rstrip("\n") for line in lines if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the list {argument[1:]}: {error}. Give a text file with one path a line."
        ) from None


def expand_lists(arguments: list[str]) -> list[str]:
    parts = [expand_list(argument) for argument in arguments]
    return [path for part in parts for path in ([part] if isinstance(part, str) else part)]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is annotated with an Options class by a flag for each of its fields."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Options)
    }
    flags = {field.name: _flag(field, group) for group in groups.values() for field in fields(group)}
    lists = {f.name for group in groups.values() for f in fields(group) if f.metadata["metavar"] == "A,B,..."}

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        for name in lists:
            if isinstance(values[name], str):
                values[name] = values[name].split(",") if values[name] else []
        own = {name: value for name, value in values.items() if name not in flags}
        command(**own, **{name: group.pick(values) for name, group in groups.items()})

    shown = [*(parameter for name, parameter in parameters.items() if name not in groups), *flags.values()]
    wrapper.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return wrapper


def _flag(field: Field[Any], group: type[Options]) -> inspect.Parameter:
    flag = typer.Option(
        "--" + field.name.replace("_", "-"),
        help=field.metadata["help"],
        metavar=field.metadata["metavar"],
        rich_help_panel="Cluster" if group is ClusterOptions else "Settings",
    )
    annotation = Annotated[Optional[field.metadata["type"]], flag]  # type: ignore[name-defined]  # noqa: UP045
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
