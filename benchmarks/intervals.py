"""How often the 95% intervals hold the true shares, and how small a new class can be found.

    python benchmarks/intervals.py coverage
    python benchmarks/intervals.py detection

Five Gaussian classes of unit variance, in 2, 5, 10 or 20 columns, with centres and shares drawn anew for each seed.
The unknown class is one more Gaussian, --distance away from the nearest class.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import osls_dask as osls

CLASSES, COLUMNS = 5, (2, 5, 10, 20)
# Source rows a class, target rows, and seeds. Each seed gives a simulation at each unknown share.
SIZES = [
    (1_000, 1_000, 24),
    (1_000, 100_000, 16),
    (10_000, 10_000, 20),
    (100_000, 1_000, 12),
    (100_000, 100_000, 16),
    (10_000, 10_000_000, 4),
    (1_000_000, 10_000_000, 4),
]


class World:
    def __init__(self, seed: list[int], distance: float) -> None:
        self.rng = np.random.default_rng(seed)
        n_columns = COLUMNS[seed[-1] % len(COLUMNS)]
        centres = self.rng.normal(size=(CLASSES, n_columns)) * max(3.5 / n_columns**0.5, 1.3)
        unknown, direction = centres.mean(axis=0), self.rng.normal(size=n_columns)
        while np.linalg.norm(centres - unknown, axis=1).min() < distance:
            unknown += 0.1 * direction / np.linalg.norm(direction)
        self.centres = np.vstack([centres, unknown]).astype(np.float32)
        self.known = self.rng.dirichlet(np.full(CLASSES, 2.0))

    def noise(self, rows: int) -> np.ndarray:
        return self.rng.standard_normal((rows, self.centres.shape[1]), np.float32)

    def fit(self, rows: int) -> osls.Quantifier:
        classes = np.repeat(np.arange(CLASSES), rows)
        seed = int(self.rng.integers(2**31))
        return osls.Quantifier(seed=seed).fit(self.centres[classes] + self.noise(len(classes)), classes)

    def estimates(self, source_rows: int, target_rows: int, unknowns: tuple[float, ...]) -> Iterator[pd.DataFrame]:
        quantifier, noise = self.fit(source_rows), self.noise(target_rows)
        for unknown in unknowns:
            truth = np.append(self.known * (1 - unknown), unknown)
            classes = np.repeat(np.arange(CLASSES + 1), self.rng.multinomial(target_rows, truth))
            frame = quantifier.estimate(self.centres[classes] + noise).to_frame()
            yield frame.assign(truth=truth, unknown=unknown, source=source_rows, columns=self.centres.shape[1])


def summary(frame: pd.DataFrame) -> pd.Series:
    covered = (frame.low <= frame.truth) & (frame.truth <= frame.high)
    known, error = frame.kind == "class", frame.share - frame.truth
    # Each error in units of its own interval, or one pair of near twins would outweigh all the other classes.
    width = 1 / np.sqrt(((2 * 1.96 * error / (frame.high - frame.low))[known] ** 2).mean())
    return pd.Series(
        {
            "simulations": (~known).sum(),
            "classes covered": covered[known].mean(),
            "unknown covered": covered[~known].mean(),
            "width / spread": width,
            "error, points": 50 * error.abs().sum() / (~known).sum(),
        }
    )


def coverage(distance: float, seed: int) -> None:
    frame = pd.concat(
        result
        for cell, (source_rows, target_rows, runs) in enumerate(SIZES)
        for run in range(runs)
        for result in World([seed, cell, run], distance).estimates(source_rows, target_rows, (0, 0.005, 0.3))
    )
    for keys in (["source", "rows"], ["unknown"], ["columns"]):
        print(frame.groupby(keys)[frame.columns].apply(summary).round(3).to_string(), end="\n\n")
    print(summary(frame).round(3).to_string())


def detection(distance: float, seed: int, runs: int) -> None:
    frame = pd.concat(
        result
        for run in range(runs)
        for result in World([seed, len(SIZES), run], distance).estimates(10_000, 10_000_000, (0, 0.001))
    ).query("kind == 'unknown'")
    excluded = frame.assign(excluded=frame.low > 0).groupby(["unknown", "columns"])
    print(excluded.agg(runs=("low", "size"), zero_excluded=("excluded", "sum"), share=("share", "mean")).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["coverage", "detection"])
    parser.add_argument("--distance", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=100, help="of the detection study")
    args = parser.parse_args()
    if args.study == "coverage":
        coverage(args.distance, args.seed)
    else:
        detection(args.distance, args.seed, args.runs)
