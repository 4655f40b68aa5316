"""The sets of the UCR, UEA and later archives of series, which aeon downloads."""

import shutil
import tempfile
from pathlib import Path

from xai_utils._support.checks import check_choice
from xai_utils._support.paths import cache_folder
from xai_utils.datasets.bundled import BUNDLED, find_name
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.options import ReadOptions
from xai_utils.datasets.series import series_dataset
from xai_utils.datasets.ts import read_ts


def load_archive(wanted: str) -> Dataset:
    import aeon.datasets
    from aeon.datasets.tsc_datasets import tsc_zenodo

    name = find_name(wanted, tsc_zenodo) or wanted
    check_choice("data set", name, [*BUNDLED, *tsc_zenodo])
    with_aeon = Path(aeon.datasets.__file__).parent / "data" / name
    stored = cache_folder() / "archive" / name
    for folder in (with_aeon, stored):
        try:
            return _read(folder)
        except (FileNotFoundError, ValueError):
            continue  # not there, or cut short
    _download(stored)
    return _read(stored)


def _read(folder: Path) -> Dataset:
    train = read_ts(folder / f"{folder.name}_TRAIN.ts", ReadOptions())
    test = read_ts(folder / f"{folder.name}_TEST.ts", ReadOptions())
    return series_dataset(folder.name, train, test, None)


def _download(folder: Path) -> None:
    """The files reach `folder` only once all of them have arrived."""
    import aeon.datasets

    name = folder.name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            aeon.datasets.load_classification(name, "train", scratch)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"{name} is not bundled, {folder} has no whole copy of it, and it could not be "
                f"downloaded ({error}). If you are offline, pass the path of its {name}_TRAIN file."
            ) from error
        shutil.rmtree(folder, ignore_errors=True)
        Path(scratch, name).rename(folder)
