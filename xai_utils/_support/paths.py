"""Where the bundled files and the cache are, and the variables that the runner sets."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds data/ and notebooks/ inside the package; a checkout holds them beside it.
HOME = PACKAGE if (PACKAGE / "data").is_dir() else PACKAGE.parent
# The folders in import order. Each may use those before it, and none after it.
LAYERS = (
    "_support", "stats", "datasets", "models", "games", "shapley", "methods", "concepts",
    "evaluation", "plots", "compendium", "audit", "cli",
)  # fmt: skip
DEVICE = "XAI_DEVICE"  # the default device
RUNNER = "XAI_FIGURES"  # in the runner's kernels: the folder that takes their outputs
EARLIER = "XAI_EARLIER"  # and the folder with the outputs of the notebooks before them


def cache_folder() -> Path:
    """$XAI_CACHE, or the user's cache folder. Its content can be deleted at any time."""
    return Path(os.environ.get("XAI_CACHE") or platformdirs.user_cache_dir("xai-compendium"))
