import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import osls_dask as osls
from osls_dask.lake.encoding.labels import find_odd_labels
from osls_dask.report.terminal import as_text, file_view
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SOURCE = oracle.table([400] * 3)
ROWS = np.arange(len(SOURCE))
MIXED = SOURCE.assign(
    protocol=np.resize(["tcp", "<i>[udp]"], len(ROWS)),
    uuid=[f"{row * 2654435761:x}z" for row in ROWS],
    note=[f"the customer rang about order {row // 3 if row < 300 else row}" for row in ROWS],
    day=[f"2026-01-{1 + row % 28:02}" for row in ROWS],
    at=datetime.datetime(2026, 1, 1),
    price=SOURCE.a.round(2).astype(str),
    site=np.resize(["north", "south", "west"], len(ROWS)),
)


def fit(source, **options):
    return osls.fit(source, "label", n_features=64, classifier="none", **options)


def said(model):
    return {warning["code"]: warning["message"] for warning in model._describe()["warnings"]}


def in_a_file(table, folder):
    pq.write_table(pa.table(table), folder / "rows", row_group_size=500)
    return folder / "rows"


KINDS = {
    "pandas": lambda table, _: table.to_pandas(),
    "Arrow": lambda table, _: table,
    "Polars": lambda table, _: pl.from_arrow(table),
    "Dask": lambda table, _: dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), npartitions=2),
    "Parquet": in_a_file,
}


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_is_passed_over_is_named_in_every_result(kind, tmp_path):
    source = KINDS[kind](pa.table(MIXED), tmp_path)
    model = fit(source, batch="site")
    assert model.columns == ["a", "b", "c"]
    assert (
        "'protocol' (text), 'uuid' (ids), 'note' (free text), 'day' (dates as text), 'at' (dates or times). "
        in said(model)["columns-left-out"]
    )
    assert "--categorical auto" in said(model)["columns-left-out"]
    assert "'price'" in said(model)["numbers-as-text"]
    assert oracle.codes(osls.estimate(model, SOURCE))[:2] == ["columns-left-out", "numbers-as-text"]

    model = fit(source, categorical="auto")
    assert model.columns == ["a", "b", "c", "protocol", "site"]
    assert ": 'uuid' (ids), 'note' (free text)" in said(model)["columns-left-out"]


def test_named_columns_and_an_index_draw_no_warning(tmp_path):
    assert said(fit(MIXED, columns=["a", "b"])) == {}
    SOURCE.set_index(MIXED.uuid).to_parquet(tmp_path / "rows")
    assert said(fit(tmp_path)) == {}


def test_text_that_is_not_utf8_does_not_stop_a_fit(tmp_path):
    broken = pa.array([b"caf\xe9 ", b"\xff" * 300] * 600).view(pa.string())
    rows = in_a_file(pa.table(SOURCE).append_column("name", broken), tmp_path)
    assert "'name' (text)" in said(fit(rows))["columns-left-out"]
    assert fit(rows, categorical="auto")._describe()["columns"][-1]["levels"] == 2


def test_a_source_of_text_alone_is_told_what_to_type():
    with pytest.raises(osls.InputError, match=r"no numeric column.*--categorical auto"):
        fit(MIXED[["protocol", "label"]])
    assert fit(MIXED[["protocol", "label"]], categorical="auto").columns == ["protocol"]


def test_text_in_columns_is_a_number_if_all_of_it_reads_as_numbers():
    source = SOURCE.assign(a=SOURCE.a.map(" {:+}".format).mask(ROWS == 3, ""))
    model = fit(source, columns=[*"abc"])
    assert model._describe()["fingerprint"] == fit(SOURCE.assign(a=SOURCE.a.mask(ROWS == 3)))._describe()["fingerprint"]
    source = source.assign(a=source.a.mask(ROWS == 1100, "n/a"))
    with pytest.raises(osls.InputError, match=r"'n/a', which is no number.*na_values"):
        osls.estimate(model, source)
    assert oracle.entry(osls.estimate(model, source, na_values="n/a"))["rows_dropped"] == 2
    as_category = fit(source, columns=[*"abc"])
    assert as_category._describe()["columns"][0]["taken_as"] == "category"
    assert "'a' holds 'n/a'" in said(as_category)["numbers-as-text"]
    assert fit(source, columns=[*"abc"], na_values="n/a")._describe()["columns"][0]["taken_as"] == "number"


