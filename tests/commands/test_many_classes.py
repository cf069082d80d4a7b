"""Wide rows and many small classes, which are read by their neighbours."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests.worlds import outcome

COLUMNS = 96
FEW_FEATURES = {"n_features": 128}  # so that 140 classes are more than the features, and 70 are not


def topics(seed, n_classes, count=None, each=30, strays=0, shift=0.0, noise=1.0):
    """Unit vectors about a centre for each class. A stray has a centre of its own, and the label -1."""
    centres = np.random.default_rng(0).normal(size=(n_classes, COLUMNS))
    rng = np.random.default_rng([seed, 1])
    if count is None:
        labels = np.repeat(np.arange(n_classes), each)
    else:
        labels = rng.choice(n_classes, count - strays, p=rng.dirichlet(np.full(n_classes, 3)))
    values = np.vstack([centres[labels], rng.normal(size=(strays, COLUMNS))])
    values += noise * rng.normal(size=values.shape) + shift * rng.normal(size=COLUMNS)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    return pd.DataFrame({"vector": list(values.astype("f4")), "label": np.append(labels, np.full(strays, -1))})


@pytest.fixture(scope="module", params=[(4, 400), (70, 30), (140, 30)], ids=["few", "pooled", "beyond"])
def fitted(request):
    n_classes, each = request.param
    return osls.fit(topics(0, n_classes, each=each), "label", classifier="none", **FEW_FEATURES), n_classes


@pytest.fixture(scope="module")
def beyond():
    return osls.fit(topics(0, 140), "label", **FEW_FEATURES)


@pytest.mark.parametrize("strays", [0, 100, 400])
def test_scattered_strays_are_counted(fitted, strays):
    model, n_classes = fitted
    found = outcome(model, topics(1, n_classes, 2000, strays=strays))
    assert found.error < 0.03
    assert found.low[-1] <= found.truth[-1] <= found.high[-1] < found.truth[-1] + 0.08
    assert (found.low[-1] > 0.02) == bool(strays)
    assert set(found.warnings) <= {"few-class-rows", *["drift-or-new"] * bool(strays)}


@pytest.mark.parametrize("drift", [{"shift": 0.5}, {"noise": 1.2}])
def test_drift_raises_no_alarm(fitted, drift):
    model, n_classes = fitted
    found = outcome(model, topics(2, n_classes, 2000, **drift))
    assert found.low[-1] < 0.02
    assert found.error < 0.1
    assert found.warnings.keys() & {"classes-changed", "features-moved"}


def test_a_flood_of_strays_never_passes_for_drift_unsaid(fitted):
    model, n_classes = fitted
    found = outcome(model, topics(3, n_classes, 2000, strays=1600))
    assert found.low[-1] <= 0.8 <= found.high[-1] + 0.005
    assert found.error < 0.05 or "drift-or-new" in found.warnings


@pytest.mark.service
def test_explain_lists_the_strays(fitted):
    model, n_classes = fitted
    listed = osls.explain(model, topics(4, n_classes, 2000, strays=200), keep=["label"], top=50).to_frame()
    assert (listed.label == -1).mean() > 0.9


def test_files_and_summaries_give_the_same_answer(fitted, tmp_path):
    model, n_classes = fitted
    target = topics(5, n_classes, 1200, strays=200)
    model.save(tmp_path / "model.osls")
    for half in (0, 1):
        osls.summarize(model, target[half::2]).save(tmp_path / f"{half}.summary")
    merged = osls.merge([tmp_path / "0.summary", tmp_path / "1.summary"])
    direct = osls.estimate(model, target).to_frame().share
    np.testing.assert_allclose(osls.estimate(tmp_path / "model.osls", target).to_frame().share, direct, atol=1e-9)
    np.testing.assert_allclose(osls.estimate(tmp_path / "model.osls", merged).to_frame().share, direct, atol=0.005)


def test_many_small_classes_share_a_covariance_even_after_a_merge(beyond, tmp_path):
    merged = osls.merge([beyond, osls.fit(topics(6, 140, each=12), "label", like=beyond)])
    merged.save(tmp_path / "model.osls")
    own_covariances = 140 * 128 * 129 * 8
    assert (tmp_path / "model.osls").stat().st_size < own_covariances / 3
    assert outcome(osls.load(tmp_path / "model.osls"), topics(7, 140, 2000, strays=400)).error < 0.03


def test_a_cluster_gives_the_same_shares_for_each_group(beyond, client):
    days = pd.concat([topics(8 + day, 140, 1000, strays=200 * day).assign(day=day) for day in range(2)])
    model = osls.fit(topics(0, 140), "label", client=client, **FEW_FEATURES)
    on_cluster = osls.estimate(model, days, by="day", client=client).to_frame()
    np.testing.assert_allclose(on_cluster.share, osls.estimate(beyond, days, by="day").to_frame().share, atol=1e-6)
    np.testing.assert_allclose(on_cluster[on_cluster.kind == "unknown"].share, [0, 0.2], atol=0.02)


def test_the_closed_set_is_contradicted_by_strays(beyond):
    assert outcome(beyond, topics(9, 140, 2000), closed_set=True).error < 0.01
    found = outcome(beyond, topics(9, 140, 2000, strays=400), closed_set=True)
    assert found.high[-1] == 0
    assert "closed-set-contradicted" in found.warnings


def test_tiny_classes_leave_the_alarm_on():
    source = topics(0, 140)
    source = source[(source.label >= 3) | (source.groupby("label").cumcount() < 3 + 2 * source.label)]
    found = outcome(osls.fit(source, "label", **FEW_FEATURES), topics(10, 140, 2000, strays=400))
    assert found.low[-1] > 0.1
    assert found.error < 0.05
    assert found.is_covered


def test_refusals_do_not_advise_what_memory_would_refuse(beyond):
    with pytest.raises(osls.InputError, match=r"default kernel .* and no bandwidth"):
        osls.fit(topics(0, 140), "label", kernel="laplacian", **FEW_FEATURES)
    with pytest.raises(osls.InputError, match="without like"):
        osls.fit(topics(0, 150), "label", like=beyond)
    with pytest.raises(osls.InputError, match=r"Leave weighting .* at 'robust'"):
        osls.estimate(beyond, topics(1, 140, 100), weighting="optimal")
