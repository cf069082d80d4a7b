"""The same rows give the same shares, whatever they are kept in."""

import anndata
import dask.dataframe as dd
import duckdb
import flowio
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

import osls_dask as osls
from tests import oracle
from tests.lake import logs


def as_parquet(rows, folder):
    rows.to_parquet(folder / "rows.parquet", row_group_size=70)
    return folder / "rows.parquet"


def as_csv(rows, folder):
    rows.astype(float).to_csv(folder / "rows.csv.gz", sep=";", index=False)
    return folder / "rows.csv.gz"


def as_delta(rows, folder):
    write_deltalake(folder / "delta", rows[:5])
    write_deltalake(folder / "delta", rows, mode="overwrite")
    return folder / "delta"


def as_iceberg(rows, folder):
    table = pa.Table.from_pandas(rows)
    created = logs.iceberg_table(folder, table.schema)
    created.append(table)
    return created.metadata_location


def as_fcs(rows, folder):
    with open(folder / "rows.fcs", "wb") as file:
        flowio.create_fcs(file, rows.to_numpy().ravel().tolist(), list(rows))
    return folder / "rows.fcs"


def as_anndata(rows, _):
    return anndata.AnnData(obs=rows.set_axis(rows.index.astype(str)))


def as_h5ad(rows, folder):
    as_anndata(rows, folder).write_h5ad(folder / "rows.h5ad")
    return folder / "rows.h5ad"


FORMS = {
    **{write.__name__: write for write in (as_parquet, as_csv, as_delta, as_iceberg, as_fcs, as_anndata, as_h5ad)},
    "lazy frame": lambda rows, _: pl.from_pandas(rows).lazy(),
    "relation": lambda rows, _: duckdb.connect().from_df(rows),
    "stream": lambda rows, _: pa.Table.from_pandas(rows).to_reader(50),
    "dask": lambda rows, _: dd.from_pandas(rows, npartitions=3),
}
OPTIONS = [{}, {"where": "site = 1 OR a > 2", "weight": "w"}, {"by": "site"}]


def figures(model, target, options):
    return osls.estimate(model, target, align="off", **options).to_frame()[["share", "low", "high", "rows"]].to_numpy()


@settings(max_examples=3)
@given(st.lists(st.integers(40, 300), min_size=4, max_size=4), st.integers(0, 1000))
@pytest.mark.parametrize(
    "options", OPTIONS[1:2] + [pytest.param(one, marks=pytest.mark.service) for one in OPTIONS[::2]]
)
def test_the_same_rows_give_the_same_shares(model, tmp_path_factory, options, counts, seed):
    rng = np.random.default_rng(seed)
    rows = oracle.table(counts, seed, labelled=False)
    rows = rows.assign(site=rng.integers(0, 2, len(rows)), w=rng.integers(1, 5, len(rows))).astype(np.float32)
    expected = figures(model, rows, options)
    folder = tmp_path_factory.mktemp("forms")
    for name, write in FORMS.items():
        np.testing.assert_allclose(figures(model, write(rows, folder), options), expected, atol=1e-5, err_msg=name)
