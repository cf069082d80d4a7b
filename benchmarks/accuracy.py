"""Error of the shares on labelled data, in points of total variation, for each weighting.

    python benchmarks/accuracy.py [FOLDER]

FOLDER holds one Parquet file for each data set, with numeric features and a column `label`. Without it,
scikit-learn's digits are used. Half of a data set is the source, and targets are drawn from the other half at uneven
shares: first with every class known, then with one class taken out of the source and making 30% of the target.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import osls_dask as osls

WEIGHTINGS = ("robust", "optimal", "identity")
MOST_ROWS, LEAST_CLASS_ROWS, TARGETS = 20_000, 150, 3


def draw_target(pool: pd.DataFrame, shares: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """As many rows as the pool can give at these shares, none of them twice."""
    size = (pool.label.value_counts() / shares).min()
    return pd.concat(pool[pool.label == k].sample(int(size * share), random_state=rng) for k, share in shares.items())


def errors(frame: pd.DataFrame) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(0)
    frame = frame.astype({"label": str}).sample(frac=1, random_state=rng)[:MOST_ROWS]
    frame = frame[frame.label.map(frame.label.value_counts()) >= LEAST_CLASS_ROWS]
    source, pool = frame[::2], frame[1::2]
    sizes = pool.label.value_counts()
    for new in [*[None] * TARGETS, *rng.choice(sizes.index, TARGETS, replace=False)]:
        model = osls.fit(source[source.label != new], "label", seed=int(rng.integers(2**31)))
        shares = sizes[model.classes] * rng.uniform(0.1, 1, len(model.classes))
        shares /= shares.sum()
        target = draw_target(pool, shares if new is None else pd.concat([0.7 * shares, pd.Series({new: 0.3})]), rng)
        truth = [(target.label == label).mean() for label in (*model.classes, new)]
        for weighting in WEIGHTINGS:
            found = osls.estimate(model, target, weighting=weighting).to_frame().share
            error = 50 * np.abs(found - truth).sum()
            yield {"unknown": "0%" if new is None else "30%", "weighting": weighting, "error": error}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        frames = {path.stem: pd.read_parquet(path) for path in sorted(folder.glob("*.parquet"))}
    else:
        frames = {"digits": load_digits(as_frame=True).frame.rename(columns={"target": "label"})}
    records = pd.DataFrame({"data": name, **record} for name, frame in frames.items() for record in errors(frame))
    table = records.pivot_table("error", "data", ["unknown", "weighting"], sort=False)
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(2).to_string())
