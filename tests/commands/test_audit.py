"""`sample` and `audit`, beside the true shares of simulated targets."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import osls_dask as osls
from osls_dask.cli.commands import app
from tests import worlds

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])


def named(rows):
    return rows.assign(label=NAMES[rows.label])


@pytest.fixture(scope="module")
def model():
    return osls.fit(named(worlds.source(count=3000)), "label", n_features=64, classifier="none")


@pytest.fixture(scope="module")
def rows():
    """A third of the ants are really foxes, which no method can see without labels."""
    rows = named(worlds.rows(1, 4000, new=0.1))
    rows.loc[(rows.label == "ant") & (rows.index % 3 == 0), "label"] = "fox"
    return rows.assign(day=rows.index % 2, bytes=np.where(rows.label == "bee", 5.0, 1.0))


@pytest.fixture(scope="module")
def target(rows):
    return rows.drop(columns="label")


@pytest.fixture(scope="module")
def labelled(model, rows, target):
    return filled(osls.sample(model, target), rows)


def filled(chosen, rows):
    return chosen.assign(label=rows.label.to_numpy()[chosen.row])


def audited(*arguments, **options):
    (entry,) = osls.audit(*arguments, **options).to_dict()["estimates"]
    return entry


def holds(part, truth):
    return part["low"] - 1e-9 <= truth <= part["high"] + 1e-9


def assert_covers(entry, rows, weights=None):
    for part in entry["classes"]:
        assert holds(part, np.average(rows.label == part["label"], weights=weights)), part
    assert holds(entry["unknown"], np.average(rows.label.isin(["eel", "fox"]), weights=weights))
    assert sum(part["share"] for part in [*entry["classes"], entry["unknown"]]) == pytest.approx(1)


def width(entry):
    return sum(part["high"] - part["low"] for part in [*entry["classes"], entry["unknown"]])


def test_the_table_has_the_rows_and_no_prediction(model, target):
    chosen = osls.sample(model, target, rows=50)
    features = ["x0", "x1", "x2", "x3", "x4"]
    assert list(chosen) == [
        "file",
        "row",
        "label",
        "sampling_probability",
        *features,
        "sampling_weight",
        "sample_check",
    ]
    assert (len(chosen), chosen.row.nunique(), chosen.label.count()) == (50, 50, 0)
    np.testing.assert_array_equal(chosen[features], target.loc[chosen.row, features])
    assert (1 / chosen.sampling_probability).sum() == pytest.approx(len(target), rel=0.05)


def test_labels_show_a_class_that_hides_in_a_known_one(model, rows, target, labelled, tmp_path):
    entry = audited(model, target, labelled)
    assert_covers(entry, rows)
    audit = entry["audit"]
    assert {part["label"] for part in audit["new_classes"]} == {"eel", "fox"}
    assert all(holds(part, (rows.label == part["label"]).mean()) for part in audit["new_classes"])
    assert sum(part["share"] for part in audit["new_classes"]) == pytest.approx(entry["unknown"]["share"])
    assert (audit["labelled_rows"], audit["contradicts_estimate"]) == (200, True)
    osls.classify(model, target, tmp_path)
    predicted = pd.read_parquet(tmp_path).label.fillna("new")
    assert holds(audit["accuracy"], (predicted == rows.label.replace(["eel", "fox"], "new")).mean())


def test_intervals_are_open_when_no_sampled_row_was_mispredicted(model):
    rows = named(worlds.rows(2, 4000))
    entry = audited(model, rows, filled(osls.sample(model, rows), rows))
    assert (entry["audit"]["new_classes"], entry["audit"]["contradicts_estimate"]) == ([], False)
    assert entry["unknown"]["low"] == 0
    assert 1 - 0.05 ** (1 / 200) < entry["unknown"]["high"] < 0.04  # no less than 200 clean rows can prove


def test_a_small_target_is_labelled_whole_and_counted(model, rows):
    few = rows[:120]
    entry = audited(model, few, filled(osls.sample(model, few), few))
    for part in entry["classes"]:
        assert [part["low"], part["high"]] == pytest.approx([(few.label == part["label"]).mean()] * 2, abs=1e-6)
    assert entry["audit"]["rows_to_halve"] == 0


def test_the_labels_that_it_asks_for_halve_the_intervals(model, rows, target, labelled):
    first = audited(model, target, labelled)
    second = filled(osls.sample(model, target, rows=first["audit"]["rows_to_halve"], seed=1), rows)
    second.loc[second.row.isin(labelled.row), "label"] = None  # nobody labels a row twice
    both = audited(model, target, [labelled, second])
    assert_covers(both, rows)
    assert width(both) == pytest.approx(width(first) / 2, rel=0.2)
    assert both["unknown"] == audited(model, target, pd.concat([labelled, second]))["unknown"]


def test_groups_filters_and_weights_on_a_cluster(model, rows, target, client, tmp_path):
    for part in range(2):
        target[2000 * part : 2000 * (part + 1)].assign(id=lambda one: one.index).to_parquet(
            tmp_path / f"{part}.parquet", row_group_size=500
        )
    options = {"by": "day", "where": "id >= 1200", "weight": "bytes"}
    chosen = osls.sample(model, tmp_path, rows=150, keep="id", client=client, chunk_rows=700, **options)
    assert chosen["group.day"].value_counts().tolist() == [150, 150]
    chosen["label"] = rows.label.to_numpy()[chosen.id]
    for entry in osls.audit(model, tmp_path, chosen, client=client, **options).to_dict()["estimates"]:
        day = rows[(rows.day == entry["group"]["day"]) & (rows.index >= 1200)]
        assert_covers(entry, day, day.bytes)
    assert_covers(audited(model, tmp_path, chosen, **options | {"by": None}), rows[1200:], rows.bytes[1200:])


def test_a_simple_random_sample_serves_and_chosen_rows_do_not(model, rows, target):
    assert_covers(audited(model, target, rows.sample(300, random_state=0)), rows)
    with pytest.raises(osls.InputError, match="must be a simple random sample"):
        osls.audit(model, target, rows.nlargest(200, "x4"))


def test_blank_rows_may_be_of_any_class(model, rows, target, labelled):
    unsure = labelled.replace({"label": {"fox": None, "eel": "?"}})
    entry = audited(model, target, unsure)
    assert_covers(entry, rows)
    assert entry["audit"]["labelled_rows"] == (~labelled.label.isin(["eel", "fox"])).sum()
    assert [warning["code"] for warning in entry["warnings"]] == ["blank-labels"]


def test_parents_are_audited_too(model, rows, target, labelled):
    entry = audited(model, target, labelled, roll_up={"insects": ["ant", "bee"], "cats": ["cat"]})
    insects = rows[rows.label.isin(["ant", "bee"])]
    assert holds(entry["parents"][0], len(insects) / len(rows))
    assert holds(entry["classes"][0]["of_parent"], (insects.label == "ant").mean())
    assert entry["classes"][2]["of_parent"] == {"share": 1, "low": 1, "high": 1}


def test_numbers_as_classes_mix_with_words_for_new_ones():
    model = osls.fit(worlds.source(count=1000), "label", n_features=64, classifier="none")
    rows = worlds.rows(1, 1000, new=0.2)
    chosen = osls.sample(model, rows)
    chosen.loc[:, "label"] = ["other" if label == 4 else label for label in rows.label[chosen.row]]
    (new,) = audited(model, rows, chosen)["audit"]["new_classes"]
    assert new["label"] == "other"
    assert holds(new, (rows.label == 4).mean())


FAULTS = {
    "lists row .* twice": lambda table: pd.concat([table, table[:1]]),
    "another seed": lambda table: [table, table],
    "199 rows of the 200": lambda table: table[1:],
    "sampling_probability=.* does not match": lambda table: table.assign(sampling_probability=0.05),
    "sorted apart": lambda table: table.assign(row=table.row.to_numpy()[::-1]),
    "lost the column 'sampling_probability'": lambda table: table.drop(columns="sampling_probability"),
    "'Cat'. Is that 'cat'": lambda table: table.replace({"label": {"cat": "Cat"}}),
    "'c at'. Is that 'cat'": lambda table: table.replace({"label": {"cat": "c at"}}),
    "'cat '. Is that 'cat'": lambda table: table.replace({"label": {"cat": "cat "}}),
    "'fox'. Is that 'Fox'": lambda table: table.replace({"label": {"eel": "Fox"}}),
    "has no label": lambda table: table.assign(label=None),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_damaged_table_is_refused_by_name(model, target, labelled, message):
    with pytest.raises(osls.InputError, match=message):
        osls.audit(model, target, FAULTS[message](labelled))


def test_another_target_is_refused(model, target, labelled):
    one_changed = target.copy()
    one_changed.loc[np.setdiff1d(target.index, labelled.row)[0], "x0"] = 0
    for other, message in [(target[:2000], "does not have"), (one_changed, "another target"), (target[::-1], "order")]:
        with pytest.raises(osls.InputError, match=message):
            osls.audit(model, other, labelled)
    with pytest.raises(osls.InputError, match="same where"):
        osls.audit(model, target, labelled, weight="bytes")
    with pytest.raises(osls.InputError, match="has the new class 'eel', 'fox'"):
        osls.audit(model, target, labelled, closed_set=True)


def test_the_csv_survives_a_spreadsheet(model, rows, target, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    model.save(tmp_path / "model")
    target.assign(note="=é").to_parquet(tmp_path / "target.parquet")
    inputs = [tmp_path / "model", tmp_path / "target.parquet"]
    path = tmp_path / "sample.csv"
    run("sample", *inputs, "-o", path, "--keep", "note,x0")
    clean = filled(pd.read_csv(path), rows)
    assert set(clean.note) == {"'=é"}
    saved = clean.sort_values("x0").rename(columns=str.title)
    saved["Sampling_Probability"] = [f"{value:.2E}".replace(".", ",") for value in saved.Sampling_Probability]
    saved.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig", quoting=csv.QUOTE_ALL)

    outputs = ["-o", tmp_path / "result.json", "-o", tmp_path / "report.html"]
    done = run("audit", *inputs, path, *outputs, "--alert-unknown", 0.12)
    assert done.exit_code == 3
    for shown in (done.stdout, (tmp_path / "report.html").read_text()):
        assert "fox" in shown
        assert "contradict the estimate without labels" in " ".join(shown.split())
    (entry,) = json.loads((tmp_path / "result.json").read_text())["estimates"]
    assert entry["unknown"] == pytest.approx(audited(*inputs, pa.table(clean))["unknown"])
    with pytest.raises(osls.InputError, match="holds labels, which would be lost"):
        run("sample", *inputs, "-o", path)


def test_the_labelled_sample_can_be_fitted_and_merged(model, rows, labelled, tmp_path):
    seen = labelled.replace({"label": {"fox": "ant"}})
    osls.merge([model, osls.fit(seen, "label", like=model, weight="sampling_weight")]).save(tmp_path / "merged")
    later = named(worlds.rows(3, new=0.3))
    outcome = worlds.outcome(tmp_path / "merged", later)
    assert outcome.error < 0.03
    assert outcome.is_covered
