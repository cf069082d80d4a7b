import dataclasses
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import osls_dask as osls
from osls_dask.backends.cpu import CpuBackend
from osls_dask.maths.features import classifiers
from osls_dask.maths.features.classifiers import HIDDEN_UNITS, train_forest, train_network
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.networks import train_on_sample
from osls_dask.options import WEIGHTINGS
from tests import oracle

KNOWN = oracle.table([2500, 1500, 1000], 1)


def trained(name, rows, classes):
    rng = np.random.default_rng(0)
    if name == "forest":
        return train_forest(rows, classes, rng)
    return train_network(rows, classes, HIDDEN_UNITS if name == "network" else 0, rng)


def compiled(block, rows):
    """Each row's features, from the compiled code."""
    backend = CpuBackend(FeatureMap(rows.shape[1], (block,)))
    return backend.start_sums(rows.T.astype(np.float32, order="C"), np.arange(len(rows) + 1))()


def test_a_network_with_no_hidden_layer_is_scikit_learn_s_logistic_regression():
    rows, classes = oracle.draw([300, 200, 100])
    rows = (rows + 3 * np.random.default_rng(0).normal(size=rows.shape)).astype(np.float32) / 3
    network = train_on_sample(rows, classes, [3], 5.0, np.random.default_rng(0))
    expected = LogisticRegression(C=1 / 5.0, tol=1e-8).fit(rows, classes).predict_proba(rows)
    np.testing.assert_allclose(network.probabilities(rows), expected, atol=3e-3)


