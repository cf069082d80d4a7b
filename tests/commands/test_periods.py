"""Groups of times and of files, against pandas' own calendar."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

ROWS = oracle.table([600], labelled=False)
NAMES = {
    "day": lambda times: times.strftime("%Y-%m-%d"),
    "week": lambda times: times.strftime("%G-W%V"),
    "month": lambda times: times.strftime("%Y-%m"),
}


def counts(model, target, by):
    return [(group[0], record.rows) for group, record in osls.summarize(model, target, by=by)._contents.groups.items()]


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "-03:30"])
@pytest.mark.parametrize("unit", list(NAMES))
def test_periods_are_those_of_the_columns_own_clock(model, unit, zone):
    times = pd.date_range("2026-12-27 13:00", "2027-01-05", periods=600, tz=zone)
    expected = list(pd.Series(NAMES[unit](times)).value_counts().sort_index().items())
    assert counts(model, ROWS.assign(at=times[::-1]), f"{unit}(AT)") == expected


@pytest.mark.parametrize("as_stored", [lambda times: times.date, lambda times: times.astype(str)], ids=["date", "text"])
def test_dates_and_text_have_periods_too(model, as_stored):
    times = pd.date_range("1969-12-31", periods=600, freq="4min", tz="UTC")
    assert counts(model, ROWS.assign(at=as_stored(times)), "day(at)") == [("1969-12-31", 360), ("1970-01-01", 240)]


def test_the_hour_that_a_clock_repeats_is_two_groups_in_the_order_of_time(model):
    times = pd.date_range("2026-10-25 00:00", periods=600, freq="12s", tz="UTC").tz_convert("Europe/Paris")
    expected = [("2026-10-25T02:00:00+02:00", 300), ("2026-10-25T02:00:00+01:00", 300)]
    assert counts(model, ROWS.assign(at=times), "hour(at)") == expected
    assert (
        counts(model, ROWS.assign(at=times.floor("h", ambiguous=times.map(lambda t: bool(t.dst())))), "at") == expected
    )


@pytest.mark.parametrize("by", ["at", "hour(at)", "day(at)"])
def test_one_instant_in_two_zones_is_one_group(model, tmp_path, by):
    instant = pd.Timestamp("2026-03-28 23:00", tz="UTC")
    for name, zone in {"a": "Asia/Tokyo", "b": "UTC"}.items():
        ROWS.assign(at=instant.tz_convert(zone)).to_parquet(tmp_path / f"{name}.parquet")
    assert [rows for _, rows in counts(model, tmp_path, by)] == [1200]


def test_summaries_from_two_zones_merge_into_one_group(model):
    instant = pd.Timestamp("2026-03-28 23:00", tz="UTC")
    halves = [ROWS[:300].assign(at=instant), ROWS[300:].assign(at=instant.tz_convert("Asia/Tokyo"))]
    merged = osls.merge([osls.summarize(model, half, by="at") for half in halves])
    assert [record.rows for record in merged._contents.records] == [600]


def test_a_null_time_is_a_group_of_its_own(model):
    times = pd.Series(pd.Timestamp("2026-03-29"), range(600)).where(np.arange(600) < 500)
    assert dict(counts(model, ROWS.assign(at=times), "month(at)")) == {"2026-03": 500, None: 100}


def test_partition_keys_and_files_make_groups(model, tmp_path):
    for day in ("2026-02-28", "2026-03-01", "2026-03-02"):
        (tmp_path / f"day={day}").mkdir()
        ROWS.to_parquet(tmp_path / f"day={day}" / "part.parquet")
    assert counts(model, tmp_path, "month(day)") == [("2026-02", 600), ("2026-03", 1200)]
    assert counts(model, tmp_path, "file()") == [(str(path), 600) for path in sorted(tmp_path.glob("*/*"))]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("day(a)", "has no day"),
        ("day(written)", "no row shows whether the day or the month"),
        ("file()", "in memory"),
        ("day(x)", "'x' is neither"),
    ],
)
def test_what_has_no_period_is_refused(model, by, message):
    with pytest.raises(osls.InputError, match=message):
        osls.estimate(model, ROWS.assign(written="01/02/2026"), by=by)
