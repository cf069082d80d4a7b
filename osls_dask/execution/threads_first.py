"""A runner that does without a cluster for as long as that is sooner than to start one.

Each stage says what it will cost before it starts, so a job's size need not be known at the outset. The costs are
rough, and follow from the job alone, never from a clock. They decide where the tasks run, and not what they give.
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

CLUSTER_SECONDS = 5.0  # to start and close a local one, and for its workers to import what the tasks need
MOST_THREADS = 4  # that are counted on to run side by side. More would wait for each other's Python


class ThreadsFirstRunner(Runner):
    """Runs on threads, and connects once the job has come to cost more than a cluster's start."""

    def __init__(self, connect: Callable[[], "Client"], display: Display | None = None) -> None:
        super().__init__(connect, display)
        self.client = None
        self._get = _get_on_own_threads
        self._seconds = 0.0  # of the stages so far, in one process

    def expect(self, seconds: float, in_python: bool = False) -> None:
        self._seconds += seconds if in_python else seconds / min(CPU_COUNT, MOST_THREADS)
        if self.client is None and self._seconds > CLUSTER_SECONDS:
            self.client = self._connect()
            assert self.client
            follow_open_stages(self.client)


def _get_on_own_threads(graph: Graph, keys: list[Any]) -> Any:
    """After an error or a signal, the tasks that are running end first, so that none writes after the cleaning up."""
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return dask.threaded.get(graph, keys, pool=pool)
