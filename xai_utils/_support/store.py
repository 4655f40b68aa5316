"""The cache's files: one checked pickle a result, within a limit on their total size."""

import hashlib
import math
import os
import pickle
from contextlib import suppress
from pathlib import Path

from xai_utils._support.checks import GIB
from xai_utils._support.environment import CACHE_LIMIT_VARIABLE
from xai_utils._support.files import write_atomically

SUFFIX = ".xai-result"  # no file without it is ever removed
CHECKSUM_BYTES = hashlib.sha256().digest_size
DEFAULT_LIMIT_GIB = 4
# Trimming leaves this share of the limit free, so that the folder is not listed at every write.
HEADROOM = 0.1

# For a folder and a limit: the bytes that this process may still write before it must trim.
_room: dict[tuple[Path, int], float] = {}


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get(CACHE_LIMIT_VARIABLE) or DEFAULT_LIMIT_GIB
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * GIB)
    raise ValueError(f"{CACHE_LIMIT_VARIABLE} must be a number of GiB, such as 0.5, not {text!r}.")


class Entry:
    """The place of one result."""

    def __init__(self, folder: Path, function: str, key: str) -> None:
        self.folder = folder
        self.path = folder / function / f"{key}{SUFFIX}"
        self.limit = size_limit()

    def read(self) -> object:
        """Raises OSError if the entry is absent or damaged."""
        content = self.path.read_bytes()
        checksum = content[:CHECKSUM_BYTES]
        pickled = content[CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() != checksum:
            raise OSError(f"{self.path.name} is damaged")
        with suppress(OSError):  # the cache may be read-only
            os.utime(self.path)  # marks it as recently used
        return pickle.loads(pickled)

    def write(self, result: object) -> None:
        pickled = pickle.dumps(result, protocol=5)  # which keeps read-only arrays read-only
        content = hashlib.sha256(pickled).digest() + pickled
        if len(content) > (1 - HEADROOM) * self.limit:
            return
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path.parent, {self.path.name: content})
        room = _room.get((self.folder, self.limit), 0) - len(content)
        if room < 0:
            _trim(self.folder, (1 - HEADROOM) * self.limit)
            room = HEADROOM * self.limit
        _room[self.folder, self.limit] = room


def _trim(folder: Path, most_bytes: float) -> None:
    """Keep the most recently used entries that fit."""
    statuses = {}
    for path in folder.glob(f"*/*{SUFFIX}"):
        with suppress(FileNotFoundError):  # another process is trimming too
            statuses[path] = path.stat()
    total = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns, reverse=True):
        total += statuses[path].st_size
        if total > most_bytes:
            path.unlink(missing_ok=True)
