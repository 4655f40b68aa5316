"""A CSV, TSV or xlsx file as cells of text under their header, indexed by line number."""

import csv
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

import pandas as pd

from xai_utils._support.checks import GIB, check_choice, check_size

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
USUAL_LABELS = ("label", "class", "target", "y")
MAX_BYTES, MAX_COLUMNS = GIB // 4, 4096
AS_TEXT = {"header": None, "dtype": str, "na_filter": False, "engine": "openpyxl"}
Rows = Iterator[tuple[int, list[str]]]


def plain(text: str) -> str:
    """Without letter case or stray spaces."""
    return " ".join(text.split()).casefold()


def read_sheet(path: Path, label: str | None) -> tuple[pd.DataFrame, str]:
    """The cells, and the label column's name as the file spells it.

    The header is the fullest early row that names the label, so it also settles the separator or
    the sheet, and a title above it does no harm.
    """
    wanted = {plain(label)} if label else set(USUAL_LABELS)
    try:
        readings = [(list(islice(rows, 50)), rows) for rows in _readings(path)]
        found = [
            (sum(map(bool, row)), -number, -at)
            for number, (top, _) in enumerate(readings)
            for at, (_, row) in enumerate(top)
            if wanted & set(map(plain, row))
        ]
        if not found or max(found)[0] < 2:
            raise _no_label(path, label, [row for top, _ in readings for _, row in top[:5]])
        _, number, at = max(found)
        top, rest = readings[-number]
        line, header = top[-at]
        if "" in header and path.suffix.lower() == ".xlsx":
            header = _with_formulas(path, -number, line, header)
        cells = _under(path, header, chain(top[1 - at :], rest))
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text: save it as 'CSV UTF-8'.") from None
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path.name} cannot be read as a table: {error}") from error
    names = [label] if label in cells else [name for name in cells if plain(name) in wanted]
    if len(names) > 1:
        raise ValueError(f"Both {names[0]!r} and {names[1]!r} could be the label: say which.")
    return cells, str(names[0])


def _readings(path: Path) -> list[Rows]:
    """The rows of each sheet, or those of the text under each separator."""
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, sum(member.file_size for member in archive.infolist()), MAX_BYTES)
        sheets = pd.read_excel(path, None, **AS_TEXT)
        return [_filled(enumerate(sheet.to_numpy().tolist(), 1)) for sheet in sheets.values()]
    check_size(path.name, path.stat().st_size, MAX_BYTES)
    return [_filled(_split(path, separator)) for separator in "\t;,|"]


def _with_formulas(path: Path, sheet: int, line: int, header: list[str]) -> list[str]:
    """A script that writes the name "=1+1" stores it as a formula, which has no value."""
    rows = pd.read_excel(path, sheet, nrows=line, engine_kwargs={"data_only": False}, **AS_TEXT)
    return [a or b.strip() for a, b in zip_longest(header, rows.iloc[line - 1], fillvalue="")]


def _split(path: Path, separator: str) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
        yield from ((rows.line_num, row) for row in rows)


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    stripped = ((line, [cell.strip() for cell in row]) for line, row in rows)
    return ((line, row) for line, row in stripped if any(row))


def _no_label(path: Path, label: str | None, rows: list[list[str]]) -> ValueError:
    header = max(rows, key=lambda row: sum(any(map(str.isalpha, c)) for c in row), default=[])
    if len(header) < 2:
        return ValueError(f"{path.name} holds no table: it needs a header and two columns or more.")
    if label:
        check_choice(f"label column of {path.name}:", label, header)
    shown = ", ".join(header[:30])
    return ValueError(f"Say which column of {path.name} is the label (--label). It has: {shown}.")


def _under(path: Path, header: list[str], rows: Rows) -> pd.DataFrame:
    width = 1 + max(j for j, name in enumerate(header) if name)
    if width > MAX_COLUMNS:
        raise ValueError(f"{path.name} has {width} columns; the limit is {MAX_COLUMNS}.")
    names = pd.Index([name or f"Unnamed: {j}" for j, name in enumerate(header[:width])])
    if names.has_duplicates:
        raise ValueError(f"{path.name} has two columns named {names[names.duplicated()][0]!r}.")
    kept = {}
    for line, row in rows:
        note = sum(map(bool, row)) == 1 and (len(row) < width or (bool(row[0]) and width > 2))
        if note or row[:width] == header[:width]:
            continue
        if len(row) < width or any(row[width:]):
            raise ValueError(
                f"{path.name}, line {line}: {len(row)} cells under a header of {width}. "
                "A separator inside a cell needs quotes around the cell."
            )
        kept[line] = row[:width]
    if not kept:
        raise ValueError(f"{path.name} has a header, but no rows under it.")
    return pd.DataFrame(list(kept.values()), pd.Index(kept, name="line"), names, dtype=object)
