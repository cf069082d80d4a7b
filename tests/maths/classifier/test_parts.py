"""The parts of the classifier estimator, on batches whose shifts are known."""

import numpy as np
import pytest

from osls_dask.maths.classifier.batch_effects import fit_shifts
from osls_dask.maths.classifier.coordinates import Points, fit_coordinates
from osls_dask.maths.classifier.estimator import ScoredRows, count
from osls_dask.maths.classifier.model import train_classifier
from osls_dask.maths.coefficients import Coefficients
from osls_dask.maths.summaries.sketch import SourceSketch
from tests import worlds

SHIFTS = 2 * np.random.default_rng(0).normal(size=(8, 5))
SHIFTS -= SHIFTS.mean(axis=0)


@pytest.fixture(scope="module")
def points():
    """Each batch lacks one class, so its plain mean says little of its shift."""
    shares = [np.roll([0, 0.2, 0.3, 0.5], number) for number in range(8)]
    table = np.vstack([worlds.rows(number, 900, shares[number], shifts=shift) for number, shift in enumerate(SHIFTS)])
    source = SourceSketch.from_rows(table[:, :-1], table[:, -1].astype(int), 4, np.repeat(np.arange(1, 9), 900))
    sketch = source.sketch
    return Points(sketch.centres, sketch.scatter, sketch.sampled, source.class_rows.argmax(axis=1), source.batches)


def test_batches_that_lack_classes_still_show_their_shifts(points):
    shifts = fit_shifts(points.centres, points.classes, points.batches.astype(int) - 1, np.eye(5))
    np.testing.assert_allclose(shifts.of_batches, SHIFTS, atol=0.25)


@pytest.mark.parametrize("new", [0, 0.4])
def test_a_shifted_batch_is_classified_beside_a_large_new_class(points, new):
    classifier = train_classifier(
        points._replace(centres=points.centres / 3, scatter=points.scatter / 9), np.ones(5, bool), True
    )
    target = worlds.rows(9, 2000, new=new, shifts=np.array([3, -2, 0, 1, -3])).to_numpy()
    votes = classifier.classify(target[:, :-1] / 3).probabilities.argmax(axis=1)
    assert (votes == target[:, -1])[target[:, -1] < 4].mean() > 0.95


def test_the_asinh_turns_a_gain_into_a_shift_and_its_slopes_are_its_derivative():
    batches = np.repeat(np.arange(6), 500)
    amplitudes = np.exp(0.3 * np.random.default_rng(0).normal(size=(3000, 1)) + 0.5 * batches[:, None])
    rows = (amplitudes - np.median(amplitudes)) / amplitudes.std()
    asinh = fit_coordinates(rows, batches, np.ones(1, bool)).asinh
    before, after = (values[batches == 5].std() / values[batches == 0].std() for values in (rows, asinh.apply(rows)))
    assert before > 10
    assert after < 3
    np.testing.assert_allclose(
        asinh.slopes(rows), (asinh.apply(rows + 0.005) - asinh.apply(rows - 0.005)) / 0.01, rtol=2e-3
    )


def test_counts_of_two_parts_merge_into_those_of_all_the_rows():
    rng = np.random.default_rng(0)
    probabilities, oddness, rows = rng.dirichlet(np.ones(3), 900), rng.normal(size=900), rng.normal(size=(900, 2))
    score = Coefficients({"novelty": {"intercept": -1, "oddness": 1}}, {"oddness": [-9, 9]})

    def counted(part):
        return count(ScoredRows(probabilities[part], {"oddness": oddness[part]}), rows[part], len(rows[part]), score)

    merged, whole = counted(slice(300)).mixed(counted(slice(300, None)), 2 / 3), counted(slice(None))
    for name in ("rows", "without_new", "with_new", "doubts", "novelty_doubts"):
        np.testing.assert_allclose(getattr(merged, name), getattr(whole, name), err_msg=name)
