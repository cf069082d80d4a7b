"""A path means what it says, whatever the folders above it are called."""

import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.commands.fit.source import open_source
from osls_dask.execution.runner import Runner
from osls_dask.options import FitOptions
from tests import oracle
from tests.lake.opening import opened, values

SOURCE = oracle.table([20] * 3)


def write(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path)
    return path


def features(source):
    return [column.name for column in open_source(Runner.on(None), source, "label", FitOptions()).layout.columns]


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*", "run[!2]"])
def test_a_folder_that_exists_is_no_pattern(tmp_path, monkeypatch, name):
    write(tmp_path / "x" / name / "t.parquet", pd.DataFrame({"id": [1]}))
    write(tmp_path / "x/run1/t.parquet", pd.DataFrame({"id": [2]}))
    write(tmp_path / "x/run1/other.parquet", pd.DataFrame({"id": [3]}))
    monkeypatch.chdir(tmp_path / "x" / name)
    monkeypatch.setenv("HOME", str(tmp_path / "x" / name))
    for path in ("*.parquet", "~/*.parquet", "**/t.*", ".", f"../{name}/t*", f"{tmp_path}/x/{name}/*"):
        assert values(opened(path), "id") == [1]
    with pytest.raises(osls.InputError, match="does not exist"):
        opened("other.parquet")


def test_brackets_below_a_wildcard_are_a_name_if_one_has_them_and_else_a_pattern(tmp_path):
    for number, name in enumerate(["run[1]", "run1", "run2"]):
        write(tmp_path / "x" / name / "t.parquet", pd.DataFrame({"id": [number]}))
    assert values(opened(f"{tmp_path}/*/run[1]/*"), "id") == [0]
    assert values(opened(f"{tmp_path}/x/run[12]/*"), "id") == [1, 2]


def test_two_slashes_at_the_start_are_one(tmp_path):
    path = write(tmp_path / "t.parquet", SOURCE)
    for given in (f"/{tmp_path}", f"/{tmp_path}/*", f"file:///{tmp_path}", [path, f"/{path}"]):
        assert [str(file.location) for file in opened(given).files] == [str(path)]


@pytest.mark.parametrize("above", ["a=1", "A=x", "a=1/day=2"])
def test_a_column_wins_over_a_key_in_the_given_path(tmp_path, above):
    folder = tmp_path / "x" / above / "data"
    files = [write(folder / "1.parquet", SOURCE[:30]), write(folder / "2.parquet", SOURCE[30:])]
    elsewhere = write(tmp_path / "y" / above / "3.parquet", SOURCE)
    for source in (folder, folder.parent, folder / "*.parquet", files, files[0], [folder, elsewhere]):
        assert features(source) == ["a", "b", "c"]


def test_a_key_that_the_files_store_too_is_no_feature(tmp_path):
    files = [write(tmp_path / f"month=0{month}/t.parquet", SOURCE.assign(month=month)) for month in (3, 4)]
    for source in (tmp_path, tmp_path / "month=*", files, files[0], files[0].parent):
        assert features(source) == ["a", "b", "c"]


def test_a_key_above_the_path_still_groups(model, tmp_path):
    write(tmp_path / "a=1/day=2026-03-01/t.parquet", SOURCE)
    result = osls.estimate(model, tmp_path / "a=1/day=2026-03-01", by="day")
    assert oracle.entry(result)["group"] == {"day": "2026-03-01"}
