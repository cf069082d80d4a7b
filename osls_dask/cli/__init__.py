"""The `osls` command. Results go to standard output; progress and logs to standard error."""

import logging
import os
import signal
import sys
import threading
from typing import NoReturn

from osls_dask.errors import InputError

UNWIND_SECONDS = 5


def main() -> None:
    """Exit with 0 when done, 1 if the run failed, and 2 for bad usage or bad input."""
    from osls_dask.cli.commands import app

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(prog_name="osls")
    except InputError as error:
        _stop(f"Error: {error}", 2)
    except Exception as error:
        if os.environ.get("OSLS_TRACEBACK"):
            raise
        _stop(f"The run failed: {type(error).__name__}: {error} (set OSLS_TRACEBACK=1 for the traceback)", 1)


def _interrupt(number: int, _: object) -> NoReturn:
    """Unwind, so that drafts are removed and the cluster is closed; but leave soon even if something will not."""
    deadline = threading.Timer(UNWIND_SECONDS, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    logging.disable(logging.CRITICAL)  # Dask would report each task and connection that is cut short
    sys.exit(128 + number)


def _stop(message: str, code: int) -> NoReturn:
    from osls_dask.cli.console import say

    say(message, "red")
    sys.exit(code)
