"""The model gets exactly what its owner would give it: the same names, order and types."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from catboost import CatBoostClassifier
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from torch import nn
from xgboost import XGBClassifier

import xai_utils as xai

BOOSTERS = {
    "xgboost": lambda: XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, min_data_per_group=5),
    "catboost": lambda: CatBoostClassifier(
        8, cat_features=["town", "floor"], verbose=0, thread_count=1, allow_writing_files=False
    ),
}


def loans(rows=200):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "net income": rng.normal(size=rows),
            "town": pd.Categorical(rng.choice(["Ulm", "Ayr", "Pau"], rows)),
            "floor": rng.integers(1, 5, rows),
            "owner": rng.random(rows) < 0.4,
        }
    )
    odds = 2 * x["net income"] + 2 * (x.town == "Ayr") + x.floor - 3 + x.owner
    return x.set_axis(range(500, 500 + rows)), (odds > 0).to_numpy().astype(int)


def drops(model, x, row):
    """Occlusion by hand, in the owner's own frames."""
    intact = model.predict_proba(x)[:, 1]
    changed = {name: x.assign(**{name: row[name]}).astype(x.dtypes) for name in x}
    by_name = {name: intact - model.predict_proba(changed[name])[:, 1] for name in x}
    return pd.DataFrame(by_name, x.index)


@pytest.mark.parametrize("library", BOOSTERS)
def test_boosters_get_their_own_columns_and_categories(library):
    x, y = loans()
    model = BOOSTERS[library]().fit(x, y)
    shuffled = x[["owner", "floor", "town", "net income"]]
    why = xai.explain(model, shuffled[:30], "occlusion", background=x[40:41], target=1)
    expected = drops(model, x[:30], x.iloc[40])
    assert (expected.abs().max()[:3] > 0.01).all()
    pd.testing.assert_frame_equal(why.to_frame()[list(x)], expected, atol=1e-6, check_dtype=False)


def test_the_median_of_a_column_of_codes_is_its_commonest_value():
    x, y = loans()
    model = BOOSTERS["catboost"]().fit(x, y)
    background = x[:4].assign(floor=[1, 1, 2, 4])  # whose median, 1.5, is no floor
    why = xai.explain(
        model, x[:30], "occlusion", baseline="median", background=background, target=1
    )
    assert_allclose(why.to_frame().floor, drops(model, x[:30], background.iloc[0]).floor)


def test_a_pipeline_that_reads_integers_as_text_gets_integers():
    x = pd.DataFrame({"grade": [1, 2, 3] * 20, "ok": [True, False] * 30})
    steps = FunctionTransformer(lambda z: z.astype(str)), OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(*steps, LogisticRegression()).fit(x, (x.grade == 1) & x.ok)
    why = xai.explain(model, x[:6], "occlusion", baseline=x.iloc[1], target=1)
    assert_allclose(why.values, drops(model, x[:6], x.iloc[1]))
    with pytest.raises(ValueError, match="column 'grade' only as whole numbers"):
        xai.explain(model, x[:6], baseline={"grade": 1.5, "ok": True})


@pytest.mark.parametrize("wrap", [lambda pipeline: pipeline, CalibratedClassifierCV])
def test_a_column_of_numbers_that_an_encoder_reads_has_no_mean(wrap):
    x, y = loans()
    encode = make_pipeline(SimpleImputer(), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encode, ["floor"]), ("passthrough", ["net income"]))
    model = wrap(make_pipeline(columns, LogisticRegression())).fit(x, y)
    why = xai.explain(model, x, "occlusion", baseline="mean", background=x, target=1)
    assert_allclose(why.to_frame().floor, drops(model, x, x.mode().iloc[0]).floor, atol=1e-12)


def test_catboost_is_told_in_words_that_a_category_is_missing():
    x, y = loans()
    model = BOOSTERS["catboost"]().fit(x, y)
    why = xai.explain(model, x, "occlusion", baseline="zero", target=1)
    change = model.predict_proba(x) - model.predict_proba(x.assign(town="missing"))
    assert_allclose(why.to_frame().town, change[:, 1])


def test_every_type_of_column_arrives_as_it_was():
    x = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], np.int8),
            "huge": [2**60 + 1, 2**60 + 2, 2**60 + 3],
            "single": np.array([0.1, 0.2, np.nan], np.float32),
            "nullable": pd.array([1, None, 3], "Int64"),
            "maybe": pd.array([True, None, False], "boolean"),
            "flag": [True, False, True],
            "text": pd.array(["a", None, "c"], "str"),
            "objects": pd.Series(["a", np.nan, "c"], dtype=object),
            "ordered": pd.Categorical([3, 1, 1], [3, 2, 1], ordered=True),
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
        }
    )
    seen = []

    def model(frame):
        seen.append(frame.copy())
        return np.full(len(frame), 0.5)

    xai.explain(model, x, "occlusion", background=x[::-1])
    pd.testing.assert_frame_equal(seen[0], x)
    for frame in seen:
        pd.testing.assert_series_equal(frame.dtypes, x.dtypes)
        assert all(frame[name].isin(x[name]).all() for name in ["huge", "ordered", "day"])


def test_polars_in_polars_out_and_by_name():
    x = pl.DataFrame({"n": [3, None], "town": ["Ulm", "Ayr"], "w": [0.5, 0.25]})
    x = x.cast({"town": pl.Enum(["Ayr", "Ulm"])})

    def model(frame):
        assert frame.schema == x.schema
        score = pl.col("n").fill_null(0) + 10 * (pl.col("town") == "Ulm") + pl.col("w")
        return frame.select(score).to_numpy()

    why = xai.explain(model, x[:1], background=x[1:].select("w", "town", "n"), output="value")
    assert_allclose(why.to_frame()[["n", "town", "w"]], [[3, 10, 0.25]])
    ranking = xai.compare(model, x, ["occlusion"], background=x, output="value")
    assert ranking.explanations["occlusion"].names == ["n", "town", "w"]