def test_one_text_beyond_the_sample_makes_a_category():
    source = oracle.table([30_000] * 2)
    source["a"] = np.where(source.index < 59_999, "1", "one")
    assert fit(source, columns=[*"abc"])._describe()["columns"][0]["taken_as"] == "category"


@pytest.mark.parametrize("kind", KINDS)
def test_members_of_structs_are_columns_on_request(kind, tmp_path):
    inner = pa.StructArray.from_arrays([pa.array(SOURCE.b), pa.array(MIXED.protocol)], ["b", "kind"])
    members = [pa.array(SOURCE.a), inner, pa.array(ROWS)]
    body = pa.StructArray.from_arrays(members, ["a", "inner", "c"], mask=pa.array(ROWS < 4))
    source = KINDS[kind](pa.table({"body": body, "body.c": SOURCE.c, "label": SOURCE.label}), tmp_path)
    names = ["body.a", "body.inner.b", "body.c", "body.inner.kind"]
    flat = MIXED[["a", "b", "c", "protocol"]].set_axis(names, axis=1).assign(label=SOURCE.label)
    flat.loc[:3, ["body.a", "body.inner.b", "body.inner.kind"]] = None
    found, expected = (fit(data, columns=names)._describe() for data in (source, flat))
    assert (found["fingerprint"], found["classes"]) == (expected["fingerprint"], expected["classes"])
    assert "'body' (a struct)" in said(fit(source))["columns-left-out"]
    assert "'body.inner.b'" in said(fit(source))["columns-left-out"]
    with pytest.raises(osls.InputError, match=r"Name its members instead: 'body\.a'"):
        fit(source, columns="body")


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_serves_as_a_label_a_group_and_a_kept_column(kind, tmp_path):
    body = pa.StructArray.from_arrays([pa.array(MIXED.site)], ["site"])
    source = KINDS[kind](pa.table({"body": body, "a": SOURCE.a, "label": SOURCE.label}), tmp_path)
    model = fit(source, columns="a")
    sites = sorted(set(MIXED.site))
    assert list(osls.fit(source, "body.site", columns="a", n_features=64, classifier="none").classes) == sites
    assert sorted(set(osls.estimate(model, source, by="body.site").to_frame()["group.body.site"])) == sites
    kept = osls.explain(model, source, keep="body.site", top=20).to_frame()
    assert kept["body.site"].tolist() == MIXED.site[kept.row].tolist()


@pytest.mark.parametrize(
    ("labels", "odd"),
    [
        ([-1, 0, 1, 2], [-1]),
        (["-1", "1", "2"], ["-1"]),
        ([0, 1, 999], [999]),
        (["?", "N/A", "Unlabelled", "ant"], ["?", "N/A", "Unlabelled"]),
        ([-1, 1], []),
        ([-1, 0, 1], []),
        ([-2, -1, 0, 1, 2], []),
        (list(range(1000)), []),
        ([False, True], []),
        (["+", "-", "other", "none"], []),
    ],
)
def test_labels_that_look_like_none(labels, odd):
    assert find_odd_labels(labels) == odd


