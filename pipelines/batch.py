"""A batch job to copy: fit a model unless one is saved, estimate a target, and write the shares.

python pipelines/batch.py lake/source lake/target label results/ --scheduler tcp://HOST:8786
"""

import argparse
import contextlib
import sys
from pathlib import Path

from distributed import Client

import osls_dask as osls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("label")
    parser.add_argument("folder", type=Path, help="for model.osls and shares.parquet")
    parser.add_argument("--scheduler", help="a running Dask scheduler; without one, threads in this process")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    model = args.folder / "model.osls"
    with Client(args.scheduler) if args.scheduler else contextlib.nullcontext():
        if not model.exists():
            osls.fit(args.source, label=args.label).save(model)
        result = osls.estimate(model, args.target)
    result.to_frame().to_parquet(args.folder / "shares.parquet")
    print(result, file=sys.stderr)


if __name__ == "__main__":
    main()
