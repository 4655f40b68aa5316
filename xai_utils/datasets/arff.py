"""Weka's ARFF format.

No library reads all of it: SciPy lacks strings and sparse rows, liac-arff dates and the
relational attributes that hold the UEA archive's channels, and aeon takes the last for the class.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from xai_utils.datasets.cells import (
    USUAL_LABELS,
    Cells,
    check_names,
    file_index,
    find_column,
    find_label,
)
from xai_utils.datasets.files import lines_of, read_text
from xai_utils.datasets.marks import cell_error, plain
from xai_utils.datasets.options import ReadOptions, spelt
from xai_utils.datasets.series import Series, stack_channels

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
TOKEN = re.compile(rf"{QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
KINDS = {"numeric": "numeric", "real": "numeric", "integer": "numeric", "{": "nominal"}
KINDS |= {kind: kind for kind in ("string", "date", "relational")}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    values: list[str]  # those that a nominal attribute may take


@dataclass(frozen=True)
class Arff:
    file: str
    attributes: dict[str, Attribute]
    frame: pd.DataFrame  # of text, with NaN for the gaps


def read_arff(path: Path, options: ReadOptions, most: int) -> Arff:
    text, _ = read_text(path, options.encoding, most)
    attributes: list[Attribute] = []
    rows = {}
    section = "header"
    for number, line in enumerate(lines_of(text), 1):
        tokens = _tokens(line)
        if not tokens:
            continue
        keyword = tokens[0].lower()
        try:
            if section == "data":
                rows[number] = _row(tokens, attributes)
            elif section == "relation":  # its own attributes are the steps of a channel
                section = "header" if keyword == "@end" else section
            elif keyword == "@attribute":
                attributes.append(_attribute(tokens))
                section = "relation" if attributes[-1].kind == "relational" else section
            elif keyword == "@data":
                section = "data"
        except ValueError as error:
            raise ValueError(f"{path.name}, line {number}: {error}.") from error
    if not rows:
        raise ValueError(f"{path.name} holds no cases: they follow a line @data.")
    names = [attribute.name for attribute in attributes]
    if len(set(names)) < len(names):
        check_names(path.name, names)
    index = file_index(path.name, list(rows))
    frame = pd.DataFrame(list(rows.values()), index, names, dtype="str")
    if options.missing:
        frame = frame.mask(frame.isin(options.missing))
    for attribute in attributes:
        if attribute.kind == "nominal":
            cells = frame[attribute.name]
            unlisted = cells.notna() & ~cells.isin(attribute.values)
            if unlisted.any():
                raise cell_error(cells, unlisted, "is not among the values that @attribute lists.")
    return Arff(path.name, dict(zip(names, attributes, strict=True)), frame)


def _tokens(line: str) -> list[str]:
    return [token for token in TOKEN.findall(line) if not token.startswith("%")]


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 3 or tokens[2].lower() not in KINDS:
        raise ValueError(
            f"an @attribute needs a name and a known type, not {' '.join(tokens[1:])!r}"
        )
    values = [_unquoted(token) for token in tokens[3:] if token not in (",", "}")]
    return Attribute(_unquoted(tokens[1]), KINDS[tokens[2].lower()], values)


def _row(tokens: list[str], attributes: list[Attribute]) -> list[str | None]:
    if "{" in tokens[1:]:
        raise ValueError("the case has a weight in braces, which is not supported: remove it")
    values = [token for token in tokens if token not in (",", "{", "}")]
    if tokens[0] == "{":
        return _sparse_row(values, attributes)
    if len(values) != len(attributes):
        raise ValueError(f"{len(values)} values for {len(attributes)} attributes")
    return [_value(token) for token in values]


def _value(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _sparse_row(pairs: list[str], attributes: list[Attribute]) -> list[str | None]:
    """From positions and values. What is left out is 0, or a nominal attribute's first value."""
    row: list[str | None] = [a.values[0] if a.kind == "nominal" else "0" for a in attributes]
    for position, token in zip(pairs[::2], pairs[1::2], strict=True):
        if not position.isdigit() or int(position) >= len(row):
            raise ValueError(f"there is no attribute number {position}")
        row[int(position)] = _value(token)
    return row


def find_class(arff: Arff, label: str | None) -> str:
    """The format does not mark the class. It is the nominal attribute that is named like one, or
    is the last, or is the only one. Without any, a numeric one must be named like a label."""
    names = list(arff.attributes)
    if label is not None:
        return find_column(arff.file, label, names)
    nominal = [name for name in names if arff.attributes[name].kind == "nominal"]
    usual = [name for name in names if plain(name) in USUAL_LABELS]
    usual_nominal = [name for name in usual if name in nominal]
    if len(usual_nominal) == 1:
        return usual_nominal[0]
    if names[-1] in nominal and set(map(plain, usual)) <= {"y"}:  # y is also a coordinate
        return names[-1]
    if len(nominal) == 1 and not usual and nominal[0] == names[0]:
        return nominal[0]
    try:
        return find_label(arff.file, None, names)
    except ValueError:
        example = (nominal or names)[-1]
        raise ValueError(
            f"Say which attribute of {arff.file} is the label, as in {spelt('label', example)}."
        ) from None


def could_be_series(arff: Arff, label: str) -> bool:
    kinds = [attribute.kind for name, attribute in arff.attributes.items() if name != label]
    return set(kinds) == {"numeric"} or kinds == ["relational"]


def arff_series(arff: Arff, label: str) -> Series:
    """Numeric attributes are the steps of one channel. A relational one holds a channel a line."""
    if not could_be_series(arff, label):
        raise ValueError(
            f"{arff.file} holds no series: beside the class, it has more than numbers."
        )
    labels = arff.frame[label]
    if labels.hasnans:
        raise cell_error(labels.fillna("?"), labels.isna(), "leaves a series without a label.")
    steps = arff.frame.drop(columns=label)
    is_relational = arff.attributes[steps.columns[0]].kind == "relational"
    cases = []
    for (_, line), row in zip(steps.index, steps.fillna("?").to_numpy(), strict=True):
        channels = [text.split(",") for text in row[0].splitlines()] if is_relational else [row]
        try:
            cases.append(stack_channels([_floats(channel) for channel in channels]))
        except ValueError as error:
            raise ValueError(f"{arff.file}, line {line}: {error}.") from error
    task = "classification" if arff.attributes[label].kind != "numeric" else None
    return Series(cases, list(labels), task)


def _floats(values: list[str]) -> np.ndarray:
    return np.array([np.nan if value.strip() == "?" else float(value) for value in values])


def arff_cells(arff: Arff, label: str) -> Cells:
    """A table whose columns have the declared types."""
    check_names(arff.file, list(arff.attributes))
    columns = {}
    for name, attribute in arff.attributes.items():
        cells = arff.frame[name]
        columns[name] = cells
        if attribute.kind == "relational":
            raise ValueError(f"{arff.file} holds series, which come as NAME_TRAIN and NAME_TEST.")
        if attribute.kind == "numeric":
            columns[name] = pd.to_numeric(cells, errors="coerce")
            words = columns[name].isna() & cells.notna() & (cells.str.lower() != "nan")
            if words.any():
                raise cell_error(cells, words, "is not a number, though its attribute is numeric.")
    return Cells(pd.DataFrame(columns), label, [], typed=True)
