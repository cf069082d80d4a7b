"""Ctrl-C and SIGTERM: unwind, so that drafts are removed and the cluster is closed, but leave soon whatever happens."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)
UNWIND_SECONDS = 5

_received: list[int] = []
_starting_workers = threading.Event()


def exit_on_signals() -> None:
    """Make each signal raise SystemExit in the main thread, with the code that a shell expects."""
    for number in SIGNALS:
        signal.signal(number, _unwind)
    # Python's handlers wait for the main thread, which can be inside a slow call to a store. This is told at once.
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    signal.set_wakeup_fd(theirs.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_leave_after_a_while, args=[ours], daemon=True).start()
    if os.environ.pop("OSLS_END_WITH_STDIN", None):  # as the Airflow operators ask
        threading.Thread(target=_end_with_stdin, daemon=True).start()


def exit_if_interrupted() -> None:
    """Call this on any error. A library that is interrupted, as in an import, may raise another in its place."""
    if _received:
        sys.exit(128 + _received[0])


@contextmanager
def starting_workers() -> Iterator[None]:
    """Enter this to start a local cluster, so that an interruption meanwhile ends it quietly.

    A terminal sends Ctrl-C to the workers too, and each would print a traceback. They inherit this thread's blocked
    signals, by way of the threads that Dask starts, and so leave it to the command to end them.
    """
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    _start_resource_tracker()  # starting it later would unblock the signal again
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    _starting_workers.set()
    try:
        yield
    finally:
        _starting_workers.clear()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _start_resource_tracker() -> None:
    """If the unwinding is cut short, it removes the semaphores that are left. It need not warn of them too."""
    sys.warnoptions.append("ignore:resource_tracker")  # which its process inherits
    try:
        resource_tracker.ensure_running()
    finally:
        sys.warnoptions.pop()


def _unwind(number: int, _: object) -> NoReturn:
    _received.append(number)
    logging.disable(logging.CRITICAL)  # Dask would report each task and connection that is cut short
    sys.unraisablehook = lambda _: None  # and Python each finaliser that finds its object half made
    if _starting_workers.is_set():
        _abandon_start()
    sys.exit(128 + number)


def _abandon_start() -> None:
    """Dask cannot close a cluster that is half started without waiting for its workers, or without complaint."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    for worker in multiprocessing.active_children():
        worker.kill()


def _leave_after_a_while(signals: socket.socket) -> None:
    number = 0
    while number not in SIGNALS:
        (number,) = signals.recv(1)
    time.sleep(UNWIND_SECONDS)
    os._exit(128 + number)


def _end_with_stdin() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
