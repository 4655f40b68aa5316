"""Writing files so that no reader ever meets half of one."""

import tempfile
from collections.abc import Mapping
from pathlib import Path


def write_atomically(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all files aside first, so that a full disk costs nothing; then swap each in, in order.

    The names are relative to `folder`, and may lead through folders that do not exist yet.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".staging-") as staging:
        drafts = {}
        for number, (name, content) in enumerate(files.items()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            drafts[name] = Path(staging, str(number))
            drafts[name].write_bytes(content)
        for name, draft in drafts.items():
            draft.replace(folder / name)
