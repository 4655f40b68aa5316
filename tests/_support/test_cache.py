"""The cache."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import Net
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai
from xai_utils._support.cache import files_used
from xai_utils._support.paths import PACKAGE


def entries(tmp_path, function):
    return sorted((tmp_path / "cache" / function).iterdir())


@pytest.mark.parametrize("name", ["cnn", "rnn", "forest"])
def test_a_model_from_the_cache_finds_its_explanations(toy, name):
    data = (
        replace(toy, x_train=toy.x_train[:, 0], x_test=toy.x_test[:, 0])
        if name == "forest"
        else toy
    )
    models = [xai.train(name, data, effort=0.01) for _ in range(2)]
    assert models[0].training_seconds == models[1].training_seconds
    first, second = (xai.explain(m, data.x_test[:2], "occlusion") for m in models)
    assert first.seconds == second.seconds


def test_a_change_of_setting_data_or_weights_is_never_stale(toy, tmp_path):
    model, x = xai.train("cnn", toy, epochs=1), toy.x_test[:2]
    xai.train("cnn", toy, epochs=2)
    toy.x_train[5, 0, 5] += 1
    xai.train("cnn", toy, epochs=1)
    assert len(entries(tmp_path, "train")) == 3
    before = xai.explain(model, x, "saliency").values
    model.logits.weight.data *= 2
    model.logits.bias.data *= 2
    assert_allclose(xai.explain(model, x, "saliency").values, 2 * before)
    model.register_forward_hook(lambda m, args, out: 2 * out)
    assert_allclose(xai.explain(model, x, "saliency").values, 4 * before)


def test_a_foreign_model_may_change_behind_our_back():
    gain = [1]
    model = Net(lambda m, x: gain[0] * x)
    for gain[0] in (1, 3):
        assert xai.explain(model, [[2.0, 1.0]], "saliency").values.tolist() == [[gain[0], 0]]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-900] + b"x" + b[-899:]])
def test_a_damaged_entry_is_recomputed(toy, tmp_path, damage):
    first = xai.train("cnn", toy, epochs=1)
    (entry,) = entries(tmp_path, "train")
    entry.write_bytes(damage(entry.read_bytes()))
    again = xai.train("cnn", toy, epochs=1)
    assert again.training_seconds != first.training_seconds
    assert_array_equal(again.predict_proba(toy.x_test), first.predict_proba(toy.x_test))


def test_an_edit_to_a_helper_is_never_stale(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "xai_utils")
    code = "import torch, xai_utils as xai\n"
    code += "print(xai.explain(torch.nn.ReLU(), [[2.0, 1.0]], 'lrp', units=2).values.sum())"

    def run():
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return float(
            subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=env)
        )

    assert run() == 2
    helper = copy / "games/units.py"
    helper.write_text(helper.read_text().replace("case.ravel())", "5 * case.ravel())"))
    assert run() == 10
    assert PACKAGE / "plots/__init__.py" not in files_used("xai_utils.methods.explaining")


def test_a_large_background_is_part_of_the_key(toy):
    large = replace(toy, x_train=np.tile(toy.x_train, (80, 1, 1)), y_train=np.tile(toy.y_train, 80))
    fresh, stored = (xai.train("mlp", large, effort=0.001) for _ in range(2))
    first, second = (xai.explain(m, toy.x_test[:2], baseline="mean") for m in (fresh, stored))
    assert first.seconds == second.seconds
    stored.background = stored.background[::2]  # one class only
    assert not np.allclose(
        xai.explain(stored, toy.x_test[:2], baseline="mean").values, first.values
    )


def test_fit_starts_afresh_and_shares_its_cache_entry(toy, tmp_path):
    x, networks = toy.x_train[:, 0], [torch.nn.Linear(32, 2) for _ in range(2)]
    before = networks[0].weight.clone()
    first, second = (xai.fit(network, x, toy.y_train, steps=300, rate=0.1) for network in networks)
    assert torch.equal(networks[0].weight, before)
    assert torch.equal(first.weight, second.weight)
    assert len(list((tmp_path / "cache/_fit").iterdir())) == 1
    assert set((first.weight[1] - first.weight[0]).topk(4).indices.tolist()) == {8, 9, 10, 11}
