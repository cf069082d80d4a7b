"""Error and honesty on whole batches that the fit did not see, beside classifying and counting.

    python benchmarks/batches.py FILE...

Each FILE is Parquet with numeric features, `label` and `sample`. Three times, a few samples are held out, and the rest
give a source of 12,000 rows. Each held-out sample is a target at uneven shares: once with nothing new, and once for
each of two large classes that are left out of the source. Every fit is made with and without `batch`.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import osls_dask as osls
from osls_dask.commands.validate.trials import train_classifier
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.numbers import NumberColumn

FOLDS = 3
HELD_OUT = 3  # samples in a fold, at most
SOURCE_ROWS = 12_000
TARGET_ROWS = 5000
LARGE = 0.05  # the share of a class that may be left out
ALERT = 0.02
ROUNDING = 0.005  # by which an interval may miss


def trials(rows: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[pd.DataFrame, list[pd.DataFrame]]]:
    """Yield each source with its targets."""
    samples = rng.permutation(np.unique(rows["sample"]))
    shares = rows.label.value_counts(normalize=True).sort_index()
    for fold in np.array_split(samples, FOLDS):
        held_out = fold[:HELD_OUT]
        source = rows[~rows["sample"].isin(held_out)][:SOURCE_ROWS]
        for new in [None, *rng.permutation(list(shares.index[shares >= LARGE]))[:2]]:
            targets = []
            for name in held_out:
                kept = dict(zip(shares.index, rng.uniform(0.2, 1, len(shares)), strict=True))
                target = rows[(rows["sample"] == name) & rows.label.isin(source.label)]
                targets.append(target[rng.random(len(target)) < target.label.map(kept)][:TARGET_ROWS])
            yield source[source.label != new], targets


def figures(source: pd.DataFrame, targets: list[pd.DataFrame]) -> Iterator[dict[str, object]]:
    """Yield a row of figures for each target and method."""
    models = {
        "batch": osls.fit(source, "label", batch="sample"),
        "no batch": osls.fit(source.drop(columns="sample"), "label"),
    }
    classes = models["batch"].classes
    columns = models["batch"].columns
    layout = Layout(tuple(NumberColumn(name) for name in columns))
    classify = train_classifier(layout, source[columns].to_numpy(float), np.searchsorted(classes, source.label), 0)
    for target in targets:
        truth = np.array([*((target.label == label).mean() for label in classes), (~target.label.isin(classes)).mean()])
        case = {"new": truth[-1] > 0}
        counted = np.bincount(classify(target[columns].to_numpy(float)), minlength=len(classes) + 1) / len(target)
        yield case | {"method": "classify and count", "error": 50 * np.abs(counted - truth).sum()}
        for method, model in models.items():
            result = osls.estimate(model, target)
            frame = result.to_frame()
            is_covered = (frame.low - ROUNDING <= truth) & (truth <= frame.high + ROUNDING)
            alerts = frame.low.iloc[-1] > ALERT
            is_warned = any(each["code"] == "drift-or-new" for each in result.to_dict()["estimates"][0]["warnings"])
            yield case | {
                "method": method,
                "error": 50 * np.abs(frame.share - truth).sum(),
                "covered": 100 * is_covered.mean(),
                "unknown covered": 100 * is_covered.iloc[-1],
                "width": 100 * (frame.high - frame.low).mean(),
                "false alerts": np.nan if truth[-1] else 100 * alerts,
                "unwarned": np.nan if truth[-1] else 100 * (alerts and not is_warned),
                "noticed": 100 * alerts if truth[-1] >= 0.1 else np.nan,
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    found = []
    for path in args.files:
        table = pd.read_parquet(path).astype({"label": str, "sample": str}).sample(frac=1, random_state=11)
        for trial in trials(table, np.random.default_rng(11)):
            found += [row | {"data": path.stem} for row in figures(*trial)]
    results = pd.DataFrame(found)
    errors = results.pivot_table("error", ["data", "new"], "method")
    print(errors.round(1), "Geometric mean", np.exp(np.log(errors).mean()).round(1), sep="\n")
    print(results.drop(columns=["data", "new", "error"]).groupby("method").agg(["mean", "count"]).round(1).T)
