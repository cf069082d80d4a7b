"""Large files are cut between rows, and folders, globs and lists are one table."""

import os

import fsspec
import numpy as np
import pytest

import osls_dask as osls
from tests.lake.opening import values
from tests.lake.readers.csv.reading import FRAME, PLAIN, TEXT, assert_holds, inserted, opened, read, table_of


@pytest.fixture
def _small_spans(monkeypatch):
    monkeypatch.setattr("osls_dask.lake.readers.csv.reader.SPAN_BYTES", 2000)
    monkeypatch.setattr("osls_dask.lake.readers.csv.reader.TASK_BYTES", 1 << 20)
    monkeypatch.setattr("osls_dask.lake.readers.csv.blocks.BLOCK_BYTES", 700)
    monkeypatch.setattr("osls_dask.lake.readers.csv.blocks.COLUMN_BYTES", 0)


@pytest.mark.usefixtures("_small_spans")
@pytest.mark.parametrize(
    ("encoding", "line_end", "is_cut"), [("utf-8-sig", "\r\n", True), ("utf-16", "\n", False), ("utf-8", "\r", False)]
)
def test_a_large_plain_file_is_several_pieces(tmp_path, encoding, line_end, is_cut):
    text = f"Title{line_end}" + FRAME.to_csv(index=False, lineterminator=line_end)
    assert_holds(read(tmp_path, text.encode(encoding)), FRAME)
    assert (len(opened(tmp_path).pieces) > 2) == is_cut


@pytest.mark.usefixtures("_small_spans")
@pytest.mark.parametrize("every", [1, 2, 7, 40])
def test_no_cut_falls_within_quotes_even_if_what_they_hold_looks_like_rows(tmp_path, every):
    frame = PLAIN.assign(label=PLAIN.label.mask(PLAIN.index % every == 0, "x\n1,2,3,ant\n\n4,5,6,bee\n7,8,9,cat"))
    assert_holds(read(tmp_path, frame.to_csv(index=False)), frame)


@pytest.mark.usefixtures("_small_spans")
def test_a_quote_within_a_value_is_part_of_it(tmp_path):
    frame = PLAIN.assign(label=PLAIN.label.mask(PLAIN.index % 70 == 0, '5" disk'))
    assert_holds(read(tmp_path, frame.to_csv(index=False).replace('"5"" disk"', '5" disk')), frame)


@pytest.mark.usefixtures("_small_spans")
@pytest.mark.parametrize("line", ["1,2\n", '1,2,3,"ant\n'])
def test_a_refusal_counts_the_lines_of_all_pieces(tmp_path, line):
    with pytest.raises(osls.InputError, match="Line 204 of"):
        read(tmp_path, "Title\n\n" + inserted(line, 200))


def test_a_folder_as_spark_writes_it_on_a_remote_store(tmp_path):
    store = fsspec.filesystem("memory")
    root = f"memory://{tmp_path.name}"
    store.pipe(
        {
            f"{root}/_SUCCESS": b"",
            f"{root}/day=01/.part-0.csv.crc": b"crc",
            f"{root}/day=01/part-0.csv": b"a,b,count,label\n",
        }
    )
    store.pipe(f"{root}/day=01/part-1.csv", PLAIN[:100].to_csv(index=False).encode())
    store.pipe(f"{root}/day=02/part-0.tsv", PLAIN.iloc[100:, ::-1].to_csv(index=False, sep="\t").encode())
    dataset = opened(root)
    assert_holds(table_of(dataset), PLAIN)
    assert [piece.partition_values for piece in dataset.pieces] == [{"day": "01"}, {"day": "02"}]
    assert values(opened(f"{root}/*/*.tsv"), "count") == PLAIN["count"][100:].tolist()


def test_a_partition_that_where_rules_out_is_not_scanned(tmp_path):
    for day, text in (("1", TEXT), ("2", inserted("ragged\n"))):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "t.csv").write_text(text)
    assert_holds(table_of(opened(tmp_path, where="day < 2 AND b > 0")), PLAIN[PLAIN.b > 0])


def test_a_column_with_the_name_of_a_key_decides_what_where_selects(tmp_path):
    (tmp_path / "b=-1").mkdir()
    assert_holds(read(tmp_path / "b=-1", TEXT, where="b > 0"), PLAIN[PLAIN.b > 0])


def test_parquet_is_read_under_any_name_and_a_mix_is_refused(tmp_path):
    for name in ("0.dat", "1.csv", "2.parquet"):
        PLAIN.to_parquet(tmp_path / name)
    assert opened(tmp_path).rows == 900
    (tmp_path / "0.dat").write_text(TEXT)
    with pytest.raises(osls.InputError, match=r"mixes formats: .*0\.dat .*2\.parquet .*glob"):
        opened(tmp_path)


def test_a_file_that_changes_after_the_scan_is_refused(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(TEXT)
    dataset = opened(path)
    status = path.stat()
    for text in (TEXT + "1,2,3,ant\n", TEXT.replace(".", "x")):
        path.write_text(text)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        with pytest.raises(osls.InputError, match="changed during the run"):
            table_of(dataset)


@pytest.mark.usefixtures("_small_spans")
def test_batches_go_by_rows(tmp_path):
    read(tmp_path, TEXT.encode("utf-16"))
    (piece,) = opened(tmp_path).pieces
    for names in ([], ["a"]):
        assert [arrays.rows for arrays in piece.read_arrays(names, (), 64)] == np.diff(
            [0, 64, 128, 192, 256, 300]
        ).tolist()
