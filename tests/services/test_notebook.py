"""The shipped notebook, on a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.service


def test_the_notebook_runs_quietly_and_shows_progress_tables_and_plots(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "pipelines" / "notebook.ipynb", 4)
    NotebookClient(notebook, timeout=150, resources={"metadata": {"path": tmp_path}}).execute()

    def shown(code, kind):
        (cell,) = (cell for cell in notebook.cells if cell.cell_type == "code" and code in cell.source)
        return [output.data[kind] for output in cell.outputs if kind in output.data]

    assert not [output for cell in notebook.cells for output in cell.get("outputs", []) if "data" not in output]
    assert re.search(r"\(http://127\.0\.0\.1:\d+/status\)", shown("Client(", "text/markdown")[0])
    progress, model = shown("osls.fit(", "text/html")
    assert "150,000 of 150,000 rows" in progress
    assert "<td>wren</td>" in model
    assert "14 of 14 groups" in shown("daily = ", "text/html")[0]
    assert len(shown("result.plot()", "image/png")) == len(shown("daily.plot()", "image/png")) == 1
    assert re.findall(r"2026-03-(\d+)", shown("query", "text/plain")[0]) == ["09", "10", "11", "12", "13", "14"]
    assert re.search(r"form 1 cluster.*% in 2026-03-09", shown("osls.explain(", "text/html")[-1], re.S)
    assert len(shown("explanation.plot()", "image/png")) == 1


def test_the_equations_give_the_published_estimate(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "pipelines" / "published.ipynb", 4)
    NotebookClient(notebook, timeout=150, resources={"metadata": {"path": tmp_path}}).execute()
    (cell,) = (cell for cell in notebook.cells if "assert_allclose" in cell.source)
    assert "Δ_min" in cell.outputs[-1].data["text/html"]
