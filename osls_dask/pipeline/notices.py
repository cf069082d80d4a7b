"""Warnings about how the rows were read. Those about the estimate itself are in maths/warnings.py."""

from collections.abc import Collection, Iterator

from osls_dask.backends.devices import INSTALL
from osls_dask.maths.warnings import Notice

GPU_FAILED = "gpu-failed"


def gpu_failed(causes: Collection[str]) -> Iterator[Notice]:
    if causes:
        others = f", and on {len(causes) - 1:,} more hosts" if len(causes) > 1 else ""
        yield Notice(
            GPU_FAILED,
            f"The GPU could not be used on {min(causes)}{others}. The CPU took its rows, so the shares are not "
            f"affected. {INSTALL}, or set device to 'cpu'.",
        )
