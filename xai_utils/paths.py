"""Where the bundled files and the cache are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
# A wheel holds data/ and notebooks/ inside the package; a checkout holds them beside it.
HOME = PACKAGE if (PACKAGE / "data").is_dir() else PACKAGE.parent


def cache_folder() -> Path:
    """$XAI_CACHE, or the user's cache folder. Its content can be deleted at any time."""
    return Path(os.environ.get("XAI_CACHE") or platformdirs.user_cache_dir("xai-compendium"))
