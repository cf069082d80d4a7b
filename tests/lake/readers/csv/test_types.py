"""A column's type follows from all of its rows, in all files."""

import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.lake.batch import Wanted
from osls_dask.lake.encoding.numbers import NumberColumn
from tests.lake.readers.csv.reading import opened, read, table_of


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("osls_dask.lake.readers.csv.blocks.BLOCK_BYTES", 500)
    monkeypatch.setattr("osls_dask.lake.readers.csv.blocks.COLUMN_BYTES", 0)


def with_column(name, texts):
    return f"x;{name}\n" + "".join(f"0.5;{text}\n" for text in texts)


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1", "1.5", [1.0, 1.5]),
        ("1", "one", ["1", "one"]),
        ("1.50", "one", ["1.50", "one"]),
        ("1", "01", ["1", "01"]),
        ("1", "0x1F", ["1", "0x1F"]),
        ("1", "9007199254740993", [1, 2**53 + 1]),
        ("1", "9" * 20, ["1", "9" * 20]),
        ("", "7", [None, 7]),
        ("NA", "EU", ["NA", "EU"]),
        ("NA", "NA", ["NA", "NA"]),
        ("NA", "3", ["NA", "3"]),
        ("1", "None", ["1", "None"]),
        ("1.1", "1.10", ["1.1", "1.10"]),
        ("1", "1.0", ["1", "1.0"]),
        ("1.0", "2.0", [1.0, 2.0]),
        ("0.5", "20260301120000.000001", ["0.5", "20260301120000.000001"]),
        ("0.5", "9007199254740993", ["0.5", "9007199254740993"]),
        ("1", "+1", ["1", "+1"]),
        ("1", "1e3", ["1", "1e3"]),
        ("ant", r"\N", ["ant", None]),
        ("TRUE", "false", [True, False]),
        ("True", "maybe", ["True", "maybe"]),
        ("2026-03-29T02:30+02:00", "2026-03-29 00:30Z", ["2026-03-29T02:30+02:00", "2026-03-29 00:30Z"]),
    ],
)
def test_a_late_row_or_a_later_file_settles_the_type(tmp_path, early, late, expected):
    one_file = read(tmp_path, with_column("label", [early] * 300 + [late]))
    assert typed(one_file["label"].to_pylist()) == typed([expected[0]] * 300 + [expected[1]])
    (tmp_path / "u.csv").write_text(with_column("LABEL", [late]))
    (tmp_path / "t.csv").write_text(with_column("label", [early]))
    assert typed(table_of(opened(tmp_path))["label"].to_pylist()) == typed(expected)


@pytest.mark.parametrize("number", ["2.5", "2"])
def test_spellings_of_missing_numbers(tmp_path, number):
    missing = ["", "NA", " NA ", "NaN", "NULL", "null", r"\N", "#N/A", "n/a", '""', "None", "?"]
    table = read(tmp_path, with_column("v", [number] * 300 + missing), na_values=("?", "2"))
    assert table["v"].to_pylist() == [float(number)] * 300 + [None] * len(missing)


def test_a_stray_word_among_numbers_is_the_one_that_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("x;v\n" + "a;1,5\n" * 300 + "a;NA\nb;ca. 7\n")
    wanted = Wanted((NumberColumn("v"),))
    with pytest.raises(osls.InputError, match=r"'v' of .* 'ca\. 7', which is no number"):
        list(opened(tmp_path, ["v"], (), decimal=",").pieces[0].read(wanted))
    (batch,) = opened(tmp_path, ["v"], (), decimal=",", where="x = 'a'").pieces[0].read(wanted)
    assert batch.values[0][:300].tolist() == [1.5] * 300


def test_points_are_refused_with_decimal_commas_and_only_in_what_is_read_as_numbers(tmp_path):
    text = with_column("label", ["1,2", "3"])
    assert read(tmp_path, text)["label"].to_pylist() == ["1,2", "3"]
    with pytest.raises(osls.InputError, match=r"'x' .* '0\.5'.*--decimal \."):
        read(tmp_path, text, decimal=",")


MOMENTS = pd.date_range("2026-03-01", "2026-03-20", periods=100).floor("min")


def days(folder, texts, **options):
    (folder / "t.csv").write_text(with_column("at", texts))
    (piece,) = opened(folder, ["x"], ["day(at)"], **options).pieces
    (batch,) = piece.read(Wanted(keying=("day(at)",)))
    codes = batch.codes if batch.selected is None else batch.codes[batch.selected]
    return [batch.keys[code][0] for code in codes]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y",
        "%d-%b-%y",
        "%m/%d/%y",
        "%d-%m-%Y",
        "%B %d, %Y",
    ],
)
def test_spellings_of_dates(tmp_path, form):
    expected = list(MOMENTS.strftime("%Y-%m-%d"))
    assert days(tmp_path, [*MOMENTS.strftime(form), ""]) == [*expected, None]
    later = days(tmp_path, MOMENTS.strftime(form), where=""""at" >= '2026-03-09'""")
    assert later == [day for day in expected if day >= "2026-03-09"]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["01/02/2026", "02/02/2026"], "'01/02/2026', and no row shows whether the day or the month"),
        (["13/02/2026"] * 100 + ["02/13/2026"], "not all of its values are dates of that form"),
        (["30.01.2026", "30.02.2026"], "not all of its values"),
        (["2026-02-12", "13/02/2026"], "not all of its values"),
        (["46082.5"], "has no day"),
    ],
)
def test_doubtful_dates_are_refused_only_if_they_are_used(tmp_path, texts, cause):
    with pytest.raises(osls.InputError, match=cause):
        days(tmp_path, texts)
    assert len(read(tmp_path, with_column("at", texts))) == len(texts)


@pytest.mark.parametrize("text", ["2026-03-01", "2026-03-01 10:00:00.123 UTC", "2026-03-01 10:00:00.123 +0100"])
def test_words_for_null_among_iso_dates(tmp_path, text):
    assert days(tmp_path, [text, "NA", "NULL"]) == ["2026-03-01", None, None]
    assert days(tmp_path, [text, "NA", "NULL"], where="at >= '2026-03-01'") == ["2026-03-01"]
