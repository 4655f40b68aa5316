from unittest.mock import patch

import pytest

import xai_utils as xai
from xai_utils import plots


def test_every_method_has_its_own_label():
    assert {name: plots.title(name) for name in xai.METHODS} == {
        name: method.label for name, method in xai.METHODS.items()
    }
    assert plots.title("real_x") == "REAL-X"


def test_a_reader_may_set_a_title_and_a_colour(monkeypatch):
    monkeypatch.setitem(plots.TITLES, "mine", "My $ method")
    monkeypatch.setitem(plots.COLOURS, "mine", "#123456")
    assert (plots.title("mine"), plots.label("mine")) == ("My $ method", r"My \$ method")
    assert plots.colour("mine") == "#123456"


@pytest.mark.parametrize(
    ("names", "sentence"),
    [([], "no method"), (["lrp"], "LRP"), (["a, b", "lime"], "a, b and LIME")],
)
def test_names_are_listed(names, sentence):
    assert plots.listed(names) == sentence


def test_a_readers_word_is_never_taken_for_a_method():
    assert plots.text("lime") == "lime"
    assert plots.text("two\n  lines") == "two lines"
    assert plots.text("x" * 100, width=4) == "xxx…"


def test_a_method_registered_later_brings_its_label_and_colour():
    with patch.dict(xai.METHODS):
        xai.register_method("mine", lambda game: game.x, label="Mine", colour="#123456")
        xai.register_method("plain", lambda game: game.x)
        assert (plots.title("mine"), plots.colour("mine")) == ("Mine", "#123456")
        assert plots.colour("plain", 2) == plots.NEUTRAL[2]
        assert "plain" not in plots.COLOURS
    assert "mine" not in plots.TITLES
