"""Tables that deltalake wrote. Its own scan is the oracle, wherever it can read them."""

import datetime
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

import osls_dask as osls
from osls_dask.lake.batch import Wanted
from tests import oracle
from tests.lake import logs
from tests.lake.opening import by_id, opened, rows, values

NOON = datetime.datetime(2026, 3, 1, 12, 0, 0, 999, datetime.UTC)
IN_TENS = WriterProperties(max_row_group_size=10)
BODY = pa.struct({"u": pa.int64(), "v": pa.string()})


def numbered(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": ids,
            "x": pa.array([n / 10 for n in ids], pa.float32()),
            "body": pa.array([{"u": n, "v": str(n)} if n % 5 else None for n in ids], BODY),
            "at": [NOON + datetime.timedelta(hours=n) for n in ids],
            "day": [datetime.date(2026, 3, 1 + n // 20) for n in ids],
            "site": [["a b/c%20", "=", None][n % 3] for n in ids],
        }
    )


def scanned(folder):
    return by_id(pa.table(DeltaTable(folder).scan()).to_pylist())


@pytest.mark.parametrize("mode", ["none", "name", "id"])
def test_the_current_rows_are_read_with_typed_partitions(tmp_path, mode):
    options = {"partition_by": ["day", "site"], "configuration": {"delta.columnMapping.mode": mode}}
    write_deltalake(tmp_path, numbered(100, 110), **options)
    write_deltalake(tmp_path, numbered(0, 30), mode="overwrite")
    DeltaTable(tmp_path).create_checkpoint()
    write_deltalake(tmp_path, numbered(30, 40), mode="append")
    assert rows(opened(tmp_path)) == scanned(tmp_path) == numbered(0, 40).to_pylist()
    assert sorted(values(opened(DeltaTable(tmp_path, version=0)), "id")) == list(range(100, 110))
    assert len(opened(tmp_path, "day = '2026-03-01' AND site = '='").files) == 1
    assert len(opened(tmp_path, "body.u > 35 AND site IS NULL").files) == 1


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_that_were_renamed_swapped_dropped_and_added_again(tmp_path, mode):
    write_deltalake(tmp_path, numbered(0, 20), partition_by="day", configuration={"delta.columnMapping.mode": mode})

    def change(fields):
        number, x, body, at, day, site = fields
        u, v = body["type"]["fields"]
        body["type"]["fields"] = [u | {"name": "v"}, v | {"name": "u"}]
        anew = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-99"}
        return [
            number,
            x | {"name": "site"},
            body,
            at | {"metadata": anew},
            day | {"name": "date"},
            site | {"name": "x"},
        ]

    action = logs.changed_delta_schema(tmp_path, change)
    action["metaData"]["partitionColumns"] = ["date"]
    logs.commit_delta(tmp_path, action)
    found = rows(opened(tmp_path))
    assert found == scanned(tmp_path)
    assert found[1] | {"site": 0} == {
        "id": 1, "site": 0, "body": {"v": 1, "u": "1"}, "at": None, "date": NOON.date(), "x": "=",
    }  # fmt: skip
    assert values(opened(tmp_path, "body.v > 17 AND site > 1.85 AND at IS NULL"), "id") == [19]


def test_added_columns_and_widened_types(tmp_path):
    write_deltalake(tmp_path, pa.table({"id": pa.array([1], pa.int16()), "x": pa.array([0.1], pa.float32())}))
    wider = {"id": "long", "x": "double"}
    widened = logs.changed_delta_schema(tmp_path, lambda fields: [one | {"type": wider[one["name"]]} for one in fields])
    logs.commit_delta(tmp_path, widened)
    write_deltalake(tmp_path, pa.table({"id": [2**40], "x": [0.1], "y": ["new"]}), mode="append", schema_mode="merge")
    logs.commit_delta(tmp_path, logs.delta_protocol("typeWidening"))
    assert rows(opened(tmp_path)) == [
        {"id": 1, "x": 0.10000000149011612, "y": None},
        {"id": 2**40, "x": 0.1, "y": "new"},
    ]
    assert values(opened(tmp_path, "x > 0.1"), "id") == [1]


def test_spark_s_old_timestamps_are_instants(tmp_path):
    table = pa.table({"id": [0, 1], "at": [NOON, datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)]})
    write_deltalake(tmp_path, table[:0])
    pq.write_table(table, tmp_path / "f", use_deprecated_int96_timestamps=True, store_schema=False)
    add = {"path": "f", "size": (tmp_path / "f").stat().st_size, "modificationTime": 1, "partitionValues": {}}
    logs.commit_delta(tmp_path, {"add": add | {"dataChange": True}})
    assert rows(opened(tmp_path)) == table.to_pylist()


def test_statistics_that_were_cut_short_prune_no_row(tmp_path):
    write_deltalake(tmp_path, numbered(0, 1))
    write_deltalake(tmp_path, numbered(1, 2), mode="append")
    assert values(opened(tmp_path, "at > '2026-03-01 12:00:00.0005'"), "id") == [0, 1]
    assert len(opened(tmp_path, "at > '2026-03-01 12:00:01'").files) == 1
    add = logs.delta_actions(tmp_path, "add")[0]
    logs.commit_delta(tmp_path, {"add": add | {"stats": add["stats"].replace("a b/c%20", "a b")}})
    assert values(opened(tmp_path, "site = 'a b/c%20'"), "id") == [0]


