import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import osls_dask as osls
from tests import oracle

ROWS, CLASSES = oracle.draw([1000] * 3)
TARGET = oracle.draw([1000, 600, 0, 400], 1)[0]


def test_shares_follow_the_sorted_classes():
    quantifier = osls.Quantifier(n_features=128)
    assert quantifier.fit(ROWS, np.array(["z", "y", "x"])[CLASSES]) is quantifier
    assert list(quantifier.classes_) == ["x", "y", "z"]
    np.testing.assert_allclose(quantifier.predict(TARGET), [0, 0.3, 0.5], atol=0.03)


def test_arrays_and_frames_agree():
    names = ["y", 1, "z"]
    source, target = pd.DataFrame(ROWS, columns=names), pd.DataFrame(TARGET, columns=names)
    on_array = osls.Quantifier(n_features=64).fit(np.asfortranarray(ROWS), CLASSES.tolist())
    on_frame = clone(on_array).fit(source, pd.Series(CLASSES, dtype="category"))
    others = [on_array.predict(target), on_frame.predict(TARGET), on_frame.predict(target[names[::-1]])]
    for found in (*others, pickle.loads(pickle.dumps(on_frame)).predict(target)):
        np.testing.assert_allclose(found, on_array.predict(TARGET), atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (sparse.csr_array(ROWS), CLASSES, "sparse"),
        (ROWS[:, 0], CLASSES, "shape"),
        (ROWS.astype(str), CLASSES, "real numbers"),
        (ROWS, CLASSES[1:], "one label for each row"),
        (ROWS[:2], [1, "a"], "not of one type"),
        (ROWS[:0], [], "empty"),
    ],
)
def test_bad_arrays(rows, labels, message):
    with pytest.raises(osls.InputError, match=message):
        osls.Quantifier().fit(rows, labels)


def test_predicting_needs_a_fit_on_the_same_columns():
    with pytest.raises(NotFittedError):
        osls.Quantifier().predict(TARGET)
    with pytest.raises(osls.InputError, match="2 columns, but the fit used 3"):
        osls.Quantifier(n_features=64).fit(ROWS, CLASSES).predict(TARGET[:, :2])
