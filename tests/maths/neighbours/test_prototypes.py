import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial, stats

from osls_dask.maths.features.prototypes import PrototypeBlock
from osls_dask.maths.neighbours.unknown import Bands, weigh_unknown_shares
from osls_dask.maths.summaries.histogram import Histogram
from osls_dask.maths.summaries.key_summary import pooled_samples
from osls_dask.maths.summaries.moments import Moments, mixed_covariance
from osls_dask.maths.summaries.symmetric import pack

CENTRES = np.random.default_rng(0).normal(size=(6, 80))
EDGES = stats.norm.ppf([0.05, 0.12, 0.25, 0.375, 0.5, 0.625, 0.75, 0.84, 0.91, 0.95, 0.975, 0.99, 0.997, 0.999, 0.9999])


def draw(seed, count):
    rng = np.random.default_rng(seed)
    classes = rng.integers(6, size=count)
    return CENTRES[classes] + rng.normal(size=(count, 80)), classes


@pytest.fixture(scope="module")
def block():
    return PrototypeBlock.train(*draw(1, 1200), np.random.default_rng(0))


def test_distances_are_those_to_the_prototypes_of_a_rows_fold(block):
    rows, classes = draw(2, 300)
    (found,), distances, margins = block.measure(rows)
    folds = np.floor(rows @ block.router).astype(int) % 4
    centre_folds = np.repeat(np.arange(4), block.counts.sum(axis=1))
    centre_classes = np.repeat(np.tile(np.arange(6), 4), block.counts.ravel())
    squares = spatial.distance.cdist(rows, block.centres, "sqeuclidean")
    squares[folds[:, None] != centre_folds] = np.inf
    by_class = np.sort([squares[:, centre_classes == number].min(axis=1) for number in range(6)], axis=0)
    np.testing.assert_allclose(distances, by_class[0], rtol=1e-4)
    np.testing.assert_allclose(margins, by_class[1] - by_class[0], atol=1e-2)
    assert (found == classes).all()


def test_the_rows_that_made_the_prototypes_lie_no_nearer_than_fresh_ones(block):
    own, fresh = (block.measure(draw(seed, 1200)[0]).distances for seed in (1, 3))
    assert stats.ks_2samp(own, fresh).pvalue > 0.01


def test_no_prototype_is_a_row():
    rows, classes = draw(4, 200)
    classes[:3] = [6, 7, 7]
    block = PrototypeBlock.train(rows, classes, np.random.default_rng(0))
    assert spatial.distance.cdist(rows, block.centres).min() > 4


@given(st.lists(st.integers(0, 95), min_size=1), st.lists(st.integers(0, 95), min_size=1))
def test_tallies_add_up(ours, theirs):
    mixed = Histogram.from_cells(np.array(ours)).mixed(
        Histogram.from_cells(np.array(theirs)), len(theirs) / len(ours + theirs)
    )
    np.testing.assert_allclose(mixed.table(3).ravel(), np.bincount(ours + theirs, minlength=96) / len(ours + theirs))


def test_pooling_in_steps_gives_the_covariance_within_the_classes():
    rng = np.random.default_rng(5)
    parts = [rng.normal(size=(count, 4)) + count for count in (5, 9, 30, 12)]
    samples = [Moments(len(part), part.mean(axis=0), pack(np.cov(part.T, bias=True))) for part in parts]
    pooled = pooled_samples([*pooled_samples(samples[:3]), samples[3]])
    deviations = np.vstack([part - part.mean(axis=0) for part in parts])
    np.testing.assert_allclose(mixed_covariance(pooled, np.full(4, 0.25)), np.cov(deviations.T, bias=True))
    assert all(sample.covariance is pooled[0].covariance for sample in pooled)


def posterior_of(rng, unknown, middle=0.0):
    def parts(places):
        return np.bincount(np.searchsorted(EDGES, places), minlength=16) / len(places)

    is_new = rng.random(4000) < unknown
    target = np.where(is_new, rng.normal(2.2 + middle, 0.9, 4000), rng.normal(middle, 1, 4000))
    return weigh_unknown_shares(Bands.measure(parts(rng.normal(size=6000)), 6000, parts(target), 4000))


@pytest.mark.parametrize("unknown", [0, 0.05, 0.3])
def test_the_unknown_share_is_covered_among_still_classes(unknown):
    rng = np.random.default_rng(6)
    runs = [posterior_of(rng, unknown) for _ in range(15)]
    ends = np.array([run.ends(0.95) for run in runs])
    assert ((ends[:, 0] <= unknown) & (unknown <= ends[:, 1])).sum() >= 13
    assert np.mean([abs(run.share - unknown) for run in runs]) < 0.015 + 0.05 * unknown
    assert np.median([run.misfit for run in runs]) < 1.5


def test_rows_that_have_all_moved_inwards_fit_no_unknown_share():
    assert posterior_of(np.random.default_rng(7), 0, middle=-0.6).misfit > 20
