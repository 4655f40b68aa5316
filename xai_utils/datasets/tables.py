"""From a table's cells to a Dataset: the split, categories, missing values and identifiers."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_size
from xai_utils.datasets.cells import plain, read_sheet
from xai_utils.datasets.dataset import Dataset, Table
from xai_utils.datasets.numerals import numbers
from xai_utils.datasets.series import MISSING

TEST_SHARE, LEVELS, MAX_NUMERIC_CLASSES = 0.25, 20, 50
ABSENT = MISSING - {"none"}  # which is a fair name for a category or a class
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = rf"(?i)\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d:\d\d|\d[-/. ]*{MONTH}|{MONTH}[-/., ]*\d"
ID_NAME = r"(?i:(^|[\W_])(id|index|uuid)$|^id[\W_]|^unnamed: )|[a-z]I[dD]$"


def load_table(path: Path, label: str | None) -> Dataset:
    """A quarter of each class is held out. Fills and categories come from the other rows alone."""
    cells, label = read_sheet(path, label)
    total = plain(next(filter(None, cells.iloc[-1]))).rstrip(":") in ("total", "grand total", "sum")
    unusable = cells[label].str.lower().isin(ABSENT) | (total & (cells.index == cells.index[-1]))
    notes = [f"Rows left out, as they have no label: {unusable.sum()}."] * int(unusable.any())
    if unusable.all():
        raise ValueError(f"The column {label!r} of {path.name} is empty.")
    cells = cells[~unusable]
    numeric = numbers(cells)
    y = _labels(cells.pop(label), numeric.get(label))

    order = y.sample(frac=1, random_state=0)
    rank, size = order.groupby(order).cumcount(), order.map(order.value_counts())
    test = (rank < (TEST_SHARE * size + 0.5) // 1).reindex(y.index)
    if not test.any():
        raise ValueError(f"No value of {label!r} occurs twice, so it is not a class.")
    raw = pd.DataFrame({name: numeric.get(name, _text(cells[name])) for name in cells})
    features, treated = {}, {}
    for name, column in raw.items():
        if reason := _useless(str(name), column):
            treated[name] = f"Left out, as {reason}"
        elif name in numeric:
            features[name] = column.fillna(column[~test].median()).fillna(0).to_frame()
            if column.hasnans:
                treated[f"{name} ({column.isna().sum()})"] = "Gaps filled with the training median"
        else:
            features[name] = _indicators(str(name), cells[name], ~test)
            treated[name] = "Categories, each column one unit, with missing as a category"
    if not features:
        raise ValueError(f"{path.name} has no column to learn from, beside the label.")
    by_treatment = pd.Series(list(treated), list(treated.values())).groupby(level=0)
    on_columns = [f"{how}: {', '.join(names)}." for how, names in by_treatment]

    widths = [part.shape[1] for part in features.values()]
    check_size(path.name, 4 * len(y) * sum(widths))
    x = pd.concat(features.values(), axis=1).astype(np.float32)
    rows = pd.util.hash_pandas_object(x, index=False)
    if copies := rows[test].isin(rows[~test]).sum():
        notes.append(f"Test rows that equal a training row, which flatters the accuracy: {copies}.")
    arrays = {"x_train": x[~test], "y_train": y[~test], "x_test": x[test], "y_test": y[test]}
    data = Dataset.from_arrays(path.stem, arrays, feature_names=list(x))
    units = np.repeat(np.arange(len(widths)), widths)
    table = Table(list(features), units, raw[~test], raw[test], notes, on_columns)
    return replace(data, table=table)


def _labels(text: pd.Series, numeric: pd.Series | None) -> pd.Series:
    """As numbers, or in the commonest spelling of each."""
    if numeric is None or numeric.hasnans:
        spellings = text.value_counts().index.to_series()
        return text.map(plain).map(spellings.groupby(plain).first())
    if (count := numeric.nunique()) > MAX_NUMERIC_CLASSES:
        raise ValueError(
            f"The label {text.name!r} takes {count} different numbers: that is a continuous "
            "measurement, not a class. Group it into classes first."
        )
    return numeric


def _text(column: pd.Series) -> pd.Series:
    """As pandas would read it, since that is what a reader's own pipeline was fitted on."""
    if column.str.lower().isin(["true", "false"]).all():
        return column.str.lower() == "true"
    blank = column.isin(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"])
    return column.mask(blank).astype("str")


def _useless(name: str, column: pd.Series) -> str:
    known = column.dropna()
    distinct = known.nunique()
    if distinct + column.hasnans < 2:
        return "constant or empty"
    if not pd.api.types.is_numeric_dtype(column):
        if known.head(200).map(lambda cell: bool(re.search(DATE, cell))).mean() > 0.9:
            return "dates or times"
        many = distinct > max(LEVELS, len(known) / 2) or distinct == len(column)
        return "identifiers or free text" * many
    whole = column.dtype != bool and distinct > LEVELS and (known % 1 == 0).all()
    counts_rows = whole and distinct == len(column) and (known.diff().iloc[1:] == 1).mean() > 0.9
    return "identifiers or free text" * bool(counts_rows or (whole and re.search(ID_NAME, name)))


def _indicators(name: str, column: pd.Series, training: pd.Series) -> pd.DataFrame:
    """One for each of the commonest training values. A rarer value has none set."""
    values = column.map({cell: plain(cell) for cell in column.unique()})
    values = values.mask(values.isin(ABSENT), "missing")
    levels = sorted(values[training].value_counts().index[:LEVELS])
    return pd.DataFrame({f"{name} = {level}": values == level for level in levels})
