"""Exact tree values, against every subset played on the model's own predictions."""

import math
from dataclasses import replace
from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import polars
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import xai_utils as xai
from xai_utils.games.removal import Filling
from xai_utils.methods.trees import catboost_categories, engines, method, sklearn_trees

XGB = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}
LGBM = {"n_estimators": 6, "num_leaves": 8, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
CAT = {"iterations": 6, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
FOREST = {"n_estimators": 4, "max_depth": 5, "random_state": 0}
HISTOGRAM = {"max_iter": 6, "max_leaf_nodes": 8}
# Each family's classifier and regressor, with its settings.
FAMILIES = {
    "tree": (DecisionTreeClassifier, DecisionTreeRegressor, {"random_state": 0}),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, FOREST),
    "extra": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, FOREST),
    "boosting": (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, FOREST),
    "histogram": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        HISTOGRAM,
    ),
    "xgboost": (XGBClassifier, XGBRegressor, XGB),
    "lightgbm": (LGBMClassifier, LGBMRegressor, LGBM),
    "catboost": (CatBoostClassifier, CatBoostRegressor, CAT),
}
TASKS = pytest.mark.parametrize("task", ["two", "three", "value"])


def table(rows=300, gaps=True, categories=False):
    """Four columns that interact, and a score to learn."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 4)).round(1), columns=list("abcd"))
    score = x.a * x.b + x.c + (x.d > 0.3)
    if categories:
        x["b"] = pd.Categorical(rng.choice(["é", "north", "east", "west", "zero"], rows))
        x["d"] = pd.Categorical(rng.choice([70, 5, 9], rows))
        score = x.a + x.c / 2 + 3 * (x.b.isin(["é", "west"]) ^ (x.d == 9))
    if gaps:
        is_gap = rng.random(rows) < 0.2
        x.loc[is_gap, "a"] = np.nan
        score = score + 2 * is_gap
    return x, score.to_numpy()


def fitted(family, task, x, score, **settings):
    classifier, regressor, usual = FAMILIES[family]
    if task == "value":
        return regressor(**usual | settings).fit(x, score)
    y = pd.qcut(score, {"two": 2, "three": 3}[task], labels=False)
    return classifier(**usual | settings).fit(x, y)


def own_scores(model, rows):
    """(rows, classes), with no help from the package."""
    if not hasattr(model, "predict_proba"):
        return model.predict(rows).reshape(len(rows), -1)
    if isinstance(model, XGBClassifier):
        margin = model.predict(rows, output_margin=True)
    elif isinstance(model, LGBMClassifier):
        margin = model.predict(rows, raw_score=True)
        margin = margin / model.n_estimators if model.boosting_type == "rf" else margin
    elif isinstance(model, CatBoostClassifier):
        margin = model.predict(rows, prediction_type="RawFormulaVal")
    elif hasattr(model, "decision_function"):
        margin = model.decision_function(rows)
    else:
        return model.predict_proba(rows)
    return np.c_[-margin, margin] if margin.ndim == 1 else margin


def enumerated(model, x, references):
    """(cases, columns, classes): Shapley's formula over all subsets."""
    d = x.shape[1]
    masks = np.array(list(product([False, True], repeat=d)))
    both = pd.concat([x, references], ignore_index=True)
    case, mask, reference = np.indices((len(x), len(masks), len(references))).reshape(3, -1)
    source = np.where(masks[mask], case[:, None], len(x) + reference[:, None])
    rows = pd.DataFrame({name: both[name].array[source[:, j]] for j, name in enumerate(x)})
    worth = own_scores(model, rows).reshape(len(x), len(masks), len(references), -1)
    worth = worth.astype(float).mean(2)
    weight = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
    values = []
    for has in masks.T:
        gains = worth[:, has] - worth[:, ~has]
        values.append(np.einsum("m,cmk->ck", weight[masks[~has].sum(1)], gains))
    return np.stack(values, 1)


def assert_exact(model, x, references, /, atol=1e-5, **settings):
    why = xai.explain(model, x, "tree_shap", background=references, **settings)
    cases = np.arange(len(x))
    assert_allclose(why.values, enumerated(model, x, references)[cases, :, why.target], atol=atol)
    assert_allclose(why.base_values, own_scores(model, references).mean(0)[why.target], rtol=1e-5)
    assert np.abs(why.values).max() > 100 * atol
    return why


