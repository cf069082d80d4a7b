import json
import os
import shutil
import zipfile

import dask.dataframe as dd
import numpy as np
import pytest

import osls_dask as osls
from osls_dask.passes import row_counts
from osls_dask.passes.summarize import embed, plan, sweeps
from tests import oracle


def resumed(result):
    return oracle.entry(result)["diagnostics"]["rows_resumed"]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_rerun_does_only_what_is_missing_or_damaged(lake, model, tmp_path, monkeypatch, in_place):
    if in_place:
        monkeypatch.setattr(plan, "PIECE_BYTES", 0)
        model = osls.fit(lake / "source", "label", n_features=128)
    osls.fit(lake / "source", "label", n_features=128, checkpoint=tmp_path, chunk_rows=1500)
    missing, damaged, *others = tmp_path.glob("*/sums-*")
    missing.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-1])
    read = []
    monkeypatch.setattr(sweeps, "embed_chunk", lambda *given: read.append(given) or embed.embed_chunk(*given))
    monkeypatch.setattr(row_counts, "_count_chunk", lambda *_: pytest.fail("the labels were counted again"))
    again = osls.fit(lake / "source", "label", n_features=128, checkpoint=tmp_path)
    assert (len(read), len(others)) == (2, 6)
    for ours, theirs in zip(again._contents.summaries, model._contents.summaries, strict=True):
        assert ours.count == theirs.count
        np.testing.assert_allclose(ours.held_out, theirs.held_out, rtol=0, atol=1e-9)
        np.testing.assert_allclose(ours.samples[1].covariance, theirs.samples[1].covariance, rtol=0, atol=1e-12)


def test_changed_files_options_or_model_are_noticed(lake, model, tmp_path):
    target = shutil.copytree(lake / "target", tmp_path / "target")

    def assert_afresh(change, model=model, **options):
        result = osls.estimate(model, target, checkpoint=target / "kept", **options)  # inside the lake, and not data
        assert (resumed(result), oracle.codes(result)) == (0, ["checkpoint-stale"] * bool(change))
        assert change in repr(result).replace("\n", " ").replace("  ", " ")
        np.testing.assert_allclose(oracle.shares(result), oracle.shares(osls.estimate(model, target, **options)))

    assert_afresh("")
    assert resumed(osls.estimate(model, target, checkpoint=target / "kept", weighting="optimal")) == 20_000
    assert_afresh("changed: options or model", covariance_rows=1000)
    assert_afresh(
        "changed: options or model", osls.fit(lake / "source", "label", n_features=128, classifier="none", seed=1)
    )
    os.utime(target / "part-3.parquet", (1, 1))
    assert_afresh("changed: files")
    (target / "part-3.parquet").unlink()
    assert_afresh("changed: files")


@pytest.mark.parametrize("hold", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3)])
def test_tables_are_known_by_their_content(model, tmp_path, hold):
    results = [osls.estimate(model, hold(oracle.table([300] * 3, seed)), checkpoint=tmp_path) for seed in (1, 1, 2)]
    assert list(map(resumed, results)) == [0, 900, 0]


def test_the_work_of_a_version_that_saved_other_things_is_noticed(lake, model, tmp_path):
    (folder := tmp_path / "_osls-target-older").mkdir()
    manifest = {"format": 1, "kind": "checkpoint", "job": {"version of osls-dask": "0.1.0"}, "cut": [2], "sha256": {}}
    with zipfile.ZipFile(folder / "job", "w") as job:
        job.writestr("manifest.json", json.dumps(manifest))
    (warning,) = oracle.entry(osls.estimate(model, lake / "target", checkpoint=tmp_path))["warnings"]
    assert "changed: version of osls-dask" in warning["message"]


def test_a_folder_that_cannot_be_made(model, lake):
    with pytest.raises(osls.InputError, match="Cannot create"):
        osls.estimate(model, lake / "target", checkpoint=lake / "target/part-0.parquet")
