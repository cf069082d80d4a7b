"""Refuse a job whose summaries cannot fit, rather than let Dask kill and restart its workers."""

from typing import NamedTuple

import numpy as np

from osls_dask.backends.cpu import COVARIANCE_BLOCK
from osls_dask.errors import InputError
from osls_dask.execution.capacity import Capacity
from osls_dask.maths.summaries.key_summary import MANY_CLASSES
from osls_dask.maths.summaries.moments import root_size
from osls_dask.maths.summaries.profiles import POINTS
from osls_dask.maths.summaries.sketch import most_centres
from osls_dask.maths.summaries.symmetric import packed_size

TASK_BYTES = 100 << 20  # a task's buffers, apart from its samples and matrices
# The D × D matrices that exist at one time.
COVARIANCE_MATRICES = 4
DRIVER_MATRICES = 12
SOLVER_MATRICES = 24
KEY_VECTORS = 7  # of D values, in a summary
# The fractions of the memory that may be used.
OF_ALL_WORKERS = 0.6  # where Dask starts to spill results to disk
OF_ONE_WORKER = 0.7  # where Dask spills on account of a process's total memory
OF_DRIVER = 0.8


class _Need(NamedTuple):
    who: str
    needed: float
    available: float


def summary_bytes(width: int, is_weighted: bool = False) -> int:
    """The bytes of one key's two covariances, for `width` features. Weighted rows have two more, for their noise."""
    return (4 if is_weighted else 2) * 8 * packed_size(width)


def sketch_bytes(n_inputs: int) -> int:
    """The bytes of a large key's sketch."""
    return 8 * most_centres(n_inputs) * (n_inputs + 3)


def sketches_size(key_rows: np.ndarray, n_inputs: int) -> float:
    """The bytes of the sketches of keys with these (keys,) row counts. No sketch is larger than its rows."""
    return float(np.minimum(4 * n_inputs * key_rows, sketch_bytes(n_inputs)).sum())


def check_memory(
    capacity: Capacity,
    n_keys: int,
    width: int,
    sketches_bytes: float = 0,
    pools: bool = False,
    is_weighted: bool = False,
) -> None:
    """Refuse a pass whose summaries cannot all be made and brought to the driver."""
    _check_summaries(capacity, n_keys, width, _weigh_covariances(n_keys, width, pools, is_weighted) + sketches_bytes)


def check_group_memory(capacity: Capacity, key_rows: np.ndarray, width: int, n_inputs: int, is_weighted: bool) -> None:
    """Do as `check_memory` does, for compact summaries of keys with these (keys,) row counts."""
    roots = (4 if is_weighted else 2) * 4 * root_size(key_rows / 2, width).sum()
    vectors = len(key_rows) * 8 * (KEY_VECTORS * width + 2 * POINTS * n_inputs)
    _check_summaries(capacity, len(key_rows), width, roots + vectors + sketches_size(key_rows, n_inputs))


def _check_summaries(capacity: Capacity, n_keys: int, width: int, summaries: float) -> None:
    matrix = 8 * width**2
    task = TASK_BYTES + COVARIANCE_MATRICES * matrix + 8 * width * COVARIANCE_BLOCK
    _check(_Need("each worker thread", task, OF_ONE_WORKER * capacity.thread_memory), n_keys, width)
    _check(_Need("the workers together", summaries, OF_ALL_WORKERS * capacity.total_memory), n_keys, width)
    _check(_Need("the driver", summaries + DRIVER_MATRICES * matrix, OF_DRIVER * capacity.driver_memory), n_keys, width)


def check_solver_memory(capacity: Capacity, n_classes: int, width: int, pools: bool = False) -> None:
    """Refuse groups if a worker cannot hold the model, a copy with fewer features, and a solve's matrices."""
    needed = TASK_BYTES + 2 * _weigh_covariances(n_classes, width, pools) + SOLVER_MATRICES * 8 * width**2
    _check(_Need("each worker", needed, OF_ONE_WORKER * capacity.worker_memory), n_classes, width)


def _weigh_covariances(n_keys: int, width: int, pools: bool, is_weighted: bool = False) -> int:
    """The bytes of all the covariances. Pooled keys share one pair per task, assumed to be MANY_CLASSES at most."""
    return min(n_keys, MANY_CLASSES if pools else n_keys) * summary_bytes(width, is_weighted and not pools)


def _check(need: _Need, n_keys: int, width: int) -> None:
    if need.needed > need.available:
        raise InputError(
            f"The summaries of {n_keys:,} classes or groups at n_features={width} need {need.needed / 1e9:.2f} GB on "
            f"{need.who}, where {need.available / 1e9:.2f} GB can be used. Lower n_features (--n-features) in the "
            f"fit, where half needs a quarter of the memory; use fewer classes or groups; or give {need.who} "
            "more memory."
        )
