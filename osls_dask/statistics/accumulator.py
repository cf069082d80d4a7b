"""How a statistic is gathered: from batches, merged between tasks, and finished once all of a key's rows are in.

An accumulator and its statistic are dataclasses of numbers, texts and arrays. store/codec.py then writes the first to
checkpoints, and the second to models and summaries. The main pass, routing and `merge` need no change for a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from osls_dask.lake.batch import Batch
from osls_dask.lake.encoding.encoding import Encoding


class KeyedRows(NamedTuple):
    """The n rows of a batch that are in their keys' samples. The samples are bounded, however large the data is."""

    batch: Batch
    indices: np.ndarray  # (n,): in the batch
    keys: np.ndarray  # (n,): the numbers of their classes or groups
    weights: np.ndarray  # (n,): what each stands for, in a unit that is the same for all of its key's rows


class Statistic(Protocol):
    """What is kept of one key. Its `__post_init__` should raise ValueError for what only a damaged file could hold."""

    def mixed(self, other: Self, other_part: float) -> Self:
        """Combine it with that of other rows, which make up this part of both together."""


class Accumulator(ABC):
    """What some rows of any number of keys have given so far."""

    statistic: ClassVar[type]  # what `finish` gives

    @classmethod
    @abstractmethod
    def from_rows(cls, encoding: Encoding, rows: KeyedRows) -> Self | None:
        """Take in one batch. Return None if there is nothing to gather of such columns."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Add up the parts, which are in the order of their rows."""

    @abstractmethod
    def of_keys(self, start: int, stop: int) -> Self:
        """Keep a run of the keys of one that has been merged, to be sent to the task that finishes those."""

    @abstractmethod
    def finish(self, encoding: Encoding) -> Mapping[int, Statistic]:
        """Give each key's statistic, once all of its rows have been merged."""
