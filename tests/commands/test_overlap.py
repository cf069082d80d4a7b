"""Rows that two summaries or models share are refused, and other rows of the same files merge."""

from dataclasses import replace

import numpy as np
import pytest

import osls_dask as osls
from tests import oracle

ROWS = oracle.table([7000] * 3, 1).sample(frac=1, random_state=0, ignore_index=True)
ROWS["day"] = np.arange(21_000) // 210


@pytest.fixture(params=["parquet", "csv", "memory"])
def data(request, tmp_path):
    path = tmp_path / f"t.{request.param}"
    if request.param == "memory":
        return ROWS
    ROWS.to_csv(path, index=False) if request.param == "csv" else ROWS.to_parquet(path, row_group_size=1000)
    return path


def saved(model, data, path, **options):
    osls.summarize(model, data, covariance_rows=500, **options).save(path)
    return path


def test_conditions_merge_only_if_they_select_other_rows(model, data, tmp_path):
    early, late, both = (
        saved(model, data, tmp_path / str(number), where=where)
        for number, where in enumerate(["day < 50", "day >= 50", "day BETWEEN 47 AND 90"])
    )
    merged = osls.merge([early, late])
    assert (merged.rows, merged._describe()["warnings"]) == (21_000, [])
    for parts in ([early, both], [both, late], [merged, both], [early, early]):
        with pytest.raises(osls.InputError, match="would count twice"):
            osls.merge(parts)


def test_models_are_checked_too(model, data):
    parts = [osls.fit(data, "label", like=model, where=where) for where in ("day < 50", "a > 0")]
    with pytest.raises(osls.InputError, match="would count twice"):
        osls.merge(parts)


@pytest.mark.parametrize("before", [60, 15_000])
def test_a_file_that_grew_is_refused_and_one_that_was_replaced_is_not(model, tmp_path, before):
    path = tmp_path / "t.csv"
    summaries = []
    for number, rows in enumerate([ROWS[:before], ROWS[: before + 900], ROWS[before:]]):
        rows.to_csv(path, index=False)
        summaries.append(saved(model, path, tmp_path / str(number)))
    with pytest.raises(osls.InputError, match=r"t\.csv, so the same data would count twice"):
        osls.merge(summaries[:2])
    assert osls.merge(summaries[::2]).rows == 21_000


def test_tables_of_mostly_equal_rows_are_not_taken_for_one(model):
    tables = [ROWS[[*"abc"]][:3000].mask(np.random.default_rng(seed).random((3000, 3)) < 0.995, 0) for seed in (0, 1)]
    assert osls.merge([osls.summarize(model, table) for table in tables]).rows == 6000


def test_conditions_in_a_file_of_an_older_format_draw_a_warning(model, tmp_path):
    ROWS.to_parquet(path := tmp_path / "t.parquet")
    old, new = (osls.summarize(model, path, where=where) for where in ("day < 5", "day < 9"))
    merged = osls.merge([osls.Summary(replace(old._contents, row_ids=[])), new])
    assert [warning["code"] for warning in merged._describe()["warnings"]] == ["possible-overlap"]
