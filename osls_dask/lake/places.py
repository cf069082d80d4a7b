"""Where the names that a pass asks for are found in one file or table, whatever their letter case."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from osls_dask.lake.encoding.names import stored_name, stored_names
from osls_dask.lake.encoding.schemas import Path, array_at, paths_of


class Arrays(NamedTuple):
    """Consecutive rows, as a reader finds them."""

    rows: int
    features: list[pa.Array]  # in the order in which they were asked for
    others: dict[str, pa.Array]  # by the names that were asked for; a name that is no column is left out
    selected: np.ndarray | None = None  # (n,): whether the row is part of the data; None if all are
    weights: np.ndarray | None = None  # (n,), and 0 where a row is not selected. No reader sets these


class Places(NamedTuple):
    """The column, or the member of a struct, that each name stands for."""

    features: list[Path]
    others: dict[str, Path]

    @classmethod
    def find(
        cls, schema: pa.Schema, features: Sequence[str], others: Sequence[str], partition_keys: Collection[str] = ()
    ) -> Self:
        """Find the names in a schema. Raises KeyError if a feature is not there."""
        paths = paths_of(schema)
        names = list(paths)
        spellings = {name: stored_name(name, names, partition_keys) for name in others}
        feature_paths = [paths[name] for name in stored_names(features, names)]
        return cls(feature_paths, {name: paths[stored] for name, stored in spellings.items() if stored in paths})

    @property
    def paths(self) -> list[Path]:
        """The distinct paths of the features and the other names."""
        return list(dict.fromkeys([*self.features, *self.others.values()]))

    @property
    def columns(self) -> list[str]:
        """The top-level columns that hold those paths."""
        return list(dict.fromkeys(path[0] for path in self.paths))

    def arrays(self, batch: pa.RecordBatch) -> Arrays:
        """Take the wanted arrays out of a record batch."""
        others = {name: array_at(batch, path) for name, path in self.others.items()}
        return Arrays(batch.num_rows, [array_at(batch, path) for path in self.features], others)
