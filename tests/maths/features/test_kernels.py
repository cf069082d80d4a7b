"""Each kernel's features, and `mmd`, against the exact form."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import osls_dask as osls
from osls_dask.options import KERNELS, WEIGHTINGS
from tests import oracle

RAW, CLASSES = oracle.draw([1800] * 3)
ROWS = oracle.standardised(RAW)
NEW = oracle.standardised(oracle.draw([40] * 3, 1)[0], like=RAW)


def gram_error(kernel, bandwidth, width, **constants):
    feature_map = oracle.designed(ROWS, CLASSES, kernel=kernel, bandwidth=bandwidth, n_features=width, **constants)
    features = oracle.mapped(feature_map, NEW)
    exact = oracle.kernel(kernel, NEW, NEW, bandwidth, **constants)
    return np.sqrt(((features @ features.T - exact) ** 2).mean())


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "cauchy"])
@pytest.mark.parametrize("bandwidth", [0.7, 2.0])
def test_fourier_features_approach_their_kernel(kernel, bandwidth):
    assert gram_error(kernel, bandwidth, 8192) < min(0.025, gram_error(kernel, bandwidth, 128) / 3)


@pytest.mark.parametrize(
    ("kernel", "constants"), [("linear", {}), ("polynomial", {}), ("polynomial", {"degree": 2, "coef0": 0})]
)
def test_finite_kernels_are_exact(kernel, constants):
    assert gram_error(kernel, 1.5, 128, **constants) < 1e-7


def test_energy_landmarks_approach_their_kernel():
    assert gram_error("energy", None, 1024) < min(0.04, gram_error("energy", None, 64) / 2)


def test_sigmoid_features_give_the_kernel_s_positive_part():
    block = oracle.designed(ROWS, CLASSES, kernel="sigmoid", bandwidth=2, coef0=0.5).blocks[0]
    values, vectors = np.linalg.eigh(oracle.kernel("sigmoid", block.landmarks, block.landmarks, 2, coef0=0.5))
    features = oracle.nystroem(block, block.landmarks)
    assert values.min() < -1
    np.testing.assert_allclose(features @ features.T, vectors * np.maximum(values, 0) @ vectors.T, atol=1e-6)


def test_no_landmark_is_a_source_row():
    for rows in (ROWS, ROWS.round()):
        feature_map = oracle.designed(rows, CLASSES, kernel="energy")
        assert cdist(feature_map.blocks[0].landmarks, rows).min() > 1e-4


@pytest.mark.service
@pytest.mark.parametrize("kernel", KERNELS[:-1])
def test_every_kernel_and_weighting_on_a_cluster_and_through_a_file(kernel, lake, client, tmp_path):
    osls.fit(lake / "source", "label", kernel=kernel, n_features=128, client=client).save(tmp_path / "m")
    known = oracle.table([5000, 3000, 2000], 1)
    for weighting in WEIGHTINGS:
        result = osls.estimate(tmp_path / "m", known, weighting=weighting, closed_set=True)
        np.testing.assert_allclose(oracle.shares(result), [0.5, 0.3, 0.2, 0], atol=0.02)
    shares = oracle.shares(osls.estimate(tmp_path / "m", lake / "target", client=client))
    assert shares.sum() == pytest.approx(1)
    if kernel != "linear":
        np.testing.assert_allclose(shares, [0.4, 0.25, 0.15, 0.2], atol=0.04)


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "energy"])
def test_unbounded_kernels_still_answer_with_wild_rows(kernel):
    target = np.vstack([NEW, np.full((3, 3), 1e30)])
    quantifier = osls.Quantifier(kernel=kernel, degree=6, n_features=64).fit(ROWS, CLASSES)
    assert oracle.shares(quantifier.estimate(target)).sum() == pytest.approx(1)


def test_more_classes_than_features_is_said():
    quantifier = osls.Quantifier(kernel="linear").fit(ROWS[:, :1], CLASSES)
    for weighting in WEIGHTINGS:
        result = quantifier.set_params(weighting=weighting).estimate(NEW[:, :1])
        assert "too-few-features" in oracle.codes(result)
        assert result.to_frame().assign(truth=[1 / 3] * 3 + [0]).eval("low <= truth <= high")[:3].all()


def unit(*arrays):
    """So that standardising changes nothing."""
    pooled = np.vstack(arrays)
    middle = np.sort(pooled, axis=0)[(len(pooled) - 1) // 2 - 2 :][:5].mean(axis=0)
    return [(array - middle) / pooled.std(axis=0) for array in arrays]


A, B = unit(oracle.draw([500, 300, 200])[0], oracle.draw([100, 300, 600], 1)[0])


@pytest.mark.parametrize(
    ("kernel", "tolerance"),
    [
        ("gaussian", 0.06),
        ("laplacian", 0.06),
        ("cauchy", 0.06),
        ("linear", 1e-6),
        ("polynomial", 1e-6),
        ("energy", 0.01),
    ],
)
def test_mmd_matches_the_exact_form(kernel, tolerance, client):
    aa, ab, bb = (oracle.kernel(kernel, x, y, 1.5).mean() for x, y in ((A, A), (A, B), (B, B)))
    found = osls.mmd(A, B, kernel=kernel, bandwidth=1.5, client=client)
    assert found == pytest.approx((aa - 2 * ab + bb) ** 0.5, rel=tolerance)


def test_mmd_of_a_few_rows_is_exact_with_landmarks():
    a, b = unit(A[::100], B[::100])
    aa, ab, bb = (oracle.kernel("energy", x, y, None).mean() for x, y in ((a, a), (a, b), (b, b)))
    assert osls.mmd(a, b, kernel="energy") == pytest.approx((aa - 2 * ab + bb) ** 0.5, rel=1e-4)


@pytest.mark.parametrize("kernel", ["gaussian", "sigmoid"])
def test_mmd_is_symmetric_and_zero_for_equal_data(kernel, tmp_path):
    a, b = pd.DataFrame(A).assign(label=1), pd.DataFrame(B).iloc[:, ::-1]
    b.rename(columns=str).to_parquet(tmp_path / "b")
    assert osls.mmd(a, tmp_path / "b", kernel=kernel) == osls.mmd(b, a, kernel=kernel) > 0.1
    assert osls.mmd(b, b, kernel=kernel) == 0


def test_mmd_refuses():
    for a, b, options, message in [
        (A, B[:, :2], {}, "a list of 3 numbers"),
        (pd.DataFrame(A), pd.DataFrame(B).add_prefix("x"), {}, "no numeric column in common"),
        (A, B, {"kernel": "none"}, "needs a kernel"),
        (A, np.where(B > 0, B, np.nan), {"missing": "drop"}, "second data set.*max_missing"),
    ]:
        with pytest.raises(osls.InputError, match=message):
            osls.mmd(a, b, **options)
