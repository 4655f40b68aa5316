"""Progress that appears only for long work, in the form that suits where it is read."""

import os
import sys
import time
from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, ClassVar, TypeVar

from tqdm import tqdm

from xai_utils._support.environment import FIGURES_VARIABLE, JUPYTER_VARIABLE

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

DELAY_SECONDS = 2
LOG_INTERVAL_SECONDS = 30
NOTEBOOK_INTERVAL_SECONDS = 0.5
LOG_FORMAT = "{desc}: {n_fmt} of {total_fmt} after {elapsed}"
T = TypeVar("T")


def progress(items: Iterable[T] | None, label: str, total: int | None = None) -> Iterable[T]:
    """The items, with a bar in a terminal or a notebook, and an occasional line in a log.

    Under the runner it goes to the runner's terminal or log, and not into the notebook.
    """
    if isinstance(items, Sized) and len(items) <= 1:  # a bar could never move
        return items
    under_runner = FIGURES_VARIABLE in os.environ
    stream = sys.__stdout__ if under_runner else sys.stderr
    # With `miniters`, tqdm never draws from a thread of its own.
    settings = {"file": stream, "delay": DELAY_SECONDS, "leave": False, "miniters": 1}
    if not under_runner and _running_cell() is not None:
        return _NotebookBar(items, label, total, mininterval=NOTEBOOK_INTERVAL_SECONDS, **settings)
    if stream is None or not stream.isatty():
        # Jupyter would show the lines of a kernel's worker processes as errors.
        is_silent = not under_runner and JUPYTER_VARIABLE in os.environ
        return _LogLines(items, label, total, bar_format=LOG_FORMAT, disable=is_silent, **settings)
    position = 1 if under_runner else None  # below the runner's own bar
    return tqdm(items, label, total, position=position, **settings)


def _running_cell() -> int | None:
    """The number of the cell that Jupyter is running, if this process is its kernel."""
    if "ipykernel" not in sys.modules:
        return None
    from IPython import get_ipython

    shell = get_ipython()
    if shell is None or not hasattr(shell, "kernel"):
        return None
    return shell.execution_count


class _LogLines(tqdm):
    """A whole line now and then. All bars share one clock, so that many of them are no flood."""

    last_line: ClassVar[float] = time.monotonic()

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        is_closing = msg == ""
        if not is_closing and time.monotonic() - _LogLines.last_line >= LOG_INTERVAL_SECONDS:
            print(self, file=self.fp, flush=True)
            _LogLines.last_line = time.monotonic()


class _NotebookBar(tqdm):
    """The bars of a cell share one output, which ends empty. On stderr they would look red."""

    lines: ClassVar[dict[int, str]] = {}
    output: ClassVar["DisplayHandle | None"] = None
    cell: ClassVar[int | None] = None

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        from IPython.display import display

        is_closing = msg == ""
        if _NotebookBar.cell != _running_cell():
            if is_closing:  # a bar that an interruption left open, in an earlier cell
                return
            _NotebookBar.cell = _running_cell()
            _NotebookBar.output = display({"text/plain": ""}, raw=True, display_id=True)
            self.lines.clear()
        if is_closing:
            self.lines.pop(id(self), None)
        else:
            self.lines[id(self)] = str(self)
        if self.output is not None:
            self.output.update({"text/plain": "\n".join(self.lines.values())}, raw=True)
