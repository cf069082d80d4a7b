"""Train the coefficients that ship: python -m training [FOLDER...]

It simulates targets, and cuts more from each Parquet file in the folders that has a column `label`. A column `sample`
names a file's batches. docs/method.md says what is trained.
"""

import argparse
import json
import pickle
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from joblib import Parallel, delayed

from osls_dask.maths import coefficients
from training.cases import BATCH, Case
from training.episodes import Episode, observe
from training.gate import Shares, train_gate, train_neighbours
from training.novelty import train_novelty
from training.real import labelled_files, real_case
from training.simulated import simulated_case

SHIPPED = Path(coefficients.__file__).with_suffix(".json")


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", metavar="FOLDER")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="files to leave out, to score them")
    parser.add_argument("--simulations", type=int, default=400, help="the simulated sources")
    parser.add_argument(
        "--cuts", type=int, default=12, help="the sources cut from a file; twice that if it has batches"
    )
    parser.add_argument("--cache", type=Path, help="keeps what the estimators found. Empty it when they change")
    args = parser.parse_args()

    cases = {f"simulated-{seed}": partial(simulated_case, seed) for seed in range(args.simulations)}
    for path in labelled_files(args.folders):
        cuts = 0 if path.stem in args.without else args.cuts * (1 + (BATCH in pq.read_schema(path).names))
        cases |= {f"{path.stem}-{seed}": partial(real_case, path, seed) for seed in range(cuts)}
    with tempfile.TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        found = Parallel(n_jobs=-1, verbose=1)(delayed(_episodes)(make, cache / name) for name, make in cases.items())
    trained = train([episode for episodes in found for episode in episodes])
    args.output.write_text(_as_text(trained), encoding="utf-8")


def train(episodes: Sequence[Episode]) -> coefficients.Coefficients:
    """The gate is shown what the novelty score and the neighbours' weight give, so those come first."""
    first = train_novelty(episodes).joined(train_neighbours(episodes))
    return first.joined(train_gate(episodes, Shares.collect(episodes, first)))


def _episodes(make: Callable[[], Case], file: Path) -> list[Episode]:
    if not file.exists():
        file.write_bytes(pickle.dumps(observe(make())))
    return list(pickle.loads(file.read_bytes()))


def _as_text(trained: coefficients.Coefficients) -> str:
    """JSON, with a line for each function and each range."""
    sections = (
        f'"{section}": {{\n' + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in entries.items()) + "\n}"
        for section, entries in trained._asdict().items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    main()
