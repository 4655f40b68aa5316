"""Training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import xai_utils as xai
from xai_utils.models.training import RECIPES, alignment

SHAPES = {"table": (32,), "series": (2, 16), "image": (2, 4, 4)}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in RECIPES for name in RECIPES[k]])
def test_every_architecture_learns_a_bump_and_can_be_explained(toy, kind, name):
    shaped = {s: getattr(toy, s).reshape(-1, *SHAPES[kind]) for s in ("x_train", "x_test")}
    data = replace(toy, **shaped)
    model = xai.train(name, data, effort=0.1)
    assert np.mean(model.predict(data.x_test) == data.y_test) >= 0.95
    if name != "forest":
        why = xai.explain(model, data.x_test[:3], "deeplift", baseline="mean", target=0)
        logits = model(torch.tensor(np.r_[data.x_test[:3], [data.x_train.mean(0)]]))[:, 0].detach()
        assert_allclose(why.values.sum(1), logits[:3] - logits[3], atol=1e-3)


def test_alignment_tells_a_fixed_bump_from_a_moving_one(toy, rng):
    moving = np.stack([np.roll(case, rng.integers(32)) for case in toy.x_train])
    assert alignment(moving, toy.y_train) < 2 < alignment(toy.x_train, toy.y_train)


def test_one_seed_gives_one_model_and_leaves_the_global_seed(toy, monkeypatch):
    monkeypatch.setenv("XAI_CACHE", "off")
    state = torch.get_rng_state()
    a, b, c = (xai.train("rnn", toy, epochs=2, seed=s).predict_proba(toy.x_test) for s in (0, 0, 1))
    assert_array_equal(a, b)
    assert not np.allclose(a, c)
    assert torch.equal(state, torch.get_rng_state())
