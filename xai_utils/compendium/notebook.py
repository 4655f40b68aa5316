"""A notebook as a file: its portable form, and what counts as its content."""

import copy
import json

import nbformat
from nbformat import NotebookNode

PORTABLE_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
    "language_info": {"name": "python"},
}
TRACES_OF_A_RUN = ("papermill", "execution", "widgets")  # in the metadata: paths, clocks and state


def read_notebook(content: bytes) -> NotebookNode:
    return nbformat.reads(content.decode(), as_version=4)


def notebook_bytes(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()


def portable(notebook: NotebookNode) -> NotebookNode:
    """A copy without this machine's kernel, paths and clock."""
    notebook = copy.deepcopy(notebook)
    notebook.metadata.update(PORTABLE_METADATA)
    for metadata in [notebook.metadata, *(cell.metadata for cell in notebook.cells)]:
        for key in TRACES_OF_A_RUN:
            metadata.pop(key, None)
        if metadata.get("tags") == []:  # papermill gives every cell a list
            del metadata["tags"]
    return notebook


def authored(content: bytes, but_for_tag: str | None = None) -> bytes:
    """What a person wrote in a notebook: the same after Jupyter has saved or run it again.

    A file that is no notebook is returned whole.
    """
    try:
        cells = [cell for cell in json.loads(content)["cells"] if cell["source"]]
        cells = [cell for cell in cells if but_for_tag not in cell["metadata"].get("tags", [])]
        return json.dumps([_authored(cell) for cell in cells]).encode()
    except (ValueError, LookupError, TypeError, AttributeError):
        return content


def _authored(cell: dict) -> list[object]:
    source = "".join(cell["source"])  # a list of lines, or one string
    tags = sorted(cell["metadata"].get("tags", []))
    return [cell["cell_type"], source, tags, sorted(cell.get("attachments", {}))]
