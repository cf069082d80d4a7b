"""The command as a subprocess. A cluster started in the task's own process would import Airflow in every worker."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

GRACE_SECONDS = 3  # Airflow kills the task itself 5 s after asking it to stop
REASONS = ("Error: ", "The run failed: ")


class Outcome(NamedTuple):
    """How the command ended."""

    code: int
    printed: bytes
    reason: str  # the command's error message, if it gave one


class Command:
    """One run of `osls`.

    Its standard input is a pipe that only the task holds. However the task dies, the pipe closes, and the command ends.
    """

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        self._line = [sys.executable, "-m", "osls_dask", *arguments]
        self._env = {
            **os.environ,
            **env,
            "PYTHONIOENCODING": "utf-8",
            "TTY_COMPATIBLE": "0",
            "OSLS_END_WITH_STDIN": "1",
        }
        self._process: subprocess.Popen[str] | None = None
        self._stopped = False

    def run(self, log: Callable[[str], None]) -> Outcome:
        """Wait for it, and log each line that it writes to standard error."""
        log(f"Running {shlex.join(self._line)}")
        with tempfile.TemporaryFile() as printed:
            self._process = subprocess.Popen(
                self._line,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
            with self._process as process:
                reason = "See the log above."
                try:
                    if self._stopped:  # while it was being started
                        self.stop()
                    for line in process.stderr or ():
                        log(line.rstrip())
                        if line.startswith(REASONS):
                            reason = line.strip()
                    process.wait()
                finally:
                    self.stop()  # execution_timeout arrives as an exception
            printed.seek(0)
            return Outcome(process.returncode, printed.read(), reason)

    def stop(self) -> None:
        """Let it remove its drafts and close its cluster, then kill whatever is left. Safe in a signal handler."""
        self._stopped = True
        if self._process is None or self._process.poll() is not None:
            return
        workers = _descendants(self._process.pid)
        self._process.terminate()
        try:
            self._process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            workers += _descendants(self._process.pid)
            self._process.kill()
        for worker in workers:
            with suppress(psutil.Error):
                worker.kill()


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return list(psutil.Process(pid).children(recursive=True))
    except psutil.Error:
        return []
