"""The interface of a statistic: it is gathered from batches, merged between tasks, and finished once per key.

A *key* is a class or a group. Accumulators and statistics are dataclasses of numbers, texts and arrays, so that
store/codec.py can write accumulators to checkpoints, and statistics to models and summaries. A new statistic needs no
change to the main pass, routing or `merge`.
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
    weights: np.ndarray  # (n,): the weight that each row stands for, in a unit that is the same within a key


class Statistic(Protocol):
    """The finished result for one key. Its `__post_init__` should raise ValueError for values from a damaged file."""

    def mixed(self, other: Self, other_part: float) -> Self:
        """Combine with the statistic of other rows, which have the fraction `other_part` of the total weight."""


class Accumulator(ABC):
    """The partial result over some rows, for any number of keys."""

    statistic: ClassVar[type]  # what `finish` gives

    @classmethod
    @abstractmethod
    def from_rows(cls, encoding: Encoding, rows: KeyedRows) -> Self | None:
        """Take in one batch. Return None if the statistic does not apply to the encoding's columns."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Add up the parts, which are in the order of their rows."""

    @abstractmethod
    def of_keys(self, start: int, stop: int) -> Self:
        """Keep keys `start` to `stop` − 1 of a merged accumulator, to send to the task that finishes them."""

    @abstractmethod
    def finish(self, encoding: Encoding) -> Mapping[int, Statistic]:
        """Give each key's statistic, once all of its rows have been merged."""
