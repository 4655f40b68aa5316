"""The layout of a run: notebooks/, figures/ with one folder a notebook, their index and record."""

import csv
import json
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

PROFILES = ("quick", "full")
MANIFEST = "captions.csv"
RECORD = "run.json"
RECORDED = (
    "xai-compendium", "torch", "numpy", "scipy", "pandas", "scikit-learn",
    "captum", "shap", "lime", "matplotlib", "papermill",
)  # fmt: skip


def captions(folder: Path) -> dict[str, str]:
    """The files that a notebook saved in its folder."""
    if not (folder / MANIFEST).is_file():
        return {}
    with (folder / MANIFEST).open(encoding="utf-8", newline="") as file:
        return {Path(row["file"]).name: row["caption"] for row in csv.DictReader(file)}


def publish(notebook: Path, saved: Path, out: Path, record: dict[str, Any]) -> None:
    """Move a finished notebook and what it saved into `out`, and bring the index up to date.

    Each file is replaced in one step. Of the others, only the notebook's former outputs go.
    """
    folder = out / "figures" / notebook.stem
    folder.mkdir(parents=True, exist_ok=True)
    (out / "notebooks").mkdir(exist_ok=True)
    dropped = captions(folder).keys() - captions(saved).keys()
    for file in saved.iterdir():
        file.replace(folder / file.name)
    for name in dropped:
        (folder / name).unlink(missing_ok=True)
    notebook.replace(out / "notebooks" / notebook.name)
    versions = {"python": platform.python_version()} | {name: version(name) for name in RECORDED}
    _write(folder / RECORD, json.dumps(record | {"versions": versions}, indent=1) + "\n")
    _write(out / "figures" / "README.md", index(out / "figures"))


def index(figures: Path) -> str:
    lines = ["# Figures and tables", "", "Written by `xai-compendium run`."]
    for path in sorted(figures.glob(f"*/{RECORD}")):
        name, record = path.parent.name, json.loads(path.read_text(encoding="utf-8"))
        lines += [
            f"\n## {name}\n",
            f"From [{name}.ipynb](../notebooks/{name}.ipynb), {record['profile']} profile, in "
            f"{record['seconds']:.0f} s ([versions, parameters and timings]({name}/{RECORD})).\n",
            "| Output | Caption |\n|---|---|",
        ]
        for file, caption in captions(path.parent).items():
            cell = " ".join(caption.split()).replace("|", r"\|").replace("<", "&lt;")
            lines.append(f"| [{file}]({name}/{file}) | {cell} |")
    return "\n".join(lines) + "\n"


def _write(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".staging-") as folder:
        Path(folder, path.name).write_text(text, encoding="utf-8")
        Path(folder, path.name).replace(path)
