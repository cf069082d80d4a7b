"""The threads and the memory that a job can count on, and how much work goes into one task."""

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec
import numpy as np
import psutil
from dask.system import CPU_COUNT

if TYPE_CHECKING:
    from distributed import Client

CGROUP = Path("/sys/fs/cgroup")
# The hard and the soft limit of a container or a batch job, in the second version of control groups and in the first.
LIMIT_FILES = ("memory.max", "memory.high", "memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes")

CHUNK_VALUES = 40_000_000  # rows × inputs of a task by default: a few tenths of a second
LEAST_INPUTS = 10  # a row with fewer inputs costs about the same
OPENING_ROWS = 10_000  # what it costs to open a piece, counted in rows
CHUNKS_EACH = 4  # for each thread, at least, so that none is left idle for long at the end
MAX_CHUNKS = 10_000  # past this, tasks grow instead, so the scheduler's memory stays flat
BUNDLE_BYTES = 32 << 20  # the intended size of one task's result
# Results that wait for the end of a pass may take this fraction of the workers' memory, up to MOST_HELD_BYTES. Routing
# more bytes than that would take too many tasks.
HELD_PART = 0.25
MOST_HELD_BYTES = 4 << 30


def memory_limit() -> int:
    """The bytes that this process may use. Dask's own answer is in `distributed`, which is slow to import."""
    limits = [psutil.virtual_memory().total]
    for name in LIMIT_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int((CGROUP / name).read_text()))
    with suppress(AttributeError):  # only Linux and FreeBSD have it
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
    return int(min(limit for limit in limits if limit > 0))


class Capacity(NamedTuple):
    """The threads of a cluster or a process, and its memory in bytes."""

    threads: int
    thread_memory: float  # for one task, on the worker with the least per thread
    worker_memory: float  # of the smallest worker
    total_memory: float
    driver_memory: float

    @classmethod
    def of_process(cls) -> Self:
        """Measure this process."""
        limit = memory_limit()
        return cls(CPU_COUNT, limit / CPU_COUNT, limit, limit, limit)

    @classmethod
    def of_cluster(cls, client: "Client") -> Self | None:
        """Measure a cluster as it is now. None if it has no workers."""
        from osls_dask.execution.waiting import count_workers

        # Unlike scheduler_info, count_workers gives up on a scheduler that is frozen.
        workers = client.scheduler_info(n_workers=-1)["workers"].values() if count_workers(client) else ()
        if not workers:
            return None
        threads = np.array([worker["nthreads"] for worker in workers])
        memory = np.array([worker["memory_limit"] or math.inf for worker in workers])
        return cls(int(threads.sum()), (memory / threads).min(), memory.min(), memory.sum(), memory_limit())


class TaskSizes(msgspec.Struct, frozen=True):
    """The settings that decide how a job is cut into tasks. A rerun keeps the first run's, on any cluster."""

    threads: int
    chunk_rows: int | None  # the user's choice, if any
    held_bytes: float  # the most that the workers may hold between them until a pass ends

    @classmethod
    def choose(cls, capacity: Capacity, chunk_rows: int | None) -> Self:
        """Choose the sizes for a cluster of this capacity."""
        return cls(capacity.threads, chunk_rows, float(min(HELD_PART * capacity.total_memory, MOST_HELD_BYTES)))

    def loads(self, rows: np.ndarray, n_inputs: int) -> np.ndarray:
        """The load of each piece, given its rows. A load of 1 fills one task."""
        if self.chunk_rows is not None:
            return rows / self.chunk_rows
        costs = rows + OPENING_ROWS
        task_rows = min(CHUNK_VALUES / max(n_inputs, LEAST_INPUTS), costs.sum() / (CHUNKS_EACH * self.threads))
        return costs / max(task_rows, costs.sum() / MAX_CHUNKS)


def bundle(loads: np.ndarray) -> list[slice]:
    """Cut items into consecutive runs whose loads add up to about 1. A heavier item gets a run to itself."""
    runs = []
    start = 0
    total = 0.0
    for index, load in enumerate(loads.tolist()):
        if total and total + load / 2 > 1:
            runs.append(slice(start, index))
            start = index
            total = 0.0
        total += load
    return [*runs, slice(start, len(loads))]
