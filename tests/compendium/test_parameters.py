"""From the text of a command line to the values of a notebook's parameters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_notebook

from xai_utils.compendium.parameters import declared


def parameters(source):
    return declared(new_notebook(cells=[new_code_cell(source, metadata={"tags": ["parameters"]})]))


@pytest.mark.parametrize(
    ("declaration", "text", "value"),
    [
        ("p: Optional[int] = None", "5", 5),
        ("p: typing.Union[None, float] = None", "5", 5.0),
        ("p: None | bool = None", "No", False),
        ("p: 'int | None' = 3", "None", None),
        ("p: str | None = None", "None", "None"),
        ("p: str | int = 4", "8", 8),
        ("p: str | int = 4", "superpixels", "superpixels"),
        ("p: str = ''", "007", "007"),
        ("p: Literal['a', 2] = 'a'", "2", 2),
        ("p: int = 2**10", "3", 3),
        ("p = -0.5", "1e-3", 0.001),
        ("p = [1, 2]", "3,4", [3, 4]),
        ("p = [1, 0.5]", "3, 0.25", [3.0, 0.25]),
        ("p: List[int] = []", "[3, 4]", [3, 4]),
        ("p: Optional[list[bool]] = None", "yes,0", [True, False]),
        ("p: list[str] = ['a']", "", []),
        ("p: list[str] = []", "['a, b', 'c']", ["a, b", "c"]),
        ("p: list[str] = []", "[a, b]", ["a", "b"]),
        ("p: list[str] = []", 'Length [cm], "Smith, J."', ["Length [cm]", "Smith, J."]),
    ],
)
def test_a_value_gets_its_declared_type(declaration, text, value):
    assert repr(parameters(declaration)["p"].parse(text)) == repr(value)


@pytest.mark.parametrize(
    ("declaration", "text", "message"),
    [
        ("p: Optional[int] = None", "1.5", "takes Optional"),
        ("p: int = 1", "None", "takes int"),
        ("p: float = 1", "nan", "takes float"),
        ("p = [1, 2]", "3,x", r"takes list\[int\]"),
        ("p: Literal['a', 'b'] = 'a'", "c", "takes Literal"),
        ("p = None", "5", "cannot set"),
        ("p = []", "5", "cannot set"),
        ("p = (1, 2)", "3,4", "cannot set"),
        ("p: dict[str, int] = {}", "a", "cannot set"),
        ("p = Path('a')", "b", "cannot set"),
    ],
)
def test_a_value_is_never_passed_as_text_instead(declaration, text, message):
    with pytest.raises(ValueError, match=message):
        parameters(declaration)["p"].parse(text)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_any_list_of_numbers_comes_back(numbers):
    assert parameters("p: list[float] = []")["p"].parse(",".join(map(repr, numbers))) == numbers


def test_each_parameter_has_the_comment_of_its_line():
    found = parameters("# above\na = '#1'  # first\nb = 2\nc = [\n  1,\n]  # third")
    assert [parameter.comment for parameter in found.values()] == ["first", "", "third"]
