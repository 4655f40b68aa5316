"""A disk cache keyed on content: arguments, weights, our source and the libraries' versions.

A call is cached only if the key can describe all that decides its result. The behaviour of a
foreign class, a function or a hook may rest on any state of the program, so such calls always run.
"""

import dataclasses
import functools
import hashlib
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd
import torch

from xai_utils._support.paths import DEVICE, LAYERS, PACKAGE, cache_folder

LIBRARIES = ("torch", "numpy", "scipy", "pandas", "scikit-learn", "captum", "shap", "lime")
TRUSTED = ("torch.nn.modules.", "sklearn.ensemble.", "sklearn.tree.", "xai_utils.")
LOADED = {path: path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))}
PLAIN = (str, int, float, np.generic, np.dtype, torch.dtype, torch.device)
P = ParamSpec("P")
R = TypeVar("R")


class Opaque(Exception):
    """An argument whose content does not fix its behaviour."""


@functools.cache
def files_used(module: str) -> list[Path]:
    """The source files that a module of this package may use: its layer's and those below it."""
    layer = module.split(".")[1]
    usable = LAYERS[: LAYERS.index(layer) + 1]
    return [path for path in LOADED if Path(path.relative_to(PACKAGE).parts[0]).stem in usable]


def _feed(digest: Any, value: Any) -> None:
    kind = type(value)
    digest.update(f"<{kind.__name__}>".encode())
    if value is None or isinstance(value, PLAIN):
        digest.update(repr(value).encode())
    elif isinstance(value, torch.Tensor) and value.dtype != torch.bfloat16:
        _feed(digest, (value.device.type, value.detach().cpu().numpy()))
    elif isinstance(value, np.ndarray) and value.dtype.names:  # its padding bytes are arbitrary
        _feed(digest, {name: value[name] for name in value.dtype.names})
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        _feed(digest, (value.dtype, value.shape))
        digest.update(_array_digest(value))
    elif isinstance(value, pd.DataFrame):
        _feed(digest, (list(value.columns), value.to_numpy()))
    elif isinstance(value, list | tuple | set | dict):
        items = sorted(value) if isinstance(value, set) else value
        digest.update(str(len(items)).encode())
        for item in value.items() if isinstance(value, dict) else items:
            _feed(digest, item)
    elif kind.__module__.startswith(TRUSTED):
        _feed(digest, (kind.__module__, _source(kind.__module__), _state(value)))
    else:
        raise Opaque(kind.__name__)


def _array_digest(array: np.ndarray) -> bytes:
    """An array that is the whole of a bytes object cannot change, so it is hashed only once."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, bytes) and len(owner) == array.nbytes > 2**20 and array.flags.c_contiguous:
        return _bytes_digest(owner)
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


@functools.lru_cache(maxsize=4)
def _bytes_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _state(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    # `training` is overridden by every call; `_flat_weight_refs` points at a layer's own weights.
    if not isinstance(state := value.__getstate__(), dict):
        raise Opaque(type(value).__name__)
    filled = (
        (k, v) for k, v in state.items() if not isinstance(v, dict | set) or v
    )  # most hold no hooks
    return {k: v for k, v in filled if k not in ("training", "_flat_weight_refs")}


def _source(module: str) -> str:
    """A hash of the source as imported and as now on disk: either may be the code that runs."""
    digest = hashlib.sha256()
    for path in files_used(module) if module.startswith("xai_utils.") else []:
        digest.update(LOADED[path] + path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _versions() -> list[str]:
    return [version(name) for name in LIBRARIES]


def _read(path: Path) -> Any:
    content = path.read_bytes()
    if hashlib.sha256(content[32:]).digest() != content[:32]:
        raise OSError(f"{path.name} is damaged")
    return pickle.loads(content[32:])


def _write(path: Path, result: Any) -> None:
    content = pickle.dumps(result, protocol=5)  # which keeps read-only arrays read-only
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # a model holds its training cases
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)


def cached(function: Callable[P, R]) -> Callable[P, R]:
    """Keep the results of one of this package's functions on disk, unless XAI_CACHE=off."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        digest, path = hashlib.sha256(), None
        if os.environ.get("XAI_CACHE") != "off":
            with suppress(Opaque):
                _feed(digest, (call.arguments, _source(function.__module__), _versions()))
                _feed(digest, os.environ.get(DEVICE) or None)
                path = cache_folder() / function.__name__ / digest.hexdigest()
        if path is None:
            return function(*args, **kwargs)
        with suppress(OSError):
            return _read(path)
        result = function(*args, **kwargs)
        with suppress(OSError):  # a full or read-only disk must not cost the result
            _write(path, result)
        return result

    return wrapper
