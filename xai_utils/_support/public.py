"""Which data is public, and so may be written to the cache.

Data is known by its content, and is private until it is marked. `load` marks the bundled sets, and
the cache marks what it computes from public data alone. A copy, a reshaping or a selection of
public cases is public; a case with one value changed is not. The marks last as long as the process.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pandas as pd

from xai_utils._support.content import Block, Opaque, Part, parts

# An argument or a field of such a name describes the cases beside it, and holds none itself.
DESCRIPTIONS = {"units", "target", "why", "vectors", "names"}
CASES = {"x", "background"}
T = TypeVar("T")

_rows: set[int] = set()
_blocks: set[bytes] = set()
_sizes: set[tuple[int, ...]] = set()  # of those blocks, so that most others need no hashing


def mark_public(data: T) -> T:
    """Allow the cache to keep work on some data that is no secret, such as a simulation's.

    Args:
        data: A Dataset, an array of cases, a DataFrame or a model, or a tuple or dict of them.

    Returns:
        The same object.

    Example:
        >>> import numpy as np
        >>> import xai_utils as xai
        >>> noise = xai.mark_public(np.random.default_rng(0).normal(size=(100, 8)))
    """
    for block in _blocks_of(data):
        _remember(block)
        _rows.update(_row_hashes(block))
    return data


def mark_result_public(result: object) -> None:
    """Mark each block as a whole only: nobody selects rows from a forest's million nodes."""
    for block in _blocks_of(result):
        _remember(block)


def is_public(value: object) -> bool:
    """Whether all the data in a value is public."""
    try:
        return all(map(is_public_part, parts(value)))
    except Opaque:
        return False


def is_public_part(part: Part) -> bool:
    if not isinstance(part, Block) or _holds_no_case(part):
        return True
    if _size(part) in _sizes and part.digest in _blocks:
        return True
    if not all(row in _rows for row in _row_hashes(part)):
        return False
    _remember(part)
    return True


def _holds_no_case(block: Block) -> bool:
    """True for a description, a tuple of names, one number, or a flat array of labels."""
    values = block.values
    outermost_and_own_name = {*block.place[:1], *block.place[-1:]}
    if outermost_and_own_name & DESCRIPTIONS:
        return True
    if isinstance(values, tuple) and not outermost_and_own_name & CASES:
        return all(isinstance(item, str) for item in values)
    if not isinstance(values, np.ndarray):
        return False
    return values.size <= 1 or (values.ndim == 1 and values.dtype.kind in "biu")


def _blocks_of(value: object) -> Iterator[Block]:
    with suppress(Opaque):  # no call that takes such a value is cached anyway
        yield from (part for part in parts(value) if isinstance(part, Block))


def _remember(block: Block) -> None:
    with suppress(Opaque):
        _blocks.add(block.digest)
        _sizes.add(_size(block))


def _size(block: Block) -> tuple[int, ...]:
    values = block.values
    return (len(values),) if isinstance(values, list | tuple) else values.shape


def _row_hashes(block: Block) -> Iterable[int]:
    """Made one at a time where that is possible, so that the first private row ends a search."""
    values = block.values
    if isinstance(values, list | tuple):
        return (hash(repr(row)) for row in values)
    if isinstance(values, pd.DataFrame):
        if not _is_one_array(values):
            return pd.util.hash_pandas_object(values, index=False).tolist()
        values = values.to_numpy()
    return (hash(row.tobytes()) for row in np.atleast_2d(values))  # a flat array is one case


def _is_one_array(frame: pd.DataFrame) -> bool:
    dtypes = set(frame.dtypes)
    return len(dtypes) == 1 and all(isinstance(d, np.dtype) and not d.hasobject for d in dtypes)
