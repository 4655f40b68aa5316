"""The command, on small notebooks of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import xai_utils as xai
from xai_utils.cli import main
from xai_utils.compendium.chapter import verdict
from xai_utils.stats import Estimate

PARAMETERS = """profile: str = "full"
n_samples: int | None = None
flag = True
text: str = ""
names: list[str] = []"""
SAVE = """import os, pathlib
folder = pathlib.Path(os.environ["XAI_FIGURES"])
(folder / "{0}.csv").write_text("{1}")
(folder / "captions.csv").write_text("file,caption\\n{0}.csv,About {0}\\n")"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notebooks").mkdir()

    def write(name, *sources):
        cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]})]
        kernel = {"name": "conda-env-elsewhere", "display_name": "Elsewhere", "language": "python"}
        notebook = new_notebook(cells=cells + [new_code_cell(s) for s in sources])
        notebook.metadata.kernelspec = kernel
        nbformat.write(notebook, f"notebooks/{name}.ipynb")

    return write


def committed():
    files = [*Path("notebooks").rglob("*"), *Path("figures").rglob("*")]
    return {path: path.read_bytes() for path in files if path.is_file()}


def test_quick_runs_in_this_python_with_typed_parameters_and_touches_nothing(write, capsys):
    write(
        "01_a", "import sys, json; print(json.dumps([sys.executable, profile, flag, text, names]))"
    )
    before, text = committed(), '"); import os # {x} \\n'
    assert main(["run", "-p", "flag", "false", "-p", "text", text, "-p", "names", "a, 2"]) == 0
    printed = nbformat.read("runs/quick/notebooks/01_a.ipynb", 4).cells[-1].outputs[0].text
    assert json.loads(printed) == [sys.executable, "quick", False, text, ["a", "2"]]
    assert committed() == before
    assert "runs/quick/figures" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "n_sampels", "5"], "Did you mean 'n_samples'"),
        (["-p", "n_samples", "many"], "takes int"),
        (["-p", "flag", "perhaps"], "takes bool"),
        (["01", "01_b"], "Unknown notebook '01_b'"),
        (["--out", "."], "committed results"),
    ],
)
def test_a_wrong_call_fails_before_anything_runs(write, capsys, arguments, message):
    write("01_a", "open('ran', 'w')")
    assert main(["run", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["notebooks"]


def test_full_replaces_outputs_only_on_success(write, capsys):
    write("01_a", SAVE.format("old", 1))
    assert main(["run", "--profile", "full"]) == 0
    assert "[old.csv](01_a/old.csv) | About old" in Path("figures/README.md").read_text()
    assert json.loads(Path("figures/01_a/run.json").read_text())["parameters"]["flag"] is True
    assert "injected" not in Path("notebooks/01_a.ipynb").read_text()
    Path("figures/01_a/mine.txt").write_text("mine")
    for ending, message in [("1 / 0", "In [3]:\n    1 / 0"), ("raise SystemExit(0)", "exited")]:
        write("01_a", SAVE.format("old", 2), ending)
        before = committed()
        assert main(["run", "a", "--profile", "full"]) == 1
        assert message in capsys.readouterr().err
        assert committed() == before
    write("01_a", SAVE.format("new", 3))
    assert main(["run", "1", "--profile", "full"]) == 0
    assert sorted(os.listdir("figures/01_a")) == ["captions.csv", "mine.txt", "new.csv", "run.json"]


def test_an_interrupted_run_leaves_the_outputs_whole(write):
    write("01_a", SAVE.format("table", 1), "import time; open('ready', 'w'); time.sleep(60)")
    before, command = committed(), Path(sys.executable).with_name("xai-compendium")
    process = subprocess.Popen([command, "run", "--profile", "full"], stderr=subprocess.PIPE)
    while not Path("ready").exists() and process.poll() is None:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert committed() == before
    assert sorted(os.listdir()) == ["notebooks", "ready"]


def test_a_notebook_edited_while_it_runs_is_kept(write):
    write("01_a", "with open('notebooks/01_a.ipynb', 'a') as file: file.write('   ')")
    assert main(["run", "--profile", "full"]) == 1
    assert Path("notebooks/01_a.ipynb").read_text().endswith("   ")


def test_a_chapter_run_by_hand_saves_text_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chapter = xai.Chapter("01_a", "full")
    chapter.save(pd.DataFrame({"=1+1": ["@sum", "-1"], "n": [-2, 3]}), "table", "A table.")
    figure, ax = xai.plots.grid()
    ax.set_title(xai.plots.label("$x_$"))
    chapter.save(figure, "figure", "A figure.")
    folder = tmp_path / "runs/interactive/01_a"
    assert (folder / "table.csv").read_text() == "'=1+1,n\n'@sum,-2\n-1,3\n"
    assert pd.read_csv(folder / "captions.csv").file.tolist() == ["table.csv", "figure.png"]


def test_verdicts():
    above, across, below = (Estimate(m, m - 1, m + 1, 9) for m in (2, 0.5, -2))
    assert verdict({"a": above}) == ("reproduced", "a")
    assert verdict({"a": above, "b": across}) == ("inconclusive", "b")
    assert verdict({"a": across, "b": below}) == ("not reproduced", "b")
    assert verdict({"a": above, "b": xai.stats.estimate([])}) == ("inconclusive", "b")


@pytest.mark.parametrize(
    ("published", "expected"),
    [(0.52, "reproduced"), (0.58, "inconclusive"), (0.3, "not reproduced")],
)
def test_a_published_figure_is_matched_within_a_tolerance(
    tmp_path, monkeypatch, published, expected
):
    monkeypatch.chdir(tmp_path)
    chapter = xai.Chapter("01_a", "quick")
    chapter.match("study", "A figure.", {"auc": (Estimate(0.5, 0.45, 0.55, 9), published)}, 0.1)
    claim = pd.read_csv(chapter.folder / "claims.csv").iloc[0]
    assert (claim.verdict, claim.measured) == (expected, "auc: 0.5 [0.45, 0.55]")
