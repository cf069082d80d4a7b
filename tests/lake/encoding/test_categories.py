import pickle
import zipfile
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import pdist

import osls_dask as osls
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.categories import CategoryColumn, Levels
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request
from osls_dask.lake.storage.listing import Paths
from tests import oracle

QUICK = {"n_features": 256, "classifier": "none"}
COLUMN = CategoryColumn("kind", keeps_missing=True)
TRUTH = [0.4, 0.24, 0.16, 0.2]


def with_protocol(frame, levels):
    return frame.assign(protocol=np.resize(np.array(levels, object), len(frame)))


SOURCE = with_protocol(oracle.table([2000] * 3), ["tcp", "udp"])
KNOWN = oracle.table([3000, 1800, 1200], 1, labelled=False)
TARGET = with_protocol(KNOWN, ["tcp", "udp", "tcp", "udp", "<b>[sctp]"])


def decoded(array, *na_values):
    return COLUMN.decode(array, "a file", NaValues(na_values))


@pytest.fixture(scope="module")
def model():
    return osls.fit(SOURCE, "label", categorical="auto", **QUICK)


@pytest.mark.parametrize(
    "array",
    [
        pa.array([7, 100, None], pa.int8()),
        pa.array([7, 100, None], pa.uint64()),
        pa.array([7.0, 100.0, np.nan], pa.float32()),
        pa.array([7, 100, None], pa.decimal128(8, 2)),
        pa.array(["7.0", "100", None], pa.string_view()),
        pa.array([b"7", b"100", None]),
        pa.array(["x", "7", "100", None]).slice(1),
        pa.array([7, 100, None]).dictionary_encode(),
        pa.array([*"abcdef", "7", "100", None]).dictionary_encode().slice(6),
        pa.array(["7", "100", None]).dictionary_encode(null_encoding="encode"),
        pa.array([7, 100, -9999]),
        pa.array([7, 100, -0.5]),
        pa.array(["7", "100", "n/a"]),
    ],
    ids=lambda array: str(array.type),
)
def test_a_level_is_the_same_in_any_type(array):
    expected = decoded(pa.array(["7", "100", None]))
    assert len(set(expected)) == 3
    np.testing.assert_array_equal(decoded(array, "-9999", "n/a", "-0.5"), expected)


def test_truths_are_the_same_levels_as_words_and_as_booleans():
    words = decoded(pa.array(["True", "FALSE", "true", "Unknown", "tree", "truee"]))
    assert words[:3].tolist() == decoded(pa.array([True, False, True])).tolist()
    assert len(set(words)) == 5


