"""One notebook through papermill, in a kernel of the calling interpreter."""

import logging
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from xai_utils._support.environment import FIGURES_VARIABLE as RUNNER
from xai_utils.compendium.publish import Result

KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
BAD_INPUT = ("ValueError", "TypeError", "FileNotFoundError")


class NotebookFailed(Exception):
    """A run that stopped. The outputs of the last good run are still in place."""

    def __init__(self, message: str, kind: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.kind, self.reason = kind, reason

    def briefly(self) -> Exception:
        """The cause alone, on one line, for those who did not write the notebook."""
        reason = " ".join(self.reason.split())
        if self.kind in BAD_INPUT:
            return ValueError(reason)
        return NotebookFailed(f"{self.kind}: {reason}") if self.kind else self


def _this_python(env: dict[str, str]) -> type[AsyncKernelManager]:
    """Whatever kernel a notebook names, it gets the interpreter that is running now."""
    # Without capture, the kernel's real stdout can carry progress to the terminal. Its real stderr
    # has only the noise of libraries that shut down.
    options = ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", *options]
    escaped = {name: value.replace("$", "$$") for name, value in env.items()}  # else expanded

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=argv, language="python", env=escaped)

        async def start_kernel(self, **settings: Any) -> None:  # type: ignore[override]
            await super().start_kernel(stdout=sys.__stderr__, stderr=DEVNULL, **settings)

    return Manager


def execute(name: str, source: bytes, parameters: dict[str, Any], env: dict[str, str]) -> Result:
    """It writes nowhere but in the cache and a temporary folder."""
    # It calls a parameter of type `X | None` unknown. The names have been checked already.
    logging.getLogger("papermill").setLevel(logging.ERROR)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as saved:
        try:
            notebook = papermill.execute_notebook(
                nbformat.reads(source.decode(), 4),
                None,
                parameters,
                kernel_name="python3",
                language="python",
                kernel_manager_class=_this_python(env | {RUNNER: saved}),
                progress_bar={"desc": name, "leave": False, "disable": None},
            )
        except papermill.PapermillExecutionError as error:
            code = "\n".join(f"    {line}" for line in error.source.splitlines())
            where = f"{name} failed in cell In [{error.exec_count}]:\n{code}"
            message = f"{where}\n{error.ename}: {error.evalue}"
            raise NotebookFailed(message, error.ename, error.evalue) from None
        except DeadKernelError:
            message = f"{name} failed: its kernel died, perhaps out of memory."
            raise NotebookFailed(message) from None
        files = {path.name: path.read_bytes() for path in sorted(Path(saved).iterdir())}
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if any(output.output_type == "error" for cell in code_cells for output in cell.outputs):
        raise NotebookFailed(f"{name} exited before its last cell.")  # papermill allows exit(0)
    cell_seconds = [round(cell.metadata.papermill.duration, 2) for cell in code_cells]
    return Result(_portable(notebook), files, time.perf_counter() - start, cell_seconds)


def _portable(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Without this machine's kernel, paths and clock."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata = {
            k: v for k, v in cell.metadata.items() if v and k not in ("papermill", "execution")
        }
    return notebook
