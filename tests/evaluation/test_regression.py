"""A regression's curves are oriented for each case."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from torch import nn

import xai_utils as xai

METRICS = list(xai.METRICS)


def test_a_prediction_below_the_baseline_by_hand():
    """92 lies 8 below 100. Without the −6 it lies 2 below, and without the −3 too, 1 above."""

    def model(x):
        return 100 + x @ [-3.0, 1.0, -6.0]

    x = np.ones((1, 3))
    found = xai.curves(model, x, xai.explain(model, x, baseline=0, output="value"))
    assert_allclose(found.deletion, [[8, 2, -1, 0]], atol=1e-9)
    assert_allclose(found.insertion, [[0, 6, 9, 8]], atol=1e-9)
    assert_allclose(found.scores.loc[0, ["score", *METRICS]].tolist(), [92, 5 / 3, 19 / 3, 6, 2])


@given(st.integers(0, 1000), st.sampled_from(["shapley", "saliency", "deeplift", "random"]))
def test_mirroring_and_shifting_the_model_changes_no_score(seed, method):
    x = np.random.default_rng(seed).normal(size=(4, 5))
    model = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 1)).double()

    def scores():
        why = xai.explain(model, x, method, background=x[::-1] + 1, output="value")
        return xai.evaluate(model, x, why)[METRICS]

    before = scores()
    model[2].weight.data *= -1
    model[2].bias.data += 50
    assert_allclose(scores(), before, atol=1e-9)


def test_compare_finds_the_truth_on_both_sides_of_the_baseline(rng):
    x = rng.normal(size=(60, 6))
    model = LinearRegression().fit(x, 1000 + x @ [90, 50, 20, 0, 0, 0])
    found = xai.compare(model, x, ["shapley"], background=x[:20], stability_cases=3)
    auc = found.scores.pivot(index="case", columns="method", values="deletion_auc")
    assert (auc.shapley <= auc.random + 1e-9).all()
    assert found.stability.draws_kept.sum() > 0


def test_of_several_predicted_values_one_must_be_named():
    with pytest.raises(ValueError, match="predicts 2 values: say which"):
        xai.explain(lambda x: 3 * x, [[1.0, 2.0]], baseline=0, output="value")
    why = xai.explain(lambda x: 3 * x, [[1.0, 2.0]], baseline=0, output="value", target=1)
    assert_allclose(why.values, [[0, 6]], atol=1e-9)
