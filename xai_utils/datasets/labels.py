"""Labels: whether they are classes or a measurement, and the one mapping of classes to indices."""

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice
from xai_utils.datasets.options import TASKS, spelt

FEW_CLASSES = 20  # so many whole numbers are classes, wherever they lie
FEW_FRACTIONS = 5  # and so many numbers with decimals
CASES_A_CLASS = 2  # with fewer on average, the values do not repeat as classes do
NUMBERS_USED = 0.5  # numbered classes use at least this share of the numbers up to the last
MOST_TO_MEAN = 4  # and in a table they are about equally common, as counts are not


def _as_numbers(labels: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.isna().any() or numbers.dtype == bool:
        return None
    return numbers


def find_task(
    about: str, labels: pd.Series, task: str | None, as_text: bool = False, in_table: bool = True
) -> str:
    """`task` if it is given, and otherwise the task that the labels surely pose."""
    numbers = None if as_text else _as_numbers(labels)
    if task == "regression" and (numbers is None or not np.isfinite(numbers).all()):
        wrong = ~np.isfinite(pd.to_numeric(labels, errors="coerce").to_numpy(float))
        value = str(labels.iloc[wrong.argmax()])
        raise ValueError(f"A regression needs finite numbers, but {about} holds {value!r}.")
    if task is not None:
        return check_choice("task", task, TASKS)

    counts = (labels if numbers is None else numbers).value_counts()
    repeats = counts.mean() >= CASES_A_CLASS
    if numbers is None:
        if len(counts) > FEW_CLASSES and not repeats:
            raise ValueError(
                f"There are {len(counts)} different labels among the {len(labels)} of {about}: "
                f"that is an identifier, not a class. Name another column as the label, or pass "
                f"{spelt('task', 'classification')}."
            )
        return "classification"
    if _are_classes(counts, in_table):
        return "classification"
    is_fractional = (numbers % 1 != 0).any()
    has_rare_values = counts.min() <= CASES_A_CLASS  # codes, such as diagnoses, all repeat
    if is_fractional and len(counts) > FEW_CLASSES and has_rare_values:
        return find_task(about, labels, "regression")
    raise ValueError(
        f"The {len(labels)} labels of {about} are {len(counts)} different numbers, from "
        f"{numbers.min():g} to {numbers.max():g}: they could be classes or a measurement. Pass "
        f"{spelt('task', 'classification')} or {spelt('task', 'regression')}."
    )


def _are_classes(counts: pd.Series, in_table: bool) -> bool:
    """Whether numbers, each with its count, are surely classes."""
    values = counts.index.to_numpy(float)
    repeats = counts.mean() >= CASES_A_CLASS
    if len(values) <= 2:
        return True
    if (values % 1 != 0).any():
        return repeats and len(values) <= FEW_FRACTIONS
    numbered = abs(values.min()) <= 1 and len(values) >= NUMBERS_USED * values.max()
    if len(values) <= FEW_CLASSES:
        return repeats or numbered or not in_table
    even = counts.max() <= MOST_TO_MEAN * counts.mean()
    return repeats and numbered and (even or not in_table)


def encode_classes(
    about: str, labels: pd.Series, as_text: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Class indices, and the names of the classes in sorted order.

    Numbers are sorted as numbers, and 1 and 1.0 are one class. Codes keep their spelling: 007,
    and 250.1 beside 250.10.
    """
    codes, distinct = pd.factorize(labels)
    classes = pd.DataFrame({"name": [str(label) for label in distinct]})
    numbers = _as_numbers(classes["name"])
    if numbers is not None:
        classes.insert(0, "number", numbers)
        fractions = numbers[numbers % 1 != 0]
        padded = classes["name"].str.fullmatch(r"0\d+").any()
        if not (as_text or padded or fractions.duplicated().any()):
            classes["name"] = [str(number + 0).removesuffix(".0") for number in numbers]
    names = list(classes.sort_values(list(classes))["name"].unique())
    if len(names) < 2:
        raise ValueError(f"There is one class only in {about}, {names[0]}: nothing to classify.")
    return pd.Index(names).get_indexer(classes["name"])[codes].astype(np.int64), names
