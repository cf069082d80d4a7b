"""Arrow IPC files and streams give the rows that were written."""

import pyarrow as pa
import pytest

import osls_dask as osls
from tests import oracle
from tests.lake.opening import opened, values

TABLE = pa.table(oracle.table([400] * 3).astype({"label": "category"}))


def written(path, table=TABLE, kind=pa.ipc.new_file, **options):
    with kind(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 170)
    return path


@pytest.mark.parametrize("kind", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_pieces_and_batches_cut_anywhere(tmp_path, monkeypatch, kind, compression):
    monkeypatch.setattr("osls_dask.lake.readers.ipc.PIECE_ROWS", 500)
    dataset = opened(written(tmp_path / "t.Feather", kind=kind, compression=compression))
    assert len(dataset.pieces) == (3 if kind is pa.ipc.new_file else 1)
    assert [values(dataset, name, 99) for name in ("c", "label")] == [
        TABLE[name].to_pylist() for name in ("c", "label")
    ]


def test_a_folder_that_the_datasets_library_saved(tmp_path, model):
    for part in range(2):
        written(tmp_path / f"data-0000{part}-of-00002.arrow", TABLE.slice(600 * part, 600), pa.ipc.new_stream)
    written(tmp_path / "cache-1f.arrow", kind=pa.ipc.new_stream)
    for name in ("state.json", "dataset_info.json"):
        (tmp_path / name).write_text("{}")
    assert oracle.shares(osls.estimate(model, tmp_path)) == pytest.approx(
        oracle.shares(osls.estimate(model, TABLE)), abs=1e-5
    )


def test_a_damaged_file_and_a_mix_of_formats_are_refused(tmp_path):
    path = written(tmp_path / "t.arrow")
    TABLE.to_pandas().to_parquet(tmp_path / "u.parquet")
    with pytest.raises(osls.InputError, match=r"u\.parquet is damaged or is not Arrow"):
        opened(tmp_path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(osls.InputError, match=r"t\.arrow is damaged"):
        opened(path)
