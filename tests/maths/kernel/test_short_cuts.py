"""A small target is solved in subspaces. The whole eigenproblems are the oracle."""

import numpy as np
import pytest
from scipy import linalg

from osls_dask.maths.kernel import problem as problem_module
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.robust import RobustWeighting, robust_estimate
from osls_dask.maths.kernel.source import PreparedSource
from osls_dask.maths.kernel.spectrum import Growth, Spectrum
from osls_dask.maths.summaries.symmetric import Symmetric
from tests import oracle


def pencil(n_large):
    rng = np.random.default_rng(0)
    ours, theirs = rng.normal(size=(2, 120, 500))
    theirs[:n_large] *= 8
    return (theirs @ theirs.T - ours @ ours.T) / 500, ours @ ours.T / 500, rng.normal(size=(120, 3))


@pytest.mark.parametrize(("n_large", "size"), [(0, 12), (4, 24)])
def test_a_subspace_weighs_its_vectors_as_the_whole_does_and_stops_early_with_no_excess(n_large, size):
    excess, base, starts = pencil(n_large)
    found = Spectrum.seen_by(
        Symmetric.from_matrix(excess), Symmetric.from_matrix(base), starts, Growth(16, 8, 4, quiet=5)
    )
    weighted = [
        vectors @ (vectors.T @ starts / (1 + 500 * np.maximum(values - 5, 0))[:, None])
        for values, vectors in (found, linalg.eigh(excess, base))
    ]
    assert len(found.values) == size
    np.testing.assert_allclose(*weighted, atol=0.01)
    np.testing.assert_allclose(found.vectors.T @ base @ found.vectors, np.eye(size), atol=1e-9)


def test_a_subspace_ends_where_it_is_spent():
    _, base, starts = pencil(0)
    found = Spectrum.seen_by(
        Symmetric.from_matrix(0 * base), Symmetric.from_matrix(base), starts[:, [0, 0, 1]], Growth(2, 8)
    )
    np.testing.assert_allclose(found.values, [0, 0], atol=1e-9)


@pytest.mark.parametrize("n_new", [0, 45])
def test_a_few_rows_with_a_class_nearby_get_the_shares_and_intervals_of_the_whole(monkeypatch, n_new):
    centres = np.diag([3.0, 3.0, 3.0, 3.5, 0, 0])[:4]
    rows, classes = oracle.draw([2000] * 3, 0, centres)
    feature_map = oracle.designed(rows, classes, n_features=320, classifier="none")
    by_class = [oracle.summary(oracle.mapped(feature_map, rows[classes == number])) for number in range(3)]
    source = PreparedSource.prepare(by_class, feature_map, np.ones(6), closed_set=False)
    targets = [oracle.mapped(feature_map, oracle.draw([120, 80, 55, n_new], seed, centres)[0]) for seed in range(1, 4)]

    def answers(uses_subspace):
        problems = [Problem(source, oracle.summary(target)) for target in targets]
        assert all(problem.uses_subspace == uses_subspace for problem in problems)
        found = [robust_estimate(problem, RobustWeighting.find_excess(problem).open_set()) for problem in problems]
        return np.array([one.shares for one in found]), np.array([one.below + one.above for one in found])

    shares, widths = answers(True)
    monkeypatch.setattr(problem_module, "AMPLE_ROWS", 0)
    whole_shares, whole_widths = answers(False)
    np.testing.assert_allclose(shares, whole_shares, atol=0.01)  # a third of a standard error
    assert (widths > 0.85 * whole_widths).all()
    assert widths.mean() == pytest.approx(whole_widths.mean(), rel=0.05)
