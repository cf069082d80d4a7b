"""The solution's status and covariance, and what is computed only once for many targets."""

import numpy as np
import pytest

from osls_dask.maths.kernel import source as source_module
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.solution import Status
from osls_dask.maths.summaries import folds
from tests import oracle

FEATURE_MAP = oracle.designed(*oracle.draw([500] * 3), n_features=64, classifier="none")


def summary(rows):
    return oracle.summary(oracle.mapped(FEATURE_MAP, rows))


def prepared(seed, size=2000, closed_set=False):
    rows, classes = oracle.draw([size] * 3, seed)
    return PreparedSource.prepare([summary(rows[classes == k]) for k in range(3)], FEATURE_MAP, np.ones(3), closed_set)


def solved(source, rows, **options):
    return oracle.solved(source, summary(rows), **options)


@pytest.mark.parametrize(
    ("counts", "shift", "status"),
    [
        ([2000, 1000, 500], 0, Status.MIXTURE),
        ([2000, 1000, 500, 500], 0, Status.UNKNOWN_ROWS),
        ([2000, 1000, 500], 0.8, Status.UNKNOWN_ROWS),
        ([6000, 3000, 1500], 0.3, Status.UNEXPLAINED),
    ],
)
def test_the_status_says_how_unchanged_classes_account_for_the_target(counts, shift, status):
    assert solved(prepared(0), oracle.draw(counts, 1)[0] + [shift, 0, 0]).status is status


@pytest.mark.service
@pytest.mark.parametrize("closed_set", [False, True])
def test_the_covariance_is_that_of_the_shares_over_new_sources_and_targets(closed_set):
    rng, solutions = np.random.default_rng(0), []
    shares = [0.5, 0.3, 0.2, 0] if closed_set else [0.4, 0.25, 0.15, 0.2]
    for seed in range(150):
        rows = rng.permutation(oracle.draw(rng.multinomial(1500, shares), 1000 + seed)[0])
        solutions.append(solved(prepared(seed, 600, closed_set), rows, closed_set=closed_set))
    observed = np.cov([solution.shares for solution in solutions], rowvar=False)
    stated = np.mean([solution.covariance for solution in solutions], axis=0)
    np.testing.assert_allclose(stated, observed, rtol=0, atol=0.25 * observed.max())
    np.testing.assert_allclose(stated.sum(axis=0), 0, atol=1e-15)  # the shares sum to 1


def test_a_second_target_repeats_nothing_of_the_source(monkeypatch):
    source, rows = prepared(0), oracle.draw([500, 300, 200], 1)[0]
    first = solved(source, rows)
    for name in ("split", "find_confusion", "linalg"):
        monkeypatch.setattr(source_module, name, None)
    for name in ("mixed_covariance", "mixed_second_moment"):
        monkeypatch.setattr(folds, name, None)
    np.testing.assert_array_equal(solved(source, rows).shares, first.shares)
