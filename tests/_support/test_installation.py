"""The Pythons that the project installs on, and an installation outside the checkout."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
PYTHONS = [(3, minor, patch) for minor in range(9, 17) for patch in range(15)]


def admitted_by(requirement):
    allowed = SpecifierSet(requirement)
    return {python for python in PYTHONS if ".".join(map(str, python)) in allowed}


def supported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return admitted_by(project["requires-python"])


def test_every_pin_installs_on_every_supported_python():
    pins = set((ROOT / "pins.txt").read_text().lower().split())
    pythons = supported()
    assert (3, 11, 2) in pythons  # Debian 12's
    too_strict = {}
    for package in distributions():
        metadata = package.metadata
        requirement = metadata.get("Requires-Python") or ""
        is_pinned = f"{metadata['Name']}=={metadata['Version']}".lower() in pins
        if is_pinned and not pythons <= admitted_by(requirement):
            too_strict[metadata["Name"]] = requirement
    assert not too_strict, "Pin an older release of each, or narrow requires-python."


def test_the_makefile_admits_the_supported_pythons():
    (guard,) = re.findall(r"^SUPPORTED := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    admitted = {p for p in PYTHONS if eval(guard, {"sys": SimpleNamespace(version_info=p)})}
    assert admitted == supported()


@pytest.mark.slow
def test_a_wheel_works_in_an_empty_folder(tmp_path):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, site, ROOT], check=True)
    folder = tmp_path / "empty"
    folder.mkdir()

    def command(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        call = [site / "bin/xai-compendium", *arguments]
        return subprocess.check_output(call, cwd=folder, env=env, text=True)

    (site / "xai_utils/docs/marker.md").write_text("the installed copy")
    command("run", "01")
    table = "figures/01_data/overview.csv"
    assert (folder / "runs/quick" / table).read_bytes() == (ROOT / table).read_bytes()

    book = folder / "book"
    (book / "notebooks").mkdir(parents=True)
    (book / "notebooks/audit.ipynb").write_text("mine")
    assert "Kept your own notebooks/audit.ipynb" in command("init", "book")
    assert (book / "notebooks/audit.ipynb").read_text() == "mine"
    assert (book / "docs/marker.md").exists()
    laid_out = {path.name for path in book.glob("notebooks/*.ipynb")}
    assert laid_out == {path.name for path in ROOT.glob("notebooks/*.ipynb")}
