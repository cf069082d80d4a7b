"""The `osls` command. Results go to standard output; progress and logs to standard error."""

import os
import sys
from typing import NoReturn

from osls_dask.cli.signals import exit_on_signals
from osls_dask.errors import InputError


def main() -> None:
    """Exit with 0 when done, 1 if the run failed, 2 for bad usage or bad input, and 3 for an alert."""
    exit_on_signals()
    from osls_dask.cli.commands import app

    try:
        app(prog_name="osls")
    except InputError as error:
        _stop(f"Error: {error}", 2)
    except Exception as error:
        if os.environ.get("OSLS_TRACEBACK"):
            raise
        _stop(f"The run failed: {type(error).__name__}: {error} (set OSLS_TRACEBACK=1 for the traceback)", 1)


def _stop(message: str, code: int) -> NoReturn:
    from osls_dask.cli.console import say

    say(message, "red")
    sys.exit(code)
