"""The answers, beside the exact chances of simulated rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import osls_dask as osls
from tests import oracle, worlds

CENTRES = np.array([[0, 0, 0, 0], [2, 0, 0, 0], [0, 2.5, 0, 1], [1, 1, 5.5, 0]])  # three that overlap, and a new one
COLUMNS = [*"abcd"]


def table(counts, seed):
    rows, classes = oracle.draw(counts, seed, CENTRES)
    return pd.DataFrame(rows, columns=COLUMNS), classes


def exact_chances(rows, counts):
    return softmax(np.log(np.maximum(counts, 1e-9)) - cdist(rows, CENTRES, "sqeuclidean") / 2, axis=1)


def with_unknown(probabilities):
    return np.column_stack([probabilities, 1 - probabilities.sum(axis=1)])


def calibration_error(probabilities, classes):
    top = probabilities.max(axis=1)
    gaps = top - (probabilities.argmax(axis=1) == classes)
    return np.abs(np.bincount(np.minimum(10 * top, 9).astype(int), gaps)).sum() / len(top)


@pytest.fixture(scope="module")
def quantifier():
    return osls.Quantifier(n_features=128).fit(*table([2500] * 3, 0))


def test_the_chances_are_calibrated_near_the_exact_ones_and_better_than_uncorrected(quantifier):
    counts = [6000, 600, 1400, 2000]
    rows, classes = table(counts, 1)
    probabilities = with_unknown(quantifier.predict_proba(rows))
    exact = exact_chances(rows, counts)
    accuracy = (probabilities.argmax(axis=1) == classes).mean()
    assert accuracy > (exact.argmax(axis=1) == classes).mean() - 0.015
    assert np.abs(probabilities - exact).sum(axis=1).mean() / 2 < 0.05
    assert calibration_error(probabilities, classes) < 0.025
    assert probabilities.min() > -1e-12
    np.testing.assert_allclose(probabilities.mean(axis=0), quantifier.estimate(rows).to_frame().share, atol=0.005)

    plain = LogisticRegression().fit(*table([2500] * 3, 0)).predict_proba(rows)
    cuts = [np.where(plain.max(axis=1) < cut, 3, plain.argmax(axis=1)) for cut in np.linspace(0, 1, 21)]
    assert accuracy > max((labels == classes).mean() for labels in cuts) + 0.1


@pytest.mark.service
def test_each_group_is_corrected_to_its_own_shares(quantifier, client, tmp_path):
    counts = {"x": [1800, 100, 100, 0], "y": [100, 1400, 100, 400]}
    groups = [table(one, 2)[0].assign(site=site) for site, one in counts.items()]
    probe = pd.DataFrame([[1.0, 0, 0, 0]] * 2, columns=COLUMNS).assign(site=["x", "y"])  # halfway between two classes
    empty = probe[:1].assign(a=np.nan, site="z")
    target = pd.concat([*groups, probe, empty], ignore_index=True).sample(frac=1, random_state=0)
    result = osls.classify(quantifier.model_, target, tmp_path, by="site", keep="site", client=client)
    rows = pd.read_parquet(tmp_path).set_index(target.index).sort_index()
    assert rows.label[-3:-1].tolist() == [0, 1]
    assert rows.probability[-3:-1].min() > 0.8
    assert rows.iloc[-1][["label", "probability", "unknown"]].isna().all()
    shares = result.to_frame().query("kind == 'unknown'").share[:2]
    np.testing.assert_allclose(rows.groupby("site").unknown.mean()[:2], shares, atol=0.005)


@pytest.mark.service
def test_rows_are_classified_where_their_classes_have_drifted_to():
    source = worlds.source(count=4000)
    target = worlds.rows(1, 4000, new=0.15, shifts=np.array([2.5, -2, 1.5, 0, 0]))
    probabilities = (
        osls.Quantifier(n_features=256).fit(source.iloc[:, :5], source.label).predict_proba(target.iloc[:, :5])
    )
    assert (with_unknown(probabilities).argmax(axis=1) == target.label).mean() > 0.98


def test_new_rows_do_not_go_to_an_absent_class_beside_them(quantifier):
    rows, classes = table([1500, 1500, 0, 750], 3)
    rows.loc[classes == 3] += [0, 12, -5, 4]  # straight behind the absent class
    assert (with_unknown(quantifier.predict_proba(rows))[classes == 3, -1] > 0.5).mean() > 0.99


@pytest.mark.service
def test_new_classes_keep_their_rows_among_columns_of_noise():
    centres = np.pad(np.vstack([5 * np.eye(3), -9 * np.eye(3)]), [(0, 0), (0, 47)])
    quantifier = osls.Quantifier(n_features=256, classifier="none").fit(*oracle.draw([1500] * 3, 0, centres))
    rows, classes = oracle.draw([3000, 2000, 1800, 800, 320, 80], 1, centres)
    unknown = pd.Series(with_unknown(quantifier.predict_proba(rows))[:, -1]).groupby(classes).mean()
    assert unknown[[3, 4]].min() > 0.93
    assert unknown[5] > 20 * unknown[:3].max()  # of 80 rows, it is unsure


def test_a_wild_row_is_unknown_though_the_estimate_finds_nothing_new(quantifier):
    rows, _ = table([3000] * 3, 4)
    rows.iloc[:3] = [[40, 0, 0, 0], [0, -1e9, 0, 0], [-9, -9, -9, -9]]
    unknown = with_unknown(quantifier.predict_proba(rows))[:, -1]
    assert unknown[:3].min() > 0.5
    assert (unknown[3:] > 0.5).mean() < 0.001


def test_a_closed_set_has_no_unknown_row(quantifier, tmp_path):
    osls.classify(quantifier.model_, table([300, 100, 200, 30], 5)[0], tmp_path, closed_set=True)
    rows = pd.read_parquet(tmp_path)
    assert (rows.unknown.max(), rows.label.isna().sum()) == (0, 0)


@pytest.mark.parametrize("covariance_rows", [50_000, 400])
def test_the_means_agree_by_weight_however_few_rows_are_sampled(quantifier, tmp_path, covariance_rows):
    rows, classes = table([3000, 1000, 1000, 1000], 6)
    rows["mass"] = np.where(classes == 3, 3, 1) * (rows.index % 10 > 0)
    options = {"weight": "mass", "covariance_rows": covariance_rows, "align": "off"}
    result = osls.classify(quantifier.model_, rows, tmp_path, probabilities=True, **options)
    probabilities = pd.read_parquet(tmp_path)[["probability_0", "probability_1", "probability_2", "unknown"]]
    assert probabilities.notna().all(axis=None)  # the rows that weigh nothing too
    np.testing.assert_allclose(np.average(probabilities, 0, rows.mass), result.to_frame().share, atol=0.005)


@pytest.mark.parametrize("closed_set", [False, True])
def test_a_model_of_format_1_classifies(tmp_path, closed_set):
    model = osls.load(Path(__file__).parents[1] / "data/format-1.osls")
    target = oracle.table([2000, 700, 0, 0 if closed_set else 700], 7)  # it knows the first two classes
    osls.classify(model, target, tmp_path, closed_set=closed_set)
    rows = pd.read_parquet(tmp_path)
    is_right = rows.label.fillna("new") == target.label
    assert is_right.mean() > 0.88
    assert abs(rows.probability.mean() - is_right.mean()) < 0.05


@pytest.mark.service
def test_many_classes_and_one_of_three_rows():
    centres = np.random.default_rng(0).normal(0, 2.5, (41, 8))
    quantifier = osls.Quantifier(n_features=128, classifier="none").fit(*oracle.draw([3] + [100] * 39, 0, centres))
    rows, classes = oracle.draw([0] + [40] * 39 + [300], 1, centres)
    by_true_centres = (cdist(rows, centres).argmin(axis=1) == classes).mean()
    assert (with_unknown(quantifier.predict_proba(rows)).argmax(axis=1) == classes).mean() > by_true_centres - 0.05


@pytest.mark.service
def test_a_new_level_is_unknown():
    def levels(counts, seed):
        rows, classes = table(counts, seed)
        return rows.assign(
            c=np.random.default_rng(seed).normal(size=len(rows)), port=np.array([*"pqps"])[classes]
        ), classes

    quantifier = osls.Quantifier(n_features=128, categorical="auto").fit(*levels([1000] * 3, 0))
    rows, classes = levels([1000, 500, 500, 300], 1)
    called = with_unknown(quantifier.predict_proba(rows)).argmax(axis=1)
    assert ((called == 3) == (classes == 3)).mean() > 0.98


def test_predict_proba_keeps_a_line_for_each_row_or_refuses(quantifier, tmp_path):
    rows = table([300] * 3, 8)[0].assign(id=range(900))
    rows.loc[5, "a"] = np.nan
    filtering = osls.Quantifier(where="id >= 3")
    vars(filtering).update({name: value for name, value in vars(quantifier).items() if name.endswith(("_", "names"))})
    probabilities = filtering.predict_proba(rows)
    assert (probabilities.shape, np.flatnonzero(np.isnan(probabilities).any(axis=1)).tolist()) == (
        (900, 3),
        [0, 1, 2, 5],
    )
    rows.to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(osls.InputError, match=r"could not be matched.*classify"):
        filtering.predict_proba(tmp_path / "rows.parquet")
