"""Imports run one way: a module uses only its own layer and those before it."""

import subprocess
import sys

from xai_utils.cache import LOADED, modules_used

LAYERS = [
    "paths checks progress cache devices parallel",
    "datasets readers sheets numerals tables loading",
    "columns classifier architectures descent training",
    "units baselines game coalitions shapley",
    "removal rules recurrent propagation gradients bottleneck approximator learned attribution",
    "splitting completeness discovery tcav concepts",
    "evaluation stats significance stability perturbation rationales subject",
    "plots comparison answer outputs chapter report",
    "parameters kernel runner cli",
]
LAYER = {module: k for k, layer in enumerate(LAYERS) for module in layer.split()}


def test_every_module_has_a_layer_and_imports_from_no_later_one():
    assert LAYER.keys() == LOADED.keys() - {"__init__"}
    upward = [(m, used) for m in LAYER for used in modules_used(m) if LAYER[used] > LAYER[m]]
    assert upward == []


def test_the_command_starts_without_torch():
    code = "import sys, xai_utils.cli; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
