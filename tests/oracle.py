"""The method in plain float64 NumPy, to check the product against, and data to check it on."""

import numpy as np
import pandas as pd
from scipy import optimize

from osls_dask.maths.summary import KeySummary, Moments, pack

CENTRES = np.array([[0, 0, 0], [3, 0, 1], [0, 3, -1], [12, 12, 12]], float)  # the last is never in a source
NAMES = np.array(["ant", "bee", "cat", "new"])


def draw(counts, seed=0, centres=CENTRES):
    """Rows sorted by class, and their classes."""
    classes = np.repeat(np.arange(len(counts)), counts)
    return centres[classes] + np.random.default_rng(seed).normal(size=(len(classes), centres.shape[1])), classes


def table(counts, seed=0, labelled=True):
    rows, classes = draw(counts, seed)
    frame = pd.DataFrame(rows, columns=["a", "b", "c"])
    return frame.assign(label=NAMES[classes]) if labelled else frame


def fourier(block, standardised):
    phases = standardised @ block.frequencies.T
    return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(phases.shape[1])


def mapped(feature_map, standardised):
    return np.hstack([fourier(block, standardised.astype(float)) for block in feature_map.blocks])


def features(feature_map, rows):
    return mapped(feature_map, (np.asarray(rows, float) - feature_map.scaling.centre) / feature_map.scaling.scale)


def moments(values):
    return Moments(len(values), values.mean(axis=0), pack(np.cov(values.T, bias=True)))


def summary(values):
    return KeySummary.finish(len(values), values.sum(axis=0), (moments(values[::2]), moments(values[1::2])))


def constrained_least_squares(design, goal, closed_set):
    size = design.shape[1]
    found = optimize.minimize(
        lambda a: ((design @ a - goal) ** 2).sum(),
        np.full(size, 1 / size),
        jac=lambda a: 2 * design.T @ (design @ a - goal),
        method="SLSQP",
        bounds=[(0, 1)] * size,
        constraints={"type": "eq" if closed_set else "ineq", "fun": lambda a: 1 - a.sum()},
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    return found.x


def shares(result):
    return result.to_frame()["share"].to_numpy()


def entry(result):
    return result.to_dict()["estimates"][0]


def codes(result):
    return [warning["code"] for warning in entry(result)["warnings"]]
