"""The plane in which classes and clusters are drawn: the linear projection in which they overlap least.

Principal axes would show the largest distances, and might leave a new cluster on top of a class. A point's *owner* is
the class or cluster that it belongs to.
"""

import numpy as np
from scipy import optimize

from osls_dask.maths.summaries.k_means import cluster_means, renumbered
from osls_dask.maths.unknown.space import long_directions

MOST_AXES = 24  # among which the plane is sought
BLUR = 0.1  # of the mean variance within an owner, which is added in every direction
APART = 4.0  # standard deviations, at which two owners' overlap is a quarter of its maximum
STARTS = 4
STEPS = 30


def flattened(points: np.ndarray, owners: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
    """Project (n, d) points to (n, 2), in within-owner standard deviations. `owners` and `is_unknown` are (n,).

    Outliers have the owner -1, and do not affect the plane unless there are no other points.
    """
    points = np.pad(points, [(0, 0), (0, max(2 - points.shape[1], 0))])
    guiding = np.flatnonzero(owners >= 0) if owners.max() >= 0 else np.arange(len(owners))
    owners = renumbered(np.maximum(owners[guiding], 0))
    points = points @ _few_axes(points[guiding], owners)
    points = points @ _whitening(points[guiding], owners)
    return np.asarray(points @ _plane(points[guiding], owners, is_unknown[guiding]))


def _plane(points: np.ndarray, owners: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
    """The (q, 2) orthonormal basis of the plane that minimises `_hiding`."""
    centres = cluster_means(points, owners)
    if len(centres) <= 2 or points.shape[1] == 2:  # one axis separates two owners, or the points are flat
        return _principal_axes(np.vstack([centres[owners], points]))[:, :2]
    is_new = cluster_means(is_unknown.astype(float), owners) > 0.5
    # The pairs with an unknown owner count for as much as all the others.
    has_new = is_new[:, None] | is_new
    weights = np.where(has_new, 1 / max(has_new.sum(), 1), 1 / max((~has_new).sum(), 1))
    axes = _principal_axes(centres)[:, : len(centres) - 1]
    rng = np.random.default_rng(0)
    starts = [np.eye(axes.shape[1], 2), *rng.normal(size=(STARTS - 1, axes.shape[1], 2))]
    ends = [
        optimize.minimize(
            _hiding, start.ravel(), (centres @ axes, weights), "L-BFGS-B", True, options={"maxiter": STEPS}
        )
        for start in starts
    ]
    plane = axes @ np.linalg.qr(min(ends, key=lambda end: end.fun).x.reshape(-1, 2))[0]
    return np.asarray(plane @ _principal_axes(centres @ plane))


def _few_axes(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """(d, at most MOST_AXES) axes. Directions between the owners' centres come first, however small each owner."""
    if points.shape[1] <= MOST_AXES:
        return np.eye(points.shape[1])
    centres = cluster_means(points, owners)
    gaps = (points - centres[owners]) / np.sqrt(len(points))
    spanning = np.vstack([centres - centres.mean(axis=0), gaps, np.zeros((2, points.shape[1]))])
    return long_directions(spanning, MOST_AXES)[1]


def _whitening(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The (q, q) matrix that whitens the within-owner covariance. The longest tenth of the residuals are clipped."""
    gaps = points - cluster_means(points, owners)[owners]
    lengths = np.linalg.norm(gaps, axis=1, keepdims=True) + 1e-12
    gaps *= np.minimum(np.quantile(lengths, 0.9) / lengths, 1)
    covariance = gaps.T @ gaps / len(gaps)
    covariance += (BLUR * np.trace(covariance) / len(covariance) + 1e-4) * np.eye(len(covariance))
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """(q, q), the longest first."""
    gaps = points - points.mean(axis=0)
    return np.linalg.eigh(gaps.T @ gaps)[1][:, ::-1]


def _hiding(flat: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The overlap Σ w_ij (1 + d_ij² / APART²)⁻² of (k, q) centres in the plane that `flat` spans, and its gradient."""
    basis, triangle = np.linalg.qr(flat.reshape(-1, 2))
    places = centres @ basis
    nearness = 1 / (1 + ((places[:, None] - places) ** 2).sum(axis=2) / APART**2)
    pulls = 2 * weights * nearness**3 / APART**2
    gradient = -4 * centres.T @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    gradient -= basis @ (basis.T @ gradient)
    return float((weights * nearness**2).sum()), (gradient @ np.linalg.inv(triangle).T).ravel()
