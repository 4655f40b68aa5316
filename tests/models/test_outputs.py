"""What a model returns is known, or it is asked for."""

import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from networks import Net
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

import xai_utils as xai

X = np.array([[1.0, 2.0], [0.5, 1.0]])


def constant(*row):
    return lambda x: np.tile(row, (len(x), 1))


def test_rounded_probabilities_get_no_softmax():
    assert_allclose(xai.Classifier(constant(0.0, 0.2, 0.79)).predict_proba(X)[0], [0, 0.2, 0.79])


@pytest.mark.parametrize(
    "model",
    [
        constant(5.0, 16.0, 79.0),  # percentages
        constant(0.9, 0.8, 0.1),  # labels that do not exclude each other
        lambda x: np.c_[x[:, 0] * 4, 10 - x[:, 0] * 4],  # votes
        lambda x: x @ [3.0, 4.0],  # a logit, or a regression
        nn.Linear(2, 1),  # the same, even if these happen to lie in [0, 1]
        Net(lambda m, x: 100 * m.fc(x).softmax(1), fc=nn.Linear(2, 3)),
    ],
)
def test_an_output_that_could_be_two_things_is_asked_for(model):
    with pytest.raises(ValueError, match=r"Say which: pass xai\.Classifier"):
        xai.explain(model, X, baseline=0)


def test_the_owners_word_settles_it():
    labels = xai.Classifier(constant(0.9, 0.8, 0.1), returns="probability")
    assert_allclose(labels.predict_proba(X)[0], [0.9, 0.8, 0.1])
    again = xai.Classifier(labels, returns="logit")
    assert_allclose(again.predict_proba(X)[0], torch.tensor([0.9, 0.8, 0.1]).softmax(0), 1e-6)
    with pytest.raises(ValueError, match="Divide percentages by 100"):
        xai.Classifier(constant(21.0, 79.0), returns="probability").predict_proba(X)


def test_a_last_dense_layer_gives_logits_whatever_they_look_like():
    model = nn.Linear(2, 2, bias=False)
    model.weight.data = torch.eye(2)
    found = xai.Classifier(model).predict_proba([[0.25, 0.75]])
    assert_allclose(found[0, 1], 1 / (1 + np.exp(-0.5)))


@pytest.mark.parametrize("as_method", [False, True])
def test_a_regressor_is_not_taken_for_a_classifier(as_method):
    model = LinearRegression().fit(np.eye(3)[:, :2], [-0.3, 0.1, 0.2])
    why = xai.explain(model.predict if as_method else model, X, baseline=0)
    assert why.output == "value"
    assert_allclose(why.values, X * [-0.5, -0.1])
    with pytest.raises(ValueError, match="regression, and has no probability"):
        xai.explain(model, X, baseline=0, output="probability")


def test_a_boosters_logit_is_its_own_margin(rng):
    x, y = rng.normal(size=(90, 2)), np.arange(90) % 3
    model = HistGradientBoostingClassifier(max_iter=3).fit(x, y)
    game = xai.Game(model, x, output="logit", target=2)
    assert_allclose(game.full, model.decision_function(x)[:, 2])


def test_lightgbm_as_a_forest_gives_the_log_odds_also_inside_a_search(rng):
    x = rng.normal(size=(200, 2))
    forest = lightgbm.LGBMClassifier(
        boosting_type="rf", n_estimators=7, subsample=0.6, subsample_freq=1, n_jobs=1
    )
    search = GridSearchCV(forest, {"verbose": [-1]}, cv=2).fit(x, x[:, 0] > 0)
    why = xai.explain(search, x[:5], "tree_shap", background=x[:9], target=1)
    p = search.predict_proba(x[:5])
    assert_allclose(why.base_values + why.values.sum(1), np.log(p[:, 1] / p[:, 0]), atol=1e-5)


def test_a_logistic_regressions_logit_is_not_cut_off_where_its_probability_rounds_to_one():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, [0, 1])
    why = xai.explain(model, 500 * X, "occlusion", baseline=0, output="logit", target=1)
    assert_allclose(why.values, 500 * X * model[1].coef_ / model[0].scale_)


def test_a_true_word_on_a_final_softmax_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 3), nn.Softmax(1))
    found = xai.explain(xai.Classifier(model, returns="probability"), X, "deeplift", baseline=0)
    assert_allclose(found.values, xai.explain(model[0], X, "deeplift", baseline=0).values)


def test_a_model_that_must_be_wrapped_is_told_how(rng):
    x, y = rng.normal(size=(60, 2)), np.arange(60) % 2
    svm = LinearSVC().fit(x, y)
    with pytest.raises(TypeError, match=r"Classifier\(model.decision_function, returns=.logit"):
        xai.explain(svm, x, baseline=0)
    wrapped = xai.Classifier(svm.decision_function, returns="logit")
    assert_allclose(
        xai.explain(wrapped, x, baseline=0, output="logit", target=1).values, x * svm.coef_
    )
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    for booster, way in [
        (xgboost.train({"nthread": 1}, xgboost.DMatrix(x, y), 1), "xgboost.DMatrix"),
        (lightgbm.train(settings, lightgbm.Dataset(x, y), 1), r"Classifier\(model.predict,"),
    ]:
        with pytest.raises(TypeError, match=way):
            xai.explain(booster, x, baseline=0)
    with pytest.raises(ValueError, match="pass the classifier itself"):
        xai.explain(LogisticRegression().fit(x, y * 1.0).predict, x, baseline=0)


def noisy(x):
    return np.random.default_rng().uniform(0.2, 0.8, len(x))


class Counter:
    calls = 0

    def __call__(self, x):
        self.calls += 1
        return np.full(len(x), 1 / (1 + self.calls))


def batch_norm():
    norm = nn.BatchNorm1d(4, track_running_stats=False)
    return nn.Sequential(nn.Linear(2, 4), norm, nn.Linear(4, 2))


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (lambda: noisy, "shapley"),
        (Counter, "lime"),
        (lambda: lambda x: np.c_[x[:, 0] - x[:, 0].mean(), -x[:, 1]], "occlusion"),
        (batch_norm, "kernel_shap"),
        (batch_norm, "saliency"),
        (batch_norm, "integrated_gradients"),
    ],
)
def test_a_model_that_does_not_repeat_itself_is_refused(make, method):
    with pytest.raises(ValueError, match="another answer for the same case"):
        xai.explain(make(), X, method, baseline=0)


def test_a_module_that_overrides_train_is_explained_as_it_predicts():
    class Doubles(nn.Linear):
        gain = 2

        def train(self, mode=True):
            self.gain = 2 if mode else 1
            return super().train(mode)

        def forward(self, x):
            return super().forward(self.gain * x)

    model = Doubles(2, 2)
    why = xai.explain(nn.Sequential(model), X, "gradient_x_input", target=0)
    assert_allclose(why.values, X * model.weight[0].detach().numpy(), 1e-6)
    assert (model.training, model.gain) == (True, 2)
