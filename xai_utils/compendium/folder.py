"""An output folder, with the one record of what `run`, `audit` and `init` wrote there.

A file is replaced or removed only if the record shows that it is ours, and as we left it.
"""

import hashlib
import json
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from xai_utils._support.files import write_atomically
from xai_utils.compendium.notebook import authored
from xai_utils.compendium.version_0_1 import AUDIT_LEDGER, as_an_audit_wrote_it

LEDGER = ".xai-compendium.json"  # for each file, the SHA-256 of the versions that are ours
LEDGER_KEY = "xai-compendium"
SET_ASIDE = "replaced"


def fingerprint(name: str, content: bytes) -> str:
    """Of a file's bytes; of a notebook, only of what a person wrote in it."""
    return _sha256(authored(content) if name.endswith(".ipynb") else content)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class OutputFolder:
    """Files are named by their paths within it, with forward slashes.

    The ledger is read when the object is made, so make a new one after long work.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = _read_ledger(path / AUDIT_LEDGER) | _read_ledger(path / LEDGER)

    def recorded_in(self, folder: str) -> list[str]:
        """The recorded files directly in one folder. "" is the top."""
        return [name for name in self.ledger if name.rpartition("/")[0] == folder]

    def is_ours(self, name: str) -> bool:
        path = self.path / name
        if name not in self.ledger or path.is_symlink() or not path.is_file():
            return False
        content = path.read_bytes()
        if fingerprint(name, content) in self.ledger[name]:
            return True
        is_notebook = name.endswith(".ipynb")
        return is_notebook and _sha256(as_an_audit_wrote_it(content)) in self.ledger[name]

    def holds(self, name: str, content: bytes) -> bool:
        """Whether the file already has this content, so that writing it can lose nothing."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return False
        return fingerprint(name, path.read_bytes()) == fingerprint(name, content)

    def problems(self, names: Iterable[str], safe: Collection[str] = ()) -> list[str]:
        """All that stands in the way of writing these files. `safe` ones need not be ours."""
        paths = {name: self.path / name for name in sorted(set(names))}
        folders = {_nearest_existing(path.parent) for path in [self.path / LEDGER, *paths.values()]}
        found = [problem for problem in map(_why_not_writable, sorted(folders)) if problem]
        for name, path in paths.items():
            is_taken = path.is_symlink() or path.exists()
            if is_taken and name not in safe and not self.is_ours(name):
                found.append(
                    f"{path} was not written by an audit or a run, or has been edited since, so it "
                    "will not be overwritten. Move it, or choose another --out."
                )
        return found

    def write(self, files: Mapping[str, bytes], unrecorded: Collection[str] = ()) -> None:
        """Write files that `problems` has cleared. The `unrecorded` ones do not become ours."""
        for name, content in files.items():
            if name in unrecorded:
                continue
            versions = {fingerprint(name, content)}
            if self.is_ours(name):  # it stays ours, in case the writing stops halfway
                versions.add(fingerprint(name, (self.path / name).read_bytes()))
            self.ledger[name] = sorted(versions)
        ledger = json.dumps({LEDGER_KEY: self.ledger}, indent=1, sort_keys=True)
        write_atomically(self.path, {LEDGER: f"{ledger}\n".encode(), **files})

    def remove_ours(self, names: Iterable[str]) -> None:
        """Remove those of the files that are as we left them."""
        for name in names:
            if self.is_ours(name):
                (self.path / name).unlink()
                del self.ledger[name]
        self.write({})

    def set_aside(self, names: Collection[str]) -> Path | None:
        """Copy files of doubtful origin to a new folder, which is returned."""
        if not names:
            return None
        (self.path / SET_ASIDE).mkdir(exist_ok=True)
        copies = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_"), dir=self.path / SET_ASIDE)
        write_atomically(Path(copies), {name: (self.path / name).read_bytes() for name in names})
        return Path(copies)


def _read_ledger(path: Path) -> dict[str, list[str]]:
    if not path.is_file():
        return {}
    try:
        entries = dict(json.loads(path.read_bytes())[LEDGER_KEY])
        ledger = {name: list(versions) for name, versions in entries.items()}
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is not a record of ours: choose another --out.") from None
    return ledger


def _nearest_existing(path: Path) -> Path:
    return next(place for place in [path, *path.parents] if place.is_symlink() or place.exists())


def _why_not_writable(folder: Path) -> str | None:
    """Found by trying, since permissions alone do not show a read-only disk."""
    if not folder.is_dir():
        return f"{folder} must be a folder, but is a file. Choose another --out."
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"Nothing can be written in {folder} ({error.strerror}). Choose another --out."
    return None
