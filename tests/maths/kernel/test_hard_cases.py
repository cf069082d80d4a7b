"""Degenerate problems get a valid answer and the right warning, with every weighting."""

import json

import numpy as np
import pytest

import osls_dask as osls
from osls_dask.options import WEIGHTINGS
from tests import oracle

# The closed set trains a network for each case, so its published weightings wait for the slow tests.
CASES = [
    pytest.param((name, closed), marks=[pytest.mark.service] * (closed and name != "robust"))
    for name in WEIGHTINGS
    for closed in (False, True)
]


@pytest.fixture(params=CASES, ids=str)
def quantifier(request):
    weighting, closed_set = request.param
    classifier = "auto" if closed_set else "none"  # the open set would not use it
    return osls.Quantifier(n_features=128, classifier=classifier, weighting=weighting, closed_set=closed_set)


def valid(result):
    frame = result.to_frame()
    assert frame.eval("0 <= low <= share <= high <= 1").all()
    assert frame.share.sum() == pytest.approx(1, abs=1e-9)
    json.dumps(result.to_dict(), allow_nan=False)
    return frame


@pytest.mark.parametrize("same_rows", [False, True])
def test_twins_are_named_and_do_not_disturb_the_others(quantifier, same_rows):
    rows, classes = oracle.draw([1500] * 3)
    twin = rows[:1500] if same_rows else oracle.draw([1500], 7)[0]
    quantifier.fit(np.vstack([rows, twin]), [*oracle.NAMES[classes], *["twin"] * 1500])
    result = quantifier.estimate(oracle.draw([3000, 1200, 800], 1)[0])
    frame = valid(result)
    assert oracle.codes(result) == ["confusable-classes"]
    assert "'ant', 'twin'" in oracle.entry(result)["warnings"][0]["message"]
    np.testing.assert_allclose([frame.share[[0, 3]].sum(), *frame.share[1:3]], [0.6, 0.24, 0.16], atol=0.035)
    assert (frame.low[[0, 3]] == 0).all()
    assert (frame.high[[0, 3]] > 0.58).all()


def test_a_class_that_is_a_mixture_of_two_others_is_named():
    rows, classes = oracle.draw([2000] * 3)
    blend = oracle.draw([1000, 1000], 5)[0]
    quantifier = osls.Quantifier(n_features=128, classifier="none").fit(
        np.vstack([rows, blend]), [*classes, *[3] * 2000]
    )
    assert "Classes 0, 1, 3 " in oracle.entry(quantifier.estimate(rows))["warnings"][0]["message"]


def test_one_class(quantifier):
    result = quantifier.fit(*oracle.draw([2000])).estimate(oracle.draw([2000], 1)[0])
    assert valid(result).share[0] > 0.95
    assert oracle.entry(result)["diagnostics"]["delta_min"] is None


@pytest.mark.parametrize("counts", [[1], [1, 1], [5, 3, 2]])
def test_a_tiny_target(quantifier, counts):
    result = quantifier.fit(*oracle.draw([500] * 3)).estimate(oracle.draw(counts, 1)[0])
    frame = valid(result)
    assert "few-target-rows" in oracle.codes(result)
    assert frame.high[0] - frame.low[0] > 0.4


def test_a_pure_target(quantifier):
    result = quantifier.fit(*oracle.draw([2000] * 3)).estimate(oracle.draw([0, 3000], 1)[0])
    assert valid(result).share[1] > 0.97
    assert oracle.codes(result) == []


def test_a_wholly_unknown_target(quantifier):
    result = quantifier.fit(*oracle.draw([2000] * 3)).estimate(oracle.draw([0, 0, 0, 3000], 1)[0])
    frame = valid(result)
    if quantifier.closed_set:
        assert "closed-set-contradicted" in oracle.codes(result)
        assert oracle.entry(result)["unknown"] == {"share": 0, "low": 0, "high": 0}
    else:
        assert frame.share[3] > 0.98 if quantifier.weighting == "robust" else frame.high[3] > 0.98


def test_a_one_row_class(quantifier):
    result = quantifier.fit(*oracle.draw([1000, 1000, 1])).estimate(oracle.draw([800, 800, 400], 1)[0])
    frame = valid(result)
    assert "few-class-rows" in oracle.codes(result)
    assert quantifier.closed_set or frame.low[2] <= 0.2 <= frame.high[2]


def test_classes_without_any_spread(quantifier):
    quantifier.fit(np.repeat([[0.0], [1.0]], 200, axis=0), np.repeat([0, 1], 200))
    result = quantifier.estimate(np.repeat([[0.0], [1.0]], [300, 100], axis=0))
    np.testing.assert_allclose(valid(result).share, [0.75, 0.25, 0], atol=1e-4)
    assert oracle.codes(result) == []


def test_identical_rows_in_every_class(quantifier):
    result = quantifier.fit(np.ones((400, 2)), np.arange(400) % 2).estimate(np.ones((200, 2)))
    np.testing.assert_allclose(valid(result).share, [0.5, 0.5, 0], atol=1e-3)
    assert oracle.codes(result) == ["could-go-unseen"] * (not quantifier.closed_set) + ["confusable-classes"]


def test_as_many_classes_as_features_works_and_one_more_needs_prototypes(quantifier):
    rows = np.random.default_rng(0).normal(size=(1950, 2))
    valid(quantifier.set_params(n_features=64).fit(rows, np.arange(1950) % 64).estimate(rows))
    with pytest.raises(osls.InputError, match=r"65 classes.*default kernel"):
        quantifier.set_params(bandwidth=1).fit(rows, np.arange(1950) % 65)


def test_classes_that_changed_shape_draw_a_warning():
    quantifier = osls.Quantifier(n_features=128, classifier="none").fit(*oracle.draw([5000] * 3))
    rows, classes = oracle.draw([5000] * 3, 1)
    result = quantifier.estimate(0.85 * rows + 0.15 * oracle.CENTRES[classes])
    assert oracle.entry(result)["diagnostics"]["misfit_significant"]
    assert oracle.codes(result) in (["classes-changed"], ["unexplained-misfit"])
    np.testing.assert_allclose(oracle.shares(result), [1 / 3, 1 / 3, 1 / 3, 0], atol=0.02)
    plain = quantifier.set_params(align="off").estimate(0.85 * rows + 0.15 * oracle.CENTRES[classes])
    assert oracle.codes(plain) == ["unexplained-misfit"]
