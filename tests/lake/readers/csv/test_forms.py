"""However a table was saved, it gives the clean file's rows, or a refusal that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import osls_dask as osls
from tests.lake.readers.csv.reading import FRAME, HEADER, LINES, PLAIN, TEXT, assert_holds, inserted, read

QUOTED = FRAME.to_csv(index=False)
SEMICOLONS = TEXT.replace(",", ";")


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


SAME_ROWS = {
    "title": "Export of 2026-01-02\n\n" + TEXT,
    "title with commas": "Export, of, the, north, at, noon\n" + SEMICOLONS,
    "padded title": "Export,,,\nRows:,300,,\n,,,\n" + TEXT,
    "title as wide as the table": "Lab,North,Run,Seven\n\n" + TEXT,
    "long details": "".join(f"key {number},{number}\n" for number in range(60)) + TEXT,
    "names of groups": "Sizes,,Other,\n" + TEXT,
    "comments": "# made, by, a, program\n" + TEXT,
    "numpy's header": "# " + TEXT,
    "blank first": "\n\n" + TEXT,
    "blank below the header": HEADER + "\n" + "".join(LINES),
    "hint": "sep=;\r\n" + SEMICOLONS,
    "bars": TEXT.replace(",", "|"),
    "old Mac": TEXT.replace("\n", "\r"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 40),
    "no last line end": TEXT.rstrip(),
    "empty rows": inserted('\n  \n,,,\n,\n"","","",""\n', 150) + ",,,\n" * 400,
    "separators after all lines": TEXT.replace("\n", ",,\n"),
    "separator after the rows": HEADER + "".join(LINES).replace("\n", ",\n"),
    "separator after the header": HEADER.replace("\n", ",\n") + "".join(LINES),
    "spaces": TEXT.replace(",", " , ").replace("\n", " \n"),
    "spaces before quotes": PLAIN.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "joined files": inserted("\N{BYTE ORDER MARK}" + HEADER),
    "plus signs": re.sub(r",(\d)", r",+\1", TEXT),
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_a_form_gives_the_clean_rows(tmp_path, form):
    assert_holds(read(tmp_path, SAME_ROWS[form]), PLAIN)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.CSV", QUOTED.encode("utf-8-sig")),
        ("t.txt", FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16")),
        ("t.csv", FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL)),
        ("spark.csv", QUOTED.replace('""cat""', r"\"cat\"")),
        ("t.Csv.GZ", gzip.compress(QUOTED[:999].encode()) + gzip.compress(QUOTED[999:].encode())),
        ("t.csv.bz2", bz2.compress(QUOTED.encode())),
        ("t.csv.xz", lzma.compress(QUOTED.encode("utf-16"))),
        ("t.csv.zst", pa.compress(QUOTED.encode(), "zstd", asbytes=True)),
        ("t.csv.lz4", pa.compress(QUOTED.encode(), "lz4", asbytes=True)),
        ("t.csv.zip", zipped(**{"t.csv": QUOTED, "__MACOSX/._t.csv": "x"})),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_encodings_quotes_and_compression(tmp_path, name, content):
    assert_holds(read(tmp_path, content, name), FRAME)


@pytest.mark.parametrize("names", [list(FRAME), ["a", "b"], ["a"], ["count", "label"]])
@pytest.mark.parametrize("separator", ";\t,")
def test_decimal_commas(tmp_path, names, separator):
    text = FRAME[names].to_csv(index=False, sep=separator, decimal=",")
    assert_holds(read(tmp_path, text, decimal=","), FRAME[names])
    if "a" in names:
        with pytest.raises(osls.InputError, match="set decimal"):
            read(tmp_path, text)


def test_commas_in_the_text_of_a_file_with_another_separator(tmp_path):
    frame = PLAIN.assign(label=np.resize(["a, b, c, d, e, f", "g", "h, i"], 300))
    assert_holds(read(tmp_path, "Title\n" + frame.to_csv(index=False, sep=";")), frame)
    frame = PLAIN.assign(label="a,b,c,d,e,f")
    assert_holds(read(tmp_path, frame.to_csv(index=False, sep="\t"), "t.tsv"), frame)


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("title", ["", "Title\n\n"])
def test_very_few_rows(tmp_path, rows, title):
    assert_holds(read(tmp_path, title + PLAIN[:rows].to_csv(index=False, sep=";")), PLAIN[:rows])


@pytest.mark.parametrize("names", [range(9), np.linspace(400.5, 420.5, 9), range(2018, 2027)])
def test_numbers_that_are_plainly_names(tmp_path, names):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 9)), columns=list(map(str, names)))
    assert_holds(read(tmp_path, frame.to_csv(index=False)), frame)


@pytest.mark.parametrize("options", [{}, {"index_label": False}, {"quoting": csv.QUOTE_NONNUMERIC}])
def test_an_unnamed_first_column_is_an_index(tmp_path, options):
    table = read(tmp_path, PLAIN.to_csv(**options))
    assert_holds(table, PLAIN.reset_index(names="__index_level_0__"))


TOTALS = f"{PLAIN.a.sum():.2f},{PLAIN.b.sum():.3f},{PLAIN['count'].sum()},\n"
REFUSED = {
    "no header": ("".join(LINES), "no header .* line 1 has the data"),
    "no header below a title": ("Export\n\n" + "".join(LINES), "no header .* line 3"),
    "a column with no name": (TEXT.replace("count", "", 1), "Give each column a name"),
    "units": (HEADER + "mm,kg,,\n" + "".join(LINES), "row of units.* line 2 has 'mm'"),
    "dashes for units": (HEADER + "-,-,-,-\n" + "".join(LINES), "row of units"),
    "a short row": (inserted("1,2\n"), "Line 252 of .* has 2 values, where the table has 4 columns"),
    "a long early row": (inserted("1,5,2,3,ant\n", 1), "Line 3 of .* has 5 values"),
    "a note": (TEXT + "\n(300 rows)\n", r"Line 303 of .*\(300 rows\).* Remove it"),
    "a shifted row": (
        inserted("1,5,2,3,ant").replace("\n", ",\n").replace("ant" + LINES[250][:-1] + ",", "ant"),
        "Line 252 .* column 5",
    ),
    "an open quote": (inserted('1,2,3,"ant\n'), "Line 252 of .* opens a quote"),
    "an open quote at the end": (TEXT + '1,2,3,"an', "Line 302 of .* opens a quote"),
    "two stray quotes": (inserted('1,2,3,"ant\n1,2,3,bee\n1,2,3,"cat\n'), "Line 252 of .* opens a quote"),
    "totals": (TEXT + TOTALS + "\n", "Line 302 of .* totals"),
    "totals with a title": (TEXT + "Total" + TOTALS[TOTALS.index(",") :], "Line 302 of .* totals"),
    "thousands": (PLAIN.assign(a=PLAIN.a.map("{:,.2f}".format)).to_csv(index=False), "'a' .* thousands"),
    "whole thousands": (inserted('1,2,"1,234",ant\n'), "'count' .* '1,234'.* thousands"),
    "Latin-1": (QUOTED.encode("latin-1"), "not text in the encoding UTF-8.* Save it as UTF-8"),
    "compressed under a plain name": (gzip.compress(TEXT.encode()), r"\.csv\.gz"),
    "only a header": (HEADER, "is empty"),
    "only separators": (",,\n,,\n", "is empty"),
    "nothing": ("", "is empty"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_form_is_refused_by_its_cause(tmp_path, form):
    content, cause = REFUSED[form]
    with pytest.raises(osls.InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv.gz", gzip.compress(TEXT.encode())[:-200], "cut short"),
        ("t.csv.xz", lzma.compress(TEXT.encode())[:-200], "cut short"),
        ("t.csv.zst", pa.compress(TEXT.encode(), "zstd", asbytes=True)[:-200], "cut short"),
        ("t.csv.bz2", TEXT, "not compressed as its name says"),
        ("t.csv.zip", TEXT, "not compressed as its name says"),
        ("t.csv.zip", zipped(one=TEXT, two=TEXT), "must hold one file"),
    ],
    ids=range(6),
)
def test_bad_compression_is_refused(tmp_path, name, content, cause):
    with pytest.raises(osls.InputError, match=cause):
        read(tmp_path, content, name)


def test_a_last_row_that_only_resembles_totals_is_data(tmp_path):
    frame = PLAIN.assign(label=np.resize(["part", "total"], 300))
    assert_holds(read(tmp_path, frame.to_csv(index=False)), frame)
    flags = pd.DataFrame({"rare": [1] + [0] * 30 + [1]})
    assert_holds(read(tmp_path, flags.to_csv(index=False)), flags)


def test_a_last_row_is_data_whatever_it_says(tmp_path):
    for word in ("average", "Total"):
        frame = PLAIN.assign(label=PLAIN.label.mask(PLAIN.index == 299, word))
        assert_holds(read(tmp_path, frame.to_csv(index=False)), frame)


@pytest.mark.parametrize("ending", ['12" long', 'a",b', '"', 'C:\\"'])
def test_a_quote_that_is_escaped_only_late_in_a_file(tmp_path, ending):
    frame = PLAIN.assign(label=PLAIN.label.mask(PLAIN.index > 290, "x, " + ending).replace("ant", r"C:\\ant"))
    escaped = ending.replace("\\", "\\\\").replace('"', '\\"')
    text = frame.to_csv(index=False).replace(f"x, {ending}".replace('"', '""'), f"x, {escaped}")
    assert_holds(read(tmp_path, text), frame)


def test_a_header_of_any_numbers_is_known_by_the_names_that_are_asked_for(tmp_path):
    frame = PLAIN.set_axis(["2021", "0.5", "7", "label"], axis=1)
    assert_holds(read(tmp_path, frame.to_csv(index=False)), frame)
    frame = frame.drop(columns="label")
    assert_holds(read(tmp_path, frame.to_csv(index=False), features=list(frame), others=()), frame)


CELLS = st.text(st.sampled_from([*",;\t|\"\\'\r\n #ax1.é", "\N{BYTE ORDER MARK}"]), min_size=1, max_size=6)
CELLS |= st.sampled_from(["NA", "None", "Total", "1.10", "007", " x", "x ", '"', "\\", "\n,\n", "label", "-", "#"])


@settings(max_examples=150)
@given(
    st.lists(st.tuples(CELLS, st.floats(allow_nan=False, allow_infinity=False), CELLS), min_size=1, max_size=30),
    st.permutations(range(3)),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from([40, 1 << 20]),
)
def test_whatever_python_writes_is_read_back(tmp_path_factory, rows, order, separator, quoting, block_bytes):
    names = ["label", "x", "note"]
    rows = [*rows, ("ant", 0.5, "bee")]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([row[i] for i in order] for row in [names, *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("osls_dask.lake.readers.csv.blocks.BLOCK_BYTES", block_bytes)
        patch.setattr("osls_dask.lake.readers.csv.blocks.COLUMN_BYTES", 0)
        patch.setattr("osls_dask.lake.readers.csv.reader.SPAN_BYTES", 4 * block_bytes)
        table = read(tmp_path_factory.mktemp("csv"), text.getvalue(), others=["label", "note"])
    assert [tuple(row[name] for name in names) for row in table.to_pylist()] == rows