@pytest.mark.parametrize("name", ["linear", "network", "forest"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_row_gets_the_answer_of_a_model_that_never_saw_it(monkeypatch, name, n_classes):
    fits, real_fit = [], RandomForestClassifier.fit

    def train(x, *rest):
        fits.append((train_on_sample(x, *rest), x))
        return fits[-1][0]

    monkeypatch.setattr(
        RandomForestClassifier, "fit", lambda model, x, y: fits.append((model, x)) or real_fit(model, x, y)
    )
    monkeypatch.setattr(classifiers, "train_on_sample", train)
    rows, classes = oracle.draw([150] * n_classes)
    rows, classes = np.tile(rows, (2, 1)).astype(np.float32), np.tile(classes, 2)  # copies must not leak either
    found = compiled(trained(name, rows, classes), rows)[:, :n_classes]
    checked = 0
    for model, trained_on in fits:
        unseen = ~np.isin(rows[:, 0], trained_on[:, 0])
        if name == "forest":
            expected = np.mean([np.eye(n_classes)[t.predict(rows[unseen]).astype(int)] for t in model.estimators_], 0)
        else:
            expected = model.probabilities(rows[unseen])
        np.testing.assert_allclose(found[unseen], expected, atol=1e-5)
        checked += unseen.sum()
    assert checked == len(rows)


def test_a_forest_that_memorises_noise_invents_no_unknown_share():
    rng = np.random.default_rng(0)
    quantifier = osls.Quantifier(classifier="forest", n_features=64)
    quantifier.fit(rng.normal(size=(3000, 5)) + np.arange(3000)[:, None] % 2 * 0.7, np.arange(3000) % 2)
    entry = oracle.entry(
        quantifier.estimate(rng.normal(size=(20_000, 5)) + (np.arange(20_000)[:, None] % 4 == 0) * 0.7)
    )
    assert entry["classes"][1]["share"] == pytest.approx(0.25, abs=0.06)
    assert (entry["unknown"]["low"], entry["diagnostics"]["misfit_significant"]) == (0, False)


@pytest.mark.service
@pytest.mark.parametrize("classifier", ["auto", "linear", "forest"])
@pytest.mark.parametrize("kernel", ["none", "gaussian"])
def test_every_weighting_on_a_cluster_and_through_a_file(lake, client, tmp_path, classifier, kernel):
    options = {"classifier": classifier, "kernel": kernel, "n_features": 128}
    osls.fit(lake / "source", "label", client=client, **options).save(tmp_path / "m")
    model = osls.load(tmp_path / "m")
    for weighting in WEIGHTINGS:
        result = osls.estimate(model, KNOWN, weighting=weighting, closed_set=True)
        np.testing.assert_allclose(oracle.shares(result), [0.5, 0.3, 0.2, 0], atol=0.015)
        assert oracle.codes(result) == []
    result = osls.estimate(model, lake / "target", client=client)
    if kernel == "none":
        assert "no-kernel" in oracle.codes(result)
    else:
        np.testing.assert_allclose(oracle.shares(result), [0.4, 0.25, 0.15, 0.2], atol=0.015)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_in_the_open_set_auto_is_the_kernel_alone(lake, model, weighting):
    assert [block.kind for block in model._contents.feature_map.blocks] == ["fourier", "network"]
    alone = osls.fit(lake / "source", "label", n_features=128, classifier="none")
    found, expected = (oracle.shares(osls.estimate(m, lake / "target", weighting=weighting)) for m in (model, alone))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("classifier", ["auto", "linear", "forest"])
@pytest.mark.parametrize("case", ["one class", "a class of one row", "equal rows"])
def test_degenerate_sources(classifier, case):
    rows, classes = oracle.draw({"one class": [50], "a class of one row": [50, 1, 50], "equal rows": [20, 20]}[case])
    rows = rows * (case != "equal rows")
    quantifier = osls.Quantifier(classifier=classifier, n_features=64, closed_set=True).fit(rows, classes)
    assert quantifier.predict(rows).sum() == pytest.approx(1)


def test_near_copies_in_the_source_invent_no_unknown_share():
    centres = np.random.default_rng(0).normal(size=(3, 6)) * 0.7
    rows, classes = (np.repeat(part, 3, axis=0) for part in oracle.draw([800] * 3, centres=centres))
    rows += np.random.default_rng(1).normal(0, 0.02, rows.shape)
    quantifier = osls.Quantifier(classifier="forest", n_features=128).fit(rows, classes)
    assert quantifier.predict(oracle.draw([3000, 1500, 500], 2, centres)[0]).sum() > 0.95


def test_tight_classes_lie_in_every_fold():
    rows, classes = oracle.draw([300] * 3, centres=oracle.CENTRES * 30)
    quantifier = osls.Quantifier(kernel="none", closed_set=True).fit(rows, classes)
    np.testing.assert_allclose(quantifier.predict(rows[200:700]), [0.2, 0.6, 0.2], atol=0.003)


@pytest.mark.parametrize(("kernel", "message"), [("none", "too few distinct rows"), ("linear", "constant")])
def test_sources_that_leave_no_features_are_refused(kernel, message):
    with pytest.raises(osls.InputError, match=message):
        osls.Quantifier(kernel=kernel).fit(np.ones((300, 2)), np.arange(300) % 3)


def scored(frame):
    logits = -((frame[["a", "b", "c"]].to_numpy()[:, None] - oracle.CENTRES[:3]) ** 2).sum(axis=2) / 2
    return frame.assign(**dict(zip(["p", "q", "r"], special.softmax(logits, axis=1).T, strict=True)))


def test_scores_alone_give_the_adjusted_count_of_probabilities():
    source, target, names = scored(oracle.table([1000] * 3)), scored(KNOWN), ["p", "q", "r"]
    model = osls.fit(source, "label", kernel="none", score_columns=names)
    assert model.columns == names
    expected = np.linalg.solve(source.groupby("label")[names].mean().T, target[names].mean())
    result = osls.estimate(model, target[names], closed_set=True, weighting="identity")
    np.testing.assert_allclose(oracle.shares(result)[:3], expected, atol=1e-6)


def test_one_score_is_enough_for_two_classes_in_the_closed_set():
    model = osls.fit(scored(oracle.table([1000] * 2)), "label", kernel="none", score_columns="q")
    result = osls.estimate(model, scored(oracle.table([2000, 1000], 1)), closed_set=True)
    first = oracle.entry(result)["classes"][0]
    assert 0.63 < first["low"] < 2 / 3 < first["high"] < 0.7
    assert oracle.codes(result) == []


def test_scores_beside_a_kernel_are_no_input_to_it(client):
    source, target = scored(oracle.table([2000] * 3)), scored(oracle.table([4000, 2500, 1500, 2000], 1))
    model = osls.fit(
        source[["q", "a", "b", "label", "p", "c", "r"]], "label", score_columns=["p", "q", "r"], n_features=128
    )
    assert model.columns == ["a", "b", "c", "p", "q", "r"]
    assert model._contents.feature_map.blocks[0].bases.shape[2] == 3
    np.testing.assert_allclose(
        oracle.shares(osls.estimate(model, target, client=client)), [0.4, 0.25, 0.15, 0.2], atol=0.02
    )
    with pytest.raises(
        osls.InputError, match=r"score_columns .--score-columns. of the target table hold -999, which is outside"
    ):
        osls.estimate(model, target.assign(q=target.q.mask(target.index == 4001, -999)), covariance_rows=100)
    assert oracle.entry(osls.estimate(model, target.assign(q=target.q.mask(target.index == 1, np.inf))))["rows"] == 9999
    with pytest.raises(osls.InputError, match=r"score_columns .--score-columns. of the source"):
        osls.fit(source, "label", score_columns="a", n_features=64)


@pytest.mark.parametrize(
    "damage",
    [
        lambda block: {"lefts": block.lefts * 0},
        lambda block: {"lefts": block.lefts + 1},
        lambda block: {"thresholds": block.thresholds * 0 - 1e7},
        lambda block: {"columns": block.columns + 3},
        lambda block: {"votes": block.votes + 1},
        lambda block: {"roots": block.roots + len(block.lefts)},
    ],
)
def test_a_forest_that_would_loop_or_read_out_of_bounds_is_refused(damage):
    block = trained("forest", *oracle.draw([20, 20]))
    assert block.fits(3)
    assert not dataclasses.replace(block, **damage(block)).fits(3)


def test_training_in_several_threads_leaves_the_warning_filters_as_they_were():
    def train(_):
        return trained("network", *oracle.draw([40, 40]))

    train(0)  # importing a library may add filters of its own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(8)))
    assert warnings.filters == before
