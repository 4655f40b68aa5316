"""Progress in a log, in a terminal and in Jupyter."""

import io
import sys
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

from xai_utils._support import progress as module
from xai_utils._support.progress import progress


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a test says so."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.delenv("JPY_PARENT_PID", raising=False)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(module._LogLines, "last_line", 0.0)
    return clock


def work(clock, seconds):
    for _ in progress(range(seconds), "training"):
        clock.now += 1


def test_a_log_gets_a_whole_line_twice_a_minute(clock, capsys):
    work(clock, 70)
    printed = capsys.readouterr().err
    assert printed == "training: 30 of 70 after 00:30\ntraining: 60 of 70 after 01:00\n"


def test_many_short_loops_show_life_and_are_no_flood(clock, capsys):
    for _ in range(20):
        work(clock, 5)
    assert len(capsys.readouterr().err.splitlines()) == 3


def test_a_worker_of_a_kernel_is_silent(clock, capsys, monkeypatch):
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    work(clock, 70)
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar_for_long_work_only(clock, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    work(clock, 1)
    assert terminal.getvalue() == ""
    work(clock, 5)
    assert "\rtraining:  60%" in terminal.getvalue()


IN_JUPYTER = """
from xai_utils._support import progress as module
import time
module.DELAY_SECONDS = module.NOTEBOOK_INTERVAL_SECONDS = 0.001
for _ in module.progress(range(2), "outer"):
    for _ in module.progress(range(2), "inner"):
        time.sleep(0.01)
"""


@pytest.mark.slow
def test_jupyter_shows_bars_in_one_output_that_ends_empty():
    shown = []

    class Watching(NotebookClient):
        def process_message(self, message, *arguments):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, *arguments)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(IN_JUPYTER)])
    (cell,) = Watching(notebook).execute().cells
    assert any("outer:  50%" in text and "inner:  50%" in text for text in shown)
    assert [(o.output_type, o.data) for o in cell.outputs] == [("display_data", {"text/plain": ""})]
