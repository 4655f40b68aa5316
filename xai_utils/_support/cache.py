"""A disk cache keyed on content: arguments, weights, our source and the libraries' versions.

A call is cached only if the key can describe all that decides its result (see `content`), and if
its data is public (see `public`) or the user has asked for their own data to be cached too.
"""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import ParamSpec, TypeVar, cast

import numpy as np

from xai_utils._support.content import Block, Code, Opaque, parts
from xai_utils._support.environment import (
    CACHE_VARIABLE,
    DEVICE_VARIABLE,
    OWN_DATA_VARIABLE,
    says_no,
    says_yes,
)
from xai_utils._support.paths import cache_folder
from xai_utils._support.public import is_public, is_public_part, mark_result_public
from xai_utils._support.source import layer_of, source_digest
from xai_utils._support.store import Entry

LIBRARIES = ("torch", "numpy", "scipy", "pandas", "scikit-learn", "captum", "shap", "lime")
P = ParamSpec("P")
R = TypeVar("R")


def frozen_array(values: np.ndarray) -> np.ndarray:
    """A copy of an array of numbers that nothing can change, since a bytes object holds it.

    The cache hashes a large one only once, however many calls it is passed to.
    """
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def cached(function: Callable[P, R]) -> Callable[P, R]:
    """Keep the results of one of this package's functions on disk."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        key = _key(function.__module__, call.arguments)
        if key is None:
            return function(*args, **kwargs)
        entry = Entry(cache_folder(), function.__name__, key)
        with suppress(OSError):  # it is absent or damaged
            return _passed_on(cast(R, entry.read()), call.arguments)
        result = function(*args, **kwargs)
        with suppress(OSError):  # a full or read-only disk must not cost the result
            entry.write(result)
        return _passed_on(result, call.arguments)

    return wrapper


def _key(module: str, arguments: Mapping[str, object]) -> str | None:
    """None, as soon as it is known, for a call that is not to be cached."""
    if says_no(CACHE_VARIABLE):
        return None
    public_only = not says_yes(OWN_DATA_VARIABLE)
    words = [module, os.environ.get(DEVICE_VARIABLE, ""), *_library_versions()]
    top_layer = layer_of(module)
    try:
        for part in parts(arguments):
            if public_only and not is_public_part(part):
                return None
            if isinstance(part, Block):
                words.append(part.digest.hex())
            elif isinstance(part, Code):
                words.append(part.module)
                top_layer = max(top_layer, layer_of(part.module))
            else:
                words.append(part)
    except Opaque:
        return None
    return hashlib.sha256(repr(words).encode() + source_digest(top_layer)).hexdigest()


def _passed_on(result: R, arguments: Mapping[str, object]) -> R:
    """What is computed from public data alone is public too."""
    known_to_be_public = not says_yes(OWN_DATA_VARIABLE)  # or the call would have no key
    if known_to_be_public or is_public(arguments):
        mark_result_public(result)
    return result


@functools.cache
def _library_versions() -> list[str]:
    return [version(name) for name in LIBRARIES]
