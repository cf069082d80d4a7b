"""Whole jobs give on text files what they give on the same rows in Parquet."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

SMALL = {"n_features": 64, "classifier": "none"}


@pytest.mark.filterwarnings("ignore:odd-label")
def test_a_fit_and_an_estimate_equal_those_from_parquet(tmp_path):
    source = oracle.table([300] * 3)
    source["label"] = source.label.map(dict(zip(sorted(set(source.label)), ["01", "1", "NA"], strict=True)))
    target = oracle.table([400, 200, 100, 100], 1, labelled=False).assign(site=[7, 8] * 400)
    target.loc[5, "a"] = np.nan
    results = []
    for kind in ("parquet", "csv.zip"):
        for name, frame in (("source", source), ("target", target)):
            path = tmp_path / f"{name}.{kind}"
            frame.to_parquet(path) if kind == "parquet" else frame.to_csv(path, sep=";", decimal=",", na_rep="#N/A")
        model = osls.fit(tmp_path / f"source.{kind}", "label", decimal=",", **SMALL)
        results.append(osls.estimate(model, tmp_path / f"target.{kind}", by="site", decimal=","))
    pd.testing.assert_frame_equal(results[0].to_frame(), results[1].to_frame(), rtol=0, atol=1e-6)


def test_an_index_that_pandas_read_back_is_no_feature(tmp_path):
    source = oracle.table([100] * 3)
    source.reset_index(names="Unnamed: 0").to_csv(tmp_path / "t.csv")
    found, expected = (osls.fit(data, "label", **SMALL) for data in (tmp_path / "t.csv", source))
    assert found.columns == expected.columns


def test_checkpoints_and_merges_know_a_file_under_either_decimal_mark(tmp_path, model):
    path = tmp_path / "t.csv"
    oracle.table([100] * 3, labelled=False).round().astype(int).to_csv(path, sep=";", index=False)

    def resumed(decimal):
        result = osls.estimate(model, path, decimal=decimal, checkpoint=tmp_path / "kept")
        return oracle.entry(result)["diagnostics"]["rows_resumed"]

    assert [resumed("."), resumed("."), resumed(",")] == [0, 300, 0]
    with pytest.raises(osls.InputError, match="count twice"):
        osls.merge([osls.summarize(model, path, decimal=decimal) for decimal in ".,"])


def test_a_category_keeps_its_text_though_that_reads_as_fractions(tmp_path):
    rows = oracle.table([100] * 3).assign(version=["1.1", "1.10", "100000", None] * 75)
    rows.to_csv(path := tmp_path / "t.csv")
    models = [osls.fit(data, "label", categorical="VERSION", **SMALL) for data in (rows, path)]
    found, expected = (osls.estimate(*pair, align="off") for pair in zip(models, (path, rows), strict=True))
    assert oracle.entry(expected)["unknown"]["low"] == 0
    np.testing.assert_allclose(oracle.shares(found), oracle.shares(expected), atol=1e-6)
