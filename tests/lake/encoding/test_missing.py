import pickle

import numpy as np
import pyarrow as pa
import pytest

import osls_dask as osls
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.encoding import Encoder, Encoding
from osls_dask.lake.encoding.lists import ListColumn
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.encoding.schemas import category_column
from tests import oracle

QUICK = {"n_features": 256, "classifier": "none"}
SOURCE = oracle.table([2000] * 3)
TARGET = oracle.table([2400, 1500, 900, 1200], 1, labelled=False)
TRUTH = [0.4, 0.25, 0.15, 0.2]


def every(step, frame, name, value=np.nan):
    return frame.assign(**{name: frame[name].mask(frame.index % step == 0, value)})


def message(result, code):
    return " ".join(warning["message"] for warning in oracle.entry(result)["warnings"] if warning["code"] == code)


def test_workers_and_driver_give_a_row_the_same_inputs():
    rng = np.random.default_rng(0)
    kind = category_column("kind", null_is_level=True)
    features = (NumberColumn("whole"), NumberColumn("bytes"), kind, ListColumn("list", 2), NumberColumn("also"))
    rows = rng.normal(size=(3000, 7))
    rows[:, 1] = rng.lognormal(5, 3, 3000)
    rows[:, 2] = kind.decode(pa.array(rng.integers(50, size=3000)), "", NaValues())
    rows[:, 6] = rng.random(3000)
    rows[::9, [1, 4]] = np.nan
    encoding = Encoding.fit(Layout(features, (NumberColumn("p"),)).keeping_missing(), rows, np.zeros(3000, int))
    assert (list(encoding.asinhs), encoding.flagged) == (["bytes"], ("bytes", "list"))
    assert encoding.is_measure.tolist() == [1, 1, 0, *[0] * 6, 1, 1, 0, 1, 0, 1]

    rows[1, 0], rows[2, 1], rows[3, 5], rows[4, 0], rows[5, 6], rows[6, 1] = np.nan, np.inf, -np.inf, 1e300, np.nan, -5
    values = [np.ascontiguousarray(rows[:, place]) for place in (0, 1, 2, slice(3, 5), 5, 6)]
    out = np.full((15, 3100), 9, np.float32)
    assert not Encoder(encoding).encode(values, np.ones(3000, bool), out, "").rows.any()
    np.testing.assert_allclose(out[:, :3000].T, encoding.standardise(rows), rtol=2e-7, atol=1e-9)
    assert out[[2, 11, 13], :5].tolist() == [[2, 0, 2, 0, 0], [2, 0, 0, 0, 0], [0, 2, 0, 2, 0]]
    assert [out[0, 1], out[1, 2], out[10, 0], out[14, 5]] == [0] * 4


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (every(200, SOURCE, "c"), "drop"),
        (every(90, SOURCE, "c"), "keep"),  # too near the limit for the pilot to tell
        (every(10, SOURCE, "c"), "keep"),
        (SOURCE.assign(c=np.nan), "keep"),
        (SOURCE[:4020].assign(c=SOURCE.c[:4000]), "keep"),  # few rows are lost, but a whole class
    ],
)
def test_auto_drops_unless_that_would_refuse_the_fit(source, expected):
    description = osls.fit(source, "label", columns=[*"abc"], **QUICK)._describe()
    assert description["settings"]["missing"] == expected
    assert sum(entry["rows_dropped"] for entry in description["classes"]) == (30 if expected == "drop" else 0)


def test_ordinary_nulls_are_matched_in_any_target():
    model = pickle.loads(pickle.dumps(osls.fit(every(10, SOURCE, "c"), "label", **QUICK)))
    result = osls.estimate(model, every(10, TARGET, "c"), max_missing=0)
    np.testing.assert_allclose(oracle.shares(result), TRUTH, atol=0.025)
    assert (oracle.entry(result)["rows"], oracle.codes(result)) == (6000, [])


