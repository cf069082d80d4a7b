"""How right and how calibrated the rows' classes are, beside uncorrected classifiers; and how fast they are written.

    python benchmarks/classify.py still FILE...
    python benchmarks/classify.py batches FILE...
    python benchmarks/classify.py speed [--rows 100000000] [--columns 10]

Each FILE is Parquet with `label`. In `still`, half of it is the source, and each of three large classes is left out in
turn, to make a fifth of a target at uneven shares. In `batches` the targets are whole samples that the fit did not see,
as in batches.py. The peers learn from the source alone: a network of the scorer's shape, and a random forest. Each is
taken as it is, and with the cut on its top probability that turns out best on that very target.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import batches
import numpy as np
import pandas as pd
from measure import links, osls
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import draw_target

from osls_dask import Quantifier

SOURCE_ROWS = 12_000
LEAST_NEW_ROWS = 150
BINS = 10
FILE_ROWS = 1_000_000


def still_trials(rows: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[pd.DataFrame, list[pd.DataFrame]]]:
    """Yield each source with its targets. With too few new rows for a fifth, there are fewer known ones."""
    rows = rows.drop(columns="sample", errors="ignore")
    source, pool = rows[::2][:SOURCE_ROWS], rows[1::2]
    sizes = pool.label.value_counts().sort_index()
    for new in rng.permutation(list(sizes.index[sizes >= LEAST_NEW_ROWS]))[:3]:
        known = pool[pool.label != new][: 6 * sizes[new]]
        yield source[source.label != new], [draw_target(known, pool[pool.label == new], rng)]


def calibration_error(probabilities: np.ndarray, happened: np.ndarray) -> float:
    """The expected calibration error, over bins of equal width."""
    bins = np.minimum(BINS * probabilities, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - happened)).sum() / len(probabilities))


def figures(source: pd.DataFrame, targets: list[pd.DataFrame]) -> Iterator[dict[str, float]]:
    """Yield a row of figures for each target that has new rows."""
    columns = [name for name in source if name not in ("label", "sample")]
    quantifier = Quantifier(columns=columns, batch="sample" if "sample" in source else None)
    quantifier.fit(source.drop(columns="label"), source.label)
    network = make_pipeline(StandardScaler(), MLPClassifier((64, 32), early_stopping=True, random_state=0))
    peers = {"network": network, "forest": RandomForestClassifier(random_state=0)}
    numbers = {label: number for number, label in enumerate(quantifier.classes_)}
    for peer in peers.values():
        peer.fit(source[columns], source.label.map(numbers))
    for target in targets:
        truth = target.label.map(numbers).fillna(len(numbers)).to_numpy(int)
        is_new = truth == len(numbers)
        if not is_new.any():
            continue
        known = quantifier.predict_proba(target[columns])
        probabilities = np.column_stack([known, 1 - known.sum(axis=1)]).clip(0)
        shares = quantifier.estimate(target[columns]).to_frame().share
        is_right = probabilities.argmax(axis=1) == truth
        found = {"classify": is_right.mean()}
        for name, peer in peers.items():
            theirs = peer.predict_proba(target[columns])
            cuts = [np.where(theirs.max(axis=1) < cut, len(numbers), theirs.argmax(axis=1)) for cut in np.r_[0:1:101j]]
            found[name] = (cuts[0] == truth).mean()
            found[f"{name}, cut"] = max((labels == truth).mean() for labels in cuts)
        yield found | {
            "calibration": calibration_error(probabilities.max(axis=1), is_right),
            "shares' error": np.abs(shares - np.bincount(truth) / len(truth)).sum() / 2,
            "mean's gap": abs(probabilities[:, -1].mean() - shares.iloc[-1]),
        }


def accuracy(paths: list[Path], in_batches: bool) -> None:
    records = []
    for path in paths:
        rng = np.random.default_rng(5)
        rows = pd.read_parquet(path).astype({"label": str}).sample(frac=1, random_state=rng)
        for source, targets in (batches.trials if in_batches else still_trials)(rows, rng):
            if not all(target.label.isin(source.label).all() for target in targets):
                records += [{"data": path.stem} | found for found in figures(source, targets)]
    frame = 100 * pd.DataFrame(records).set_index("data")
    table = frame.groupby("data").mean()
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())
    wins = frame.classify > frame[["network", "network, cut"]].max(axis=1)
    near = frame[frame["shares' error"] < 5]
    print(f"Ahead of the network and its cut in {wins.sum()} of {len(frame)} targets.")
    print(f"Calibration error: median {frame.calibration.median():.1f}; where the shares are off by under 5 points,")
    print(f"mean {near.calibration.mean():.1f} and most {near.calibration.max():.1f}, in {len(near)} targets.")
    print("The largest gap between a mean and its share:", frame["mean's gap"].max().round(2))


def speed(rows: int, n_columns: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        osls("generate", root, "--rows", 2 * FILE_ROWS, "--columns", n_columns)
        osls("fit", root / "source", "--label", "label", "-o", root / "model")
        pd.read_parquet(root / "target")[:FILE_ROWS].to_parquet(root / "file", use_dictionary=False)
        for size in (rows // 10, rows):
            target = links(root / "file", size // FILE_ROWS)
            estimated = osls("estimate", root / "model", target)
            classified = osls("classify", root / "model", target, "-o", root / f"rows-{size}")
            print(f"{size:13,} rows  estimate {estimated}\n{'':19} classify {classified}", end="; ")
            print(f"{estimated.seconds / classified.seconds:.2f} of the rate", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["still", "batches", "speed"])
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--columns", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.suite == "speed":
        speed(arguments.rows, arguments.columns)
    else:
        accuracy(arguments.files, arguments.suite == "batches")


if __name__ == "__main__":
    main()
