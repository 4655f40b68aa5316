"""Tables as people save them, and DataFrames with text."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xai_utils as xai
from xai_utils.datasets.numerals import numbers


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(
        {
            "Order ID": rng.permutation(60) + 1000,
            "weight": rng.normal(size=60).round(2),
            "town": rng.choice(["Oslo", "Genève", "Rome, Italy"], 60),
            "Outcome": rng.choice(["late", "on time"], 60),
        }
    )
    frame.loc[[3, 9], "weight"] = np.nan
    return frame


def whole(data):
    arrays = data.x_train, data.y_train, data.x_test, data.y_test
    return [a.tolist() for a in arrays], data.class_names, data.feature_names


def test_a_name_that_a_script_saved_as_a_formula_stays_a_name(frame, tmp_path):
    frame.rename(columns={"weight": "=1+1"}).to_excel(tmp_path / "a.xlsx", startrow=2)
    assert xai.load(tmp_path / "a.xlsx", "Outcome").table.names == ["=1+1", "town"]


def test_categories_gaps_and_identifiers(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = xai.load(tmp_path / "a.csv", "Outcome")
    assert (data.table.names, data.table.units.tolist()) == (["weight", "town"], [0, 1, 1, 1])
    train, test = (frame.loc[part.index - 2] for part in (data.table.train, data.table.test))
    np.testing.assert_allclose(data.x_test[:, 0], test.weight.fillna(train.weight.median()), 1e-6)
    np.testing.assert_array_equal(data.x_train[:, 1:], pd.get_dummies(train.town))
    assert [data.class_names[k] for k in data.y_test] == test.Outcome.tolist()
    notes = " ".join(data.table.on_columns)
    assert "identifiers or free text: Order ID" in notes
    assert "training median: weight (2)" in notes


@pytest.mark.parametrize(
    "text",
    [
        lambda f: f.to_csv(index=False, sep=";", decimal=","),
        lambda f: f.to_csv(index=False, sep="\t", na_rep="N/A"),
        lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
        lambda f: f.to_csv(index=False).replace("\n", "\n\n,,,\n"),
        lambda f: "Deliveries, 2026\n\n" + f.to_csv(index=False),
        lambda f: f.rename(columns={"Outcome": " OUTCOME"}).to_csv(),
        None,
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(frame, tmp_path, text):
    frame.to_csv(tmp_path / "clean.csv", index=False)
    path = tmp_path / ("saved.csv" if text else "saved.xlsx")
    if text:
        path.write_bytes(text(frame).encode())
    else:
        frame.to_excel(path, index=False, startrow=2)
    assert whole(xai.load(path, "Outcome")) == whole(xai.load(tmp_path / "clean.csv", "Outcome"))


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8), st.booleans())
def test_grouped_numbers_survive_either_decimal_mark(cents, continental):
    swap = str.maketrans(".,", ",.") if continental else {}
    cells = pd.DataFrame({"a": [f"{c / 100:,.2f}".translate(swap) for c in cents]}, dtype=object)
    np.testing.assert_allclose(numbers(cells)["a"], np.array(cents) / 100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(Outcome="late"), "one class only"),
        (lambda f: f.assign(Outcome=np.arange(60) / 7), "continuous"),
        (
            lambda f: f.assign(weight=f.weight.fillna(np.inf)),
            "Line 5, column 'weight'.*not a finite",
        ),
        (lambda f: f.assign(weight="1,234"), "decimal comma or a thousands separator"),
        (
            lambda f: f.assign(weight=f.weight.astype(object).fillna("heavy")),
            "'heavy' is not a number",
        ),
        (lambda f: f.rename(columns={"Outcome": "Outcomes"}), "Did you mean 'Outcomes'"),
        (lambda f: f.rename(columns={"town": "weight"}), "two columns named"),
        (lambda f: f[:0], "no rows"),
        (lambda f: f[:2].reindex(columns=[*f, *range(5000)]), "the limit is 4096"),
    ],
)
def test_a_bad_table_names_its_cause(frame, tmp_path, change, message):
    change(frame).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=message):
        xai.load(tmp_path / "a.csv", "Outcome")


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_a_pipeline_over_text_columns_works_as_it_is(frame, dtype):
    x = frame[["town", "weight"]].fillna(0).astype({"town": dtype})
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(x, frame.Outcome)
    why = xai.explain(model, x, "occlusion", baseline="median", background=x, target=1)
    typical = [x.assign(town=x.town.mode()[0]), x.assign(weight=x.weight.median())]
    drops = [model.predict_proba(x)[:, 1] - model.predict_proba(t)[:, 1] for t in typical]
    np.testing.assert_allclose(why.to_frame()[["town", "weight"]].T, drops, atol=1e-9)
    ranking = xai.compare(model, x[:12], ["shapley", "lime", "lime_tabular"], background=x)
    assert ranking.explanations["shapley"].names == ["town", "weight"]
