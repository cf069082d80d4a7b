"""Clusters of several shapes and dimensions, whose rows are known to be unknown; their shares; and the plane."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import pdist

from osls_dask.maths.summaries.sketch import Sketch
from osls_dask.maths.unknown import plane
from osls_dask.maths.unknown.clustering import Clustering, UnknownRows, thinned
from osls_dask.maths.unknown.description import Whole, cluster_shares
from osls_dask.maths.unknown.space import KnownClasses, Points, long_directions


def bent(noise, rng):
    angles = rng.uniform(-1.3, 1.3, len(noise))
    return 0.7 * noise + np.column_stack([5 * np.sin(angles), 5 * np.cos(angles) - 4]) @ np.eye(2, noise.shape[1])


SHAPES = {
    "round": lambda noise, rng: noise,
    "long": lambda noise, rng: noise * np.append(3, np.ones(noise.shape[1] - 1)),
    "heavy": lambda noise, rng: noise / np.sqrt(rng.chisquare(4, (len(noise), 1)) / 4),
    "skew": lambda noise, rng: (np.exp(0.6 * noise) - 1.2) / 0.8,
    "tight": lambda noise, rng: 0.2 * noise,
    "box": lambda noise, rng: rng.uniform(-3, 3, noise.shape),
    "bent": bent,
}


def clustered(shape, columns, sizes, strays, seed):
    """Each row's true cluster and the one found, with the strays last. All centres are at least 14 apart."""
    rng = np.random.default_rng(seed)
    centres = max((rng.normal(size=(4 + len(sizes), columns)) for _ in range(50)), key=lambda one: pdist(one).min())
    centres *= 14 / pdist(centres).min()
    sketches = [Sketch.from_rows(centre + rng.normal(size=(300, columns))) for centre in centres[:4]]
    known = KnownClasses.from_sketches(centres[:4], np.ones(columns), sketches, np.ones(columns, bool))
    heaps = [
        at + SHAPES[shape](rng.normal(size=(size, columns)), rng) for at, size in zip(centres[4:], sizes, strict=True)
    ]
    rows = np.vstack([*heaps, rng.uniform(centres.min() - 8, centres.max() + 8, (strays, columns))])
    points = Points(rows, np.zeros((len(rows), 0), bool))
    clustering = Clustering.fit(known, UnknownRows(points, np.ones(len(rows)), np.ones(len(rows))), np.zeros(0, bool))
    truth = np.repeat(np.arange(len(sizes) + 1), [*sizes, strays])
    if clustering is None:
        return truth, np.zeros(len(rows), int), 0
    return truth, clustering.memberships(clustering.space.coordinates(points)).argmax(axis=1), clustering.size


@pytest.mark.parametrize("columns", [2, 8, 100])
@pytest.mark.parametrize("shape", SHAPES)
def test_three_clusters_of_any_shape(shape, columns):
    if (shape, columns) == ("bent", 100):
        pytest.xfail("40 rows along an arc leave gaps by chance; docs/rows.md states the limit")
    truth, found, size = clustered(shape, columns, [400, 160, 40], 0, seed=columns)
    assert size == 3
    for cluster in range(3):
        assert np.sum(found == cluster) == pytest.approx(np.sum(truth == cluster), abs=20)  # half a point of 4,000 rows
        assert (truth[found == cluster] == cluster).mean() >= 0.95


@pytest.mark.parametrize("columns", [5, 100])
@pytest.mark.parametrize(("sizes", "strays"), [([600], 0), ([], 200), ([400, 160, 40], 80)])
def test_one_cluster_is_not_split_and_strays_make_none(sizes, strays, columns):
    truth, found, size = clustered("round", columns, sizes, strays, seed=1)
    assert size == len(sizes)
    assert (truth == found).mean() > 0.97


def test_thinning_keeps_the_mass_of_any_part():
    masses = np.random.default_rng(0).exponential(size=30_000) ** 2
    kept, stood_for = thinned(masses)
    assert len(kept) == 4000
    assert stood_for[kept < 10_000].sum() == pytest.approx(masses[:10_000].sum(), rel=0.04)


def test_intervals_of_sure_rows_cover_the_mixture_weights():
    rng = np.random.default_rng(0)
    truth = np.array([0.10, 0.04, 0.01])
    covered = []
    for counts in rng.multinomial(2000, [*truth, 0.85], 300)[:, :-1]:
        total = counts.sum()
        whole = Whole(total / 2000, total / 2000, *stats.binomtest(total, 2000).proportion_ci())
        memberships = np.repeat(np.eye(4)[:3], counts, axis=0)
        shares, low, high = cluster_shares(whole, np.ones(total), np.ones(total), memberships, 0.95)[:3].T
        np.testing.assert_allclose(shares, counts / 2000)
        covered.append((low <= truth) & (truth <= high))
    assert (np.mean(covered, axis=0) >= 0.93).all()


def test_an_unknown_share_that_may_be_none_vouches_for_no_cluster():
    figures = cluster_shares(Whole(0.1, 0.1, 0, 0.12), np.ones(500), np.ones(500), np.eye(3)[np.arange(500) % 2], 0.95)
    assert (figures[:, 1] == 0).all()
    faint = cluster_shares(
        Whole(4e-4, 0, 0, 1e-3), np.ones(900), np.full(900, 0.4), np.tile([0.8, 0.2], (900, 1)), 0.95
    )
    assert (faint[:, 1] == 0).all()


def test_the_plane_shows_a_cluster_that_the_principal_axes_would_hide():
    rng = np.random.default_rng(0)
    centres = np.zeros((5, 60))
    centres[:4, :2] = [[30, 0], [-30, 0], [0, 30], [0, -30]]
    centres[4, [0, 2]] = 30, 10
    owners = np.repeat(np.arange(5), 100)
    places = plane.flattened(centres[owners] + rng.normal(size=(500, 60)), owners, owners == 4)
    means = places.reshape(5, 100, 2).mean(axis=1)
    assert pdist(means).min() > 5 * (places - means[owners]).std()


def test_the_plane_follows_its_true_gradient():
    rng = np.random.default_rng(0)
    arguments = 3 * rng.normal(size=(6, 4)), np.ones((6, 6))
    start = rng.normal(size=8)
    expected = optimize.approx_fprime(start, lambda flat: plane._hiding(flat, *arguments)[0])
    np.testing.assert_allclose(plane._hiding(start, *arguments)[1], expected, atol=1e-5)


def test_long_directions_are_those_of_the_whole_decomposition():
    rows = np.random.default_rng(0).normal(size=(200, 50)) * 0.8 ** np.arange(50)
    lengths, directions = long_directions(rows, 5)
    _, expected, turns = np.linalg.svd(rows)
    np.testing.assert_allclose(lengths, expected[:5], rtol=1e-6)
    np.testing.assert_allclose(np.abs(turns[:5] @ directions), np.eye(5), atol=1e-4)


def test_what_the_scores_leak_to_known_rows_goes_back_to_the_cluster_in_doubt():
    """Of 1,000 rows, 100 are of a sure cluster, 100 of one that scores 0.9, and the other 800 share the rest."""
    probabilities = np.repeat([1, 0.9, 10 / 800], [100, 100, 800])
    memberships = np.repeat(np.eye(3), [100, 100, 800], axis=0)
    shares = cluster_shares(Whole(0.2, 0.2, 0.19, 0.21), probabilities, probabilities, memberships, 0.95)[:, 0]
    assert shares == pytest.approx([0.1, 0.1, 0], abs=0.0011)
