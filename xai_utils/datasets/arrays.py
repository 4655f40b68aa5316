"""An .npz file, whose cases may be laid out as for PyTorch or as for Keras."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from xai_utils._support.checks import MAX_BYTES
from xai_utils.datasets.dataset import KINDS, Dataset
from xai_utils.datasets.files import check_zip_size
from xai_utils.datasets.options import ReadOptions, spelt

COLOUR_CHANNELS = 4  # at most: red, green, blue and opacity
SMALLEST_SIDE = 8  # of an image


def load_npz(path: Path, options: ReadOptions) -> Dataset:
    try:
        check_zip_size(path, MAX_BYTES)
        with np.load(path, allow_pickle=False) as file:
            arrays = {key.lower(): file[key] for key in file}
    except (zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise ValueError(f"{path.name} cannot be read as plain arrays: {error}") from error
    for key in ("x_train", "x_val", "x_test"):
        if key in arrays:
            arrays[key] = _laid_out(f"{path.name}: {key}", arrays[key], options)
    class_names = arrays.get("class_names")
    feature_names = arrays.get("feature_names")
    return Dataset.from_arrays(path.stem, arrays, class_names, feature_names, options.task)


def _laid_out(about: str, x: np.ndarray, options: ReadOptions) -> np.ndarray:
    """With a channel axis, which comes first."""
    if x.ndim not in KINDS:
        return x
    about = f"{about} of shape {x.shape}"
    kind = options.kind or _kind(about, x, options.channels)
    if KINDS.get(x.ndim + 1) == kind:
        return x[:, None]
    if KINDS[x.ndim] != kind:
        raise ValueError(f"{about} cannot be of the kind {kind!r}.")
    if kind != "table" and (options.channels or _channels(about, x)) == "last":
        return np.moveaxis(x, -1, 1)
    return x


def _kind(about: str, x: np.ndarray, channels: str | None) -> str:
    """Only cases of two axes leave a doubt: they are series, or images without a channel axis."""
    if x.ndim != 3 or channels is not None or min(x.shape[1:]) < SMALLEST_SIDE:
        return KINDS[x.ndim]
    is_square = x.shape[1] == x.shape[2]
    is_bytes = x.dtype == np.uint8
    if is_square and is_bytes:
        return "image"
    if is_square or is_bytes:
        raise ValueError(
            f"{about} could be grey images or series. Pass {spelt('kind', 'image')}, or for "
            f"series {spelt('channels', 'first')} or {spelt('channels', 'last')}."
        )
    return "series"


def _channels(about: str, x: np.ndarray) -> str:
    """Where the channels surely are."""
    first = x.shape[1]
    last = x.shape[-1]
    if KINDS[x.ndim] == "series":
        if first <= last:
            return "first"
        if last == 1:
            return "last"
    else:
        if last <= COLOUR_CHANNELS < first:
            return "last"
        if first <= max(COLOUR_CHANNELS, min(x.shape[2:]) - 1) or x.shape[2] == last:
            return "first"
    raise ValueError(
        f"{about} could have {first} channels or {last}. Pass {spelt('channels', 'first')} or "
        f"{spelt('channels', 'last')}."
    )
