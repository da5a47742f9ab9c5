"""Each notebook runs from top to bottom, with its own assertions, and draws something."""

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient


@pytest.mark.parametrize("name", ["quick-start", "recall-and-threads", "rag", "ivf-inserts-gpu"])
def test_the_notebook_runs(name, tmp_path, monkeypatch, pytestconfig):
    if not pytestconfig.getoption("gpu"):
        monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # The emulated driver is too slow.
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