@pytest.fixture(params=["shap", "woodelf"])
def engine(request, monkeypatch):
    seconds = {"shap": 0, "woodelf": math.inf}[request.param]
    monkeypatch.setattr(engines, "SHAP_PAIR_SECONDS", seconds)


@TASKS
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_exact_with_either_library(family, task, engine):
    x, score = table(gaps=family != "boosting")
    assert_exact(fitted(family, task, x, score), x[:12], x[20:27])


@TASKS
@pytest.mark.parametrize("family", ["histogram", "xgboost", "lightgbm"])
def test_categories_are_exact_in_any_order_and_with_gaps(family, task):
    x, score = table(categories=True)
    x.loc[::7, "b"] = np.nan
    model = fitted(family, task, x, score)
    x["d"] = x.d.cat.reorder_categories([70, 9, 5])
    assert_exact(model, x[:15], x[20:29])


@pytest.mark.parametrize("family", ["histogram", "lightgbm", "catboost"])
def test_a_category_that_training_never_saw(family):
    x, score = table(categories=True)
    settings = {"cat_features": ["b", "d"]} if family == "catboost" else {}
    model = fitted(family, "two", x, score, **settings)
    x["b"] = x.b.cat.rename_categories({"west": "atlantis"})
    assert_exact(model, x[:15], x[20:29])


@TASKS
@pytest.mark.parametrize(("combined", "one_hot"), [(1, 2), (1, 9), (4, 2), (4, 3)])
def test_catboosts_statistics_of_categories_are_exact(task, combined, one_hot):
    x, score = table(categories=True)
    x["b"] = x.b.astype(str)
    settings = {"max_ctr_complexity": combined, "one_hot_max_size": one_hot, "depth": 4}
    model = fitted("catboost", task, x, score, cat_features=["b", "d"], **settings)
    assert_exact(model, x[:12], x[20:27])


@pytest.mark.parametrize(
    ("family", "task", "settings"),
    [
        ("xgboost", "two", {"booster": "dart", "rate_drop": 0.5}),
        ("xgboost", "three", {"num_parallel_tree": 2, "subsample": 0.7}),
        ("xgboost", "value", {"missing": 0.0}),
        ("xgboost", "value", {"tree_method": "exact", "gamma": 20, "enable_categorical": False}),
        ("lightgbm", "value", {"zero_as_missing": True}),
        ("lightgbm", "value", {"use_missing": False}),
        ("lightgbm", "value", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        ("lightgbm", "three", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        ("lightgbm", "two", {"boosting_type": "dart"}),
        ("catboost", "value", {"nan_mode": "Max"}),
        ("catboost", "three", {"grow_policy": "Depthwise"}),
        ("catboost", "value", {"grow_policy": "Lossguide"}),
        ("forest", "two", {"class_weight": {0: 1, 1: 5}}),
    ],
)
def test_the_settings_that_change_how_trees_are_read(family, task, settings):
    x, score = table()
    assert_exact(fitted(family, task, x, score, **settings), x[:30], x[30:50])


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "boosting"])
def test_gaps_that_training_never_saw(family):
    x, score = table(gaps=False)
    model = fitted(family, "value", x, score)
    x = x.mask(np.random.default_rng(1).random(x.shape) < 0.3)
    assert_exact(model, x[:12], x[20:27])


@pytest.mark.parametrize("family", FAMILIES)
def test_cases_that_lie_at_a_threshold(family, engine):
    """Training's numbers and their midpoints, moved by less and more than float32 can tell."""
    x = pd.DataFrame({"a": np.tile([0.1, 0.3], 50), "b": np.repeat([1 / 3, 0.7], 50)})
    model = fitted(family, "value", x, (x.a * x.b * 100).to_numpy())
    marks = np.array([x.min(), x.mean(), x.max()])
    marks = np.concatenate([marks, marks.astype(np.float32)])
    shifts = [-1e-7, -3e-8, -1e-12, 0, 1e-12, 3e-8, 1e-7]
    cases = pd.DataFrame(
        np.concatenate([marks * (1 + shift) for shift in shifts]), columns=x.columns
    )
    assert_exact(model, cases, cases[::5])