def test_rows_in_a_deletion_vector_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("osls_dask.lake.readers.footers.PIECE_ROWS", 20)
    folder = tmp_path / "t"
    write_deltalake(folder, numbered(0, 70).drop_columns("site").append_column("k", [["a b%"] * 70]), partition_by="k",
                    writer_properties=IN_TENS)  # fmt: skip
    logs.delete_by_vector(folder, logs.delta_actions(folder, "add")[0], [0, 9, 19, 20, 21, 41])
    expected = scanned(folder)
    assert len(expected) == 64
    moved = shutil.copytree(folder, tmp_path / "run[1] é" / "t")
    (tmp_path / "link").symlink_to(moved)
    for path in (folder, moved, tmp_path / "link"):
        assert rows(opened(path), batch_rows=7) == expected
    assert values(opened(folder, "id BETWEEN 40 AND 43"), "id") == [40, 42, 43]
    next(folder.glob("*.bin")).unlink()
    with pytest.raises(osls.InputError, match="deltalake cannot read"):
        opened(folder)


@pytest.mark.service
def test_a_job_takes_partitions_as_labels_groups_and_kept_columns_but_not_as_features(tmp_path):
    source = oracle.table([200] * 3)
    source = source.assign(label=source.label.map({"ant": 10, "bee": 2, "cat": 7}), site=[1, 2] * 300)
    write_deltalake(tmp_path / "s", source, partition_by=["label", "site"])
    model = osls.fit(tmp_path / "s", "label", n_features=64, classifier="none")
    assert (model.classes, model.columns) == ([2, 7, 10], ["a", "b", "c"])
    folder = shutil.copytree(tmp_path / "s", tmp_path / "a=1" / "run=x" / "t")
    found = osls.estimate(model, folder, by=["run", "site"], where="label < 10").to_dict()["estimates"]
    counts = source[source.label < 10].site.value_counts()
    assert [(one["group"], one["rows"]) for one in found] == [({"run": "x", "site": n}, counts[n]) for n in (1, 2)]
    kept = osls.explain(model, folder, keep=["label"], top=600).to_frame()
    assert sorted(kept.label) == sorted(source.label)


def test_a_deletion_changes_the_identity_though_the_files_stay(tmp_path):
    write_deltalake(tmp_path, numbered(0, 9))
    before = opened(tmp_path).identity(Wanted())
    assert opened(DeltaTable(tmp_path)).identity(Wanted()) == before
    logs.delete_by_vector(tmp_path, logs.delta_actions(tmp_path, "add")[0], [3])
    after = opened(tmp_path).identity(Wanted())
    assert (after[0] != before[0], after[1:]) == (True, before[1:])


def test_a_reader_feature_is_named_unless_it_concerns_variants_alone(tmp_path):
    write_deltalake(tmp_path, numbered(0, 3))
    logs.commit_delta(tmp_path, logs.delta_protocol("variantType", "variantShredding"))
    assert values(opened(tmp_path), "id") == [0, 1, 2]
    logs.commit_delta(tmp_path, logs.delta_protocol("somethingNew"))
    with pytest.raises(osls.InputError, match="somethingNew"):
        opened(tmp_path)


def test_refusals(tmp_path, monkeypatch):
    folder = tmp_path / "t"
    write_deltalake(folder, numbered(0, 3), partition_by="day")
    for data, where, message in [
        (tmp_path, None, "own folder"),
        (folder / "day=2026-03-01", "id > 0", "own folder"),
        (folder / "*", "day = '2026-03-02'", "own folder"),
        ([folder, shutil.copytree(folder, tmp_path / "a%20b")], None, "own folder"),
        (tmp_path / "a%20b", None, "Rename it"),
        (folder, "day > '2027-01-01'", "is true of no row"),
        (folder, "day > '2027-01-01' AND idd = 1", "'idd' is neither"),
    ]:
        with pytest.raises(osls.InputError, match=message):
            opened(data, where)
    next(folder.glob("*/*.parquet")).unlink()
    with pytest.raises(osls.InputError, match="Cannot open"):
        opened(folder)
    DeltaTable(folder).delete()
    with pytest.raises(osls.InputError, match="has no rows"):
        opened(folder)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(osls.InputError, match=r"pip install 'osls-dask\[delta\]'"):
        opened(folder)


@pytest.mark.service
def test_a_checkpoint_never_mixes_two_snapshots_on_a_cluster(model, client, tmp_path):
    target = oracle.table([3000, 1000, 500, 500], 1, labelled=False)
    write_deltalake(tmp_path / "t", target)
    options = {"client": client, "checkpoint": tmp_path / "kept"}
    assert oracle.entry(osls.estimate(model, tmp_path / "t", **options))["rows"] == 5000
    assert oracle.entry(osls.estimate(model, tmp_path / "t", **options))["diagnostics"]["rows_resumed"] == 5000
    logs.delete_by_vector(tmp_path / "t", logs.delta_actions(tmp_path / "t", "add")[0], range(3000, 5000))
    found = osls.estimate(model, tmp_path / "t", **options)
    assert oracle.entry(found)["diagnostics"]["rows_resumed"] == 0
    assert oracle.shares(found) == pytest.approx(oracle.shares(osls.estimate(model, target[:3000])), abs=1e-4)


@pytest.mark.service
def test_plain_parquet_imports_no_library_of_tables(lake):
    script = "import sys; from tests.lake.opening import opened; opened(sys.argv[1]); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script, lake / "source"], capture_output=True, text=True, check=True)
    assert not {"deltalake", "pyiceberg", "duckdb", "sqlglot"} & set(output.stdout.split())
