"""Taking a value apart into all that decides its behaviour: settings, data and our own code.

The behaviour of a foreign class, a closure or a hook may rest on any state of the program. Such a
value cannot be taken apart, and is `Opaque`.
"""

import dataclasses
import datetime
import functools
import hashlib
import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, MappingProxyType, NoneType
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch

OURS = "xai_utils."
# Objects from these modules do what their attributes say, and nothing else.
TRUSTED = (OURS, "torch.nn.modules.", "sklearn.ensemble.", "sklearn.tree.")
# `training` is overridden by every call; `_flat_weight_refs` points at a layer's own weights.
IGNORED_ATTRIBUTES = ("training", "_flat_weight_refs")
# Values that `repr` describes in full.
SCALARS = (
    NoneType, str, bytes, int, float, range, datetime.date, datetime.timedelta, type(pd.NA),
    np.generic, np.dtype, torch.dtype, torch.device,
)  # fmt: skip
MAPPINGS = (dict, OrderedDict, MappingProxyType)
SEQUENCES = (list, tuple, torch.Size)
HASH_ONCE_ABOVE_BYTES = 2**20
# The names that lead to a value, such as ("setup", "background").
Place: TypeAlias = tuple[str, ...]


class Opaque(Exception):
    """A value whose content does not fix its behaviour."""


@dataclass(frozen=True)
class Code:
    """A class or function of this package, which brings its module's source into play."""

    module: str


@dataclass(frozen=True, eq=False)
class Block:
    """A block of data: cases, weights or results."""

    values: np.ndarray | pd.DataFrame | list[object] | tuple[object, ...]
    place: Place

    @functools.cached_property
    def digest(self) -> bytes:
        if isinstance(self.values, np.ndarray):
            layout = f"{self.values.dtype.str}{self.values.shape}"
            return layout.encode() + _hash_array(self.values)
        if isinstance(self.values, pd.DataFrame):
            return _hash_frame(self.values)
        return hashlib.sha256(repr(self.values).encode()).digest()


Part: TypeAlias = str | Code | Block


def parts(value: object, place: Place = ()) -> Iterator[Part]:
    """The parts of a value. Two values with equal parts behave alike."""
    kind = type(value)
    yield kind.__qualname__
    if isinstance(value, SCALARS):
        yield repr(value)
    elif isinstance(value, np.ndarray | torch.Tensor):
        yield from _array_parts(value, place)
    elif isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        yield Block(pd.DataFrame(value), place)
    elif isinstance(value, pd.api.extensions.ExtensionDtype):
        yield _describe_dtype(value)
    elif isinstance(value, Mapping) and kind in MAPPINGS:
        yield from _mapping_parts(value, place)
    elif isinstance(value, list | tuple) and kind in SEQUENCES:
        yield from _sequence_parts(value, place)
    elif isinstance(value, set | frozenset):
        yield from _sequence_parts(sorted(value, key=repr), place)
    elif isinstance(value, FunctionType | type):
        yield from _definition_parts(value)
    elif kind.__module__.startswith(TRUSTED):
        yield Code(kind.__module__) if kind.__module__.startswith(OURS) else kind.__module__
        yield from _mapping_parts(_attributes(value), place)
    else:
        raise Opaque(kind.__name__)


def _array_parts(array: np.ndarray | torch.Tensor, place: Place) -> Iterator[Part]:
    if type(array) not in (np.ndarray, np.memmap, torch.Tensor, torch.nn.Parameter):
        raise Opaque(type(array).__name__)  # a masked array, say, is more than its values
    if isinstance(array, torch.Tensor):
        yield array.device.type
        try:
            array = array.numpy(force=True)
        except (TypeError, RuntimeError) as error:  # sparse, or of a dtype that NumPy lacks
            raise Opaque(str(error)) from error
    if array.dtype.names:  # the padding between its fields holds arbitrary bytes
        yield from _mapping_parts({field: array[field] for field in array.dtype.names}, place)
    elif array.dtype.hasobject:
        yield from parts(array.tolist(), place)
    else:
        yield Block(array, place)


def _mapping_parts(mapping: Mapping[str, object], place: Place) -> Iterator[Part]:
    yield str(len(mapping))
    for key, item in mapping.items():
        if isinstance(key, str):  # as nearly all are, so it is worth saving the call
            yield repr(key)
        else:
            yield from parts(key)
        yield from parts(item, (*place, str(key)))


def _sequence_parts(items: list[object] | tuple[object, ...], place: Place) -> Iterator[Part]:
    if all(isinstance(item, int) for item in items):  # a shape, or some labels
        yield repr(items)
    elif _holds_only_scalars(items):  # these could be cases
        yield Block(items, place)
    else:
        yield str(len(items))
        for item in items:
            yield from parts(item, place)


def _holds_only_scalars(items: Iterable[object]) -> bool:
    for item in items:
        if isinstance(item, list | tuple) and type(item) in SEQUENCES:
            if not _holds_only_scalars(item):
                return False
        elif not isinstance(item, SCALARS):
            return False
    return True


def _definition_parts(definition: FunctionType | type) -> Iterator[Part]:
    """A function or class at the top level of one of our modules is fixed by its name."""
    module = definition.__module__ or ""
    found_by_name = getattr(sys.modules.get(module), definition.__qualname__, None)
    if not module.startswith(OURS) or found_by_name is not definition:
        raise Opaque(definition.__qualname__)
    yield Code(module)
    yield definition.__qualname__


def _attributes(value: object) -> dict[str, object]:
    if dataclasses.is_dataclass(value):
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return {name: getattr(value, name) for name in compared}
    if isinstance(value, tuple):  # a named tuple
        return {"items": tuple(value)}
    state = value.__getstate__() or {}
    if not isinstance(state, dict):
        raise Opaque(type(value).__name__)
    attributes = {}
    for name, item in state.items():
        is_empty = isinstance(item, dict | set) and not item  # as a layer's tables of hooks are
        if name not in IGNORED_ATTRIBUTES and not is_empty:
            attributes[name] = item
    return attributes


def _hash_array(array: np.ndarray) -> bytes:
    """An array that is the whole of a bytes object cannot change, so it is hashed only once."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    is_large = array.nbytes > HASH_ONCE_ABOVE_BYTES and array.flags.c_contiguous
    if is_large and isinstance(owner, bytes) and len(owner) == array.nbytes:
        return _hash_bytes(owner)
    return hashlib.sha256(array.ravel().view(np.uint8).data).digest()


@functools.lru_cache(maxsize=4)
def _hash_bytes(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _hash_frame(frame: pd.DataFrame) -> bytes:
    """Covers the names, the index, and each column's dtype, categories and values."""
    digest = hashlib.sha256(repr([frame.columns.names, frame.index.names]).encode())
    columns = [column for _, column in frame.items()]
    for values in [frame.columns, frame.index, *columns]:
        digest.update(_describe_dtype(values.dtype).encode())
        if isinstance(values.dtype, np.dtype) and not values.dtype.hasobject:
            digest.update(_hash_array(values.to_numpy()))
        else:
            digest.update(_describe_scalars(values.tolist()).encode())
    return digest.digest()


def _describe_dtype(dtype: np.dtype | pd.api.extensions.ExtensionDtype) -> str:
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is not None:
        # Its own repr shortens a long list of categories.
        return repr(dtype) + _describe_scalars(dtype.categories.tolist())
    return repr(dtype)


def _describe_scalars(items: list[object]) -> str:
    if not _holds_only_scalars(items):
        raise Opaque("a table of objects")
    return repr(items)
