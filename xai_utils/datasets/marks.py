"""The marks of a missing value, and the message that points at a cell."""

import unicodedata

import pandas as pd

from xai_utils.datasets.options import ReadOptions

# Among numbers each of these is a gap. Among words, the first group may be a value: NA is also
# North America, and - the opposite of +.
ALSO_WORDS = {"na", "none", "null", "-", "--", "–", "—", "."}
SHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING = ALSO_WORDS | SHEET_ERRORS | {"", "?", "n/a", "nan", "<na>", "nat"}
ONLY_MISSING = MISSING - ALSO_WORDS
COMMON_SHARE = 0.1  # of the rows: a value such as NA may be so common, and a gap seldom is


def without_blanks(cells: pd.Series, options: ReadOptions) -> pd.Series:
    """NaN in place of empty cells, and of the marks that the user named."""
    blank = cells.isin(["", *(options.missing or [])])
    numbers = numeric_marks(options)
    if numbers:  # -999 is also written -999.0
        blank |= pd.to_numeric(cells, errors="coerce").isin(numbers)
    return cells.mask(blank)


def numeric_marks(options: ReadOptions) -> list[float]:
    if not options.missing:
        return []
    return pd.to_numeric(pd.Series(options.missing), errors="coerce").dropna().tolist()


def as_text(values: pd.Series) -> pd.Series:
    """Values of any type as text, with their gaps."""
    if values.dtype == object:  # which may hold lists or bytes
        values = values.map(str, na_action="ignore")
    return values.astype("str")


def is_mark(cells: pd.Series, marks: set[str] = MISSING) -> pd.Series:
    return cells.isna() | cells.str.lower().isin(marks)


def tidy(text: str) -> str:
    """Without stray spaces, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def plain(text: str) -> str:
    """Tidy, and without letter case."""
    return tidy(text).casefold()


def place(index: pd.Index, position: int) -> str:
    """Such as "a.csv, line 7". Cells are indexed by their file and their line or row in it."""
    file, number = index[position]
    return f"{file}, {index.names[1]} {number}"


def cell_error(cells: pd.Series, wrong: pd.Series, what: str) -> ValueError:
    """An error that names the first of the `wrong` cells."""
    position = int(wrong.to_numpy().argmax())
    column = "" if cells.name is None else f", column {cells.name!r}"
    value = str(cells.iloc[position])
    return ValueError(f"{place(cells.index, position)}{column}: {value!r} {what}")
