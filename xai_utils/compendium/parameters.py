"""A notebook's parameters, and their values from a command line.

papermill only warns of an unknown name, and passes "false" as text. So each parameter is declared
with a type in the cell tagged `parameters`, and values are checked here before anything runs.
"""

import ast
import csv
import io
import math
import tokenize
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from nbformat import NotebookNode

Value: TypeAlias = "bool | int | float | str | list[Value] | None"
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UnknownType(Exception):
    """A type that a command line has no way to spell."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # the annotation, or else the type of the default
    default: object  # its source, if it is no literal
    comment: str

    @property
    def is_list(self) -> bool:
        return any(_name(option) == "list" for option in _options(_expression(self.kind)))

    def parse(self, text: str) -> Value:
        """A list is written with commas. Text stays text, whatever it looks like."""
        try:
            return _convert(_expression(self.kind), text)
        except ValueError:
            kind = self.kind.removesuffix(" | None")
            raise ValueError(f"Parameter {self.name} takes {kind}, not {text!r}.") from None
        except UnknownType:
            raise ValueError(
                f"Parameter {self.name} has the type {self.kind}, which a command line cannot set. "
                "Declare it as a bool, int, float or str, or as a list of one of them."
            ) from None


def declared(notebook: NotebookNode) -> dict[str, Parameter]:
    """The assignments of the parameters cell, each with the comment that ends its line."""
    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    if not cells:
        return {}
    source = cells[0].source
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise ValueError(f"The cell of parameters must be plain Python: {error}.") from None
    comments = _comments(source)
    parameters = {}
    for statement in statements:
        if not isinstance(statement, ast.AnnAssign | ast.Assign) or statement.value is None:
            continue
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target)
            kind = ast.unparse(statement.annotation)
        else:
            name = ast.unparse(statement.targets[0])
            kind = _type_of(statement.value)
        comment = comments.get(statement.end_lineno or statement.lineno, "")
        parameters[name] = Parameter(name, kind, _default(statement.value), comment)
    return parameters


def _comments(source: str) -> dict[int, str]:
    """By their line numbers."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = [token for token in tokens if token.type == tokenize.COMMENT]
    return {token.start[0]: token.string.removeprefix("#").strip() for token in comments}


def _default(value: ast.expr) -> object:
    """Only what JSON can hold is evaluated, since a run records its parameters as JSON."""
    with suppress(ValueError):
        literal = ast.literal_eval(value)
        if literal is None or isinstance(literal, bool | int | float | str | list | tuple):
            return literal
    return ast.unparse(value)


def _type_of(value: ast.expr) -> str:
    """The annotation that a default stands for."""
    if isinstance(value, ast.List) and value.elts:
        return f"list[{' | '.join(sorted({_type_of(item) for item in value.elts}))}]"
    try:
        return type(ast.literal_eval(value)).__name__
    except ValueError:
        return "object"


def _expression(annotation: str) -> ast.expr:
    return ast.parse(annotation, mode="eval").body


def _name(annotation: ast.expr) -> str:
    """Such as "list", for both `list[int]` and `typing.List[int]`."""
    outer = annotation.value if isinstance(annotation, ast.Subscript) else annotation
    return ast.unparse(outer).removeprefix("typing.").lower()


def _arguments(annotation: ast.Subscript) -> list[ast.expr]:
    inner = annotation.slice
    return inner.elts if isinstance(inner, ast.Tuple) else [inner]


def _options(annotation: ast.expr) -> list[ast.expr]:
    """The members of a union, however it is spelt."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return _options(_expression(annotation.value))
    if isinstance(annotation, ast.BinOp):
        members = [annotation.left, annotation.right]
    elif isinstance(annotation, ast.Subscript) and _name(annotation) == "union":
        members = _arguments(annotation)
    elif isinstance(annotation, ast.Subscript) and _name(annotation) == "optional":
        members = [annotation.slice, ast.Constant(None)]
    else:
        return [annotation]
    return [option for member in members for option in _options(member)]


def _convert(annotation: ast.expr, text: str) -> Value:
    """As the first member of the type that fits. Anything fits `str`, so that is tried last."""
    options = _options(annotation)
    for option in sorted(options, key=lambda option: _name(option) == "str"):
        if _name(option) != "none":
            with suppress(ValueError):
                return _convert_to(option, text)
    if text == "None" and "none" in map(_name, options):
        return None
    raise ValueError(text)


def _convert_to(annotation: ast.expr, text: str) -> Value:
    match _name(annotation):
        case "str":
            return text
        case "int":
            return int(text)
        case "float" if math.isfinite(float(text)):
            return float(text)
        case "bool" if text.lower() in TRUTH:
            return TRUTH[text.lower()]
        case "float" | "bool":
            raise ValueError(text)
        case "list" if isinstance(annotation, ast.Subscript):
            return [_convert(annotation.slice, item) for item in _items(text)]
        case "literal" if isinstance(annotation, ast.Subscript):
            choices = [ast.literal_eval(choice) for choice in _arguments(annotation)]
            spellings = [str(choice) for choice in choices]
            return choices[spellings.index(text)]
    raise UnknownType


def _items(text: str) -> list[str]:
    """Of `a,b` or `['a', 'b']`. As in a CSV file, double quotes protect a comma."""
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, SyntaxError):
            return [str(item) for item in ast.literal_eval(text)]
        text = text[1:-1]
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]
