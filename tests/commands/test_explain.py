import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import osls_dask as osls
from tests import oracle, worlds

CENTRES = np.vstack([oracle.CENTRES[:3], [0, 0, 8], [3, 0, -7]])  # two new classes


@pytest.fixture(scope="module")
def target():
    rows, classes = oracle.draw([5000, 3000, 2000, 800, 250], 3, CENTRES)
    frame = pd.DataFrame(rows, columns=[*"abc"]).assign(truth=classes, score="mine")
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    return frame.assign(id=2**60 + frame.index, a=frame.a.mask(frame.index % 500 == 0))


@pytest.fixture(scope="module")
def files(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    target.assign(day=target.index % 3).to_parquet(folder, partition_cols=["day"], row_group_size=700)
    return folder


def test_the_rows_are_unknown_varied_and_in_order(model, target):
    explanation = osls.explain(model, target, keep=["truth", "a"], top=60)
    rows = explanation.to_frame()
    assert list(rows) == ["file", "row", "score", "nearest_class", "truth", "a", "unknown_cluster"]
    assert (len(rows), rows.row.nunique(), rows.score.is_monotonic_decreasing) == (60, 60, True)
    assert set(rows.truth) == {3, 4}
    assert rows.truth.value_counts().min() >= 10
    nearest = cdist(target[[*"abc"]].iloc[rows.row], CENTRES[:3]).argmin(axis=1)
    assert (rows.nearest_class == oracle.NAMES[nearest]).mean() > 0.9
    np.testing.assert_array_equal(rows.a, target.a[rows.row])
    assert rows.a.notna().all()
    first = explanation.to_dict()["columns"][0]
    assert (first["column"], first["distance"]) == ("c", pytest.approx(7, abs=1))


def test_file_and_row_lead_to_the_row_on_any_cluster(model, files, client):
    options = {"keep": ["id", "day", "score"], "top": 40}
    rows = osls.explain(model, files, client=client, chunk_rows=1, **options).to_frame()
    pd.testing.assert_frame_equal(rows, osls.explain(model, files, **options).to_frame())
    for file, part in rows.groupby("file"):
        assert pd.read_parquet(file, columns=["id"]).id[part.row].tolist() == part.id.tolist()
        assert all(f"day={day}" in file for day in part.day)
    assert set(rows["keep.score"]) == {"mine"}


def test_copies_of_one_row_do_not_crowd_out_the_rest(model, target):
    copies = target[target.truth == 3].dropna().iloc[[0] * 20_000]
    frame = dd.from_pandas(pd.concat([target, copies], ignore_index=True), npartitions=3)
    assert osls.explain(model, frame, keep="id", top=50).to_frame().id.nunique() == 50


def test_nested_text_from_polars_can_be_kept(model, target):
    frame = pl.from_pandas(target).with_columns(tags=pl.concat_list("score"))
    assert [list(tags) for tags in osls.explain(model, frame, keep="tags", top=2).to_frame().tags] == [["mine"]] * 2


def test_a_small_target_with_nothing_new_gives_every_row_and_a_warning(model):
    explanation = osls.explain(model, oracle.table([100] * 3, 4))
    assert sorted(explanation.to_frame().row) == list(range(300))
    assert "nothing-unknown" in repr(explanation)


@pytest.mark.parametrize(("options", "message"), [({"keep": "di"}, "Set keep"), ({"top": 0}, "top must be")])
def test_bad_options_are_refused(model, files, options, message):
    with pytest.raises(osls.InputError, match=message):
        osls.explain(model, files, **options)


def test_embeddings_are_described_by_classes_and_kept_text_and_never_by_an_element():
    def embedded(rows):
        return pd.DataFrame(
            {
                "emb": list(rows.filter(like="x").to_numpy()),
                "label": rows.label,
                "text": "about " + rows.label.astype(str),
            }
        )

    model = osls.fit(embedded(worlds.source(count=2000, columns=32)), "label", columns="emb", classifier="none")
    explanation = osls.explain(model, embedded(worlds.rows(1, 2000, new=0.2, columns=32)), keep="text", top=50)
    cluster = explanation.to_dict()["clusters"][0]
    assert cluster["nearest_classes"][0]["label"] == cluster["nearest_class"]
    for shown in (repr(explanation), explanation._repr_html_()):
        assert "about 4" in shown
        assert "emb[" not in shown + str(explanation.to_dict())
