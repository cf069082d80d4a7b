"""The three published weightings with cross-fitting, as `weighting` gives them unless `published` is set."""

import numpy as np

from osls_dask.maths.kernel.equations import Equations
from osls_dask.maths.kernel.problem import Problem
from osls_dask.maths.kernel.projection import Projection
from osls_dask.maths.published import matrix_power


def project_identity(problem: Problem, closed_set: bool) -> Projection:
    """Find the shares with M = I."""
    return _project(Equations.unweighted(problem), closed_set, euclidean=False)


def project_plug_in(problem: Problem, at_even_shares: Equations, closed_set: bool, euclidean: bool) -> Projection:
    """Find the shares of `optimal` if `euclidean`, else of `whitened`: at even shares first, then at those found."""
    first = _project(at_even_shares, closed_set, euclidean)
    return _project(Equations.at_shares(problem, first.shares), closed_set, euclidean)


def _project(equations: Equations, closed_set: bool, euclidean: bool) -> Projection:
    """The weightings share their unconstrained answer, M q, and differ in how it is projected.

    The optimal M has M V = I, so its projection is Euclidean. For Σ^(−1/2), and for I, the distance
    ‖Σ^(−1/2) (V α − q)‖² is (α − M q)ᵀ G (α − M q), plus a constant.
    """
    metric = np.linalg.pinv(equations.response) if euclidean else matrix_power(equations.gram, 0.5)
    return Projection.solve(equations, metric, closed_set)
