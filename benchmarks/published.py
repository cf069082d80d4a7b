"""The experiments of Dussap's talk (2024), run again, with our default beside the published methods.

    python benchmarks/published.py [--worlds 8]

The talk gives neither its generator nor its error measure, so these are ours. Five Gaussian classes of unit variance,
2,000 source rows each, and 10,000 target rows at uneven shares. The unknown rows are one more Gaussian, 10 (distant)
or 2 (nearby) deviations from the nearest class. The error is 100 ‖α̂ − α‖₂ over the known classes.

Each published method gets, in each column of a table, the bandwidth and ridge that turn out best there. The default
gets no such help.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import osls_dask as osls

CLASSES, SOURCE_ROWS, TARGET_ROWS = 5, 2000, 10_000
DIMENSIONS, UNKNOWN, DISTANCES = (2, 5, 10), (0.2, 0.5, 0.7), {"distant": 10, "nearby": 2}
BANDWIDTHS, RIDGES = (0.125, 0.25, 0.5, 1, 2), (0.01, 0.1, 1, 30, 1000)  # times √d, and times the automatic ridge
TALK = {"Classifier": ("Classifier", "identity"), "KME": ("KME", "identity"), "VA-KME": ("KME", "optimal")}


class World:
    def __init__(self, d: int, seed: int) -> None:
        self.d, self.rng = d, np.random.default_rng([d, seed])
        self.centres = self.rng.normal(size=(CLASSES, d)) * max(3.5 / d**0.5, 1.3)
        self.known, self.direction = self.rng.dirichlet(np.full(CLASSES, 2.0)), self.rng.normal(size=d)

    def draw(self, counts: np.ndarray, distance: float = 0) -> tuple[np.ndarray, np.ndarray]:
        unknown = self.centres[0].copy()
        while np.linalg.norm(self.centres - unknown, axis=1).min() < distance:
            unknown += 0.05 * self.direction / np.linalg.norm(self.direction)
        classes = np.repeat(np.arange(len(counts)), counts)
        return np.vstack([self.centres, unknown])[classes] + self.rng.normal(size=(len(classes), self.d)), classes

    def targets(self) -> Iterator[tuple[str, float, np.ndarray, np.ndarray]]:
        for table, unknown in [("none", 0), *((table, share) for table in DISTANCES for share in UNKNOWN)]:
            counts = np.round(np.append(self.known * (1 - unknown), unknown) * TARGET_ROWS).astype(int)
            yield table, unknown, self.draw(counts, DISTANCES.get(table, 0))[0], counts[:-1] / counts.sum()


def embeddings(d: int) -> Iterator[tuple[str, float, dict[str, object]]]:
    yield "Classifier", 0, {"kernel": "none", "classifier": "linear"}
    yield "Mean", 0, {"kernel": "linear"}
    for bandwidth in BANDWIDTHS:
        yield "KME", bandwidth, {"bandwidth": bandwidth * d**0.5}
        yield "Classifier + KME", bandwidth, {"bandwidth": bandwidth * d**0.5, "classifier": "linear"}


def published(model: osls.Model, rows: np.ndarray, closed_set: bool) -> Iterator[tuple[str, float, np.ndarray]]:
    """The shares for each weighting and ridge."""
    solve = partial(osls.solve, model.means, model.covariances, model.embed(rows).mean(axis=0), closed_set=closed_set)
    plain = solve("identity")
    yield "identity", 0, plain.shares
    for multiple in RIDGES:
        for weighting in ("optimal", "whitened") if closed_set else ("optimal",):
            yield weighting, multiple, solve(weighting, ridge=multiple * plain.ridge).shares


def errors(world: World, seed: int) -> Iterator[tuple[object, ...]]:
    source, targets = world.draw(np.full(CLASSES, SOURCE_ROWS)), list(world.targets())
    default = osls.Quantifier(seed=seed).fit(*source)
    for table, unknown, rows, truth in targets:
        yield world.d, table, unknown, "Default", "robust", 0, 0, 100 * np.linalg.norm(default.predict(rows) - truth)
    closed = [("closed", *targets[0][1:])] * (world.d >= CLASSES)  # the mean needs as many columns
    for name, bandwidth, options in embeddings(world.d):
        model = osls.Quantifier(seed=seed, **options).fit(*source).model_
        for table, unknown, rows, truth in [*targets * (name in ("Classifier", "KME")), *closed]:
            for weighting, ridge, shares in published(model, rows, table == "closed"):
                yield world.d, table, unknown, name, weighting, bandwidth, ridge, 100 * np.linalg.norm(shares - truth)


def measure(case: tuple[int, int]) -> list[tuple[object, ...]]:
    with threadpool_limits(1):
        return list(errors(World(*case), case[1]))


def at_its_best(records: pd.DataFrame) -> pd.DataFrame:
    """For each method and dimension, the records of the bandwidth and ridge with the least mean error."""
    method = ["d", "embedding", "weighting"]
    means = records.groupby([*method, "bandwidth", "ridge"], as_index=False).error.mean()
    return records.merge(means.loc[means.groupby(method).error.idxmin()].drop(columns="error"))


def main(worlds: int) -> None:
    names = ["d", "table", "unknown", "embedding", "weighting", "bandwidth", "ridge", "error"]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = [record for part in pool.map(measure, product(DIMENSIONS, range(worlds))) for record in part]
    records = pd.DataFrame(found, columns=names)
    methods = {pair: name for name, pair in (TALK | {"Default": ("Default", "robust")}).items()}
    for table in DISTANCES:
        best = at_its_best(records[records.table.isin(["none", table])])
        best = best.assign(method=[methods.get(pair) for pair in zip(best.embedding, best.weighting, strict=True)])
        print(f"Unknown rows {table}", best.pivot_table("error", ["unknown", "method"], "d").round(2), sep="\n")
        print("Mean over the table:", best.groupby("method").error.mean().round(2).to_dict())
        print(best.groupby(["method", "d"])[["bandwidth", "ridge"]].first().loc[["KME", "VA-KME"]].T, end="\n\n")
    best = at_its_best(records[records.table == "closed"])
    kme = records[(records.embedding == "KME") & (records.weighting == "optimal") & (records.bandwidth == 0.5)]
    print(
        "VA-KME by its ridge, at a bandwidth of √d / 2", kme.pivot_table("error", "table", "ridge").round(2), sep="\n"
    )
    print("Closed set, in 5 and 10 dimensions", best.pivot_table("error", "embedding", "weighting").round(2), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=8, help="for each dimension")
    main(parser.parse_args().worlds)
