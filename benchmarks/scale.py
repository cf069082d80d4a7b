"""Time, peak memory and error at the edges: many rows, one huge row group, wide rows, many classes.

    python benchmarks/scale.py rows [--rows 1000000000] [--columns 10]   (4 bytes a value of disk)
    python benchmarks/scale.py group | shapes

Everything runs as `osls` commands on two workers, in the folder for temporary files (set TMPDIR to move it).
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import Run, osls


def error(run: Run, lake: Path) -> str:
    found, truth = json.loads(run.output)["estimates"][0], json.loads((lake / "truth.json").read_text())
    pairs = list(zip([*found["classes"], found["unknown"]], [*truth["classes"], truth["unknown"]], strict=True))
    points = 50 * sum(abs(ours["share"] - true["share"]) for ours, true in pairs)
    covered = sum(ours["low"] <= true["share"] <= ours["high"] for ours, true in pairs)
    return f"off by {points:.3f} points, {covered} of {len(pairs)} intervals hold the truth"


def fit(name: str, lake: Path, *options: object) -> None:
    print(f"{name:30} fit     ", osls("fit", lake / "source", "--label", "label", "-o", lake / "model", *options))


def estimate(name: str, lake: Path, target: Path, whole: bool = True) -> None:
    run = osls("estimate", lake / "model", target, "--format", "json")
    rows = json.loads(run.output)["estimates"][0]["rows"]
    print(f"{name:30} estimate {run}; {rows:,} rows;", error(run, lake) if whole else "", flush=True)


def many_rows(root: Path, rows: int, n_columns: int) -> None:
    sizes = ("--rows", rows, "--source-rows", 10_000_000, "--classes", 10, "--columns", n_columns)
    print(f"{'':30} generate", osls("generate", root, *sizes), flush=True)
    os.sync()
    fit("10 million rows", root)
    files = sorted((root / "target").iterdir())
    for count in (-(-len(files) // 100), -(-len(files) // 10)):
        (root / str(count)).mkdir(exist_ok=True)
        for file in files[:count]:
            os.link(file, root / str(count) / file.name)
        estimate(f"{count} files", root, root / str(count), whole=False)
    estimate(f"{len(files)} files", root, root / "target")


def one_row_group(root: Path) -> None:
    osls("generate", root, "--rows", 60_000_000, "--source-rows", 60_000_000, "--classes", 10)
    lake = root / "joined"
    lake.mkdir()
    os.link(root / "truth.json", lake / "truth.json")
    for role in ("source", "target"):
        pq.write_table(pq.read_table(root / role), lake / role, row_group_size=60_000_000)
    fit("one group of 60 million rows", lake)
    estimate("one group of 60 million rows", lake, lake / "target")


def as_lists(lake: Path) -> Path:
    """The same lake with its columns in one list column, as embeddings are stored."""
    for file in list(lake.glob("*/*.parquet")):
        table = pq.read_table(file)
        values = np.stack([table[name] for name in table.column_names if name != "label"], axis=1)
        columns = {"embedding": pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])}
        pq.write_table(pa.table(columns | {n: table[n] for n in table.column_names if n == "label"}), file)
    return lake


def shapes(root: Path) -> None:
    cases = {
        "10 classes": (("--classes", 10), ()),
        "covariance_rows=all": (("--classes", 10), ("--covariance-rows", "all")),
        "200 classes": (("--classes", 200), ()),
        "D = 2048": (("--classes", 10), ("--n-features", 2048)),
        "768-wide list column": (("--classes", 10, "--columns", 768, "--rows", 500_000, "--source-rows", 200_000), ()),
    }
    for number, (name, (shape, options)) in enumerate(cases.items()):
        lake = root / str(number)
        osls("generate", lake, "--rows", 10_000_000, *shape)
        fit(name, as_lists(lake) if "list" in name else lake, *options)
        estimate(name, lake, lake / "target")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["rows", "group", "shapes"])
    parser.add_argument("--rows", type=int, default=10**9)
    parser.add_argument("--columns", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.study == "rows":
            many_rows(Path(folder), args.rows, args.columns)
        else:
            {"group": one_row_group, "shapes": shapes}[args.study](Path(folder))
