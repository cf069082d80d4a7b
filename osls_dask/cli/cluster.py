"""The cluster that a command runs on: a local one that it starts, or a scheduler that it attaches to."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import dask.config
from dask.system import CPU_COUNT

from osls_dask.cli.console import progress_bar, say
from osls_dask.cli.flags import ClusterOptions
from osls_dask.errors import InputError
from osls_dask.pipeline.runner import Runner

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def cluster_runner(options: ClusterOptions) -> Iterator[Runner]:
    with ExitStack() as stack:
        yield Runner(lambda: _connect(options, stack), progress_bar if sys.stderr.isatty() else None)


def _connect(options: ClusterOptions, stack: ExitStack) -> "Client":
    from distributed import Client

    address = options.scheduler or dask.config.get("scheduler-address", None)
    if options.scheduler_file:
        if not os.path.isfile(options.scheduler_file):  # Dask would wait for it for ever
            raise InputError(f"The scheduler file {options.scheduler_file} does not exist. Start the scheduler first.")
        with dask.config.set({"scheduler-address": None}):
            client = stack.enter_context(Client(scheduler_file=options.scheduler_file))
    elif address:
        if options.workers is not None:
            raise InputError("--workers sizes a local cluster, but DASK_SCHEDULER_ADDRESS is set. Drop one of them.")
        client = stack.enter_context(Client(address))
    else:
        client = _start_local(options.workers or CPU_COUNT, stack)
    if client.dashboard_link:
        say(f"Dashboard: {client.dashboard_link}")
    return client


def _start_local(workers: int, stack: ExitStack) -> "Client":
    from distributed import Client, LocalCluster

    # The scheduler shares the workers' cores here, so it and they sample their own stacks a tenth as often.
    stack.enter_context(dask.config.set({"distributed.worker.profile.interval": "100ms"}))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port 8787 is already in use")  # Dask takes another, which is printed
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:8787",  # `host` does not cover the dashboard
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        )
    stack.enter_context(cluster)
    client = stack.enter_context(Client(cluster))
    stack.callback(_hush, client)
    return client


def _hush(client: "Client") -> None:
    """Workers that are being closed can log a failed heartbeat, which would make a good run look bad."""
    logging.disable(logging.CRITICAL)
    if client.status == "running":
        client.run(logging.disable, logging.CRITICAL, on_error="ignore")
