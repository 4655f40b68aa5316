"""An audit's folder: report.html, the executed notebook, and what the notebook saved."""

import copy
import html
from pathlib import Path

from nbformat import NotebookNode

from xai_utils._support.paths import HOME
from xai_utils.compendium.execute import Result
from xai_utils.compendium.folder import OutputFolder
from xai_utils.compendium.layout import MANIFEST, captions
from xai_utils.compendium.notebook import notebook_bytes

REPORT = "report.html"
NOTEBOOK = "audit.ipynb"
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


def page(notebook: NotebookNode, title: str) -> str:
    """The prose and results alone: no code, no printed logs, and no cell tagged "guide"."""
    from nbconvert import HTMLExporter

    shown = copy.deepcopy(notebook)
    shown.cells = [cell for cell in shown.cells if "guide" not in cell.metadata.get("tags", [])]
    for cell in shown.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_anchor_links=True,
        exclude_output_prompt=True,
    )
    body, _ = exporter.from_notebook_node(shown)
    return PAGE.format(title=html.escape(title), body=body)


def check(out: Path) -> None:
    """Name all that would stop an audit from being published here, before it runs."""
    folder = OutputFolder(out)
    usual_outputs = captions(HOME / "figures/audit")
    problems = folder.problems([REPORT, NOTEBOOK, *usual_outputs, *folder.recorded_in("")])
    if problems:
        raise ValueError("\n".join(problems))


def publish(result: Result, out: Path, title: str) -> None:
    """Write an audit, and remove what an earlier one wrote and this one does not."""
    files = {name: content for name, content in result.files.items() if name != MANIFEST}
    files[NOTEBOOK] = notebook_bytes(result.notebook)
    files[REPORT] = page(result.notebook, title).encode()
    folder = OutputFolder(out)
    problems = folder.problems(files)
    if problems:
        raise FileExistsError("\n".join(["The audit ran, but:", *problems]))
    folder.write(files)
    folder.remove_ours(set(folder.recorded_in("")) - files.keys())
