"""Progress bars that appear only for long work."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

RUNNER = "XAI_FIGURES"  # set in the runner's kernels, to the folder that takes their outputs


def progress(items: Iterable[Any] | None, label: str, total: int | None = None) -> tqdm:
    """A bar after two seconds. Under the runner it goes to the terminal, not into the notebook."""
    where = {"file": sys.__stderr__, "position": 1, "disable": None} if RUNNER in os.environ else {}
    return tqdm(items, label, total, delay=2, leave=False, **where)
