import numpy as np
import pytest

import osls_dask as osls
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.encoding.scaling import fit_asinh, robust_scaling
from tests import oracle


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-12), (0, 1e200)])
def test_scaling_ignores_wild_values_at_any_magnitude(offset, unit):
    column = offset + unit * np.random.default_rng(0).normal(size=(4000, 1))
    column[:3] = 1e300
    centre, scale = robust_scaling(column)
    assert scale[0] == pytest.approx(unit, rel=0.1)
    assert abs(centre[0] - offset) < 0.1 * unit


def test_constant_and_nearly_constant_columns_get_a_scale():
    rows = np.zeros((1000, 3))
    rows[:, 1], rows[:2, 2] = 7, 1
    assert robust_scaling(rows)[1] == pytest.approx([1, 7, 0.25])


RANDOM = np.random.default_rng(1)
CLASSES = np.arange(6000) % 3
NORMAL = RANDOM.normal(size=6000)
RARELY = RANDOM.random(6000) < 0.03
HEAVY = {
    "bytes": RANDOM.lognormal(6, 2.5, 6000).round(),
    "with an offset": 1e9 + RANDOM.lognormal(0, 2, 6000),
    "debts": -RANDOM.lognormal(3, 2, 6000),
    "either sign": np.sign(NORMAL) * RANDOM.lognormal(3, 2, 6000),
    "nearly always 0": RARELY * RANDOM.lognormal(6, 2.5, 6000),
    "in one class": np.where(CLASSES, 5 + NORMAL, RANDOM.lognormal(2, 2, 6000)),
}
LIGHT = {
    "normal": NORMAL,
    "uniform": RANDOM.random(6000),
    "exponential": RANDOM.exponential(size=6000),
    "mildly skewed": RANDOM.lognormal(0, 0.8, 6000),
    "counts": RANDOM.poisson(2, 6000).astype(float),
    "bimodal": NORMAL + 1000 * (RANDOM.random(6000) < 0.1),
    "wild values": np.where(RANDOM.random(6000) < 0.01, RANDOM.lognormal(10, 5, 6000), NORMAL),
    "classes of other scales": NORMAL * 100.0**CLASSES,
    "rare flag": RARELY.astype(float),
    "constant": np.ones(6000),
    "empty": np.full(6000, np.nan),
}


@pytest.mark.parametrize("name", [*HEAVY, *LIGHT])
def test_only_heavy_tails_are_squeezed(name):
    assert (fit_asinh((HEAVY | LIGHT)[name], CLASSES) is not None) == (name in HEAVY)


@pytest.mark.parametrize("values", [HEAVY["bytes"], HEAVY["nearly always 0"], RARELY * 1.0, RARELY * (50 + NORMAL)])
def test_ordinary_values_lie_within_reach_and_come_back_in_their_own_unit(values):
    encoding = Encoding.fit(Layout((NumberColumn("x"),)), values[:, None], CLASSES)
    inputs = encoding.standardise(values[:, None])[:, 0]
    assert np.quantile(np.abs(inputs[values != 0]), 0.85) <= 4.001
    np.testing.assert_allclose([encoding.in_user_units(0, z) for z in inputs[:200]], values[:200], atol=1e-6)


def test_changes_of_a_squeezed_column_are_told_in_its_own_unit():
    source = oracle.table([2000] * 3).assign(size=RANDOM.lognormal(6, 2, 6000))
    model = osls.fit(source, "label", n_features=256, classifier="none")
    target = oracle.table([3000, 2000, 1000], 1).assign(size=RANDOM.lognormal(6, 2, 6000))
    np.testing.assert_allclose(oracle.shares(osls.estimate(model, target)), [1 / 2, 1 / 3, 1 / 6, 0], atol=0.02)

    def changes(sizes):
        return oracle.entry(osls.estimate(model, target.assign(size=sizes)))["changes"]

    for value in (-9999, 0, 1500):
        (odd,) = changes(target["size"].mask(target.index % 3 == 0, value))["odd_columns"]
        assert (odd["column"], odd["value"]) == ("size", value)
    (unit,) = changes(target["size"] / 1000)["units"]
    assert (unit["column"], np.log10(unit["factor"])) == ("size", pytest.approx(-3, abs=0.4))
    shifts = [move["columns"][0]["shift"] for move in changes(target["size"] * 4)["moves"]]
    assert np.median(shifts) == pytest.approx(3 * np.exp(6), rel=0.4)
