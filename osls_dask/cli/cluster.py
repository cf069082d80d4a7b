"""The cluster that a command runs on: a local one that it starts, a scheduler that it attaches to, or none."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import dask.config

from osls_dask.cli.console import progress_display, say, say_when_compiling
from osls_dask.cli.flags import ClusterOptions
from osls_dask.cli.local_cluster import start_local_cluster
from osls_dask.cli.tls import explaining_tls
from osls_dask.errors import InputError
from osls_dask.execution.runner import Runner
from osls_dask.execution.threads_first import ThreadsFirstRunner

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def cluster_runner(options: ClusterOptions, device: str) -> Iterator[Runner]:
    """A runner that connects when it needs to, and closes what it opened at the end.

    A cluster that the user has named is needed for the first task. Otherwise a small job does without.
    """
    say_when_compiling()
    is_named = any(options.values().values()) or dask.config.get("scheduler-address", None)
    runner_type = Runner if is_named else ThreadsFirstRunner
    with ExitStack() as stack:
        yield runner_type(lambda: _connect(options, device, stack), progress_display())


def _connect(options: ClusterOptions, device: str, stack: ExitStack) -> "Client":
    address = options.scheduler or dask.config.get("scheduler-address", None)
    if options.scheduler_file:
        client = stack.enter_context(_attach_by_file(options.scheduler_file))
    elif address:
        if options.workers is not None:
            raise InputError("--workers sizes a local cluster, but DASK_SCHEDULER_ADDRESS is set. Drop one of them.")
        client = stack.enter_context(_attach(address))
    else:
        client = start_local_cluster(options.workers, device, stack)
    stack.callback(logging.disable, logging.CRITICAL)  # a client that has lost its scheduler closes with a traceback
    if client.dashboard_link:
        say(f"Dashboard: {client.dashboard_link}")
    return client


def _attach(address: str) -> "Client":
    from distributed import Client

    _check_address(address)
    with explaining_tls(address):
        return Client(address)


def _attach_by_file(path: str) -> "Client":
    from distributed import Client

    if not os.path.isfile(path):  # Dask would wait for it for ever
        raise InputError(f"The scheduler file {path} does not exist. Start the scheduler first.")
    try:
        with open(path) as file:
            address = json.load(file)["address"]
        _check_address(address)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is no scheduler file. Give the one that `dask scheduler --scheduler-file` wrote."
        ) from None
    with dask.config.set({"scheduler-address": None}), explaining_tls(address):
        return Client(scheduler_file=path)


def _check_address(address: str) -> None:
    from distributed.comm.addressing import get_address_host_port

    try:
        get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"The scheduler's address {address!r} is not valid ({error}). Give tcp://HOST:PORT.") from None
