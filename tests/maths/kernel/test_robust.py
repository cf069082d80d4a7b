"""The statistical promises, in small seeded simulations. benchmarks/intervals.py has the large ones."""

import numpy as np
import pytest

import osls_dask as osls
from tests import oracle


def fitted(rows, seed=0, **options):
    """An open-set estimate would not use the default classifier, so none is trained."""
    return osls.Quantifier(n_features=128, classifier="none", seed=seed, **options).fit(*oracle.draw([rows] * 3, seed))


def test_half_unknown_is_recovered_where_the_published_optimum_is_not():
    quantifier, target = fitted(5000), oracle.draw([5000, 3000, 2000, 10_000], 1)[0]
    truth = [0.25, 0.15, 0.1, 0.5]
    robust = quantifier.estimate(target)
    published = quantifier.set_params(weighting="optimal").estimate(target)
    assert np.abs(oracle.shares(robust) - truth).max() < 0.01 < np.abs(oracle.shares(published) - truth).max()
    assert (oracle.codes(robust), oracle.codes(published)) == ([], ["weighting-biased"])
    assert published.to_frame().assign(truth=truth).eval("low <= truth <= high").all()


@pytest.mark.service
@pytest.mark.parametrize("unknown", [0, 0.005, 0.3])
def test_intervals_cover_and_are_not_needlessly_wide(unknown):
    truth = np.append(np.array([0.5, 0.3, 0.2]) * (1 - unknown), unknown)
    frames = []
    for seed in range(60):
        target = oracle.draw(np.random.default_rng(seed).multinomial(4000, truth), 1000 + seed)[0]
        frames.append(fitted(1500, seed).estimate(target).to_frame()[["share", "low", "high"]].to_numpy())
    share, low, high = np.transpose(frames, (2, 0, 1))
    covered = (low <= truth) & (truth <= high)
    assert covered[:, :3].mean() >= 0.92
    assert covered[:, 3].mean() >= 0.92
    assert ((high - low).mean(axis=0) < 1.5 * 2 * 1.96 * share.std(axis=0))[:3].all()


def test_more_rows_give_a_smaller_error_ridge_and_threshold():
    found = []
    for rows in (300, 30_000):
        results = [fitted(rows, s).estimate(oracle.draw([2 * rows, rows, rows, rows], 50 + s)[0]) for s in range(3)]
        error = np.mean([np.abs(oracle.shares(result) - [0.4, 0.2, 0.2, 0.2]).sum() for result in results])
        found.append({"error": error, **oracle.entry(results[0])["diagnostics"]})
    small, large = found
    assert all(large[name] < small[name] / 4 for name in ("error", "ridge", "threshold"))
    assert large["gain"] > small["gain"]


def test_a_new_class_of_one_in_a_thousand_is_found():
    quantifier = fitted(10_000)
    without, with_new = (quantifier.estimate(oracle.draw([500_000, 300_000, 199_000, n], 1)[0]) for n in (0, 1000))
    assert oracle.entry(without)["unknown"]["low"] == 0
    assert 0 < oracle.entry(with_new)["unknown"]["low"] < 0.001 < oracle.entry(with_new)["unknown"]["high"]


@pytest.mark.service
def test_the_misfit_p_value_is_calibrated():
    results = [fitted(1000, seed).estimate(oracle.draw([1500, 1000, 500], 100 + seed)[0]) for seed in range(60)]
    p_values = np.array([oracle.entry(result)["diagnostics"]["misfit_p_value"] for result in results])
    assert 0.35 < p_values.mean() < 0.65
    assert (p_values < 0.05).mean() < 0.12


def test_a_higher_confidence_widens_every_interval():
    quantifier, target = fitted(1000), oracle.draw([900, 600, 300, 200], 1)[0]
    narrow, wide = (quantifier.set_params(confidence=level).estimate(target).to_frame() for level in (0.5, 0.99))
    assert (wide.low < narrow.low).all()
    assert (wide.high > narrow.high).all()
