"""Where the package, its bundled files and the cache are."""

import functools
import os
import tempfile
from pathlib import Path

import platformdirs

from xai_utils._support.environment import CACHE_VARIABLE, says_no, says_yes

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds data/ and notebooks/ inside the package; a checkout holds them beside it.
HOME = PACKAGE if (PACKAGE / "data").is_dir() else PACKAGE.parent
# The folders in import order. Each may use those before it, and none after it.
LAYERS = (
    "_support", "stats", "datasets", "models", "games", "shapley", "methods", "concepts",
    "evaluation", "plots", "compendium", "audit", "cli",
)  # fmt: skip


def cache_folder() -> Path:
    """$XAI_CACHE, or the user's cache folder. Its content can be deleted at any time.

    With the cache off, downloads still need a place: they get one that ends with the process.
    """
    if says_no(CACHE_VARIABLE):
        return Path(_temporary_folder().name)
    named = os.environ.get(CACHE_VARIABLE)
    if named and not says_yes(CACHE_VARIABLE):
        return Path(named).expanduser()
    return platformdirs.user_cache_path("xai-compendium")


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="xai-compendium-")
