"""The options that settle what a file leaves in doubt."""

import json
import re
import shlex
from dataclasses import dataclass, field, fields
from typing import Self, TypeAlias

from xai_utils._support.checks import check_choice, check_integer

Option: TypeAlias = str | int | list[str] | None
TASKS = ("classification", "regression")
CHOICES = {
    "task": TASKS,
    "kind": ("table", "series", "image"),
    "channels": ("first", "last"),
    "decimal": (".", ","),
    "letter_case": ("keep", "merge"),
}
COUNTS = ("header", "footer")
LISTS = ("text", "numbers", "ignore", "missing")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _help(text: str) -> dict[str, str]:
    return {"help": text}


@dataclass(frozen=True)
class ReadOptions:
    """The keyword options of `load`. None leaves the matter to the file itself.

    Args:
        task: "classification" or "regression".
        kind: "table", "series" or "image".
        channels: "first" or "last": where the arrays of an .npz have their channels.
        separator: The character between cells, or "tab" or "space".
        decimal: "." or ",": the decimal mark where a number such as 1,234 could be read both ways.
        encoding: The encoding of a text file, such as "cp1252".
        sheet: The name of a workbook's sheet.
        header: The line of the header, or 0 if there is none.
        footer: How many of the last rows are no cases, such as totals.
        text: Columns that hold categories, exactly as they are spelt.
        numbers: Columns that hold numbers.
        ignore: Columns to leave out.
        missing: Further marks of a missing value.
        letter_case: "keep" or "merge": for values that differ only in their letter case.

    Example:
        >>> import xai_utils as xai
        >>> xai.ReadOptions.checked(separator="tab", ignore="name").ignore
        ['name']
    """

    task: str | None = field(default=None, metadata=_help("classification or regression"))
    kind: str | None = field(default=None, metadata=_help("table, series or image"))
    channels: str | None = field(default=None, metadata=_help("first or last, in an .npz"))
    separator: str | None = field(default=None, metadata=_help("a character, tab or space"))
    decimal: str | None = field(default=None, metadata=_help("the decimal mark: . or ,"))
    encoding: str | None = field(default=None, metadata=_help("of a text file, such as cp1252"))
    sheet: str | None = field(default=None, metadata=_help("the name of a workbook's sheet"))
    header: int | None = field(default=None, metadata=_help("the header's line; 0 for none"))
    footer: int | None = field(default=None, metadata=_help("how many last rows are no cases"))
    text: list[str] | None = field(default=None, metadata=_help("columns of categories"))
    numbers: list[str] | None = field(default=None, metadata=_help("columns of numbers"))
    ignore: list[str] | None = field(default=None, metadata=_help("columns to leave out"))
    missing: list[str] | None = field(default=None, metadata=_help("marks of a missing value"))
    letter_case: str | None = field(default=None, metadata=_help("keep or merge Yes and yes"))

    @classmethod
    def checked(cls, **options: Option) -> Self:
        """From keywords as a user gives them, or an error that names the wrong one."""
        known = [option.name for option in fields(cls)]
        given: dict = {}
        for name, value in options.items():
            check_choice("option", name, known)
            if value is not None:
                given[name] = _checked(name, value)
        return cls(**given)


def _checked(name: str, value: str | int | list[str]) -> Option:
    if name in CHOICES:
        return check_choice(name, value, CHOICES[name])
    if name in COUNTS:
        return check_integer(name, value, least=0)
    if name in LISTS:
        values = [value] if isinstance(value, str | int | float) else value
        return [str(one) for one in values]
    if name != "separator":
        return str(value)
    separator = SEPARATOR_NAMES.get(str(value), str(value))
    if len(separator) != 1:
        raise ValueError(f"separator must be one character, 'tab' or 'space', not {value!r}.")
    return separator


def spelt(name: str, value: str | int) -> str:
    """An option as Python and as the command line take it, for a message."""
    python = json.dumps(value, ensure_ascii=False)
    if name in LISTS:
        python = f"[{python}]"
        if re.search(r'^\[|[,"]', str(value)):  # the command line takes a list as a row of a CSV
            value = '"' + str(value).replace('"', '""') + '"'
    flag = name.replace("_", "-")
    return f"{name}={python} (--{flag} {shlex.quote(str(value))})"
