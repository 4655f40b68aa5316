"""What is cached, when it is found again, and that it is never stale."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import torch
from networks import Net
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai
from xai_utils._support import public
from xai_utils._support.cache import cached, frozen_array
from xai_utils._support.checks import GIB, check_choice, check_integer
from xai_utils._support.paths import PACKAGE, cache_folder
from xai_utils._support.source import files_up_to, layer_of
from xai_utils._support.store import SUFFIX, Entry


@pytest.fixture(autouse=True)
def _nothing_is_public_yet(monkeypatch):
    for marks in ("_rows", "_blocks", "_sizes"):
        monkeypatch.setattr(public, marks, set())


@pytest.fixture
def own_data(monkeypatch):
    monkeypatch.setenv("XAI_CACHE_OWN_DATA", "on")


@pytest.fixture
def misses(monkeypatch):
    """The names of the cached functions that had to run, and stored their result."""
    names = []
    write = Entry.write

    def counting(entry, result):
        names.append(entry.path.parent.name)
        write(entry, result)

    monkeypatch.setattr(Entry, "write", counting)
    return names


@pytest.fixture
def echo():
    """A cached function that counts its runs."""

    def echo(x, size=0):
        wrapped.runs += 1
        return bytes(size)

    echo.__module__ = "xai_utils.stats"
    wrapped = cached(echo)
    wrapped.runs = 0
    return wrapped


def stored():
    return sorted(path for path in cache_folder().rglob("*") if path.is_file())


def test_work_on_bundled_data_is_found_again(misses):
    def work():
        data = xai.load("BreastCancer")
        model = xai.train("forest", data, effort=0.03)
        x, _ = data.sample_test(3)
        why = xai.explain(model, x, "occlusion", baseline="median")
        return xai.evaluate(model, x, why, baseline="median")

    first = work()
    assert len(misses) == 3  # the model, the explanation and its scores
    pd.testing.assert_frame_equal(work(), first)
    assert len(misses) == 3


def test_ones_own_data_is_stored_only_on_request(toy, monkeypatch):
    def work():
        model = xai.train("cnn", toy, epochs=1)
        xai.evaluate(model, toy.x_test[:2], xai.explain(model, toy.x_test[:2], "saliency"))

    xai.load("BreastCancer")
    work()
    assert not cache_folder().exists()
    monkeypatch.setenv("XAI_CACHE_OWN_DATA", "yes")
    work()
    kept = stored()
    assert len(kept) == 3
    monkeypatch.delenv("XAI_CACHE_OWN_DATA")
    assert not public.is_public(xai.train("cnn", toy, epochs=1))


def test_one_private_part_keeps_a_call_out_of_the_cache(rng):
    data = xai.load("BreastCancer")
    model = xai.train("forest", data, effort=0.03)
    before = stored()
    x = data.x_test[:3]
    one_value_changed = x.copy()
    one_value_changed[2, 7] += 1
    private = rng.normal(size=(20, 30)).astype(np.float32)
    private_model = xai.train("forest", replace(data, x_train=data.x_train + 1), effort=0.03)

    xai.explain(model, one_value_changed, "occlusion", baseline="median")
    xai.explain(model, private.tolist(), "occlusion", baseline="median")
    xai.explain(model, x, "occlusion", baseline="median", background=private)
    xai.explain(model, x, "occlusion", baseline=private[0])
    xai.explain(private_model, x, "occlusion", baseline="median", background=data.x_train)
    data.x_train[0] = private[0]  # in place, in the very array that `load` gave
    xai.train("forest", data, effort=0.03)
    assert stored() == before


def test_selections_and_reshapings_of_public_cases_are_public(rng):
    x = xai.mark_public(rng.normal(size=(9, 2, 3)))
    flat = x.reshape(9, 6)
    for same in [x[[4, 1]], x[::2], flat, flat[3], pd.DataFrame(flat), torch.tensor(x)]:
        assert public.is_public(same)
    for other in [x + 1, x[:, 0], ["a sentence"], [[1, 2]], pd.DataFrame({"a": ["text"]})]:
        assert not public.is_public(other)

    table = xai.mark_public(pd.DataFrame({"age": [30, 40, 50], "town": ["a", "b", "c"]}))
    assert public.is_public(table.iloc[[2, 0]])
    assert not public.is_public(table.assign(town=["b", "a", "c"]))


def test_settings_and_rankings_need_no_mark_but_cases_always_do(rng):
    ranking = rng.normal(size=(2, 3))
    assert public.is_public({"why": {"values": ranking}, "kinds": ("a", "b"), "y": np.arange(4)})
    assert not public.is_public({"x": ("a sentence", "another")})
    assert not public.is_public({"model": {"target": {"weight": ranking}}})


@pytest.mark.parametrize("word", ["off", "OFF", "0", "false", "No", " off "])
def test_each_word_for_no_means_no_cache(word, echo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XAI_CACHE", word)
    echo(1)
    echo(1)
    assert echo.runs == 2
    assert not cache_folder().resolve().is_relative_to(tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_least_recently_used_entry_goes_and_no_file_of_anothers(echo, monkeypatch):
    monkeypatch.setenv("XAI_CACHE_GIB", str(35_000 / GIB))
    foreign = cache_folder() / "echo" / ("0" * 64)
    foreign.parent.mkdir(parents=True)
    foreign.write_bytes(bytes(100_000))
    os.utime(foreign, (0, 0))
    for second, name in enumerate("abc", 1):
        before = set(stored())
        echo(name, 10_000)
        (entry,) = set(stored()) - before
        os.utime(entry, (second, second))
    echo("a", 10_000)
    echo("d", 10_000)
    echo("too large to keep", 40_000)
    assert echo.runs == 5

    assert foreign.exists()
    assert len(stored()) == 4
    for name in "acd":
        echo(name, 10_000)
    assert echo.runs == 5


def test_a_limit_that_is_no_number_is_named(echo, monkeypatch):
    monkeypatch.setenv("XAI_CACHE_GIB", "2 GB")
    with pytest.raises(ValueError, match="XAI_CACHE_GIB must be a number"):
        echo(1)


def different_values():
    table = pd.DataFrame({"n": [1, 2], "town": ["a", "b"]})
    many = [f"level {k}" for k in range(500)]
    return [
        table,
        table.rename(columns={"n": "m"}),
        table.set_axis([5, 6]),
        table[["town", "n"]],
        table.astype({"n": "int32"}),
        table.astype({"n": "Int64"}),
        table.astype({"town": object}),
        table.astype({"town": pd.CategoricalDtype(["a", "b"])}),
        table.astype({"town": pd.CategoricalDtype(["b", "a"])}),
        table.astype({"town": pd.CategoricalDtype(["a", "b"], ordered=True)}),
        table.assign(town=["a", None]),
        table.assign(town=[1, "b"]),
        table.assign(town=["1", "b"]),
        table.assign(town=pd.to_datetime(["2020-01-01", "2020-01-02"])),
        table["n"],
        pd.CategoricalDtype(many),
        pd.CategoricalDtype([*many[:250], "other", *many[251:]]),
        MappingProxyType({"age": 1}),
        MappingProxyType({"age": 1.0}),
        np.zeros((2, 3)),
        np.zeros((3, 2)),
        np.array(["a", 1], object),
        [[1], [2, 3]],
        [[1, 2], [3]],
        xai.stats.estimate([1.0, 2.0]),
        xai.stats.estimate([1.0, 3.0]),
        check_choice,
        check_integer,
    ]


def test_the_key_tells_values_apart_and_knows_each_again(echo, own_data):
    for _ in range(2):
        for value in different_values():
            echo(value)
        assert echo.runs == len(different_values())


@pytest.mark.parametrize(
    "value",
    [
        lambda: 0,
        os.path.join,
        pd.DataFrame({"a": [object()]}),
        np.ma.masked_array([1.0], [True]),
        torch.eye(2).to_sparse(),
        torch.ones(2, dtype=torch.bfloat16),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_the_key_cannot_describe_always_runs(echo, own_data, value):
    echo(value)
    echo(value)
    assert echo.runs == 2


def test_a_second_call_reads_no_source(echo, monkeypatch):
    echo(1)
    read = []
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    echo(1)
    assert [path.suffix for path in read] == [SUFFIX]


def test_a_frozen_array_cannot_change_and_each_part_has_its_own_key(echo, own_data, rng):
    values = rng.normal(size=(600, 300))
    frozen = frozen_array(values)
    assert_array_equal(frozen_array(values.T), values.T)
    with pytest.raises(ValueError, match="WRITEABLE"):
        frozen.flags.writeable = True
    for array in [frozen, values, frozen[::2], frozen[1::2], frozen[::-1]]:
        echo(array)
    assert echo.runs == 4


@pytest.mark.parametrize("name", ["cnn", "rnn"])
def test_a_network_from_the_cache_finds_its_explanations(toy, name, misses):
    xai.mark_public(toy)
    for _ in range(2):
        model = xai.train(name, toy, effort=0.01)
        xai.explain(model, toy.x_test[:2], "occlusion", units=4, baseline="mean")
        assert len(misses) == 2


def test_a_change_of_setting_data_or_weights_is_never_stale(toy, own_data, misses):
    x = toy.x_test[:2]
    model = xai.train("cnn", toy, epochs=1)
    xai.train("cnn", toy, epochs=2)
    toy.x_train[5, 0, 5] += 1
    xai.train("cnn", toy, epochs=1)
    assert len(misses) == 3
    before = xai.explain(model, x, "saliency").values
    model.logits.weight.data *= 2
    model.logits.bias.data *= 2
    assert_allclose(xai.explain(model, x, "saliency").values, 2 * before)
    model.register_forward_hook(lambda m, args, out: 2 * out)
    assert_allclose(xai.explain(model, x, "saliency").values, 4 * before)


def test_a_foreign_model_may_change_behind_our_back(own_data):
    gain = [1]
    model = Net(lambda m, x: gain[0] * x)
    for gain[0] in (1, 3):
        why = xai.explain(model, [[2.0, 1.0]], "saliency", baseline="zero")
        assert why.values.tolist() == [[gain[0], 0]]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-900] + b"x" + b[-899:]])
def test_a_damaged_entry_is_recomputed(echo, damage):
    echo(1, size=1000)
    (entry,) = stored()
    entry.write_bytes(damage(entry.read_bytes()))
    assert echo(1, size=1000) == echo(1, size=1000) == bytes(1000)
    assert echo.runs == 2


EDITING = """
import importlib, pathlib
from xai_utils.games import helper, user
first = user.answer()
source = pathlib.Path(helper.__file__)
source.write_text(source.read_text() + "NUMBER += 1\\n")
importlib.reload(helper)
print(first, user.answer())
"""
USER = """
from xai_utils._support.cache import cached
from xai_utils.games import helper

@cached
def answer():
    return helper.NUMBER
"""


@pytest.mark.slow
def test_an_edit_to_a_helper_is_never_stale(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "xai_utils")
    (copy / "games/user.py").write_text(USER)

    def run(number):
        (copy / "games/helper.py").write_text(f"NUMBER = {number}\n")
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", EDITING]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert run(1) == ["1", "2"]
    assert run(5) == ["5", "6"]


def test_an_edit_to_a_later_layer_keeps_the_entries():
    files = files_up_to(layer_of("xai_utils.methods.explaining"))
    assert PACKAGE / "games/game.py" in files
    assert PACKAGE / "plots/__init__.py" not in files


def test_fit_starts_afresh_and_shares_its_cache_entry(toy, own_data, misses):
    x = toy.x_train[:, 0]
    networks = [torch.nn.Linear(32, 2) for _ in range(2)]
    before = networks[0].weight.clone()
    first, second = (xai.fit(network, x, toy.y_train, steps=300, rate=0.1) for network in networks)
    assert torch.equal(networks[0].weight, before)
    assert torch.equal(first.weight, second.weight)
    assert len(misses) == 1
    assert set((first.weight[1] - first.weight[0]).topk(4).indices.tolist()) == {8, 9, 10, 11}
