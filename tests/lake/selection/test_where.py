"""`where` against filtering beforehand."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import osls_dask as osls
from osls_dask.lake.selection.condition import Condition
from tests import oracle
from tests.lake.opening import opened, values

ROWS = oracle.table([400, 250, 150, 200], 1, labelled=False).assign(
    region=np.resize(["north", "south", "it's", None], 1000),
    count=pd.array(np.resize([1, 2, 3, None, 5], 1000), "Int64"),
    at=pd.date_range("2026-03-28", periods=1000, freq="5min", tz="Europe/Paris"),
)
# Each condition has pandas' own answer, in which a comparison with null is null.
CONDITIONS = {
    "a > 0.5": ROWS.a.astype("Float64") > 0.5,
    "REGION = 'north'": ROWS.region.astype("string") == "north",
    "region <> 'it''s'": ROWS.region.astype("string") != "it's",
    "region IS NULL": ROWS.region.isna().astype("boolean"),
    "region LIKE '%th'": ROWS.region.astype("string").str.endswith("th"),
    '"count" BETWEEN 2 AND 3': (ROWS["count"] >= 2) & (ROWS["count"] <= 3),
    "`count` IN (1, 5)": (ROWS["count"] == 1) | (ROWS["count"] == 5),
    "abs(b - c) < 1": (ROWS.b - ROWS.c).astype("Float64").abs() < 1,
    "\"at\" >= '2026-03-29'": (ROWS["at"] >= pd.Timestamp("2026-03-29", tz="Europe/Paris")).astype("boolean"),
    "at < '2026-03-29 12:00'": (ROWS["at"] < pd.Timestamp("2026-03-29 12:00", tz="Europe/Paris")).astype("boolean"),
    "date(at) = '2026-03-29'": (ROWS["at"].dt.day == 29).astype("boolean"),
}
conditions = st.recursive(
    st.sampled_from(list(CONDITIONS)).map(lambda text: (text, CONDITIONS[text].astype("boolean"))),
    lambda inner: st.one_of(
        inner.map(lambda one: (f"NOT ({one[0]})", ~one[1])),
        st.tuples(inner, inner).map(lambda two: (f"({two[0][0]}) AND ({two[1][0]})", two[0][1] & two[1][1])),
        st.tuples(inner, inner).map(lambda two: (f"({two[0][0]}) or ({two[1][0]})", two[0][1] | two[1][1])),
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("where") / "rows.parquet"
    ROWS.to_parquet(path, row_group_size=100)
    return path


def summary_of(model, rows, **options):
    (record,) = osls.summarize(model, rows, **options)._contents.records
    return record.summary


@settings(max_examples=30)
@given(conditions, st.booleans())
def test_where_equals_filtering_beforehand(model, path, condition, from_file):
    text, truths = condition
    kept = ROWS[truths.fillna(False)]
    if kept.empty:
        with pytest.raises(osls.InputError, match="is true of no row"):
            summary_of(model, path if from_file else ROWS, where=text)
        return
    found = summary_of(model, path if from_file else ROWS, where=text)
    assert found.count == len(kept)
    np.testing.assert_allclose(found.mean, oracle.features(model, kept[["a", "b", "c"]]).mean(axis=0), atol=1e-6)


def test_what_is_left_out_may_be_anything(model):
    rows = ROWS.assign(a=ROWS.a.where(ROWS.region == "north"), w=np.where(ROWS.region == "north", 1, -1))
    for data in (rows, dd.from_pandas(rows, npartitions=3)):
        found = oracle.entry(osls.estimate(model, data, where="region = 'north'", weight="w"))
        assert (found["rows"], found["rows_dropped"]) == (250, 0)


def test_a_source_is_filtered_and_its_model_does_not_remember(tmp_path):
    source = oracle.table([500] * 4).assign(fold=np.resize([0, 1], 2000))
    model = osls.fit(
        source, "label", where="label <> 'new' AND fold = 0", columns=list("abc"), n_features=64, classifier="none"
    )
    model.save(tmp_path / "m.osls")
    assert model._contents.labels == ["ant", "bee", "cat"]
    assert oracle.entry(osls.estimate(tmp_path / "m.osls", ROWS))["rows"] == 1000


def test_text_keys_compare_as_numbers_and_dates(model, tmp_path):
    for month in ("02", "9", "10"):
        (tmp_path / f"month={month}" / "day=2026-03-01").mkdir(parents=True)
        ROWS.to_parquet(tmp_path / f"month={month}" / "day=2026-03-01" / "part.parquet")
    for text, files in {"month < 10": 2, "month = '02'": 1, "month = 2 AND day >= DATE '2026-02-15'": 1}.items():
        assert summary_of(model, tmp_path, where=text).rows == 1000 * files


def test_summaries_of_two_conditions_merge_and_those_of_one_do_not(model, path, tmp_path):
    north, south = (osls.summarize(model, path, where=f"region = '{name}'") for name in ("north", "south"))
    north.save(tmp_path / "north.osls")
    assert osls.merge([tmp_path / "north.osls", south]).rows == 500
    for other in (north, osls.summarize(model, path)):
        with pytest.raises(osls.InputError, match="would count twice"):
            osls.merge([tmp_path / "north.osls", other])
    with pytest.raises(osls.InputError, match="Summarize the rows again"):
        osls.estimate(model, north, where="a > 0")


def test_nan_is_missing():
    columns = {"x": pa.array([1.0, np.nan, None])}
    assert Condition.parse("x > 0").holds(columns, 3, "rows").tolist() == [True, False, False]
    assert Condition.parse("x IS NULL").holds(columns, 3, "rows").tolist() == [False, True, True]


def test_a_time_may_have_a_fixed_offset():
    times = pa.array([dt.datetime(2026, 3, 28, 19, tzinfo=dt.UTC)], pa.timestamp("s", "+05:30"))
    assert Condition.parse("hour(t) = 0 AND minute(t) = 30").holds({"t": times}, 1, "rows").all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a >", "cannot be read as SQL"),
        ("a > 0; b > 0", "one condition"),
        ("a > 0 & b > 0", "AND, OR and NOT"),
        ("0 < a < 1", "chain"),
        ('region = "north"', "single quotes"),
        ("'Region' <> 'north'", "in double quotes, for the column"),
        ("regoin = 'north'", "'regoin' is neither"),
        ("a + 1", "true or false"),
        ("region > 3", "where .--where. fails on"),
        ("random() < 0.5", "cannot hold"),
        ("at > now()", "cannot hold"),
        ("a > 1e9", "true of no row"),
        ("", "a condition in SQL"),
    ],
)
def test_a_bad_condition_is_refused(model, text, message):
    with pytest.raises(osls.InputError, match=message):
        osls.estimate(model, ROWS, where=text)


@pytest.mark.parametrize(
    "form", ["a IN (SELECT a FROM '{}')", "EXISTS (FROM read_parquet('{}'))", "read_text('{}') > ''"]
)
def test_a_condition_reads_no_other_file(model, path, form):
    with pytest.raises(osls.InputError, match=r"where .--where. cannot"):
        osls.estimate(model, ROWS, where=form.format(path))


def test_brackets_nest_up_to_their_limit():
    rows = pa.table({"a": [1, 2, 3], "note": ["(" * 40] * 3})
    assert values(opened(rows, "(" * 30 + f"a > 1 AND note = '{'(' * 40}'" + ")" * 30), "a") == [2, 3]
    with pytest.raises(osls.InputError, match="30 deep"):
        opened(rows, "(" * 31 + "a > 1" + ")" * 31)
