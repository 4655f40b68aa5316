"""`load`: from a bundled name, an archive name or a path to a Dataset."""

import re
import zipfile
from pathlib import Path

import numpy as np

from xai_utils._support.checks import check_choice, check_size
from xai_utils._support.paths import HOME, cache_folder
from xai_utils._support.public import mark_public
from xai_utils.datasets.cells import SUFFIXES
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.options import Option, ReadOptions
from xai_utils.datasets.series import READERS, Series, read_series
from xai_utils.datasets.tables import load_table

UCR = ("FordA", "ElectricDevices", "ChlorineConcentration", "Earthquakes", "MelbournePedestrian")
BUNDLED = (*UCR, "BreastCancer", "MNIST", "FashionMNIST")
HALF = r"(?i)_(train|test)$"


def load(source: str | Path, label: str | None = None, **options: Option) -> Dataset:
    """A bundled data set, a set of the UCR or UEA archive, or a file.

    A file is a table (.csv, .tsv, .xlsx) with a `label` column, an .npz with x_train, y_train,
    x_test and y_test, or the NAME_TRAIN half of a pair of series files (.tsv, .txt, .csv, .ts,
    .arff). Names ignore letter case and hyphens.
    """
    ReadOptions.checked(**options)
    path = Path(source).expanduser()
    is_file, suffix = path.suffix or len(path.parts) > 1, path.suffix.lower()
    if is_file and not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    paired = suffix in READERS and re.search(HALF, path.stem)
    if suffix in SUFFIXES and (label or not paired):
        return load_table(path, label)
    if label:
        raise ValueError(f"Only a table has a label column to name, and {path.name} is none.")
    if is_file:
        return _file(path)
    bundled = {_plain(name): name for name in BUNDLED}.get(_plain(path.name))
    if bundled == "BreastCancer":
        return mark_public(_breast_cancer())
    if bundled:
        return mark_public(_npz(HOME / "data" / f"{bundled}.npz"))
    return _archive(path.name)


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _file(path: Path) -> Dataset:
    if check_choice("file type", path.suffix.lower(), [*READERS, ".xlsx", ".npz"]) == ".npz":
        return _npz(path)
    name = re.sub(HALF, "", path.stem)
    beside = {file.name.lower(): file for file in [*path.parent.iterdir(), path]}
    halves = []
    for wanted in (f"{name}_TRAIN{path.suffix}", f"{name}_TEST{path.suffix}"):
        if wanted.lower() not in beside:
            raise FileNotFoundError(f"Series come as a pair of files, and {wanted} is missing.")
        check_size(wanted, beside[wanted.lower()].stat().st_size)
        halves.append(beside[wanted.lower()])
    return _series(name, *map(read_series, halves))


def _npz(path: Path) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            arrays = {key.lower(): file[key] for key in file}
    except (zipfile.BadZipFile, ValueError) as error:
        raise ValueError(f"{path.name} cannot be read as plain arrays: {error}") from error
    names = arrays.get("class_names"), arrays.get("feature_names")
    arrays = {key: _laid_out(path.name, key, values) for key, values in arrays.items()}
    return Dataset.from_arrays(path.stem, arrays, *names)


def _laid_out(file: str, key: str, values: np.ndarray) -> np.ndarray:
    """Labels in a column and images with their channels last, as Keras saves them."""
    if key.startswith("y_") and values.shape[1:] == (1,):
        return values[:, 0]
    if key.startswith("x_") and values.ndim == 4 and values.shape[3] <= 4 < values.shape[1]:
        return np.moveaxis(values, 3, 1)
    if key.startswith("x_") and values.ndim == 3 and values.shape[1] == values.shape[2] >= 8:
        raise ValueError(
            f"{file}: {key} of shape {values.shape} could be grey images or series. For images, "
            "save x[:, None]; for series, use a .ts file or Dataset.from_arrays."
        )
    return values


def _series(name: str, train: Series, test: Series) -> Dataset:
    """Both splits, padded with NaN to the longest series of either."""
    channels, lengths = zip(*(case.shape for case in [*train[0], *test[0]]), strict=True)
    if len(set(channels)) > 1:
        raise ValueError(f"{name} mixes series of {min(channels)} and {max(channels)} channels.")
    check_size(name, 4 * len(lengths) * channels[0] * max(lengths))
    arrays: dict[str, np.ndarray] = {}
    for split, (cases, labels) in (("train", train), ("test", test)):
        x = np.full((len(cases), channels[0], max(lengths)), np.nan, np.float32)
        for row, case in zip(x, cases, strict=True):
            row[:, : case.shape[1]] = case
        arrays |= {f"x_{split}": x, f"y_{split}": np.array(labels)}
    return Dataset.from_arrays(name, arrays)


def _archive(name: str) -> Dataset:
    import aeon.datasets
    from aeon.datasets.tsc_datasets import multivariate, univariate

    known = {_plain(n): n for n in sorted({*univariate, *multivariate})}
    name = check_choice("data set", known.get(_plain(name), name), [*BUNDLED, *known.values()])
    shipped = Path(aeon.datasets.__file__).parent / "data" / name / f"{name}_TRAIN.ts"
    if shipped.is_file():
        return _file(shipped)
    folder = str(cache_folder() / "archive")
    try:
        halves = [aeon.datasets.load_classification(name, s, folder) for s in ("train", "test")]
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"{name} is not bundled and could not be downloaded ({error}). "
            f"If you are offline, pass the path of its {name}_TRAIN file."
        ) from error
    return _series(name, *halves)


def _breast_cancer() -> Dataset:
    """The faithfulness study's 364/91/114 split: two stratified splits with seed 22."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    source = load_breast_cancer()
    x, x_test, y, y_test = train_test_split(
        source.data, source.target, test_size=0.2, stratify=source.target, random_state=22
    )
    arrays = {"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}
    data = Dataset.from_arrays("BreastCancer", arrays, source.target_names, source.feature_names)
    return data.with_validation(0.2, seed=22)
