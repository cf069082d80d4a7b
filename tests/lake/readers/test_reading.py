"""However the same rows are stored, they give the same class means."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import osls_dask as osls
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.numbers import NumberColumn
from tests import oracle
from tests.lake.opening import opened, values

SOURCE = oracle.table([150] * 3)


def fit(source, **options):
    return osls.fit(source, "label", n_features=64, classifier="none", **options)


def assert_holds(model, frame):
    contents = model._contents
    groups = frame.groupby("label")
    assert model.classes == list(groups.groups)
    for summary, (_, rows) in zip(contents.summaries, groups, strict=True):
        assert summary.count == len(rows)
        expected = oracle.features(model, rows.drop(columns="label")).mean(axis=0)
        np.testing.assert_allclose(summary.mean, expected, atol=1e-6)


def test_a_file_a_folder_a_glob_a_list_and_tables(lake):
    folder = lake / "source"
    frame, files = pd.read_parquet(folder), sorted(folder.iterdir())
    for source in (folder, f"{lake}/s*/part-?.parquet", f"{lake}/source/**/*", f"file://{folder}", files + files[:1]):
        assert_holds(fit(source), frame)
    assert_holds(fit(files[0]), pd.read_parquet(files[0]))
    assert_holds(fit(frame), frame)
    assert_holds(fit(pq.read_table(folder)), frame)


def test_a_partition_key_is_a_text_label(tmp_path):
    frame = SOURCE.replace({"ant": "01", "bee": "1", "cat": "a/b c"})
    pd.concat([frame, frame[:9].assign(label=None)]).assign(day=3).to_parquet(tmp_path, partition_cols=["day", "label"])
    model = fit(tmp_path)
    assert_holds(model, frame)
    assert model._contents.rows_unlabelled == 9


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ([-1, 5, 7], pa.int8()),
        ([0, 2**53, 2**53 + 1], pa.int64()),
        ([0, 1, 2], pa.float64()),
        ([False, True, True], pa.bool_()),
        (["a b", "unknown", "é"], pa.large_string()),
        (["x", "y", "z"], pa.dictionary(pa.int8(), pa.string())),
    ],
)
@pytest.mark.parametrize("nulls", [0, 4])
def test_labels_keep_their_type_and_null_labels_are_left_out(tmp_path, labels, kind, nulls):
    values = [label for label in labels for _ in range(150)]
    features = pa.table(SOURCE.drop(columns="label"))
    column = pa.array([None] * nulls + values[nulls:], kind)
    pq.write_table(features.append_column("label", column), tmp_path / "f")
    model = fit(tmp_path)
    assert_holds(model, SOURCE.assign(label=values)[nulls:])
    assert {type(label) for label in model.classes} == {type(labels[0])}
    assert model._contents.rows_unlabelled == nulls


def test_types_and_order_may_differ_between_files_and_clutter_is_skipped(tmp_path):
    frame = SOURCE.round().rename(columns={"a": "a.b c"})
    frame[:200].assign(note="x").to_parquet(tmp_path / "000000_0")
    frame[200:].iloc[:, ::-1].astype({"b": "int16", "c": "float32"}).to_parquet(tmp_path / "two.parquet", index=True)
    frame[:0].to_parquet(tmp_path / "empty.parquet")
    (tmp_path / "_temporary").mkdir()
    frame.to_parquet(tmp_path / "_temporary" / "draft.parquet")
    for name in ("_SUCCESS", ".two.parquet.crc", "x_$folder$", "3.parquet.tmp", "4._COPYING_", "Thumbs.db"):
        (tmp_path / name).write_text("x")
    model = fit(tmp_path)
    assert model.columns == ["a.b c", "b", "c"]
    assert_holds(model, frame)


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 2)])
def test_list_columns_count_as_their_elements(tmp_path, kind):
    lists = SOURCE[["b", "c"]].to_numpy().tolist()
    lists[0], lists[200][1] = None, None
    table = pa.table({"a": SOURCE.a, "pair": pa.array(lists, kind), "label": SOURCE.label})
    pq.write_table(table, tmp_path / "f", row_group_size=70)
    for source in (table, tmp_path):
        assert_holds(fit(source), SOURCE.drop([0, 200]))


def test_links_drafts_and_copies_of_the_label_add_nothing(tmp_path):
    SOURCE.assign(Label=SOURCE.label.map(len)).to_parquet(tmp_path / "day", partition_cols=["label"])
    (tmp_path / "latest").symlink_to("day")
    for draft in (".label=ant", "_tmp.label=ant", "day/label=ant/out.tmp"):
        shutil.copytree(tmp_path / "day/label=bee", tmp_path / draft)
    (tmp_path / "_SUCCESS").touch()
    assert_holds(fit(tmp_path), SOURCE)
    assert_holds(fit([tmp_path / "_SUCCESS", tmp_path / "latest"]), SOURCE)


def test_missing_values_are_dropped_and_counted_up_to_the_limit(model):
    target = oracle.table([500, 300, 200], labelled=False).astype({"c": "Float64"})
    target.loc[:3, "a"], target.loc[2:7, "b"], target.loc[8:9, "c"] = np.nan, -np.inf, pd.NA
    entry = oracle.entry(osls.estimate(model, target))
    assert (entry["rows"], entry["rows_dropped"]) == (990, 10)
    assert entry["diagnostics"]["missing_by_column"] == {"a": 4, "b": 6, "c": 2}
    clean = oracle.shares(osls.estimate(model, target[10:], weighting="identity"))
    np.testing.assert_allclose(oracle.shares(osls.estimate(model, target, weighting="identity")), clean, atol=1e-6)
    with pytest.raises(osls.InputError, match=r"10 of the 1,000 .* 'b' in 6, 'a' in 4, 'c' in 2.*max_missing"):
        osls.estimate(model, target, max_missing=0.009)


def test_huge_finite_values_are_kept_and_read_as_unknown(model):
    target = oracle.table([2000, 2000, 1000], labelled=False)
    target.loc[::10, "a"] = 1e300
    entry = oracle.entry(osls.estimate(model, target))
    assert entry["rows_dropped"] == 0
    assert entry["unknown"]["share"] == pytest.approx(0.1, abs=0.02)


def test_many_columns_are_read_for_several_batches_at_once(tmp_path):
    values = np.random.default_rng(0).integers(100, size=(20_000, 300)).astype(np.float32)
    pq.write_table(pa.table({f"x{index}": column for index, column in enumerate(values.T)}), tmp_path / "wide.parquet")
    wanted = Wanted(tuple(NumberColumn(f"x{index}") for index in range(300)))
    (piece,) = opened(tmp_path / "wide.parquet").pieces
    batches = list(piece.read(wanted))
    assert wanted.read_rows > len(values)
    assert [(batch.first_row, batch.rows) for batch in batches] == [(0, 8192), (8192, 8192), (16_384, 3616)]
    np.testing.assert_array_equal(np.vstack([batch.decoded(slice(None)) for batch in batches]), values)


def test_a_long_footer_is_parsed_once_for_all_pieces_and_again_for_a_new_file(tmp_path, monkeypatch):
    parsed, real_read = [], pq.read_metadata
    monkeypatch.setattr(pq, "read_metadata", lambda stream: parsed.append(stream) or real_read(stream))
    monkeypatch.setattr("osls_dask.lake.readers.footers.PIECE_ROWS", 100)
    for version, numbers in enumerate((range(1000), range(999, -1, -1)), 1):
        pq.write_table(pa.table({"a": numbers}), tmp_path / "rows", row_group_size=1, compression="none")
        os.utime(tmp_path / "rows", (0, 0))
        dataset = opened(tmp_path / "rows")
        assert (len(dataset.pieces), values(dataset, "a"), len(parsed)) == (10, list(numbers), version)
