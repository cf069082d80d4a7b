"""How often `compare` calls a difference where there is none, and how often it finds one of 20 points.

    python benchmarks/compare.py

The results are simulated, and no rows are read: each patient has true shares of their own, and an estimate from 5,000
rows. The shares of one study are drawn evenly from all that are possible, so many are rare.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy import special

import osls_dask as osls

ROWS = 5000
SIZES = [(2, 2), (3, 3), (6, 6), (3, 12), (20, 20), (4, 4, 4, 4)]  # patients in each condition
CLASSES = (2, 5, 30)
Draw = Callable[[np.random.Generator, np.ndarray, list[int]], list[np.ndarray]]


def dirichlet(*concentrations: float) -> Draw:
    """The first is the baseline's, and the last that of the other conditions."""
    return lambda rng, means, sizes: [
        rng.dirichlet(concentrations[-1 if place else 0] * means[place], size) for place, size in enumerate(sizes)
    ]


def log_normal(deviation: float, of_patient: float = 0, freedom: float = 1e6) -> Draw:
    """`of_patient` is a spread that stays with a patient under every condition."""

    def draw(rng: np.random.Generator, means: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
        own = of_patient * rng.normal(size=(max(sizes), means.shape[1]))
        return [
            special.softmax(np.log(mean) + own[:size] + deviation * rng.standard_t(freedom, own[:size].shape), axis=1)
            for mean, size in zip(means, sizes, strict=True)
        ]

    return draw


VARIATIONS = {
    "Dirichlet(50)": dirichlet(50),
    "Dirichlet(10)": dirichlet(10),
    "Dirichlet(50) against (200)": dirichlet(50, 200),
    "Dirichlet(20) against (400)": dirichlet(20, 400),
    "Log-normal, 0.3": log_normal(0.3),
    "Log-normal, 1": log_normal(1),
    "Heavy tails": log_normal(0.3, freedom=3),
    "Paired": log_normal(0.15, of_patient=0.6),
}


def result_of(rng: np.random.Generator, conditions: list[np.ndarray]) -> dict:
    """Patients are numbered from 0 in each condition, whether or not they are the same."""
    estimates = []
    for value, patients in enumerate(conditions):
        for patient, truth in enumerate(patients):
            shares = rng.multinomial(ROWS, truth / truth.sum()) / ROWS
            margins = 1.96 * np.sqrt((shares * (1 - shares) + 1 / ROWS) / ROWS)
            figures = np.column_stack([shares, shares - margins, shares + margins]).clip(0, 1).tolist()
            *known, unknown = (dict(zip(("share", "low", "high"), row, strict=True)) for row in figures)
            classes = [{"label": label, **part} for label, part in enumerate(known)]
            estimates.append({"group": {"arm": value, "patient": patient}, "classes": classes, "unknown": unknown})
    return {"estimates": estimates}


def calls(rng: np.random.Generator, draw: Draw, means: np.ndarray, sizes: list[int]) -> list[bool]:
    report = osls.compare(result_of(rng, draw(rng, means, sizes)), between="arm", baseline=0).to_dict()
    return [row["p_value"] < 0.05 for one in report["comparisons"] for row in one["differences"]]


def false_calls(draw: Draw, sizes: list[int], n_classes: int, studies: int) -> float:
    rng = np.random.default_rng([n_classes, *sizes])
    means = rng.dirichlet(np.ones(n_classes + 1), studies)
    return float(np.mean([any(calls(rng, draw, np.tile(mean, (len(sizes), 1)), sizes)) for mean in means]))


def found(draw: Draw, n_classes: int, studies: int) -> float:
    """The first class goes from 20% to 40%, with six patients a side."""
    rng = np.random.default_rng(n_classes)
    means = np.array([[share, *np.full(n_classes, (1 - share) / n_classes)] for share in (0.2, 0.4)])
    return float(np.mean([calls(rng, draw, means, [6, 6])[0] for _ in range(studies)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300, help="For each size and each number of classes.")
    studies = parser.parse_args().studies
    print("| Patients vary as |", " | ".join(" v ".join(map(str, sizes)) for sizes in SIZES), "| Worst | Found |")
    for name, draw in VARIATIONS.items():
        rates = np.array([[false_calls(draw, list(sizes), count, studies) for count in CLASSES] for sizes in SIZES])
        cells = [f"{rate:.1%}" for rate in [*rates.mean(axis=1), rates.max()]]
        powers = ", ".join(f"{found(draw, count, studies):.0%}" for count in CLASSES)
        print(f"| {name} |", " | ".join(cells), f"| {powers} |", flush=True)


if __name__ == "__main__":
    main()