def test_an_odd_label_is_named_in_every_result_and_na_values_mends_it():
    source = SOURCE.assign(label=np.where(ROWS % 4, ROWS // 400, -1))
    model = fit(source)
    assert 'where (--where), as in "label <> -1"' in said(model)["odd-label"]
    assert "odd-label" in oracle.codes(osls.estimate(model, SOURCE))
    assert fit(source, na_values="-1").classes == [0, 1, 2]


def test_a_model_shows_how_each_column_was_taken():
    source = MIXED.assign(size=np.random.default_rng(0).lognormal(5, 3, len(ROWS)))
    model = fit(source, columns=["a", "b", "size", "protocol"])
    shown = " ".join(as_text(file_view(model._describe())).split())
    assert "a, b number; missing values drop the row" in shown
    assert "size number, squeezed beyond" in shown
    assert "protocol category of 2 levels in a sample: " in shown
    assert "'<i>[udp]'" in shown
    assert "&lt;i&gt;[udp]" in model._repr_html_()


@pytest.mark.parametrize(("count", "warns"), [(100, False), (99, True)])
def test_rows_that_are_set_aside_still_count_towards_a_class(count, warns):
    rows, classes = oracle.draw([count] * 3, centres=np.random.default_rng(0).normal(size=(3, 96)))
    source = pd.DataFrame({"embedding": list(rows), "label": classes})
    result = osls.estimate(osls.fit(source, "label", n_features=64, classifier="none"), source)
    assert ("few-class-rows" in oracle.codes(result)) == warns


def test_ids_times_and_empty_columns_are_left_out_unless_they_are_named():
    few = np.where(ROWS < 3, 1.5, np.nan)
    source = SOURCE.assign(event_id=ROWS, created=1.7e9 + 60.0 * ROWS, humidity=np.nan, few=few)
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        model = osls.fit(source, "label", n_features=64, classifier="none")
    said = " ".join(str(warning.message) for warning in caught)
    assert model.columns == [*"abc"]
    assert all(text in said for text in ("'event_id' looks like a row id", "'created' looks", "'humidity' (empty)"))
    assert osls.fit(source, "label", columns=["a", "event_id"], n_features=64).columns == ["a", "event_id"]


def test_a_column_that_is_empty_only_at_the_start_of_its_files_is_a_feature(tmp_path, monkeypatch):
    monkeypatch.setattr("osls_dask.passes.survey.READ_NUMBERS", 0)
    monkeypatch.setattr("osls_dask.passes.survey.LEAST_SAMPLED_ROWS", 50)
    SOURCE.assign(c=SOURCE.c.mask(len(ROWS) - 20 > ROWS)).to_parquet(tmp_path / "t.parquet")
    assert osls.fit(tmp_path, "label", n_features=64, classifier="none").columns == [*"abc"]


def test_exclude():
    model = osls.fit(SOURCE.assign(event_id=ROWS, note="x"), "label", exclude=["B", "event_id", "note"], n_features=64)
    assert (model.columns, model._describe()["warnings"]) == (["a", "c"], [])
    for options, cause in [({}, "has no column 'd'"), ({"columns": ["a", "b"], "exclude": "b"}, "'b' is in exclude")]:
        with pytest.raises(osls.InputError, match=cause):
            osls.fit(SOURCE, "label", **{"exclude": "d"} | options)
    with pytest.raises(osls.InputError, match="'a' is in exclude"):
        osls.fit(SOURCE, "label", like=model, exclude="a")


@pytest.mark.parametrize("respelt", ["ANT", "ant.", "ａｎｔ"])
def test_another_spelling_of_a_label_is_named(respelt):
    source = SOURCE.assign(label=SOURCE.label.mask(SOURCE.index < 9, respelt))
    with pytest.warns(UserWarning, match=f"odd-label: .*{respelt}.* differ only in"):
        osls.fit(source, "label", n_features=64, classifier="none")


def test_a_small_code_that_goes_round_is_no_row_id():
    source = pd.DataFrame({"value": np.arange(400) % 12, "label": np.arange(400) % 12 > 4})
    assert osls.fit(source, "label", n_features=64, classifier="none").columns == ["value"]
