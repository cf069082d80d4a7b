"""A runner that uses threads for as long as that is quicker than starting a cluster.

Each stage announces its cost before it starts, so a job's size need not be known at the outset. The costs are rough,
and follow from the job alone, never from a clock. They decide where the tasks run, and never change the results.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import dask.threaded
from dask.system import CPU_COUNT

from osls_dask.execution.progress import Display, follow_open_stages
from osls_dask.execution.runner import Graph, Runner

if TYPE_CHECKING:
    from distributed import Client

CLUSTER_SECONDS = 4.0  # to start and close a local cluster, and for its workers to import what the tasks need
MOST_THREADS = 4  # that are assumed to run in parallel. More would wait for the GIL
THREAD_SPEED = 0.8  # of a thread beside others, where a process has 1


class ThreadsFirstRunner(Runner):
    """Runs on threads, and connects once the job has lost more time to them than a cluster's start takes."""

    def __init__(self, connect: Callable[[], "Client"], display: Display | None = None) -> None:
        super().__init__(connect, display)
        self.client = None
        self._get = _get_on_own_threads
        self._seconds = 0.0  # that processes would have saved, in the stages so far

    def expect(self, seconds: float, in_python: bool = False) -> None:
        in_parallel = 1 if in_python else THREAD_SPEED * min(CPU_COUNT, MOST_THREADS)
        self._seconds += seconds / in_parallel - seconds / CPU_COUNT
        if self.client is None and self._seconds > CLUSTER_SECONDS:
            self.client = self._connect()
            assert self.client
            follow_open_stages(self.client)


def _get_on_own_threads(graph: Graph, keys: list[Any]) -> Any:
    """Run a graph on a private pool. After an error or a signal, running tasks end before any cleaning up starts."""
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return dask.threaded.get(graph, keys, pool=pool)
