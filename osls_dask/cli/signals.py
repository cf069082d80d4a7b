"""Ctrl-C and SIGTERM: unwind, so that drafts are removed and the cluster is closed, but leave soon whatever happens."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)
UNWIND_SECONDS = 5


def exit_on_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, _unwind)
    # Python's handlers wait for the main thread, which can be inside a slow call to a store. This is told at once.
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    signal.set_wakeup_fd(theirs.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_leave_after_a_while, args=[ours], daemon=True).start()


def _unwind(number: int, _: object) -> NoReturn:
    logging.disable(logging.CRITICAL)  # Dask would report each task and connection that is cut short
    sys.exit(128 + number)


def _leave_after_a_while(signals: socket.socket) -> None:
    while (number := signals.recv(1)[0]) not in SIGNALS:
        pass
    time.sleep(UNWIND_SECONDS)
    os._exit(128 + number)
