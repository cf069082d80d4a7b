"""With `tolerance`, the shares are within it of those of all the rows, however the lake is ordered."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import oracle

FILES = 40
FILE_ROWS = 2500
ROWS = FILES * FILE_ROWS
TOLERANCE = 0.05
QUICK = {"covariance_rows": 4000, "align": "off"}
NEW = 3


@pytest.fixture(scope="module")
def model(lake):
    return osls.fit(lake / "source", "label", n_features=64, classifier="none")


def shuffled(seed=0, mix=(0.5, 0.3, 0.2, 0), rows=ROWS):
    return np.random.default_rng(seed).choice(4, rows, p=mix)


def frame_of(classes, seed=0, **others):
    values = oracle.CENTRES[classes] + np.random.default_rng([seed, 1]).normal(size=(len(classes), 3))
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(**others)


def written(frame, folder, file_rows=FILE_ROWS):
    folder.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(frame), file_rows)):
        frame[start : start + file_rows].to_parquet(folder / f"{number:03}.parquet", use_dictionary=False)
    return folder


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return written(frame_of(shuffled()), tmp_path_factory.mktemp("plain"))


def figures(estimate):
    parts = [*estimate["classes"], estimate["unknown"], *estimate.get("parents", [])]
    return np.array([[part[end] for part in parts] for end in ("share", "low", "high")])


def checked(model, target, tolerance=TOLERANCE, **options):
    """The estimates with a tolerance, each of which is held against that of all the rows."""
    options = QUICK | options
    wholes = osls.estimate(model, target, **options).to_dict()["estimates"]
    estimates = osls.estimate(model, target, tolerance=tolerance, **options).to_dict()["estimates"]
    for whole, estimate in zip(wholes, estimates, strict=True):
        assert whole["rows_unread"] == 0
        assert estimate["group"] == whole["group"]
        counts = [sum(one[name] for name in ("rows", "rows_dropped", "rows_unread")) for one in (estimate, whole)]
        assert counts[0] == counts[1]
        shares, low, high = figures(estimate)
        expected = figures(whole)
        if estimate["rows_unread"]:
            assert np.abs(shares - expected[0]).max() <= tolerance
            assert ((low <= expected[0] + 0.01) & (expected[0] - 0.01 <= high)).all()
            assert (high - low >= expected[2] - expected[1] - 1e-3).all()
        else:
            np.testing.assert_allclose(figures(estimate), expected, atol=1e-6)
    return estimates


def cause(estimate):
    return estimate["diagnostics"]["read_in_full"]


def test_a_shuffled_lake_is_mostly_left_unread(model, plain):
    (estimate,) = checked(model, plain, roll_up={"insects": ["ant", "bee"]})
    assert cause(estimate) is None
    assert estimate["rows"] + estimate["diagnostics"]["rows_probed"] < 0.3 * ROWS
    result = osls.estimate(model, plain, tolerance=TOLERANCE, closed_set=True, **QUICK)
    closed = oracle.entry(result)
    assert closed["unknown"] == {"share": 0, "low": 0, "high": 0}
    assert f"{closed['rows_unread']:,} passed over" in " ".join(repr(result).split())


def by_class(classes):
    return np.sort(classes)


def by_time(classes):
    is_early = np.random.default_rng(1).random(ROWS) > np.linspace(0, 1, ROWS)
    return np.where(is_early, classes, 2)


def within_files(classes):
    return np.sort(classes.reshape(FILES, -1)).ravel()


def with_run(kind, start, stop):
    def change(classes):
        classes[int(start * FILE_ROWS) : int(stop * FILE_ROWS)] = kind
        return classes

    return change


def changing_files(classes):
    classes.reshape(FILES, -1)[[7, 19, 33, 38], 500:] = 0
    return classes


ORDERS = {
    "by class": by_class,
    "by time": by_time,
    "by class within each file": within_files,
    "a new class in three files": with_run(NEW, 20, 23),
    "a known class in four files": with_run(2, 8, 12),
    "a run in the middle of one file": with_run(NEW, 5.1, 5.9),
    "some files change after their first rows": changing_files,
    "a rare class in one file": with_run(NEW, 17, 18),
    "every other row": lambda classes: np.where(np.arange(ROWS) % 2, classes, NEW),
}


@pytest.mark.parametrize("order", ORDERS)
def test_it_holds_whatever_the_order(model, tmp_path, order):
    (estimate,) = checked(model, written(frame_of(ORDERS[order](shuffled())), tmp_path), tolerance=0.03)
    assert estimate["rows_unread"] > ROWS / 2


def test_a_sample_that_proves_too_small_is_followed_by_a_larger_one():
    """Two classes nearly coincide, so each row says little about how they divide."""
    rng = np.random.default_rng(0)

    def rows(count):
        labels = rng.integers(2, size=count)
        return pd.DataFrame({"a": 0.45 * labels + rng.normal(size=count), "label": labels})

    model = osls.fit(rows(100_000), "label", n_features=32, classifier="none")
    (estimate,) = checked(model, rows(200_000).drop(columns="label"))
    assert 0 < estimate["diagnostics"]["rows_probed"] < estimate["rows"] < estimate["rows_unread"]


def test_each_group_stops_by_itself(model, tmp_path):
    parts = {"big": shuffled(1), "sorted": np.sort(shuffled(2)), "tiny": shuffled(3, rows=3000)}
    frame = pd.concat([frame_of(classes, site=site) for site, classes in parts.items()])
    estimates = checked(model, written(frame, tmp_path, 4800), by="site")  # some files hold two groups
    assert list(map(cause, estimates)) == [None, None, "too-small"]


def test_groups_that_share_every_file_with_a_where_and_weights(model, tmp_path):
    rng = np.random.default_rng(0)
    classes = shuffled(rows=3 * ROWS)
    site = rng.choice(3, len(classes), p=[0.5, 0.495, 0.005])
    frame = frame_of(np.where(site == 1, 2 - classes, classes), site=site, w=1 + classes * rng.random(len(classes)))
    target = written(frame, tmp_path, 2 * FILE_ROWS)
    estimates = checked(model, target, by="site", where="site < 2", weight="w")
    assert list(map(cause, estimates)) == [None, None]
    assert list(map(cause, checked(model, target, by="site"))) == [None, None, "too-small"]


def test_a_heavy_row_is_not_passed_over(model, tmp_path):
    frame = frame_of(shuffled(), w=1.0)
    frame.loc[21 * FILE_ROWS - 1] = [*oracle.CENTRES[2], 0.15 * ROWS]
    (estimate,) = checked(model, written(frame, tmp_path), weight="w")
    assert estimate["classes"][2]["share"] > 0.28


def test_only_all_the_rows_decide_max_missing(model, tmp_path):
    frame = frame_of(shuffled())
    gaps = [frame.assign(a=frame.a.mask(frame.index % 101 == start)) for start in range(4)]  # just under 1% of all
    assert "missing-values" in {cause(checked(model, target)[0]) for target in gaps}
    frame.loc[::20, "a"] = np.nan
    with pytest.raises(osls.InputError, match=f"of the {ROWS:,} rows"):
        osls.estimate(model, written(frame, tmp_path), tolerance=TOLERANCE, **QUICK)


@pytest.mark.service
def test_workers_tasks_and_a_checkpoint_leave_the_answer_alone(client, model, plain, tmp_path):
    def estimate(**options):
        return oracle.entry(osls.estimate(model, plain, tolerance=TOLERANCE, **QUICK, **options))

    expected = estimate()
    saved = estimate(client=client, chunk_rows=1, checkpoint=tmp_path)
    resumed = estimate(checkpoint=tmp_path)
    assert resumed["diagnostics"]["rows_resumed"] == expected["rows"]
    for found in (saved, resumed):
        assert found["rows_unread"] == expected["rows_unread"] > 0
        np.testing.assert_allclose(figures(found), figures(expected), atol=1e-6)
    whole = oracle.entry(osls.estimate(model, plain, checkpoint=tmp_path, **QUICK))
    assert (whole["rows"], whole["diagnostics"]["rows_resumed"]) == (ROWS, 0)


def test_what_cannot_be_read_in_part_is_read_in_full(model, plain):
    frame = frame_of(shuffled(rows=40_000))
    assert cause(checked(model, dd.from_pandas(frame, npartitions=4))[0]) == "no-fixed-order"
    assert cause(checked(model, plain, tolerance=0.001)[0]) == "too-small"
    summary = osls.summarize(model, frame, covariance_rows=1000)
    assert oracle.entry(osls.estimate(model, summary, tolerance=TOLERANCE))["rows_unread"] == 0


@pytest.mark.parametrize("tolerance", [0, -0.1, 1, float("nan"), "0.01", True])
def test_a_bad_tolerance_is_refused(model, tolerance):
    with pytest.raises(osls.InputError, match=r"tolerance must be a number from 1e-06 to 0\.5"):
        osls.estimate(model, "nowhere", tolerance=tolerance)


def test_jobs_that_read_every_row_refuse_it(model):
    with pytest.raises(osls.InputError, match="no option 'tolerance'"):
        osls.summarize(model, "nowhere", tolerance=0.01)
    with pytest.raises(osls.InputError, match="Drop tolerance"):
        osls.validate("nowhere", "label", tolerance=0.01)


@pytest.mark.service
def test_over_many_seeds_the_intervals_hold_the_shares_of_all_rows(lake, tmp_path):
    """The files differ in their mix."""
    rng = np.random.default_rng(0)
    mixes = rng.dirichlet([150, 90, 60], 100)
    classes = np.concatenate([rng.choice(3, FILE_ROWS, p=mix) for mix in mixes])
    target = written(frame_of(classes), tmp_path)
    held = []
    for seed in range(20):
        model = osls.fit(lake / "source", "label", n_features=64, classifier="none", seed=seed)
        whole = figures(oracle.entry(osls.estimate(model, target, **QUICK)))[0]
        estimate = oracle.entry(osls.estimate(model, target, tolerance=0.06, **QUICK))
        shares, low, high = figures(estimate)
        assert np.abs(shares - whole).max() <= 0.06
        held += ((low <= whole) & (whole <= high)).tolist() if estimate["rows_unread"] else []
    assert len(held) >= 60
    assert np.mean(held) >= 0.95
