import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import osls_dask as osls
from tests import oracle, worlds

DATA = Path(__file__).parents[1] / "data"


def test_format_2_still_reads_a_drifted_batch_merges_and_serves_as_like():
    model = osls.load(DATA / "format-2.osls")
    rows = worlds.batch(20, 600)
    assert model._describe()["format"] == 2
    merged = osls.merge([model, osls.fit(worlds.batches(range(6, 9), 300), "label", batch="site", like=model)])
    for each in (model, merged):
        found = worlds.Outcome(oracle.entry(osls.estimate(each, DATA / "format-2-summary.osls")), rows)
        assert (found.error < 0.04, found.changes["aligned"]) == (True, True)


def test_format_1_aligns_a_small_shift():
    target = oracle.table([2800, 1200], 1)
    result = osls.estimate(DATA / "format-1.osls", target.assign(b=target.b + 0.7))
    np.testing.assert_allclose(oracle.shares(result), [0.7, 0.3, 0], atol=0.03)
    assert oracle.entry(result)["changes"]["aligned"]


def test_a_sketch_of_only_part_of_a_merge_is_not_used():
    old = osls.load(DATA / "format-1.osls")
    with_cats = osls.merge([old, osls.fit(oracle.table([0, 0, 900], 2), "label", like=old)])
    summary = osls.summarize(old, oracle.table([0, 0, 1000], 3).assign(day="mon"), by="day")
    result = osls.estimate(with_cats, [summary, DATA / "format-1-summary.osls"], by=[])
    np.testing.assert_allclose(oracle.shares(result), [0.36, 0.32, 0.2, 0.12], atol=0.04)


def test_a_small_sketched_part_does_not_stand_for_a_whole_model():
    old = osls.load(DATA / "format-1.osls")
    few = oracle.table([400, 400], 2).query("c > 0.5")
    merged = osls.merge([old, osls.fit(few, "label", like=old)])
    assert oracle.entry(osls.estimate(merged, oracle.table([2800, 1200], 1)))["unknown"]["low"] == 0


@pytest.mark.parametrize("name", ["format-2.osls", "format-2-summary.osls"])
def test_a_sketch_of_another_size_than_claimed_is_refused(name, tmp_path):
    with zipfile.ZipFile(DATA / name) as old, zipfile.ZipFile(tmp_path / name, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        manifest.get("groups", [manifest])[0]["sketch_centres"] += 1
        for member in old.namelist():
            new.writestr(member, json.dumps(manifest) if member == "manifest.json" else old.read(member))
    with pytest.raises(osls.InputError, match="is damaged"):
        osls.load(tmp_path / name)
