"""The rows of a text file or a workbook, before any of them is given a meaning."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from xai_utils._support.checks import check_choice
from xai_utils.datasets.files import check_zip_size, file_type, lines_of, read_text
from xai_utils.datasets.numerals import could_be_thousands
from xai_utils.datasets.options import ReadOptions, spelt

SEPARATORS = "\t;|, "  # those that are least often a part of a value come first
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
TOP_ROWS = 60  # the separator and the header are sought in so many


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Grid:
    """One way to read a file: under one separator, or as one sheet. Empty rows are gone."""

    file: str
    top: list[Row]
    read_all: Callable[[], list[Row]]
    separator: str | None = None
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)


def read_grids(path: Path, options: ReadOptions, most: int) -> list[Grid]:
    """A workbook's sheets, or a text under each separator that splits most of its rows."""
    if file_type(path) == ".xlsx":
        return _sheets(path, options.sheet, most)
    text, encoding = read_text(path, options.encoding, most)
    notes = []
    if encoding == "cp1252" and options.encoding is None:
        other = spelt("encoding", "cp1250")
        notes.append(f"{path.name} was read as cp1252. If letters look wrong, try {other}.")
    lines = lines_of(text.replace("\0", ""))
    start = options.header or 0
    without_preamble = [line if number >= start else "" for number, line in enumerate(lines, 1)]
    grids = []
    for separator in options.separator or SEPARATORS:
        top = _split(path.name, without_preamble, separator, TOP_ROWS)
        split_rows = sum(len(row.cells) > 1 for row in top)
        if options.separator or split_rows > len(top) / 2 or _ends_split(top):
            read_all = partial(_split, path.name, lines, separator)
            grids.append(Grid(path.name, top, read_all, separator, notes=notes))
    return grids


def _ends_split(top: list[Row]) -> bool:
    """Whether the rows are split at last, as they are under a long preamble."""
    return bool(top) and all(len(row.cells) > 1 for row in top[-2:])


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row.cells)))


def _split(file: str, lines: list[str], separator: str, limit: int | None = None) -> list[Row]:
    try:
        return list(islice(_filled(_by_the_standard(lines, separator)), limit))
    except csv.Error:
        pass  # a quote that never closes would swallow the rows after it
    try:
        return list(islice(_filled(_line_by_line(lines, separator)), limit))
    except csv.Error as error:
        raise ValueError(f"{file} cannot be read as rows of cells: {error}.") from error


def _tidy(line: str, separator: str) -> str:
    return " ".join(line.split()) if separator == " " else line


def _by_the_standard(lines: list[str], separator: str) -> Iterator[Row]:
    """Quotes enclose a cell, which may then hold separators and line breaks."""
    ended = (_tidy(line, separator) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    for cells in reader:
        yield Row(start, cells)
        start = reader.line_num + 1


def _line_by_line(lines: list[str], separator: str) -> Iterator[Row]:
    """Each line is a row, and a quote without a partner in its line is a character."""
    for number, raw in enumerate(lines, 1):
        line = _tidy(raw, separator)
        if '"' not in line or line.count('"') % 2 == 1:
            yield Row(number, line.split(separator))
        else:
            yield Row(number, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _sheets(path: Path, wanted: str | None, most: int) -> list[Grid]:
    try:
        check_zip_size(path, most)
        sheets = _sheet_values(path)
    except (zipfile.BadZipFile, KeyError, ParseError) as error:
        raise ValueError(f"{path.name} cannot be read as a workbook: {error}.") from error
    names = list(sheets) if wanted is None else [check_choice("sheet", wanted, sheets)]
    grids = []
    for name in names:
        texts = ([_as_text(value) for value in row] for row in sheets[name])
        rows = list(_filled(Row(line, cells) for line, cells in enumerate(texts, 1)))
        grids.append(Grid(path.name, rows[:TOP_ROWS], rows.copy, sheet=name))
    return grids


def _sheet_values(path: Path) -> dict[str, list[list[object]]]:
    """A formula counts by its saved value. One that was never computed stays as it was typed."""
    from openpyxl import load_workbook

    sheets = {}
    with path.open("rb") as file:
        typed = load_workbook(file, read_only=True)
        computed = load_workbook(file, read_only=True, data_only=True)
        for sheet, saved in zip(typed.worksheets, computed.worksheets, strict=True):
            sheet.reset_dimensions()  # some programs state them wrongly
            saved.reset_dimensions()
            rows = [list(row) for row in sheet.values]
            if any(_may_be_formula(value) for row in rows for value in row):
                for row, saved_row in zip(rows, saved.rows, strict=True):
                    for column, cell in enumerate(saved_row):
                        if cell.value is not None or cell.data_type != "n":
                            row[column] = cell.value
            with sheet._get_source() as source:  # a read-only sheet does not list its merges
                _fill_merged(rows, MERGED.findall(source.read()))
            sheets[sheet.title] = rows
    return sheets


def _fill_merged(rows: list[list[object]], ranges: list[bytes]) -> None:
    """A merged cell holds for each of its rows. Not for each column: titles are merged so."""
    from openpyxl.utils import range_boundaries

    for cells in ranges:
        column, first, _, last = range_boundaries(cells.decode())
        for row in rows[first:last]:
            row += [None] * (column - len(row))
            row[column - 1 : column] = rows[first - 1][column - 1 : column] or [None]


def _may_be_formula(value: object) -> bool:
    if isinstance(value, str):
        return value.startswith("=")
    return not isinstance(value, int | float | None)


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and could_be_thousands(str(value)):
        return f"{value}0"  # 1.2340: a number that the sheet holds as one is in no doubt
    return str(value)
