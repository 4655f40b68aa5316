"""Run the notebooks with papermill, each in a staging folder until it has succeeded."""

import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from .checks import choice
from .outputs import PROFILES, publish
from .parameters import declared
from .paths import HOME, RUNNER

KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


class NotebookFailed(Exception):
    """A run that stopped. The outputs of the last good run are still in place."""


@dataclass(frozen=True)
class Job:
    source: Path
    defaults: dict[str, Any]
    changed: dict[str, Any]


def plan(names: Sequence[str], profile: str, settings: Mapping[str, str]) -> list[Job]:
    """The notebooks to run, in order, with their checked parameters.

    They come from ./notebooks if it holds numbered ones, and otherwise from the installation.
    """
    choice("profile", profile, PROFILES)
    numbered = "notebooks/[0-9][0-9]_*.ipynb"
    paths = sorted(Path.cwd().glob(numbered)) or sorted(HOME.glob(numbered))
    short = {a: p.stem for p in paths for a in (p.stem[:2], p.stem[:2].lstrip("0"), p.stem[3:])}
    stems = [Path(name).name.removesuffix(".ipynb") for name in names]
    wanted = {choice("notebook", short.get(s.lower(), s), [p.stem for p in paths]) for s in stems}
    known = {p: declared(nbformat.read(p, 4)) for p in paths if p.stem in wanted or not names}
    if "profile" in settings:
        raise ValueError("Choose the profile with --profile, not with -p.")
    for name in settings:
        choice("parameter", name, sorted({n for found in known.values() for n in found}))
    jobs, given = [], {"profile": profile, **settings}
    for path, found in known.items():
        values = {name: found[name].parse(text) for name, text in given.items() if name in found}
        changed = {name: value for name, value in values.items() if value != found[name].default}
        jobs.append(Job(path, {name: p.default for name, p in found.items()}, changed))
    return jobs


def destination(jobs: list[Job], profile: str, out: Path | None) -> Path:
    """Only a full run with the notebooks' own parameters may replace the committed results."""
    home = jobs[0].source.parent.parent
    regenerates = profile == "full" and not any(job.changed for job in jobs)
    if out is None:
        return home if regenerates and home == Path.cwd() else Path.cwd() / "runs" / profile
    if out.resolve() == home.resolve() and not regenerates:
        raise ValueError(
            f"--out {out} would put this run over the committed results of a full one."
        )
    return out.resolve()


def _this_python(env: dict[str, str]) -> type[AsyncKernelManager]:
    """Whatever kernel a notebook names, it gets the interpreter that is running now."""
    # Without capture, what the kernel writes to its real stderr (progress) reaches the terminal.
    options = ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", *options]
    escaped = {name: value.replace("$", "$$") for name, value in env.items()}  # else expanded

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=argv, language="python", env=escaped)

    return Manager


def execute(job: Job, profile: str, out: Path) -> float:
    """Run one notebook and publish it in `out`. Returns the seconds that it took."""
    name, start, source = job.source.stem, time.perf_counter(), job.source.read_bytes()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".staging-") as staging:
        saved, result = Path(staging, "figures"), Path(staging, job.source.name)
        saved.mkdir()
        try:
            notebook = papermill.execute_notebook(
                nbformat.reads(source.decode(), 4),
                None,
                job.changed,
                kernel_name="python3",
                language="python",
                kernel_manager_class=_this_python({RUNNER: str(saved)}),
                progress_bar={"desc": name, "leave": False, "disable": None},
            )
        except papermill.PapermillExecutionError as error:
            raise NotebookFailed(_describe(name, error)) from None
        except DeadKernelError:
            raise NotebookFailed(
                f"{name} failed: its kernel died, perhaps out of memory."
            ) from None
        if any(o.output_type == "error" for c in notebook.cells for o in c.get("outputs", [])):
            raise NotebookFailed(f"{name} exited before its last cell.")  # papermill allows exit(0)
        seconds = time.perf_counter() - start
        cells = [
            round(c.metadata.papermill.duration, 2) for c in notebook.cells if c.cell_type == "code"
        ]
        nbformat.write(_portable(notebook), result)
        if out == job.source.parent.parent and job.source.read_bytes() != source:
            raise NotebookFailed(f"{name} was edited while it ran, so it is not replaced.")
        record = {
            "profile": profile,
            "parameters": job.defaults | job.changed,
            "seconds": round(seconds, 1),
            "cell_seconds": cells,
            "cores": os.cpu_count(),
        }
        publish(result, saved, out, record)
    return seconds


def _describe(name: str, error: papermill.PapermillExecutionError) -> str:
    code = "\n".join(f"    {line}" for line in error.source.splitlines())
    return f"{name} failed in cell In [{error.exec_count}]:\n{code}\n{error.ename}: {error.evalue}"


def _portable(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Without this machine's kernel, paths and clock."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata = {
            k: v for k, v in cell.metadata.items() if v and k not in ("papermill", "execution")
        }
    return notebook
