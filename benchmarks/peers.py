"""Quantifier beside QuaPy's EMQ and PACC and scikit-learn's RBFSampler, on arrays in memory.

    python benchmarks/peers.py

Each method runs in a process of its own, on a million labelled and ten million unlabelled float32 rows of
10 columns and 10 classes, with nothing unknown. Times leave out imports and making the data.
"""

import json
import sys
import time
from typing import Any, Self

import numpy as np
from measure import measure
from scipy import optimize
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression

CLASSES = COLUMNS = 10
METHODS = ("data alone", "Quantifier", "EMQ", "PACC", "RBFSampler")


class BlockedSampler:
    """Unweighted matching of 512 random Fourier features."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.sampler = RBFSampler(gamma=0.1, n_components=512, random_state=0).fit(x[:10])
        self.means = np.stack([self.mean(x[y == label]) for label in range(CLASSES)], axis=1)
        return self

    def mean(self, x: np.ndarray) -> np.ndarray:
        blocks = (x[start : start + 2048] for start in range(0, len(x), 2048))
        return sum(self.sampler.transform(block).sum(axis=0).astype(float) for block in blocks) / len(x)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return optimize.nnls(self.means, self.mean(x))[0]


def build(method: str) -> Any:
    if method == "Quantifier":
        from osls_dask import Quantifier

        return Quantifier()
    if method == "RBFSampler":
        return BlockedSampler()
    from quapy.method import aggregative

    return getattr(aggregative, method)(LogisticRegression())


def draw(counts: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.permutation(np.repeat(np.arange(CLASSES, dtype=np.int8), counts))
    rows = rng.standard_normal((len(labels), COLUMNS), np.float32)
    for start in range(0, len(rows), 100_000):
        rows[start : start + 100_000] += centres[labels[start : start + 100_000]]
    return rows, labels


def run(method: str) -> dict[str, float]:
    rng = np.random.default_rng(0)
    centres, counts = rng.normal(size=(CLASSES, COLUMNS)), rng.multinomial(10**7, rng.dirichlet(np.full(CLASSES, 2)))
    source, (target, _) = draw(np.full(CLASSES, 100_000), centres, rng), draw(counts, centres, rng)
    if method == METHODS[0]:
        time.sleep(1)
        return {}
    quantifier, started = build(method), time.perf_counter()
    quantifier.fit(*source)
    fitted = time.perf_counter()
    shares = quantifier.predict(target)
    error = 50 * (np.abs(shares - counts / counts.sum()).sum() + abs(1 - shares.sum()))
    return {"fit s": fitted - started, "predict s": time.perf_counter() - fitted, "error, points": float(error)}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(run(sys.argv[1])))
    else:
        for name in METHODS:
            done = measure(__file__, name)
            figures = "".join(f"; {key} {value:.2f}" for key, value in json.loads(done.output).items())
            print(f"{name:12} peak {done.driver_mb:5.0f} MB{figures}", flush=True)