def test_early_stopping_counts_only_the_trees_that_predict():
    x, score = table()
    y = score > 1
    noise = x[:50], ~y[:50]
    many = {"n_estimators": 20}
    models = [
        XGBClassifier(**XGB | many, early_stopping_rounds=4).fit(x, y, eval_set=[noise], verbose=0),
        CatBoostClassifier(**CAT).fit(x, y.astype(int), eval_set=(x[:50], 1 - y[:50])),
    ]
    assert models[0].best_iteration + 1 < models[0].get_booster().num_boosted_rounds()
    stopping = [lightgbm.early_stopping(4, verbose=False)]
    light = LGBMClassifier(**LGBM | many)
    models.append(light.fit(x, y, eval_X=noise[0], eval_y=noise[1], callbacks=stopping))
    for model in models:
        assert_exact(model, x[:8], x[20:25])


def test_other_wrappers_several_values_and_a_stated_class():
    x, score = table()
    assert_exact(XGBRFClassifier(**XGB).fit(x, score > 1), x[:8], x[20:25], target=0)
    both = np.c_[score, x.c]
    for family in ("forest", "xgboost"):
        assert_exact(fitted(family, "value", x, both), x[:8], x[20:25], target=[0, 1] * 4)


def test_a_small_effect_on_a_large_value_keeps_its_digits(engine):
    x, score = table()
    assert_exact(fitted("forest", "value", x, 1e6 + score), x[:8], x[20:25])


def test_more_than_a_hundred_references_all_count(engine):
    x, score = table()
    assert_exact(fitted("forest", "two", x, score), x[:3], x[100:], references=200)


@given(st.integers(0, 1000), st.integers(21, 60))
def test_a_tree_in_pieces_has_the_same_values(seed, most_nodes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 3))
    model = DecisionTreeRegressor(max_depth=7, random_state=0).fit(x, rng.normal(size=60))
    found = sklearn_trees.read_forest(model, x, 0)
    ((tree,),) = found.outputs
    pieces = tree.pieces(most_nodes)
    assert max(map(len, pieces)) <= most_nodes
    jobs = [engines.Job(np.arange(5), np.arange(5, 15))]
    (whole,) = engines.shapley_values([tree], found.numbers, jobs)
    (in_pieces,) = engines.shapley_values(pieces, found.numbers, jobs)
    assert_allclose(in_pieces, whole, atol=1e-6)


@pytest.mark.slow
def test_a_tree_of_more_nodes_than_shap_can_number(rng):
    x = pd.DataFrame(rng.normal(size=(40_000, 3)), columns=list("abc"))
    model = DecisionTreeRegressor(random_state=0).fit(x, x.a * x.b + x.c)
    assert model.tree_.node_count > 2**16
    assert_exact(model, x[:5], x[5:10])


@pytest.mark.parametrize("columns", [40, 90])
def test_a_tree_that_asks_about_many_columns_on_one_path(engine, columns):
    """Each row has one flag, so the tree is a chain. Two flags make a game that is easy by hand."""
    x = np.eye(columns)
    y = 3.0 ** (np.arange(columns) / 8)
    model = DecisionTreeRegressor().fit(x, y)
    assert model.get_depth() == columns - 1
    none = np.zeros((1, columns))
    case = x[:1] + x[-1:]
    both, first, last, neither = model.predict(np.concatenate([case, x[[0, -1]], none]))
    expected = np.zeros(columns)
    expected[0] = (first - neither + both - last) / 2
    expected[-1] = (last - neither + both - first) / 2
    found = xai.explain(model, case, "tree_shap", baseline=none)
    assert_allclose(found.values[0], expected, atol=1e-6 * y.max())


def test_columns_go_by_name_in_pandas_and_polars():
    x, score = table()
    model = fitted("lightgbm", "two", x, score)
    expected = assert_exact(model, x[:5], x[20:25]).values
    shuffled = x[list("cadb")]
    for frame in (shuffled, polars.from_pandas(shuffled)):
        why = xai.explain(model, frame[:5], "tree_shap", background=frame[20:25])
        assert_allclose(why.values, expected[:, [2, 0, 3, 1]])


@pytest.mark.parametrize("baseline", ["marginal", "median", "zero", "donor"])
@pytest.mark.parametrize(("family", "output"), [("forest", None), ("xgboost", "logit")])
def test_shapley_takes_the_exact_path_to_the_same_values(family, output, baseline):
    x, score = table()
    model = fitted(family, "three", x.to_numpy(), score)
    explain = partial(
        xai.explain, model, x[:6], background=x[20:30], baseline=baseline, output=output
    )
    exact, sampled = explain(budget=2), explain(trees=False, budget=1000)
    assert exact.settings["exact"] == "tree_shap"
    assert "exact" not in sampled.settings
    assert_allclose(exact.values, sampled.values, atol=1e-5)
    assert_allclose(exact.base_values, sampled.base_values, atol=1e-5)
    assert not exact.standard_error.any()