def test_rows_that_are_new_only_in_their_nulls_are_unknown_and_explained():
    model = osls.fit(every(10, SOURCE, "c"), "label", missing="keep", **QUICK)
    target = every(3, every(10, TARGET[:4800], "c"), "b")
    result = osls.estimate(model, target)
    assert oracle.shares(result)[-1] == pytest.approx(1 / 3, abs=0.03)
    assert oracle.entry(result)["changes"]["odd_columns"] == []
    explanation = osls.explain(model, target, top=30)
    assert explanation.to_dict()["columns"][0] | {"distance": 0} == {
        "column": "b", "kind": "missing", "in_rows": 1, "in_classes": 0, "distance": 0,
    }  # fmt: skip
    assert "b is missing" in repr(explanation)


def test_mmd_keeps_rows_when_it_must():
    assert osls.mmd(SOURCE, every(2, SOURCE, "a"), n_features=256) > 0.1


@pytest.mark.parametrize("given", [-999.9, "-999.9", [np.float32(-999.9), "n/a"]])
@pytest.mark.parametrize("kind", ["float32", "float64", "str"])
def test_na_values_are_remembered_and_match_any_type(given, kind):
    model = pickle.loads(pickle.dumps(osls.fit(SOURCE[::10], "label", na_values=given, n_features=64)))
    target = every(5, TARGET, "b", -999.9).astype({"b": kind})
    assert osls.summarize(model, target, max_missing=0.3).rows == 4800


def test_na_values_of_an_estimate_apply_to_list_members_and_to_its_checkpoint(tmp_path):
    def as_lists(frame):
        return frame.assign(abc=list(frame[[*"abc"]].to_numpy())).drop(columns=[*"abc"])

    model = osls.fit(as_lists(SOURCE), "label", **QUICK)
    as_lists(every(200, TARGET, "b", -1)).to_parquet(tmp_path / "rows")
    for na_values, dropped in ((None, 0), (-1, 30)):
        result = osls.estimate(model, tmp_path / "rows", na_values=na_values, checkpoint=tmp_path / "checkpoint")
        assert oracle.entry(result)["rows_dropped"] == dropped
    with pytest.raises(osls.InputError, match="made without '-1' among its na_values"):
        osls.estimate(model, osls.summarize(model, tmp_path / "rows"), na_values=-1)


@pytest.mark.parametrize(("step", "value"), [(5, -9999), (25, -9999), (8, 999999), (5, -999.9)])
def test_a_heap_on_a_sentinel_is_named_on_either_side(step, value):
    result = osls.estimate(osls.fit(SOURCE, "label", **QUICK), every(step, TARGET, "b", value))
    assert f"'b' is {value} in about" in message(result, "odd-column")
    assert "na_values" in message(result, "odd-column")
    with pytest.warns(UserWarning, match=f"odd-column: Column 'b' is {value} in about"):
        model = osls.fit(every(step, SOURCE, "b", value).astype({"b": "float32"}), "label", **QUICK)
    assert "na_values" in message(osls.estimate(model, TARGET), "odd-column")


def test_a_clipped_heap_is_not_given_a_false_value(model):
    assert "or beyond in about" in message(osls.estimate(model, every(4, TARGET, "b", 1e30)), "odd-column")


@pytest.mark.parametrize("mark", ["", " \t", "n/a"])
def test_blank_labels_and_na_values_are_no_class(tmp_path, mark):
    source = every(4, SOURCE, "label", mark)
    source.to_parquet(tmp_path, partition_cols=["label"])
    for data in (source, tmp_path):
        model = osls.fit(data, "label", na_values="n/a", n_features=64, classifier="none")
        assert (model.classes, model._contents.rows_unlabelled) == (["ant", "bee", "cat"], 1500)


@pytest.mark.parametrize("given", [[None], [True], {"a": 1}, b"x"])
def test_bad_na_values_are_refused(given):
    with pytest.raises(osls.InputError, match="na_values must be"):
        osls.fit(SOURCE, "label", na_values=given)
