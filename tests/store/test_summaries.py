import io
import json
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest

import osls_dask as osls
from osls_dask.store import archive
from osls_dask.store.records import read_covariance
from tests import oracle

DATA = Path(__file__).parents[1] / "data"
FORMAT_1 = DATA / "format-1-summary.osls"


def test_format_1_still_opens():
    assert osls.load(FORMAT_1).rows == 4000
    result = osls.estimate(DATA / "format-1.osls", FORMAT_1)
    assert [entry["group"] for entry in result.to_dict()["estimates"]] == [{"day": "mon"}, {"day": "tue"}]
    np.testing.assert_allclose(oracle.shares(result), [0.7, 0.3, 0, 0.2, 0.5, 0.3], atol=0.03)


@pytest.mark.parametrize(
    "recorded", json.loads((DATA / "format-1-results.json").read_text()), ids=lambda r: str(r["options"])
)
def test_format_1_gives_the_results_of_the_release_that_wrote_it(recorded):
    frame = osls.estimate(DATA / "format-1.osls", FORMAT_1, **recorded["options"]).to_frame()
    np.testing.assert_allclose(frame.share, recorded["share"], rtol=0, atol=1e-7)
    np.testing.assert_allclose(frame.low, recorded["low"], rtol=0, atol=0.08)  # the trained margins have moved the ends
    assert (frame.high > np.subtract(recorded["high"], 0.01)).all()


def test_saving_again_loses_nothing(tmp_path):
    osls.load(FORMAT_1).save(tmp_path / "again")
    assert osls.load(tmp_path / "again")._describe() == osls.load(FORMAT_1)._describe() | {"format": 3}


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["groups"][0].update(group=manifest["groups"][1]["group"]),
        lambda manifest: manifest["groups"].clear(),
        lambda manifest: manifest["groups"][0].update(group=[1]),
        lambda manifest: manifest["groups"][0].update(rows=-1),
        lambda manifest: manifest["groups"][0].update(rows_missing=[0]),
        lambda manifest: manifest["groups"][0].pop("balance"),
        lambda manifest: manifest["inputs"][0].clear(),
        lambda manifest: manifest.update(by=[]),
        lambda manifest: manifest.update(width=10**9),
    ],
)
def test_a_manifest_that_contradicts_itself_is_refused(tmp_path, change):
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(tmp_path / "s", "w") as new:
        change(manifest := json.loads(old.read("manifest.json")))
        for member in old.namelist():
            new.writestr(member, json.dumps(manifest) if member == "manifest.json" else old.read(member))
    with pytest.raises(osls.InputError, match="is damaged"):
        osls.load(tmp_path / "s")


def test_a_summary_is_not_taken_for_a_model():
    with pytest.raises(osls.InputError, match="summary"):
        osls.estimate(FORMAT_1, FORMAT_1)


@pytest.fixture(scope="module")
def model():
    return osls.fit(oracle.table([600] * 3), "label", n_features=320, classifier="none")


@pytest.mark.parametrize(("rows_each", "most_bytes"), [(10, 75_000), (400, 500_000)])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_groups_file_follows_its_rows_and_gives_their_estimate(model, tmp_path, rows_each, most_bytes, weight):
    target = oracle.table([rows_each] * 4, 1, labelled=False).assign(day=1, w=lambda rows: 1 + rows.index % 3)
    osls.summarize(model, target, by="day", weight=weight).save(tmp_path / "s")
    assert (tmp_path / "s").stat().st_size < most_bytes * (2 if weight else 1)  # whole covariances take 820 kB
    stored, direct = (osls.estimate(model, data, by="day", weight=weight) for data in (tmp_path / "s", target))
    columns = ["share", "low", "high"]
    np.testing.assert_allclose(stored.to_frame()[columns], direct.to_frame()[columns], atol=1e-5)


def test_roots_merge_with_format_1():
    rows = oracle.table([300, 200], 5, labelled=False).assign(day="mon")
    merged = osls.merge([FORMAT_1, osls.summarize(DATA / "format-1.osls", rows, by="day")])
    assert [entry["rows"] for entry in osls.estimate(DATA / "format-1.osls", merged).to_dict()["estimates"]] == [
        2500,
        2000,
    ]


@pytest.mark.parametrize("pivots", [[0, 0], [0, 320], [0, 0.5], [-1, 0], [[0], [1]], [0, 1, 2]])
def test_pivots_that_do_not_fit_their_root_are_refused(pivots):
    stream = io.BytesIO()
    arrays = {"a/pivots": np.array(pivots), "a/root": np.ones(639)}
    archive._write(stream, archive.Packed("summary", msgspec.defstruct("Nothing", [])(), arrays, single={"a/root"}))
    with pytest.raises(ValueError, match=r"pivots|shape"):
        read_covariance(archive.Archive(zipfile.ZipFile(stream), 10**6, "s"), "a", 320)
