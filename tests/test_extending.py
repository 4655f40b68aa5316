"""From outside, a method, a metric or a removal takes one function and one registration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xai_utils as xai


def model(x):
    return 0.1 + x[:, 0] @ [0.4, 0.2, 0.1]


def inclusion(game):
    masks = np.eye(game.d + 1, game.d, dtype=bool)
    return np.stack([v[:-1] - v[-1] for _, v in game.play(lambda case: masks, "inclusion")])


def first_drop(trial):
    return trial.full - trial.deletion[:, 1]


def previous_step(x, keep):
    return np.roll(x, 1, axis=-1)


@pytest.fixture(autouse=True)
def _registered(_forget_registrations):
    xai.register_method("inclusion", inclusion, label="Alone", colour="#123456")
    xai.register_metric("first_drop", first_drop, direction=+1, needs=["deletion"])
    xai.register_removal("previous", previous_step)


def test_all_three_by_hand():
    x = np.array([[[1.0, 0.5, 0.0]]])  # which removal turns into 0, 1, 0.5
    why = xai.explain(model, x, "inclusion", baseline="previous")
    assert_allclose(why.values, [[0.4, -0.1, -0.05]])
    scores = xai.evaluate(model, x, why, metrics=["first_drop"])
    assert (scores.first_drop[0], scores.baseline[0]) == (pytest.approx(0.4), "previous")
    assert (xai.plots.title("inclusion"), xai.plots.colour("inclusion")) == ("Alone", "#123456")


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_compare_takes_them_in_any_process(rng, jobs):
    x, methods = rng.random((40, 1, 3)), ["inclusion", "shapley"]
    found = xai.compare(model, x, methods, baseline="previous", metrics=["first_drop"], jobs=jobs)
    assert found.beats("first_drop")["inclusion"] == ["random"]
    assert_allclose(*(found.explanations[name].values for name in methods), atol=1e-9)


def test_a_function_of_the_wrong_shape_is_named():
    xai.register_method("inclusion", lambda game: np.zeros(3))
    xai.register_removal("previous", lambda x, keep: x[0])
    x = np.ones((2, 1, 3))
    with pytest.raises(ValueError, match=r"inclusion must return an array of shape \(2, 3\)"):
        xai.explain(model, x, "inclusion")
    with pytest.raises(ValueError, match="'previous' must return the shape"):
        xai.explain(model, x, baseline="previous")
    with pytest.raises(ValueError, match="package's own methods"):
        xai.register_method("shapley", inclusion)
