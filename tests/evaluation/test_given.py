"""`evaluate` follows an explanation's setup, and takes shap's and captum's as they come."""

import networks
import numpy as np
import pandas as pd
import pytest
import shap
import torch
from captum.attr import InputXGradient
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import xai_utils as xai

SCORES = ["target", "deletion_auc", "insertion_auc"]


@pytest.fixture
def x(rng):
    return pd.DataFrame(rng.normal(size=(60, 4)).astype(np.float32), columns=[*"abcd"])


def fitted(kind, x, classes=2):
    y = pd.qcut(2 * x.a + x.b + x.c * x.d, classes, labels=False)
    return kind(n_estimators=6, random_state=0).fit(x, y)


@pytest.mark.parametrize(
    "settings",
    [{"baseline": "median"}, {"baseline": "donor", "seed": 3}, {"references": 7}, {"baseline": 2}],
)
def test_evaluate_follows_the_explanation_unless_it_is_given_another(x, settings):
    model, settings = fitted(RandomForestClassifier, x), settings | {"background": x}
    why = xai.explain(model, x[:9], "occlusion", **settings)
    plain = xai.evaluate(model, x[:9], why.values, **settings)
    assert_allclose(xai.evaluate(model, x[:9], why)[SCORES], plain[SCORES])
    other = xai.evaluate(model, x[:9], why, baseline="zero")
    assert_allclose(other[SCORES], xai.evaluate(model, x[:9], why.values, baseline=0)[SCORES])
    assert (other.explained_with[0], other.baseline[0]) == (why.baseline, "zero")


def test_values_are_matched_to_x_by_name(x):
    model = fitted(RandomForestClassifier, x)
    why = xai.explain(model, x, "lime", baseline=np.array([1.0, -1, 0, 2]))
    expected, shuffled = xai.evaluate(model, x, why)[SCORES], x[[*"dbac"]]
    assert_allclose(xai.evaluate(model, shuffled, why)[SCORES], expected)
    baseline = {"a": 1.0, "b": -1, "c": 0, "d": 2}
    assert_allclose(
        xai.evaluate(model, shuffled, why.to_frame(), baseline=baseline)[SCORES], expected
    )
    with pytest.raises(ValueError, match="other cases than x holds"):
        xai.evaluate(model, x[5:7], why[[6, 5]])


@pytest.mark.parametrize(
    ("kind", "classes", "output", "part"),
    [
        (GradientBoostingClassifier, 2, "logit", ...),  # one margin, that of class 1
        (RandomForestClassifier, 2, "probability", ...),
        (RandomForestClassifier, 2, "probability", np.s_[:, :, 0]),
        (RandomForestClassifier, 2, "probability", np.s_[:, :, 1]),
        (RandomForestClassifier, 3, "probability", ...),
    ],
)
def test_tree_shap_as_it_comes_scores_as_our_exact_values_do(x, kind, classes, output, part):
    model, background = fitted(kind, x, classes), x[:10]
    theirs = shap.TreeExplainer(model, background)(x)
    theirs = theirs if part is ... else theirs[part]
    ours = xai.explain(model, x, background=background, output=output)
    assert len(set(ours.target)) == classes
    found = xai.evaluate(model, x[[*"cdab"]], theirs, background=background)
    distinct = [len(set(row)) == 4 for row in ours.values.round(5)]  # or rounding breaks the ties
    assert_allclose(found[SCORES][distinct], xai.evaluate(model, x, ours)[SCORES][distinct])


def test_shaps_values_for_one_of_three_classes_are_scored_on_that_class(x):
    model = fitted(RandomForestClassifier, x, 3)
    theirs = shap.TreeExplainer(model, x[:10])(x)[:, :, 2]
    assert set(xai.evaluate(model, x, theirs, baseline=0).target) == {2}
    with pytest.raises(ValueError, match="index 2, not the target"):
        xai.evaluate(model, x, theirs, baseline=0, target=1)
    with pytest.raises(ValueError, match="other cases than x holds"):
        xai.evaluate(model, x[::-1], theirs, baseline=0)


@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_the_way_to_shap_and_back_changes_no_score(x, method):
    model = fitted(RandomForestClassifier, x)
    why = xai.explain(model, x, method, baseline=0)
    back = xai.evaluate(model, x, why.to_shap(), baseline=0)
    assert_allclose(back[SCORES], xai.evaluate(model, x, why)[SCORES])


def test_compare_takes_shap_and_leaves_its_cost_blank(x):
    model = fitted(GradientBoostingClassifier, x)
    theirs = shap.TreeExplainer(model, x[:10])(x)
    found = xai.compare(model, x, [theirs, "occlusion"], background=x[:10], stability_cases=0)
    assert "random" in found.beats("deletion_auc")["shap"]
    assert found.summary.loc["shap", ["model_rows", "seconds"]].isna().all()
    assert "nan" not in repr(found).lower()
    assert "data:image/png" in found._repr_html_()


def test_captums_tensors_are_taken_as_they_come():
    model, x = networks.series(), torch.randn(5, 2, 12, requires_grad=True)
    theirs = InputXGradient(model).attribute((x,), target=1)
    ours = xai.explain(model, x, "gradient_x_input", units=3, target=1)
    found = xai.compare(model, x, {"theirs": theirs, "ours": ours}, target=1)
    assert_allclose(found.curves["theirs"].deletion, found.curves["ours"].deletion)
    scores = xai.evaluate(model, x, theirs[0], units=3, target=1)
    assert_allclose(scores[SCORES], xai.evaluate(model, x, ours)[SCORES])


def test_an_explanation_of_other_cases_is_refused(x):
    model = fitted(RandomForestClassifier, x)
    others = x[::-1].reset_index(drop=True)
    ours = xai.explain(model, others.to_numpy(), "occlusion", baseline=0)
    for why in (ours, shap.TreeExplainer(model, x[:10])(others)):
        with pytest.raises(ValueError, match="other cases than x holds"):
            xai.evaluate(model, x, why, baseline=0)


def test_another_target_mirrors_two_classes_and_is_refused_for_three(x):
    model = fitted(RandomForestClassifier, x)
    own, wanted = (xai.explain(model, x, "lime", baseline=0, target=t) for t in (None, 1))
    assert_allclose(
        xai.evaluate(model, x, own, target=1)[SCORES], xai.evaluate(model, x, wanted)[SCORES]
    )
    model = fitted(RandomForestClassifier, x, 3)
    with pytest.raises(ValueError, match="explained for another class"):
        xai.evaluate(model, x, xai.explain(model, x, "lime", baseline=0), target=1)


def test_a_series_of_targets_is_matched_by_its_index(x):
    model, targets = fitted(RandomForestClassifier, x, 3), pd.Series(np.arange(60) // 20)
    assert xai.Game(model, x, target=targets[::-1]).target.tolist() == targets.tolist()
