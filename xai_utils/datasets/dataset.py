"""A classification data set: its splits, its one label mapping and its missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_case_shape, check_integer, check_no_infinity
from xai_utils.datasets.labels import find_task

SPLITS = ("train", "val", "test")
KINDS = {2: "table", 3: "series", 4: "image"}


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """What a table was before it became numbers. A column of categories becomes several."""

    names: list[str]  # of the columns that were kept
    units: np.ndarray  # for each feature, the column that it came from
    train: pd.DataFrame  # every column but the label, with its text and its missing values
    test: pd.DataFrame
    on_rows: list[str]  # what was done to it, in sentences
    on_columns: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Cases as float32 and labels as indices into `class_names`.

    The validation split is empty where the source has none. `gaps` counts the missing values
    that were interpolated inside series, `padding` those after a series' end, which are zero.
    """

    name: str
    x_train: np.ndarray
    y_train: np.ndarray
    x_val: np.ndarray
    y_val: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    class_names: list[str]
    feature_names: list[str] | None = None
    gaps: int = 0
    padding: int = 0
    table: Table | None = field(default=None, compare=False)
    task: str = "classification"

    @classmethod
    def from_arrays(
        cls,
        name: str,
        arrays: Mapping[str, Any],
        class_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
        task: str | None = None,
    ) -> Self:
        """From x_train, y_train, x_test, y_test and, if present, x_val and y_val.

        Labels of any kind are mapped to 0..K-1 in sorted order, over all splits at once.
        """
        splits = [s for s in SPLITS if s != "val" or "x_val" in arrays]
        if absent := [f"{a}_{s}" for s in splits for a in "xy" if f"{a}_{s}" not in arrays]:
            raise ValueError(f"{name} lacks {', '.join(absent)}; it has {', '.join(arrays)}.")
        x = {s: _cases(f"x_{s} of {name}", arrays[f"x_{s}"]) for s in splits}
        y = {s: np.asarray(arrays[f"y_{s}"]) for s in splits}
        for s in splits:
            if y[s].shape != (len(x[s]),) or x[s].shape[1:] != x["train"].shape[1:]:
                raise ValueError(
                    f"{name}: x_{s} {x[s].shape} and y_{s} {y[s].shape} must hold one label a "
                    f"case, and cases of shape {x['train'].shape[1:]} as in x_train."
                )
        joined = pd.Series(np.concatenate(list(y.values())))
        task = find_task(name, joined, task)
        if task == "regression":
            codes, labels = pd.to_numeric(joined).to_numpy(np.float64), []
        else:
            codes, labels = _encode(name, joined.to_numpy())
        if class_names is not None and len(class_names) != len(labels):
            raise ValueError(f"{name} has {len(labels)} classes but {len(class_names)} names.")
        y = dict(zip(y, np.split(codes, np.cumsum([len(v) for v in y.values()])), strict=False))
        gaps, padding = np.sum([_fill(name, part) for part in x.values()], axis=0).tolist()
        return cls(
            name,
            *(x["train"], y["train"]),
            *(x.get("val", x["train"][:0]), y.get("val", codes[:0])),
            *(x["test"], y["test"]),
            labels if class_names is None else [str(n) for n in class_names],
            None if feature_names is None else [str(n) for n in feature_names],
            gaps,
            padding,
            task=task,
        )

    @property
    def kind(self) -> str:
        return KINDS[self.x_train.ndim]

    @property
    def majority_rate(self) -> float:
        """The test accuracy of always answering with the commonest training class."""
        return float(np.mean(self.y_test == np.bincount(self.y_train).argmax()))

    def with_validation(self, share: float = 0.2, seed: int = 0) -> Self:
        """The same data, with a stratified share of the training cases moved to validation."""
        from sklearn.model_selection import train_test_split

        strata = self.y_train if self.task == "classification" else None
        x, x_val, y, y_val = train_test_split(
            self.x_train, self.y_train, test_size=share, stratify=strata, random_state=seed
        )
        x_val, y_val = np.concatenate([self.x_val, x_val]), np.concatenate([self.y_val, y_val])
        return replace(self, x_train=x, y_train=y, x_val=x_val, y_val=y_val)

    def sample_test(self, cases: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Test cases in random order, with their labels: archives are often sorted by class."""
        index = np.random.default_rng(seed).permutation(len(self.x_test))[
            : check_integer("cases", cases)
        ]
        return self.x_test[index], self.y_test[index]

    def __repr__(self) -> str:
        sizes = "/".join(str(len(y)) for y in (self.y_train, self.y_val, self.y_test))
        return (
            f"Dataset({self.name!r}: {self.kind} of shape {self.x_train.shape[1:]}, {sizes} "
            f"train/val/test, {len(self.class_names)} classes, "
            f"{self.gaps} gaps, {self.padding} padded)"
        )


def _cases(what: str, values: Any) -> np.ndarray:
    """A float32 copy; images of bytes are scaled to [0, 1]."""
    values = np.asarray(values)
    check_case_shape(what, values)
    if values.dtype == np.uint8 and values.ndim == 4:
        return np.divide(values, 255, dtype=np.float32)
    x = values.astype(np.float32, order="C")
    check_no_infinity(what, x)
    return x


def _encode(name: str, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Class indices and names. As numbers where all are numbers, so that 1 and 1.0 are one."""
    text = pd.Series(labels).astype("string").str.strip().replace(["", "nan", "NaN", "?"], None)
    if text.isna().any():
        raise ValueError(f"{name} has cases without a label: {text.isna().sum()} of {len(text)}.")
    numbers = pd.to_numeric(text, errors="coerce")
    codes, classes = pd.factorize(text if numbers.isna().any() else numbers, sort=True)
    if len(classes) < 2:
        raise ValueError(f"{name} has one class only, {text[0]}: there is nothing to classify.")
    fractional = numbers.notna().all() and (numbers % 1 != 0).any()
    if len(classes) > max(20, 0 if fractional else len(labels) / 2):
        raise ValueError(
            f"{name} has {len(classes)} different labels in {len(labels)} cases: "
            "that is a measurement or an identifier, not a class."
        )
    return codes.astype(np.int64), [str(c).removesuffix(".0") for c in classes]


def _fill(name: str, x: np.ndarray) -> tuple[int, int]:
    """In place, interpolate the gaps in each series and zero its padding. Returns both counts."""
    missing = np.isnan(x)
    if not missing.any():
        return 0, 0
    if x.ndim != 3:
        raise ValueError(f"{name} has {missing.sum()} missing values; only series are filled in.")
    padding = np.logical_and.accumulate(missing[..., ::-1], axis=-1)[..., ::-1]
    gaps = missing & ~padding
    for row in map(tuple, np.argwhere(gaps.any(-1))):
        known = np.flatnonzero(~missing[row])
        x[row] = np.interp(np.arange(x.shape[-1]), known, x[row][known])
    x[padding] = 0
    return int(gaps.sum()), int(padding.sum())
