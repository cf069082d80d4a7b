"""AnnData on disk and in memory, as anndata writes and holds it."""

import pickle
import sys

import anndata
import dask.array as da
import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import osls_dask as osls
from osls_dask.lake.encoding.schemas import columns_that_are, is_numeric
from tests import oracle
from tests.lake.opening import opened, values

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(0.7, (25, 6)).astype(np.float32)
EMBEDDING = RNG.normal(size=(25, 2))
OBS = pd.DataFrame(
    {
        "kind": pd.Categorical(pd.array(["T", "B", None, "NK", "T"] * 5, "string")),
        "n_genes": pd.array([1, 2, None, 4, 5] * 5, "Int64"),
        "is_doublet": pd.array([True, None, False, False, False] * 5, "boolean"),
        "barcode": [f"é{n}" for n in range(25)],
        "X": np.arange(25.0),
    },
    index=[f"cell{n}" for n in range(25)],
)
LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_array}
SMALL = {"n_features": 64, "classifier": "none"}


def cells(layout="dense"):
    obsm = {
        "X_pca": EMBEDDING,
        "peaks": sparse.csr_matrix(COUNTS[:, :3].astype(int)),
        "protein": pd.DataFrame(EMBEDDING, OBS.index, ["CD4", "CD8"]),
        "notes": OBS[["barcode"]],
    }
    return anndata.AnnData(LAYOUTS[layout](COUNTS), OBS.copy(), pd.DataFrame(index=list("abcdef")), obsm=obsm)


def written(data, path):
    path.parent.mkdir(exist_ok=True)
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path, compression="gzip")
    return path


def drawn(counts, seed=0, genes="abc"):
    rows, classes = oracle.draw(counts, seed)
    obs = pd.DataFrame({"label": oracle.NAMES[classes], "cluster": classes}).rename(index=str)
    obsm = {"protein": pd.DataFrame(rows, obs.index, list(genes))}
    return anndata.AnnData(sparse.csr_matrix(rows), obs, pd.DataFrame(index=list(genes)), obsm=obsm)


@pytest.fixture
def _small_pieces(monkeypatch):
    monkeypatch.setattr("osls_dask.lake.readers.annotated.columns.PIECE_VALUES", 13 * 12)
    monkeypatch.setattr("osls_dask.lake.readers.annotated.elements.SCANNED_VALUES", 20)


@pytest.mark.usefixtures("_small_pieces")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["file", "memory", "view", "backed", "backed view"])
def test_every_column_of_every_form(tmp_path, layout, form):
    data = cells(layout) if form in ("memory", "view") else written(cells(layout), tmp_path / "a.h5ad")
    data = anndata.read_h5ad(data, backed="r") if "backed" in form else data
    rows = np.arange(25)[::-2] if "view" in form else np.arange(25)
    dataset = opened(data[rows] if "view" in form else data)
    dataset.pieces[:] = pickle.loads(pickle.dumps(dataset.pieces))
    assert [piece.rows for piece in dataset.pieces] == [12] * (len(rows) // 12) + [1]
    for name, matrix in {"X": COUNTS, "x_pca": EMBEDDING, "peaks": COUNTS[:, :3], "protein": EMBEDDING}.items():
        np.testing.assert_array_equal(values(dataset, name), matrix[rows])
    obs = OBS.reset_index(names="obs_names").rename(columns={"X": "obs.X"}).iloc[rows]
    for name, column in obs.items():
        assert values(dataset, name) == [None if pd.isna(value) else value for value in column]
    assert columns_that_are(is_numeric, dataset.schemas, ()) == ["X"]


def test_without_x_it_is_a_table_like_any_other(tmp_path):
    data = anndata.AnnData(obs=OBS[["kind", "n_genes"]].copy(), obsm={"X_pca": EMBEDDING})
    for given in (data, written(data, tmp_path / "a.h5ad")):
        assert columns_that_are(is_numeric, opened(given).schemas, ()) == ["n_genes", "X_pca"]


def test_a_file_in_a_store_and_a_condition(tmp_path):
    store = fsspec.filesystem("memory")
    store.pipe("/h5ad-test/site=a/a.h5ad", written(cells("csr"), tmp_path / "a.h5ad").read_bytes())
    dataset = opened("memory://h5ad-test", where="kind = 'T' AND site = 'a'")
    np.testing.assert_array_equal(values(dataset, "X"), COUNTS[OBS.kind.isin(["T"])])
    store.rm("/h5ad-test", recursive=True)


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.service)])
def test_shares_from_files_and_from_memory(tmp_path, request, on_cluster):
    client = request.getfixturevalue("client") if on_cluster else None
    model = osls.fit(written(drawn([500] * 3), tmp_path / "source.h5ad"), "label", client=client, **SMALL)
    target = drawn([400, 300, 100, 200], 1)
    path = written(target, tmp_path / "target.h5ad")
    for given in (path, target, anndata.read_h5ad(path, backed="r")):
        found = oracle.shares(osls.estimate(model, given, client=client))
        np.testing.assert_allclose(found, [0.4, 0.3, 0.1, 0.2], atol=0.04)


