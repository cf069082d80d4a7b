import hashlib
import io
import json
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import osls_dask as osls
from osls_dask.lake.selection.condition import masked
from osls_dask.report.terminal import as_text, file_view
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
    assert model._describe()["inputs"][0] == {"uri": str(first), "size": stat.st_size, "modified_ns": stat.st_mtime_ns}
    one, same, other = (osls.fit(oracle.table([20], s), "label", n_features=64)._contents.inputs for s in (0, 0, 1))
    assert one == same != other


def test_format_1_still_opens():
    model = osls.load(FORMAT_1)
    assert (model.classes, model.columns) == (["ant", "bee"], ["a", "b", "c"])
    result = osls.estimate(model, oracle.table([2800, 1200], 1))
    np.testing.assert_allclose(oracle.shares(result), [0.7, 0.3, 0], atol=0.02)


def test_format_1_with_a_list_a_classifier_and_scores_still_estimates_merges_and_serves_as_like():
    model, rows = osls.load(FORMAT_1.with_name("format-1-scores.osls")), oracle.table([700, 300], 1)
    rows = rows.assign(rest=list(rows[["b", "c"]].to_numpy()), p=np.round(1 / (1 + np.exp(1.5 - rows.a)), 3))
    assert oracle.shares(osls.estimate(model, rows)) == pytest.approx([0.6802, 0.3198, 0], abs=1e-4)
    merged = osls.merge([model, osls.fit(rows, "label", like=model, columns=["a", "rest"], score_columns="p")])
    assert [entry["rows"] for entry in merged._describe()["classes"]] == [1100, 700]
    with pytest.raises(osls.InputError, match="outside 0 to 1"):
        osls.estimate(model, rows.assign(p=2.0))


def frequencies_in_either_format(entry, folder, members):
    """Take them out of a key's entry and the archive's members. Format 3 keeps them among the statistics."""

    def array(name):
        return np.load(io.BytesIO(members.pop(f"{name}.npy"))).tolist()

    if old := entry.get("frequencies"):
        levels = [
            (one["column"], *array(f"{folder}/levels/{one['column']}"), one["slack"], dict(one["names"]))
            for one in old["levels"]
        ]
        return old["rows"], array(f"{folder}/missing"), levels
    if new := entry.pop("statistics", {}).get("frequencies"):
        levels = [
            (
                int(column),
                array(one["hashes"]["array"]),
                array(one["parts"]["array"]),
                one["slack"],
                {float(level): name for level, name in one["names"].items()},
            )
            for column, one in new["levels"].items()
        ]
        return new["rows"], array(new["missing"]["array"]), levels
    return None


@pytest.mark.parametrize("path", sorted(FORMAT_1.parent.glob("format-*.osls")), ids=lambda path: path.name)
def test_a_released_file_is_saved_again_whole(path, tmp_path):
    def members(file):
        with zipfile.ZipFile(file) as archive:
            found = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(found.pop("manifest.json"))
        kind = "classes" if "classes" in manifest else "groups"
        for index, entry in enumerate(manifest[kind]):
            entry["frequencies"] = frequencies_in_either_format(entry, f"{kind}/{index}", found)
        for entry in (manifest["settings"], *manifest["inputs"]):  # a condition's constants are all that is not kept
            entry["where"] = entry.get("where") and masked(entry["where"])
        return found, manifest | {
            "written_by": None,
            "format": None,
            "sha256": None,
            "row_ids": manifest.get("row_ids", []),
        }

    osls.load(path).save(tmp_path / "again")
    assert members(tmp_path / "again") == members(path)


def test_a_table_has_the_identity_that_format_1_gave_it():
    table = pd.DataFrame({"a": np.arange(200.0), "b": np.arange(200.0) % 7, "label": np.arange(200) % 2})
    (identity,) = osls.fit(table, "label", n_features=64, columns=["a", "b"])._describe()["inputs"]
    assert identity == {"sha256": "65e432e1211127cafa3cbecaf90434eef63292e6d48148f977270812a4b1ea39", "rows": 200}


@pytest.mark.parametrize("labels", [[2**64 - 1, 3], [True, False], ["猫", "\x00"]])
def test_labels_keep_their_type_and_value_in_a_file(tmp_path, labels):
    source = oracle.table([50, 50]).assign(label=pd.Series(labels).repeat(50).array)
    osls.fit(source, "label", n_features=64, classifier="none").save(tmp_path / "m")
    assert list(map(repr, osls.load(tmp_path / "m").classes)) == list(map(repr, sorted(labels)))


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


def load_in_bounded_memory(path):
    osls.load(FORMAT_1)  # so that no import is counted
    tracemalloc.start()
    try:
        return osls.load(path)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 * FORMAT_1.stat().st_size


def places(value):
    """Each container within a manifest, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=200)
@given(st.data(), st.sampled_from([None, True, -1, 0, 2.5, 10**12, 10**30, "", "x", [], [1], {}, float("nan")]))
def test_any_value_in_the_manifest_is_refused_or_usable(tmp_path_factory, data, value):
    manifest = json.loads(zipfile.ZipFile(FORMAT_1).read("manifest.json"))
    container, key = data.draw(st.sampled_from(list(places(manifest))))
    container[key] = value
    path = rewritten(tmp_path_factory.mktemp("edited") / "m", "manifest.json", lambda _: json.dumps(manifest))
    with suppress(osls.InputError):
        model = load_in_bounded_memory(path)
        assert as_text(file_view(model._describe()))
        assert oracle.shares(osls.estimate(model, oracle.table([60, 40]))).sum() == pytest.approx(1)


@given(st.data(), st.lists(st.integers(-1, 10**12), min_size=1, max_size=3))
def test_arrays_that_claim_another_size_are_refused_even_with_a_matching_checksum(tmp_path_factory, data, shape):
    path = tmp_path_factory.mktemp("forged") / "m"
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(members.pop("manifest.json"))
        name, header = data.draw(st.sampled_from(sorted(members))), io.BytesIO()
        array = np.load(io.BytesIO(members[name]))
        assume(tuple(shape) != array.shape)
        np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": tuple(shape)})
        members[name] = header.getvalue() + array.tobytes()
        manifest["sha256"][name.removesuffix(".npy")] = hashlib.sha256(members[name]).hexdigest()
        for member, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            new.writestr(member, content)
    with pytest.raises(osls.InputError, match="is damaged"):
        load_in_bounded_memory(path)


def test_a_compressed_bomb_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", b" " * 50_000_000)
    with pytest.raises(osls.InputError, match="compressed"):
        load_in_bounded_memory(tmp_path / "m")


def test_a_changed_array_fails_its_checksum(tmp_path):
    path = rewritten(tmp_path / "m", "classes/0/total.npy", lambda data: data[:-8] + bytes(8))
    with pytest.raises(osls.InputError, match="checksum of classes/0/total"):
        osls.load(path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = rewritten(tmp_path / "m", "manifest.json", lambda data: json.dumps({**json.loads(data), "format": 4}))
    with pytest.raises(osls.InputError, match=r"m has format 4.*Upgrade"):
        osls.load(path)


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]
