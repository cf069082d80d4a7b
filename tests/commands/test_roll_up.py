"""`roll_up`: its figures beside the truth, the forms that it is given in, and where it is shown."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

import osls_dask as osls
from osls_dask.cli.commands import app
from osls_dask.commands.estimate.roll_up import find_parents
from osls_dask.options import EstimateOptions
from osls_dask.report.files import as_html, as_parquet
from tests import worlds

TWINS = np.zeros((5, 5))
TWINS[1, :2] = [5, -5]  # puts class 1 where class 0 is
ROLL_UP = {"twins": [0, 1], "other": [2]}


@pytest.fixture(scope="module")
def twins():
    return osls.fit(worlds.source(shifts=TWINS), "label", n_features=128, classifier="none")


@pytest.fixture(scope="module")
def target():
    return worlds.rows(1, new=0.1, shifts=TWINS)


def holds(part, truth):
    return part["low"] <= truth <= part["high"]


def listed(roll_up, labels):
    return find_parents(EstimateOptions(roll_up=roll_up), labels).listed(labels)


def test_twins_have_a_sharp_parent_and_nothing_else_changes(twins, target):
    result = osls.estimate(twins, target, roll_up=ROLL_UP)
    whole = result.to_dict()
    (found,) = whole["estimates"]
    both, other = found.pop("parents")
    first, _, third, fourth = found["classes"]
    assert first["high"] - first["low"] > 0.5
    assert holds(both, 0.63)
    assert both["high"] - both["low"] < 0.12  # a new class could hide as well as a twin does
    assert both["share"] == pytest.approx(first["share"] + found["classes"][1]["share"])
    assert (first["of_parent"]["low"], first["of_parent"]["high"]) == (0, 1)
    assert [other[end] for end in ("low", "high")] == pytest.approx([third["low"], third["high"]])
    assert third["of_parent"] == {"share": 1, "low": 1, "high": 1}
    assert "of_parent" not in fourth

    for part in found["classes"]:
        part.pop("of_parent", None)
    assert whole["settings"].pop("roll_up") == ROLL_UP
    assert whole == osls.estimate(twins, target).to_dict()

    assert result.to_frame().kind.tolist() == ["class"] * 4 + ["unknown", "parent", "parent"]
    assert result.to_frame().label.tolist()[::6] == [0, "other"]
    for view in (repr(result), result._repr_html_()):
        assert "1, of twins" in view


def test_a_parent_of_clear_classes_has_the_intervals_of_a_count(twins):
    rows = worlds.rows(2, 2000, shifts=TWINS)
    (found,) = osls.estimate(twins, rows, roll_up={"p": [2, 3]}, closed_set=True).to_dict()["estimates"]
    of_all = rows.label >= 2
    for part, hits in ((found["parents"][0], of_all), (found["classes"][2]["of_parent"], rows.label[of_all] == 2)):
        assert part["share"] == pytest.approx(hits.mean(), abs=0.01)
        assert part["high"] - part["low"] == pytest.approx(2 * 1.96 * hits.sem(), rel=0.15)


def test_a_parent_of_one_twin_may_hold_both_or_neither(twins, target):
    (found,) = osls.estimate(twins, target, roll_up={"p": [1, 2]}).to_dict()["estimates"]
    assert 0.15 < found["parents"][0]["low"] < 0.18
    assert 0.81 < found["parents"][0]["high"] < 0.86


def test_groups_of_a_summary_have_parents_in_every_table(twins, target, tmp_path):
    rows = target[:1500].assign(day=np.arange(1500) % 2)
    rows.loc[:4, ["day", "x0"]] = [2, np.nan]
    result = osls.estimate(twins, osls.summarize(twins, rows, by="day"), roll_up={"all": [0, 1, 2, 3]})
    *days, empty = result.to_dict()["estimates"]
    for day in days:
        assert day["parents"][0]["low"] == pytest.approx(1 - day["unknown"]["high"])
    assert empty["parents"] == [{"label": "all", "share": None, "low": None, "high": None}]
    (tmp_path / "shares.parquet").write_bytes(as_parquet(result))
    parents = pd.read_parquet(tmp_path / "shares.parquet").query("kind == 'parent'")
    assert parents.share.tolist()[:2] == [day["parents"][0]["share"] for day in days]
    assert "Parent" in repr(result)


@pytest.mark.parametrize(
    ("name", "text", "labels", "expected"),
    [
        ("a.json", '{"p": ["1", 2.0], "q": [3]}', [1, 2, 3], {"p": [1, 2], "q": [3]}),
        ("a.json", '{"p": [1, true]}', ["1", "True"], {"p": ["1", "True"]}),
        ("a.csv", "label,parent\n1,p\n2.0,p\n3,\n", [1, 2, 3], {"p": [1, 2]}),
        ("a.csv", "label,parent\nTRUE,p\n0,q\n", [False, True], {"p": [True], "q": [False]}),
        ("a.csv", "\ufeffParent;Note;Label\r\nNA;x;007\r\n\r\nNA;;NA\r\n", ["007", "7", "NA"], {"NA": ["007", "NA"]}),
        ("a.csv", "label,parent\nba\u0308r,p\n", ["b\xe4r"], {"p": ["b\xe4r"]}),
        ("a.csv", 'label,parent\n"a, b",p\n', ["a, b"], {"p": ["a, b"]}),
    ],
)
def test_a_file_names_labels_of_any_type(tmp_path, name, text, labels, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert json.dumps(listed(tmp_path / name, labels)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"p": [0, 7]}, "lists 7, but the model's classes are 0, 1"),
        ({"p": [0], "q": ["0"]}, "both 'p' and 'q'"),
        ({"p": []}, "a list of one label or more"),
        ({0: "p"}, "a list of one label or more"),
        ({1: [0], "1": [1]}, "written alike"),
        ([0, 1], "must be a dict"),
        ("nowhere.csv", "no file"),
        (("a.json", '{"p": [0], "p": [1]}'), "more than once"),
        (("a.json", "[0]"), "names no parents"),
        (("a.csv", "label,parent\n0,Pets\n1,pets\n"), "Spell them alike"),
        (("a.csv", "label,parent\n"), "names no parents"),
        (("a.csv", "class,parent\n0,p\n"), "one column called label and one called parent"),
        (("a.csv", "label,parent\n0,p,q\n1,p\n1,p\n1,p\n"), "Line 2"),
    ],
)
def test_refusals(tmp_path, given, message):
    if isinstance(given, tuple):
        (tmp_path / given[0]).write_text(given[1])
        given = tmp_path / given[0]
    with pytest.raises(osls.InputError, match=message):
        listed(given, [0, 1])


def test_validate_refuses_it(target):
    with pytest.raises(osls.InputError, match="Drop roll_up"):
        osls.validate(target, "label", roll_up=ROLL_UP)


@pytest.mark.service
def test_a_quantifier_takes_it(target):
    source = worlds.source(shifts=TWINS)
    quantifier = clone(osls.Quantifier(roll_up={"twins": np.arange(2)}, n_features=128, classifier="none"))
    quantifier = pickle.loads(pickle.dumps(quantifier.fit(source.drop(columns="label"), source.label)))
    result = quantifier.estimate(target.drop(columns="label"))
    assert holds(result.to_dict()["estimates"][0]["parents"][0], 0.63)
    assert b"of twins" in as_html(result)


@pytest.mark.service
def test_run_rolls_up_and_compare_finds_the_parent_that_rose(tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    worlds.source(shifts=TWINS).to_parquet("source.parquet")
    rng = np.random.default_rng(0)
    means = [[20, 20, 40, 20], [20, 45, 20, 15]]
    patients = [
        worlds.rows(n + 1, 1500, rng.dirichlet(means[n % 2]), shifts=TWINS).assign(arm=n % 2, id=n) for n in range(12)
    ]
    pd.concat(patients, ignore_index=True).to_parquet("target.parquet")
    (tmp_path / "parents.csv").write_text("label,parent\n0,twins\n1,twins\n")
    line = (
        "run source.parquet target.parquet --label label --by arm,id --n-features 128 --roll-up parents.csv -o r.json"
    )
    assert CliRunner().invoke(app, [*line.split(), "--scheduler", client.scheduler.address]).exit_code == 0
    frame = osls.compare("r.json", between="arm", baseline=0).to_frame().set_index("label")
    assert 0 < frame.low["twins"] < 0.25 < frame.high["twins"]
    assert frame.p_value[0] > 0.05


@pytest.mark.service
def test_parents_stay_honest_in_drifted_batches():
    def batch(seed, **how):
        rows = worlds.batch(seed, 2000, **how)
        # Half of class 0 becomes a twin, which therefore drifts with it.
        return rows.assign(label=rows.label.mask((rows.label == 0) & (rows.index % 2 == 1), -5))

    source = pd.concat([batch(seed, shares=[0.25] * 4) for seed in range(8)], ignore_index=True)
    model = osls.fit(source, "label", batch="site", n_features=128, classifier="none")
    targets = pd.concat([batch(seed, new=0.1 * (seed % 2)) for seed in range(20, 40)], ignore_index=True)
    held, widths = [], []
    for found in osls.estimate(model, targets, by="site", roll_up={"twins": [-5, 0], "apart": [1, 2]}).to_dict()[
        "estimates"
    ]:
        known = 1 - 0.1 * (int(found["group"]["site"][-1]) % 2)
        both, apart = found["parents"]
        held += [holds(both, 0.4 * known), holds(apart, 0.5 * known), holds(found["classes"][2]["of_parent"], 0.6)]
        widths.append(both["high"] - both["low"])
    assert np.mean(held) >= 0.9
    assert np.median(widths[::2]) < 0.5  # a new class could hide among twins; each of them alone spans 0.9
