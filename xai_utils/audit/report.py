"""An audit's folder: report.html, the executed notebook, and what the notebook saved."""

import hashlib
import html
import json
from collections.abc import Iterable
from pathlib import Path

import nbformat

from xai_utils.compendium.publish import MANIFEST, Result, write

WRITTEN = ".audit.json"  # the SHA-256 of each file that an audit wrote here
MAIN = ("report.html", "audit.ipynb", "scores.csv", "attributions.csv")
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.55 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h2 {{ margin-top: 2.2rem; border-bottom: 1px solid #ddd }}
img {{ max-width: 100%; height: auto }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; font-size: 0.9rem }}
th, td {{ padding: 0.3rem 0.7rem; border-bottom: 1px solid #e4e4e4; text-align: left }}
em {{ color: #555 }}
</style></head><body><main>
{body}
</main></body></html>
"""


def page(notebook: nbformat.NotebookNode, title: str) -> str:
    """The prose and results alone: no code, no printed logs, and no cell tagged "guide"."""
    from nbconvert import HTMLExporter

    cells = [c.copy() for c in notebook.cells if "guide" not in c.metadata.get("tags", [])]
    for cell in cells:
        if cell.cell_type == "code":
            cell.outputs = [o for o in cell.outputs if o.output_type != "stream"]
    hidden = dict.fromkeys(["exclude_input", "exclude_anchor_links", "exclude_output_prompt"], True)
    exporter = HTMLExporter(template_name="basic", **hidden)
    body, _ = exporter.from_notebook_node(nbformat.from_dict({**notebook, "cells": cells}))
    return PAGE.format(title=html.escape(title), body=body)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _written(out: Path) -> dict[str, list[str]]:
    if not (out / WRITTEN).exists():
        return {}
    try:
        return dict(json.loads((out / WRITTEN).read_bytes())["xai-compendium"])
    except (ValueError, KeyError, TypeError):
        raise ValueError(
            f"{out / WRITTEN} is not an audit's record: choose another --out."
        ) from None


def check(out: Path, names: Iterable[str] = MAIN) -> None:
    """Refuse to replace anything but an audit's own files, as it left them."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out must be a folder, and {out} is a file.")
    written = _written(out)
    for path in (out / name for name in names):
        ours = path.is_file() and _digest(path.read_bytes()) in written.get(path.name, [])
        if path.is_symlink() or (path.exists() and not ours):
            raise ValueError(
                f"{path} was not written by an audit, or has been edited since, so it will not be "
                "overwritten. Move it, or choose another --out."
            )


def publish(result: Result, out: Path, title: str) -> None:
    files = {name: content for name, content in result.files.items() if name != MANIFEST}
    files["audit.ipynb"] = nbformat.writes(result.notebook).encode()
    files["report.html"] = page(result.notebook, title).encode()
    check(out, files)
    record = _written(out)
    for name, content in files.items():  # the old digests stay, in case this stops halfway
        record[name] = list(dict.fromkeys([*record.get(name, []), _digest(content)]))
    write(out, {WRITTEN: json.dumps({"xai-compendium": record}, indent=1).encode()} | files)
