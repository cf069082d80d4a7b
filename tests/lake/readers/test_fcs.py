"""FCS files, as FlowIO writes them and as instruments do."""

import sys

import flowio
import fsspec
import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.lake.encoding.schemas import columns_that_are, is_numeric
from tests import oracle
from tests.lake.opening import opened, values

TRUE = np.random.default_rng(0).uniform(1, 1000, (30, 3))
NAMES = ["FITC-A", "PE-A", "APC-A"]
MARKERS = ["CD3", "CD4", "CD8"]
SPILLOVER = np.array([[1, 0.3, 0.1], [0.05, 1, 0.2], [0, 0.4, 1]])
SEEN = TRUE @ SPILLOVER


def matrix_text(names=NAMES, matrix=SPILLOVER):
    return ",".join([str(len(names)), *names, *map(str, np.ravel(matrix))])


def write(path, events=TRUE, names=NAMES, markers=None, **keywords):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as stream:
        flowio.create_fcs(stream, np.ravel(events).tolist(), names, markers, keywords)
    return path


def as_instrument(path, events, types, version="3.0", after=b"", end_shift=0, **changes):
    """FlowIO writes only little-endian floats in version 3.1. Here `types` has a NumPy type for each channel."""
    types = [np.dtype(one) for one in types]
    data = np.rec.fromarrays(np.transpose(events), dtype=[(f"c{n}", one) for n, one in enumerate(types)]).tobytes()
    start, end = 2000, 2000 + len(data) - 1 + end_shift
    keywords = {"PAR": len(types), "TOT": len(events), "MODE": "L", "NEXTDATA": 0, "BEGINDATA": start, "ENDDATA": end}
    keywords["BYTEORD"] = "4,3,2,1" if any(one.byteorder == ">" for one in types) else "1,2,3,4"
    keywords["DATATYPE"] = {"f4": "F", "f8": "D"}.get(types[0].str[1:], "I")
    for n, one in enumerate(types, 1):
        keywords |= {f"P{n}N": NAMES[n - 1], f"P{n}B": 8 * one.itemsize, f"P{n}R": 1024, f"P{n}E": "0,0"}
    text = "|" + "".join(f"${key}|{value}|" for key, value in (keywords | changes).items() if value is not None)
    header = f"FCS{version}    " + "".join(f"{offset:8}" for offset in (58, 57 + len(text), start, end, 0, 0))
    path.write_bytes((header + text).encode().ljust(start) + data + after)
    return path


def read(data, names=NAMES):
    dataset = opened(data)
    return np.transpose([values(dataset, name) for name in names])


def default_features(data):
    return columns_that_are(is_numeric, opened(data).schemas, ())


@pytest.mark.parametrize("version", ["2.0", "3.0", "3.1"])
@pytest.mark.parametrize("types", [[">u2"] * 3, ["<u4"] * 3, ["<u2", "<u4", "<u2"], [">f4"] * 3, ["<f8"] * 3])
def test_every_type_in_several_pieces(tmp_path, monkeypatch, version, types):
    monkeypatch.setattr("osls_dask.lake.readers.fcs.reader.PIECE_ROWS", 16)
    path = as_instrument(tmp_path / "sample.001", TRUE.round(), types, version)
    assert [piece.rows for piece in opened(path).pieces] == [16, 14]
    np.testing.assert_array_equal(read(path), TRUE.round())


def test_values_are_scaled_as_the_standard_says(tmp_path):
    stored = TRUE.round()
    keywords = {"P1E": "4,0", "P1G": 5, "P2G": 2, "P3N": "Time", "P3G": 8, "TIMESTEP": 0.01}
    with_high_bits = stored + 2**12
    path = as_instrument(tmp_path / "a.fcs", with_high_bits, [">u2"] * 3, "2.0", **keywords)
    expected = [10 ** (4 * stored[:, 0] / 1024), stored[:, 1] / 2, stored[:, 2] / 100]
    np.testing.assert_allclose(read(path, [*NAMES[:2], "time"]), np.transpose(expected))


def test_an_end_that_is_one_byte_too_far(tmp_path):
    np.testing.assert_array_equal(read(as_instrument(tmp_path / "a.fcs", TRUE, ["<f8"] * 3, end_shift=1)), TRUE)


