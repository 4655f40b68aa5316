"""Imports run one way: a module uses only its own folder and those before it."""

import ast
import subprocess
import sys
from pathlib import Path

from xai_utils._support.paths import LAYERS, PACKAGE

# A result draws itself through `plots`, which it imports only when asked to.
DRAWS_ITSELF = {("evaluation/comparison.py", "plots"), ("methods/explanation.py", "plots")}


def layers_imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            package, *rest = node.module.split(".")
            if package == "xai_utils":
                yield from rest[:1] or [alias.name for alias in node.names]


def test_every_module_has_a_layer_and_imports_from_no_later_one():
    upward = set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        name = path.relative_to(PACKAGE)
        own = LAYERS.index(Path(name.parts[0]).stem)
        upward |= {(name.as_posix(), u) for u in layers_imported(path) if LAYERS.index(u) > own}
    assert upward == DRAWS_ITSELF


def test_the_command_starts_without_torch():
    code = "import sys, xai_utils.cli; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
