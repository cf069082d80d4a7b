"""`solve` and `published`, beside the talk's literal formulas."""

import numpy as np
import pytest
from scipy import linalg

import osls_dask as osls
from tests import oracle

RIDGE = 1e-3


@pytest.fixture(scope="module")
def source():
    return oracle.table([700, 500, 600])


@pytest.fixture(scope="module")
def model(source):
    return osls.fit(source, "label", n_features=64, bandwidth=1.5, covariance_rows="all")


def literal(means, covariances, goal, weighting, closed_set):
    """With the D × D roots and pseudo-inverse that the product avoids."""
    shares = np.full(len(means), 1 / len(means))
    for _ in range(2):
        covariance = np.tensordot(shares / shares.sum(), covariances, 1) + RIDGE * np.eye(len(goal))
        m = np.eye(len(goal)) if weighting == "identity" else np.linalg.inv(linalg.sqrtm(covariance).real)
        if weighting == "optimal":
            values, vectors = np.linalg.eigh(m @ np.linalg.pinv(m @ means.T @ means @ m, rtol=1e-10) @ m)
            m = (vectors * np.sqrt(values.clip(0))).T
        shares = oracle.constrained_least_squares(m @ means.T, m @ goal, closed_set)
    return shares, np.trace(m @ covariance @ m.T) / np.linalg.eigvalsh(means @ m.T @ m @ means.T)[0]


def test_a_model_shows_its_features_and_their_moments(model, source):
    features = model.embed(source)
    np.testing.assert_allclose(features, oracle.features(model, source[["a", "b", "c"]])[:, :64], atol=1e-5)
    np.testing.assert_array_equal(model.embed(source[["a", "b", "c"]].to_numpy()), features)
    by_class = [features[source.label == label] for label in model.classes]
    assert model.counts.tolist() == [700, 500, 600]
    np.testing.assert_allclose(model.means, [one.mean(axis=0) for one in by_class], atol=1e-6)
    np.testing.assert_allclose(model.covariances, [np.cov(one.T, bias=True) for one in by_class], atol=1e-7)
    assert np.isnan(model.embed([[0, np.nan, 0], [0, 0, 0]])).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("counts", [[500, 300, 150, 200], [900, 0, 300]])
@pytest.mark.parametrize("closed_set", [False, True])
@pytest.mark.parametrize("weighting", ["optimal", "whitened", "identity"])
def test_both_entry_points_follow_the_formulas(model, weighting, closed_set, counts):
    target = oracle.table(counts, 1, labelled=False)
    moments = model.means, model.covariances, model.embed(target).mean(axis=0)
    shares, criterion = literal(*moments, weighting, closed_set)
    options = {"weighting": weighting, "ridge": RIDGE, "closed_set": closed_set}
    solved = osls.solve(*moments, **options)
    result = osls.estimate(model, target, published=True, covariance_rows="all", **options)
    diagnostics = oracle.entry(result)["diagnostics"]
    for found in ([*solved.shares, solved.unknown], oracle.shares(result)):
        np.testing.assert_allclose(found, [*shares, 1 - shares.sum()], atol=1e-5)
    assert [solved.criterion, diagnostics["criterion"]] == pytest.approx([criterion] * 2, rel=1e-4)
    delta_min = np.linalg.svd(model.means - model.means.mean(axis=0), compute_uv=False)[1] ** 2
    assert [solved.delta_min, diagnostics["delta_min"]] == pytest.approx([delta_min] * 2)
    assert diagnostics["unknown_unaligned"] == oracle.shares(result)[-1]


def test_the_intervals_are_the_delta_methods(model):
    target = oracle.table([500, 300, 150, 200], 1, labelled=False)
    features = model.embed(target)
    solved = osls.solve(model.means, model.covariances, features.mean(axis=0))
    noise = np.cov(features.T) / len(features) + np.tensordot(solved.shares**2 / model.counts, model.covariances, 1)
    deviations = np.sqrt(np.diag(solved.M @ noise @ solved.M.T))
    result = osls.estimate(model, target, published=True)
    frame = result.to_frame()[:3]
    np.testing.assert_allclose(frame.share, solved.shares, atol=1e-5)
    np.testing.assert_allclose(frame.high - frame.share, 1.96 * deviations, rtol=0.01)
    for shown in (repr(result), result._repr_html_()):
        assert "Δ_min" in shown
        assert f"{solved.criterion:.4g}" in shown


def test_it_serves_groups_summaries_clusters_and_arrays(model, source, client):
    target = oracle.table([500, 300, 150, 200], 1, labelled=False).assign(day=lambda rows: rows.index % 2)
    days = [
        osls.solve(model.means, model.covariances, model.embed(day).mean(axis=0)) for _, day in target.groupby("day")
    ]
    expected = [share for day in days for share in [*day.shares, day.unknown]]
    for given in (target, osls.summarize(model, target, by="day")):
        result = osls.estimate(model, given, by="day", published=True, client=client)
        np.testing.assert_allclose(oracle.shares(result), expected, atol=1e-5)
    quantifier = osls.Quantifier(published=True, like=model).fit(source[["a", "b", "c"]], source.label)
    np.testing.assert_allclose(quantifier.predict(target[target.day == 0]), days[0].shares, atol=1e-5)


def test_the_ridge_reaches_the_robust_estimator_too(model):
    target = oracle.table([500, 300, 150, 200], 1, labelled=False)
    automatic = osls.estimate(model, target, align="off")
    ridge = oracle.entry(automatic)["diagnostics"]["ridge"]
    same, larger = (oracle.shares(osls.estimate(model, target, align="off", ridge=k * ridge)) for k in (1, 1000))
    np.testing.assert_allclose(same, oracle.shares(automatic), atol=1e-9)
    assert np.abs(larger - same).max() > 1e-3


def test_what_is_not_the_published_estimator_is_refused(model, source):
    for options in ({"weighting": "robust"}, {"align": "on"}, {"ridge": -1}):
        with pytest.raises(osls.InputError, match=f"{next(iter(options))} must be"):
            osls.estimate(model, source, published=True, **options)
    goal = model.means[0]
    faults = {
        "these means need": (model.means.T, model.covariances, goal),
        "NaN": (model.means, model.covariances, goal * np.nan),
        "negative variance": (model.means, -model.covariances, goal),
    }
    for message, arrays in faults.items():
        with pytest.raises(osls.InputError, match=message):
            osls.solve(*arrays)
