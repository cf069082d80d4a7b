"""The `osls` command. Results go to standard output; progress and logs to standard error. Start at commands.py."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from osls_dask.errors import InputError

COLLECTION_OBJECTS = 50_000  # new ones between two collections; Python's own default is 700 or 2,000


def main() -> None:
    """Exit with 0 when done, 1 if the run failed, 2 for bad usage or bad input, and 3 for an alert."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # until our handler is imported, Ctrl-C needs no traceback
    _collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some letters of a label
        sys.stdout.reconfigure(errors="backslashreplace")
    from osls_dask.cli import signals

    signals.exit_on_signals()
    try:
        from osls_dask.cli.commands import app

        app(prog_name="osls")
    except Exception as error:
        signals.exit_if_interrupted()
        if isinstance(error, InputError):
            _stop(f"Error: {error}", 2)
        if os.environ.get("OSLS_TRACEBACK"):
            raise
        _stop(f"The run failed: {type(error).__name__}: {error} (set OSLS_TRACEBACK=1 for the traceback)", 1)


def _collect_garbage_seldom() -> None:
    """The imports make half a million objects that all stay. To search them for garbage is a fifth of a small job."""
    gc.set_threshold(COLLECTION_OBJECTS)
    atexit.register(gc.freeze)  # or Python would search them once more as it ends


def _stop(message: str, code: int) -> NoReturn:
    from osls_dask.cli.console import say

    say(message, "red")
    sys.exit(code)
