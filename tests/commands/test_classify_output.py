"""The folder that `classify` writes: its columns, and what a failure or a rerun leaves in it."""

import dask.dataframe as dd
import dask.local
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import osls_dask as osls
from osls_dask.commands.classify import command as classify
from osls_dask.commands.classify import scoring
from osls_dask.execution.parts import PartFolder
from osls_dask.maths.scorer import training
from tests import oracle
from tests.emulation import emulated_gpu


@pytest.fixture(autouse=True)
def brief_teaching(monkeypatch):
    monkeypatch.setattr(training, "STEPS", (50, 50))


@pytest.fixture(scope="module")
def target():
    frame = oracle.table([1200, 700, 500, 600], 3).sample(frac=1, random_state=0, ignore_index=True)
    times = pd.Timestamp("2026-01-01", tz="Europe/Paris") + pd.to_timedelta(frame.index, "min")
    return frame.assign(id=2**60 + frame.index, at=times, a=frame.a.mask(frame.index % 500 == 7))


@pytest.fixture(scope="module")
def files(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classify")
    target.assign(day=target.index % 3).to_parquet(folder, partition_cols=["day"], row_group_size=200)
    return folder


def parts_of(folder):
    return {path.name: path.stat().st_ino for path in sorted(folder.glob("part-*"))}


def test_every_row_is_written_once_and_leads_back_to_its_place(model, target, files, tmp_path):
    result = osls.classify(model, files, tmp_path / "new/rows", keep=["id", "LABEL", "day", "at"], probabilities=True)
    assert result.to_dict()["estimates"] == osls.estimate(model, files).to_dict()["estimates"]
    rows = pd.read_parquet(tmp_path / "new/rows")
    chance_names = ["probability_ant", "probability_bee", "probability_cat", "unknown"]
    assert list(rows) == [
        "file",
        "row",
        "label",
        "probability",
        "unknown",
        *chance_names[:3],
        "id",
        "keep.LABEL",
        "day",
        "at",
    ]
    assert sorted(rows.id) == target.id.tolist()
    assert rows["at"].dt.tz == target["at"].dt.tz
    for file, part in rows.groupby("file"):
        assert pd.read_parquet(file).id[part.row].tolist() == part.id.tolist()
        assert all(f"day={day}" in file for day in part.day)

    is_dropped = (rows.id - 2**60) % 500 == 7
    assert rows.loc[is_dropped, ["label", "probability", *chance_names]].isna().all(axis=None)
    rows = rows[~is_dropped]
    probabilities = rows[chance_names].to_numpy()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(rows.probability, probabilities.max(axis=1))
    assert rows.label.fillna("new").tolist() == oracle.NAMES[probabilities.argmax(axis=1)].tolist()
    assert (rows.label.fillna("new") == rows["keep.LABEL"]).mean() > 0.88
    query = f"select count(*), count(unknown) from '{tmp_path}/new/rows/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(3000, 2994)]


def test_rows_that_where_leaves_out_are_not_written(model, target, files, tmp_path):
    osls.classify(model, files, tmp_path, where=f"day <> '1' and id >= {2**60 + 1300}", keep="id", chunk_rows=1)
    rows = pd.read_parquet(tmp_path)
    assert sorted(rows.id) == target.id[(target.index % 3 != 1) & (target.index >= 1300)].tolist()
    for file, part in rows.groupby("file"):
        assert pd.read_parquet(file).id[part.row].tolist() == part.id.tolist()


@pytest.mark.service
def test_tasks_tables_and_devices_give_the_same_answers(model, target, tmp_path):
    whole = target.assign(label=target.label.astype("category"))
    forms = {"pandas": whole, "dask": dd.from_pandas(whole, npartitions=3), "polars": pl.from_pandas(target)}
    for name, form in forms.items():
        osls.classify(model, form, tmp_path / name, keep="label", chunk_rows=1)
    with emulated_gpu():
        osls.classify(model, whole, tmp_path / "gpu", keep="label", device="gpu")
    expected = pd.read_parquet(tmp_path / "pandas")
    assert (expected.file.isna().all(), expected.row.tolist()) == (True, list(range(3000)))
    assert expected["keep.label"].tolist() == target.label.tolist()
    for name in ("dask", "polars", "gpu"):
        found = pd.read_parquet(tmp_path / name)
        np.testing.assert_allclose(found.probability, expected.probability, atol=0.02)
        assert found["keep.label"].tolist() == target.label.tolist()


def test_a_failed_run_is_not_whole_and_a_rerun_writes_only_what_it_lacks(model, files, tmp_path, monkeypatch):
    write = PartFolder.write

    def failing(self, name, function):
        if name.startswith(f"part-{2000:015}"):
            raise OSError("the disk is full")
        write(self, name, function)

    with monkeypatch.context() as patch:
        patch.setattr(PartFolder, "write", failing)
        patch.setattr("dask.threaded.get", dask.local.get_sync)
        with pytest.raises(OSError, match="disk is full"):
            osls.classify(model, files, tmp_path, chunk_rows=1, keep="id")
    before = parts_of(tmp_path)
    assert not (tmp_path / "_SUCCESS").exists()
    with pytest.raises(pa.ArrowInvalid, match="INCOMPLETE"):
        pd.read_parquet(tmp_path)

    (tmp_path / f".osls-{'0' * 32}.tmp").touch()
    osls.classify(model, files, tmp_path, chunk_rows=10**6, keep="id")
    after = parts_of(tmp_path)
    assert (len(after), before.items() < after.items()) == (3, True)
    assert {path.name for path in tmp_path.iterdir()} - set(after) == {"_SUCCESS", "_osls-job"}
    assert pd.read_parquet(tmp_path).id.nunique() == 3000

    next(tmp_path.glob("part-*")).unlink()
    osls.classify(model, files, tmp_path, keep="id")
    assert len(parts_of(tmp_path).items() & after.items()) >= 2


def test_another_job_replaces_the_output_but_a_refused_one_leaves_it(model, target, tmp_path):
    target.to_parquet(tmp_path / "rows.parquet")
    osls.classify(model, tmp_path / "rows.parquet", tmp_path / "out")
    before = parts_of(tmp_path / "out")
    with pytest.raises(osls.InputError, match="max_missing"):
        osls.classify(model, tmp_path / "rows.parquet", tmp_path / "out", max_missing=0)
    assert (parts_of(tmp_path / "out"), (tmp_path / "out/_SUCCESS").exists()) == (before, True)
    target[:900].to_parquet(tmp_path / "rows.parquet")
    osls.classify(model, tmp_path / "rows.parquet", tmp_path / "out")
    assert len(pd.read_parquet(tmp_path / "out")) == 900


def test_a_folder_that_changes_under_the_job_is_not_marked_as_whole(model, files, tmp_path, monkeypatch):
    monkeypatch.setattr(PartFolder, "write", lambda *_: None)
    with pytest.raises(osls.InputError, match="not complete"):
        osls.classify(model, files, tmp_path)
    assert not (tmp_path / "_SUCCESS").exists()


def test_kept_columns_get_one_type(model, target, tmp_path):
    (tmp_path / "in").mkdir()
    target[:500].assign(n=np.int16(1), odd=1).to_parquet(tmp_path / "in/0.parquet")
    target[500:999].assign(n=2**40, odd="one").to_parquet(tmp_path / "in/1.parquet")
    osls.classify(model, tmp_path / "in", tmp_path / "out", keep="n", chunk_rows=1)
    assert [pq.read_schema(path).field("n").type for path in (tmp_path / "out").glob("part-*")] == [pa.int64()] * 2
    with pytest.raises(osls.InputError, match="'odd' in keep"):
        osls.classify(model, tmp_path / "in", tmp_path / "out", keep="odd")


def test_outputs_and_targets_that_cannot_work_are_refused(model, files, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").touch()
    refusals = {tmp_path: "already holds 'notes.txt'", tmp_path / "notes.txt": "is a file", files / "out": "inside the"}
    refusals[files / "_day=1"] = "inside the"  # a partition, though its name begins like a hidden folder's
    for folder, message in refusals.items():
        with pytest.raises(osls.InputError, match=message):
            osls.classify(model, files, folder)
    with pytest.raises(osls.InputError, match="needs its rows"):
        osls.classify(model, osls.summarize(model, files), tmp_path / "out")
    monkeypatch.setattr(scoring, "MOST_SCORER_BYTES", 15_000)
    with pytest.raises(osls.InputError, match="makes 3 groups, and this model can score the rows of 2"):
        osls.classify(model, files, tmp_path / "out", by="day")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_nested_columns_are_kept_and_compressed(model, target, tmp_path):
    nested = pa.table(target[[*"abc"]]).append_column("tags", pa.array([{"names": ["one", "two"]}] * len(target)))
    osls.classify(model, nested, tmp_path, keep="tags")
    (part,) = tmp_path.glob("part-*")
    assert pq.read_table(part)["tags"].to_pylist() == nested["tags"].to_pylist()
    assert pq.read_metadata(part).row_group(0).column(5).compression == "SNAPPY"


@pytest.mark.parametrize("spelling", ["out", "out/", "out/*.parquet", "link", "link/part-*"])
def test_an_output_that_is_read_is_never_deleted(model, target, tmp_path, spelling):
    osls.classify(model, target, tmp_path / "out", keep=[*"abc"])
    (tmp_path / "link").symlink_to(tmp_path / "out")
    before = parts_of(tmp_path / "out")
    with pytest.raises(osls.InputError, match="holds files that are read"):
        osls.classify(model, f"{tmp_path}/{spelling}", tmp_path / "out", overwrite=True)
    with pytest.raises(osls.InputError, match="another target"):
        osls.classify(model, dd.read_parquet(tmp_path / "out"), tmp_path / "out")
    assert parts_of(tmp_path / "out") == before


def test_the_output_of_other_rows_is_replaced_only_on_request(model, target, tmp_path):
    one, two, out = (tmp_path / name for name in ("one.parquet", "two.parquet", "out"))
    target[:900].to_parquet(one)
    target[900:].to_parquet(two)
    osls.classify(model, one, out)
    for rows, options in [(two, {}), (one, {"where": "a > 0"}), (target[:500], {})]:
        with pytest.raises(osls.InputError, match=r"another target.*--overwrite"):
            osls.classify(model, rows, out, **options)
    assert len(pd.read_parquet(out)) == 900
    osls.classify(model, target[:500], out, overwrite=True)
    osls.classify(model, target[:500], out, probabilities=True)
    assert pd.read_parquet(out).filter(like="probability_").shape == (500, 3)


def test_a_job_that_began_meanwhile_keeps_its_rows(model, target, tmp_path, monkeypatch):
    estimate = classify.estimate_for_rows

    def while_another_runs(*arguments):
        monkeypatch.setattr(classify, "estimate_for_rows", estimate)
        osls.classify(model, target[:500], tmp_path)
        return estimate(*arguments)

    monkeypatch.setattr(classify, "estimate_for_rows", while_another_runs)
    with pytest.raises(osls.InputError, match="another target"):
        osls.classify(model, target[500:], tmp_path)
    assert (len(pd.read_parquet(tmp_path)), (tmp_path / "_SUCCESS").exists()) == (500, True)
