"""Completeness, ConceptSHAP and their rivals, on networks whose concepts are known."""

from collections import OrderedDict
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import xai_utils as xai
from xai_utils import concepts


class Head(nn.Module):
    def __init__(self, rule):
        super().__init__()
        self.rule = rule

    def forward(self, features):
        return self.rule(torch.tanh(4 * features.sum(2) - 2))  # about −1 for off, 1 for on


def world(m, rule, bits=None):
    """Patch j holds bit j in channel j, so the concepts are the unit vectors."""
    bits = np.array(list(product([0, 1], repeat=m)) * (128 >> m)) if bits is None else bits
    model = nn.Sequential(OrderedDict(features=nn.Identity(), head=Head(rule)))
    x = bits[:, :, None] * np.eye(m)
    cases = x, xai.Classifier(model).predict_proba(x).argmax(1)
    return concepts.split(model, "features", cases, cases)


def pair(signs):
    """Four classes, from the first two bits."""
    return 4 * signs[:, :2] @ torch.tensor([[-1.0, -1, 1, 1], [-1, 1, -1, 1]])


@pytest.mark.parametrize("m", [2, 3, 4])
def test_xor_gives_each_concept_an_equal_share(m):
    found = concepts.concept_shap(world(m, lambda s: 4 * s.prod(1)), np.eye(m), steps=60)
    np.testing.assert_allclose(found.eta, found.subsets.all(1), atol=1e-9)
    np.testing.assert_allclose(found.values, 1 / m, atol=1e-6)


@pytest.mark.parametrize("refit", [False, True])
def test_a_duplicate_splits_its_credit_and_a_useless_concept_gets_none(refit):
    """One bit gives η = ⅓ and both give 1. By hand, each copy gets 2/9 and the other bit 5/9."""
    split, vectors = world(3, pair), np.eye(3)[[0, 0, 1, 2]]
    found = concepts.concept_shap(split, vectors, refit=refit, steps=100)
    np.testing.assert_allclose(found.values, [2 / 9, 2 / 9, 5 / 9, 0], atol=1e-6)
    assert found.values.sum() == pytest.approx(concepts.completeness(split, vectors, steps=100))
    np.testing.assert_allclose(found.by_class.sum(0), found.values, atol=1e-6)


def test_past_twelve_concepts_subsets_are_sampled_and_still_sum(rng):
    bits = rng.integers(2, size=(400, 14))
    bits[:, :2] = list(product([0, 1], repeat=2)) * 100
    found = concepts.concept_shap(world(14, pair, bits), np.eye(14), steps=120)
    assert len(found.subsets) <= 40 * 14
    np.testing.assert_allclose(found.values, [0.5, 0.5] + [0] * 12, atol=0.03)
    assert found.values.sum() == pytest.approx(found.completeness)
    np.testing.assert_allclose(found.by_class.sum(0), found.values, atol=1e-9)


@given(st.integers(0, 1000))
def test_scores_equal_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    x, vectors = rng.normal(size=(2, 3, 3)), rng.normal(size=(4, 3))
    found = concepts.scores(world(3, pair), vectors, x)
    for case, patch in product(range(2), range(3)):
        f = x[case, :, patch]
        dots = [f @ v / np.linalg.norm(v) for v in vectors]
        kept = np.array([dot * (dot / np.linalg.norm(f) > 0.2) for dot in dots])
        np.testing.assert_allclose(found[case, patch], kept / (kept.sum() + 1e-3), atol=1e-4)


def test_discovery_and_its_rivals_recover_two_planted_directions():
    split = world(2, pair)
    for vectors in [concepts.discover(split, 2, steps=100), concepts.strong_clusters(split, 2)]:
        assert sorted(vectors.argmax(1)) == [0, 1]
        assert concepts.completeness(split, vectors, steps=100) == pytest.approx(1)
    np.testing.assert_allclose(np.sort(concepts.kmeans(split, 3).max(1))[1:], 1, atol=1e-6)
    np.testing.assert_allclose(np.abs(concepts.pca(split, 1)), 0.5**0.5, atol=1e-6)


def test_tcav_sees_a_direct_concept_and_misses_xor(rng):
    x = rng.integers(2, size=(900, 2, 1)) * np.eye(2)
    examples = x[x[:, 0, 0] == 1]
    direct = concepts.tcav(world(2, pair), examples, x, sets=30)
    assert direct.score.tolist() == [0, 0, 1, 1]
    assert (direct.p < 0.01).all()
    xor = concepts.tcav(world(2, lambda s: 4 * s.prod(1)), examples, x, sets=30)
    assert xor.score.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("architecture", ["cnn", "resnet"])
def test_patches_are_cropped_to_the_receptive_field(toy, architecture):
    model = xai.train(architecture, toy, epochs=15)
    before = {name: w.clone() for name, w in model.state_dict().items()}
    split = concepts.split(model, "block1", (toy.x_train, toy.y_train), (toy.x_test, toy.y_test))
    reach = 3 if architecture == "cnn" else 3 + 2 * 2  # a kernel of 7 at stride 2, then one of 5
    assert split.fields == [
        (slice(max(0, t - reach), min(32, t + reach + 1)),) for t in range(0, 32, 2)
    ]
    vectors = concepts.ace(split, 2, toy.x_train[:10])
    patch = concepts.nearest_patches(split, vectors, toy.x_test)[1][0]
    case, at = np.unravel_index((split.held_out @ vectors[1]).argmax(), (40, 16))
    np.testing.assert_array_equal(patch.values, toy.x_test[case][:, split.fields[at][0]])
    np.testing.assert_allclose(
        split.head(torch.tensor(split.held_out)).softmax(1),
        model.predict_proba(toy.x_test),
        atol=1e-5,
    )
    concepts.discover(split, 2, steps=5)
    assert all(torch.equal(w, before[name]) for name, w in model.state_dict().items())


def test_image_patches_and_clear_errors(toy, rng):
    layers = OrderedDict(conv=nn.Conv2d(1, 2, (3, 2), 2), flat=nn.Flatten(), out=nn.Linear(12, 2))
    model, x = nn.Sequential(layers), rng.normal(size=(200, 1, 5, 6))
    model.out.bias.data -= model(torch.zeros(1, 1, 5, 6))[0].detach()
    y = xai.Classifier(model).predict_proba(x).argmax(1)
    assert concepts.split(model, "conv", (x, y), (x, y)).fields[4] == (slice(2, 5), slice(2, 4))
    with pytest.raises(ValueError, match=r"Unknown layer 'cnv'\. Did you mean 'conv'"):
        concepts.split(model, "cnv", (x, y), (x, y))
    with pytest.raises(ValueError, match="no better than chance"):
        concepts.split(model, "conv", (x, y), (x, rng.permutation(y)))
    resnet, cases = xai.train("resnet", toy, epochs=1), (toy.x_train, toy.y_train)
    with pytest.raises(ValueError, match="passes that layer by"):
        concepts.split(resnet, "block2.first", cases, cases)
