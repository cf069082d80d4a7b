import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.published import optimal_m
from tests import oracle


def random_problem(seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(12, 30))
    means, covariance = rng.normal(size=(12, 4)), factor @ factor.T
    whitener = np.linalg.inv(linalg.sqrtm(covariance))
    middle = np.linalg.pinv(whitener @ means @ means.T @ whitener, rtol=1e-10)
    return means, covariance, whitener, middle, optimal_m(means, np.linalg.solve(covariance, means))[0]


@given(st.integers(0, 10**6))
def test_m_matches_the_literal_pseudo_inverse_formula(seed):
    _, _, whitener, middle, m = random_problem(seed)
    np.testing.assert_allclose(m.T @ m, whitener @ middle @ whitener, atol=1e-8)


@given(st.integers(0, 10**6))
def test_no_rival_has_a_smaller_criterion(seed):
    means, covariance, whitener, middle, m = random_problem(seed)

    def criterion(rival):
        return np.trace(rival @ covariance @ rival.T) / np.linalg.eigvalsh((rival @ means).T @ rival @ means)[0]

    rng = np.random.default_rng(seed + 1)
    rivals = [np.eye(12), whitener, *rng.normal(size=(20, 7, 12)), *(m + 0.01 * rng.normal(size=(20, 4, 12)))]
    assert criterion(m) == pytest.approx(np.trace(middle))
    assert criterion(m) < min(map(criterion, rivals))


@pytest.fixture(scope="module")
def embedded():
    rows, classes = oracle.draw([600] * 3)
    feature_map = oracle.designed(oracle.standardised(rows), classes, n_features=64, classifier="none")
    source = oracle.mapped(feature_map, oracle.standardised(rows))
    target = oracle.mapped(feature_map, oracle.standardised(oracle.draw([900, 400, 0, 150], seed=1)[0], like=rows))
    return [source[classes == k] for k in range(3)], target, feature_map


def solve(embedded, **options):
    source, target, feature_map = embedded
    summaries = [oracle.summary(values) for values in source]
    prepared = PreparedSource.prepare(summaries, feature_map, np.ones(3), options["closed_set"])
    return oracle.solved(prepared, oracle.summary(target), **options)


@pytest.mark.parametrize("closed_set", [False, True])
def test_identity_is_plain_feature_matching(embedded, closed_set):
    means, goal = np.stack([values.mean(axis=0) for values in embedded[0]], axis=1), embedded[1].mean(axis=0)
    found = solve(embedded, weighting="identity", closed_set=closed_set)
    np.testing.assert_allclose(found.shares[:3], oracle.constrained_least_squares(means, goal, closed_set), atol=1e-6)

    centred = means - means.mean(axis=1, keepdims=True)
    delta = np.sort(np.linalg.svd(centred, compute_uv=False) ** 2)[1]
    class_std = found.shares[:3] @ [values.var(axis=0).sum() for values in embedded[0]] / found.shares[:3].sum()
    criterion, rate = class_std / np.linalg.eigvalsh(means.T @ means)[0], 600**-0.5 + 1450**-0.5
    assert found.diagnostics["delta_min"] == pytest.approx(delta)
    assert found.diagnostics["bound_closed_set"] == pytest.approx(rate / delta**0.5)
    assert found.diagnostics["criterion"] == pytest.approx(criterion, rel=0.01)
    assert found.diagnostics["bound_weighted"] == pytest.approx(criterion**0.5 * rate + 1 / 600 + 1 / 1450, rel=0.01)
    assert found.diagnostics["mmd"] == pytest.approx(np.linalg.norm(goal - means @ found.shares[:3]))


@pytest.mark.parametrize("closed_set", [False, True])
@pytest.mark.parametrize("weighting", ["optimal", "whitened"])
def test_cross_fitted_weightings_follow_the_formulas(embedded, weighting, closed_set):
    source, target, _ = embedded
    found = solve(embedded, weighting=weighting, closed_set=closed_set)
    means = [np.stack([values[half::2].mean(axis=0) for values in source], axis=1) for half in (0, 1)]
    shares = np.full(3, 1 / 3)
    for _ in range(2):
        response = reading = gram = 0
        for half in (0, 1):
            covariances = [np.cov(values[half::2].T, bias=True) for values in source]
            covariance = np.tensordot(shares / shares.sum(), covariances, 1)
            precision = np.linalg.inv(covariance + found.diagnostics["ridge"] * np.eye(64))
            m = np.linalg.inv(means[half].T @ precision @ means[half]) @ means[half].T @ precision
            response, reading = response + m @ means[1 - half], reading + m @ target[1 - half :: 2].mean(axis=0)
            gram = gram + means[half].T @ precision @ means[half]
        metric = np.linalg.inv(response) if weighting == "optimal" else linalg.sqrtm(gram / np.trace(gram))
        shares = oracle.constrained_least_squares(metric @ response, metric @ reading, closed_set)
    np.testing.assert_allclose(found.shares[:3], shares, atol=1e-5)