@pytest.mark.parametrize("form", [pd.Series, dict, lambda row: pd.DataFrame([row])])
def test_a_named_baseline_is_read_by_name(form):
    x = pd.DataFrame({"a": [5.0], "b": [7.0]})
    baseline = form({"b": 1.0, "a": 3.0})
    why = xai.explain(lambda z: z.a + 10 * z.b, x, baseline=baseline, output="value")
    assert_allclose(why.values, [[2, 60]])
    with pytest.raises(ValueError, match="baseline lacks the column 'b'"):
        xai.explain(lambda z: z.a, x, baseline=form({"a": 3.0, "c": 1.0}), output="value")


def test_large_integers_are_not_rounded():
    x = np.array([[2**24 + 1, 1_700_000_001]])
    why = xai.explain(lambda z: (z % 2) @ [1, 2], x, baseline=0, output="value")
    assert_allclose(why.values, [[1, 2]])


def test_an_embedding_gets_integers_and_a_dense_layer_floats():
    table = nn.Embedding.from_pretrained(torch.tensor([[0.0, 0], [0, 1], [0, 4]]))
    model = nn.Sequential(table, nn.Flatten(), nn.Linear(4, 2, bias=False))
    model[2].weight.data = torch.tensor([[0.0, 0, 0, 0], [0, 1, 0, 10]])
    x = torch.tensor([[2, 1]])
    assert_allclose(xai.explain(model, x, baseline=0, output="logit").values, [[4, 10]])
    assert_allclose(xai.explain(model, x, baseline=1, output="logit").values, [[3, 0]], atol=1e-9)
    with pytest.raises(ValueError, match="whole numbers, as an embedding"):
        xai.explain(model, x, "saliency")
    dense = xai.explain(model[2], np.array([[0, 2, 0, 3]]), "gradient_x_input")
    assert_array_equal(dense.values, [[0, 2, 0, 30]])


def test_a_function_that_needs_tensors_gets_them_if_x_is_one():
    network, x = nn.Linear(3, 2), torch.randn(4, 3)
    found, expected = (xai.explain(m, x, background=x) for m in (lambda z: network(z) - 9, network))
    assert_allclose(found.values, expected.values, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_background_is_not_rounded_to_the_float32_of_x_where_that_matters(form):
    background = np.array([[1.7e9 + 1, 0.1], [1.7e9 - 1, 0.3]])

    def model(rows):
        rows = np.asarray(rows, float)
        return 5.0 * (rows[:, 0] > 1.7e9) + rows[:, 1]

    x = form(np.array([[1.7e9, 1]], np.float32))
    with pytest.raises(ValueError, match="Pass x as float64"):
        xai.explain(model, x, background=form(background), output="value")
    why = xai.explain(model, x, background=form(background[1:] - [1e6, 0]), output="value")
    assert_allclose(why.values, [[0, 0.7]], atol=1e-6)


def by_name(frame):
    a, b, c, d = (frame[name].to_numpy(float) for name in "abcd")
    return expit(a * b - c + np.sin(a * d) * np.maximum(b, c))


def whole_numbers(rows):
    values = np.random.default_rng(rows).integers(0, 4, (rows, 6))
    return pd.DataFrame(values, columns=[*"abcdef"]).assign(d=values[:, 3] % 2)


METHODS = st.sampled_from(["shapley", "kernel_shap", "lime", "lime_tabular", "occlusion", "random"])
BASELINES = st.sampled_from(["marginal", "donor", "mean", "median", "zero"])


def values(model, x, background, method, baseline):
    budget = 30 * len(background) if baseline == "marginal" else 30
    why = xai.explain(model, x, method, baseline=baseline, background=background, budget=budget)
    return why.to_frame()[[*"abcdef"]]


@given(st.permutations("abcdef"), st.permutations("abcdef"), METHODS, BASELINES, st.booleans())
def test_the_order_of_the_columns_changes_no_value(order, other, method, baseline, is_fitted):
    x, background = whole_numbers(3), whole_numbers(12)
    model = LogisticRegression().fit(background, np.arange(12) % 2) if is_fitted else by_name
    expected = values(model, x, background, method, baseline)
    assert_allclose(values(model, x[order], background[other], method, baseline), expected)


TYPES = ["int8", "uint16", "int32", "float32", "float64", "Int64", "Float64", "object"]


@given(st.lists(st.sampled_from(TYPES), min_size=3, max_size=3), st.booleans(), METHODS, BASELINES)
def test_the_type_of_a_column_changes_no_value(types, as_bool, method, baseline):
    x, background = whole_numbers(3), whole_numbers(12)
    types = dict(zip("abc", types, strict=True)) | {"d": bool if as_bool else int}
    found = values(by_name, x.astype(types), background.astype(types), method, baseline)
    assert_allclose(found, values(by_name, x, background, method, baseline), atol=1e-5)


@given(st.sampled_from(["str", "object", "category", "string"]), METHODS, BASELINES)
def test_the_type_of_a_text_column_changes_no_value(kind, method, baseline):
    def model(frame):
        return by_name(frame.assign(a=frame.a.astype(object).map({"u": 1, "v": 3}).fillna(0)))

    x, background = (t.assign(a=np.where(t.a > 1, "u", "v")) for t in map(whole_numbers, (3, 12)))
    found = values(model, x.astype({"a": kind}), background, method, baseline)
    assert_allclose(found, values(model, x, background, method, baseline))
