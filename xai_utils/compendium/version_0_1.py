"""Telling edited notebooks from unedited ones, in the folders that version 0.1 wrote."""

import hashlib
import json

import nbformat

from xai_utils.compendium.notebook import PORTABLE_METADATA, authored

AUDIT_LEDGER = ".audit.json"  # like today's ledger, but with the hash of a notebook's bytes
# Its `run` and `init` kept no ledger. This is how the SHA-256 of each notebook's cells begins.
NOTEBOOKS = {
    "01_data.ipynb": "b52419aa51adf5af",
    "02_training.ipynb": "8e189a3b840d4247",
    "03_attribution.ipynb": "dbbc9dce2d3c7a6c",
    "04_perturbation.ipynb": "aadd188019c0ebae",
    "05_faithfulness.ipynb": "c8321a5fb3d63488",
    "06_sensitivity.ipynb": "a552e5ea969308c1",
    "07_vibi.ipynb": "b94ffc59498b2ab0",
    "08_conceptshap.ipynb": "2517d0a21f693bc7",
    "09_global.ipynb": "fe461636eceb0de2",
    "10_findings.ipynb": "1f23bbee77a549a9",
    "audit.ipynb": "c0112b1c4e39d242",
}


def is_edited(name: str, content: bytes, source: bytes) -> bool:
    """Whether a notebook has neither the cells that it came with nor those of `source`."""
    cells = authored(content, but_for_tag="injected-parameters")
    if name not in NOTEBOOKS or cells == authored(source):
        return False
    return not hashlib.sha256(cells).hexdigest().startswith(NOTEBOOKS[name])


def as_an_audit_wrote_it(content: bytes) -> bytes:
    """The bytes of an audit's notebook, without the metadata that Jupyter has added since."""
    try:
        notebook = nbformat.v4.to_notebook(json.loads(content))
        notebook.metadata = PORTABLE_METADATA
        for cell in notebook.cells:
            tags = cell.metadata.get("tags")
            cell.metadata = {"tags": tags} if tags else {}
        return nbformat.v4.writes(notebook).encode()
    except (ValueError, LookupError, TypeError, AttributeError):
        return content
