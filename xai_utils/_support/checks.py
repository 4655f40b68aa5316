"""Checks of arguments, with errors that name the cause."""

import difflib
from collections.abc import Iterable
from numbers import Integral

import numpy as np

GIB = 1024**3
MAX_BYTES = 2 * GIB
MOST_CHOICES_LISTED = 30
LEAST_SIMILARITY = 0.5  # of a misspelt name to the one that is suggested


def check_choice(kind: str, name: object, known: Iterable[str]) -> str:
    """`name` if it is known; otherwise an error with the nearest known one."""
    names = list(known)
    if isinstance(name, str) and name in names:
        return name
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=LEAST_SIMILARITY)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f" Choose from: {', '.join(names)}." if len(names) <= MOST_CHOICES_LISTED else ""
    raise ValueError(f"Unknown {kind} {name!r}.{hint}{listed}")


def check_integer(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_case_shape(name: str, x: np.ndarray, hint: str = "") -> None:
    """Refuse all but a table, series or images of numbers."""
    if x.dtype.kind not in "biuf" or not 2 <= x.ndim <= 4 or not x.size:
        raise ValueError(
            f"{name} must be numbers of shape (cases, features), (cases, channels, time) or "
            f"(cases, channels, height, width), not {x.dtype} of shape {x.shape}.{hint}"
        )


def check_no_infinity(name: str, x: np.ndarray) -> None:
    infinite = np.isinf(x)
    if infinite.any():
        first_case = np.argwhere(infinite)[0, 0]
        raise ValueError(f"{name} holds an infinity, first in case {first_case}.")


def check_size(name: str, size: int, most: int = MAX_BYTES) -> None:
    """Refuse more than `most` bytes."""
    if size > most:
        raise ValueError(f"{name} takes {size / GIB:.2f} GiB; the limit is {most / GIB:g} GiB.")
