"""How the samples become covariances within the workers' memory, decided from the census before any row is embedded.

A key's covariances take 2 MB at D = 512, far more than the few of its rows that one task samples. So sampled rows
are *routed*: gathered by key, and turned into moments once. A key whose sample is itself too large to gather is
taken *in place*, by every task that reads its rows, and only a bounded batch of such keys is swept at a time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.backends.cpu import COVARIANCE_BLOCK
from osls_dask.errors import InputError
from osls_dask.maths.summary import packed_size
from osls_dask.pipeline.runner import Capacity

BUNDLE_BYTES = 32 << 20  # what one task's result should weigh
PIECE_BYTES = 256 << 20  # the most sampled rows that a single piece, which cannot be split, may send
TASK_BYTES = 100 << 20  # a task's buffers, apart from its samples and matrices


@dataclass(frozen=True, eq=False)
class Plan:
    rates: np.ndarray  # (keys,): the chance that a row is sampled
    in_place: np.ndarray  # (keys,)
    row_bytes: np.ndarray  # (keys,): the routed bytes to expect for each row read
    key_bytes: int  # of one key's moments
    sweeps: list[np.ndarray]  # the keys of each pass over the rows

    @classmethod
    def make(cls, counts: np.ndarray, n_inputs: int, width: int, covariance_rows: int | str) -> Self:
        totals = counts.sum(axis=0)
        rates = np.ones(len(totals)) if isinstance(covariance_rows, str) else np.minimum(covariance_rows / totals, 1)
        row_bytes, key_bytes = rates * 4 * n_inputs, _key_bytes(width)
        in_place = totals * row_bytes > max(BUNDLE_BYTES, key_bytes)
        if (counts @ (row_bytes * ~in_place)).max() > PIECE_BYTES:
            in_place[:] = True
        large, batch = np.flatnonzero(in_place), max(1, BUNDLE_BYTES // key_bytes)
        first = np.union1d(np.flatnonzero(~in_place), large[:batch])
        sweeps = [first, *(large[start : start + batch] for start in range(batch, len(large), batch))]
        return cls(rates, in_place, row_bytes * ~in_place, key_bytes, sweeps)

    @property
    def fan_in(self) -> int:
        """Results that hold moments are heavy, so fewer are merged at a time."""
        return 2 if self.in_place.any() else 8


def _key_bytes(width: int) -> int:
    return 2 * 8 * packed_size(width)


def check_memory(capacity: Capacity, n_keys: int, width: int) -> None:
    """Refuse a job whose summaries cannot fit, rather than let Dask kill and restart its workers."""
    summaries, matrix = n_keys * _key_bytes(width), 8 * width**2
    needs = [
        ("each worker thread", TASK_BYTES + 4 * matrix + 8 * width * COVARIANCE_BLOCK, 0.7 * capacity.thread_memory),
        ("the workers together", summaries, 0.6 * capacity.total_memory),
        ("the driver", summaries + 12 * matrix, 0.8 * capacity.driver_memory),
    ]
    for who, needed, available in needs:
        if needed > available:
            raise InputError(
                f"{n_keys:,} summaries at n_features={width} need {needed / 1e9:.2f} GB on {who}, where "
                f"{available / 1e9:.2f} GB can be used. Lower n_features (half of it needs a quarter of the memory), "
                f"merge classes, or give {who} more memory."
            )
