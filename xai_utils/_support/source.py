"""A hash of the package's source, so that no cached result outlives the code that made it."""

import functools
import hashlib
import os
from pathlib import Path

from xai_utils._support.paths import LAYERS, PACKAGE


def _hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


AS_IMPORTED = {path: _hash_file(path) for path in sorted(PACKAGE.rglob("*.py"))}


def layer_of(module: str) -> int:
    """The place in LAYERS of one of the package's modules."""
    return LAYERS.index(module.split(".")[1])


@functools.cache
def files_up_to(layer: int) -> list[Path]:
    """The source files that code in a layer may use: its own and those below it."""
    usable = LAYERS[: layer + 1]
    return [path for path in AS_IMPORTED if Path(path.relative_to(PACKAGE).parts[0]).stem in usable]


def source_digest(layer: int) -> bytes:
    """Covers the source as imported and as now on disk: either may be the code that runs."""
    return _digest_while_unchanged(layer, tuple(map(_stamp, files_up_to(layer))))


def _stamp(path: Path) -> tuple[int, int] | None:
    """What changes when a file is saved. None for a file that has been removed."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size


@functools.cache
def _digest_while_unchanged(layer: int, stamps: tuple[tuple[int, int] | None, ...]) -> bytes:
    digest = hashlib.sha256()
    for path, stamp in zip(files_up_to(layer), stamps, strict=True):
        digest.update(AS_IMPORTED[path])
        if stamp is not None:
            digest.update(_hash_file(path))
    return digest.digest()
