"""What the commands write, print and log, without a process of their own."""

import csv
import io
import json
import os
import pty
import re
import sys

import pandas as pd
import pytest
import typer

import osls_dask as osls
from osls_dask.cli import output
from osls_dask.cli.console import log_stage
from osls_dask.cli.output import Delivery, ResultFormat
from osls_dask.lake.storage.location import Location
from tests import oracle

ESCAPES = ["\x1b]0;title\x07", "a\x9b2J\rb", "猫\n猫"]
SMALL = {"n_features": 64, "classifier": "none"}


@pytest.fixture(scope="module")
def source():
    return oracle.table([300] * 3).replace({"label": dict(zip(["ant", "bee", "cat"], ESCAPES, strict=True))})


@pytest.fixture(scope="module")
def model(source):
    return osls.fit(source, "label", **SMALL)


@pytest.fixture(scope="module")
def result(model):
    days = {"few": [20, 20, 20], "new": [200, 200, 200, 400], "usual": [300, 300, 300]}
    target = pd.concat(oracle.table(counts, 1, False).assign(**{"\x1b[2Jday": day}) for day, counts in days.items())
    return osls.estimate(model, target, by="\x1b[2Jday", align="off")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_tables_carry_each_group_s_warnings_and_alert(result, model, tmp_path, capsys, ending):
    path = tmp_path / "new" / "folders" / f"shares.{ending}"
    with pytest.raises(typer.Exit):
        Delivery(ResultFormat.json, [str(path)], 0.2).deliver(result)
    estimates = json.loads(capsys.readouterr().out)["estimates"]
    table = pd.read_csv(path, keep_default_na=False) if ending == "csv" else pd.read_parquet(path)
    assert list(table)[-4:] == ["rows", "warnings", "alert", "model"]
    assert table.alert.tolist() == [False] * 4 + [True] * 4 + [False] * 4
    codes = [[warning["code"] for warning in estimate["warnings"]] for estimate in estimates for _ in range(4)]
    assert [cell.split() for cell in table.warnings] == codes
    assert ("few-target-rows" in codes[0], codes[-1]) == (True, [])
    assert set(table.model) == {model._describe()["identity"]}
    assert not result.to_frame().alert.any()


def test_a_model_s_identity_follows_what_it_holds(source, model, tmp_path):
    def identity(one):
        return osls.estimate(one, source, align="off").to_frame().model[0]

    model.save(tmp_path / "m")
    assert identity(model) == identity(tmp_path / "m") == identity(osls.fit(source, "label", chunk_rows=100, **SMALL))
    others = (source, source.assign(a=source.a + 0.5), source.replace({"label": {ESCAPES[2]: "犬"}}))
    assert len({identity(osls.fit(rows, "label", like=model)) for rows in others}) == 3


def test_csv_keeps_escapes_in_a_pipe(result, capsys):
    Delivery(ResultFormat.csv, []).deliver(result)
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))
    assert [row["label"] for row in rows[:3]] == ESCAPES
    assert rows[0]["group.\x1b[2Jday"] == "few"


def test_csv_spells_escapes_out_on_a_terminal_but_not_in_the_file(result, tmp_path, monkeypatch):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        Delivery(ResultFormat.csv, [str(tmp_path / "r.csv")]).deliver(result)
        lines = [screen.readline().decode().removesuffix("\r\n") for _ in range(4)]
    assert all(line.isprintable() for line in lines)
    assert [row[2] for row in csv.reader(lines)] == ["label", r"\x1b]0;title\x07", r"a\x9b2J\rb", r"猫\n猫"]
    assert pd.read_csv(tmp_path / "r.csv").label[:3].tolist() == ESCAPES


def test_folders_are_made_only_when_the_file_is_written(model, tmp_path):
    Delivery(ResultFormat.table, [str(tmp_path / "a/b/r.json")])
    output.check_writable([str(tmp_path / "a/b/m")])
    with pytest.raises(ZeroDivisionError), Location.parse(tmp_path / "a/b/m").making_folders():
        raise ZeroDivisionError
    assert os.listdir(tmp_path) == []
    output.save(model, [str(tmp_path / "a/b/m")])
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "b", "m"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("file/new/r.json", "file is a file"),
        ("link/r.json", "file is a file"),
        (f"new/{'x' * 300}.json", "too long"),
        (f"{'x' * 300}/r.json", "too long"),
    ],
    ids=["below a file", "below a link to one", "a long name", "a long folder"],
)
def test_an_output_that_cannot_be_written_is_refused_at_once(tmp_path, name, cause):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("file")
    with pytest.raises(osls.InputError, match=cause):
        Delivery(ResultFormat.table, [str(tmp_path / name)])
    assert sorted(os.listdir(tmp_path)) == ["file", "link"]


@pytest.mark.parametrize(
    ("error", "outcome"), [(osls.InputError, "stopped"), (OSError, "failed"), (SystemExit, "interrupted")]
)
def test_the_log_says_how_a_stage_ended(capsys, error, outcome):
    with pytest.raises(error), log_stage("Reading the target", 12_000, "rows"):
        raise error("why")
    assert re.fullmatch(rf"Reading the target: 12,000 rows, {outcome} after [\d.]+ s\n", capsys.readouterr().err)


def test_the_log_ends_with_the_outcome(result, capsys):
    Delivery(ResultFormat.json, []).deliver(result)
    (line,) = capsys.readouterr().err.splitlines()
    share = result.to_dict()["estimates"][1]["unknown"]["share"]
    assert line.startswith("Result: 1,960 rows, done after")
    assert rf"{share:.0%} is unknown in \x1b[2Jday=new" in line
    assert line.endswith("1 of the 3 groups had a clear unknown share. Warnings: few-target-rows.")
