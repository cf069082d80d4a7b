"""Error under real drift, with and without alignment and beside QuaPy's EMQ; and how well `explain` finds a new class.

    python benchmarks/drift.py FILE [--new LABEL]...

FILE is Parquet with numeric features, `label` and `sample`. In the order of their names, each sample is the source for
the next. Each LABEL is in turn left out of the source, and for `explain` it is thinned to 5% of the target.
"""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from quapy.method.aggregative import EMQ
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import osls_dask as osls


def figures(source: pd.DataFrame, target: pd.DataFrame, new: str | None) -> Iterator[tuple[str, float]]:
    model = osls.fit(source, "label", classifier="none")
    truth = np.array([(target.label == label).mean() for label in model.classes])
    truth, summary = np.append(truth, 1 - truth.sum()), osls.summarize(model, target)
    for align in ("off", "auto"):
        frame = osls.estimate(model, summary, align=align).to_frame()
        yield align, 50 * np.abs(frame.share - truth).sum()
    yield "covered", 100 * ((frame.low - 1e-9 <= truth) & (truth <= frame.high + 1e-9)).mean()
    yield "alert at 5%", 100.0 * (frame.low.iloc[-1] > 0.05)
    scaler, classes = StandardScaler().fit(source[model.columns]), np.searchsorted(model.classes, source.label)
    emq = EMQ(LogisticRegression(C=10, max_iter=300)).fit(scaler.transform(source[model.columns]), classes)
    yield "EMQ", 50 * np.abs(np.append(emq.predict(scaler.transform(target[model.columns])), 0) - truth).sum()
    if new:
        known, unknown = target[target.label != new], target[target.label == new]
        rows = osls.explain(model, pd.concat([known, unknown[: len(known) // 19]]), keep="label").to_frame()
        yield "explained", (rows.label[:100] == new).sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--new", action="append", default=[], metavar="LABEL")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|quapy")
    rows = pd.read_parquet(args.file).astype({"label": str, "sample": str}).sample(frac=1, random_state=0)
    names, samples = zip(*rows.groupby("sample"), strict=True)
    for new in [None, *args.new]:
        pairs = zip(names, (samples[-1], *samples), samples, strict=False)
        table = pd.DataFrame({name: dict(figures(a[a.label != new], b, new)) for name, a, b in pairs}).T
        print(f"Left out: {new}", table.round(1), table.agg(["mean", "min", "max"]).round(1), sep="\n", flush=True)
