"""What `tolerance` saves, and whether it keeps its word.

    python benchmarks/tolerance.py lake [FOLDER]   # 200 million shuffled rows, 8 GB, which a FOLDER keeps for a rerun
    python benchmarks/tolerance.py cases [SEEDS]   # small lakes in many orders, with unknown rows and with drift

An answer's gap is its largest distance from the answer of all the rows, in units of the tolerance.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import osls as command

import osls_dask as osls

LAKE_ROWS = 200_000_000
ROWS = 4_000_000
FILES = 80
MIX = np.array([0.4, 0.3, 0.2, 0.1, 0])
NEW = np.eye(5)[4]
CENTRES = np.diag([5, 5, 5, 5, 8.7])


def figures(estimate: dict[str, Any]) -> np.ndarray:
    return np.array(
        [[part[end] for part in [*estimate["classes"], estimate["unknown"]]] for end in ("share", "low", "high")]
    )


def parts_read(estimate: dict[str, Any]) -> tuple[float, float]:
    """The part of the rows that the shares rest on, and the part that was embedded in all."""
    total = estimate["rows"] + estimate["rows_unread"]
    return estimate["rows"] / total, (estimate["rows"] + estimate["diagnostics"]["rows_probed"]) / total


def big_lake(root: Path) -> None:
    if not (root / "truth.json").exists():
        command("generate", root, "--rows", LAKE_ROWS)
    for seed in range(10):
        model = osls.fit(root / "source", "label", classifier="none", seed=seed)
        found = {}
        for tolerance in (None, 0.003):
            started = time.perf_counter(), time.process_time()
            estimate = osls.estimate(model, root / "target", tolerance=tolerance).to_dict()["estimates"][0]
            found[tolerance] = estimate, time.perf_counter() - started[0], time.process_time() - started[1]
        (whole, *whole_seconds), (spared, *seconds) = found.values()
        gap = np.abs(figures(spared)[0] - figures(whole)[0]).max()
        print(
            "seed {}: {:.1%} used, {:.1%} embedded".format(seed, *parts_read(spared)),
            f"largest difference {gap:.5f}",
            "{:.1f} s ({:.1f} of processor time) against {:.1f} s ({:.1f})".format(*seconds, *whole_seconds),
            sep="; ",
            flush=True,
        )


def labels_of(rng: np.random.Generator, mix_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Draw each row's class from the mix at its time, which goes from 0 to 1."""
    mixes = mix_at(np.linspace(0, 1, ROWS)[:, None])
    return (rng.random((ROWS, 1)) > np.cumsum(mixes, axis=-1)[..., :-1]).sum(axis=1)


def with_new(part: np.ndarray | float) -> np.ndarray:
    return MIX * (1 - part) + NEW * part


def case(name: str, rng: np.random.Generator) -> pd.DataFrame:
    start = rng.uniform(0, 0.95)
    of_files = rng.dirichlet(1000 * MIX + 1e-9, FILES)
    mixes = {
        "a fifth unknown": lambda _: with_new(0.2),
        "a fifth unknown, near a class": lambda _: with_new(0.2),
        "files differ a little": lambda at: of_files[(at[:, 0] * (FILES - 1e-6)).astype(int)],
        "the mix moves with time": lambda at: MIX + (at - 0.5) * np.array([0.1, -0.1, 0, 0, 0]),
        "a new class in the last 3%": lambda at: with_new(at > 0.97),
        "a new class in a burst of 1.2%": lambda at: with_new((at > start) & (at < start + 0.012)),
    }
    labels = labels_of(rng, mixes.get(name, lambda _: MIX))
    if name == "sorted by class":
        labels.sort()
    if name == "each file sorted by class":
        labels.reshape(FILES, -1).sort()
    if name == "some files change part way":
        labels.reshape(FILES, -1)[rng.choice(FILES, 5), 10_000:] = 0
    centres = CENTRES.copy()
    if name.endswith("near a class"):
        centres[4] = [3, 0, 0, 0, 3.2]
    if name == "every class moved":
        centres += 0.5 * rng.normal(size=(5, 5))
    noise = 1.2 if name == "every class noisier" else 1
    return table(centres[labels] + noise * rng.standard_normal((ROWS, 5), np.float32))


def table(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values.astype(np.float32)).add_prefix("x")


def cases(root: Path, seeds: int) -> None:
    names = ["shuffled", "a fifth unknown", "a fifth unknown, near a class", "every class moved", "every class noisier"]
    names += ["files differ a little", "the mix moves with time", "sorted by class", "each file sorted by class"]
    names += [
        "a new class in the last 3%",
        "a new class in a burst of 1.2%",
        "some files change part way",
    ]
    tolerances = (0.01, 0.03)
    print("| Case |", *(f"Spared at {tolerance} | Embedded | Largest gap |" for tolerance in tolerances))
    causes: Counter[str] = Counter()
    held = []
    for name in names:
        outcomes = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            labels = rng.integers(4, size=20_000)
            source = table(CENTRES[labels] + rng.normal(size=(len(labels), 5))).assign(label=labels)
            model = osls.fit(source, "label", classifier="none", n_features=256, seed=seed)
            target = case(name, rng)
            for number, start in enumerate(range(0, ROWS, ROWS // FILES)):
                target[start : start + ROWS // FILES].to_parquet(root / f"{number:02}.parquet", use_dictionary=False)
            whole = figures(osls.estimate(model, root).to_dict()["estimates"][0])[0]
            for tolerance in tolerances:
                estimate = osls.estimate(model, root, tolerance=tolerance).to_dict()["estimates"][0]
                shares, low, high = figures(estimate)
                outcomes.append(
                    [estimate["rows_unread"] > 0, parts_read(estimate)[1], np.abs(shares - whole).max() / tolerance]
                )
                causes[estimate["diagnostics"]["read_in_full"] or "spared"] += 1
                held += ((low <= whole) & (whole <= high)).tolist() if estimate["rows_unread"] else []
        by_tolerance = np.reshape(outcomes, (seeds, len(tolerances), 3)).transpose(1, 2, 0)
        cells = (
            f"{spared.sum():.0f} | {np.median(read):.0%} | {gaps.max():.2f} |" for spared, read, gaps in by_tolerance
        )
        print(f"| {name} |", *cells, flush=True)
    print(f"{json.dumps(causes)}; {sum(held)} of the {len(held)} intervals of spared lakes hold the share of all rows")


if __name__ == "__main__":
    job, *given = sys.argv[1:] or ["lake"]
    with tempfile.TemporaryDirectory() as scratch:
        if job == "lake":
            big_lake(Path(*given or [scratch]))
        else:
            cases(Path(scratch), int(*given or [5]))
