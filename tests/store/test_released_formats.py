"""Files with every part of formats 2 and 3. They are never written again: each stands for those that users hold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

DATA = Path(__file__).parents[1] / "data"


def table(seed, counts):
    """For a squeeze, listed and placed levels, kept nulls, weights and batches."""
    rows = oracle.table(counts, seed)
    rng = np.random.default_rng([seed, 1])
    size = len(rows)
    rows["amount"] = rng.lognormal(0, 3, size)
    rows["kind"] = np.where(rng.random(size) < 0.8, rows.label, "other")
    rows["port"] = rng.integers(0, 12, size).astype(str)
    rows["c"] = rows.c.mask(rng.random(size) < 0.1)
    return rows.assign(mass=rng.uniform(1, 2, size), site=rng.integers(0, 3, size) + 3 * seed)


def many(seed, counts):
    """For classes that share one covariance."""
    centres = np.vstack([10 * np.random.default_rng(0).normal(size=(70, 4)), np.full(4, 30)])
    rows, classes = oracle.draw(counts, seed, centres)
    frame = pd.DataFrame(rows).add_prefix("x")
    return frame.assign(label=classes, site=np.arange(len(frame)) % 2 + 3 * seed)


# How rows are made, the source's and the target's counts, and the options that a summary or a fit like it needs.
CASES = {
    "table": (table, [400, 400, 400], [300, 180, 0, 120], {"weight": "mass"}),
    "many": (many, [20] * 70, [20] * 24 + [0] * 46 + [120], {}),
}


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize("name", CASES)
def test_it_estimates_merges_and_serves_as_like(name, number):
    make, source_counts, target_counts, options = CASES[name]
    truth = np.divide(target_counts, sum(target_counts))
    model = osls.load(DATA / f"format-{number}-{name}.osls")
    summary = osls.load(DATA / f"format-{number}-{name}-summary.osls")
    assert model._describe()["format"] == number
    more = osls.summarize(model, make(2, target_counts), by="site", **options)
    larger = osls.merge([model, osls.fit(make(3, source_counts), "label", like=model, **options)])
    both = osls.merge([summary, more])
    assert (summary.rows, both.rows) == (600, 1200)
    for source, target in ((model, summary), (model, more), (larger, both)):
        np.testing.assert_allclose(oracle.shares(osls.estimate(source, target, by=[])), truth, atol=0.03)


def test_a_summary_of_format_3_still_has_its_row_ids_frequencies_and_counts():
    model, summary = (osls.load(DATA / f"format-3-{name}.osls") for name in ("table", "table-summary"))
    record = summary._contents.records[0]
    assert (summary._contents.row_ids != [], record.counts is not None) == (True, True)
    assert list(record.statistics) == ["frequencies"]
    assert model._contents.held_out_unknown
