"""Run a command as a process, and take its time and the peak memory of its driver and workers."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROUTINE = re.compile(rb"Dashboard|Wrote|Compiling|.*, done after [\d,.]+ s")  # the lines of a run that goes well


class Run(NamedTuple):
    seconds: float
    driver_mb: float
    worker_mb: float  # the largest of any one worker
    output: bytes

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s, driver {self.driver_mb:5.0f} MB, worker {self.worker_mb:5.0f} MB"


def _peak_mb(pid: int) -> float:
    """Linux's own high-water mark, which misses no peak between two looks."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith("VmHWM")), 0.0)


def measure(*arguments: object) -> Run:
    """Run this Python with the given arguments."""
    peaks: dict[int, float] = {}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors)
        while process.returncode is None:
            with contextlib.suppress(psutil.Error, OSError):
                for pid in (process.pid, *(child.pid for child in psutil.Process(process.pid).children())):
                    peaks[pid] = max(peaks.get(pid, 0), _peak_mb(pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if noise := [line for line in errors if not ROUTINE.match(line)]:
            sys.stderr.buffer.writelines(noise)
        if process.returncode:
            raise SystemExit(f"{arguments} exited with {process.returncode}")
        return Run(seconds, peaks.pop(process.pid), max(peaks.values(), default=0), output.read())


def osls(*arguments: object, workers: int = 2) -> Run:
    return measure("-m", "osls_dask", *arguments, "--workers", workers)


def links(file: Path, count: int) -> Path:
    """A folder of hard links to one file: as many rows as wanted, from the page cache and at no cost in disk."""
    folder = Path(tempfile.mkdtemp(dir=file.parent))
    for number in range(count):
        os.link(file, folder / f"part-{number}.parquet")
    return folder
