"""Tables that pyiceberg wrote. Its own scan is the oracle."""

import datetime
import gzip
import json
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import BucketTransform, DayTransform, HourTransform, MonthTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, IntegerType, LongType

import osls_dask as osls
from osls_dask.lake.batch import Wanted
from osls_dask.lake.storage.location import Location
from tests.lake import logs
from tests.lake.opening import by_id, opened, rows, values

START = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)
BODY = pa.struct({"u": pa.int64(), "v": pa.string()})
OTHER_TABLE = {"table-uuid": str(uuid.UUID(int=2))}


def numbered(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "x": pa.array([n / 10 for n in ids], pa.float32()),
            "body": pa.array([{"u": n, "v": str(n)} if n % 5 else None for n in ids], BODY),
            "at": [START + datetime.timedelta(hours=n) for n in ids],
            "price": pa.array([Decimal(n) / 4 for n in ids], pa.decimal128(9, 2)),
            "site": pa.array([["a b/c%20", None][n % 2] for n in ids], pa.string()),
            "day": [datetime.date(2026, 3, 1 + n // 24) for n in ids],
        }
    )


def created(tmp_path, *partitions, **options):
    table = logs.iceberg_table(tmp_path / "lake", numbered(0, 9).schema, **options)
    with table.update_spec() as update:
        for name in partitions:
            update.add_identity(name)
    return table


def folder_of(table):
    return Path(table.location().removeprefix("file://"))


def scanned(table):
    return by_id(table.scan().to_arrow().to_pylist())


def data_files(table):
    return [task.file for task in table.scan().plan_files()]


@pytest.fixture
def names_opened(monkeypatch):
    names, real_open = [], Location.open
    monkeypatch.setattr(Location, "open", lambda self: names.append(self.path) or real_open(self))
    return names


@pytest.mark.parametrize("version", [pytest.param("1", marks=pytest.mark.service), "2"])
def test_the_current_rows_are_read_however_the_table_is_given(tmp_path, version):
    table = created(tmp_path, "site", "day", properties={"format-version": version})
    table.append(numbered(100, 104))
    first = table.metadata_location
    table.overwrite(numbered(0, 30))
    table.delete("id = 7")
    expected = scanned(table)
    assert len(expected) == 29
    for data in (folder_of(table), table.metadata_location, table):
        assert rows(opened(data)) == expected
    assert sorted(values(opened(first), "id")) == [100, 101, 102, 103]
    assert opened(table).all_partition_keys == {"site", "day"}
    assert len(opened(table, "site IS NULL AND day = '2026-03-02'").files) == 1
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    moved = shutil.move(folder_of(table), tmp_path / "run[1] %20")
    assert sorted(values(opened(moved), "id")) == [100, 101, 102, 103]


def test_columns_that_were_renamed_dropped_added_again_and_widened(tmp_path):
    table = created(tmp_path)
    table.append(numbered(0, 9))
    before = opened(table).identity(Wanted())
    with table.update_schema() as update:
        update.delete_column("price").delete_column("body.v").rename_column("body.u", "v").rename_column("site", "town")
        update.update_column("id", LongType()).update_column("x", DoubleType())
    with table.update_schema() as update:
        update.add_column("price", DoubleType()).add_column(("body", "u"), LongType())
    assert opened(table).identity(Wanted()) != before
    with table.update_spec() as update:
        update.add_identity("town")
    table.append(pa.Table.from_pylist([scanned(table)[1] | {"id": 2**40, "price": 0.25}], table.schema().as_arrow()))
    assert rows(opened(table)) == scanned(table)
    assert values(opened(table, "price < 1"), "id") == [2**40]
    assert values(opened(table, "body.v = 3 AND body.u IS NULL AND x > 0.3 AND id < 4"), "id") == [3]


def test_files_without_ids_go_by_the_name_mapping_and_defaults_fill_them(tmp_path):
    pq.write_table(numbered(0, 9), tmp_path / "f.parquet")
    table = created(tmp_path)
    table.add_files([str(tmp_path / "f.parquet")])
    with table.update_schema() as update:
        update.rename_column("x", "y").rename_column("body.u", "w")
        update.add_column("level", IntegerType(), default_value=4)
    found = rows(opened(folder_of(table)))
    assert found == scanned(table)
    assert (found[1]["body"]["w"], found[1]["level"]) == (1, 4)
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(osls.InputError, match="no field ids"):
        opened(table)


@pytest.mark.parametrize(
    ("file_format", "encode"), [("PARQUET", logs.position_deletes), ("PUFFIN", logs.puffin_vectors)]
)
def test_deleted_positions_are_left_out(tmp_path, monkeypatch, file_format, encode):
    monkeypatch.setattr("osls_dask.lake.readers.footers.PIECE_ROWS", 10)
    table = created(tmp_path, properties={"write.parquet.row-group-limit": "5"})
    table.append(numbered(0, 30))
    table.append(numbered(30, 40))
    small, large = sorted(data_files(table), key=lambda file: file.record_count)
    logs.commit_delete_file(table, large, encode({large.file_path: [0, 9, 10, 29], small.file_path: [1]}), file_format)
    logs.commit_delete_file(table, large, encode({large.file_path: [9, 22]}), file_format)
    table.append(numbered(40, 45))
    expected = scanned(table)
    assert {row["id"] for row in expected} == set(range(45)) - {0, 9, 10, 22, 29, 31}
    assert values(opened(table, "id BETWEEN 21 AND 23"), "id") == [21, 23]
    assert rows(opened(shutil.move(folder_of(table), tmp_path / "moved")), batch_rows=3) == expected


@pytest.mark.parametrize("where", ["id > 20", "price < 1", "x >= 2.5", "at < '2026-03-01 02:00'"])
def test_statistics_prune_files(tmp_path, where):
    table = created(tmp_path)
    table.append(numbered(0, 5))
    table.append(numbered(24, 28))
    dataset = opened(table, where)
    assert len(dataset.files) == 1
    assert values(dataset, "id") == values(opened(numbered(0, 28).take([*range(5), *range(24, 28)]), where), "id")


@pytest.mark.parametrize(
    ("column", "transform", "where", "expected"),
    [
        ("at", DayTransform(), "date(at) = '2026-03-02'", 1),
        ("at", HourTransform(), "at >= '2026-03-02 00:59:59.999999' AND at < '2026-03-03'", 1),
        ("day", MonthTransform(), "day = '2026-03-02'", 3),
        ("id", BucketTransform(4), "id = 24", 3),
    ],
    ids=str,
)
def test_hidden_partitions_prune_manifests_without_statistics(
    tmp_path, names_opened, column, transform, where, expected
):
    table = created(tmp_path, properties={"write.metadata.metrics.default": "none"})
    with table.update_spec() as update:
        update.add_field(column, transform, "hidden")
    for day in range(3):
        row = numbered(24 * day, 24 * day + 1)
        row = row.set_column(3, "at", pa.array([START + datetime.timedelta(days=day, microseconds=3599_999_999)]))
        pq.write_table(row, tmp_path / f"{day}.parquet")
        add_file(
            table,
            tmp_path / f"{day}.parquet",
            transform.transform(table.schema().find_type(column))(row[column][0].as_py()),
        )
    dataset = opened(table, where)
    assert len(dataset.files) == len([name for name in names_opened if name.endswith("-m0.avro")]) == expected
    assert values(dataset, "id") == [24]
    assert not dataset.all_partition_keys


def add_file(table, path, *partition, file_format="PARQUET"):
    """As it is, with no statistics."""
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=str(path),
        file_format=FileFormat[file_format],
        partition=Record(*partition),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    mapping = {"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()}
    with (
        table.transaction().set_properties(mapping) as transaction,
        transaction.update_snapshot().fast_append() as append,
    ):
        append.append_data_file(file)


def test_what_cannot_be_honoured_is_named(tmp_path):
    table = created(tmp_path)
    with pytest.raises(osls.InputError, match="has no rows"):
        opened(folder_of(table))
    table.append(numbered(0, 3))
    (file,) = data_files(table)
    for data in (tmp_path, folder_of(table) / "data", folder_of(table) / "*"):
        with pytest.raises(osls.InputError, match=r"Iceberg format.*own folder"):
            opened(data)
    (tmp_path / "f").write_text("x")
    add_file(table, tmp_path / "f", file_format="ORC")
    with pytest.raises(osls.InputError, match="data files in the ORC format"):
        opened(table)
    logs.commit_delete_file(table, file, b"x", kind=DataFileContent.EQUALITY_DELETES)
    with pytest.raises(osls.InputError, match="equality deletes"):
        opened(table)
    Path(table.current_snapshot().manifest_list.removeprefix("file://")).write_text("x")
    with pytest.raises(osls.InputError, match="pyiceberg cannot read"):
        opened(table)


@pytest.fixture
def versions(tmp_path):
    """A table's folder, and its metadata files. The last has two rows, and the one before it one."""
    table = logs.iceberg_table(tmp_path / "lake", numbered(0, 9).schema)
    table.append(numbered(0, 1))
    table.append(numbered(1, 2))
    return folder_of(table), sorted(folder_of(table).glob("metadata/*.json"))


def write_rival(original, version, **changes):
    path = original.with_name(f"{version:05}-{uuid.UUID(int=1)}.metadata.json")
    path.write_text(json.dumps(json.loads(original.read_text()) | changes))
    return path


def test_without_a_catalog_the_highest_version_is_current_even_if_the_hint_lags(versions):
    folder, files = versions
    for number, file in zip((8, 9, 10), files, strict=True):
        file.with_name(f"v{number}.gz.metadata.json").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    (folder / "metadata/version-hint.text").write_text("9\n")
    assert opened(folder).rows == 2


def test_a_table_whose_writer_creates_it_if_it_does_not_exist_before_each_commit_is_read(tmp_path):
    table = logs.iceberg_table(tmp_path / "lake", numbered(0, 9).schema)
    for number in range(3):
        table = table.catalog.create_table_if_not_exists("n.t", numbered(0, 9).schema)
        table.append(numbered(number, number + 1))
    assert len(list(folder_of(table).glob("metadata/00000-*.json"))) == 4
    assert opened(folder_of(table)).rows == 3


def test_a_commit_that_lost_long_ago_does_no_harm(versions):
    folder, files = versions
    write_rival(files[1], 1)
    assert opened(folder).rows == 2


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (lambda files: write_rival(files[2], 2), "the same version"),
        (lambda files: write_rival(files[1], 1, **OTHER_TABLE), "two tables"),
        (lambda files: write_rival(files[0], 0, **OTHER_TABLE, **{"last-updated-ms": 2**42}), "two tables"),
        (lambda files: write_rival(files[1], 1, **{"last-updated-ms": 2**42}), "was written after"),
        (lambda files: shutil.copy(files[1], files[1].with_name("v7.metadata.json")), "some without one"),
        (lambda files: shutil.copy(files[1], files[1].with_name("copy.metadata.json")), "has no version"),
        (lambda files: files[1].with_name("version-hint.text").write_text(files[1].name), "version-hint.text says"),
    ],
)
def test_a_folder_in_which_two_files_could_be_current_is_refused(versions, mishap, cause):
    folder, files = versions
    mishap(files)
    with pytest.raises(osls.InputError, match=f"which metadata file is current: .*{cause}"):
        opened(folder)
    assert opened(files[1]).rows == 1


