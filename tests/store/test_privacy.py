"""No file holds the value of one row, or the constants of a condition."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

SMALL = {"n_features": 64, "classifier": "none"}


def arrays_in(path):
    with zipfile.ZipFile(path) as file:
        return {name: np.load(io.BytesIO(file.read(name))) for name in file.namelist() if name.endswith(".npy")}


def given_away(path, model_path, values):
    scaling = arrays_in(model_path)
    stored = np.concatenate([array.ravel() for array in arrays_in(path).values() if 3 in array.shape])
    standardised = (values - scaling["scaling/centre.npy"]) / scaling["scaling/scale.npy"]
    gaps = np.minimum(*(abs(stored - form.astype("f4").reshape(-1, 1)).min(1) for form in (values, standardised)))
    return int((gaps < 1e-9).sum())


@pytest.mark.parametrize(("count", "times"), [(1, 1), (2, 1), (4, 1), (9, 1), (9, 6), (30, 1), (30, 6), (200, 1)])
def test_a_small_class_or_group_gives_no_value_away(tmp_path, count, times):
    rows = pd.concat([oracle.table([300, 300, count])] * times).assign(w=lambda rows: 1 + 999 * (rows.index == 600))
    values = rows[rows.label == "cat"][[*"abc"]].to_numpy()
    model = osls.fit(rows, "label", columns=[*"abc"], **SMALL)
    model.save(tmp_path / "m")
    osls.summarize(model, rows, by="label", weight="w").save(tmp_path / "s")
    assert [given_away(tmp_path / name, tmp_path / "m", values) for name in "ms"] == [0, 0]
    assert len(osls.estimate(tmp_path / "m", tmp_path / "s").to_dict()["estimates"]) == 3
    assert not np.isin(arrays_in(tmp_path / "m")["scaling/centre.npy"], rows[[*"abc"]]).any()


def test_a_condition_loses_its_constants_and_can_still_be_checked(tmp_path):
    oracle.table([300] * 3).assign(email="bo@example.org", n=7).to_parquet(path := tmp_path / "t.parquet")
    where = "email <> 'ann@example.org' AND n <> 8675309 -- or Ann"
    osls.fit(path, "label", columns=[*"abc"], where=where, **SMALL).save(tmp_path / "m")
    osls.summarize(tmp_path / "m", path, where=where).save(tmp_path / "s")
    for name in "ms":
        assert not any(text in (tmp_path / name).read_bytes() for text in (b"ann@", b"8675309", b"or Ann"))
    result = osls.estimate(tmp_path / "m", tmp_path / "s", where=where)
    assert result.to_dict()["settings"]["where"].startswith('"email" <> ? AND "n" <> ?')
    with pytest.raises(osls.InputError, match="made without where"):
        osls.estimate(tmp_path / "m", tmp_path / "s", where=where.replace("ann", "cy"))