def test_other_texts_are_other_levels():
    texts = ["7", "70", "7.", "7.01", "v7", "v7.0", "-7", "0", ".0", "a b", "ab", "e", "é", "null", None]
    assert len(set(decoded(pa.array(texts)))) == len(texts)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_binary(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_spaces_and_the_forms_of_accents_make_no_other_level(kind):
    spellings = pa.array(["été", " été\t", "e\u0301te\u0301\xa0", "tcp   ", "7.0 ", "", " "]).cast(kind)
    assert list(decoded(spellings)) == list(decoded(pa.array([*["été"] * 3, "tcp", "7", None, None])))


def test_hashes_and_places_never_change_as_saved_models_depend_on_them():
    hashes = decoded(pa.array(["tcp"]))
    place = np.empty((8, 1), np.float32)
    Levels(100, (), ()).place(hashes, place)
    assert hashes[0] == 6647209682852386
    np.testing.assert_allclose(place[:3, 0], [-0.2103, 0.0362, 0.2757], atol=1e-4)


@pytest.mark.parametrize(("count", "n_inputs"), [(2, 3), (7, 8), (8, 6), (1500, 6)])
def test_levels_lie_about_two_apart_and_so_does_an_unseen_one(count, n_inputs):
    hashes = decoded(pa.array(np.arange(count + 1)))
    levels = Levels.fit(COLUMN, hashes[:-1], None)
    places = np.empty((levels.n_inputs, count + 1), np.float32)
    levels.place(hashes, places)
    distances = pdist(places.T)
    assert (levels.n_inputs, distances.min() > 0.1) == (n_inputs, True)
    assert np.median(distances) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("new", ["sctp", None])
@pytest.mark.parametrize("known", [["tcp", "udp"], [*"abcdefghijkl"]])
def test_rows_that_are_new_only_in_a_level_are_unknown(known, new):
    model = osls.fit(with_protocol(SOURCE, known), "label", categorical=["protocol"], **QUICK)
    result = osls.estimate(model, with_protocol(KNOWN, known * 4 + [new] * len(known)), align="off")
    np.testing.assert_allclose(oracle.shares(result), TRUTH, atol=0.035)
    assert oracle.entry(result)["rows_dropped"] == 0
    changes = oracle.entry(result)["changes"]
    assert (changes["odd_columns"], changes["units"]) == ([], [])


@pytest.mark.parametrize(
    ("repeated", "singles", "is_closed"), [(1000, 5, True), (1000, 6, False), (4096, 0, True), (4097, 0, False)]
)
def test_only_a_closed_vocabulary_puts_other_levels_further_out(repeated, singles, is_closed):
    count = repeated + singles
    hashes = decoded(pa.array(np.arange(count + 3000)))
    levels = Levels.fit(COLUMN, np.append(np.repeat(hashes[:repeated], 5), hashes[repeated:count]), None)
    places = np.empty((8, len(hashes)), np.float32)
    levels.place(hashes, places)
    radii = np.linalg.norm(places, axis=0) / np.sqrt(2)
    np.testing.assert_allclose(radii, [1] * count + [3 if is_closed else 1] * 3000, rtol=1e-5)


@pytest.mark.parametrize("count", [30, 300])
def test_scattered_unseen_levels_of_a_closed_vocabulary_are_unknown(count):
    rng = np.random.default_rng(0)
    source = with_protocol(SOURCE, rng.integers(count, size=6000).astype(str))
    model = pickle.loads(pickle.dumps(osls.fit(source, "label", categorical="auto", classifier="none")))
    codes = np.where(np.arange(6000) % 5, rng.integers(count, size=6000), count + rng.integers(1000, size=6000))
    result = osls.estimate(model, KNOWN.assign(protocol=codes))
    np.testing.assert_allclose(oracle.shares(result), TRUTH, atol=0.025)


def test_the_fingerprint_covers_the_vocabulary():
    source = with_protocol(SOURCE, [*"abcdefghijkl"])
    contents = osls.fit(source, "label", categorical="auto", **QUICK)._contents
    levels = contents.encoding.levels["protocol"]
    other = replace(contents.encoding, levels={"protocol": replace(levels, vocabulary=levels.vocabulary[1:])})
    assert replace(contents, encoding=other).fingerprint != contents.fingerprint


def test_a_null_level_drops_its_row_only_on_request():
    model = osls.fit(SOURCE, "label", categorical="auto", missing="drop", **QUICK)
    result = osls.estimate(model, with_protocol(KNOWN, ["tcp", "udp", None]), max_missing=0.5)
    assert oracle.entry(result)["diagnostics"]["missing_by_column"] == {"protocol": 2000}


def test_a_long_tail_is_neither_an_id_nor_new_and_files_keep_little_of_it(tmp_path):
    def with_shops(frame, seed):
        codes = np.random.default_rng(seed).zipf(1.1, len(frame)) % 1_000_000
        return frame.assign(shop=[f"shop-{code}-{'x' * 100}" for code in codes])

    model = osls.fit(with_shops(SOURCE, 0), "label", categorical="auto", **QUICK)
    assert model.columns == ["a", "b", "c", "protocol", "shop"]
    result = osls.estimate(model, with_shops(with_protocol(KNOWN, ["tcp", "udp"]), 1))
    np.testing.assert_allclose(oracle.shares(result), [0.5, 0.3, 0.2, 0], atol=0.03)
    model.save(tmp_path / "model")
    manifest = zipfile.ZipFile(tmp_path / "model").read("manifest.json").decode()
    assert (manifest.count("shop-"), "x" * 60 in manifest) == (20, False)


def test_a_rare_level_is_never_named():
    source = SOURCE.assign(protocol=SOURCE.protocol.mask(SOURCE.index < 4, "Jane Doe"))
    assert b"Jane" not in pickle.dumps(osls.fit(source, "label", categorical="auto", **QUICK))


@pytest.mark.service
def test_every_kind_of_input_gives_the_same_shares(model, tmp_path, client):
    expected = oracle.shares(osls.estimate(model, TARGET))
    TARGET.to_parquet(tmp_path / "rows", row_group_size=700)
    model.save(tmp_path / "model")
    for target in (
        tmp_path / "rows",
        TARGET.astype({"protocol": "category"}).rename(columns=str.upper),
        pl.from_pandas(TARGET).cast({"protocol": pl.Categorical}),
        dd.from_pandas(TARGET, npartitions=3),
        pickle.loads(pickle.dumps(osls.summarize(model, TARGET))),
    ):
        found = osls.estimate(tmp_path / "model", target, client=client)
        np.testing.assert_allclose(oracle.shares(found), expected, atol=1e-4)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_levels_are_read_as_stored_and_cut_into_batches(use_dictionary, tmp_path, monkeypatch):
    monkeypatch.setattr(Wanted, "batch_rows", 700)
    monkeypatch.setattr(Wanted, "read_rows", 2800)
    kinds = pa.array([f"kind-{row % 30}" if row % 11 else None for row in range(9000)])
    pq.write_table(pa.table({"kind": kinds, "row": range(9000)}), tmp_path / "rows", use_dictionary=use_dictionary)
    (piece,) = open_dataset(Paths.from_argument(tmp_path / "rows", "target"), Request("target", None)).pieces
    column = replace(COLUMN, added_inputs=63)
    wanted = Wanted((column,), keep=("row",))
    batches = list(piece.read(wanted))
    assert [batch.first_row for batch in batches] == list(range(0, 9000, 700))
    for batch in batches:
        own = kinds.take(batch.kept["row"])
        assert batch.kept["row"][0].as_py() == batch.first_row
        assert pa.types.is_dictionary(batch.categories[column].type) == use_dictionary
        assert batch.level_texts(np.arange(batch.rows))["kind"].cast(pa.string()).to_pylist() == own.to_pylist()
        np.testing.assert_array_equal(batch.values[0], decoded(own))


def test_models_fitted_alike_merge_and_resume(model, tmp_path):
    more = with_protocol(oracle.table([0, 0, 0, 500], 2), ["sctp"])
    added = osls.fit(more, "label", like=model, categorical="protocol", missing="auto", checkpoint=tmp_path)
    again = osls.fit(more, "label", like=model, checkpoint=tmp_path)
    assert again._contents.records[0].resumed == 500
    assert oracle.shares(osls.estimate(osls.merge([model, added]), more))[3] > 0.95
    with pytest.raises(osls.InputError, match="'categorical' would change them"):
        osls.fit(more, "label", like=model, categorical="a")


def test_explain_names_the_level(model):
    explanation = osls.explain(model, TARGET, keep="protocol", top=30)
    assert (explanation.to_frame().protocol == "<b>[sctp]").mean() > 0.9
    first = explanation.to_dict()["columns"][0]
    assert (first["column"], first["kind"], first["level"]) == ("protocol", "level", "<b>[sctp]")
    assert (first["in_rows"], first["in_classes"]) == (pytest.approx(1, abs=0.1), 0)
    assert "protocol is '<b>[sctp]'" in repr(explanation)
    assert "<b>" not in explanation._repr_html_()
    from_dask = osls.explain(model, dd.from_pandas(TARGET, npartitions=2), top=30)
    assert from_dask.to_dict()["columns"][0]["level"] == "<b>[sctp]"


def test_mmd_sees_levels():
    other = with_protocol(KNOWN, ["tcp", "udp"])
    assert osls.mmd(other, TARGET, n_features=256) < 1e-6
    assert osls.mmd(other, TARGET, n_features=256, categorical="auto") > 0.05


@pytest.mark.service
def test_validate_learns_classes_from_levels_alone():
    labels = np.resize(["ant", "bee"], 600)
    source = pd.DataFrame({"label": labels, "code": (labels == "ant") * 10 + np.arange(600) // 2 % 3})
    source["a"] = np.where(source.index % 7, np.random.default_rng(0).normal(size=600), np.nan)
    report = osls.validate(source, "label", categorical="code", n_features=64, classifier="none").to_dict()
    assert (report["rows_sampled"], report["verdict"]["error"] < 0.06) == (600, True)


def test_a_quantifier_takes_codes_from_frames_and_arrays():
    source, target = (frame.assign(protocol=frame.protocol.str[1].map(ord)) for frame in (SOURCE, TARGET))
    quantifier = osls.Quantifier(categorical="protocol", **QUICK).fit(source.drop(columns="label"), source.label)
    np.testing.assert_allclose(quantifier.predict(target), TRUTH[:3], atol=0.035)
    np.testing.assert_allclose(quantifier.predict(target.to_numpy()), quantifier.predict(target))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": "a"}, "but a category's codes must be whole"),
        ({"categorical": "protokol"}, "no column 'protokol'"),
        ({"categorical": "label"}, "cannot also be a feature"),
        ({"categorical": "protocol", "batch": "protocol"}, "names the batches"),
        ({"categorical": "c", "score_columns": "c"}, "both categorical and score_columns"),
        ({"categorical": [3.5]}, "categorical must be"),
    ],
)
def test_bad_categories_are_refused(options, message):
    with pytest.raises(osls.InputError, match=message):
        osls.fit(SOURCE, "label", **QUICK, **options)


def test_rows_that_are_equal_because_of_their_nulls_are_no_copies():
    def table(count, seed):
        rng = np.random.default_rng(seed)
        is_ant = rng.random(count) < 0.6
        measure = np.where(rng.random(count) < 1 / 7, np.nan, rng.normal(size=count))
        return pd.DataFrame({"label": is_ant, "code": 10 * is_ant + rng.integers(3, size=count), "a": measure})

    model = osls.fit(table(300, 0), "label", categorical="code", n_features=64, classifier="none")
    targets = pd.concat([table(200, seed).assign(day=seed) for seed in range(1, 13)])
    frame = osls.estimate(model, targets, by="day", align="off").to_frame()
    assert frame[frame.kind == "unknown"].share.max() < 0.04
