"""The method in plain float64 NumPy, to check the product against, and data to check it on."""

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.spatial.distance import cdist

from osls_dask.maths.classifier.estimator import ClassifierEstimator
from osls_dask.maths.features.design import TrainingRows, design_feature_map
from osls_dask.maths.fits import Estimators, Fits, TargetSummary
from osls_dask.maths.solve import solve
from osls_dask.maths.summaries.key_summary import KeySummary
from osls_dask.maths.summaries.moments import Moments
from osls_dask.maths.summaries.symmetric import pack
from osls_dask.options import EstimateOptions, FitOptions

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
    phases = standardised[:, : block.bases.shape[2]] @ block.frequencies.T
    return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(phases.shape[1])


def folds(block, standardised):
    return (
        np.floor(standardised[:, : len(block.router)].astype(np.float32).astype(float) @ block.router).astype(int) % 4
    )


def network(block, standardised):
    values, fold = np.clip(standardised[:, : len(block.router)], -10, 10), folds(block, standardised)
    if block.hidden.size:
        values = np.maximum(np.einsum("nud,nd->nu", block.hidden[fold, :, :-1], values) + block.hidden[fold, :, -1], 0)
    return special.softmax(np.einsum("ncd,nd->nc", block.output[fold, :, :-1], values) + block.output[fold, :, -1], 1)


def forest(block, standardised):
    at, rows = block.roots[folds(block, standardised)], np.arange(len(standardised))[:, None]
    while (block.lefts[at] != at).any():
        at = block.lefts[at] + (standardised.astype(np.float32)[rows, block.columns[at]] > block.thresholds[at])
    parts = (block.votes[at][:, :, None] == block.classes).mean(axis=1)
    return np.hstack([np.maximum(parts - knot, 0) / (1 - knot) for knot in block.knots])


def copied(block, standardised):
    return standardised[:, int(block.span[0]) : int(block.span[1])]


def kernel(name, x, y, bandwidth, degree=3, coef0=1):
    """The exact kernel matrix."""
    return {
        "gaussian": lambda: np.exp(-cdist(x, y, "sqeuclidean") / (2 * bandwidth**2)),
        "laplacian": lambda: np.exp(-cdist(x, y, "cityblock") / bandwidth),
        "cauchy": lambda: 1 / (1 + cdist(x, y, "sqeuclidean") / bandwidth**2),
        "linear": lambda: x @ y.T,
        "polynomial": lambda: (x @ y.T / bandwidth**2 + coef0) ** degree,
        "sigmoid": lambda: np.tanh(x @ y.T / bandwidth**2 + coef0),
        "energy": lambda: np.add.outer(np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1)) - cdist(x, y),
    }[name]()


def nystroem(block, standardised):
    (gamma, coef0, degree), rows = block.constants, standardised[:, : block.landmarks.shape[1]]
    return kernel(block.kind, rows, block.landmarks, gamma**-0.5, degree, coef0) @ block.whitener


def mapped(feature_map, standardised):
    forms = {"fourier": fourier, "network": network, "forest": forest, "linear": copied, "scores": copied}
    return np.hstack(
        [forms.get(block.kind, nystroem)(block, standardised.astype(float)) for block in feature_map.with_features]
    )


def features(model, rows):
    encoding = model._contents.encoding
    return mapped(model._contents.feature_map, (np.asarray(rows, float) - encoding.centre) / encoding.scale)


def standardised(rows, like=None):
    like = rows if like is None else like
    return (rows - np.median(like, axis=0)) / like.std(axis=0)


def designed(rows, classes, set_aside=False, n_scores=0, **options):
    """The product's feature map for standardised rows."""
    training = TrainingRows(rows, classes, np.broadcast_to(set_aside, len(rows)))
    return design_feature_map(training, FitOptions(**options), n_scores)


def moments(values):
    return Moments(len(values), values.mean(axis=0), pack(np.cov(values.T, bias=True)))


def summary(values):
    return KeySummary.of_one_pass(len(values), values.sum(axis=0), (moments(values[::2]), moments(values[1::2])))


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


def solved(source, target, **options):
    """Solve a target's summary by the kernel estimator alone, from a prepared source."""
    estimators = Estimators(source, None, ClassifierEstimator(None, source.classes, np.ones(0, bool)), None, None)
    return solve(Fits(estimators, TargetSummary(target)), EstimateOptions(align="off", **options))
