"""Wrap a task's function for Dask: check the worker's version, and keep expected errors out of the worker's log."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from osls_dask.errors import InputError
from osls_dask.execution.versions import check_worker
from osls_dask.version import __version__

# The driver reports these errors in one line: bad input, an unreachable store, and too little memory.
WORDED_ERRORS = (InputError, OSError, MemoryError)

_worded_failures: deque[str] = deque(maxlen=1000)  # this process's latest tasks that raised such an error


class Call:
    """A function under its task's unique key. Left to itself, Dask would hash every piece that the function holds."""

    def __init__(self, key: str, function: Callable[..., Any]) -> None:
        self.key = key
        self.function = function
        self.version = __version__  # the driver's

    def __call__(self, *arguments: Any) -> Any:
        try:
            check_worker(self.version)
            return self.function(*arguments)
        except WORDED_ERRORS:
            _worded_failures.append(self.key)
            logging.getLogger("distributed.worker").addFilter(_is_worth_logging)
            raise

    def __dask_tokenize__(self) -> str:
        return self.key


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop the worker's traceback for a task that raised one of the WORDED_ERRORS, since it would bury our message."""
    if not str(record.msg).startswith("Compute Failed") or not isinstance(record.args, tuple):
        return True
    return not any(key in record.args for key in list(_worded_failures))
