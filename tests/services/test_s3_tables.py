"""Delta, Iceberg and the pruning of folders, on a real MinIO on loopback."""

import json
import os
import pickle

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyarrow import fs

import osls_dask as osls
from osls_dask.lake.storage.location import Location
from tests import oracle
from tests.lake import logs
from tests.lake.opening import opened, values
from tests.services import jobs
from tests.services.test_s3 import SECRET, USER, get, minio, put  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.service
TARGET = oracle.table([3000, 1000, 500, 500], 1, labelled=False).assign(id=range(5000), day=[1] * 4000 + [2] * 1000)


def check(minio, model, url, tmp_path):
    """The table holds TARGET, less the last 700 rows of day 1. Workers of their own read it."""
    model.save(tmp_path / "model")
    options = ("--where", "day = 1", "--workers", 2, "-o", "s3://lake/result.json")
    output = jobs.finish(jobs.command("estimate", tmp_path / "model", url, *options))
    (found,) = json.loads(get(minio, "result.json"))["estimates"]
    expected = oracle.entry(osls.estimate(model, TARGET[:3300]))
    assert found["rows"] == 3300
    assert found["classes"][0]["share"] == pytest.approx(expected["classes"][0]["share"], abs=1e-4)
    dataset = opened(url, "day = 1")
    assert len(dataset.files) == 1
    assert values(dataset, "id") == list(range(3300))
    assert SECRET.encode() not in output.encode() + pickle.dumps(dataset.pieces)
    with pytest.raises(osls.InputError, match="own folder"):
        opened(f"{url}/*")
    refused = jobs.command("estimate", tmp_path / "model", url, AWS_SECRET_ACCESS_KEY="another-secret")
    assert "AWS_SECRET_ACCESS_KEY" in jobs.finish(refused, 2)


def test_delta_with_a_deletion_vector(minio, model, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])  # which deltalake does not know
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    write_deltalake(tmp_path / "t", TARGET[:10], partition_by="day")
    write_deltalake(tmp_path / "t", TARGET, mode="overwrite")
    add = next(add for add in logs.delta_actions(tmp_path / "t", "add")[1:] if add["partitionValues"] == {"day": "1"})
    logs.delete_by_vector(tmp_path / "t", add, range(3300, 4000))
    fs.copy_files(str(tmp_path / "t"), "lake/delta é", destination_filesystem=minio.files)
    check(minio, model, "s3://lake/delta é", tmp_path)


def test_iceberg_with_position_deletes(minio, model, tmp_path):
    rows = pa.Table.from_pandas(TARGET)
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    settings = {"s3.endpoint": endpoint, "s3.access-key-id": USER, "s3.secret-access-key": SECRET}
    settings["s3.region"] = "us-east-1"
    table = logs.iceberg_table(tmp_path / "catalog", rows.schema, "s3a://lake/iceberg", settings)
    table.update_spec().add_identity("day").commit()
    table.append(rows[:10])
    table.overwrite(rows)
    (file,) = (task.file for task in table.scan("day = 1").plan_files())
    logs.commit_delete_file(table, file, logs.position_deletes({file.file_path: range(3300, 4000)}))
    check(minio, model, "s3://lake/iceberg/n/t", tmp_path)
    assert len(values(opened(table), "id")) == 4300


def test_a_condition_or_a_glob_lists_and_opens_only_its_part_of_a_lake(minio, monkeypatch):
    for month in range(1, 5):
        for day in range(1, 4):
            put(minio, f"days/month={month:02}/day={day}/f", TARGET[:5].drop(columns="day").to_parquet())
    seen, real_entries, real_open = [], Location.entries, Location.open

    def entries(self, enter=None):
        found = real_entries(self, enter)
        seen.extend(entry.path for entry in found if entry.size and entry.path.startswith("/days/"))
        return found

    monkeypatch.setattr(Location, "entries", entries)
    monkeypatch.setattr(Location, "open", lambda self: seen.append(self.path) or real_open(self))
    assert opened("s3://lake/days", "month = 3 AND day = 2").rows == 5
    assert set(seen) == {"/days/month=03/day=2/f"}
    assert opened("s3://lake/days/month=*3/day=2").rows == 5
    assert set(seen) == {"/days/month=03/day=2/f"}
    monkeypatch.setattr("osls_dask.lake.storage.listing.MOST_LISTINGS", 2)
    assert opened("s3://lake/days/month=0[34]").rows == 30
    assert {path.split("/")[2] for path in seen} == {"month=03", "month=04"}
    assert opened("s3://lake/days/**/day=1/*").rows == 20
    assert opened("s3://lake/days", "day = 2").rows == 20
