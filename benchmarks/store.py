"""What the parts share between runs, so that each can run alone."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import joblib

T = TypeVar("T")


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def shapiq_python(self) -> Path:
        return self.folder / "shapiq" / "bin" / "python"

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """A trained model or its true values, made once. `make bench` starts without any."""
        path = self.folder / "kept" / f"{name}.joblib"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part")
            joblib.dump(make(), unfinished)
            unfinished.replace(path)
        return joblib.load(path)
