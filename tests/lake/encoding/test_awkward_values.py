import warnings

import numpy as np
import pytest

import osls_dask as osls
from tests import oracle

SOURCE, TARGET = oracle.table([2000] * 3), oracle.table([4000, 2500, 1500, 2000], 1, labelled=False)
RANDOM, ROWS = np.random.default_rng(0), np.arange(len(SOURCE))


def fit_quietly(source, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return osls.fit(source, "label", n_features=128, classifier="none", **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(zero=0, seven=7.5, big=1e9),
        lambda frame: frame.assign(a=frame.a + 1e9, b=frame.b * 1e-12, c=frame.c * 1e12),
        lambda frame: frame.assign(a=(frame.a * 100).round().astype(int) + 10**9),
        lambda frame: frame.assign(tail=np.random.default_rng(len(frame)).standard_cauchy(len(frame))),
        lambda frame: frame.assign(a=frame.a.where(frame.index % 1000 > 0, 1e30).astype("float32")),
    ],
    ids=["constant", "offset and scale", "whole offset", "heavy tail", "1e30"],
)
def test_awkward_columns_neither_spoil_the_shares_nor_draw_a_warning(change):
    result = osls.estimate(fit_quietly(change(SOURCE)), change(TARGET))
    np.testing.assert_allclose(oracle.shares(result), [0.4, 0.25, 0.15, 0.2], atol=0.02)
    assert oracle.codes(result) == []


@pytest.mark.parametrize(
    ("name", "values", "look"),
    [
        ("n", ROWS + 10**6, "a row id"),
        ("n", ROWS % 500, "a row id"),
        ("n", RANDOM.permutation(ROWS), "a row id"),
        ("n", -ROWS * 3, "a row id"),
        ("customerid", RANDOM.permutation(ROWS) * 7, "a row id"),
        ("date", RANDOM.integers(20_000, 20_100, len(ROWS)), "a timestamp"),
        ("year_month", 202601 + ROWS // 1000, "a timestamp"),
        ("userId", RANDOM.integers(10**7, size=len(ROWS)), "a row id"),
        ("n", 1.7e9 + RANDOM.random(len(ROWS)) * 86_400, "a timestamp"),
        ("n", 1_700_000_000_000_000_000 + RANDOM.integers(10**15, size=len(ROWS)), "a timestamp"),
        ("n", 20260101 + RANDOM.integers(28, size=len(ROWS)), "a timestamp"),
        ("Time", np.sort(RANDOM.random(len(ROWS))), "a timestamp"),
    ],
)
def test_ids_and_timestamps_draw_a_warning_unless_they_were_asked_for(tmp_path, name, values, look):
    source = SOURCE.assign(**{name: values})
    with pytest.warns(UserWarning, match=f"id-or-time-column: .*'{name}' looks like {look}\\."):
        osls.fit(source, "label", n_features=64, classifier="none").save(tmp_path / "model")
    assert oracle.codes(osls.estimate(tmp_path / "model", source))[0] == "id-or-time-column"
    fit_quietly(source, columns=["a", name])


def test_measurements_draw_none():
    counts = {"count": RANDOM.poisson(5000, len(ROWS)), "bytes": RANDOM.lognormal(14, 2, len(ROWS)).round()}
    named = {"response_time": RANDOM.exponential(size=len(ROWS)), "refractive index": RANDOM.random(len(ROWS))}
    assert len(fit_quietly(SOURCE.assign(**counts, **named).sort_values("a")).columns) == 7


def test_a_class_that_would_lose_many_more_rows_keeps_them_or_draws_a_warning():
    even, uneven = (SOURCE.assign(b=SOURCE.b.mask(lost)) for lost in (ROWS % 10 == 0, (ROWS % 40 == 0) & (ROWS < 2000)))
    assert [c["rows_missing"] for c in fit_quietly(even, max_missing=0.2)._describe()["columns"]] == [0, 600, 0]
    with pytest.warns(UserWarning, match=r"uneven-missing: Class 'ant' .*2\.5% of 'ant', against 0\.0%"):
        model = osls.fit(uneven, "label", n_features=64, classifier="none", missing="drop")
    assert oracle.codes(osls.estimate(model, TARGET)) == ["uneven-missing"]
    kept = osls.estimate(fit_quietly(uneven), uneven)
    assert (oracle.codes(kept), oracle.entry(kept)["rows"]) == ([], len(uneven))
    np.testing.assert_allclose(oracle.shares(kept), [1 / 3, 1 / 3, 1 / 3, 0], atol=0.002)
