"""Progress bars that appear only for long work."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from xai_utils._support.environment import FIGURES_VARIABLE as RUNNER


def progress(items: Iterable[Any] | None, label: str, total: int | None = None) -> tqdm:
    """A bar after two seconds. Under the runner it goes to the terminal, not into the notebook."""
    where = {"file": sys.__stdout__, "position": 1, "disable": None} if RUNNER in os.environ else {}
    return tqdm(items, label, total, delay=2, leave=False, **where)
