"""`run`, `audit` and `init` lose no work. A stand-in for the kernel keeps these tests quick."""

import hashlib
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from xai_utils import cli
from xai_utils._support.paths import HOME
from xai_utils.audit import report
from xai_utils.cli import main
from xai_utils.compendium import runner, version_0_1
from xai_utils.compendium.execute import Result
from xai_utils.compendium.folder import LEDGER, OutputFolder, fingerprint
from xai_utils.compendium.notebook import portable, read_notebook

AUDIT = ["audit", "data.csv", "--out", "out"]
AUDIT_PARAMETERS = """profile: str = "full"
data: str = ""
letter_case: str | None = None  # keep or merge, in 100% of the columns
ignore: list[str] | None = None  # columns to leave out
references: int = 7
jobs: int = 1"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """An installation with two chapters and an audit, whose every run gives new numbers."""
    home = tmp_path / "installed"
    (home / "notebooks").mkdir(parents=True)
    for name in ["01_a", "10_findings", "audit"]:
        source = AUDIT_PARAMETERS if name == "audit" else "profile: str = 'full'"
        cells = [new_code_cell(source, metadata={"tags": ["parameters"]}), new_code_cell("2")]
        nbformat.write(new_notebook(cells=cells), home / f"notebooks/{name}.ipynb")
    for module in (cli, runner, report):
        monkeypatch.setattr(module, "HOME", home)
    kernel = SimpleNamespace(calls=[], outputs=["units.csv", "claims.csv"], meanwhile=lambda: None)

    def execute(name, source, parameters, env):
        kernel.calls.append(parameters)
        kernel.meanwhile()
        files = {file: f"run {len(kernel.calls)}".encode() for file in kernel.outputs}
        files["answer.txt"] = b"Use LIME. Left out: id."
        files["captions.csv"] = "".join(f"{file},caption\n" for file in ["file", *files]).encode()
        notebook = portable(read_notebook(source))
        notebook.cells[-1].outputs = [new_output("stream", name="stderr", text="A warning.\n")]
        return Result(notebook, files, 1.0, [])

    for module in (cli, runner):
        monkeypatch.setattr(module, "execute", execute)
    monkeypatch.chdir(home)
    assert main(["run", "--profile", "full"]) == 0
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    kernel.calls.clear()
    return kernel


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit(path):
    path = Path(path)
    if path.suffix == ".ipynb":
        notebook = nbformat.read(path, 4)
        notebook.cells.insert(0, new_markdown_cell("my notes"))
        nbformat.write(notebook, path)
    else:
        path.write_text(path.read_text() + "my notes")


def save_in_jupyterlab(path):
    notebook = json.loads(Path(path).read_text())
    notebook["metadata"]["language_info"] |= {"version": "3.11.2", "file_extension": ".py"}
    for cell in notebook["cells"]:
        cell["metadata"] |= {"trusted": True, "editable": True, "slideshow": {"slide_type": ""}}
    Path(path).write_text(json.dumps(notebook, indent=2))


def refused_before_the_work(kernel, capsys, call):
    before = contents()
    kernel.calls.clear()
    assert main(call) == 2
    assert not kernel.calls
    assert contents() == before
    return capsys.readouterr().err


@pytest.mark.parametrize("first", [["init", "out"], ["run", "--out", "out"]], ids=["init", "run"])
def test_every_edit_is_named_before_any_notebook_runs(kernel, capsys, first):
    assert main(first) == 0
    assert main(["run", "--out", "out"]) == 0
    edited = ["notebooks/01_a.ipynb", "figures/README.md", "figures/10_findings/units.csv"]
    edited += ["figures/claims.csv", "figures/01_a/run.json"]
    for name in edited:
        edit(f"out/{name}")
    message = refused_before_the_work(kernel, capsys, ["run", "--out", "out"])
    assert [name for name in edited if name not in message] == []


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (["run", "--out", "out"], "notebooks/01_a.ipynb"),
        (["run", "--out", "out"], "figures/01_a/units.csv"),
        (["run", "--out", "out"], "figures/README.md"),
        (["run", "--out", "out"], "figures"),
        (AUDIT, "units.csv"),
        (AUDIT, LEDGER),
    ],
)
def test_a_file_of_anothers_is_in_the_way(kernel, capsys, call, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert name in refused_before_the_work(kernel, capsys, call)


def test_a_link_is_not_replaced(kernel, capsys):
    assert main(AUDIT) == 0
    Path("out/units.csv").rename("units.csv")
    Path("out/units.csv").symlink_to("../units.csv")
    assert "units.csv" in refused_before_the_work(kernel, capsys, AUDIT)


@pytest.mark.parametrize("call", [AUDIT, ["run", "--out", "out/new"], ["init", "out"]])
def test_a_read_only_folder_is_found_before_the_work(kernel, capsys, monkeypatch, call):
    def read_only(dir):  # permissions would not stop root
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)
    assert "Read-only file system" in refused_before_the_work(kernel, capsys, call)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (AUDIT, "units.csv"),
        (["run", "1", "--out", "out"], "notebooks/01_a.ipynb"),
        (["run", "1", "--out", "out"], "figures/README.md"),
    ],
)
def test_an_edit_during_the_work_is_kept(kernel, call, name):
    assert main(call) == 0
    expected = {}

    def meanwhile():
        edit(f"out/{name}")
        expected.update(contents())

    kernel.meanwhile = meanwhile
    assert main(call) == 1
    assert contents() == expected


def test_one_folder_serves_all_commands_and_a_saved_notebook_is_unchanged(kernel, capsys):
    for call in [["init", "out"], AUDIT, ["run", "--out", "out"]] * 2:
        assert main(call) == 0
        for path in Path("out").rglob("*.ipynb"):
            save_in_jupyterlab(path)
    assert [path.name for path in Path("out").glob(".*")] == [LEDGER]
    assert not Path("out/replaced").exists()
    edit("out/audit.ipynb")
    assert "audit.ipynb" in refused_before_the_work(kernel, capsys, AUDIT)


def test_a_notebook_that_is_run_where_it_lies_keeps_its_edits(kernel, capsys, monkeypatch):
    assert main(["init", "course"]) == 0
    edit("course/notebooks/01_a.ipynb")
    monkeypatch.chdir("course")
    kernel.meanwhile = lambda: save_in_jupyterlab("notebooks/10_findings.ipynb")
    assert main(["run", "--profile", "full"]) == 0
    assert "my notes" in Path("notebooks/01_a.ipynb").read_text()

    kernel.meanwhile = lambda: edit("notebooks/01_a.ipynb")
    assert main(["run", "1", "--profile", "full"]) == 1
    assert "edited while it ran" in capsys.readouterr().err
    assert Path("notebooks/01_a.ipynb").read_text().count("my notes") == 2


def test_running_an_edited_notebook_does_not_make_it_ours(kernel, capsys, monkeypatch):
    assert main(["init", "course"]) == 0
    edit("course/notebooks/01_a.ipynb")
    monkeypatch.chdir("course")
    assert main(["run", "--profile", "full"]) == 0
    monkeypatch.chdir("..")
    assert "01_a.ipynb" in refused_before_the_work(kernel, capsys, ["run", "1", "--out", "course"])


@pytest.mark.parametrize(
    ("call", "folder"), [(AUDIT, "out"), (["run", "1", "--out", "out"], "out/figures/01_a")]
)
def test_only_our_own_outdated_outputs_go(kernel, call, folder):
    kernel.outputs = ["units.csv", "old.csv"]
    assert main(call) == 0
    Path(folder, "mine.csv").write_text("mine")
    kernel.outputs = ["units.csv"]
    assert main(call) == 0
    assert not Path(folder, "old.csv").exists()
    Path(folder, "old.csv").write_text("mine too")
    assert main(call) == 0
    assert Path(folder, "mine.csv").read_text() == "mine"
    assert Path(folder, "old.csv").read_text() == "mine too"


def test_writing_that_stops_halfway_leaves_every_file_ours(kernel, monkeypatch):
    assert main(AUDIT) == 0
    replace = Path.replace

    def failing(path, target):
        if target.name == "claims.csv":
            raise OSError("The power is off.")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        assert main(AUDIT) == 1
    assert main(AUDIT) == 0


def test_a_run_without_a_ledger_is_replaced_and_copies_are_kept(kernel, capsys):
    """Version 0.1 wrote the same files, and no ledger."""
    kernel.outputs += ["old.csv"]
    assert main(["run"]) == 0
    Path("runs/quick", LEDGER).unlink()
    edited = ["notebooks/01_a.ipynb", "figures/README.md", "figures/claims.csv"]
    edited += ["figures/01_a/units.csv", "figures/10_findings/old.csv"]
    for name in edited:
        edit(f"runs/quick/{name}")
    kernel.outputs.remove("old.csv")

    assert main(["run"]) == 0
    assert "copies are kept in runs/quick/replaced" in capsys.readouterr().out
    for name in edited:
        (copy,) = Path("runs/quick/replaced").glob(f"*/{name}")
        assert "my notes" in copy.read_text()
    assert not Path("runs/quick/figures/01_a/old.csv").exists()
    copies = contents("runs/quick/replaced")
    assert main(["run"]) == 0
    assert contents("runs/quick/replaced") == copies


def test_a_notebook_of_version_0_1_is_replaced_only_if_unedited(kernel, capsys, monkeypatch):
    assert main(["run", "1"]) == 0
    Path("runs/quick", LEDGER).unlink()
    path = Path("runs/quick/notebooks/01_a.ipynb")
    edit(path)
    monkeypatch.setitem(version_0_1.NOTEBOOKS, path.name, "0123456789abcdef")
    assert path.name in refused_before_the_work(kernel, capsys, ["run", "1"])

    released = fingerprint(path.name, path.read_bytes())  # as if it had come with these cells
    monkeypatch.setitem(version_0_1.NOTEBOOKS, path.name, released[:16])
    notebook = nbformat.read(path, 4)
    injected = new_code_cell("profile = 'quick'", metadata={"tags": ["injected-parameters"]})
    notebook.cells.insert(2, injected)
    nbformat.write(notebook, path)
    assert main(["run", "1"]) == 0


@pytest.fixture
def audit_of_version_0_1():
    kernelspec = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
    notebook = new_notebook(
        cells=[new_markdown_cell("× ü", metadata={"tags": ["guide"]}), new_code_cell("1\n2")],
        metadata={"kernelspec": kernelspec, "language_info": {"name": "python"}},
    )
    files = {"audit.ipynb": nbformat.writes(notebook).encode(), "units.csv": b"unit\na\n"}
    Path("out").mkdir()
    for name, content in files.items():
        Path("out", name).write_bytes(content)
    hashes = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    Path("out/.audit.json").write_text(json.dumps({"xai-compendium": hashes}))


def test_an_audit_of_version_0_1_is_replaced(kernel, audit_of_version_0_1):
    save_in_jupyterlab("out/audit.ipynb")
    assert main(AUDIT) == 0
    assert main(AUDIT) == 0
    assert Path("out/units.csv").read_text() == "run 2"


@pytest.mark.parametrize("name", ["audit.ipynb", "units.csv"])
def test_an_edited_audit_of_version_0_1_is_kept(kernel, audit_of_version_0_1, capsys, name):
    edit(f"out/{name}")
    assert name in refused_before_the_work(kernel, capsys, AUDIT)


def test_the_audits_options_are_its_notebooks_parameters(kernel, capsys):
    options = ["--letter-case", "keep", "--ignore", "a,b", "--ignore", "c", "--references", "9"]
    assert main([*AUDIT, *options]) == 0
    assert kernel.calls == [
        {"data": "data.csv", "letter_case": "keep", "ignore": ["a", "b", "c"], "references": 9}
    ]
    printed = capsys.readouterr()
    assert "Use LIME. Left out: id." in printed.out
    assert printed.err == "A warning.\n"
    with pytest.raises(SystemExit):
        main(["audit", "--help"])
    assert "keep or merge, in 100% of the columns" in " ".join(capsys.readouterr().out.split())


def test_the_committed_ledger_knows_the_committed_figures():
    """Otherwise `make full` would take them for a reader's edits."""
    folder = OutputFolder(HOME)
    present = [name for name in folder.ledger if (HOME / name).exists()]
    assert [name for name in present if not folder.is_ours(name)] == []
