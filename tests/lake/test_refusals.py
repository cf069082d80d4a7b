import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

SOURCE = oracle.table([50] * 3)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (SOURCE.drop(columns="b"), r"2\.parquet has no column 'b'"),
        (SOURCE.assign(d=1.0), r"1\.parquet has no column 'd'"),
        (SOURCE.assign(b="x"), r"'b' of .*2\.parquet holds .*string"),
        (SOURCE.assign(b=[[1.0]] * 150), r"'b' of .*1\.parquet holds double"),
        (SOURCE.drop(columns="label"), r"'label' is neither a column nor a partition key of .*2\.parquet"),
        (SOURCE.assign(label=1), "different types"),
        (SOURCE.assign(label=0.5), "0.5, which cannot name a class"),
        (SOURCE.assign(label=[["x"]] * 150), "one text, integer or boolean"),
        (SOURCE.assign(label="void", a=np.nan), r"150 of the 300 rows.*max_missing"),
        (SOURCE.to_csv().encode(), r"2\.parquet is damaged or is not Parquet"),
        (SOURCE.to_parquet()[:-20], r"2\.parquet is damaged or is not Parquet"),
        (b"PAR1" + bytes(200) + SOURCE.to_parquet()[204:], r"2\.parquet is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_file_is_named(tmp_path, second, message):
    SOURCE.to_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.parquet").write_bytes(second if isinstance(second, bytes) else second.to_parquet())
    with pytest.raises(osls.InputError, match=message):
        osls.fit(tmp_path, "label", n_features=64)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SOURCE[:0], {}, "source is empty"),
        ([], {}, "one or more paths"),
        (SOURCE[["label"]], {}, "no numeric column"),
        (SOURCE, {"columns": ["a", "z"]}, "no column 'z'"),
        (SOURCE, {"columns": ["a", "label"]}, "cannot also be a feature"),
        (SOURCE.assign(label=None), {}, "null in every row"),
        (SOURCE.assign(b=np.nan), {"max_missing": 1}, r"'b' in 150"),
        (SOURCE.assign(b=SOURCE.b.where(SOURCE.label != "bee")), {"max_missing": 1}, "Class 'bee' is lost"),
        (SOURCE.assign(b=[[1.0], [1.0, 2.0]] * 75), {}, "list of 2 numbers where 1"),
        (pd.DataFrame({"a": 0.0, "label": range(1001)}), {}, "more than 1,000 classes"),
        (np.zeros((5, 2)), {}, "use Quantifier"),
        ("ftp://127.0.0.1/lake", {}, "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sources(source, options, message):
    with pytest.raises(osls.InputError, match=message):
        osls.fit(source, "label", n_features=64, **options)


def test_missing_and_empty_targets(model, tmp_path):
    with pytest.raises(osls.InputError, match=r"target .*nowhere does not exist"):
        osls.estimate(model, tmp_path / "nowhere")
    with pytest.raises(osls.InputError, match="holds no data files"):
        osls.estimate(model, tmp_path)
    SOURCE[:0].to_parquet(tmp_path / "empty.parquet")
    with pytest.raises(osls.InputError, match="target is empty"):
        osls.estimate(model, tmp_path)
    with pytest.raises(osls.InputError, match="no column 'c'"):
        osls.estimate(model, SOURCE.drop(columns="c"))


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_table_formats_are_not_read_as_plain_parquet(tmp_path, marker):
    SOURCE.to_parquet(tmp_path / "1.parquet")
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    for source in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(osls.InputError, match="current files"):
            osls.fit(source, "label")
    assert osls.fit([tmp_path / "1.parquet"], "label", n_features=64).classes == ["ant", "bee", "cat"]
