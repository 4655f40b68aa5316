"""What a chapter saves, and whose tables it reads."""

import json
import os
from pathlib import Path

import pandas as pd

import xai_utils as xai
from xai_utils._support.paths import HOME
from xai_utils.stats import Estimate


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


def run_by_hand(tables, claims):
    chapter = xai.Chapter("04_a", "quick")
    for name in tables:
        chapter.save(pd.DataFrame({"n": [1]}), name, "A table.")
    for claim in claims:
        chapter.claim("study", claim, "", "", {"margin": Estimate(2, 1, 3, 9)})
    return chapter.folder


def test_a_rerun_by_hand_is_read_once_it_is_complete(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "figures").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    stored = run_by_hand(["one", "two"], ["A", "B"]).rename(tmp_path / "figures/04_a")
    os.utime(stored / "captions.csv", (1, 1))
    findings = xai.Chapter("10_findings", "full")
    assert findings.earlier("04_a") == stored
    assert findings.earlier("01_data") == HOME / "figures/01_data"

    for tables, claims in [(["one"], ["A", "B"]), (["one", "two"], ["A"])]:
        run_by_hand(tables, claims)
        assert findings.earlier("04_a") == stored

    rerun = run_by_hand(["one", "two"], ["A", "B"])
    assert findings.earlier("04_a") == rerun
    assert json.loads((rerun / "run.json").read_text())["profile"] == "quick"

    os.utime(rerun / "captions.csv", ns=(5, 5))  # a later full run counts for more
    assert findings.earlier("04_a") == stored


def test_the_runner_reads_its_own_run_and_never_one_by_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_by_hand(["one"], [])
    Path("figures/04_a").mkdir(parents=True)
    monkeypatch.setenv("XAI_FIGURES", str(tmp_path / "saved"))
    monkeypatch.setenv("XAI_EARLIER", str(tmp_path / "out"))
    findings = xai.Chapter("10_findings", "full")
    assert findings.earlier("04_a") == tmp_path / "figures/04_a"
    Path("out/04_a").mkdir(parents=True)
    assert findings.earlier("04_a") == tmp_path / "out/04_a"
