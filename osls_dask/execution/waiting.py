"""Wait for tasks on a cluster. Left to itself, Dask would wait for ever for workers or for a frozen scheduler."""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

from distributed import Client, Future, KilledWorker

from osls_dask import timeouts
from osls_dask.execution.calls import WORDED_ERRORS
from osls_dask.execution.versions import check_cluster

LOOK_SECONDS = 1.0


class LostTasks(RuntimeError):
    """The scheduler is there but has dropped the tasks, as it does when a worker dies with rows that were scattered."""


def gather(client: Client, futures: Sequence[Future]) -> list[Any]:
    """The futures' results. They are released afterwards, whatever happens."""
    loop = client.loop.asyncio_loop  # type: ignore[union-attr]
    results = asyncio.run_coroutine_threadsafe(client.gather(list(futures), asynchronous=True), loop)
    try:
        _watch_until_done(client, results)
        if not (results.cancelled() or isinstance(results.exception(), (*WORDED_ERRORS, NoneType))):
            check_cluster(client)
        return list(results.result())
    except concurrent.futures.CancelledError:
        count_workers(client)  # which raises an error of its own if the scheduler is gone
        raise LostTasks(
            "The cluster dropped the job's tasks. Run again; with checkpoint (--checkpoint), finished work is kept."
        ) from None
    except KilledWorker as error:
        raise RuntimeError(
            f"{error.allowed_failures + 1} workers died while they ran {error.task}. They probably ran out of memory: "
            "give each more, or lower n_features (--n-features) or covariance_rows (--covariance-rows). Their logs "
            "may say more."
        ) from None
    finally:
        results.cancel()
        for future in futures:  # a notebook keeps the last traceback, and so would keep an interrupted job running
            future.release()


def _watch_until_done(client: Client, results: concurrent.futures.Future) -> None:
    last_had_workers = time.monotonic()
    while not results.done():
        with suppress(TimeoutError):
            results.exception(LOOK_SECONDS)
        if results.done() or count_workers(client):
            last_had_workers = time.monotonic()
        elif time.monotonic() - last_had_workers > timeouts.wait_seconds():
            raise RuntimeError(
                f"The cluster has had no workers for {timeouts.wait_seconds():g} s. Start some, or raise "
                f"{timeouts.VARIABLE} if they are waiting in a queue."
            )


def count_workers(client: Client) -> int:
    """Ask the scheduler how many workers it has. Raises ConnectionError if it does not answer."""
    seconds = timeouts.wait_seconds()
    if client.status == "running":
        with suppress(OSError, AttributeError):  # AttributeError if the client has just dropped its scheduler
            return len(client.nthreads(callback_timeout=None if math.isinf(seconds) else seconds))
    raise ConnectionError(
        "The Dask scheduler is lost: it has closed, or has stopped answering. Start it and run again; with "
        "checkpoint (--checkpoint), finished work is kept."
    )
