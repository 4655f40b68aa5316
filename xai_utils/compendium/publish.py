"""The layout of a run: notebooks/, figures/ with one folder a notebook, their index and record."""

import csv
import json
import os
import platform
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nbformat

PROFILES = ("quick", "full")
MANIFEST = "captions.csv"
RECORD = "run.json"
CLAIMS = "claims.csv"
LAST = "_findings"  # the notebook that reads the others' tables, and gathers their claims
RECORDED = (
    "xai-compendium", "torch", "numpy", "scipy", "pandas", "scikit-learn",
    "captum", "shap", "lime", "matplotlib", "papermill",
)  # fmt: skip


@dataclass(frozen=True)
class Result:
    """An executed notebook with the files that it saved. It can travel between machines."""

    notebook: nbformat.NotebookNode
    files: dict[str, bytes]
    seconds: float
    cell_seconds: list[float]


def captions(folder: Path) -> dict[str, str]:
    """The files that a notebook saved in its folder."""
    if not (folder / MANIFEST).is_file():
        return {}
    with (folder / MANIFEST).open(encoding="utf-8", newline="") as file:
        return {Path(row["file"]).name: row["caption"] for row in csv.DictReader(file)}


def publish(name: str, result: Result, out: Path, record: dict[str, Any]) -> None:
    """Put a finished notebook and what it saved into `out`, and bring the index up to date.

    Of the other files there, only the notebook's former outputs go.
    """
    figures = out / "figures"
    former = captions(figures / name)
    versions = {"python": platform.python_version()} | {n: version(n) for n in RECORDED}
    record = record | {
        "seconds": round(result.seconds, 1),
        "cell_seconds": result.cell_seconds,
        "cores": os.cpu_count(),
        "versions": versions,
    }
    saved = result.files | {RECORD: f"{json.dumps(record, indent=1)}\n".encode()}
    files = {f"figures/{name}/{file}": content for file, content in saved.items()}
    files[f"notebooks/{name}.ipynb"] = f"{nbformat.writes(result.notebook)}\n".encode()
    if name.endswith(LAST) and CLAIMS in saved:
        files[f"figures/{CLAIMS}"] = saved[CLAIMS]
    write(out, files)
    for file in former.keys() - saved.keys():
        (figures / name / file).unlink(missing_ok=True)
    write(figures, {"README.md": index(figures).encode()})


def index(figures: Path) -> str:
    lines = ["# Figures and tables", "", "Written by `xai-compendium run`."]
    if (figures / CLAIMS).is_file():
        lines[-1] += f" [{CLAIMS}]({CLAIMS}) has every published claim with its verdict."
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


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all files aside first, so that a full disk costs nothing; then swap each in."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".staging-") as staging:
        drafts = {Path(staging, str(k)): folder / name for k, name in enumerate(files)}
        for (draft, final), content in zip(drafts.items(), files.values(), strict=True):
            final.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
        for draft, final in drafts.items():
            draft.replace(final)