@pytest.mark.parametrize(
    "keywords",
    [
        {"spillover": matrix_text()},
        {"spill": matrix_text()},
        {"comp": matrix_text()},
        {"comp": ",".join(["3", *map(str, SPILLOVER.ravel())])},  # as a Navios writes it
        {"spill": matrix_text(NAMES[::-1], SPILLOVER[::-1, ::-1]), "apply compensation": "TRUE"},
        {"spillover": matrix_text(MARKERS)},
        {"spillover": matrix_text(["1", "2", "3"])},
    ],
)
def test_spillover_is_undone_after_the_gain(tmp_path, keywords):
    path = write(tmp_path / "a.fcs", SEEN * [1, 4, 1], markers=MARKERS, p2g="4", **keywords)
    np.testing.assert_allclose(read(path), TRUE, atol=1e-3)


@pytest.mark.parametrize(("version", "absent"), [("2.0", "TOT"), ("2.0", "P2N"), ("3.0", "P2N")])
def test_optional_keywords_may_be_absent(tmp_path, version, absent):
    path = as_instrument(tmp_path / "a.fcs", TRUE, ["<f4"] * 3, version, **{absent: None})
    names = default_features(path)
    assert names == ["FITC-A", "P2" if absent == "P2N" else "PE-A", "APC-A"]
    np.testing.assert_allclose(values(opened(path), names[1]), TRUE[:, 1], atol=1e-3)


def test_what_is_compensated_already_is_left_alone(tmp_path):
    prefixed = [f"Comp-{name}" for name in NAMES]
    paths = [
        write(tmp_path / "export.fcs", TRUE, prefixed, spill=matrix_text()),
        write(tmp_path / "renamed.fcs", TRUE, prefixed, spill=matrix_text(prefixed)),
        write(tmp_path / "both.fcs", np.c_[SEEN, TRUE], NAMES + [f"FJ{one}" for one in prefixed], spill=matrix_text()),
        write(tmp_path / "instrument.fcs", comp="2,0,0.3,0.05,0"),
        as_instrument(
            tmp_path / "diva.fcs", TRUE, ["<f4"] * 3, "2.0", SPILL=matrix_text(), **{"APPLY COMPENSATION": "TRUE"}
        ),
    ]
    for path in paths:
        np.testing.assert_allclose(read(path), TRUE, atol=1e-3)
        assert default_features(path) == NAMES


def test_default_features_are_each_measured_channel_once(tmp_path):
    names = ["Time", "FSC-A", "FL1-A", "FL2-A", "FL2-H", "Event #", "FL3-A", "SampleID"]
    markers = ["", "FSC-A", "CD3", "CD4", "CD4", "", "Timer", ""]
    path = write(tmp_path / "a.fcs", np.ones((5, 8)), names, markers)
    assert default_features(path) == ["FSC-A", "CD3", "FL2-A", "FL2-H", "Timer"]
    write(tmp_path / "b.fcs", np.ones((5, 8)), names)
    assert default_features(tmp_path) == ["FSC-A", "FL1-A", "FL2-A", "FL2-H", "FL3-A"]


def test_where_takes_names_and_markers(tmp_path):
    dataset = opened(write(tmp_path / "a.fcs", markers=MARKERS), where='cd3 > 300 AND "PE-A" < 700')
    np.testing.assert_allclose(values(dataset, "CD8"), TRUE[(TRUE[:, 0] > 300) & (TRUE[:, 1] < 700), 2], rtol=1e-6)


