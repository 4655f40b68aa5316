"""A notebook's parameters, and their values from a command line.

papermill only warns of an unknown name, and passes "false" as text. So each parameter is declared
with a type in the cell tagged `parameters`, and values are checked here before anything runs.
"""

import ast
import math
from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # the annotation, without "| None"
    default: Any

    def parse(self, text: str) -> Any:
        """A list is written with commas. Text stays text, whatever it looks like."""
        try:
            if self.kind.startswith("list"):
                items = [item.strip().strip("'\"") for item in text.strip("[]").split(",")]
                return [_scalar(self.kind[5:-1], item) for item in items if item]
            return _scalar(self.kind, text)
        except (ValueError, KeyError):
            raise ValueError(f"Parameter {self.name} takes {self.kind}, not {text!r}.") from None


def _scalar(kind: str, text: str) -> Any:
    if kind == "bool":
        return TRUTH[text.lower()]
    if kind in ("int", "float") and not math.isfinite(float(text)):
        raise ValueError(text)
    return {"int": int, "float": float}.get(kind, str)(text)


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The assignments of the parameters cell. One with no annotation has its default's type."""
    cells = [c for c in notebook.cells if "parameters" in c.metadata.get("tags", [])]
    found = {}
    for line in ast.parse(cells[0].source).body if cells else []:
        if isinstance(line, ast.AnnAssign | ast.Assign) and line.value is not None:
            default = ast.literal_eval(line.value)
            if isinstance(line, ast.AnnAssign):
                name, kind = ast.unparse(line.target), ast.unparse(line.annotation)
            else:
                name, kind = ast.unparse(line.targets[0]), type(default).__name__
            found[name] = Parameter(name, kind.removesuffix(" | None"), default)
    return found
