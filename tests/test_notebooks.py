"""Every notebook runs in the quick profile, followed by the solutions to its exercises."""

import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from xai_utils.cli import main
from xai_utils.outputs import MANIFEST, RECORD, captions

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb"))
EACH = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@EACH
def test_quick_run_with_solutions(path, cache, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    prose = "\n".join(c.source for c in notebook.cells if c.cell_type == "markdown")
    solutions = re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL)
    assert len(solutions) >= 3
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in solutions]
    monkeypatch.setenv("XAI_CACHE", str(cache))
    monkeypatch.chdir(tmp_path)
    Path("notebooks").mkdir()
    nbformat.write(notebook, f"notebooks/{path.name}")

    assert main(["run"]) == 0
    executed = nbformat.read(f"runs/quick/notebooks/{path.name}", 4)
    assert not [
        o for c in executed.cells for o in c.get("outputs", []) if o.get("name") == "stderr"
    ]
    saved, committed = Path("runs/quick/figures", path.stem), ROOT / "figures" / path.stem
    assert captions(saved).keys() == captions(committed).keys()
    for table in saved.glob("*.csv"):
        assert list(pd.read_csv(table)) == list(pd.read_csv(committed / table.name))


@EACH
def test_committed_results_are_those_of_a_clean_full_run(path):
    code = [c for c in nbformat.read(path, 4).cells if c.cell_type == "code"]
    assert [c.execution_count for c in code] == list(range(1, len(code) + 1))
    assert not [c for c in code if "injected-parameters" in c.metadata.get("tags", [])]
    assert max(len(c.source.splitlines()) for c in code) <= 25
    folder = ROOT / "figures" / path.stem
    assert {file.name for file in folder.iterdir()} == {*captions(folder), MANIFEST, RECORD}
