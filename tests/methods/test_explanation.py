"""An Explanation's cases, its way into shap, and its plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import xai_utils as xai


@pytest.fixture
def x(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 2)), range(100, 120), ["$a_$", "b"])
    return frame.assign(town=rng.choice(["Ulm", "$y_$", None], 20))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def two(frame):
    return expit(2 * frame["$a_$"] + frame.b / 4 + (frame.town == "Ulm") / 2)


def three(frame):
    return softmax(np.c_[frame["$a_$"], frame.b, 0 * frame.b], axis=1)


def test_some_cases_of_an_explanation_can_be_scored(x):
    why = xai.explain(two, x, background=x[:5])
    assert (len(why), why[3].index.tolist(), why[-2:].data.b.tolist()) == (20, [103], [*x.b[-2:]])
    assert_allclose(why[3].values[0], why.values[3])
    scores = xai.evaluate(two, x, why)
    pd.testing.assert_frame_equal(xai.evaluate(two, x[4:9], why[4:9]), scores[4:9])


@pytest.mark.parametrize("method", ["shapley", "kernel_shap"])
def test_for_shap_all_cases_explain_one_class(x, method):
    why = xai.explain(two, x, method, background=x[:5])
    assert set(why.target) == {0, 1}
    for target, expected in [(None, two(x)), (0, 1 - two(x))]:
        theirs = why.to_shap(target)
        assert_allclose(theirs.base_values + theirs.values.sum(1), expected)
    assert_allclose(why.to_shap().base_values, two(x[:5]).mean())
    assert theirs.feature_names == list(x)
    assert theirs.data[:, 1].tolist() == x.b.tolist()
    shap.plots.waterfall(why[0].to_shap(), show=False)
    shap.plots.waterfall(why.to_shap()[0], show=False)


def test_values_of_three_classes_are_never_mixed(x):
    why = xai.explain(three, x, background=x[:5])
    with pytest.raises(ValueError, match=r"explain\(..., target=CLASS\)"):
        why.to_shap()
    commonest = np.bincount(why.target)
    assert why.plot().get_title().splitlines() == [
        f"Shapley values for the probability of class {commonest.argmax()}",
        f"in the {commonest.max()} of 20 cases that were explained for it",
    ]


def test_the_importance_plot_shows_the_mean_absolute_values(x):
    why = xai.explain(two, x, background=x[:5])
    widths = [bar.get_width() for bar in why.plot("importance").patches]
    assert_allclose(sorted(widths), sorted(np.abs(why.values).mean(0)))


def test_the_dependence_plot_shows_one_class_against_the_column(x):
    why = xai.explain(two, x, background=x[:5])
    points = why.plot(column="b").collections[0].get_offsets()
    expected = np.c_[x.b, xai.explain(two, x, background=x[:5], target=1).values[:, 1]]
    assert_allclose(sorted(points.tolist()), sorted(expected.tolist()), atol=1e-9)


@pytest.mark.parametrize(
    "draw",
    [
        lambda why: why.plot(),
        lambda why: why[0].plot(),
        lambda why: why.plot("importance"),
        lambda why: why.plot("dependence"),
        lambda why: why.plot(column="town"),
    ],
)
def test_names_with_dollar_signs_stay_text(x, draw):
    ax = draw(xai.explain(two, x, background=x[:5], target=1))
    ax.figure.canvas.draw()
    assert ax.get_title() == "Shapley values for the probability of class 1"


def test_values_that_do_not_add_up_make_no_waterfall(x):
    why = xai.explain(two, x, "occlusion", background=x[:5])
    assert np.isnan(why.base_values).all()
    with pytest.raises(ValueError, match="make no waterfall"):
        why[0].plot("waterfall")
    widths = [bar.get_width() for bar in why[0].plot().patches]
    assert_allclose(sorted(widths), sorted(why.values[0]))


def test_a_model_from_train_lends_the_names_of_its_data(x, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x.assign(label=np.where(x.b > 0, "stays", "leaves")).to_csv("people.csv", index=False)
    data = xai.load("people.csv")
    model = xai.train("forest", data, effort=0.05)
    why = xai.explain(model, data.x_test, units=data.table.units, target="leaves")
    assert why.to_shap().feature_names == list(x)
    assert set(why.target) == {data.class_names.index("leaves")}
    assert why.plot(target="stays").get_title().endswith("probability of class stays")
    assert xai.explain(model, data.x_test).to_shap().feature_names == data.feature_names
    named = pd.DataFrame(data.x_test, columns=data.feature_names)
    assert xai.explain(model, named).names == data.feature_names
    for other in (named.iloc[:, ::-1], data.table.test):
        with pytest.raises(ValueError, match=r"in the order of data\.feature_names"):
            xai.explain(model, other)
