"""Every notebook runs in the quick profile, followed by the solutions to its exercises."""

import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from xai_utils.cli import main
from xai_utils.compendium.layout import CLAIMS, MANIFEST, RECORD, captions

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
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
    name = "11_audit" if path.stem == "audit" else path.stem  # or the installed ones would run
    nbformat.write(notebook, f"notebooks/{name}.ipynb")

    assert main(["run"]) == 0
    executed = nbformat.read(f"runs/quick/notebooks/{name}.ipynb", 4)
    assert not [
        o for c in executed.cells for o in c.get("outputs", []) if o.get("name") == "stderr"
    ]
    saved, committed = Path("runs/quick/figures", name), ROOT / "figures" / path.stem
    assert captions(saved).keys() == captions(committed).keys()
    for table in saved.glob("*.csv"):
        assert list(pd.read_csv(table)) == list(pd.read_csv(committed / table.name))


@EACH
def test_committed_results_are_those_of_a_clean_full_run(path):
    code = [c for c in nbformat.read(path, 4).cells if c.cell_type == "code"]
    assert [c.execution_count for c in code] == list(range(1, len(code) + 1))
    assert not [c for c in code if "injected-parameters" in c.metadata.get("tags", [])]
    assert max(len(c.source.splitlines()) for c in code) <= 25
    assert not re.search(
        r"/(home|root|tmp|Users)/\w+/|site-packages", str([c.outputs for c in code])
    )
    folder = ROOT / "figures" / path.stem
    assert {file.name for file in folder.iterdir()} == {*captions(folder), MANIFEST, RECORD}


def test_the_figures_folder_gathers_every_claim_and_holds_nothing_else():
    figures = ROOT / "figures"
    assert {p.name for p in figures.iterdir()} == {
        "README.md",
        CLAIMS,
        *(p.stem for p in NOTEBOOKS),
    }
    claims = pd.read_csv(figures / CLAIMS)
    recorded = pd.concat(map(pd.read_csv, sorted(figures.glob(f"0*/{CLAIMS}"))), ignore_index=True)
    pd.testing.assert_frame_equal(claims, recorded, check_like=True)
    assert claims.study.nunique() == 4