def test_a_file_in_a_store(tmp_path):
    store = fsspec.filesystem("memory")
    store.pipe("/fcs-test/a.fcs", write(tmp_path / "a.fcs", SEEN, spill=matrix_text()).read_bytes())
    np.testing.assert_allclose(read("memory://fcs-test"), TRUE, atol=1e-3)
    store.rm("/fcs-test", recursive=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"NEXTDATA": 3000}, "several data sets"),
        ({"version": "3.2"}, "is FCS 3.2"),
        ({"MODE": "U"}, "histograms"),
        ({"DATATYPE": "A"}, "DATATYPE A"),
        ({"DATATYPE": "I", "P1B": 10}, "PnB 10, 32"),
        ({"BYTEORD": "3,4,1,2"}, "byte order"),
        ({"TOT": 29}, "damaged.*29 events"),
        ({"BEGINDATA": 1996}, "damaged.*disagree"),
        ({"PAR": 4}, "damaged"),
        ({"COM": "", "SPILLOVER": matrix_text()}, "no value before .SPILLOVER"),
        ({"BEGINSTEXT": 2360, "ENDSTEXT": 2380, "after": b"|$SPILLOVER|1,PE-A,1|"}, "supplemental"),
        ({"SPILL": "3,FITC-A,1"}, "no spillover matrix"),
        ({"SPILL": matrix_text(matrix=np.ones((3, 3)))}, "cannot be inverted"),
        ({"SPILL": matrix_text(["FITC-A", "PE-A", "BV421-A"])}, "needs the channels 'BV421-A'"),
    ],
)
def test_files_that_would_be_misread_are_refused(tmp_path, changes, message):
    with pytest.raises(osls.InputError, match=message) as refusal:
        opened(as_instrument(tmp_path / "odd.fcs", TRUE, ["<f4"] * 3, **changes))
    assert "odd.fcs" in str(refusal.value)


@pytest.mark.parametrize("kept", [20, 300, -1])
def test_a_truncated_file_is_refused(tmp_path, kept):
    path = write(tmp_path / "a.fcs")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(osls.InputError, match=r"a\.fcs is damaged or is not FCS"):
        opened(path)


def test_a_file_that_changes_is_refused(tmp_path):
    dataset = opened(write(tmp_path / "a.fcs"))
    write(tmp_path / "a.fcs", TRUE[:10])
    with pytest.raises(osls.InputError, match="changed during the run"):
        values(dataset, "PE-A")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    path = write(tmp_path / "a.fcs")
    monkeypatch.setitem(sys.modules, "flowio", None)
    with pytest.raises(osls.InputError, match=r"pip install 'osls-dask\[fcs\]'"):
        opened(path)


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        (MARKERS, {"columns": ["CD3", "fitc-a"]}, "'CD3' and 'FITC-A' are one column"),
        (MARKERS, {"columns": ["CD3", "CD4"], "batch": "PE-A"}, "cannot also be a feature"),
        (["CD3", "CD3", ""], {"columns": "CD3"}, "on the channels 'FITC-A', 'PE-A'"),
    ],
)
def test_a_channel_has_one_use_and_one_meaning(tmp_path, markers, options, message):
    write(tmp_path / "label=T" / "a.fcs", markers=markers)
    with pytest.raises(osls.InputError, match=message):
        osls.fit(tmp_path, "label", **options)


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.service)])
def test_from_gated_exports_to_a_row_for_each_sample(tmp_path, request, monkeypatch, on_cluster):
    """The samples are raw, and have the markers on other detectors."""
    monkeypatch.setattr("osls_dask.lake.readers.sliced_files.LOCAL_FILES", 2)
    client = request.getfixturevalue("client") if on_cluster else None
    rows, classes = oracle.draw([600] * 3)
    for index, label in enumerate(oracle.NAMES[:3]):
        events = np.c_[rows[classes == index], np.arange(600)]
        names = [*(f"Comp-{name}" for name in NAMES), "Time"]
        write(tmp_path / "gated" / f"label={label}" / "a.fcs", events, names, [*MARKERS, ""], spill=matrix_text())
    write(tmp_path / "gated" / "label=ant" / "empty.fcs", TRUE[:0])
    counts = {"p1": [500, 300, 200, 0], "p2": [100, 200, 400, 300]}
    for name, each in counts.items():
        events = oracle.draw(each, 1)[0][:, ::-1] @ SPILLOVER
        write(tmp_path / "samples" / f"{name}.FCS", events, NAMES, MARKERS[::-1], spillover=matrix_text())
    model = osls.fit(tmp_path / "gated", "label", n_features=64, classifier="none", client=client)
    table = osls.estimate(model, tmp_path / "samples", by="file()", client=client).to_frame()
    assert list(pd.unique(table["group.file()"])) == [str(tmp_path / "samples" / f"{name}.FCS") for name in counts]
    np.testing.assert_allclose(table.share, np.ravel(list(counts.values())) / 1000, atol=0.04)
