"""The environment variables that the package reads."""

import os

DEVICE_VARIABLE = "XAI_DEVICE"  # where torch computes, unless a call says
CACHE_VARIABLE = "XAI_CACHE"  # the cache's folder, or "off"
OWN_DATA_VARIABLE = "XAI_CACHE_OWN_DATA"  # "on" also caches work on data that is not public
CACHE_LIMIT_VARIABLE = "XAI_CACHE_GIB"  # the most that the cache may hold

# The runner sets these two in its kernels.
FIGURES_VARIABLE = "XAI_FIGURES"  # the folder that takes the notebook's outputs
EARLIER_VARIABLE = "XAI_EARLIER"  # the folder with the outputs of the notebooks before it

JUPYTER_VARIABLE = "JPY_PARENT_PID"  # Jupyter sets it in every kernel

YES = ("on", "1", "true", "yes")
NO = ("off", "0", "false", "no", "none")


def says_yes(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in YES


def says_no(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in NO
