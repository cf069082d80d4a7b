"""The option `where`. sqlglot and DuckDB are imported only when there is one."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow as pa

from osls_dask.lake.encoding.times import first_zone
from osls_dask.lake.selection.bounds import Bounds

MASKED = re.compile(r" -- constants hidden, check [0-9a-f]{4}$")


@dataclass(frozen=True)
class Condition:
    """Only text, so that it is cheap to send."""

    text: str
    names: tuple[str, ...]  # of the columns, members and partition keys that it reads, as the user spelt them
    time_names: tuple[str, ...]  # those of them that it reads as times
    text_names: tuple[str, ...]  # and as text
    zone: str | None = None  # of a time that has no offset. By default, that of the first column which has one

    @classmethod
    def parse(cls, text: str) -> Self:
        """Refuse what is no condition, or could read anything but its row."""
        from osls_dask.lake.selection.casts import names_of_texts, names_of_times
        from osls_dask.lake.selection.syntax import column_names, parse

        tree = parse(text)
        return cls(text, tuple(column_names(tree)), tuple(names_of_times(tree)), tuple(names_of_texts(tree)))

    @property
    def constant_subjects(self) -> list[str]:
        """The constants that stand where a name would, as in 'region' <> 'test'."""
        from osls_dask.lake.selection.syntax import constant_subjects, parse

        return constant_subjects(parse(self.text))

    def in_zone(self, zone: str | None) -> Self:
        """Give it one time zone for all files."""
        return replace(self, zone=zone)

    def holds(self, columns: Mapping[str, pa.Array], rows: int, origin: str) -> np.ndarray:
        """(rows,): whether it is true. `columns` has an array under each of its names."""
        from osls_dask.lake.selection.evaluation import evaluate

        zone = self.zone or first_zone(columns[name].type for name in self.names)
        return evaluate(self.text, columns, rows, origin, zone or "UTC")

    def may_hold(self, bounds: Mapping[str, Bounds], count: int) -> np.ndarray:
        """(count,): False for each file or row group in which it is surely true of no row.

        `bounds` goes by its `names`, and may lack any of them.
        """
        from osls_dask.lake.selection.pruning import may_hold

        if not (bounds and count):
            return np.ones(count, bool)
        zone = self.zone or first_zone(bounds[name].low.type for name in self.names if name in bounds)
        return may_hold(self.text, bounds, count, zone or "UTC")


@lru_cache(maxsize=1024)
def masked(text: str) -> str:
    """A condition with ? for each constant, and a check too short to give any away. It may be masked already."""
    if MASKED.search(text):
        return text
    from osls_dask.lake.selection.syntax import without_constants

    check = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:4]
    return f"{without_constants(text)} -- constants hidden, check {check}"
