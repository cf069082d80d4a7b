import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import osls_dask as osls
from tests import oracle

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1.osls"


def rewritten(path, name, change):
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return path


def test_a_saved_model_gives_the_same_result(model, lake, tmp_path):
    model.save(tmp_path / "m")
    assert osls.load(tmp_path / "m")._describe() == model._describe()
    assert osls.estimate(tmp_path / "m", lake / "target").to_dict() == osls.estimate(model, lake / "target").to_dict()


def test_inputs_are_recorded(model, lake):
    stat = (first := lake / "source" / "part-0.parquet").stat()
    assert model._contents.inputs[0] == {"uri": str(first), "size": stat.st_size, "modified_ns": stat.st_mtime_ns}
    one, same, other = (osls.fit(oracle.table([20], s), "label", n_features=64)._contents.inputs for s in (0, 0, 1))
    assert one == same != other


def test_format_1_still_opens():
    model = osls.load(FORMAT_1)
    assert (model.classes, model.columns) == (["ant", "bee"], ["a", "b", "c"])
    result = osls.estimate(model, oracle.table([2800, 1200], 1))
    np.testing.assert_allclose(oracle.shares(result), [0.7, 0.3, 0], atol=0.02)


@given(st.data())
def test_damage_is_refused_or_harmless(tmp_path_factory, data):
    content, path = bytearray(FORMAT_1.read_bytes()), tmp_path_factory.mktemp("damage") / "m"
    at = data.draw(st.integers(0, len(content) - 1) | st.integers(len(content) - 4000, len(content) - 1))
    path.write_bytes(content[:at])
    with pytest.raises(osls.InputError, match="is damaged"):
        osls.load(path)
    content[at] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        osls.load(path).save(path)
    except osls.InputError:
        return
    osls.load(FORMAT_1).save(path.with_name("whole"))  # the bit was one that ZIP does not use, such as a date's
    assert path.read_bytes() == path.with_name("whole").read_bytes()


def test_a_changed_array_fails_its_checksum(tmp_path):
    path = rewritten(tmp_path / "m", "classes/0/total.npy", lambda data: data[:-8] + bytes(8))
    with pytest.raises(osls.InputError, match="checksum of classes/0/total"):
        osls.load(path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = rewritten(tmp_path / "m", "manifest.json", lambda data: json.dumps({**json.loads(data), "format": 2}))
    with pytest.raises(osls.InputError, match=r"m has format 2.*Upgrade"):
        osls.load(path)


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]
