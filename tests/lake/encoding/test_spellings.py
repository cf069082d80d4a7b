"""Names, levels, dates and vectors mean the same in every format, however they are spelt."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

SMALL = {"n_features": 64, "classifier": "none"}
ROWS = oracle.table([300] * 3).assign(site=np.resize(["Zürich", "tcp", "udp"], 900))


@pytest.fixture(params=["frame", "parquet", "csv", "arrow"])
def stored(request, tmp_path):
    def store(rows):
        path = tmp_path / f"t.{request.param}"
        writers = {"parquet": lambda: rows.to_parquet(path, row_group_size=100), "arrow": lambda: rows.to_feather(path)}
        writers["csv"] = lambda: rows.to_csv(path, index=False)
        return rows if request.param == "frame" else writers[request.param]() or path

    return store


def untidy(texts):
    return texts.map(lambda text: f" {unicodedata.normalize('NFD', text):9}").mask(texts.index % 2 == 0, texts)


def test_labels_levels_groups_and_conditions(stored):
    rows = ROWS.assign(site=untidy(ROWS.site), label=untidy(ROWS.label))
    data = stored(rows.sort_values("site", ignore_index=True))
    model = osls.fit(data, "label", categorical="site", **SMALL)
    assert model.classes == ["ant", "bee", "cat"]
    assert oracle.entry(osls.estimate(model, ROWS))["unknown"]["share"] < 0.02
    groups = osls.estimate(model, data, by="site").to_dict()["estimates"]
    assert {one["group"]["site"]: one["rows"] for one in groups} == {"Zürich": 300, "tcp": 300, "udp": 300}
    for where in ("site = 'tcp'", "site IN ('Zürich')", "site = 'udp   '", "site > 'tz'"):
        assert osls.summarize(model, data, where=where).rows == 300


def test_kept_text_stays_as_it_was_written(stored, model, tmp_path):
    rows = ROWS.assign(id=[f"20260301120000.{number:06}" for number in range(900)], note=untidy(ROWS.site), v="1.10")
    osls.classify(model, stored(rows), tmp_path / "out", keep=["id", "note", "v"])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out")[["id", "note", "v"]], rows[["id", "note", "v"]])


def test_a_class_may_be_called_none_or_by_a_fraction(stored):
    for names in (["1", "2", "None"], ["1.1", "1.2", "2"]):
        labels = ROWS.label.map(dict(zip(["ant", "bee", "cat"], names, strict=True)))
        assert osls.fit(stored(ROWS.assign(label=labels)), "label", columns=[*"abc"], **SMALL).classes == names


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%b %d, %Y"])
def test_dates(stored, model, form):
    moments = pd.date_range("2026-02-01", "2026-03-13 23:00", periods=900)
    data = stored(ROWS.assign(at=moments.strftime(form)))
    groups = osls.estimate(model, data, by="month(at)").to_dict()["estimates"]
    assert {one["group"]["month(at)"]: one["rows"] for one in groups} == moments.strftime(
        "%Y-%m"
    ).value_counts().to_dict()
    assert osls.summarize(model, data, where=""" "at" >= '2026-03-02' """).rows == (moments >= "2026-03-02").sum()


def test_dates_in_partition_keys(model, tmp_path):
    for day in ("02.04.2026", "13.03.2026"):
        (tmp_path / f"day={day}").mkdir()
        ROWS.to_parquet(tmp_path / f"day={day}" / "t.parquet")
    (found,) = osls.estimate(model, tmp_path, by="month(day)", where="day > '2026-04-01'").to_dict()["estimates"]
    assert (found["group"], found["rows"]) == ({"month(day)": "2026-04"}, 900)


WRITERS = {
    "JSON": lambda row: json.dumps(row.tolist()),
    "NumPy": lambda row: np.array2string(row, max_line_width=30),
    "NumPy's scalars": lambda row: str(list(row)),
    "PostgreSQL": lambda row: "{" + ",".join(map(str, row)) + "}",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_vectors_as_text(stored, writer):
    vectors = ROWS[[*"abc"]].round(4).to_numpy()
    lists = pd.DataFrame({"e": list(vectors), "label": ROWS.label})
    data = stored(lists.assign(e=list(map(WRITERS[writer], vectors))))
    found, expected = (osls.estimate(osls.fit(one, "label", **SMALL), one) for one in (data, lists))
    np.testing.assert_allclose(oracle.shares(found), oracle.shares(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"), [("[1.5 ... 2]", "no vector"), ("[1, 2]", "a list of 2"), ("x", "no vector")]
)
def test_a_bad_vector_is_refused(text, cause):
    source = pd.DataFrame({"e": ROWS[[*"abc"]].to_numpy().tolist(), "label": ROWS.label}).astype(str)
    with pytest.raises(osls.InputError, match=cause):
        osls.estimate(osls.fit(source, "label", **SMALL), source.assign(e=source.e.mask(source.index == 700, text)))


@pytest.mark.parametrize("spelt", [lambda texts: texts, lambda texts: texts.str.strip(), untidy])
def test_a_model_of_format_2_still_matches_levels_that_it_stored_untidily(spelt, tmp_path):
    model = osls.load(Path(__file__).parents[2] / "data/format-2-untidy.osls")
    rows = oracle.table([300] * 3, 1).assign(site=np.resize(["Zu\u0308rich", "tcp   ", " udp"], 900))
    rows = rows.assign(site=spelt(rows.site), port=np.resize(["80", "1e+05", "NA", "80"], 900))
    model.save(tmp_path / "again")
    rows.to_csv(tmp_path / "t.csv", index=False)
    for given in (model, tmp_path / "again"):
        assert oracle.entry(osls.estimate(given, tmp_path / "t.csv", align="off"))["unknown"]["share"] < 0.03
    assert len(osls.merge([model, osls.fit(rows, "label", like=model)]).classes) == 3
