import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import osls_dask as osls
from osls_dask.commands.estimate.command import estimate_target
from osls_dask.commands.estimate.target import open_target
from osls_dask.execution.runner import Runner
from osls_dask.options import EstimateOptions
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
        osls.fit(tmp_path, "label", n_features=64, missing="drop")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SOURCE[:0], {}, "source is empty"),
        ([], {}, "one or more paths"),
        (SOURCE[["label"]], {}, "no numeric column"),
        (SOURCE, {"columns": ["a", "z"]}, "no column 'z'"),
        (SOURCE, {"columns": ["a", "label"]}, "cannot also be a feature"),
        (SOURCE.assign(label=None), {}, "null in every row"),
        (SOURCE.assign(b=np.nan), {"max_missing": 1, "missing": "drop", "columns": [*"abc"]}, r"'b' in 150"),
        (
            SOURCE.assign(b=SOURCE.b.where(SOURCE.label != "bee")),
            {"max_missing": 1, "missing": "drop"},
            "Class 'bee' is lost",
        ),
        (SOURCE.assign(b=[[1.0], [1.0, 2.0]] * 75), {}, "list of 2 numbers where 1"),
        (pd.DataFrame({"a": 0.0, "label": range(1001)}), {}, "more than 1,000 classes"),
        (SOURCE.assign(label=pd.Timestamp(0)), {}, "one text, integer or boolean"),
        (SOURCE.assign(label=["1", "1.0"] * 75), {}, "both '1' and '1.0'"),
        (pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128), "label": 1}), {}, "does not convert"),
        ("s3:///lake", {}, "names no bucket"),
        (np.zeros((5, 2)), {}, "use Quantifier"),
        (sparse.csr_matrix((5, 2)), {}, "sparse matrix"),
        (SOURCE.astype({"a": pd.SparseDtype(float)}), {}, "one dense type"),
        ("s3://key:se/cret@bucket/lake", {}, r"^A s3:// URL must hold no credentials"),
        ("s3://bucket/lake?secret_key=x", {}, r"^A s3:// URL must hold no credentials"),
        ("nowhere://host/lake", {}, "not supported"),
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


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("_delta_log/0.json", "Delta format.*own folder|deltalake cannot read"),
        ("metadata/v1.metadata.json", "Iceberg format.*own folder|pyiceberg cannot read"),
        (".hoodie/hoodie.properties", "Hudi format.*current files"),
        ("_spark_metadata/0", "Spark streaming format.*current files"),
    ],
)
def test_table_formats_are_not_read_as_plain_parquet(tmp_path, marker, message):
    for path, content in {marker: b"{}", "data/01/1.parquet": SOURCE.to_parquet()}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_bytes(content)
    for source in (tmp_path, tmp_path / "*/*/*.parquet", tmp_path / "data", tmp_path / "data/01/*"):
        with pytest.raises(osls.InputError, match=message):
            osls.fit(source, "label")
    assert osls.fit([tmp_path / "data/01/1.parquet"], "label", n_features=64).classes == ["ant", "bee", "cat"]


def test_a_broken_link_is_not_passed_over(tmp_path):
    SOURCE.to_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.parquet").symlink_to(tmp_path / "gone")
    with pytest.raises(osls.InputError, match=r"2\.parquet is a link to nothing"):
        osls.fit(tmp_path, "label")


def test_case_counts_where_it_tells_columns_apart():
    both = osls.fit(SOURCE.rename(columns={"b": "A"}), "label", n_features=64)
    with pytest.raises(osls.InputError, match="no column 'A'; it has 'a'"):
        osls.estimate(both, SOURCE)
    like_the_label = osls.fit(SOURCE.rename(columns={"b": "Label"}), "label", n_features=64)
    with pytest.raises(osls.InputError, match="no column 'Label'"):
        osls.estimate(like_the_label, SOURCE.assign(label=1))
    long_name = osls.fit(SOURCE.rename(columns={"b": "bb"}), "label", n_features=64)
    with pytest.raises(osls.InputError, match="no column 'bb'; it has 'Bb', 'BB'"):
        osls.estimate(long_name, SOURCE.assign(Bb=1, BB=2))


def test_a_file_that_changes_after_it_was_listed(model, tmp_path):
    SOURCE.to_parquet(tmp_path / "1.parquet")
    runner, contents = Runner.on(None), model._contents
    target = open_target(runner, tmp_path, contents.columns, "label", EstimateOptions())
    os.utime(tmp_path / "1.parquet", (1, 1))
    with pytest.raises(osls.InputError, match=r"1\.parquet changed during the run"):
        estimate_target(runner, contents, target, EstimateOptions())


@settings(max_examples=20)
@given(st.data())
def test_a_flipped_bit_in_a_file_with_checksums_is_refused_or_harmless(model, tmp_path_factory, data):
    path, table = tmp_path_factory.mktemp("flipped") / "f", pa.table(SOURCE.drop(columns="label"))
    pq.write_table(table, path, write_page_checksum=True, store_schema=False)
    expected, content = osls.estimate(model, path).to_dict(), bytearray(path.read_bytes())
    content[data.draw(st.randoms()).randrange(len(content))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        found = osls.estimate(model, path).to_dict()
    except osls.InputError as error:
        found = expected if str(path) in str(error) else error
    assert found == expected