@pytest.mark.parametrize("references", [1, 8])
def test_the_exact_path_has_the_errors_of_playing_every_mask(engine, references, monkeypatch):
    monkeypatch.setattr(method, "VALUES_AT_ONCE", 40)
    x, score = table(rows=60)
    model = fitted("forest", "value", x, score)
    explain = partial(xai.explain, model, x[:3], background=x, references=references)
    exact, played = explain(), explain(trees=False)
    assert_allclose(exact.values, played.values, atol=1e-5)
    assert_allclose(exact.standard_error, played.standard_error, atol=1e-5)


def test_groups_of_unequal_size_weigh_every_reference_alike():
    x, score = table()
    model = fitted("forest", "three", x, score)
    explain = partial(xai.explain, model, x[:6], background=x, references=method.GROUPS + 3)
    assert_allclose(explain("shapley").values, explain("tree_shap").values, atol=1e-7)


def positive(family, **settings):
    x, score = table(gaps=False)
    return fitted(family, "value", x, np.exp(score / 3), **settings)


@pytest.mark.parametrize(
    ("make", "settings", "cause"),
    [
        (lambda: positive("forest"), {"units": 2}, "several columns"),
        (lambda: make_pipeline(positive("forest")), {}, "Pipeline is not itself"),
        (lambda: fitted("forest", "two", *table()), {"output": "logit"}, "output='probability'"),
        (lambda: fitted("xgboost", "two", *table()), {"output": "probability"}, "output='logit'"),
        (lambda: positive("boosting", init=LinearRegression()), {}, "init"),
        (lambda: positive("histogram", loss="poisson"), {}, "poisson"),
        (lambda: positive("xgboost", objective="reg:gamma"), {}, "reg:gamma"),
        (lambda: positive("xgboost", booster="gblinear", max_depth=None), {}, "no trees"),
        (lambda: positive("lightgbm", objective="tweedie"), {}, "tweedie"),
        (lambda: positive("lightgbm", linear_tree=True), {}, "linear models"),
        (lambda: positive("lightgbm", reg_sqrt=True), {}, "miss the change"),
        (lambda: positive("catboost", loss_function="Poisson"), {}, "Poisson"),
    ],
)
def test_another_game_is_refused_by_name_and_shapley_samples_it(make, settings, cause):
    x, _ = table(gaps=False)
    explain = partial(xai.explain, make(), x[:4], background=x[20:25], **settings)
    with pytest.raises(ValueError, match=f"tree_shap cannot.*{cause}.*'shapley' can"):
        explain("tree_shap")
    assert "exact" not in explain("shapley").settings


def test_a_removal_without_references_is_refused():
    x, _ = table(gaps=False)
    filling = Filling("nothing", lambda x, keep: 0 * x)
    with pytest.raises(ValueError, match="no fixed reference rows"):
        xai.explain(positive("forest"), x[:2], "tree_shap", baseline=filling)


def test_a_misread_tree_fails_the_sum(monkeypatch):
    x, score = table()
    model = fitted("forest", "two", x, score)
    read = sklearn_trees._tree

    def misread(*args):
        tree = read(*args)
        return replace(tree, missing_left=~tree.missing_left)

    monkeypatch.setattr(sklearn_trees, "_tree", misread)
    with pytest.raises(ValueError, match="miss the change"):
        xai.explain(model, x[:9], "tree_shap", background=x[20:25])
    assert "exact" not in xai.explain(model, x[:9], background=x[20:25]).settings


def test_too_much_work_on_categories_is_refused(monkeypatch):
    x, score = table(categories=True)
    model = fitted("catboost", "two", x, score, cat_features=["b", "d"], max_ctr_complexity=4)
    explain = partial(xai.explain, model, x[:2], background=x[20:25], output="logit")
    assert "exact" in explain().settings
    monkeypatch.setattr(method, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(method, "SAMPLED_ROW_SECONDS", 0)
    assert "exact" not in explain().settings
    monkeypatch.setattr(method, "MOST_LEAVES", 10)
    with pytest.raises(ValueError, match="more than 10 leaves"):
        explain("tree_shap")
    monkeypatch.setattr(catboost_categories, "MOST_COMBINATIONS", 2)
    with pytest.raises(ValueError, match=r"too many ways.*max_ctr_complexity=1"):
        explain("tree_shap")