def test_each_puffin_file_is_opened_for_its_footer_and_then_only_for_its_own_data(tmp_path, monkeypatch):
    table = created(tmp_path)
    for start in range(0, 50, 10):
        table.append(numbered(start, start + 10))
    for file in data_files(table):
        logs.commit_delete_file(table, file, logs.puffin_vectors({file.file_path: [3]}), "PUFFIN")
    opens = []
    real = Location.open
    monkeypatch.setattr(Location, "open", lambda self: opens.append(self.path) or real(self))
    assert values(opened(table), "id") == [one for one in range(50) if one % 10 != 3]
    assert sum(path.endswith("-deletes") for path in opens) == 10


def test_a_deletion_vector_with_a_flipped_bit_is_refused(tmp_path):
    table = created(tmp_path)
    table.append(numbered(0, 10))
    (file,) = data_files(table)
    content = bytearray(logs.puffin_vectors({file.file_path: [3]}))
    content[len(logs.framed_vector([3])) - 2] ^= 1  # row 2 in the place of row 3
    logs.commit_delete_file(table, file, bytes(content), "PUFFIN")
    with pytest.raises(osls.InputError, match="checksum"):
        values(opened(table), "id")


@pytest.mark.parametrize("kind", ["variant", "geometry(srid:4326)"])
def test_a_column_of_a_type_that_pyiceberg_lacks_is_named(tmp_path, kind):
    table = created(tmp_path)
    table.append(numbered(0, 3))
    path = Path(table.metadata_location.removeprefix("file://"))
    metadata = json.loads(path.read_text())
    metadata["schemas"][0]["fields"].append({"id": 99, "name": "extra", "required": False, "type": kind})
    path.write_text(json.dumps(metadata))
    with pytest.raises(osls.InputError, match=f"a {kind.partition('(')[0]} column"):
        opened(path)
