"""Chapters, their claims, and the runner that executes them."""

import lazy_loader

# So that `xai.studies` is found before anything has imported it.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["studies"])
