"""Cells of text as numbers, however they are spelt, or an error where they could be two numbers."""

import re

import numpy as np
import pandas as pd

from xai_utils.datasets.series import MISSING

NUMERAL = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?|[+-]?[iI]nf(?:inity)?"
# A mark is surely decimal unless it could stand between thousands; the other one then does so.
DECIMAL = {
    mark: re.compile(
        rf"(?m)^[+-]?(?![1-9]\d{{0,2}}\{mark}\d{{3}}%?$)"
        rf"(?:[\d{other}]*\{mark}\d*(?:[eE][+-]?\d+)?|\d+(?:\{other}\d{{3}}){{2,}})%?$"
    )
    for mark, other in (".,", ",.")
}


def _bare(cell: str) -> str:
    """Without currency signs and spaces, and with its minus in front."""
    cell = re.sub(r"[\s$€£¥'’]|\b(?:USD|EUR|GBP)\b", "", cell).replace("−", "-")
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", cell)


def _numerals(column: pd.Series) -> pd.Series | None:
    """The cells that are not missing, if this is a column of numbers."""
    if re.fullmatch(r"(?:-?\d+(?:\.\d+)?\n)*+", "\n".join(column[column != ""]) + "\n"):
        return column[column != ""]  # as most are, and need no more work
    cells = column[~column.str.lower().isin(MISSING)].map(_bare).astype(object)
    numeral = cells.str.fullmatch(NUMERAL) & ~cells.str.fullmatch(r"\d+\.\d\d?\.\d+")  # a date
    if numeral.all():
        return cells
    if numeral.mean() >= 0.8 and cells[numeral].nunique() > 10:
        raise _error(column, numeral.idxmin(), "is not a number, unlike the rest of the column")
    return None


def _error(column: pd.Series, line: object, what: str) -> ValueError:
    return ValueError(f"Line {line}, column {column.name!r}: {column[line]!r} {what}.")


def numbers(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that hold numbers, NaN where missing. One column's decimal mark settles all."""
    found = {name: n for name in cells if (n := _numerals(cells[name])) is not None}
    texts = {name: "\n".join(column) for name, column in found.items()}
    marks = {
        name: {mark for mark, sure in DECIMAL.items() if mark in text and sure.search(text)}
        | {mark for mark, other in (".,", ",.") if re.search(rf"\{other}\d{{3}}\{other}", text)}
        for name, text in texts.items()
    }
    parsed = {}
    for name, column in found.items():
        known = marks[name] or set().union(*marks.values())
        if "," in texts[name] and len(known) != 1:
            doubt = "may have a decimal comma or a thousands separator; write it with a point alone"
            raise _error(cells[name], column.str.contains(",").idxmax(), doubt)
        if "," in texts[name] or known == {","}:
            column = _with_points(cells[name], column, *known)
        share = column.str.endswith("%") if "%" in texts[name] else None
        values = pd.to_numeric(column if share is None else column.str.rstrip("%"), errors="coerce")
        if not (finite := np.isfinite(values) & (values.abs() < 1e38)).all():
            raise _error(cells[name], finite.idxmin(), "is not a finite number")
        parsed[name] = (values if share is None else values / 100**share).reindex(cells.index)
    return parsed


def _with_points(cells: pd.Series, column: pd.Series, mark: str) -> pd.Series:
    other = "," if mark == "." else "."
    grouped = column.str.fullmatch(
        rf"[+-]?\d{{1,3}}(?:\{other}\d{{2,3}})*\{other}\d{{3}}(?:\{mark}\d*)?%?"
    )
    if (stray := column.str.contains(other, regex=False) & ~grouped).any():
        raise _error(cells, stray.idxmax(), f"does not fit the decimal mark {mark!r} of the others")
    return column.str.replace(other, "").str.replace(mark, ".")
