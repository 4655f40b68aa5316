"""Explain a classifier, and measure whether the explanation can be trusted.

Names load on first use, so that the command starts without importing torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