@pytest.mark.parametrize("column", ["X", "protein"])
def test_genes_are_matched_by_name_and_never_by_position(tmp_path, column):
    osls.fit(drawn([100] * 3), "label", columns=column, **SMALL).save(tmp_path / "model.osls")
    same = drawn([100] * 3)
    expected = osls.estimate(tmp_path / "model.osls", same).to_frame()
    wider = anndata.concat(
        [same[:, ::-1], anndata.AnnData(same.X[:, :1], var=pd.DataFrame(index=["z"]), obs=same.obs[[]])], axis=1
    )
    wider.obsm["protein"] = same.obsm["protein"].iloc[:, ::-1].assign(z=1.0)
    for given in (wider, written(wider, tmp_path / "wider.h5ad")):
        pd.testing.assert_frame_equal(osls.estimate(tmp_path / "model.osls", given).to_frame(), expected, atol=1e-6)

    refusal = f"'{column}' of .* lacks '[cd]'"
    other = drawn([100] * 3, genes="abd")
    for given in (other, written(other, tmp_path / "sources" / "other.h5ad")):
        with pytest.raises(osls.InputError, match=refusal):
            osls.estimate(tmp_path / "model.osls", given)
    written(same, tmp_path / "sources" / "first.h5ad")
    with pytest.raises(osls.InputError, match=refusal):
        osls.fit(tmp_path / "sources", "label", columns=column)
    with pytest.raises(osls.InputError, match=refusal):
        osls.mmd(same, other, columns=column)


def test_too_wide_an_x_is_refused_with_the_remedy(tmp_path):
    data = anndata.AnnData(sparse.csr_matrix((25, 20_000)), OBS.copy(), obsm={"X_pca": EMBEDDING})
    for given in (data, written(data, tmp_path / "a.h5ad")):
        with pytest.raises(osls.InputError, match=r"20,000 genes.*highly variable.*'X_pca'"):
            osls.fit(given, "kind")
        assert osls.mmd(given, data, columns="X_pca", n_features=64) < 1e-6


def test_damaged_files_are_refused(tmp_path):
    path = written(cells("csr"), tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as root:
        root["X/indices"][3] = 10**6
    with pytest.raises(osls.InputError, match=r"a\.h5ad is damaged"):
        values(opened(path), "X")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(osls.InputError, match=r"a\.h5ad is damaged"):
        opened(path)


def test_a_lazy_x_is_refused():
    with pytest.raises(osls.InputError, match="to_memory"):
        opened(anndata.AnnData(da.from_array(COUNTS)))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    path = written(cells(), tmp_path / "a.h5ad")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(osls.InputError, match=r"pip install 'osls-dask\[anndata\]'"):
        opened(path)


@pytest.mark.parametrize("age", ["0.6", "0.7", "bytes"])
def test_whatever_anndata_reads_is_read(tmp_path, age):
    data = drawn([20] * 3)
    data.X = data.X.toarray()
    path = written(data, tmp_path / "old.h5ad")
    with h5py.File(path, "r+") as root:
        if age == "bytes":
            root["X"].attrs.update({name: np.bytes_(text) for name, text in root["X"].attrs.items()})
        else:
            for element in (root, root["X"]):
                element.attrs.clear()
            del root["obsm"]
        if age == "0.6":
            del root["obs"], root["var"]
            rows = list(zip(data.obs_names, data.obs.label, strict=True))
            root["obs"] = np.array(rows, [("index", "S8"), ("label", "S8")])
            root["var"] = np.array([(name,) for name in data.var_names], [("index", "S8")])
    assert values(opened(path), "label") == data.obs.label.tolist()
    np.testing.assert_allclose(values(opened(path), "X"), data.X)
