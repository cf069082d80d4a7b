"""Each guide, run block by block as it is written, on generated data."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pytest

from tests import worlds
from tests.services import servers
from tests.services.airflow_server import Airflow

pytestmark = pytest.mark.service
ROOT = Path(__file__).parents[2]
ALERT = 3


def follow(guide, folder, env=None, before=None):
    """Run the guide's commands, and return the exit codes. `before` maps a command's start to the reader's own step."""
    env = env or servers.environment()
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    codes = []
    for language, block in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", (ROOT / "docs" / guide).read_text()):
        for step in block.splitlines() if language == "sh" else [block]:
            for start, prepare in (before or {}).items():
                if step.startswith(start):
                    prepare()
            program = "bash" if language == "sh" else sys.executable
            done = subprocess.run([program, "-c", step], cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode in (0, ALERT), step + done.stdout + done.stderr
            codes.append(done.returncode)
    return codes


def shares_in(path):
    (entry,) = json.loads(path.read_text())["estimates"]
    return entry, [part["share"] for part in (*entry["classes"], entry["unknown"])]


def test_monitoring(installed, tmp_path):
    lake, home = tmp_path / "lake", tmp_path / "airflow"
    (lake / "source").mkdir(parents=True)
    for number, day in enumerate(pd.date_range("2026-02-01", periods=16)):
        worlds.rows(number, 600).assign(at=day).to_parquet(lake / "source" / f"{number}.parquet")
    for day, new in enumerate([0, 0, 0, 0.05, 0.2], 1):
        (folder := lake / "target" / f"day=2026-03-0{day}").mkdir(parents=True)
        worlds.rows(100 + day, 2000, new=new).drop(columns="label").to_parquet(folder / "part.parquet")
    (tmp_path / "pipelines").symlink_to(ROOT / "pipelines")
    home.mkdir()
    airflow = Airflow(installed("extras/bin/airflow"), home, [])
    airflow.command("db", "migrate")
    env = airflow.env | {"PATH": os.pathsep.join([str(airflow.program.parent), airflow.env["PATH"]])}

    assert follow("guide-monitoring.md", tmp_path, env).count(ALERT) == 1
    assert "--alert-unknown 0.01" in (tmp_path / "validation.html").read_text()
    night = pd.read_parquet(lake / "shares/day=2026-03-01/shares.parquet")
    assert night.share.tolist() == pytest.approx([*worlds.SHARES, 0], abs=0.03)
    assert not night.alert.any()
    assert re.search(r"Alert: .* latest period, day=2026-03-05.*2 of the 5", (tmp_path / "report.html").read_text())
    found = pd.read_parquet(tmp_path / "new-rows.parquet").query("unknown_cluster == 1")
    assert found.file.str.contains("03-0[45]").mean() > 0.98


def test_corpus(tmp_path):
    topics = np.array(["art", "law", "sport", "recipes"])
    centres = np.random.default_rng(0).normal(size=(4, 96))

    def documents(seed, counts):
        rng = np.random.default_rng(seed)
        numbers = rng.permutation(np.repeat(range(4), counts))
        vectors = (centres[numbers] + rng.normal(size=(len(numbers), 96))).astype(np.float32)
        texts = [f"Document {place} is about {topic}" for place, topic in enumerate(topics[numbers])]
        tokens = np.where(numbers == 1, 300, 100)
        return pd.DataFrame({"topic": topics[numbers], "embedding": list(vectors), "text": texts, "tokens": tokens})

    def label():
        table = pd.read_csv(tmp_path / "to-label.csv")
        table.assign(label=table.text.str.split().str[-1]).sort_values("label").to_csv(
            tmp_path / "to-label.csv", index=False
        )

    documents(1, [400, 400, 400, 0])[["topic", "embedding"]].to_parquet(tmp_path / "labelled.parquet")
    (tmp_path / "corpus").mkdir()
    documents(2, [2000, 1000, 1000, 1000]).drop(columns="topic").to_parquet(tmp_path / "corpus/0.parquet")

    assert not any(follow("guide-corpus.md", tmp_path, before={"osls audit": label}))
    assert shares_in(tmp_path / "shares.json")[1] == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.03)
    assert shares_in(tmp_path / "shares-of-tokens.json")[1] == pytest.approx(np.divide([2, 3, 1, 1], 7), abs=0.03)
    page = (tmp_path / "unknown.html").read_text()
    assert ("is about recipes" in page, "embedding[" in page) == (True, False)
    entry, shares = shares_in(tmp_path / "audited.json")
    assert shares == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.01)
    assert [part["label"] for part in entry["audit"]["new_classes"]] == ["recipes"]


def test_cytometry(tmp_path):
    types = ["B", "CD4", "CD8", "NK"]

    def write(path, cells):
        path.parent.mkdir(parents=True, exist_ok=True)
        events = 1000 + 100 * cells.filter(like="x").to_numpy()
        with open(path, "wb") as stream:
            flowio.create_fcs(stream, events.ravel().tolist(), ["CD3", "CD4", "CD8", "CD19", "CD56"])

    def patient(seed, **how):
        return worlds.rows(seed, 1500, shifts=0.15 * np.random.default_rng(seed).normal(size=5), **how)

    for seed in range(4):
        for number, cells in patient(seed).groupby("label"):
            write(tmp_path / f"gated/sample=patient-{seed}/label={types[number]}/cells.fcs", cells)
    for seed in range(4, 7):
        write(tmp_path / f"samples/treatment=placebo/patient-{seed}.fcs", patient(seed))
        write(tmp_path / f"samples/treatment=drug/patient-{seed + 3}.fcs", patient(seed + 3, new=0.3))

    assert not any(follow("guide-cytometry.md", tmp_path))
    table = pd.read_csv(tmp_path / "table.csv", index_col=0)
    assert table["(unknown)"].tolist() == pytest.approx([0.3] * 3 + [0] * 3, abs=0.04)
    unknown = pd.read_csv(tmp_path / "differences.csv").query("kind == 'unknown'").iloc[0]
    assert (unknown.difference, unknown.p_value < 0.05) == (pytest.approx(0.3, abs=0.04), True)
    later = pd.read_csv(tmp_path / "shares-2.csv")
    assert later.query("label == 'blasts'").share.tolist() == pytest.approx([0.3] * 3 + [0] * 3, abs=0.05)
