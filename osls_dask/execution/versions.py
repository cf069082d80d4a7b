"""Refuse a cluster on which a process has another version of this package than the driver, or none.

Each task checks its own worker. A worker with a very different version cannot even load the task, so the whole cluster
is also asked before a job's first task, and after a failure.
"""

import importlib
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from osls_dask.errors import InputError
from osls_dask.version import __version__

if TYPE_CHECKING:
    from distributed import Client

MOST_NAMED = 3
ASKING_SECONDS = 10


def check_worker(drivers: str) -> None:
    """Called on a worker, with the driver's version."""
    _refuse_others(drivers, {f"a worker on {socket.gethostname()}": __version__})


def check_cluster(client: "Client") -> None:
    """Check the versions on the scheduler and the workers, skipping any that do not answer."""
    found = {}
    with suppress(OSError):
        found["the scheduler"] = client.run_on_scheduler(_asking(), callback_timeout=ASKING_SECONDS)
        of_workers = client.run(_asking(), on_error="ignore", callback_timeout=ASKING_SECONDS)
        found |= {f"the worker {address}": version for address, version in of_workers.items()}
    _refuse_others(__version__, found)


def _refuse_others(drivers: str, found: Mapping[str, str]) -> None:
    others = [f"{name} has {version}" for name, version in found.items() if version != drivers]
    if others:
        more = f", and {len(others) - MOST_NAMED:,} more differ" if len(others) > MOST_NAMED else ""
        raise InputError(
            f"The driver has osls-dask {drivers}, but {', '.join(others[:MOST_NAMED])}{more}. Install the same version "
            "on the scheduler and every worker, and restart them."
        ) from None


def _asking() -> Callable[[], str]:
    """A local function is sent as its code, so it also runs where this module does not exist."""

    def version() -> str:
        try:
            return str(importlib.import_module("osls_dask").__version__)
        except ImportError:
            return "none"

    return version
