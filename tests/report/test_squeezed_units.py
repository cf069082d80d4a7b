import numpy as np
import pytest

import osls_dask as osls
from tests import oracle

SIZES = {
    "by class": lambda rng, classes: rng.lognormal(2 * classes, 1.5),
    "often 0": lambda rng, classes: rng.lognormal(6, 2, len(classes)) * (rng.random(len(classes)) < 0.5),
    "often missing": lambda rng, classes: np.where(
        np.arange(len(classes)) % 5, rng.lognormal(6, 2, len(classes)), None
    ),
}


def with_sizes(kind, counts, seed):
    sizes = SIZES[kind](np.random.default_rng([seed, 1]), np.repeat(np.arange(len(counts)), counts))
    return oracle.table(counts, seed).assign(size=sizes.astype(float))


@pytest.mark.parametrize("kind", SIZES)
def test_another_unit_of_a_squeezed_column_is_named_and_new_rows_are_not(kind):
    model = osls.fit(with_sizes(kind, [2000] * 3, 0), "label", n_features=256, classifier="none")
    assert list(model._contents.encoding.asinhs) == ["size"]
    target = with_sizes(kind, [3000, 2000, 1000], 1)
    for factor in (100, 1000, 0.001):
        entry = oracle.entry(osls.estimate(model, target.assign(size=factor * target["size"])))
        assert entry["changes"]["units"] == [{"column": "size", "factor": pytest.approx(factor, rel=0.4), "offset": 0}]
        assert not entry["changes"]["something_new"]
        assert "unit-changed" in [warning["code"] for warning in entry["warnings"]]

    for counts in ([1000, 500, 500, 4000], [0, 0, 0, 4000]):
        target = with_sizes(kind, counts, 2)
        target.loc[target.label == "new", "size"] *= 300
        changes = oracle.entry(osls.estimate(model, target))["changes"]
        assert "size" not in [unit["column"] for unit in changes["units"]]
        assert changes["something_new"]
