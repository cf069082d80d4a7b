"""Rows a second of `estimate` and `fit`, beside plain NumPy on Dask and beside decoding alone.

    python benchmarks/throughput.py [--columns 10]

Every job is a whole process on a local cluster, run on a small and on a large input. Its rate is the extra rows
over the extra time, which leaves out start-up.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client
from measure import Run, links, measure, osls

FILE_ROWS, CLASSES = 4_000_000, 10


def plain_task(path: str, embed: bool) -> float:
    """Decode a file; with `embed`, also sum 512 Fourier features in float32, in blocks that fit the cache."""
    file, total = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 14), 0.0
    frequencies = np.random.default_rng(0).standard_normal((len(file.schema), 256), np.float32)
    for batch in file.iter_batches(262_144, use_threads=False):
        if embed:
            rows = np.stack([column.to_numpy() for column in batch.columns], axis=1)
            for start in range(0, len(rows), 256):
                phases = rows[start : start + 256] @ frequencies
                total += np.cos(phases).sum(axis=0) + np.sin(phases, out=phases).sum(axis=0)
    return total


def plain_job(kind: str, workers: str, folder: str) -> None:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=int(workers), threads_per_worker=1, **loopback) as client:
        client.gather(client.map(plain_task, [str(path) for path in Path(folder).iterdir()], embed=kind == "numpy"))


def write_files(root: Path, n_columns: int) -> tuple[Path, Path]:
    """The same shuffled rows with and without labels, in pyarrow's default encoding."""
    rng = np.random.default_rng(0)
    labels, centres = rng.integers(CLASSES, size=FILE_ROWS), 2 * rng.standard_normal((n_columns, CLASSES), np.float32)
    table = pa.table({f"x{i}": c[labels] + rng.standard_normal(FILE_ROWS, np.float32) for i, c in enumerate(centres)})
    pq.write_table(table.append_column("label", pa.array(labels)), root / "source")
    pq.write_table(table, root / "target")
    return root / "source", root / "target"


def main(n_columns: int, root: Path) -> None:
    source, target = write_files(root, n_columns)
    osls("fit", source, "--label", "label", "-o", root / "model")

    def rate(name: str, job: Callable[[Path], Run], file: Path, extra_files: int) -> float:
        extra_files = max(4, extra_files * 10 // n_columns // 2 * 2)
        small, large = (job(links(file, count)) for count in (4, 4 + extra_files))
        found = extra_files * FILE_ROWS / (large.seconds - small.seconds) / 1e6
        print(f"{name:22}{found:6.1f} M rows/s; {4 * FILE_ROWS:,} rows from a cold start: {small}", flush=True)
        return found

    def plain(kind: str, workers: int) -> Callable[[Path], Run]:
        return lambda folder: measure(__file__, "--plain", kind, workers, folder)

    def estimate(workers: int) -> Callable[[Path], Run]:
        return lambda folder: osls("estimate", root / "model", folder, workers=workers)

    numpy = rate("NumPy, 2 workers", plain("numpy", 2), target, 8)
    decode = [rate(f"decode, {n} workers", plain("decode", n), target, 80 * n) for n in (1, 2)]
    product = [rate(f"estimate, {n} workers", estimate(n), target, 50 * n) for n in (1, 2)]
    fit = rate("fit, 2 workers", lambda folder: osls("fit", folder, "--label", "label", "-o", root / "m"), source, 25)
    print(f"estimate: {product[1] / numpy:.1f} times NumPy, {product[1] / decode[1]:.0%} of decoding")
    print(f"fit: {fit / product[1]:.0%} of estimate")
    print(f"two workers over one: estimate {product[1] / product[0]:.2f}, decode {decode[1] / decode[0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--plain", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain:
        plain_job(*args.plain)
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(args.columns, Path(folder))
