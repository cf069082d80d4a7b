"""What a reader does: recognise its kind of input, and list its pieces and schemas. The pieces then give the rows."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from osls_dask.lake.batch import with_period_columns
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.na_values import NO_NA_VALUES, NaValues
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.encoding.times import is_file
from osls_dask.lake.selection.selection import EVERY_ROW, Selection
from osls_dask.options import PassOptions

# Given a stage's name, a function and some lists, it calls the function on each list on the workers.
RunTasks = Callable[[str, Callable[..., Any], Sequence[Sequence[Any]]], list[Any]]


@dataclass(frozen=True)
class Request:
    """What a job will want of the data. A reader may leave out the columns that are not needed."""

    role: str
    run_tasks: RunTasks
    features: Sequence[str] | None = None  # None if they are yet to be chosen, among all the columns
    others: Sequence[str] = ()  # the label, and the names in `by`, `batch`, `keep`, `where` and `weight`
    na_values: NaValues = NO_NA_VALUES
    selection: Selection = EVERY_ROW  # a reader may use its `where` to pass over files and row groups
    decimal: str = "."  # the decimal mark of text files
    # A text file keeps the text of these.
    naming: Sequence[str] = ()  # those of the others that are not only for `where` or `weight`
    codes: Sequence[str] = ()  # the label, and the features that are known to be categories

    @classmethod
    def from_options(
        cls,
        role: str,
        run_tasks: RunTasks,
        features: Sequence[str] | None,
        others: Sequence[str],
        na_values: NaValues,
        options: PassOptions,
        codes: Sequence[str] = (),
    ) -> Self:
        """Ask for these columns, and for the rows that the options select."""
        selection = Selection.parse(options.where, options.weight)
        naming = others
        others = [*others, *selection.names]
        if selection.where:  # a column that one of these was meant for must stay, to be named in the refusal
            others += selection.where.constant_subjects
        return cls(role, run_tasks, features, others, na_values, selection, options.decimal, naming, codes)


class Reader(Protocol):
    """Opens one kind of input. Paths come to it as one `Paths`, and anything else as the user gave it."""

    def accepts(self, data: object) -> bool:
        """Whether this is its kind of input."""

    def open(self, data: Any, request: Request) -> Dataset:
        """List its pieces and schemas. Raises InputError for whatever is wrong that shows before rows are read."""


def is_instance(data: object, module: str, name: str) -> bool:
    """Do as isinstance does, without importing a library that the caller has not."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def needed_columns(names: Sequence[str], features: Sequence[str] | None, others: Sequence[str]) -> list[bool]:
    """For each of a table's columns, whether it may be read. The rest need not convert, be computed or be sent.

    If one that is asked for is missing, all stay, so that the refusal can list them.
    """
    present = set(map(folded, names))
    holders = {name: _possible_holders(name) & present for name in [*(features or ()), *others]}
    if features is None or not all(found or is_file(name) for name, found in holders.items()):
        return [True] * len(names)
    asked = set().union(*holders.values())
    return [folded(name) in asked for name in names]


def _possible_holders(name: str) -> set[str]:
    """The column of that name, that of which it could be a period, and the structs of which either is a member."""
    paths = [folded(one).split(".") for one in with_period_columns([name])]
    return {".".join(words[:count]) for words in paths for count in range(1, len(words) + 1)}
