import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from osls_dask.maths.summaries import sketch as sketches
from osls_dask.maths.summaries.k_means import nearest_centres
from osls_dask.maths.summaries.sketch import LEAST_ROWS, MOST_CENTRES, Sketch, SourceSketch


def assert_stands_for(sketch, rows):
    """It keeps the rows' count, mean and total variance."""
    assert sketch.sampled.min() >= LEAST_ROWS
    assert sketch.sampled.sum() == len(rows)
    np.testing.assert_allclose(sketch.parts @ sketch.centres, rows.mean(axis=0), atol=1e-9)
    squares = ((sketch.centres - rows.mean(axis=0)) ** 2).sum(axis=1) + sketch.scatter
    assert sketch.parts @ squares == pytest.approx(rows.var(axis=0).sum(), abs=1e-9)


@given(st.integers(0, 10**6), st.integers(5, 1500), st.integers(1, 6), st.sampled_from([0, 1, 6]))
def test_a_sketch_stands_for_its_rows_even_if_they_repeat(seed, count, columns, decimals):
    rows = np.random.default_rng(seed).standard_t(2, size=(count, columns)).round(decimals)
    assert_stands_for(Sketch.from_rows(rows), rows)


def test_no_centre_is_a_row_and_four_rows_have_no_sketch():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    assert cdist(Sketch.from_rows(rows).centres, rows).min() > 1e-3
    assert Sketch.from_rows(rows[:4]) is None


def test_nearest_centres_are_scipys():
    points, centres = np.split(np.random.default_rng(0).normal(size=(3000, 4)), [2500])
    np.testing.assert_array_equal(nearest_centres(points, centres), cdist(points, centres).argmin(axis=1))


def test_merges_stay_bounded_and_keep_a_few_far_rows_apart():
    rows = np.random.default_rng(0).normal(size=(24_000, 8))
    rows[:12] += 6
    merged = Sketch.from_rows(rows[:4000])
    for part in np.split(rows[4000:], 5):
        merged += Sketch.from_rows(part)
    assert len(merged.centres) == MOST_CENTRES
    assert_stands_for(merged, rows)
    assert merged.sampled[merged.centres.mean(axis=1) > 5].sum() == 12


def test_a_sampled_part_weighs_as_the_rows_that_it_stands_for():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    merged = Sketch.from_rows(rows).standing_for(9000) + Sketch.from_rows(rows + 100)
    assert merged.parts[merged.centres[:, 0] > 50].sum() == pytest.approx(0.1)
    assert merged.effective_rows == pytest.approx(1000 / (0.9**2 + 0.1**2))


def test_a_merged_source_sketch_is_bounded_and_keeps_its_rare_class_and_its_batches(monkeypatch):
    monkeypatch.setattr(sketches, "MOST_SOURCE_CENTRES", 150)
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [600, 594, 6])
    one, other = (
        SourceSketch.from_rows(
            rng.normal(size=(1200, 2)) + 9 * classes[:, None], classes, 3, first + np.arange(1200) % 2
        )
        for first in (1, 2)
    )
    merged = one + other
    assert (len(merged.batches), set(merged.batches)) == (
        150,
        {sketches.NO_BATCH, 1, 2, 3},
    )
    assert merged.class_rows.any(axis=0).all()
    assert (one.has_batches, merged.has_batches) == (False, True)
